"""`check`: golden files, its reports, and CTest."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from support.commands import IRIS, call, node, refusal, result, write_graph
from support.projects import Project

DTYPES = ["float64", "float32", "float16", "bfloat16", "int64", "bool"]


def edit(path, change=None, **settings):
    """`change` takes the file's arrays."""
    arrays = load_file(path)
    with safe_open(path, "numpy") as file:
        metadata = file.metadata() | settings
    if change:
        change(arrays)
    save_file(arrays, path, metadata)


def faults(*command):
    """The messages of the one case, which must fail."""
    (case,) = result(*command, status=1)["cases"]
    assert case["status"] == "failed"
    return case["messages"]


@pytest.fixture(scope="module")
def copier(gradc, tmp_path_factory):
    """Gives each input back as DTYPE_out."""
    folder = tmp_path_factory.mktemp("copier")
    inputs = {dtype: {"shape": [4], "dtype": dtype} for dtype in DTYPES}
    nodes = [node(f"{dtype}_out", "clone", dtype) for dtype in DTYPES]
    graph = write_graph(folder / "copier.json", inputs=inputs, nodes=nodes, outputs=[n["name"] for n in nodes])
    call(gradc, "compile", graph, "-o", folder / "copier")
    return folder / "copier"


@pytest.mark.parametrize("extension", ["safetensors", "npz"])
def test_every_entry_point_is_recorded_and_replayed(iris, flowers, extension):
    Path("cases [1]").mkdir()
    call(iris, "run", flowers / "batch.npz", "--entry", "gradients", "--out", "grads.npz")
    for entry in ["forward", "gradients", "apply", "train_step"]:
        data = "grads.npz" if entry == "apply" else flowers / "rows.npz"
        options = "--entry", entry, "--steps", 3, "--seed", 5, "--lr", 0.1
        call(iris, "check", "--record", f"cases [1]/{entry}.{extension}", data, *options)
    report = result(iris, "check", "cases [1]")
    assert [Path(case["name"]).stem for case in report["cases"]] == ["apply", "forward", "gradients", "train_step"]
    assert (report["passed"], report["failed"]) == (4, 0)
    assert result(iris, "check", "cases [1]", "--seed", 6, status=1)["failed"] == 4
    assert result(iris, "check", "cases [1]", "--lr", 0.11, status=1)["failed"] == 2


def test_steps_hold_what_training_gives(iris, flowers):
    call(iris, "check", "--record", "g.safetensors", flowers / "rows.npz", "--entry", "train_step", "--steps", 4)
    trained = result(iris, "train", flowers / "rows.npz", "--no-shuffle", "--save", "weights")
    golden = load_file("g.safetensors")
    assert golden["loss"].mean() == pytest.approx(trained["loss"])
    np.testing.assert_array_equal(golden["x"][1], np.load(flowers / "rows.npz")["x"][10:20])
    for name, value in load_file("weights").items():
        np.testing.assert_array_equal(golden[f"after/{name}"], value)

    def spoil(arrays):
        arrays["loss"][2:] += 1
        arrays["after/fc1.bias"][7] += 1
        del arrays["after/logits.bias"]

    edit("g.safetensors", spoil)
    loss, bias, unchanged = faults(iris, "check", "g.safetensors")
    assert loss.startswith("'loss' at step 3: it is ")
    assert bias.startswith("the state 'fc1.bias': 1 of 16 elements differs; the worst, at [7], is ")
    assert unchanged.startswith("the state 'logits.bias': 3 of 3 elements differ")


def test_a_case_has_any_size_that_the_model_takes(gradc, iris, flowers):
    call(iris, "check", "--record", "rows.safetensors", flowers / "rows.npz")
    assert load_file("rows.safetensors")["logits"].shape == (35, 3)
    sizes = gradc, "check", IRIS, "--dim", "batch=10,64"
    call(*sizes, "--record", "small.safetensors", flowers / "batch.npz", "--entry", "gradients")
    assert load_file("small.safetensors")["x"].shape == (10, 4)
    assert result(iris, "check", ".")["passed"] == 2


def test_a_failure_shows_the_worst_element(iris, flowers):
    call(iris, "check", "--record", "g.safetensors", flowers / "batch.npz")
    right = load_file("g.safetensors")["logits"][6, 1]

    def spoil(arrays):
        arrays["logits"][[2, 6, 8], [0, 1, 2]] = [arrays["logits"][2, 0] + 0.01, 50, arrays["logits"][8, 2] - 0.01]

    edit("g.safetensors", spoil)
    done = call(iris, "check", "g.safetensors", status=1)
    assert f"'logits': 3 of 30 elements differ; the worst, at [6, 1], is {right!s} but should be 50.0" in done.stdout
    assert "1 of 1 case failed" in done.stderr


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda arrays: arrays.pop("logits"), "forward gives 'logits', which the file lacks"),
        (lambda arrays: arrays.update(old=arrays["logits"]), "'old', which forward neither takes nor gives"),
        (lambda arrays: arrays.update(logits=arrays["logits"].reshape(3, 10)), "[10, 3], but should have [3, 10]"),
        (lambda arrays: arrays.update(logits=arrays["logits"].astype("f8")), "is float32, but should be float64"),
        (lambda arrays: arrays.update({"after/w": arrays["x"]}), "the state 'w', which the model lacks"),
        (lambda arrays: arrays.update({"slack/logits": arrays["x"]}), "slack of another shape"),
        (lambda arrays: arrays.pop("x"), "needs the input 'x'"),
    ],
)
def test_changed_and_missing_tensors_fail(iris, change, words):
    call(iris, "check", "--record", "g.safetensors")
    edit("g.safetensors", change)
    (message,) = faults(iris, "check", "g.safetensors")
    assert words in message


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"gradc.golden": "2"}, "format is version '2', but this program reads version 1"),
        ({"steps": "0"}, "'steps' must be from 1"),
        ({"rtol": "inf"}, "'rtol' is damaged"),
        ({"entry": "backward"}, "'entry' is no entry point"),
    ],
)
def test_settings_that_cannot_be_read(iris, settings, words):
    call(iris, "check", "--record", "g.safetensors")
    edit("g.safetensors", **settings)
    before = Path("g.safetensors").read_bytes()
    assert words in faults(iris, "check", "g.safetensors", "--update")[0]
    assert Path("g.safetensors").read_bytes() == before


def failing(copier, values, wanted, *options, status=1):
    """The dtypes that fail a plain file."""
    arrays = {dtype: np.array(values) for dtype in DTYPES[:4]} | {"int64": np.zeros(4), "bool": np.zeros(4)}
    outputs = {f"{dtype}_out": np.array(wanted) if "float" in dtype else np.zeros(4) for dtype in DTYPES}
    np.savez("plain.npz", **arrays, **outputs)
    (case,) = result(copier, "check", "plain.npz", *options, status=status)["cases"]
    return {message.split("'")[1].removesuffix("_out") for message in case["messages"]}


@pytest.mark.parametrize(("error", "count"), [(1e-7, 1), (1e-3, 2), (2e-2, 3), (0.1, 4)])
@pytest.mark.parametrize("size", [1, 2**-12])
def test_tolerances_follow_the_dtype_and_the_size_of_the_values(copier, error, count, size):
    values = np.array([1, -2, 0.5, 0]) * size
    assert failing(copier, values, values * (1 + error)) == set(DTYPES[:count])


def test_tolerances_can_be_given(copier):
    assert failing(copier, [1, 2, 3, 0], [1, 2, 3, 0.5], "--atol", 0.6, status=0) == set()
    assert failing(copier, [1, 2, 3, 0], [1, 2, 3.5, 0], "--rtol", 0.2, status=0) == set()
    assert failing(copier, [1, 2, 3, 0], [1, 2, 3 + 1e-12, 0], "--rtol", 0, "--atol", 0) == set(DTYPES[:4])


def test_what_is_not_finite_must_match(copier):
    special = [np.nan, np.inf, -np.inf, 1]
    assert failing(copier, special, special, status=0) == set()
    for wanted in ([1, np.inf, -np.inf, 1], [np.nan, -np.inf, -np.inf, 1], [np.nan, np.inf, -np.inf, np.inf]):
        assert failing(copier, special, wanted, "--rtol", 10) == set(DTYPES[:4])


def test_a_mask_excuses_nothing_beside_it(copier):
    assert {"float32", "float64"} <= failing(copier, [-(2**15), 1, 0, 0], [-(2**15), 1.01, 0, 0])


def test_integers_are_exact(copier):
    call(copier, "check", "--record", "g.npz")
    assert result(copier, "check", "g.npz")["passed"] == 1
    arrays = dict(np.load("g.npz"))
    np.savez("g.npz", **arrays | {"int64": np.full(4, 2**62), "int64_out": 2**62 + np.array([0, 1, 3, 0])})
    assert faults(copier, "check", "g.npz", "--rtol", 1) == [
        f"'int64_out': 2 of 4 elements differ; the worst, at [2], is {2**62} but should be {2**62 + 3}"
    ]


def test_update_rewrites_only_what_fails(gradc, tmp_path):
    def compiled(*nodes):
        return write_graph(tmp_path / "g.json", inputs={"x": {"shape": [2]}}, nodes=nodes, outputs=[nodes[0]["name"]])

    graph = compiled(node("y", "relu", "x"))
    call(gradc, "check", graph, "--record", "a.safetensors", "x=[1, 2]", "--atol", 0.5)
    call(gradc, "check", graph, "--record", "b.safetensors", "x=[1, -2]")
    compiled(node("y", "add", "x", 0.25))
    kept = Path("a.safetensors").read_bytes()
    assert [case["status"] for case in result(gradc, "check", graph, ".", "--update")["cases"]] == ["passed", "updated"]
    assert Path("a.safetensors").read_bytes() == kept
    assert load_file("b.safetensors")["y"].tolist() == [1.25, -1.75]
    compiled(node("z", "neg", "x"))
    assert result(gradc, "check", graph, ".", "--update")["updated"] == 2
    assert set(load_file("a.safetensors")) == {"x", "z"}
    assert result(gradc, "check", graph, ".")["passed"] == 2


def test_a_file_of_inputs_becomes_a_golden_file(iris, flowers):
    batch = dict(np.load(flowers / "batch.npz"))
    np.savez("case.npz", **batch)
    call(iris, "check", "case.npz", "--update")
    call(iris, "check", "case.npz")
    assert set(np.load("case.npz")) == {"x", "target", "logits"}
    assert np.load("case.npz")["logits"].tolist() == np.float32(result(iris, "run", "case.npz")["logits"]).tolist()


def test_nothing_that_cannot_be_had_again_is_overwritten(iris, flowers):
    np.savez("data.npz", **np.load(flowers / "batch.npz"), notes=[1])
    call(iris, "check", "--record", "oracle.safetensors")
    edit("oracle.safetensors", lambda arrays: arrays["logits"].fill(9), source="PyTorch 2.10")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "would lose 'notes'" in faults(iris, "check", "data.npz", "--update")[0]
    assert "come from PyTorch 2.10" in faults(iris, "check", "oracle.safetensors", "--update")[0]
    assert "is no golden file" in refusal(iris, "check", "--record", "data.npz")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_case_keeps_the_weights_that_it_was_given(iris, flowers):
    for epochs in (1, 2):
        call(iris, "train", flowers / "rows.npz", "--epochs", epochs, "--save", f"weights{epochs}")
    call(iris, "check", "--record", "g.safetensors", flowers / "batch.npz", "--weights", "weights1")
    Path("weights1").unlink()
    call(iris, "check", "g.safetensors")
    assert "'logits'" in faults(iris, "check", "g.safetensors", "--weights", "weights2")[0]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([], 2, "needs a golden file"),
        (["."], 1, "there is no golden file"),
        (["*.golden"], 1, "is no folder, and no .safetensors or .npz file"),
        (["--record", "g.txt"], 2, "--record needs the name of a .safetensors or .npz file"),
        (["--record", "g.npz", "--gradients"], 2, "each go alone"),
        (["--record", "absent/g.npz"], 1, "cannot write"),
        (["g.npz", "--junit", "absent/report.xml"], 1, "cannot write"),
        (["--against", "O0"], 2, "needs the graph"),
    ],
)
def test_refusals(iris, arguments, status, words):
    assert words in refusal(iris, "check", *arguments, status=status)


def test_junit(iris):
    odd = 'a <&"> \x01 größe.safetensors'
    for path in ("good.safetensors", odd):
        call(iris, "check", "--record", path)
    edit(odd, lambda arrays: arrays.update({"]]><b>": arrays.pop("logits")}))
    call(iris, "check", "good.safetensors", odd, "absent.npz", "--junit", "report.xml", status=1)
    (suite,) = ElementTree.parse("report.xml").getroot()
    assert [suite.get(key) for key in ("name", "tests", "failures")] == ["iris", "3", "2"]
    good, bad, absent = suite
    assert (good.get("name"), len(good)) == ("good.safetensors", 0)
    assert bad.get("name") == odd.replace("\x01", "?")
    assert "the file has ']]><b>'" in bad.find("failure").text.splitlines()[1]
    assert "cannot read" in absent.find("failure").get("message")


def test_ctest_gets_a_test_for_each_case(installed, iris):
    commands = """
        enable_testing()
        gradc_add_model(program iris.json EXECUTABLE)
        gradc_add_model(library iris.json)
        gradc_add_checks(program "cases [1]")
        gradc_add_checks(library "cases [1]/bad.safetensors" OPTIONS --atol 100)
        gradc_add_checks(iris.json "cases [1]/good.v2.npz")
    """
    project = Project(installed, "C", commands, {"iris.json": IRIS.read_text()})
    folder = project.source / "cases [1]"
    folder.mkdir()
    assert "there is no golden file" in project.configure(status=1).stderr
    for name in ("good.v2.npz", "bad.safetensors"):
        call(iris, "check", "--record", folder / name)
    edit(folder / "bad.safetensors", lambda arrays: arrays["logits"].fill(9))
    project.configure()
    call("cmake", "--build", project.binary, "--target", "program")
    call("ctest", "--test-dir", project.binary, "--output-junit", Path("report.xml").resolve(), status=8)
    statuses = {case.get("name"): case.get("status") for case in ElementTree.parse("report.xml").getroot()}
    assert statuses == {"program.bad": "fail", "program.good.v2": "run", "library.bad": "run", "iris.good.v2": "run"}


def test_a_golden_file_of_version_1_stays_readable(gradc, tmp_path):
    graph = write_graph(
        tmp_path / "total.json",
        inputs={"x": {"shape": []}},
        buffers={"total": {"shape": [], "value": 0}},
        nodes=[node("next", "add", "total", "x")],
        outputs=["next"],
        updates={"total": "next"},
    )
    arrays = {"x": [1, 2], "next": [11, 13.5], "slack/next": [0, 0.5], "before/total": 10, "after/total": 13}
    settings = {"gradc.golden": "1", "source": "arithmetic", "entry": "forward", "steps": "2"}
    save_file({name: np.array(value, np.float32) for name, value in arrays.items()}, "g.safetensors", settings)
    assert result(gradc, "check", graph, "g.safetensors")["passed"] == 1
