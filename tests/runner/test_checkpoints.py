"""However a run ends, its last checkpoint is whole, and goes on as if nothing had happened."""

import json
import os
import random
import resource
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support.commands import call, refusal, result
from support.training import contents, labelled, log_of, position, start, wait_for

ENDLESS = "--epochs", 10**9
FIRST_FORMAT = Path(__file__).parent / "checkpoints"

# Kills the process at its Nth rename: the only moments at which a checkpoint's files change.
KILLER = """
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
int rename(const char *from, const char *to) {
  static int count;
  if (++count == atoi(getenv("FATAL_RENAME")))
    raise(SIGKILL);
  return renameat(AT_FDCWD, from, AT_FDCWD, to);
}
"""


@pytest.fixture
def train(busy):
    np.savez("rows.npz", **labelled(3005))
    np.savez("held.npz", **labelled(1003, seed=1))
    return busy, "train", "rows.npz", "--validation", "held.npz"


def files(name):
    return "--save", name, "--best", f"{name}.best", "--log", f"{name}.jsonl", "--plot", f"{name}.svg"


def written(name):
    return contents(*(name + end for end in ["", ".resume", ".best", ".jsonl", ".svg"]))


def assert_ends_as_one_run(train, name):
    epochs = result(*train, "--resume", name, "--epochs", 0)["epochs"] + 2
    call(*train, "--resume", name, "--epochs", epochs, *files(name))
    call(*train, "--epochs", epochs, *files("whole"))
    assert written(name) == written("whole")
    assert len(log_of("whole.jsonl")) == epochs


def stamp(path):
    return os.stat(path).st_mtime_ns


def test_200_kills_at_random_moments(train):
    moments = random.Random(0)
    np.savez("rows.npz", **labelled(35))
    call(*train, *files("killed"))
    for _ in range(200):
        before = stamp("killed.jsonl")
        with start(*train, *ENDLESS, "--resume", "killed", "--save-every", 0, *files("killed")) as process:
            wait_for(lambda: stamp("killed.jsonl") != before, process)  # noqa: B023
            time.sleep(moments.uniform(0, 0.02))
            process.kill()
        assert process.returncode == -signal.SIGKILL
        assert all(np.isfinite(value).all() for value in load_file("killed").values())
        call(*train, "--resume", "killed.best", "--epochs", 0)
    assert int(position("killed")["epoch"]) > 1
    assert_ends_as_one_run(train, "killed")
    assert not list(Path().glob("*.tmp"))


def test_a_kill_at_each_step_of_two_saves(train):
    Path("killer.c").write_text(KILLER)
    call("cc", "-shared", "-fPIC", "killer.c", "-o", "killer.so")

    def killed(fatal, *arguments):
        environment = {"LD_PRELOAD": "./killer.so", "FATAL_RENAME": str(fatal)}
        call(*train, *arguments, "--save", "saved", env=environment, status=-signal.SIGKILL)
        return result(*train, "--resume", "saved", "--epochs", 0)["epochs"]

    for first in 1, 2, 3:
        for second in 1, 2, 3:
            call(*train, "--save", "saved")
            assert killed(first, "--epochs", 2) == (2 if first == 3 else 1)
            assert killed(second, "--epochs", 3) == (2 if first == 3 else 3 if second == 3 else 1)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_saves_in_the_middle_of_an_epoch(train, stop):
    def heed():
        signal.signal(stop, signal.SIG_DFL)

    call(*train, *files("parts"))
    # All 301 steps are done if the signal came during validation.
    seen = set()
    while not ("301" in seen and seen - {"0", "301"}):
        before = stamp("parts.jsonl")
        with start(*train, *ENDLESS, "--resume", "parts", *files("parts"), "--json", preexec_fn=heed) as process:
            wait_for(lambda: stamp("parts.jsonl") != before, process)  # noqa: B023
            process.send_signal(stop)
            assert json.load(process.stdout)["interrupted"]
        assert process.returncode == 0
        seen.add(position("parts")["step"])
    assert_ends_as_one_run(train, "parts")


def test_a_disk_that_fills_up(train):
    call(*train, "--save", "saved")
    before = stamp("saved")
    with start(*train, *ENDLESS, "--resume", "saved", "--save", "saved", "--save-every", 0) as process:
        wait_for(lambda: stamp("saved") != before, process)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (300, 300))
        while "training goes on" not in (line := process.stderr.readline()):
            assert line
        process.terminate()
        assert "cannot write" in process.stderr.read()
    assert process.returncode == 1
    assert sorted(path.name for path in Path().glob("saved*")) == ["saved", "saved.resume"]
    epochs = int(position("saved")["epoch"]) + 1
    call(*train, "--resume", "saved", "--epochs", epochs, "--save", "saved")
    call(*train, "--epochs", epochs, "--save", "whole")
    assert contents("saved", "saved.resume") == contents("whole", "whole.resume")


def test_a_disk_that_is_full_already(train):
    message = refusal(*train, "--save", "saved", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99)))
    assert "saved: cannot write" in message
    assert "epoch" not in message


@pytest.mark.parametrize("option", ["--save", "--best", "--log", "--plot"])
def test_a_bad_path_fails_before_training(train, option):
    Path("folder.svg").mkdir()
    for path in ["absent/file.svg", "folder.svg"]:
        message = refusal(*train, *ENDLESS, option, path)
        assert f"{path}: cannot write" in message
        assert "epoch" not in message


@pytest.mark.parametrize(
    "arguments",
    [
        ["--save", "./rows.npz"],
        ["--log", "held.npz"],
        ["--save", "saved", "--best", "saved"],
        ["--resume", "saved", "--log", "saved.resume"],
    ],
)
def test_no_file_overwrites_another(train, arguments):
    call(*train, "--save", "saved")
    before = contents("rows.npz", "held.npz", "saved", "saved.resume")
    assert "would overwrite" in refusal(*train, *arguments, status=2)
    assert contents("rows.npz", "held.npz", "saved", "saved.resume") == before


def test_a_private_checkpoint_stays_private(iris, flowers):
    command, files = (iris, "train", flowers / "rows.npz", "--save", "w.npz"), [Path("w.npz"), Path("w.npz.resume")]
    call(*command)
    for file in files:
        file.chmod(0o600)
    call(*command, "--resume", "w.npz")
    assert [file.stat().st_mode & 0o777 for file in files] == [0o600, 0o600]


def test_an_update_that_ruins_the_weights_is_not_saved(iris, flowers):
    """The weights are still finite after it, and no step follows that would show their loss."""
    train = iris, "train", flowers / "batch.npz", "--save", "saved"
    call(*train)
    before = contents("saved", "saved.resume")
    assert "after the last update" in refusal(*train, "--resume", "saved", "--lr", 1e30)
    assert contents("saved", "saved.resume") == before


def test_a_run_that_diverges_keeps_what_was_good(busy):
    data = labelled(40)
    data["x"][-1] = np.nan
    np.savez("rows.npz", **data)
    message = refusal(busy, "train", "rows.npz", "--no-shuffle", "--save", "saved", "--save-every", 0)
    assert "the loss is nan in epoch 1, step 4" in message
    assert f"saved has the run as it was after 0 epochs and {position('saved')['step']} step" in message
    assert all(np.isfinite(value).all() for value in load_file("saved").values())


def test_the_first_format_resumes(busy):
    """Version 0.1.0 stopped inside an epoch, and then went on from there for two more."""
    shutil.copytree(FIRST_FORMAT, ".", dirs_exist_ok=True)
    stopped = position("stopped.safetensors")
    assert (stopped["gradc.checkpoint"], stopped["step"] != "0") == ("1", True)
    epochs = int(stopped["epoch"]) + 2
    call(busy, "train", "rows.safetensors", "--resume", "stopped.safetensors", "--epochs", epochs, "--save", "ours")
    ours, theirs = load_file("ours"), load_file("continued.safetensors")
    assert ours.keys() == theirs.keys()
    for name, value in theirs.items():
        np.testing.assert_allclose(ours[name], value, rtol=1e-5, atol=1e-6, err_msg=name)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"gradc.checkpoint": "3"}, "version '3', but this program reads versions 1 to 2"),
        ({"weights_crc32": "0"}, "saved with other weights"),
        ({"stale_epochs": "-1"}, "'stale_epochs' is missing or damaged"),
        ({"epoch": "1"}, "'history' is damaged"),
    ],
)
def test_a_checkpoint_that_cannot_be_trusted(train, change, words):
    call(*train, "--epochs", 2, *files("saved"))
    save_file(load_file("saved.resume"), "saved.resume", position("saved") | change)
    assert words in refusal(*train, "--resume", "saved")
