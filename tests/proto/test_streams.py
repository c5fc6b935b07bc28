import hashlib
import io
import json
import random
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save

from coward.states import MalformedState
from coward.states.storage import check_upload
from coward_proto.tensors import MAX_HEADER_BYTES, MalformedStream, Spec, StreamCheck
from rig import tasks
from rig.malformed import cut_up, malformed, pack, unpack

STATE = tasks.small().state_dict()
FILE = save(STATE)
LAYOUT = {name: Spec(entry["dtype"], tuple(entry["shape"])) for name, entry in unpack(FILE)[0].items()}


def assemble(pieces, sink):
    check = StreamCheck(LAYOUT)
    for piece in pieces:
        check.feed(piece)
        sink.write(piece)
    sink.flush()
    return check.finish()


@given(st.randoms(use_true_random=False))
def test_a_file_may_be_cut_anywhere(chance):
    sink = io.BytesIO()
    assert assemble(cut_up(FILE, chance), sink) == hashlib.sha256(FILE).hexdigest()
    assert sink.getvalue() == FILE


def test_every_malformed_file_is_refused(tmp_path):
    chance, file = random.Random(0), tmp_path / "upload"
    for _ in range(1000):
        with pytest.raises((MalformedStream, MalformedState)), file.open("wb") as sink:
            assemble(cut_up(malformed(STATE, chance), chance), sink)
            check_upload(file)


@given(st.integers(0, len(FILE) - len(unpack(FILE)[1])), st.binary(min_size=1, max_size=12))
def test_a_damaged_header_never_stores_more_than_the_model(position, damage):
    sink = io.BytesIO()
    try:
        assemble([FILE[:position] + damage + FILE[position + len(damage) :]], sink)
    except MalformedStream:
        assert len(sink.getvalue()) <= len(FILE)
    else:
        assert len(sink.getvalue()) == len(FILE)


def test_nothing_is_stored_before_the_header_has_passed():
    header, body = unpack(FILE)
    sink = io.BytesIO()
    with pytest.raises(MalformedStream, match=r"'4\.bias' has shape"):
        assemble([pack(header | {"4.bias": header["4.bias"] | {"shape": [2**40]}}, body)], sink)
    assert not sink.getvalue()


def test_surplus_tensors_are_refused_by_name_before_any_entry_is_checked():
    header, body = unpack(FILE)
    with pytest.raises(MalformedStream, match="'surplus' is not part of the model"):
        assemble([pack(header | {"4.bias": None, "surplus": None}, body)], io.BytesIO())


def test_a_header_past_the_limit_is_refused_from_its_first_eight_bytes():
    tracemalloc.start()
    with pytest.raises(MalformedStream, match="limit"):
        StreamCheck(LAYOUT).feed((MAX_HEADER_BYTES + 1).to_bytes(8, "little"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000


def test_another_writers_header_is_accepted():
    header, body = unpack(FILE)
    text = json.dumps({"__metadata__": {"format": "pt"}} | dict(reversed(header.items())), indent=4).encode()
    assert assemble([pack(text + b"   ", body)], io.BytesIO())
