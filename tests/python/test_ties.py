"""Gradients at ties are those of the PyTorch that exports, whichever version it is."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import gradc

X = torch.tensor([-1, 0, 0.5, 1, 2, 1, 0, 2, 1, 0.5])
LOW = torch.tensor([0.0, 0, 0, 0, 0, 1, 1, 1, 1, 1])
HIGH = torch.tensor([1.0, 1, 1, 1, 1, 1, 1, 1, 0, 0])
ONES = torch.ones(10)
FUNCTIONS = {
    "clamp": lambda x, low, high: x.clamp(0, 1) + 2 * x.clip(min=0) + 4 * x.clamp_max(1) + 8 * x.clone().clamp_(max=0),
    "tensor limits": lambda x, low, high: x.clamp(low, high) + 2 * x.clamp_min(low) + 4 * x.clamp(max=high),
    "fmax": lambda x, low, high: x.fmax(low) + 2 * x.fmin(high),
    "margins": lambda x, low, high: F.margin_ranking_loss(x, low, ONES) + F.hinge_embedding_loss(high, -ONES),
    "cosine": lambda x, low, high: F.cosine_embedding_loss(low[None, :5] + 1, x[None, :5] - 0.5, -ONES[:1]),
    "triplet": lambda x, low, high: F.triplet_margin_loss(x[:, None], low[:, None], high[:, None], eps=0),
}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_gradients_at_ties(function):
    inputs = [each.clone().requires_grad_() for each in (X, LOW, HIGH)]
    loss = function(*inputs).sum()
    wanted = loss, *torch.autograd.grad(loss, inputs, materialize_grads=True)
    graph = gradc.export(function, (X, LOW, HIGH), loss=torch.sum, wrt=(0, 1, 2), check=False)
    assert_close(graph.compile(entry="gradients").gradients(X, LOW, HIGH), wanted)
