"""A save replaces only an earlier moment of its own run. Any other checkpoint is kept beside the new one."""

import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from support.commands import call, node, refusal, result, write_graph
from support.training import contents, labelled, start, wait_for


@pytest.fixture
def train(busy):
    np.savez("rows.npz", **labelled(35))
    np.savez("batch.npz", **labelled(10))
    return busy, "train", "rows.npz", "--validation", "rows.npz"


def pair(name):
    return contents(name, f"{name}.resume")


def previous():
    return sorted(path.name for path in Path().glob("*previous*"))


@pytest.mark.parametrize(
    "words",
    [
        "train rows.npz --save w.npz",
        "train rows.npz --weights w.npz --save w.npz",
        "train rows.npz --resume short --save w.npz",
        "train rows.npz --validation rows.npz --best w.npz",
        "train rows.npz --validation rows.npz --resume short --epochs 9 --best w.npz",
        "run batch.npz --save w.npz",
        "run batch.npz --weights w.npz --save w.npz",
    ],
)
def test_a_long_run_is_kept(busy, train, words):
    call(*train, "--epochs", 20, "--save", "w.npz")
    call(*train, "--save", "short")
    before = pair("w.npz")
    assert "kept as w.previous-1.npz" in call(busy, *words.split()).stderr
    assert pair("w.previous-1.npz") == before != pair("w.npz")
    assert previous() == ["w.previous-1.npz", "w.previous-1.npz.resume"]
    assert result(*train, "--resume", "w.previous-1.npz", "--epochs", 0)["epochs"] == 20


def test_a_kept_checkpoint_outlasts_later_runs(train):
    saved = []
    for epochs in 5, 2, 1:
        call(*train, "--epochs", epochs, "--save", "w", "--save-every", 0)
        saved.append(pair("w"))
    assert [pair("w.previous-1"), pair("w.previous-2"), pair("w")] == saved


def test_weights_alone_are_kept(train):
    call(*train, "--epochs", 5, "--save", "w")
    os.remove("w.resume")
    before = contents("w")
    call(*train, "--weights", "w", "--save", "w")
    assert contents(*previous()) == before


def test_going_on_keeps_nothing(busy, train):
    files = "--save", "last", "--best", "best"
    call(*train, *files)
    call(*train, *files)
    first = pair("best")
    call(*train, "--resume", "last", "--epochs", 20, *files)
    assert pair("best") != first
    call(busy, "run", "batch.npz", "--entry", "train_step", "--resume", "last", "--save", "last")
    call(busy, "run", "batch.npz", "--save", "stream")
    for _ in range(2):
        call(busy, "run", "batch.npz", "--entry", "gradients", "--weights", "stream", "--save", "stream")
    assert previous() == []
    call(busy, "run", "batch.npz", "--entry", "train_step", "--resume", "stream", "--save", "stream")
    assert "is kept as" in call(busy, "run", "batch.npz", "--weights", "stream", "--save", "stream").stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("nan.npz --entry train_step", "is not finite after the call"),
        ("nan.npz --entry gradients", "'norm.running_mean' is not finite"),
        ("nan_gradients.npz --entry apply", "is not finite after the call"),
        ("batch.npz --entry train_step --lr 1e30", "the loss is not finite after the update"),
    ],
)
def test_run_does_not_save_a_ruined_model(busy, train, words, cause):
    call(*train, "--save", "w")
    np.savez("nan.npz", **labelled(10) | {"x": np.full((10, 4), np.nan)})
    call(busy, "run", "batch.npz", "--entry", "gradients", "--out", "gradients.npz")
    np.savez("nan_gradients.npz", **{name: value * np.nan for name, value in np.load("gradients.npz").items()})
    before = pair("w")
    assert cause in refusal(busy, "run", *words.split(), "--resume", "w", "--save", "w")
    assert pair("w") == before


def test_run_saves_a_mask_of_infinities(gradc):
    state = {"buffers": {"mask": {"shape": [], "value": "-inf"}}}
    graph = write_graph(Path("g.json"), nodes=[node("y", "exp", "mask")], outputs=["y"], **state)
    assert result(gradc, "run", graph, "--save", "w") == result(gradc, "run", graph, "--resume", "w") == {"y": 0}


def test_a_checkpoint_has_one_writer_at_a_time(busy, train):
    os.symlink("w", "link")
    with start(*train, "--epochs", 10**9, "--save", "w", "--save-every", 0) as first:
        try:
            wait_for(Path("w.resume").exists, first)
            for second in (
                (*train, "--save", "w"),
                (*train, "--best", "link"),
                (busy, "run", "batch.npz", "--save", "w"),
            ):
                assert "another process is saving" in refusal(*second)
        finally:
            first.kill()
    call(*train, "--resume", "w", "--epochs", 0, "--save", "w")
    assert sorted(path.name for path in Path().glob("w*")) == ["w", "w.resume"]


def test_nohup_keeps_a_run_going(train):
    with start(shutil.which("nohup"), *train, "--epochs", 10**9, "--log", "log") as process:
        try:
            wait_for(lambda: Path("log").exists() and contents("log")[0], process)
            process.send_signal(signal.SIGHUP)
            for _ in range(3):
                size = os.path.getsize("log")
                wait_for(lambda: os.path.getsize("log") > size, process)  # noqa: B023
        finally:
            process.kill()
