"""The keys of `federation.toml`, and their checks. Each description becomes that key's comment in a new file."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from coward.data_sets import GENERATED
from coward.defence.registry import DEFAULT_BUDGET, DEFAULT_CONTRIBUTION_GB, DEFAULT_HEALING_ROUNDS, check_defence
from coward.defences.paper_settings import PaperSettings
from coward.errors import InputError, unknown
from coward.io.config import flatten
from coward.recipe import Recipe
from coward.task_keys import read_classes, read_labels, read_names, read_range, read_size
from coward_proto.address import Address

MAX_SITES = 100_000
MAX_SECONDS = 30 * 24 * 3600
FIXED = (
    *("tune", "label", "max_tokens", "pixel_range", "local_layers"),
    *("columns", "categories", "ignore", "missing", "decimal_mark"),
)
"""By init, as are the task, its model, its classes and its image size. A `pixel_range` that it left open can be set."""
GATHERING = ("rounds", "patience", "healing_rounds", "clients_per_round", "quorum", "gather_seconds")
"""A running server takes these up even while it waits for sites."""
LIVE = (
    *(*GATHERING, "deadline_seconds", "pace_seconds", "linger_seconds", "observe_only", "weighting", "max_examples"),
    *("update_bits", "keep_checkpoints", "max_site_series", "compare", "training", "quarantine"),
)
"""And these as a round begins. The others wait for a restart."""
_KEYWORDS = {"tls.ca": "public", "planting_data": GENERATED}


def _address(text: str) -> str:
    return str(Address.parse(text))


def _dialled(text: str) -> str:
    if Address.parse(text).is_wildcard:
        raise InputError(f"sites cannot dial {text}; give this machine's name here, and put {text} in listen")
    return _address(text)


def _device(name: str) -> str:
    if not re.fullmatch(r"auto|(cpu|cuda|mps|xpu)(:[0-9]{1,2})?", name):
        raise unknown("device", name, ["auto", "cpu", "cuda", "cuda:N"])
    return name


def _table_of(kind: Any) -> BeforeValidator:
    """Builds one of core's dataclasses, which check their own values."""

    def build(table: object) -> object:
        if not isinstance(table, Mapping):
            raise InputError(f"expected a table of keys, not {table!r}")
        _check_keys(table, [item.name for item in dataclasses.fields(kind)])
        return kind(**table)

    return BeforeValidator(build)


def _check_keys(table: Mapping[str, object], known: list[str]) -> None:
    for key in table:
        if key not in known:
            if key in Settings.model_fields:
                raise InputError(f"{key} does not belong in this table; move it above the first [table] line")
            raise unknown("key", key, known)


def _by_defence(table: object) -> object:
    if isinstance(table, Mapping):
        _check_keys(table, [key for key in table if key not in Settings.model_fields])
    return table


Bound = Annotated[str, AfterValidator(_address)]
Seconds = Annotated[float, Field(ge=0, le=MAX_SECONDS)]
Count = Annotated[int, Field(ge=1, le=MAX_SITES)]
Names = Annotated[list[str], BeforeValidator(read_names)]
File = Annotated[str, Field(min_length=1)]


class _Table(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, str_strip_whitespace=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: object) -> object:
        if isinstance(table, Mapping):
            _check_keys(table, list(cls.model_fields))
        return table


class Quarantine(_Table):
    flags: int = Field(default=0, ge=0, description="Quarantine a site after this many flags. 0: only by hand.")
    rounds: int = Field(
        default=5, ge=1, le=10_000, description="The flags are counted over this many of its latest rounds."
    )

    @model_validator(mode="after")
    def _reachable(self) -> Self:
        if self.flags > self.rounds:
            raise InputError(f"{self.flags} flags cannot happen in {self.rounds} rounds")
        return self


class Tls(_Table):
    certificate: File | None = Field(
        default=None, description="Your own certificate chain, in PEM, in place of the built-in."
    )
    private_key: File | None = Field(default=None, description="Its key, in PEM, without a passphrase.")
    ca: File | None = Field(
        default=None, description='A PEM file of authorities for new invites to trust, or "public".'
    )
    client_certificates: bool = Field(default=False, description="Ask each site for its invite's certificate as well.")

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if (self.certificate is None) != (self.private_key is None):
            raise InputError("certificate and private_key go together")
        return self


class Settings(_Table):
    task: str = Field(description="A built-in task, a model's name, table, or module:attribute. Fixed by init.")
    model: str | None = Field(
        default=None, description="resnet8, another small model or a torchvision name. Fixed by init."
    )
    classes: Annotated[list[str], BeforeValidator(read_classes)] | None = Field(
        default=None, description="For a task that is a model's name. Fixed by init."
    )
    image_size: Annotated[list[int], BeforeValidator(read_size)] | None = Field(
        default=None, description="Its height and width. Default: 224. Fixed by init."
    )
    initial_weights: File | None = Field(
        default=None, description="A safetensors or .pt file to start from. Read by init."
    )
    tune: Literal["full", "head", "lora"] = Field(default="full", description="full, head or lora. Fixed by init.")
    local_layers: Names | None = Field(
        default=None, description='Layers that each site keeps to itself, such as "batch-norm". Fixed by init.'
    )
    sample: File | None = Field(
        default=None, description="A CSV with the sites' columns, or class folders. Read by init."
    )
    label: Annotated[str, BeforeValidator(str)] = Field(
        default="label", min_length=1, description="The label's column in a CSV. Fixed by init."
    )
    columns: Names | None = Field(default=None, description="The columns of a CSV that has no header. Fixed by init.")
    categories: Names | None = Field(default=None, description="A table's columns that hold codes. Fixed by init.")
    ignore: Names | None = Field(default=None, description="A table's columns to leave out. Fixed by init.")
    missing: Names | None = Field(
        default=None, description="What else stands for a missing value, such as -9. Fixed by init."
    )
    decimal_mark: Literal[".", ","] | None = Field(
        default=None, description="For a number such as 1.250. Default: the sample's. Fixed by init."
    )
    max_tokens: int | None = Field(
        default=None, ge=24, le=8192, description="A longer text is cut to this. Default: 128. Fixed by init."
    )
    pixel_range: Annotated[list[float], BeforeValidator(read_range)] | None = Field(
        default=None, description="The values for black and white in images of more than 8 bits. Set once."
    )
    address: Annotated[str, AfterValidator(_dialled)] = Field(
        default="127.0.0.1:8470", description="What sites dial. It goes into each invite and into the certificate."
    )
    listen: Bound | None = Field(
        default=None, description='What the server binds, such as "0.0.0.0:8470". Default: address.'
    )
    metrics_address: Bound = Field(
        default="127.0.0.1:9470", description="Where Prometheus scrapes. Keep it from the sites."
    )
    rounds: int = Field(
        default=20, ge=1, le=100_000_000, description="The last round's number. Raise it to extend a run."
    )
    patience: int = Field(default=0, ge=0, description="Stop after this many rounds with no new best. 0: never.")
    clients_per_round: Count = Field(
        default=10, description="A round starts once this many sites are connected, or all that are invited."
    )
    quorum: Count | None = Field(
        default=None, description="The fewest uploads in a round. Default: 2, or 1 for one site."
    )
    gather_seconds: Seconds = Field(default=30, description="After this wait, a round starts with a quorum.")
    deadline_seconds: Seconds = Field(default=600, gt=0, description="From the broadcast until a round closes.")
    pace_seconds: Seconds = Field(
        default=0, description="The least time from the start of one round to that of the next."
    )
    linger_seconds: Seconds = Field(
        default=5, description="How long to wait after the last round for absent sites to hear it."
    )
    defence: Annotated[str, AfterValidator(check_defence)] = Field(
        default="coward", description="coward, coward-paper, none, or another from `coward list`."
    )
    false_positive_budget: float = Field(
        default=DEFAULT_BUDGET,
        gt=0,
        le=0.5,
        description="The share of honest updates that coward aims to flag. A lower one raises its thresholds.",
    )
    observe_only: bool = Field(default=False, description="Record verdicts, and aggregate flagged updates too.")
    compare: bool = Field(
        default=False,
        description="At the end each site also trains alone, and reports that beside the shared model and its own.",
    )
    healing_rounds: int = Field(
        default=DEFAULT_HEALING_ROUNDS,
        ge=0,
        description="The most rounds to add, so that a run does not end on a withdrawal.",
    )
    contribution_gb: float = Field(
        default=DEFAULT_CONTRIBUTION_GB, ge=0, le=1e6, description="Disk for the sums that let a site be withdrawn."
    )
    server_step: float = Field(default=1.0, gt=0, le=1, description="The share of the mean update that is applied.")
    weighting: Literal["equal", "examples"] = Field(
        default="equal", description="equal, or examples: by the sites' own counts."
    )
    max_examples: int = Field(default=10_000, ge=1, description="A larger count weighs as much as this one.")
    device: Annotated[str, AfterValidator(_device)] = Field(default="auto", description="auto, cpu, cuda or cuda:N.")
    update_bits: Literal[16, 32] = Field(default=32, description="16 halves what sites upload, for slow links.")
    ray_address: Bound | None = Field(
        default=None, description="A Ray cluster on which to inspect updates. Its machines get the key."
    )
    seed: int = Field(default=0, ge=0, lt=2**63, description="For the first weights, and for the choice of sites.")
    validation_data: File | None = Field(
        default=None, description="Held-out data on which the server measures accuracy."
    )
    planting_data: File | None = Field(
        default=None, description='Images unlike the task\'s, to carry the watermark, or "generated".'
    )
    keep_checkpoints: int = Field(
        default=0,
        ge=0,
        description="Keep this many of the latest rounds, and the earlier ones that are needed. 0: all.",
    )
    max_site_series: int = Field(default=1000, ge=0, description="The most sites that get their own Prometheus series.")
    training: Annotated[Recipe, _table_of(Recipe)] = Field(
        default=Recipe(), description="Sent to sites as round.config."
    )
    quarantine: Quarantine = Field(
        default=Quarantine(), description="A quarantined site is scored, and never aggregated."
    )
    tls: Tls = Field(
        default=Tls(), description="With nothing set here, the federation's own authority signs the certificate."
    )
    paper: Annotated[PaperSettings, _table_of(PaperSettings)] = Field(
        default=PaperSettings(), description="For coward-paper."
    )
    labels: Annotated[dict[str, list[str]], BeforeValidator(read_labels)] = Field(
        default={}, description="Other spellings of each class, such as disease = [1, 2, 3, 4]."
    )
    defence_options: Annotated[dict[str, dict[str, Any]], BeforeValidator(_by_defence)] = Field(
        default={}, description="A table for each other defence, such as [defence_options.flame]."
    )

    @property
    def bind(self) -> str:
        return self.listen or self.address

    @property
    def needed(self) -> int:
        """The quorum in force."""
        return self.quorum or min(2, self.clients_per_round)

    @property
    def options(self) -> dict[str, Any]:
        """Those of the defence in force."""
        return self.options_for(self.defence)

    def options_for(self, defence: str) -> dict[str, Any]:
        own = {"coward": {"false_positive_budget": self.false_positive_budget}, "coward-paper": vars(self.paper)}
        return {**own.get(defence, {}), **self.defence_options.get(defence, {})}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.needed > self.clients_per_round:
            raise InputError(f"quorum ({self.quorum}) cannot exceed clients_per_round ({self.clients_per_round})")
        for defence in self.defence_options:
            check_defence(defence)
        if self.metrics_address == self.bind:
            raise InputError(f"metrics_address needs a port of its own, not {self.bind}")
        return self

    @classmethod
    def check(cls, table: Mapping[str, Any]) -> Self:
        """Raises `InputError`, naming the first key that is wrong."""
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            first = error.errors()[0]
            cause = {
                "value_error": first["msg"].removeprefix("Value error, "),
                "missing": "this key is required",
                "model_type": f"expected a table of keys, not {first['input']!r}",
            }.get(first["type"], f"{first['msg'].removeprefix('Input ')}, not {first['input']!r}")
            key = ".".join(map(str, first["loc"]))
            raise InputError(f"{key}: {cause}" if key else cause) from None

    def flat(self) -> dict[str, Any]:
        """Every value, by its dotted key."""
        return flatten(self.model_dump(mode="json"))


def is_path(key: str, value: object) -> bool:
    """Whether this value of the setting with this dotted key names a file or folder."""
    table, _, name = key.rpartition(".")
    field = {"": Settings.model_fields, "tls": Tls.model_fields}.get(table, {}).get(name)
    return field is not None and File in get_args(field.annotation) and value not in (None, _KEYWORDS.get(key))
