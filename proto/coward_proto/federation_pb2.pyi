from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class DescribeRequest(_message.Message):
    __slots__ = ("protocol_version", "will_collect", "holds_base", "declines")
    PROTOCOL_VERSION_FIELD_NUMBER: _ClassVar[int]
    WILL_COLLECT_FIELD_NUMBER: _ClassVar[int]
    HOLDS_BASE_FIELD_NUMBER: _ClassVar[int]
    DECLINES_FIELD_NUMBER: _ClassVar[int]
    protocol_version: int
    will_collect: bool
    holds_base: bool
    declines: bool
    def __init__(self, protocol_version: _Optional[int] = ..., will_collect: bool = ..., holds_base: bool = ..., declines: bool = ...) -> None: ...

class Description(_message.Message):
    __slots__ = ("protocol_version", "site", "task", "model", "input_shape", "classes", "tensors", "finished", "model_bytes", "base", "base_tensors", "details", "ending", "study")
    PROTOCOL_VERSION_FIELD_NUMBER: _ClassVar[int]
    SITE_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    INPUT_SHAPE_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    FINISHED_FIELD_NUMBER: _ClassVar[int]
    MODEL_BYTES_FIELD_NUMBER: _ClassVar[int]
    BASE_FIELD_NUMBER: _ClassVar[int]
    BASE_TENSORS_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    ENDING_FIELD_NUMBER: _ClassVar[int]
    STUDY_FIELD_NUMBER: _ClassVar[int]
    protocol_version: int
    site: str
    task: str
    model: str
    input_shape: _containers.RepeatedScalarFieldContainer[int]
    classes: _containers.RepeatedScalarFieldContainer[str]
    tensors: _containers.RepeatedCompositeFieldContainer[TensorSpec]
    finished: bool
    model_bytes: int
    base: File
    base_tensors: _containers.RepeatedCompositeFieldContainer[TensorSpec]
    details: File
    ending: Ending
    study: str
    def __init__(self, protocol_version: _Optional[int] = ..., site: _Optional[str] = ..., task: _Optional[str] = ..., model: _Optional[str] = ..., input_shape: _Optional[_Iterable[int]] = ..., classes: _Optional[_Iterable[str]] = ..., tensors: _Optional[_Iterable[_Union[TensorSpec, _Mapping]]] = ..., finished: bool = ..., model_bytes: _Optional[int] = ..., base: _Optional[_Union[File, _Mapping]] = ..., base_tensors: _Optional[_Iterable[_Union[TensorSpec, _Mapping]]] = ..., details: _Optional[_Union[File, _Mapping]] = ..., ending: _Optional[_Union[Ending, _Mapping]] = ..., study: _Optional[str] = ...) -> None: ...

class Ending(_message.Message):
    __slots__ = ("round", "config_json", "rounds", "compare", "prior_bias", "class_offsets")
    ROUND_FIELD_NUMBER: _ClassVar[int]
    CONFIG_JSON_FIELD_NUMBER: _ClassVar[int]
    ROUNDS_FIELD_NUMBER: _ClassVar[int]
    COMPARE_FIELD_NUMBER: _ClassVar[int]
    PRIOR_BIAS_FIELD_NUMBER: _ClassVar[int]
    CLASS_OFFSETS_FIELD_NUMBER: _ClassVar[int]
    round: int
    config_json: str
    rounds: int
    compare: bool
    prior_bias: str
    class_offsets: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, round: _Optional[int] = ..., config_json: _Optional[str] = ..., rounds: _Optional[int] = ..., compare: bool = ..., prior_bias: _Optional[str] = ..., class_offsets: _Optional[_Iterable[float]] = ...) -> None: ...

class Conclusion(_message.Message):
    __slots__ = ("round", "models", "more")
    class ModelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Evaluation
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Evaluation, _Mapping]] = ...) -> None: ...
    ROUND_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    round: int
    models: _containers.MessageMap[str, Evaluation]
    more: bool
    def __init__(self, round: _Optional[int] = ..., models: _Optional[_Mapping[str, Evaluation]] = ..., more: bool = ...) -> None: ...

class DataSummary(_message.Message):
    __slots__ = ("json",)
    JSON_FIELD_NUMBER: _ClassVar[int]
    json: str
    def __init__(self, json: _Optional[str] = ...) -> None: ...

class Noted(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class File(_message.Message):
    __slots__ = ("digest", "bytes")
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    BYTES_FIELD_NUMBER: _ClassVar[int]
    digest: str
    bytes: int
    def __init__(self, digest: _Optional[str] = ..., bytes: _Optional[int] = ...) -> None: ...

class FetchRequest(_message.Message):
    __slots__ = ("digest", "offset")
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    digest: str
    offset: int
    def __init__(self, digest: _Optional[str] = ..., offset: _Optional[int] = ...) -> None: ...

class TensorSpec(_message.Message):
    __slots__ = ("name", "dtype", "shape")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    name: str
    dtype: str
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, name: _Optional[str] = ..., dtype: _Optional[str] = ..., shape: _Optional[_Iterable[int]] = ...) -> None: ...

class AttendRequest(_message.Message):
    __slots__ = ("holds_base",)
    HOLDS_BASE_FIELD_NUMBER: _ClassVar[int]
    holds_base: bool
    def __init__(self, holds_base: bool = ...) -> None: ...

class Notice(_message.Message):
    __slots__ = ("heartbeat", "assignment", "finished")
    HEARTBEAT_FIELD_NUMBER: _ClassVar[int]
    ASSIGNMENT_FIELD_NUMBER: _ClassVar[int]
    FINISHED_FIELD_NUMBER: _ClassVar[int]
    heartbeat: Heartbeat
    assignment: Assignment
    finished: Finished
    def __init__(self, heartbeat: _Optional[_Union[Heartbeat, _Mapping]] = ..., assignment: _Optional[_Union[Assignment, _Mapping]] = ..., finished: _Optional[_Union[Finished, _Mapping]] = ...) -> None: ...

class Heartbeat(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Finished(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class BroadcastId(_message.Message):
    __slots__ = ("round", "digest", "offset")
    ROUND_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    round: int
    digest: str
    offset: int
    def __init__(self, round: _Optional[int] = ..., digest: _Optional[str] = ..., offset: _Optional[int] = ...) -> None: ...

class Assignment(_message.Message):
    __slots__ = ("broadcast", "rounds", "config_json", "seconds_left", "compact", "base", "prior_bias")
    BROADCAST_FIELD_NUMBER: _ClassVar[int]
    ROUNDS_FIELD_NUMBER: _ClassVar[int]
    CONFIG_JSON_FIELD_NUMBER: _ClassVar[int]
    SECONDS_LEFT_FIELD_NUMBER: _ClassVar[int]
    COMPACT_FIELD_NUMBER: _ClassVar[int]
    BASE_FIELD_NUMBER: _ClassVar[int]
    PRIOR_BIAS_FIELD_NUMBER: _ClassVar[int]
    broadcast: BroadcastId
    rounds: int
    config_json: str
    seconds_left: float
    compact: bool
    base: str
    prior_bias: str
    def __init__(self, broadcast: _Optional[_Union[BroadcastId, _Mapping]] = ..., rounds: _Optional[int] = ..., config_json: _Optional[str] = ..., seconds_left: _Optional[float] = ..., compact: bool = ..., base: _Optional[str] = ..., prior_bias: _Optional[str] = ...) -> None: ...

class Chunk(_message.Message):
    __slots__ = ("data", "offset", "digest")
    DATA_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    offset: int
    digest: str
    def __init__(self, data: _Optional[bytes] = ..., offset: _Optional[int] = ..., digest: _Optional[str] = ...) -> None: ...

class UploadPart(_message.Message):
    __slots__ = ("start", "chunk")
    START_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    start: UploadStart
    chunk: Chunk
    def __init__(self, start: _Optional[_Union[UploadStart, _Mapping]] = ..., chunk: _Optional[_Union[Chunk, _Mapping]] = ...) -> None: ...

class UploadStart(_message.Message):
    __slots__ = ("broadcast", "num_examples", "evaluation", "compact", "id", "offset", "class_shares", "privacy")
    BROADCAST_FIELD_NUMBER: _ClassVar[int]
    NUM_EXAMPLES_FIELD_NUMBER: _ClassVar[int]
    EVALUATION_FIELD_NUMBER: _ClassVar[int]
    COMPACT_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    CLASS_SHARES_FIELD_NUMBER: _ClassVar[int]
    PRIVACY_FIELD_NUMBER: _ClassVar[int]
    broadcast: BroadcastId
    num_examples: int
    evaluation: Evaluation
    compact: bool
    id: str
    offset: int
    class_shares: _containers.RepeatedScalarFieldContainer[float]
    privacy: Privacy
    def __init__(self, broadcast: _Optional[_Union[BroadcastId, _Mapping]] = ..., num_examples: _Optional[int] = ..., evaluation: _Optional[_Union[Evaluation, _Mapping]] = ..., compact: bool = ..., id: _Optional[str] = ..., offset: _Optional[int] = ..., class_shares: _Optional[_Iterable[float]] = ..., privacy: _Optional[_Union[Privacy, _Mapping]] = ...) -> None: ...

class Privacy(_message.Message):
    __slots__ = ("epsilon", "delta", "budget")
    EPSILON_FIELD_NUMBER: _ClassVar[int]
    DELTA_FIELD_NUMBER: _ClassVar[int]
    BUDGET_FIELD_NUMBER: _ClassVar[int]
    epsilon: float
    delta: float
    budget: float
    def __init__(self, epsilon: _Optional[float] = ..., delta: _Optional[float] = ..., budget: _Optional[float] = ...) -> None: ...

class Evaluation(_message.Message):
    __slots__ = ("loss", "recall", "metrics", "examples")
    class MetricsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    LOSS_FIELD_NUMBER: _ClassVar[int]
    RECALL_FIELD_NUMBER: _ClassVar[int]
    METRICS_FIELD_NUMBER: _ClassVar[int]
    EXAMPLES_FIELD_NUMBER: _ClassVar[int]
    loss: float
    recall: _containers.RepeatedScalarFieldContainer[float]
    metrics: _containers.ScalarMap[str, float]
    examples: int
    def __init__(self, loss: _Optional[float] = ..., recall: _Optional[_Iterable[float]] = ..., metrics: _Optional[_Mapping[str, float]] = ..., examples: _Optional[int] = ...) -> None: ...

class Receipt(_message.Message):
    __slots__ = ("status", "detail")
    class Status(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        STATUS_UNSPECIFIED: _ClassVar[Receipt.Status]
        STATUS_RECEIVED: _ClassVar[Receipt.Status]
        STATUS_STALE: _ClassVar[Receipt.Status]
        STATUS_REFUSED: _ClassVar[Receipt.Status]
    STATUS_UNSPECIFIED: Receipt.Status
    STATUS_RECEIVED: Receipt.Status
    STATUS_STALE: Receipt.Status
    STATUS_REFUSED: Receipt.Status
    STATUS_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    status: Receipt.Status
    detail: str
    def __init__(self, status: _Optional[_Union[Receipt.Status, str]] = ..., detail: _Optional[str] = ...) -> None: ...

class Rehearsal(_message.Message):
    __slots__ = ("received_bytes",)
    RECEIVED_BYTES_FIELD_NUMBER: _ClassVar[int]
    received_bytes: int
    def __init__(self, received_bytes: _Optional[int] = ...) -> None: ...

class CollectRequest(_message.Message):
    __slots__ = ("holds_base", "digest", "offset", "first")
    HOLDS_BASE_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    FIRST_FIELD_NUMBER: _ClassVar[int]
    holds_base: bool
    digest: str
    offset: int
    first: bool
    def __init__(self, holds_base: bool = ..., digest: _Optional[str] = ..., offset: _Optional[int] = ..., first: bool = ...) -> None: ...
