"""Calls of a compiled model from Python."""

import gc
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_void_p
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradc

IRIS = Path(__file__).parents[2] / "examples/iris/iris.json"
X = np.random.default_rng(0).standard_normal((10, 4), np.float32)
TARGET = np.arange(10) % 3


@pytest.fixture
def iris():
    return gradc.load(IRIS).compile()


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """It is large enough for threads."""
    path = tmp_path_factory.mktemp("large") / "large.json"
    nodes = [{"name": "y", "op": "matmul", "args": ["x", "x"]}]
    path.write_text(json.dumps({"inputs": {"x": {"shape": [256, 256]}}, "nodes": nodes, "outputs": ["y"]}))
    return gradc.load(path).compile(threads=3)


def filled(value):
    return np.full((256, 256), value, np.float32)


def test_forward_uses_the_state(iris):
    state = iris.state_dict(numpy=True)
    first, first_bias, second, second_bias = state.values()
    assert_allclose(iris.forward(X), np.maximum(X @ first.T + first_bias, 0) @ second.T + second_bias, atol=1e-5)


def test_forward_takes_any_number_of_rows(iris):
    many = np.tile(X, (3, 1))
    expected = np.tile(iris.forward(X), (3, 1))
    results = {rows: iris.forward(many[:rows]) for rows in [0, 1, 7, 7, 10, 23, 1]}
    for rows, logits in results.items():
        assert_array_equal(logits, expected[:rows], strict=True)
    assert_array_equal(iris.forward(x=X[:2].tolist()), expected[:2])
    with pytest.raises(ValueError, match=r"but is float32\[3, 3\]; forward takes batch = any size"):
        iris.forward(X[:3, :3])
    with pytest.raises(ValueError, match=r"must be float32\[10, 4\]"):
        iris.train_step(X[:3], TARGET[:3])


def test_threads_may_ask_one_model_for_different_numbers_of_rows(iris):
    expected = iris.forward(X)
    with ThreadPoolExecutor(4) as pool:
        for logits in pool.map(iris.forward, [X[: i % 9] for i in range(500)]):
            assert_array_equal(logits, expected[: len(logits)])


def test_several_sizes(iris):
    model = gradc.load(IRIS).compile(dims={"batch": [2, 10]})
    assert model.inputs["forward"][0].shape == (10, 4)
    small = gradc.load(IRIS).compile(dims={"batch": 2})
    assert_allclose(model.train_step(X[:2], TARGET[:2]), small.train_step(X[:2], TARGET[:2]), rtol=1e-5)
    iris.load_state_dict(small.state_dict(training=True))
    assert_allclose(model.train_step(X, target=TARGET), iris.train_step(X, TARGET), rtol=1e-5)
    with pytest.raises(ValueError, match="train_step takes batch = 2 or 10"):
        model.train_step(X[:2], TARGET)


def test_train_step_is_gradients_and_apply(iris):
    other = gradc.load(IRIS).compile()
    loss, *gradients = other.gradients(X, TARGET)
    assert other.apply(*gradients) == ()
    assert_allclose(iris.train_step(X, TARGET), loss, rtol=1e-6)
    assert_allclose(iris.forward(X), other.forward(X), atol=1e-5)
    assert iris.train_step(X, TARGET) < loss


def test_every_form_of_an_input_gives_the_same(iris):
    unaligned = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(X.shape)
    forms = [
        np.asfortranarray(X),
        np.repeat(X, 2, 1)[:, ::2],
        X[::-1].copy()[::-1],
        X.astype(">f4"),
        unaligned,
        X.tolist(),
    ]
    for result in [*map(iris.forward, forms), iris.forward(x=X), iris.forward(X, TARGET)]:
        assert_array_equal(result, iris.forward(X))


@pytest.mark.parametrize(
    ("args", "kwargs", "error", "message"),
    [
        ((X[:5], TARGET), {}, ValueError, r"'x' must be float32\[10, 4\], but is float32\[5, 4\]"),
        ((X.astype(float), TARGET), {}, TypeError, r"'x' must be float32\[10, 4\], but is float64\[10, 4\]"),
        ((X, [0.5] * 10), {}, TypeError, r"'target' must be int64\[10\], but is float64\[10\]"),
        ((None, TARGET), {}, TypeError, "but is a NoneType"),
        ((X,), {}, TypeError, "train_step also needs 'target'"),
        ((X, TARGET, X), {}, TypeError, r"takes \(x, target\), but was given 3"),
        ((X,), {"label": TARGET}, TypeError, "no 'label'"),
        ((X, TARGET + 1), {}, gradc.CheckError, "iris.json.*'loss'"),
    ],
)
def test_a_wrong_call_is_explained_and_changes_nothing(iris, args, kwargs, error, message):
    before = iris.forward(X)
    with pytest.raises(error, match=message):
        iris.train_step(*args, **kwargs)
    assert_array_equal(iris.forward(X), before)


def test_results_are_never_overwritten(large):
    views = [large.forward(filled(i))[3:] for i in range(6)]
    assert [view[0, 0] for view in views] == [256 * i * i for i in range(6)]


def test_memory_of_a_dropped_result_is_used_again(large):
    addresses = {large.forward(filled(1)).ctypes.data for _ in range(5)}
    assert len(addresses) == 1
    assert addresses.pop() % 64 == 0


def test_a_result_outlives_its_model():
    model = gradc.load(IRIS).compile()
    result = model.forward(X)
    want = result.copy()
    del model
    gc.collect()
    assert_array_equal(result, want)


def test_threads_share_a_model(large):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: large.forward(filled(i)), range(40)))
    for i, result in enumerate(results):
        assert_array_equal(result, filled(256 * i * i))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_call_while_the_parent_was_calling(large):
    busy = threading.Thread(target=lambda: [large.forward(filled(1)) for _ in range(200)])
    busy.start()
    if (child := os.fork()) == 0:
        try:
            large.set_threads(2)
            os._exit(int(large.forward(filled(2))[5, 5] != 1024))
        finally:
            os._exit(2)
    busy.join()
    assert os.waitpid(child, 0)[1] == 0


def test_training_resumes_from_a_state_dict(iris):
    iris.train_step(X, TARGET)
    other = gradc.load(IRIS).compile(seed=5)
    assert not np.array_equal(other.forward(X), gradc.load(IRIS).compile().forward(X))
    other.load_state_dict(iris.state_dict(training=True))
    assert [iris.train_step(X, TARGET) for _ in range(3)] == [other.train_step(X, TARGET) for _ in range(3)]
    iris.set_learning_rate(0)
    assert iris.train_step(X, TARGET) == iris.train_step(X, TARGET)


def test_a_state_that_does_not_fit_changes_nothing(iris):
    zeros, before = {key: value * 0 for key, value in iris.state_dict(numpy=True).items()}, iris.forward(X)
    with pytest.raises(ValueError, match=r"unknown keys \['extra'\]"):
        iris.load_state_dict(zeros | {"extra": X})
    with pytest.raises(ValueError, match=r"'logits\.bias' must be float32\[3\]"):
        iris.load_state_dict(zeros | {"logits.bias": X})
    assert_array_equal(iris.forward(X), before)


def test_options_and_their_errors(tmp_path):
    model = gradc.load(IRIS).compile(dims={"batch": 2}, entry="forward")
    assert model.forward(X[:2]).shape == (2, 3)
    with pytest.raises(TypeError, match="has no train_step"):
        model.train_step(X[:2], TARGET[:2])
    with pytest.raises(gradc.CompileError, match="no dim 'size'"):
        gradc.load(IRIS).compile(dims={"size": 2})
    with pytest.raises(FileNotFoundError):
        gradc.load(tmp_path / "none.json")


def test_processes_share_a_cache_and_need_no_pytorch(tmp_path):
    script = (
        f"import gradc, sys; print(gradc.load({str(IRIS)!r}).compile().forward({X.tolist()}), 'torch' in sys.modules)"
    )
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    runs = [subprocess.Popen([sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE) for _ in range(3)]
    (output,) = {run.communicate()[0] for run in runs}
    assert output.endswith(b" False\n")
    assert len(list(tmp_path.glob("gradc/*.so"))) == 1


def test_the_package_runs_the_command():
    done = subprocess.run([Path(sys.executable).with_name("gradc"), "info", IRIS], capture_output=True, text=True)
    assert done.returncode == 0
    assert "train_step" in done.stdout


def test_a_gpu_model_takes_host_and_device_memory(iris, driver):
    model = gradc.load(IRIS).compile("cuda")
    assert_allclose(model.train_step(X, TARGET), iris.train_step(X, TARGET), rtol=1e-5)

    # This is the call that CUDA tensors make, which PyTorch cannot make on a simulated GPU.
    context, x, logits, result = c_void_p(), c_void_p(), c_void_p(), np.empty((10, 3), np.float32)
    assert driver.cuDevicePrimaryCtxRetain(byref(context), 0) == driver.cuCtxPushCurrent_v2(context) == 0
    assert driver.cuMemAlloc_v2(byref(x), X.nbytes) == driver.cuMemAlloc_v2(byref(logits), result.nbytes) == 0
    assert driver.cuMemcpyHtoDAsync_v2(x, X.ctypes, X.nbytes, None) == 0
    model.forward.largest().run_on_stream([x.value, logits.value], 0)
    assert driver.cuMemcpyDtoHAsync_v2(result.ctypes, logits, result.nbytes, None) == driver.cuCtxSynchronize() == 0
    assert_allclose(result, iris.forward(X), atol=1e-5)


def test_a_nan_can_be_traced():
    model = gradc.load(IRIS).compile(entry="train_step", check_nan=True)
    with pytest.raises(ValueError, match="the input 'x' holds a NaN"):
        model.train_step(X * np.nan, TARGET)
    assert np.isfinite(model.train_step(X, TARGET))


def test_backward_through_a_result_fails_and_is_not_cut(iris):
    import torch

    x = torch.tensor(X, requires_grad=True)
    logits = iris.forward(x * 1)
    assert_array_equal(logits.detach(), iris.forward(X))
    for result in (logits, iris.train_step(x, TARGET)):
        with pytest.raises(RuntimeError, match=r"backward\(\) cannot go through the compiled model's \w+ to 'x'"):
            (result.sum() + x.sum()).backward()
    with torch.no_grad():
        assert not iris.forward(x).requires_grad
