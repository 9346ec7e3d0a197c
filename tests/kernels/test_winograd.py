"""With Winograd's method too, a convolution's result depends only on its own window, to float32 rounding."""

import numpy as np
import pytest
from support.commands import call, node
from support.programs import Program, declared


def windows_of(x, padding):
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), *((each, each) for each in padding)])
    return np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))


def convolved(x, w, padding):
    with np.errstate(all="ignore"):
        return np.einsum("ncxyij,fcij->nfxy", windows_of(x, padding), w, optimize=True)


def assert_rounded(got, x, w, padding, case):
    """Each result is judged by the size of its own window, so a window of zeros must give zero."""
    largest_taps = np.broadcast_to(np.abs(w).max((2, 3), keepdims=True), w.shape)
    exact, scale = convolved(x, w, padding), convolved(np.abs(x), largest_taps, padding)
    finite = np.isfinite(exact)
    np.testing.assert_array_equal(got[~finite], exact[~finite], case)
    assert (np.abs(got[finite] - exact[finite]) <= 1e-5 * scale[finite]).all(), case


def hard_images(plain):
    def changed(place, value):
        x = plain.copy()
        x[place] = value
        return x

    yield "plain", plain
    yield "a hole", changed(np.s_[..., 1:6, 2:7], 0)
    yield "a faint patch", changed(np.s_[..., 1:6, 2:7], 1e-6)
    yield "sparse", plain * (np.random.default_rng(1).random(plain.shape[2:]) < 0.05)
    yield "tiny and sparse", 1e-30 * changed(np.s_[..., 1:6, 2:7], 0)
    yield "all vast", np.full_like(plain, -3e37)
    for value in (np.nan, np.inf, 1e20, -9999):
        yield f"a pixel of {value}", changed(np.s_[0, :, 3, 4], value)
        yield f"the last element is {value}", changed(np.s_[-1, -1, -1, -1], value)


@pytest.mark.parametrize(
    ("image", "side"), [((2, 72, 23, 30), 4), ((3, 30, 27, 19), 4), ((1, 256, 14, 14), 4), ((1, 512, 7, 9), 2)]
)
def test_a_result_depends_on_its_own_window(gradc, tmp_path, cpu, image, side):
    channels, numbers, padding = image[1], np.random.default_rng(0), [1, 0]
    # Positive, as after a ReLU, which is the harder case.
    plain = np.abs(numbers.standard_normal(image, np.float32))
    w = numbers.standard_normal((channels + 9, channels, 3, 3), np.float32) / channels
    graph = {
        "inputs": declared({"x": plain}),
        "parameters": {"w": {"shape": w.shape, "value": 0}},
        "nodes": [node("y", "conv2d", "x", "w", padding=padding)],
        "outputs": ["y"],
    }
    program = Program(gradc, tmp_path / "convolution", graph, *cpu)
    plan = call(gradc, "inspect", tmp_path / "convolution.json", "--stage", "plan", *cpu).stdout
    assert f"tensor<{side + 2}x{side + 2}x{channels}x" in plan

    exact = convolved(plain, w, padding)
    assert np.linalg.norm(program({"x": plain, "w": w})["y"] - exact) < 1e-5 * np.linalg.norm(exact)
    for case, x in hard_images(plain):
        assert_rounded(program({"x": x, "w": w})["y"], x, w, padding, case)

    x, scaled = plain.copy(), w.copy()
    x[:, 0], x[:, 1, 3, 4], scaled[:, 0] = 1e12, 1e7, w[:, 0] / 1e12
    assert_rounded(program({"x": x, "w": scaled})["y"], x, scaled, padding, "a channel in other units")

    x, masked, blocks = plain * (numbers.random(image[2:]) < 0.4), w.copy(), w.copy()
    masked[..., 2, :] = 0
    got, exact = program({"x": x, "w": masked})["y"], convolved(x, masked, padding)
    np.testing.assert_array_equal(got == 0, exact == 0, "a masked tap")
    x, blocks[0, 5:] = plain.copy(), 0
    x[:, :5, 1:6, 2:7] = 0
    assert not program({"x": x, "w": blocks})["y"][:, 0, 2:5, 2:5].any(), "channels that a filter skips"

    identity, x = np.zeros_like(w), np.maximum(plain - 1, 0)
    identity[range(channels), range(channels), 1, 1] = 1
    np.testing.assert_array_equal(program({"x": x, "w": identity})["y"], convolved(x, identity, padding))


@pytest.mark.parametrize("padding", [0, 1, 4])
def test_a_gradient_depends_on_its_own_window(gradc, tmp_path, padding):
    numbers = np.random.default_rng(0)
    x, w = (
        numbers.standard_normal((4, 48, 21, 22), np.float32),
        numbers.standard_normal((64, 48, 3, 3), np.float32) / 48,
    )
    plain = numbers.standard_normal(convolved(x, w, [padding] * 2).shape, np.float32)
    nodes = [node("y", "conv2d", "x", "w", padding=padding), node("dx", "grad", "y", "x", "dy")]
    graph = {"inputs": declared({"x": x, "w": w, "dy": plain}), "nodes": nodes, "outputs": ["y", "dx"]}
    program = Program(gradc, tmp_path / "gradient", graph)
    assert "predicated" in call(gradc, "inspect", tmp_path / "gradient.json", "--stage", "winograd").stdout
    back, cut = w.swapaxes(0, 1)[..., ::-1, ::-1], slice(max(padding - 2, 0), min(2 - padding, 0) or None)
    for case, dy in hard_images(plain):
        results = program({"x": x, "w": w, "dy": dy})
        assert_rounded(results["dx"], dy[..., cut, cut], back, [max(2 - padding, 0)] * 2, case)
    assert_rounded(results["y"], x, w, [padding] * 2, "forward")


@pytest.mark.parametrize("result", ["gradient", "indices"])
def test_ties_on_a_flat_background_go_to_the_first(gradc, tmp_path, result):
    numbers = np.random.default_rng(0)
    x, w = np.full((4, 48, 24, 24), 0.3, np.float32), numbers.standard_normal((64, 48, 3, 3), np.float32)
    x[..., 8:13, 9:15] += numbers.standard_normal((4, 48, 5, 6), np.float32) / 10
    nodes = [
        node("y", "conv2d", "x", "w"),
        node(["pooled", "indices"], "max_pool2d_with_indices", "y", 2),
        node("gradient", "grad", "pooled", "x", "pooled"),
    ]
    graph = {"inputs": declared({"x": x, "w": w}), "nodes": nodes, "outputs": [result]}
    got, direct = (Program(gradc, tmp_path / f"o{n}", graph, *o)({"x": x, "w": w}) for n, o in enumerate([[], ["-O0"]]))
    assert "predicated" in call(gradc, "inspect", tmp_path / "o0.json", "--stage", "winograd").stdout
    assert np.abs(got[result] - direct[result]).max() <= 1e-4 * np.abs(direct[result]).max()


def test_threads_that_share_each_kernel_of_a_group_give_the_same_bits(gradc, tmp_path):
    """With twice as many threads as groups of tiles, the groups run one after another."""
    numbers = np.random.default_rng(0)
    data = {"x": numbers.random((1, 96, 28, 28), np.float32), "w": numbers.standard_normal((96, 96, 3, 3), np.float32)}
    data["x"][0, :, 20, 20] = 1e20
    graph = {"inputs": declared({"x": data["x"]}), "parameters": {"w": {"shape": data["w"].shape, "value": 0}}}
    graph |= {"nodes": [node("y", "conv2d", "x", "w", padding=1)], "outputs": ["y"]}
    program = Program(gradc, tmp_path / "m", graph)
    assert "@gradc_parallel_steps(%" in call(gradc, "inspect", tmp_path / "m.json", "--stage", "loops").stdout
    alone = program(data, "--threads", 1)["y"]
    assert_rounded(alone, data["x"], data["w"], [1, 1], "one thread")
    for threads in (2, 8, 13, 64):
        np.testing.assert_array_equal(program(data, "--threads", threads)["y"], alone, threads)
