"""The files that `Graph.save` writes, and a module's `state_dict` as the weights of what they compile to."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file, save_model
from support.commands import call, refusal, result
from support.library import FILE_FAILED, OK, Model
from torch import nn
from torch.testing import assert_close

from gradc import export, load, record


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def graphs():
    return [export(nn.Linear(4, 2), (torch.ones(4),)) for _ in range(2)]


def snapshot():
    return {path: path.read_bytes() for path in Path().iterdir()}


def test_saving_again_replaces_both_files(graphs):
    graphs[0].save("m.json")
    first = load_file("m.safetensors")["weight"].clone()
    Path("m.safetensors").chmod(0o640)
    graphs[1].save("m.json")
    load("m.json").save("m.json")
    assert not torch.equal(load_file("m.safetensors")["weight"], first)
    assert Path("m.safetensors").stat().st_mode & 0o777 == 0o640
    assert sorted(os.listdir()) == ["m.json", "m.safetensors"]


@pytest.mark.parametrize("other", ["weights", "trained weights", "another graph's weights", "text", "settings"])
def test_saving_keeps_other_files(graphs, other):
    if other in ("trained weights", "another graph's weights"):
        graphs[0].save("m.json")
    if other in ("weights", "trained weights"):
        save_file({"weight": torch.ones(2, 4), "bias": torch.ones(2)}, "m.safetensors")
    elif other == "another graph's weights":
        os.rename("m.json", "renamed.json")
    else:
        Path("m.safetensors" if other == "text" else "m.json").write_text('{"parameters": 768, "loss": 0.2}')
    before = snapshot()
    with pytest.raises(FileExistsError, match="choose another name"):
        graphs[1].save("m.json")
    assert snapshot() == before


def test_saving_follows_links(graphs):
    for extension in "json", "safetensors":
        os.symlink(f"real.{extension}", f"m.{extension}")
    for graph in graphs:
        graph.save("m.json")
    assert Path("m.json").is_symlink() and Path("m.safetensors").is_symlink()
    assert set(load_file("real.safetensors")) == {"weight", "bias"}


def test_recording_replaces_only_a_golden_file():
    os.symlink("real.safetensors", "link.safetensors")
    for value in 1.0, 2.0:
        record("link.safetensors", lambda x: -x, torch.tensor(value))
    assert sorted(each.item() for each in load_file("real.safetensors").values()) == [-2, 2]
    save_file({"trained": torch.ones(9)}, "real.safetensors")
    before = snapshot()
    with pytest.raises(FileExistsError, match="is no golden file"):
        record("link.safetensors", lambda x: -x, torch.ones(2))
    assert snapshot() == before


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.head = nn.Embedding(5, 3), nn.Linear(3, 5)
        self.head.weight = self.tokens.weight
        self.register_buffer("positions", torch.arange(6.0).view(2, 3), persistent=False)

    def forward(self, ids):
        return self.head(self.tokens(ids) + self.positions)


def test_a_tied_modules_state_dict_is_a_file_of_weights(gradc):
    ids, trained = torch.tensor([4, 1]), Tied()
    export(Tied(), (ids,)).save("m.json")
    state, wanted = {key: value.clone() for key, value in trained.state_dict().items()}, trained(ids).detach()
    save_file(state, "whole")
    save_model(trained, "one copy")
    save_file(state | {"head.weight": state["head.weight"] + 1}, "untied")
    save_file({"head.bias": state["head.bias"]}, "lacking")
    call(gradc, "compile", "m.json", "--name", "net", "--emit", "shared", "-o", "libnet.so")
    run = gradc, "run", "m.json", f"ids={ids.tolist()}", "--weights"
    build = gradc, "compile", "m.json", "-o", "built", "--weights"

    def only(outputs):
        return torch.tensor(*outputs.values())

    for name in "whole", "one copy":
        assert_close(only(result(*run, name)), wanted)
        call(*build, name)
        assert_close(only(result("./built", "run", f"ids={ids.tolist()}")), wanted)
        model, logits = Model("libnet.so", "net"), np.empty((2, 5), np.float32)
        assert model.load(name) == model.forward(ids.numpy(), logits) == OK, model.error()
        assert_close(torch.from_numpy(logits), wanted)
    for name, words in ("untied", "are tied in the model, but differ"), ("lacking", "is missing from the file"):
        assert words in refusal(*run, name) and words in refusal(*build, name)
        assert model.load(name) == FILE_FAILED and words in model.error()
