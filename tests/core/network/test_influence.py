"""How a layer's outputs bear on the classes."""

import torch
from torch import nn

from coward.network import Network
from coward.network.influence import influences


def test_the_influence_is_the_centred_logits_gradient_even_behind_an_in_place_activation():
    model = nn.Sequential(nn.Conv2d(1, 6, 3), nn.ReLU(inplace=True), nn.Flatten(), nn.Linear(24, 5), nn.Linear(5, 4))
    network, images = Network(model, input_shape=(1, 4, 4), device="cpu"), torch.rand(8, 1, 4, 4)
    found = influences(network, ["0.weight", "3.weight"], images)

    logits = model(images).mean(dim=0)
    for name, layer in (("0.weight", model[0]), ("3.weight", model[3])):
        rows = [torch.autograd.grad(logit, layer.bias, retain_graph=True)[0] for logit in logits - logits.mean()]
        torch.testing.assert_close(found[name], torch.stack(rows), atol=0.02, rtol=0.05)  # allows for bfloat16


def test_a_weight_that_is_not_a_called_layers_has_none():
    encoder = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    model = nn.Sequential(nn.Flatten(1, 2), encoder, nn.Flatten(), nn.Linear(24, 4))
    network = Network(model, input_shape=(1, 3, 8), device="cpu")
    names = ["1.self_attn.in_proj_weight", "1.self_attn.out_proj.weight", "1.linear2.weight"]
    assert list(influences(network, names, torch.rand(8, 1, 3, 8))) == ["1.linear2.weight"]
    assert influences(network, names[:2], torch.rand(8, 1, 3, 8)) == {}
