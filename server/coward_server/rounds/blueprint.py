"""A federation's defence, made from its settings."""

from dataclasses import dataclass, field
from typing import Any

from coward.data_sets import GENERATED
from coward.defence import Defence, Method
from coward.defence.registry import build_method
from coward.defence.withdrawal import Contributions
from coward.network import Network
from coward.states import State
from coward.tasks.building import build_task
from coward.tasks.spec import TaskSpec
from coward.watermark import data as planting_data
from coward_server.config.settings import Settings
from coward_server.storage.folder import Folder


@dataclass(frozen=True)
class Blueprint:
    """All that makes the defence, so that another machine can make the same one."""

    spec: TaskSpec
    defence: str
    key: bytes = field(repr=False)
    options: dict[str, Any]
    server_step: float
    base: State = field(default_factory=dict, repr=False)

    def method(self, network: Network) -> Method:
        return build_method(self.defence, network, self.key, self.options)

    def build(self, network: Network, contributions: Contributions | None = None) -> Defence:
        return Defence(network.schema, self.method(network), server_step=self.server_step, contributions=contributions)

    def build_on(self, device: str) -> Defence:
        network = build_task(self.spec, own=self.spec.task).network(device)
        network.load(network.shared() | self.base)
        return self.build(network)


def planting_set(folder: Folder, settings: Settings, defence: str) -> planting_data.PlantingData:
    source, spec = settings.planting_data, folder.ledger.task_spec()
    if source not in (None, GENERATED):
        source = str(folder.locate(source))
    # Once a stand-in has been planted it stays, so that a download that works later does not change the watermark.
    download = folder.ledger.fact("planting_set") != planting_data.STAND_IN
    return planting_data.choose(defence, source, spec.classes, tuple(spec.input_shape), download=download)
