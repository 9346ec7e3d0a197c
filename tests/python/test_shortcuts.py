"""Export spares PyTorch the traces that it can, and writes the graph file that it would with all of them."""

from unittest.mock import patch

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import ExportedProgram

import gradc
from gradc.exporter import document, functional, tracing, translation


class Net(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.body, self.early, self.fc, self.dropout = body, nn.Identity(), nn.Linear(4, 4), nn.Dropout()
        self.scale, self.early.scale, self.fc.scale = torch.rand(3, 4).unbind()

    def forward(self, x):
        return self.body(self, x)


class Rescaling(Net):
    def train(self, mode=True):
        self.factor = 2.0 if mode else 3.0
        return super().train(mode)


class Doubling(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.sin()

    @staticmethod
    def backward(context, gradient):
        return 2 * gradient


def loop(self, x):
    h = x[0]
    for row in x:
        gate, new = self.fc(row + h).chunk(2)
        h = torch.cat([gate.sigmoid(), new.tanh()]).float()
    return h


def views(self, x):
    y = self.fc(x)
    return y.T.reshape(-1) + y.flatten() + y.double().narrow(0, 0, 1).expand_as(y).contiguous().view(-1).float()


def constants(self, x):
    return self.fc(x * self.early.scale * self.fc.scale * torch.tensor([1.0, 2, 3, 4]) * self.scale)


def writes(self, x):
    out = x.new_zeros(3, 4)
    first = out[0]
    for step in range(3):
        out[step] = self.fc(x[step] + first)
        out[step, 1:] *= 2
    out[2, 0] = 1.5
    out += x
    return out.T


def write_through_a_transpose(self, x):
    y = self.fc(x)
    y.T[0] = 0
    return y


def promoting_write(self, x):
    return self.fc(x).add_(x.double())


def exported(module, loss):
    """The graph file, and how many times PyTorch traced and retraced for it."""
    optimizer = torch.optim.SGD(module.parameters(), lr=0.1)
    retrace = ExportedProgram.run_decompositions
    with (
        patch.object(torch.export, "export", wraps=torch.export.export) as traces,
        patch.object(ExportedProgram, "run_decompositions", autospec=True, side_effect=retrace) as retraces,
    ):
        graph = gradc.export(module, torch.ones(3, 4), loss=loss, optimizer=optimizer, check=False)
    return graph.path.read_text(), traces.call_count, retraces.call_count


def exported_the_long_way(module, loss):
    with (
        patch.object(tracing, "functionalised", functional.retraced),
        patch.object(document, "trace_jointly", return_value=None),
        patch.object(translation, "kind_of_call", lambda node, with_storage: node),
    ):
        return exported(module, loss)[0]


CASES = {
    "loop": (Net(loop), 1, 0),
    "views": (Net(views), 1, 0),
    "constants": (Net(constants), 1, 0),
    "writes": (Net(writes), 1, 0),
    "custom function": (Net(lambda self, x: Doubling.apply(self.fc(x))), 1, 0),
    "decomposed ops": (Net(lambda self, x: sum(self.fc(x).unfold(1, 2, n).sum() for n in (1, 1, 2))), 1, 0),
    "dropout": (Net(lambda self, x: self.dropout(self.fc(x))), 2, 0),
    "dropout in eval mode": (Net(lambda self, x: self.dropout(self.fc(x))).eval(), 1, 0),
    "own train method": (Rescaling(lambda self, x: self.fc(x) * self.factor).train(), 2, 0),
    "write through a transpose": (Net(write_through_a_transpose), 1, 3),
    "promoting write": (Net(promoting_write), 1, 3),
    "gradient in python": (Net(lambda self, x: F.hardshrink(self.fc(x))), 1, 3),
}


@pytest.mark.parametrize(("module", "traces", "retraces"), CASES.values(), ids=CASES)
def test_shortcuts_write_the_same_graph(module, traces, retraces):
    assert exported(module, torch.sum) == (exported_the_long_way(module, torch.sum), traces, retraces)


def test_a_loss_that_writes_the_result_leaves_forward_alone():
    module = Net(lambda self, x: self.fc(x))

    def loss(y):
        return y.mul_(2).float().sum()

    assert exported(module, loss)[0] == exported_the_long_way(module, loss)


def test_a_loss_may_read_the_mode():
    module = Net(loop)

    def loss(y):
        return y.sum() * (2 if module.training else 3)

    text = exported(module, loss)[0]
    assert text == exported_the_long_way(module, loss)
    assert "if_training" in text
    assert "training" not in vars(nn.Module)


@pytest.mark.parametrize(
    "mode_of",
    [
        lambda m: vars(m)["training"],
        lambda m: m.fc.__dict__.get("training"),
        lambda m: m.__getstate__()["training"] == 1,
    ],
)
def test_the_mode_may_be_read_from_the_instances_dict(mode_of):
    module = Net(lambda self, x: self.fc(x) * (2 if mode_of(self) else 3))
    text = exported(module, torch.sum)[0]
    assert text == exported_the_long_way(module, torch.sum)
    assert "if_training" in text
    assert all(vars(each)["training"] is True for each in module.modules())


def test_a_decomposition_is_traced_once_for_all_steps():
    def traces_for(steps):
        with patch.object(translation, "make_fx", wraps=translation.make_fx) as make_fx:
            gradc.export(lambda x: [x.unfold(0, 2, 1) for _ in range(steps)], torch.ones(4), check=False)
        return make_fx.call_count

    assert traces_for(5) == traces_for(1) > 0
