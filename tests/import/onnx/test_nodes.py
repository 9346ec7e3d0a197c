"""A sample of ONNX's node tests, and meanings that those leave out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import node_suite

SAMPLE = """
    affine_grid_3d argmax_keepdims_random_select_last_index attention_3d_gqa_with_past_and_present
    attention_4d_softcap attention_4d_causal_expanded averagepool_2d_ceil averagepool_2d_same_lower
    averagepool_2d_dilations batchnorm_epsilon_training_mode blackmanwindow_symmetric cast_FLOAT_to_BFLOAT16
    center_crop_pad_crop_and_pad clip_default_int8_min col2im_pads constant_pad_negative_axes
    conv_with_strides_and_asymmetric_padding convinteger_with_padding convtranspose_autopad_same
    convtranspose_output_shape cumsum_1d_reverse_exclusive depthtospace_example dequantizelinear_blocked
    dft_inverse dynamicquantizelinear einsum_batch_diagonal eyelike_populate_off_main_diagonal flatten_negative_axis2
    gather_negative_indices gathernd_example_int32_batch_dim1 gemm_all_attributes
    gridsample_reflection_padding group_normalization_epsilon gru_seq_length hardmax_axis_1 if instancenorm_epsilon
    layer_normalization_3d_axis1_epsilon layer_normalization_4d_axis2_expanded loop11 lppool_2d_pads lrn
    lstm_with_peepholes maxpool_with_argmax_2d_precomputed_strides maxunpool_export_without_output_shape
    mod_mixed_sign_int64 nllloss_NCd1d2_with_weight_reduction_sum_ii onehot_negative_indices pow_types_int32_float32
    qlinearconv qlinearmatmul_3D_uint8_float32 range_int32_type_negative_delta reduce_log_sum_exp_empty_set
    reduce_max_empty_set reflect_pad reshape_zero_and_negative_dim resize_downsample_scales_cubic_antialias
    resize_tf_crop_and_resize_extrapolation_value resize_upsample_sizes_nearest_not_larger reversesequence_batch
    rms_normalization_3d_axis1_epsilon rotary_embedding_with_interleaved_rotary_dim scan9_sum
    scatter_elements_with_negative_indices scatternd_max sce_mean_weight_ii_3d_log_prob simple_rnn_batchwise
    slice_neg_steps spacetodepth split_2d_uneven_split_opset18 stft_with_window tensorscatter_circular
    top_k_smallest triu_neg unsqueeze_unsorted_axes wrap_pad
"""
X = np.random.default_rng(0).standard_normal((2, 3, 4), np.float32)


@pytest.mark.parametrize("name", SAMPLE.split())
def test_node(gradc, name):
    assert node_suite.judge(gradc, *node_suite.load(name)) == ("right", "")


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def test_old_opsets_keep_their_meanings(models):
    models.write(
        """(float[2,3,4] x) => (float s, float c, float p, float u, float r, float k) {
            s = Softmax(x)
            c = Clip<min = -0.5>(x)
            p = Pad<pads = [0, 0, 1, 0, -1, 0], value = 7.0>(x)
            t = Slice<starts = [1], ends = [1000], axes = [2]>(x)
            u = Unsqueeze<axes = [0, 4]>(t)
            r = ReduceSum<axes = [1]>(x)
            k = Upsample(x, scales)
        }""",
        opset=9,
        scales=np.float32([1, 1, 1.5]),
    )
    got = models.run(x=X)
    assert_allclose(got["s"], softmax(X, (1, 2)), rtol=1e-5)
    assert_array_equal(got["c"], np.maximum(X, -0.5))
    assert_array_equal(got["p"], np.pad(X[:, :2], [(0, 0), (0, 0), (1, 0)], constant_values=7))
    assert_array_equal(got["u"], X[None, :, :, 1:, None])
    assert_allclose(got["r"], X.sum(1, keepdims=True), atol=1e-6)
    assert_array_equal(got["k"], X[..., [0, 0, 1, 2, 2, 3]])


def test_slices_clamp_as_the_specification_says(models):
    low, high = -(2**63), 2**63 - 1
    cases = {
        (-1, low, -1): [3, 2, 1, 0],
        (high, low, -2): [3, 1],
        (low, low, -1): [0],
        (0, high, high): [0],
        (2, -5, low): [2],
        (3, high, -1): [],
        (3, 1, 1): [],
    }
    bounds = {f"{kind}{i}": np.int64([v]) for i, case in enumerate(cases) for kind, v in zip("abs", case, strict=True)}
    nodes = " ".join(f"y{i} = Slice(x, a{i}, b{i}, axis, s{i})" for i in range(len(cases)))
    outputs = ", ".join(f"float y{i}" for i in range(len(cases)))
    models.write(f"(float[2,3,4] x) => ({outputs}) {{ {nodes} }}", axis=np.int64([-1]), **bounds)
    got = models.run(x=X)
    for i, picks in enumerate(cases.values()):
        assert_array_equal(got[f"y{i}"], X[..., picks])


def test_a_short_sequence_ends_early_in_both_directions(models):
    random = np.random.default_rng(1)
    w, r = random.standard_normal((2, 5, 4), np.float32), random.standard_normal((2, 5, 5), np.float32)
    x, lengths = X.transpose(1, 0, 2), np.int32([3, 2])
    models.write(
        """(float[3,2,4] x, int32[2] lengths) => (float y, float h) {
            y, h = RNN<hidden_size = 5, direction = "bidirectional">(x, w, r, , lengths)
        }""",
        w=w,
        r=r,
    )
    y, h = np.zeros((3, 2, 2, 5)), np.zeros((2, 2, 5))
    for way, sample in np.ndindex(2, 2):
        for step in range(lengths[sample])[:: 1 - 2 * way]:
            y[step, way, sample] = h[way, sample] = np.tanh(w[way] @ x[step, sample] + r[way] @ h[way, sample])
    got = models.run(x=x, lengths=lengths)
    assert_allclose(got["y"], y, atol=1e-5)
    assert_allclose(got["h"], h, atol=1e-5)


def test_corners_align_only_at_a_whole_size(models):
    text = """(float[2,3,4] x) => (float y) {
        y = Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(x, , scales)
    }"""
    models.write(text, scales=np.float32([1, 1, 0.5]))
    assert_array_equal(models.run(x=X)["y"], X[..., [0, 3]])
    models.write(text, scales=np.float32([1, 1, 0.6]))
    assert "needs a whole number of elements" in models.refusal()


def test_an_average_leaves_out_what_lies_past_the_padding(models):
    text = """(float[2,3,4] x) => (float y) {{
        y = AveragePool<kernel_shape = [{}], dilations = [{}], strides = [2], ceil_mode = 1, count_include_pad = 1>(x)
    }}"""
    models.write(text.format(3, 1), opset=19)
    assert_allclose(models.run(x=X)["y"], np.stack([X[..., :3].mean(2), X[..., 2:].mean(2)], 2), atol=1e-6)
    models.write(text.format(2, 2), opset=19)
    assert "runtimes differ" in models.refusal()


def test_meanings_that_the_node_tests_have_corrected(models):
    models.write(
        """(float[1,1,2] x, int8[1,1] q) => (float unpooled, float logs, int8 product) {
            unpooled = MaxUnpool<kernel_shape = [2], strides = [2]>(x, places, shape)
            logs = LogSoftmax(x)
            product = QLinearMatMul(q, one, zero, q, one, zero, one, zero)
        }""",
        places=np.int64([[[0, 4]]]),
        shape=np.int64([1, 1, 5]),
        one=np.float32([1]),
        zero=np.int8([0]),
    )
    got = models.run(x=np.float32([[[1, 21]]]), q=np.int8([[100]]))
    assert_array_equal(got["unpooled"], [[[1, 0, 0, 0, 21]]])
    assert_allclose(got["logs"], [[[-20, -np.exp(-20)]]], rtol=1e-6)
    assert got["product"] == 127


def test_dropout_drops_and_rescales(models):
    models.write(
        "(float[10000] x) => (float y, bool kept) { y, kept = Dropout(x, ratio, on) }",
        ratio=np.array(0.75, np.float32),
        on=np.array(True),
    )
    got = models.run(x=np.ones(10000))
    assert_array_equal(got["y"], 4.0 * got["kept"])
    assert got["kept"].mean() == pytest.approx(0.25, abs=0.02)


def test_meanings_that_newer_opsets_change(models):
    text = """(float[2,3,4] x) => (float window) { window = HammingWindow(size) }"""
    for opset, alpha in [(28, 25 / 46), (29, 0.54)]:
        models.write(text, opset, size=np.array(8))
        assert_allclose(models.run()["window"], alpha - (1 - alpha) * np.cos(np.arange(8) * np.pi / 4), rtol=1e-5)
    models.write(
        """(float[2,3,4] x) => (float product, float normal, float blocks, float means, float rest, float gated) {
            product = Gemm<transA = 1>(x, w)
            normal = MeanVarianceNormalization<axes = [2], epsilon = 0.5>(x)
            image = Reshape(x, shape)
            blocks = SpaceToDepth<blocksize = 2, mode = "CRD">(image)
            means = ScatterND<reduction = "mean">(w, places, w)
            rest = Mod(even, divisor)
            gated = SwiGLU<alpha = 2.0>(x, x)
        }""",
        opset=29,
        w=(w := X[0]),
        shape=np.int64([1, 6, 2, 2]),
        places=np.int32([[0], [0], [-1]]),
        even=np.float32([4, -0.0, 3]),
        divisor=np.float32([-2, 2, -2]),
    )
    got = models.run(x=X)
    assert_allclose(got["product"], X.transpose(0, 2, 1) @ w, atol=1e-6)
    assert_allclose(got["normal"], (X - X.mean(2, keepdims=True)) / (X.std(2, keepdims=True) + 0.5), atol=1e-6)
    assert_array_equal(got["blocks"], X.reshape(1, 24, 1, 1))
    assert_allclose(got["means"], [(2 * w[0] + w[1]) / 3, w[1], w[2]], rtol=1e-6)
    assert got["rest"].tobytes() == np.float32([-0.0, 0, -1]).tobytes()
    assert_allclose(got["gated"], X * X / (1 + np.exp(-2 * X)), rtol=1e-5)


def test_attention_caps_before_it_masks_and_keeps_to_its_window(models):
    models.write(
        """(float[1,2,3,4] x, int64[1] valid) => (float y) {
            y = Attention<softcap = 1.0, is_causal = 1, left_window_size = 0>(x, x, x, , , , valid)
        }""",
        opset=25,
    )
    # The three queries end at the second key, so each sees only the key before it, and the first sees none.
    got = models.run(x=X[None], valid=np.int64([2]))["y"][0]
    assert_allclose(got, np.pad(X[:, :2], [(0, 0), (1, 0), (0, 0)]), rtol=1e-6)
