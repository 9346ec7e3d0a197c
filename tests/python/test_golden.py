"""Golden files with PyTorch's values."""

import copy
import json

import pytest
import torch
from safetensors.torch import load_file
from support.commands import result
from torch import nn

from gradc import ExportError, export, record


class Net(nn.Module):
    """The biases of the first layer and of the keys have gradients that are only rounding errors."""

    def __init__(self):
        super().__init__()
        self.first, self.norm = nn.Linear(5, 8), nn.BatchNorm1d(8)
        self.attention, self.last = nn.MultiheadAttention(8, 2), nn.Linear(8, 3)

    def forward(self, x):
        hidden = self.norm(self.first(x)).relu()
        return self.last(self.attention(hidden, hidden, hidden)[0])


def test_recorded_values_are_pytorchs_and_catch_a_changed_graph(gradc, tmp_path):
    torch.manual_seed(0)
    module, x, y = Net(), torch.randn(16, 5), torch.randint(3, (16,))
    start = copy.deepcopy(module.state_dict())
    training = {"loss": nn.CrossEntropyLoss(), "target": y, "optimizer": torch.optim.Adam(module.parameters(), 0.01)}
    graph, cases = tmp_path / "net.json", tmp_path / "cases"
    export(module, x, **training).save(graph)
    cases.mkdir()
    record(cases / "forward.safetensors", module, x, **training, entry="forward")
    record(cases / "gradients.safetensors", module, x, **training, entry="gradients")
    record(cases / "steps.safetensors", module, x, **training, steps=3)

    torch.testing.assert_close(module.state_dict(), start, rtol=0, atol=0)
    assert torch.equal(load_file(cases / "forward.safetensors")["output"], module.eval()(x))
    assert load_file(cases / "steps.safetensors")["after/norm.num_batches_tracked"] == 3
    assert result(gradc, "check", graph, cases)["passed"] == 3

    document = json.loads(graph.read_text())
    document["optimizer"]["betas"] = [0.85, 0.999]
    graph.write_text(json.dumps(document))
    report = result(gradc, "check", graph, cases, "--update", status=1)
    assert [case["status"] for case in report["cases"]] == ["passed", "passed", "failed"]
    assert "come from PyTorch" in report["cases"][2]["messages"][0]


def test_a_function_with_several_results_and_gradients_for_its_argument(gradc, tmp_path):
    def function(a, b):
        return (a * b).sum(), {"largest": a.argmax()}

    args = torch.randn(4).bfloat16(), torch.randn(4).bfloat16()
    export(function, args, wrt=0).save(tmp_path / "f.json")
    paths = [tmp_path / f"{entry}.case.safetensors" for entry in ("forward", "gradients")]
    record(paths[0], function, args, wrt=0, entry="forward", steps=2)
    record(paths[1], function, args, wrt=0)
    assert torch.equal(load_file(paths[1])["a.grad"], args[1])
    assert result(gradc, "check", tmp_path / "f.json", *paths)["passed"] == 2


def test_random_numbers_are_refused(tmp_path):
    module = nn.Sequential(nn.Linear(2, 2), nn.Dropout())
    with pytest.raises(ExportError, match="draws random numbers"):
        record(tmp_path / "g.safetensors", module, torch.ones(2), loss=torch.sum)
    assert not list(tmp_path.iterdir())
