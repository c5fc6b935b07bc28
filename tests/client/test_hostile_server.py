"""A site checks what it downloads as strictly as the server does, and runs nothing that it receives."""

import hashlib
import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from safetensors.torch import save

from coward import CowardError
from coward_client import connect
from coward_proto import federation_pb2 as pb
from coward_proto.federation_pb2_grpc import FederationServicer, add_FederationServicer_to_server
from rig import tasks
from rig.malformed import malformed, unpack

STATE = tasks.small().state_dict()
FILE = save(STATE)


class Impostor(FederationServicer):
    task, config, digest, pieces = "digits", "{}", "", ()

    def offer(self, content):
        self.pieces, self.digest = [content], hashlib.sha256(content).hexdigest()

    def Describe(self, request, context):
        header = unpack(FILE)[0]
        tensors = [pb.TensorSpec(name=name, dtype=item["dtype"], shape=item["shape"]) for name, item in header.items()]
        return pb.Description(protocol_version=1, site="a\x1b[2J", task=self.task, tensors=tensors)

    def Attend(self, request, context):
        broadcast = pb.BroadcastId(round=1, digest=self.digest)
        yield pb.Notice(assignment=pb.Assignment(broadcast=broadcast, rounds=1, config_json=self.config))

    def Download(self, request, context):
        return (pb.Chunk(data=piece) for piece in self.pieces)


@pytest.fixture
def impostor(federation):
    rig, servicer, server = federation(), Impostor(), grpc.server(ThreadPoolExecutor(4))
    pair = [(rig.folder.tls / name).read_bytes() for name in ("server.key", "server.pem")]
    server.add_secure_port(rig.settings.address, grpc.ssl_server_credentials([pair]))
    add_FederationServicer_to_server(servicer, server)
    server.start()
    servicer.invite = rig.invite("a")
    yield servicer
    server.stop(0).wait()


def first_round(impostor, model):
    with connect(impostor.invite) as federation:
        return next(federation.rounds(model))


def test_no_malformed_download_reaches_the_model(impostor):
    chance, model = random.Random(0), tasks.small()
    before = save(model.state_dict())
    for _ in range(60):
        impostor.offer(malformed(STATE, chance))
        with pytest.raises(CowardError, match="unusable"):
            first_round(impostor, model)
    assert save(model.state_dict()) == before
    impostor.offer(FILE)
    assert (first_round(impostor, model).number, save(model.state_dict())) == (1, FILE)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"digest": "0" * 64}, "digest"),
        ({"pieces": itertools.chain([FILE], itertools.repeat(bytes(2**20)))}, "goes on after"),
        ({"config": "[" * 100_000}, "recipe"),
    ],
)
def test_a_swapped_or_endless_download_and_a_wild_recipe_are_refused(impostor, fault, cause):
    impostor.offer(FILE)
    vars(impostor).update(fault)
    with pytest.raises(CowardError, match=cause):
        first_round(impostor, tasks.small())


def test_join_imports_no_module_on_the_servers_word(impostor, coward, tmp_path, monkeypatch):
    (tmp_path / "lure.py").write_text("open('imported', 'w')")
    monkeypatch.chdir(tmp_path)
    impostor.task = "lure:task"
    ran = coward("join", impostor.invite)
    assert (ran.status, "--task" in ran.err, (tmp_path / "imported").exists()) == (2, True, False)
    assert "\x1b" not in coward("join", impostor.invite, "--check").out
