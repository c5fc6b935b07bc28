"""A site's own PyTorch loop. The four marked lines are all that joins it to a federation.

coward init fed --task digits && coward invite fed site-a --out site-a.invite
python examples/own_loop.py site-a.invite
"""

import sys

import torch
from sklearn.datasets import load_digits
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

from coward.tasks import load_task
from coward_client import connect  # 1

digits = load_digits()
pixels = functional.interpolate(torch.tensor(digits.images / 16).float()[:, None], size=16, mode="bilinear")
data = TensorDataset(pixels, torch.tensor(digits.target))
model = load_task("digits").model()

with connect(sys.argv[1]) as federation:  # 2
    for round in federation.rounds(model):  # 3
        optimiser = torch.optim.SGD(model.train().parameters(), lr=0.03, momentum=0.9)
        for images, labels in DataLoader(data, batch_size=64, shuffle=True):
            optimiser.zero_grad()
            (loss := functional.cross_entropy(model(images), labels)).backward()
            optimiser.step()
        print(f"loss {loss.item():.3f}")
        round.submit(num_examples=len(data))  # 4
