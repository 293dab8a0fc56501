import copy

import torch
from torch import nn

from darts_ext.base.train.muon import Muon


def stepped(network, optimizer, steps=1):
    inputs = torch.randn(64, 12, generator=torch.Generator().manual_seed(0)) * torch.arange(1, 13)
    for _ in range(steps):
        optimizer.zero_grad()
        (network(inputs) - inputs[:, :2].sin()).square().mean().backward()
        optimizer.step()
    return network


def new():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(12, 16), nn.Tanh(), nn.Linear(16, 2))
    return network, Muon(network.parameters(), network, lr=0.01, weight_decay=0.0)


def test_a_hidden_matrix_moves_alike_in_every_direction_and_the_rest_as_under_adamw():
    start, moved, twin = new()[0], stepped(*new()), new()[0]
    stepped(twin, torch.optim.AdamW(twin.parameters(), lr=0.01, weight_decay=0.0))
    ours, adams = (torch.linalg.svdvals(x[0].weight - start[0].weight) for x in (moved, twin))
    assert ours[0] / ours[7] < 2 < adams[0] / adams[7]
    torch.testing.assert_close(moved[2].weight, twin[2].weight)
    torch.testing.assert_close(moved[0].bias, twin[0].bias)


def test_a_frozen_matrix_stays():
    network, optimizer = new()
    network[0].weight.requires_grad_(False)
    assert stepped(network, optimizer)[0].weight.equal(new()[0][0].weight)


def test_a_restored_optimiser_goes_on_as_the_first_would_have():
    network, optimizer = new()
    twin, restored = new()
    twin.load_state_dict(stepped(network, optimizer, 3).state_dict())
    restored.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    assert stepped(twin, restored)[0].weight.equal(stepped(network, optimizer)[0].weight)
