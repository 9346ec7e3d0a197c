"""Executables and libraries for a GPU, on the simulated driver."""

import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from suites import STANDARD, save_graph
from support.commands import EXAMPLES, IRIS, call, node, refusal, result, write_graph
from test_simulated import PTXAS

HERE = Path(__file__).parent
CUDA = ["--target", "cuda"]
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]


@pytest.fixture(autouse=True)
def on_the_simulator(simulator, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in (simulator | {"SIMULATOR_LOG": "log"}).items():
        monkeypatch.setenv(name, value)


def calls(pattern):
    """The lines of the driver's log that start with `pattern`."""
    return re.findall(f"^(?:{pattern}).*", Path("log").read_text(), re.MULTILINE)


def assert_all_is_given_back():
    for take, give in [
        ("cuMemAlloc_v2", "cuMemFree_v2"),
        ("cuMemAllocHost", "cuMemFreeHost"),
        ("cuModuleLoad", "cuModuleUnload"),
        ("cuStreamCreate", "cuStreamDestroy"),
        ("cuStreamEndCapture", "cuGraphDestroy"),
        ("cuGraphInstantiate", "cuGraphExecDestroy"),
        ("cuCtxPush", "cuCtxPop"),
        ("cuDevicePrimaryCtxRetain", "cuDevicePrimaryCtxRelease"),
    ]:
        assert len(calls(take)) == len(calls(give)), take


@pytest.fixture(scope="module")
def built(gradc, tmp_path_factory):
    """Iris for the CPU and for a GPU, with 35 rows of made-up data."""
    folder, random = tmp_path_factory.mktemp("iris"), np.random.default_rng(0)
    call(gradc, "compile", IRIS, "-o", folder / "cpu")
    call(gradc, "compile", IRIS, "-o", folder / "gpu", *CUDA)
    x, target = random.standard_normal((35, 4), np.float32), random.integers(3, size=35)
    np.savez(folder / "rows.npz", x=x, target=target)
    np.savez(folder / "batch.npz", x=x[:10], target=target[:10])
    np.savez(folder / "bad.npz", x=x, target=np.where(np.arange(35) == 25, 3, target))
    return folder


def test_training_agrees_with_the_cpu_and_resumes_from_it(built):
    train = "train", built / "rows.npz", "--seed", 5
    expected = result(built / "cpu", *train, "--epochs", 3, "--save", "cpu.npz")["losses"]
    np.testing.assert_allclose(result(built / "gpu", *train, "--epochs", 3)["losses"], expected, rtol=1e-5)

    call(built / "cpu", *train, "--epochs", 1, "--save", "first.npz")
    call(built / "gpu", "train", built / "rows.npz", "--epochs", 3, "--resume", "first.npz", "--save", "gpu.npz")
    on_cpu, on_gpu = np.load("cpu.npz"), np.load("gpu.npz")
    assert on_cpu.keys() == on_gpu.keys()
    for name in ["fc1.weight", "fc1.bias", "logits.weight", "logits.bias"]:
        np.testing.assert_allclose(on_gpu[name], on_cpu[name], atol=1e-5, err_msg=name)


def test_training_takes_the_largest_of_several_sizes(gradc, built):
    train = "train", built / "rows.npz", "--epochs", 2
    call(gradc, "compile", IRIS, "--dim", "batch=1,10", "-o", "several", *CUDA)
    assert result("./several", *train)["losses"] == result(built / "gpu", *train)["losses"]
    one = "x=[[1, 2, 3, 4]]", "target=[1]", "--entry", "train_step"
    expected = result(gradc, "run", IRIS, "--dim", "batch=1", *one)["loss"]
    np.testing.assert_allclose(result("./several", "run", *one)["loss"], expected, rtol=1e-5)


def test_validation_and_saving_on_the_way_agree_with_the_cpu(built):
    train = "train", built / "rows.npz", "--validation", built / "rows.npz", "--save", "saved", "--save-every", 0
    on_cpu, on_gpu = (result(built / device, *train, "--epochs", 2) for device in ["cpu", "gpu"])
    for key in ["losses", "validation_loss", "validation_accuracy"]:
        np.testing.assert_allclose(on_gpu[key], on_cpu[key], rtol=1e-5, err_msg=key)


def test_a_step_is_one_launch_that_hides_the_next_upload(built):
    call(built / "gpu", "train", built / "rows.npz", "--epochs", 2)
    letters = {"cuGraphLaunch stream=0": "L", "cuStreamSynchronize stream=1": "u", "cuStreamSynchronize stream=0": "."}
    story = "".join(letters[line] for line in calls("cuGraphLaunch|cuStreamSynchronize"))
    # Between the drawing of the first weights and the reading of the last.
    assert re.fullmatch(r"L\.+(uLu\.Lu\.Lu\.L\.){2}\.+", story), story
    # The first weights, and the step on each of its two batches.
    assert len(calls("cuStreamBeginCapture")) == 3
    assert len(calls("cuMemAlloc_v2")) == 1
    assert_all_is_given_back()


def test_a_failed_check_reads_as_on_the_cpu(built):
    arguments = "train", built / "bad.npz", "--no-shuffle"
    message = refusal(built / "gpu", *arguments)
    assert "node 'loss' (cross_entropy)" in message
    assert "step 3" in message
    assert message == refusal(built / "cpu", *arguments)


def test_bench_leaves_the_tensors_on_the_gpu(built):
    report = result(built / "gpu", "bench", built / "batch.npz")
    assert len(calls("cuGraphLaunch")) > report["calls"]
    assert len(calls("cuMemcpyHtoDAsync_v2 stream=1")) == 1


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("FAIL", "cuDriverGetVersion=34,cuInit=34", "the CUDA toolkit's stub"),
        ("FAIL", "cuInit=100", "finds no GPU"),
        ("FAIL", "cuInit=803", "could not start: an error of the simulated driver (CUDA error 803)"),
        ("VERSION", "11020", "driver is too old: it has CUDA 11.2, and the model needs 11.4"),
        ("FAIL", "cuModuleLoadDataEx=222", "too old for the model's PTX: it has CUDA 12.4"),
        ("FAIL", "cuModuleLoadDataEx=218", "could not compile the model's PTX (CUDA error 218):\na planted error"),
        ("ARCHITECTURE", "75", "the GPU is too old: Simulated GPU is sm_75, and the model is compiled for sm_80"),
        ("MEMORY", "1000", "out of GPU memory: the model needs 1 MiB, and Simulated GPU has 0 of 0 MiB free"),
        ("FAIL", "cuDevicePrimaryCtxRetain=2", "could not open the GPU: out of memory"),
        ("FAIL", "cuMemAllocHost_v2=2", "could not allocate page-locked host memory: out of memory"),
    ],
)
def test_a_gpu_that_cannot_be_used(built, monkeypatch, variable, value, words):
    monkeypatch.setenv(f"SIMULATOR_{variable}", value)
    assert words in refusal(built / "gpu", "run", built / "batch.npz")


def test_any_driver_call_may_fail(built, monkeypatch):
    arguments = built / "gpu", "train", built / "batch.npz"
    call(*arguments)
    # Nothing can be done about a failure to give something back, and the version only words a message.
    harmless = re.compile("Free|Destroy|Unload|Release|Pop|CtxSynchronize|DriverGetVersion")
    names = {line.split()[0] for line in calls("cu") if not harmless.search(line)}
    assert len(names) > 15
    for name in names:
        monkeypatch.setenv("SIMULATOR_FAIL", f"{name}=999")
        assert "(CUDA error 999)" in refusal(*arguments), name


@pytest.mark.parametrize(("contents", "words"), [(None, "there is no NVIDIA driver"), ("int x;", "it lacks cu")])
def test_no_driver(built, monkeypatch, contents, words):
    # A file that cannot be loaded also hides any real driver.
    Path("libcuda.so.1").write_text("not a library" * 100)
    if contents:
        call("cc", "-shared", "-xc", "-", "-o", "libcuda.so.1", input=contents)
    monkeypatch.setenv("LD_LIBRARY_PATH", ".")
    assert words in refusal(built / "gpu", "run", built / "batch.npz")
    assert "fc1.weight" in call(built / "gpu", "info").stdout
    assert "for sm_80" in call(built / "gpu", "--version").stdout


def test_the_c_example_needs_no_change(gradc):
    call(gradc, "compile", IRIS, "--emit", "static", "-o", "libiris.a", *CUDA)
    shutil.copy(EXAMPLES / "iris/train.c", ".")
    call("cc", *STRICT, "train.c", "libiris.a", "-lm", "-lpthread", "-o", "train")
    env = {name: value for name, value in os.environ.items() if name != "SIMULATOR_LOG"}
    assert int(re.search(r"(\d+) of 30", call("./train", EXAMPLES / "iris/iris.csv", env=env).stdout)[1]) >= 28


@pytest.fixture(scope="module")
def caller(gradc, simulator, tmp_path_factory):
    folder = tmp_path_factory.mktemp("caller")
    graph = {"name": "twice", "inputs": {"x": {"shape": [64]}}, "nodes": [node("y", "mul", "x", 2)], "outputs": ["y"]}
    libraries = [folder / "libtwice.so", folder / "libiris.so"]
    for source, library in zip([write_graph(folder / "twice.json", **graph), IRIS], libraries, strict=True):
        call(gradc, "compile", source, "--emit", "shared", "-o", library, *CUDA)
    driver = Path(simulator["LD_LIBRARY_PATH"]) / "libcuda.so.1"
    call("cc", *STRICT, "-I", folder, HERE / "caller.c", *libraries, driver, "-o", folder / "caller")
    return folder / "caller"


def test_device_pointers_on_the_callers_stream(caller):
    call(caller, "device")
    assert set(calls("cuGraphLaunch")) == {"cuGraphLaunch stream=2"}
    # Five calls on three pairs of buffers: two are recorded, and the third takes the place of one.
    assert [len(calls(name)) for name in ["cuGraphLaunch", "cuGraphInstantiate", "cuGraphExecUpdate"]] == [5, 2, 1]
    assert not calls("cuMemcpyDtoD")
    assert calls("cuStreamSynchronize stream=2|kernel")[0].startswith("cuStreamSynchronize"), "a call waited"


@pytest.mark.parametrize("scene", ["mixed", "check", "rows"])
def test_a_library_call(caller, scene):
    call(caller, scene)
    assert_all_is_given_back()


def test_a_model_that_could_not_be_created_only_fails(caller, monkeypatch):
    monkeypatch.setenv("SIMULATOR_FAIL", "cuMemAlloc_v2=2")
    assert "out of GPU memory" in call(caller, "create").stdout
    assert len(calls("cuModuleUnload")) == len(calls("cuDevicePrimaryCtxRelease")) == 1


def test_a_graph_without_kernels_or_elements(gradc):
    graph = write_graph(Path("g.json"), inputs={"x": {"shape": [0]}}, nodes=[node("y", "neg", "x")], outputs=["y"])
    assert result(gradc, "run", graph, "x=[]", *CUDA) == {"y": []}


def test_the_cache_tells_targets_apart(gradc, monkeypatch):
    inputs, nodes = {"x": {"shape": [32, 32]}}, [node("y", "matmul", "x", "x")]
    graph = write_graph(Path("g.json"), inputs=inputs, nodes=nodes, outputs=["y"])
    np.save("x.npy", np.eye(32, dtype=np.float32) * (1 + 2**-9))

    def corner(*options):
        return np.float32(result(gradc, "run", graph, "x=x.npy", *options)["y"][0][0])

    assert corner() == (1 + 2**-9) ** 2
    assert not Path("log").exists()
    assert corner(*CUDA) == (1 + 2**-9) ** 2
    assert calls("kernel")
    assert corner(*CUDA, "--precision", "bf16") == 1
    monkeypatch.setenv("SIMULATOR_ARCHITECTURE", "80")
    assert "compiled for sm_90" in refusal(gradc, "run", graph, "x=x.npy", *CUDA, "--arch", "sm_90")


def test_every_architecture_has_ptx(gradc):
    known = re.search(r"there are (.*)\)", refusal(gradc, "inspect", IRIS, *CUDA, "--arch", "sm_1", status=2))[1]
    graph = write_graph(Path("g.json"), inputs={"x": {"shape": [4]}}, nodes=[node("y", "neg", "x")], outputs=["y"])
    for architecture in re.findall(r"sm_\d+", known):
        call(gradc, "compile", graph, *CUDA, "--arch", architecture, "--emit", "ptx", "-o", "g.ptx")
        assert f".target {architecture}\n" in Path("g.ptx").read_text()
    assert (
        call(gradc, "inspect", graph, *CUDA, "--arch", architecture, "--stage", "ptx").stdout
        == Path("g.ptx").read_text()
    )


def test_inspect_lists_the_kernels(gradc):
    graph = save_graph("matmul", STANDARD["matmul_forward"], Path())
    assert "nvvm." in call(gradc, "inspect", graph, *CUDA, "--stage", "gpu").stdout
    with_ptxas, without = (
        call(gradc, "inspect", graph, *CUDA, "--stage", "kernels", env={"PATH": path}).stdout.splitlines()
        for path in (str(PTXAS.parent), ".")
    )
    blocks, threads, shared, registers, spilled = map(int, with_ptxas[1].split()[:5])
    assert blocks > 1 and threads == 256 and shared > 0 and 16 < registers < 256 and spilled == 0
    assert without[1].split()[:5] == [str(blocks), "256", str(shared), "-", "-"]
    assert "when ptxas is on the PATH" in without[-1]


@pytest.mark.parametrize(("made", "other"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_dump_keeps_to_its_target(gradc, made, other):
    Path("dump.mlir").write_text(call(gradc, "inspect", IRIS, "--target", made, "--stage", "plan").stdout)
    call(gradc, "inspect", "dump.mlir", "--target", made, "--stage", "loops")
    assert f"dumped for --target {made}" in refusal(gradc, "compile", "dump.mlir", "--target", other, "-o", "model")


def test_a_library_for_an_arm_host(gradc):
    call(gradc, "compile", IRIS, *CUDA, "--triple", "aarch64-linux-gnu", "--emit", "object", "-o", "iris.o")
    assert "AArch64" in call("readelf", "--file-header", "iris.o").stdout
    assert "iris_set_stream" in call("readelf", "--syms", "--wide", "iris.o").stdout


def test_the_pack_runs_alone_and_sees_a_wrong_result(gradc, monkeypatch):
    call(sys.executable, EXAMPLES.parent / "bench/pack_gpu.py", "pack", "--gradc", gradc, "--every", 60)
    assert re.search(r"^(\d+) of \1 checks passed", call(sys.executable, "pack/run_gpu.py", "checks").stdout)

    checks = Path("pack/checks.json")
    checks.write_text(re.sub(r'"atol": [^,}]+', '"atol": -1', checks.read_text()))
    assert "FAILED" in call(sys.executable, "pack/run_gpu.py", "checks", status=1).stdout
    monkeypatch.setenv("PATH", ".")
    assert "nvidia-smi" in refusal(sys.executable, "pack/run_gpu.py", "speed")
