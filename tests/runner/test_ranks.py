"""`--distributed mpi`, with two ranks on this machine."""

import json
import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.commands import EXAMPLES, IRIS, call, node, refusal, result, write_graph
from support.training import BUSY, ROWS, contents, labelled, log_of, position, start, wait_for

MPI = "--distributed", "mpi"
MPIRUN = "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca mpi_yield_when_idle 1 --mca pml ob1"
MPIRUN += " --mca plm isolated --mca oob_tcp_if_include lo --mca btl_tcp_if_include lo --mca btl"
SHARED_MEMORY, LOOPBACK = ((*MPIRUN.split(), f"self,{transport}") for transport in ["vader", "tcp"])
TWO = *SHARED_MEMORY, "-n", 2
SURPRISE = node("surprise", "cross_entropy", "z", "target", reduction="sum")
PENALTY = [node("squares", "square", "z.weight"), node("penalty", "sum", "squares")]


@pytest.fixture(scope="module")
def shared(gradc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    call(gradc, "compile", write_graph(folder / "busy.json", **BUSY), *MPI, "-o", folder / "busy")
    return folder / "busy"


def assert_same_weights(a, b):
    a, b = load_file(a), load_file(b)
    assert a.keys() == b.keys()
    for name in a:
        np.testing.assert_allclose(a[name], b[name], rtol=1e-5, atol=1e-6, err_msg=name)


def ranks_of(mpirun):
    children = [
        pid for task in Path(f"/proc/{mpirun.pid}/task").glob("*") for pid in (task / "children").read_text().split()
    ]
    return sorted(map(int, children))


@pytest.mark.parametrize(
    ("dtype", "nodes"),
    [
        ("float32", [node("loss", "cross_entropy", "z", "target")]),
        # Some batches of 2 have no row that counts.
        ("float32", [node("loss", "cross_entropy", "z", "target", "weights", ignore_index=1)]),
        (
            "float64",
            [
                node("surprise", "cross_entropy", "z", "target", reduction="sum"),
                node("squares", "square", "z"),
                node("size", "sum", "squares"),
                node("loss", "add", "surprise", "size", alpha=0.1),
            ],
        ),
        (
            "float32",
            [node("squares", "square", "z"), node("each", "mean", "squares", 0), node("loss", "sum", "each")],
        ),
        ("float32", [SURPRISE, node("loss", "div", "surprise", 8)]),
        ("float32", [SURPRISE, node("share", "div", 1, "batch"), node("loss", "mul", "surprise", "share")]),
        ("float32", [node("each", "cross_entropy", "z", "target"), node("loss", "mul", "each", "batch")]),
        (
            "float32",
            [
                node("each", "cross_entropy", "z", "target", "weights", ignore_index=1, label_smoothing=0.1),
                *PENALTY,
                node("loss", "add", "each", "penalty"),
            ],
        ),
    ],
    ids=["mean", "weighted mean", "sums", "a sum of means", "sum / 8", "sum / rows", "mean * rows", "regularised"],
)
def test_two_ranks_are_one_process_at_twice_the_batch(gradc, dtype, nodes):
    graph = write_graph(
        Path("model.json"),
        dims={"batch": 2},
        inputs=ROWS | {"x": {"shape": ["batch", 4], "dtype": dtype}},
        buffers={"weights": {"shape": [3], "value": [0.2, 1, 3]}},
        nodes=[node("z", "nn.Linear", "x", in_features=4, out_features=3, dtype=dtype), *nodes],
        loss="loss",
        optimizer={"name": "SGD", "lr": 0.01, "momentum": 0.5, "clip_grad_norm": 3},
    )
    data = labelled(23)
    data["target"] = np.resize([1, 1, 0, 2, 1, 0, 0, 2], 23)
    np.savez("rows.npz", **data)
    np.savez("held.npz", **labelled(13, seed=1))
    flags = "rows.npz", "--validation", "held.npz", "--epochs", 3, "--seed", 4
    flags += ("--no-shuffle",) if "ignore_index" in nodes[0]["kwargs"] else ()
    two = result(*LOOPBACK, "-n", 2, gradc, "train", graph, *MPI, *flags, "--save", "two")
    one = result(gradc, "train", graph, "--dim", "batch=4", *flags, "--save", "one")
    assert_same_weights("two", "one")
    assert two["steps"] == one["steps"] == 18
    assert two["losses"] == pytest.approx(one["losses"], rel=1e-5)
    alone = result(gradc, "train", graph, "--epochs", 0, "--weights", "two", "--validation", "held.npz")
    assert two["validation_loss"] == pytest.approx(alone["validation_loss"], rel=1e-12)
    assert two.get("validation_accuracy") == alone.get("validation_accuracy")


def classifier(nodes, batch=2, named=True):
    size = "batch" if named else batch
    return write_graph(
        Path("model.json"),
        dims={"batch": batch} if named else {},
        inputs={"x": {"shape": [size, 4]}, "target": {"shape": [size], "dtype": "int64"}},
        nodes=[node("z", "nn.Linear", "x", in_features=4, out_features=3), *nodes],
        loss="loss",
        optimizer={"name": "SGD", "lr": 0.01},
    )


@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.parametrize(
    "nodes",
    [
        [SURPRISE, *PENALTY, node("loss", "add", "surprise", "penalty")],
        [SURPRISE, node("size", "mean", "z"), node("loss", "add", "surprise", "size")],
        [SURPRISE, node("loss", "sqrt", "surprise")],
        [SURPRISE, node("root", "sqrt", "batch"), node("loss", "div", "surprise", "root")],
        [SURPRISE, node("size", "sum", "z"), node("loss", "div", "surprise", "size")],
        [node("loss", "amax", "z")],
        [
            node("each", "cross_entropy", "z", "target", reduction="none"),
            node("numbers", "arange", "batch"),
            node("weighted", "mul", "each", "numbers"),
            node("loss", "mean", "weighted"),
        ],
        [node("turned", "t", "z"), node("pairs", "mm", "z", "turned"), node("loss", "mean", "pairs")],
    ],
    ids=["regularised sum", "sum and mean", "root", "root of the rows", "trained ratio", "maximum", "numbers", "pairs"],
)
def test_a_loss_that_does_not_follow_from_its_parts_is_refused(gradc, nodes, batch):
    assert "--rank-loss" in refusal(gradc, "compile", classifier(nodes, batch), *MPI, "-o", "out")


@pytest.mark.parametrize(("op", "number"), [("div", 8), ("mul", 0.25)])
def test_without_a_dim_a_number_that_may_count_the_rows_is_refused(gradc, op, number):
    graph = classifier([SURPRISE, node("loss", op, "surprise", number)], 4, named=False)
    assert "node 'loss'" in refusal(gradc, "compile", graph, *MPI, "-o", "out")


def test_the_user_may_choose_how_losses_are_joined(gradc):
    np.savez("rows.npz", **labelled(8))
    train = gradc, "train", classifier([SURPRISE, node("loss", "div", "surprise", 8)], 4, named=False), "rows.npz"
    alone = result(*train, "--no-shuffle", "--lr", 0)["losses"][0]
    for how, factor in [("mean", 1), ("sum", 2)]:
        assert result(*TWO, *train, *MPI, "--rank-loss", how)["losses"][0] == pytest.approx(factor * alone, rel=1e-5)


def test_several_means_must_weigh_the_rows_alike(gradc):
    nodes = [
        node("each", "cross_entropy", "z", "target"),
        node("size", "mean", "z"),
        node("loss", "add", "each", "size"),
    ]
    train = gradc, "train", classifier(nodes), "rows.npz"
    np.savez("rows.npz", **(data := labelled(8)))
    assert result(*TWO, *train, *MPI)["losses"] == pytest.approx(result(*train, "--dim", "batch=4")["losses"], rel=1e-5)
    data["target"][5] = -100
    np.savez("rows.npz", **data)
    assert "several means that weigh the rows differently" in refusal(*TWO, *train, *MPI)


def test_statistics_are_averaged_and_dropout_differs(gradc):
    graph = write_graph(
        Path("model.json"),
        inputs={"x": {"shape": [5, 4]}},
        parameters={"p": {"shape": [1000], "value": 0}},
        nodes=[
            node("norm", "nn.BatchNorm1d", "x", num_features=4, momentum=0.5),
            node("dropped", "nn.Dropout", "p", p=0.5),
            node("terms", "mul", "dropped", 1000),
            node("first", "mean", "terms"),
            node("second", "mean", "norm"),
            node("loss", "add", "first", "second"),
        ],
        loss="loss",
        optimizer={"name": "SGD", "lr": 1},
    )
    np.save("x.npy", x := labelled(10)["x"])
    call(*TWO, gradc, "train", graph, *MPI, "x=x.npy", "--no-shuffle", "--save", "saved")
    saved, halves = load_file("saved"), x.reshape(2, 5, 4)
    np.testing.assert_allclose(saved["norm.running_mean"], x.mean(0) / 2, atol=1e-6)
    np.testing.assert_allclose(saved["norm.running_var"], (1 + halves.var(1, ddof=1).mean(0)) / 2, rtol=1e-5)
    assert saved["norm.num_batches_tracked"] == 1
    # Each element has moved by the number of ranks that kept it.
    np.testing.assert_allclose(np.bincount(np.rint(-saved["p"]).astype(int)) / 1000, [0.25, 0.5, 0.25], atol=0.05)


def test_only_the_first_rank_reads_and_writes(shared, busy):
    for folder in "first", "second":
        Path(folder).mkdir()
        np.savez(f"{folder}/rows.npz", **labelled(35))
    call(busy, "train", "first/rows.npz", "--seed", 9, "--save", "first/start")
    train = shared, "train", "rows.npz", "--weights", "start", "--save", "saved", "--log", "log", "--json"
    apart = call(*SHARED_MEMORY, "-n", 1, "--wdir", "first", *train, ":", "-n", 1, "--wdir", "second", *train)
    assert os.listdir("second") == ["rows.npz"]
    assert apart.stderr.count("epoch 1/1") == 1
    assert json.loads(apart.stdout)["losses"] == [line["loss"] for line in log_of("first/log")]
    before = contents("first/saved")
    call(*TWO, *train, cwd="first")
    assert contents("first/saved") == before

    np.savez("second/rows.npz", **labelled(34))
    message = refusal(*SHARED_MEMORY, "-n", 1, "--wdir", "first", *train, ":", "-n", 1, "--wdir", "second", *train)
    assert re.search("rank 0 has .* 35 rows.* rank 1 has .* 34 rows", message)


@pytest.mark.parametrize(("victim", "how"), [(0, signal.SIGKILL), (1, signal.SIGKILL), (1, signal.SIGTERM)])
def test_a_job_that_loses_a_rank_resumes_bit_for_bit(shared, victim, how):
    np.savez("rows.npz", **labelled(205))
    train = *TWO, shared, "train", "rows.npz", "--validation", "rows.npz"
    with start(*train, "--epochs", 10**9, "--save", "parts", "--log", "parts.log", "--save-every", 0) as mpirun:
        wait_for(Path("parts.resume").exists, mpirun)
        ranks = ranks_of(mpirun)
        os.kill(ranks[victim], how)
        mpirun.communicate(timeout=120)
    assert (mpirun.returncode == 0) == (how == signal.SIGTERM)
    assert len(ranks) == 2
    epochs = int(position("parts")["epoch"]) + 3
    call(*train, "--epochs", epochs, "--resume", "parts", "--save", "parts", "--log", "parts.log")
    call(*train, "--epochs", epochs, "--save", "whole", "--log", "whole.log")
    assert contents("parts", "parts.resume", "parts.log") == contents("whole", "whole.resume", "whole.log")


@pytest.mark.parametrize(("bad", "words"), [("target", "node 'loss' (cross_entropy)"), ("x", "the loss is nan")])
def test_a_bad_row_on_one_rank_ends_the_job(shared, bad, words):
    data = labelled(40)
    data[bad][35] = 3 if bad == "target" else np.nan
    np.savez("bad.npz", **data)
    assert words in refusal(*TWO, shared, "train", "bad.npz", "--no-shuffle", "--save", "saved")
    assert not Path("saved").exists()


def test_one_rank_is_the_plain_executable(shared, busy):
    np.savez("rows.npz", **labelled(35))
    for program, name in [((*SHARED_MEMORY, "-n", 1, shared), "shared"), ((busy,), "plain")]:
        call(*program, "train", "rows.npz", "--epochs", 3, "--save", name)
    assert contents("shared", "shared.resume") == contents("plain", "plain.resume")
    assert list(result(shared, "info")["entries"]) == list(result(busy, "info")["entries"])


def test_nothing_else_needs_mpi(gradc, shared, busy):
    needs = ["libmpi" in call("readelf", "--dynamic", program).stdout for program in [shared, busy, gradc]]
    assert needs == [True, False, False]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([EXAMPLES / "stream/echo.json", *MPI], 1, "node 'lstm' (nn.LSTM): it changes 'h' by the rows"),
        ([EXAMPLES / "autodiff.json", *MPI], 1, 'needs a graph with a "loss" and an "optimizer"'),
        ([IRIS, *MPI, "--emit", "static"], 2, "is for executables"),
        ([IRIS, "--distributed", "nccl"], 2, "mpi"),
    ],
)
def test_refusals(gradc, arguments, status, words):
    assert words in refusal(gradc, "compile", *arguments, "-o", "out", status=status)
