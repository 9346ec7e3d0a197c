"""An exported module validates in eval mode."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support.commands import refusal, result
from torch import nn

from gradc import export


class Classifier(nn.Module):
    def __init__(self, auxiliary=False):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 3))
        self.auxiliary = auxiliary

    def forward(self, x):
        return {"main": self.layers(x)} | ({"auxiliary": x[:, :3]} if self.training and self.auxiliary else {})


def validation(gradc, folder, module, loss):
    x, y = torch.randn(13, 4), torch.randint(3, (13,))
    optimizer = torch.optim.SGD(module.parameters())
    export(module, (x[:5],), loss=loss, target=y[:5], optimizer=optimizer).save(folder / "model.json")
    np.savez(folder / "held.npz", x=x, target=y)
    return (gradc, "train", folder / "model.json", "--epochs", 0, "--validation", folder / "held.npz"), x, y


def test_dropout_and_batch_norm_are_in_eval_mode(gradc, tmp_path):
    torch.manual_seed(0)
    module = Classifier()
    command, x, y = validation(gradc, tmp_path, module, lambda out, y: F.cross_entropy(out["main"], y))
    outcome, logits = result(*command), module.eval()(x)["main"]
    assert outcome["validation_loss"] == pytest.approx(F.cross_entropy(logits, y).item(), rel=1e-5)
    assert outcome["validation_accuracy"] == (logits.argmax(1) == y).sum().item() / 13


def test_a_loss_that_exists_only_in_training_is_refused(gradc, tmp_path):
    def loss(out, y):
        return F.cross_entropy(out["main"] + out["auxiliary"], y)

    command, _, _ = validation(gradc, tmp_path, Classifier(auxiliary=True), loss)
    assert "a loss in eval mode" in refusal(*command)
