"""What the server tells a site of the model, and the files that go with that."""

import json
from dataclasses import dataclass
from pathlib import Path

from coward.io import atomic
from coward.states import State
from coward_proto import PROTOCOL_VERSION
from coward_proto import federation_pb2 as pb
from coward_proto.tensors import layout_of, layout_to_wire
from coward_server.storage.checkpoints import Checkpoints
from coward_server.storage.folder import Folder


@dataclass(frozen=True)
class Offer:
    description: pb.Description
    files: dict[str, Path]
    """By digest."""


def describe(folder: Folder, state: State, base_sha256: str | None) -> Offer:
    """`state` has the names of the shared tensors, which the head's own file may not, if layers were frozen since."""
    spec, checkpoints, head = folder.task_spec(), Checkpoints(folder), folder.ledger.head()
    stored = [
        checkpoints.model_file(head.number),
        *([checkpoints.base_file(head.base_sha256)] if head.base_sha256 else []),
    ]
    layout = {name: item for file in stored for name, item in layout_of(file).items()}
    base = checkpoints.base_file(base_sha256) if base_sha256 else None
    shared = pb.Description(
        protocol_version=PROTOCOL_VERSION,
        tensors=layout_to_wire({name: item for name, item in layout.items() if name in state}),
        model_bytes=sum(file.stat().st_size for file in stored) - (base.stat().st_size if base else 0),
        study=folder.ledger.study(),
        task=spec.public_name,
        model=spec.model,
        input_shape=spec.input_shape,
        classes=spec.classes,
    )
    files = {}
    if base:
        files[base.stem] = base
        shared.MergeFrom(pb.Description(base=pb.File(digest=base.stem, bytes=base.stat().st_size)))
        shared.base_tensors.extend(layout_to_wire(layout_of(base)))
    if spec.details:
        atomic.write(file := folder.open_round / "task.json", json.dumps(spec.details).encode())
        files[digest := atomic.sha256(file)] = file
        shared.details.MergeFrom(pb.File(digest=digest, bytes=file.stat().st_size))
    return Offer(shared, files)
