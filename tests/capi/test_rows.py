"""Which rows `train` takes, and in what order, from small data and from data that does not fit in memory."""

import resource
import signal
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.commands import call, node, write_graph
from support.training import contents, position, start, wait_for


def recorder(gradc, batch, width, steps):
    """A program whose buffer `seen` keeps the `number` of each row of its last steps."""
    graph = write_graph(
        Path("recorder.json"),
        inputs={"x": {"shape": [batch, width]}, "number": {"shape": [batch], "dtype": "int32"}},
        parameters={"p": {"shape": [], "value": 1}},
        buffers={"seen": {"shape": [steps * batch], "dtype": "int32", "value": -1}},
        nodes=[
            node("scaled", "mul", "x", "p"),
            node("loss", "mean", "scaled"),
            node("kept", "narrow", "seen", 0, batch, (steps - 1) * batch),
            node("next", "cat", ["kept", "number"]),
        ],
        updates={"seen": "next"},
        loss="loss",
        optimizer={"name": "SGD", "lr": 0.001},
    )
    call(gradc, "compile", graph, "-o", "recorder")
    return "./recorder", "train", "x=x.npy", "number=number.npy"


@pytest.mark.parametrize("rows", [3, 23])
def test_no_row_is_left_out(gradc, rows):
    steps = -(-rows // 5)
    train = recorder(gradc, 5, 2, 2 * steps)
    np.save("x.npy", np.ones((rows, 2)))
    np.save("number.npy", np.arange(rows))
    for flags in [[], ["--no-shuffle"]]:
        call(*train, "--epochs", 2, "--save", "saved", *flags)
        for epoch in load_file("saved")["seen"].reshape(2, -1):
            assert sorted(epoch[:rows]) == list(range(rows))
            assert list(epoch) == list(np.resize(epoch[:rows], 5 * steps))


def test_large_data_trains_from_its_map(gradc):
    rows, width, batch = 100_003, 1000, 256
    steps = -(-rows // batch)
    train = recorder(gradc, batch, width, steps)
    np.lib.format.open_memmap("x.npy", "w+", np.uint8, (rows, width))[::97] = 1
    np.save("number.npy", np.arange(rows))

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (24 << 20, 24 << 20))

    def seen(*flags):
        call(*train, "--threads", 1, "--save", "saved", *flags, preexec_fn=limit_memory)
        return load_file("saved")["seen"]

    assert list(seen("--no-shuffle")[:rows]) == list(range(rows))
    first, second = seen(), seen("--epochs", 2)
    assert np.mean(first == second) < 0.01
    for order in first, second:
        assert sorted(order[:rows]) == list(range(rows))
        assert list(order[rows:]) == list(order[: len(order) - rows])
        # Data that is sorted by class must still give every batch rows from all over, the last too.
        tenths = order.reshape(steps, batch) * 10 // rows
        assert min(len(set(one)) for one in tenths) == 10
        # A stretch of the order draws on few blocks, which is what lets it be read from a disk.
        assert len(set(order[:10_000] // 16)) <= 1024

    step = "0"
    while step == "0":
        Path("parts").unlink(missing_ok=True)
        with start(*train, "--epochs", 10**6, "--save", "parts", "--save-every", 0.01) as process:
            wait_for(Path("parts").exists, process)
            process.send_signal(signal.SIGTERM)
            process.communicate()
        step = position("parts")["step"]
    epochs = int(position("parts")["epoch"]) + 1
    call(*train, "--resume", "parts", "--epochs", epochs, "--save", "parts")
    call(*train, "--epochs", epochs, "--save", "whole")
    assert contents("parts", "parts.resume") == contents("whole", "whole.resume")
