import subprocess
import sys

from google.protobuf.descriptor_pb2 import FileDescriptorProto

from coward_proto import federation_pb2
from rig import ROOT, TESTS


def promises(file):
    """All that a released client relies on."""
    found = {file.package}
    for service in file.service:
        found |= {
            (service.name, call.name, call.input_type, call.output_type, call.client_streaming, call.server_streaming)
            for call in service.method
        }
    for message in file.message_type:
        for field in message.field:
            group = message.oneof_decl[field.oneof_index].name if field.HasField("oneof_index") else None
            found.add((message.name, field.name, field.number, field.type, field.type_name, field.label, group))
        found |= {
            (message.name, kind.name, item.name, item.number) for kind in message.enum_type for item in kind.value
        }
    return found


def test_the_stubs_are_not_stale(tmp_path):
    subprocess.run([sys.executable, ROOT / "proto/generate.py", tmp_path], check=True)
    generated = list((tmp_path / "coward_proto").iterdir())
    assert len(generated) == 3
    for file in generated:
        assert file.read_text() == (ROOT / "proto/coward_proto" / file.name).read_text(), "run `make stubs`"


def test_the_protocol_keeps_all_that_version_1_had():
    released = FileDescriptorProto.FromString((TESTS / "fixtures/protocol-1.descriptor").read_bytes())
    assert len(promises(released)) > 30
    assert (
        promises(released) - promises(FileDescriptorProto.FromString(federation_pb2.DESCRIPTOR.serialized_pb)) == set()
    )
