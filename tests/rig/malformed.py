"""Seeded ways to spoil a safetensors file. Every one of them must be refused."""

import itertools
import json
import math

import torch
from safetensors.torch import save


def pack(header, body):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + body


def unpack(content):
    end = 8 + int.from_bytes(content[:8], "little")
    return json.loads(content[8:end]), content[end:]


def malformed(state, chance, *, short=True):
    """`short` allows files that merely stop early, which the server must first tell from a cut link."""
    content = save(state)
    header, body = unpack(content)
    name = chance.choice([name for name in sorted(state) if state[name].is_floating_point()])
    entry = header[name]
    junk = chance.choice([None, -1, 2**64, 1e308, "x", "", [[]], {}, True, [-1], [2**62, 2**62], ["1", "2"], 0.5])

    def poisoned():
        tensor = state[name].clone()
        tensor.view(-1)[chance.randrange(tensor.numel())] = chance.choice([math.nan, math.inf, -math.inf])
        return save(state | {name: tensor})

    def moved():
        offsets = list(entry["data_offsets"])
        offsets[chance.randrange(2)] += chance.choice([-4, -1, 1, 4, 2**40])
        return pack(header | {name: entry | {"data_offsets": offsets}}, body)

    ways = [
        poisoned,
        moved,
        lambda: save({key: tensor for key, tensor in state.items() if key != name}),
        lambda: save(state | {chance.randbytes(8).hex() + "\n\x1b[2J": torch.zeros(chance.randrange(9))}),
        lambda: save(state | {name: state[name].unsqueeze(0)}),
        lambda: save(state | {name: state[name].to(chance.choice([torch.float64, torch.int32, torch.float16]))}),
        lambda: pack(header | {name: entry | {chance.choice(["dtype", "shape", "data_offsets"]): junk}}, body),
        lambda: pack(header | {name: junk}, body),
        lambda: pack(junk, body),
        lambda: pack(header | {"__metadata__": {"a": 1}}, body),
        lambda: pack(json.dumps(header)[:-1].encode() + f', "{name}": {json.dumps(entry)}}}'.encode(), body),
        lambda: pack(b"[" * chance.randrange(1, 50_000), body),
        lambda: pack(b"\xff" + chance.randbytes(chance.randrange(200)), body),
        lambda: chance.randrange(2**23, 2**64).to_bytes(8, "little") + content[8:],
        lambda: content + chance.randbytes(chance.randrange(1, 100)),
    ]
    if short:
        ways.append(lambda: content[: chance.randrange(len(content))])
    return chance.choice(ways)()


def cut_up(content, chance):
    cuts = sorted({chance.randrange(len(content) + 1) for _ in range(chance.randrange(4))} | {0, len(content)})
    return [content[begin:end] for begin, end in itertools.pairwise(cuts)]
