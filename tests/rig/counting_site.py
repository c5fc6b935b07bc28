"""A site's own loop on a task of the rig, with forked DataLoader workers. It prints each round that it trains in."""

import sys

import torch
from torch.utils.data import DataLoader

from coward_client import connect
from rig import tasks

with connect(sys.argv[1]) as federation:
    model = getattr(tasks, federation.task.partition(":")[2]).model()
    for round in federation.rounds(model):
        for images in DataLoader(torch.rand(32, 1, 8, 8), batch_size=4, num_workers=4, multiprocessing_context="fork"):
            model(images)
        print("trained", round.number, flush=True)
        round.submit(num_examples=32)
