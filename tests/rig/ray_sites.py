"""Four sites on threads, one of which poisons: `python -m rig.ray_sites INVITES [SCRIPT]`.

The shell script runs in round 3, before one site answers.
"""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from coward_client import connect
from rig import tasks


def site(invite):
    model, chance = tasks.small(), torch.Generator().manual_seed(ord(invite.stem))
    with connect(invite) as federation:
        for round in federation.rounds(model):
            model[4].weight.data += 1e-3 * torch.randn(10, 512, generator=chance)
            if invite.stem == "d":
                model[4].weight.data[7, ::2] += 0.02
                if round.number == 3 and sys.argv[2:]:
                    subprocess.run(sys.argv[2], shell=True, check=True)
            round.submit()


with ThreadPoolExecutor(4) as pool:
    list(pool.map(site, Path(sys.argv[1]).glob("*.invite")))
