"""Validation gives the scores of exactly the rows that it is given, and early stopping follows them."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.commands import call, node, refusal, result, write_graph
from support.training import ROWS, contents, labelled, linear, log_of

BATCH = 5
WEIGHTS = np.array([0.2, 1, 3])


def surprises(z, target):
    return np.log(np.exp(z).sum(1)) - z[np.arange(len(z)), target]


def hits(z, target):
    return np.mean(z.argmax(1) == target)


def binary(z, y):
    return np.mean(np.logaddexp(0, z) - y * z), np.mean((z > 0) == (y > 0.5))


def softened(z, y):
    return np.mean(y * (np.log(np.exp(z).sum(1, keepdims=True)) - z)) * 3, hits(z, y.argmax(1))


SQUARES = [node("error", "sub", "z", "y"), node("squares", "square", "error")]
# For each: the nodes from the scores `z` to the loss, and what the loss and the accuracy are to be. `t` holds classes
# and `y` chances.
LOSSES = {
    "mean": ([node("loss", "cross_entropy", "z", "t")], lambda z, t, y: (surprises(z, t).mean(), hits(z, t))),
    "sum": (
        [node("loss", "cross_entropy", "z", "t", reduction="sum")],
        lambda z, t, y: (surprises(z, t).mean() * BATCH, hits(z, t)),
    ),
    "class weights and ignored rows": (
        [node("loss", "cross_entropy", "z", "t", "w", ignore_index=1)],
        lambda z, t, y: (np.average(surprises(z, t), weights=WEIGHTS[t] * (t != 1)), hits(z[t != 1], t[t != 1])),
    ),
    "nll": (
        [node("logs", "log_softmax", "z", 1), node("loss", "nll_loss", "logs", "t")],
        lambda z, t, y: (surprises(z, t).mean(), hits(z, t)),
    ),
    "chances": ([node("loss", "cross_entropy", "z", "y")], lambda z, t, y: softened(z, y)),
    "binary": ([node("loss", "binary_cross_entropy_with_logits", "z", "y")], lambda z, t, y: binary(z, y)),
    "weighted mean": (
        [node("loss", "mse_loss", "z", "y", weight="y")],
        lambda z, t, y: (np.average((z - y) ** 2, weights=y), None),
    ),
    "root of a mean, and a constant": (
        [node("mse", "mse_loss", "z", "y"), node("root", "sqrt", "mse"), node("loss", "add", "root", 7)],
        lambda z, t, y: (np.sqrt(np.mean((z - y) ** 2)) + 7, None),
    ),
    "extremes": (
        [
            *SQUARES,
            node("most", "amax", "squares"),
            node("least", "amin", "error"),
            node("loss", "sub", "most", "least"),
        ],
        lambda z, t, y: (np.max((z - y) ** 2) - np.min(z - y), None),
    ),
    "a clamped count": (
        [
            *SQUARES,
            node("mask", "gt", "y", 0.5),
            node("kept", "mul", "squares", "mask"),
            node("total", "sum", "kept"),
            node("count", "sum", "mask"),
            node("positive", "clamp", "count", 1),
            node("loss", "div", "total", "positive"),
        ],
        lambda z, t, y: (np.mean((z - y)[y > 0.5] ** 2), None),
    ),
    "rows last, then flat, in a product": (
        [
            node("error", "sub", "z", "y"),
            node("turned", "t", "error"),
            node("flat", "flatten", "turned"),
            node("loss", "dot", "flat", "flat"),
        ],
        lambda z, t, y: (np.mean((z - y) ** 2) * BATCH * 3, None),
    ),
    "a total for each class": (
        [*SQUARES, node("each", "mean", "squares", 0), node("loss", "prod", "each")],
        lambda z, t, y: (np.mean((z - y) ** 2, 0).prod(), None),
    ),
}
CENTRED = [
    node("centre", "mean", "z", 0),
    node("centred", "sub", "z", "centre"),
    node("loss", "mse_loss", "centred", "y"),
]


def scored(gradc, nodes, *flags):
    """Compiles a linear model, and returns a function that validates it on some rows."""
    inputs = {"w": {"shape": [3]}, "x": ROWS["x"], "t": ROWS["target"], "y": {"shape": ["batch", 3]}}
    training = {"loss": "loss", "optimizer": {"name": "SGD", "lr": 0.1}}
    nodes = [linear("z", "x", 4, 3), *nodes]
    graph = write_graph(Path("model.json"), dims={"batch": BATCH}, inputs=inputs, nodes=nodes, **training)

    def save(path, rows, **more):
        data = labelled(rows, seed=rows)
        data = {"x": data["x"], "t": data["target"], "y": np.random.default_rng(0).dirichlet([1, 1, 1], rows)}
        np.savez(path, **data, **more)
        return data

    def validate(rows):
        data = save("held.npz", rows)
        outcome = result(gradc, "train", graph, *flags, "rows.npz", "--validation", "held.npz", "--save", "saved")
        saved = load_file("saved")
        z = data["x"].astype(float) @ saved["z.weight"].T + saved["z.bias"]
        return (outcome["validation_loss"], outcome.get("validation_accuracy")), (z, data["t"], data["y"])

    save("rows.npz", 20, w=WEIGHTS)
    return validate


@pytest.mark.parametrize("name", LOSSES)
def test_every_row_counts_once(gradc, name):
    nodes, expected = LOSSES[name]
    validate = scored(gradc, nodes)
    for rows in [3, 5, 23]:
        (loss, accuracy), data = validate(rows)
        assert (loss, accuracy) == (pytest.approx(expected(*data)[0], rel=1e-5), expected(*data)[1]), rows


def test_the_batch_size_does_not_matter(gradc):
    nodes, expected = LOSSES["class weights and ignored rows"]
    (loss, accuracy), data = scored(gradc, nodes, "--dim", "batch=1", "--epochs", 0)(23)
    assert (loss, accuracy) == (pytest.approx(expected(*data)[0], rel=1e-5), expected(*data)[1])


def test_rows_that_mix_need_whole_batches(gradc):
    validate = scored(gradc, CENTRED)
    (loss, _), (z, _, y) = validate(15)
    batches = z.reshape(3, BATCH, 3)
    assert loss == pytest.approx(np.mean((batches - batches.mean(1, keepdims=True) - y.reshape(3, BATCH, 3)) ** 2))
    with pytest.raises(AssertionError, match=r"node 'centred'.*must be a multiple of 5"):
        validate(17)


def test_rows_are_followed_through_layers_and_derivatives(gradc):
    graph = write_graph(
        Path("layers.json"),
        dims={"batch": 3},
        inputs={"words": {"shape": ["batch", 6], "dtype": "int64"}, "time": {"shape": ["batch", 1, 1]}},
        nodes=[
            node("embedded", "nn.Embedding", "words", num_embeddings=3, embedding_dim=6),
            node("timed", "mul", "embedded", "time"),
            node("convolved", "nn.Conv1d", "timed", in_channels=6, out_channels=6, kernel_size=3, padding=1),
            node("normed", "nn.BatchNorm1d", "convolved", num_features=6),
            node("pooled", "max_pool1d", "normed", 2),
            node("attended", "scaled_dot_product_attention", "pooled", "pooled", "pooled"),
            node(["steps", "last"], "nn.GRU", "attended", input_size=3, hidden_size=3, batch_first=True),
            node("flat", "reshape", "steps", [-1, 3]),
            node("labels", "flatten", "words"),
            node("surprise", "cross_entropy", "flat", "labels"),
            node("wave", "sin", "time"),
            node("slope", "jacobian", "wave", "time", batch_dims=1),
            node("mean slope", "mean", "slope"),
            node("loss", "add", "surprise", "mean slope"),
        ],
        loss="loss",
        optimizer={"name": "SGD", "lr": 0.1},
    )
    random = np.random.default_rng(0)
    np.savez("held.npz", words=random.integers(3, size=(7, 6)), time=random.standard_normal((7, 1, 1)))
    validate = gradc, "train", graph, "--epochs", 0, "--validation", "held.npz"
    in_batches, at_once = result(*validate), result(*validate, "--dim", "batch=7")
    assert in_batches["validation_loss"] == pytest.approx(at_once["validation_loss"], rel=1e-5)
    assert in_batches["validation_accuracy"] == at_once["validation_accuracy"]


def test_it_is_in_eval_mode_and_leaves_training_as_it_was(busy):
    np.savez("rows.npz", **labelled(35))
    np.savez("held.npz", **(held := labelled(10, seed=1)))
    train = busy, "train", "rows.npz", "--epochs", 3
    outcome = result(*train, "--validation", "x=held.npz", "--validation", "target=held.npz", "--save", "validated")
    z = np.array(result(busy, "run", "held.npz", "--weights", "validated")["logits"])
    assert outcome["validation_loss"] == pytest.approx(surprises(z, held["target"]).mean(), rel=1e-5)
    assert outcome["validation_accuracy"] == hits(z, held["target"])
    call(*train, "--save", "plain")
    assert contents("plain") == contents("validated")
    alone = result(busy, "train", "--epochs", 0, "--weights", "plain", "--validation", "held.npz")
    assert alone["validation_loss"] == outcome["validation_loss"]


def test_recurrent_state_runs_through_the_rows_and_is_then_put_back(gradc):
    graph = write_graph(
        Path("total.json"),
        inputs={"x": {"shape": [1]}},
        parameters={"p": {"shape": [], "value": 0}},
        buffers={"total": {"shape": [1], "value": 0}},
        nodes=[node("next", "add", "total", "x"), node("shifted", "add", "next", "p"), node("loss", "sum", "shifted")],
        updates={"total": "next"},
        loss="loss",
        optimizer={"name": "SGD", "lr": 0},
    )
    outcome = result(gradc, "train", graph, "x=[4, 6]", "--validation", "x=[1, 2, 3]", "--save", "saved")
    assert outcome["validation_loss"] == pytest.approx((11 + 13 + 16) / 3)
    assert load_file("saved")["total"] == 10


@pytest.mark.parametrize(("monitor", "sign"), [("loss", 1), ("accuracy", -1)])
def test_early_stopping_keeps_the_best(busy, monitor, sign):
    np.savez("rows.npz", **labelled(20))
    np.savez("held.npz", **labelled(47, seed=1))
    train = busy, "train", "rows.npz", "--validation", "held.npz", "--monitor", monitor
    files = "--best", "best", "--log", "log.jsonl", "--plot", "curves.svg", "--save", "last"
    outcome = result(*train, "--epochs", 1000, "--patience", 7, *files)
    log = log_of("log.jsonl")
    best = min(log, key=lambda line: sign * line[f"validation_{monitor}"])
    assert outcome["stopped_early"]
    assert not outcome["interrupted"]
    assert [line["epoch"] for line in log] == list(range(1, best["epoch"] + 8))
    assert [line["loss"] for line in log] == outcome["losses"]
    assert outcome["best_epoch"] == log[-1]["best_epoch"] == best["epoch"] > 1
    assert (outcome["best_loss"], outcome["best_accuracy"]) == (best["validation_loss"], best["validation_accuracy"])

    call(*train, "--epochs", best["epoch"], "--save", "direct")
    assert contents("best") == contents("direct")
    call(*train, "--resume", "best", "--patience", 7, "--save", "again")
    assert contents("again", "again.resume") == contents("last", "last.resume")
    assert result(*train, "--resume", "last", "--patience", 7)["steps"] == 0

    curves = ElementTree.parse("curves.svg").findall(".//{*}polyline")
    heights = [[-float(point.split(",")[1]) for point in curve.get("points").split()] for curve in curves]
    for drawn, key in zip(heights, ["validation_loss", "loss", "validation_accuracy"], strict=True):
        assert np.corrcoef(drawn, [line[key] for line in log])[0, 1] > 0.999


def test_the_best_for_other_data_is_not_overwritten(busy):
    np.savez("rows.npz", **labelled(20))
    np.savez("held.npz", **labelled(20, seed=1))
    train = busy, "train", "rows.npz", "--save", "last"
    call(*train, "--validation", "rows.npz", "--epochs", 30, "--best", "best")
    again = *train, "--resume", "last", "--validation", "held.npz", "--best"
    assert "give --best a new name" in refusal(*again, "best")
    assert result(*again, "other")["best_epoch"] == 31


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["--validation", "x=rows.npz"], 1, "needs the input 'target'"),
        (["--validation", "label.npz"], 1, "node 'loss' (cross_entropy)"),
        (["--validation", "nan.npz"], 1, "not finite even before training"),
        (["--patience", 3], 2, "need --validation"),
        (["--validation", "rows.npz", "--monitor", "speed"], 2, "loss or accuracy"),
        (["--plot", "curves.png"], 2, ".svg"),
    ],
)
def test_refusals_come_before_training(busy, arguments, status, words):
    data = labelled(23)
    np.savez("rows.npz", **data)
    np.savez("label.npz", x=data["x"], target=np.where(np.arange(23) == 22, 3, data["target"]))
    np.savez("nan.npz", x=data["x"] * np.nan, target=data["target"])
    message = refusal(busy, "train", "rows.npz", *arguments, status=status)
    assert words in message
    assert "epoch 1" not in message


def test_only_an_executable_has_the_entry_point(gradc, busy):
    assert "validate" not in call(busy, "info").stdout
    call(gradc, "compile", busy.with_suffix(".json"), "--emit", "llvm", "-o", "busy.ll")
    assert "validate" not in Path("busy.ll").read_text()
