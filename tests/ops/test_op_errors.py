"""An op refuses arguments that do not fit, when it is compiled or, for the values of indices, when it is run."""

import pytest
from support.recipe import Case, given, normal
from support.runner import Runner

INPUTS = {
    "x": normal(2, 3),
    "row": normal(3),
    "image": normal(1, 2, 3, 3),
    "ids": given([0, 3], "int64"),
    "mask": given([True, False], "bool"),
}

FAULTS = [
    ("x + ids", "float32[2, 3] and int64[2] do not broadcast together: the sizes 3 and 2 differ"),
    ("add(ids, ids, alpha=0.5)", "must be whole"),
    ("mask - mask", "bool[2] must be converted to numbers"),
    ("pow(ids, -1)", "no negative powers"),
    ("remainder(ids, ids)", "divided by zero"),
    ("bitwise_and(x, 1)", "bit ops need integers or bools, but got float32[2, 3]"),
    ("where(x, x, 0)", "the condition is float32[2, 3], but it must be bool"),
    ("clamp(x)", "at least one of min and max"),
    ("arange(0, 5, -1)", "do not lead from"),
    ("arange(1e300)", "past the limit"),
    ("arange(sum(x))", "must be numbers"),
    ("reshape(x, [4, -1])", "the sizes [4, -1] do not fit float32[2, 3]"),
    ("reshape(x, [-1, -1])", "only one may be -1"),
    ("expand(x, [2, 4])", "float32[2, 3] does not broadcast to [2, 4]"),
    ("permute(x, [0, -2])", "name one dimension of float32[2, 3] twice"),
    ("select(x, 1, 3)", "index 3 is out of range for dim 1 of float32[2, 3]"),
    ("narrow(x, 1, 2, 2)", "out of range for dim 1"),
    ("split(x, [1, 1], 1)", "the sizes [1, 1] must add up to dim 1"),
    ("unbind(zeros([100000]))", "the number of pieces is 100000"),
    ("cat([x, image])", "float32[2, 3] and float32[1, 2, 3, 3] may differ only along dim 0"),
    ("stack([])", "at least one tensor"),
    ("pad(x, [3, 0], mode='reflect')", "padding of 3 is too much for dim 1"),
    ("pad(x, [1])", "must hold a pair"),
    ("index_select(x, 1, ids)", "an index is out of range: it must be from 0 to 2"),
    ("index_add(x, 1, ids, narrow(x, 1, 0, 2))", "an index is out of range"),
    ("gather(x, 0, x)", "must be int64 or int32"),
    ("index(x, [mask])", "a size that depends on its values"),
    ("one_hot(ids)", "num_classes must be given"),
    ("one_hot(ids, 3)", "a class is out of range"),
    ("sum(x, 2)", "dim 2 is out of range for float32[2, 3]: it must be from -2 to 1"),
    ("mean(ids)", "must have a float dtype"),
    ("amax(narrow(x, 0, 0, 0))", "no largest or smallest element"),
    ("topk(x, 4)", "k is 4, but it must be at most 3"),
    ("matmul(x, double(row))", "float32[2, 3] and float64[3] must have the same dtype"),
    ("linear(x, t(x))", "input is float32[2, 3], but the weight float32[3, 2] takes 2 features"),
    ("einsum('ij,ji', x, x)", "the sizes 3 and 2 differ"),
    ("einsum('ij->k', x)", "'k' must stand once in the result"),
    ("einsum('i', x)", "'i' in the equation does not fit float32[2, 3]"),
    ("conv2d(image, reshape(image, [2, 1, 3, 3]))", "with 2 channels, but the weight takes 1"),
    ("conv2d(image, image, dilation=2)", "too small for a kernel of [3, 3]"),
    ("conv2d(image, image, stride=0)", "stride is 0, but it must be at least 1"),
    ("conv2d(image, image, stride=2, padding='same')", "needs a stride of 1"),
    ("max_pool2d(image, 2, padding=2)", "at most half of kernel_size"),
    ("interpolate(image)", "just one of size and scale_factor"),
    ("layer_norm(x, [2])", "must end in normalized_shape"),
    ("group_norm(image, 3)", "the 2 channels of float32[1, 2, 3, 3] do not divide into 3 groups"),
    ("batch_norm(image, row, row)", "with 2 channels, but running_mean is float32[3]"),
    ("batch_norm(unsqueeze(row, 0), None, None, training=True)", "more than one value for each channel"),
    ("cross_entropy(t(x), ids)", "target must have the shape [3], but it is int64[2]"),
    ("nll_loss(x, ids)", "a target is out of range: it must be from 0 to 2"),
    ("grad(sum(x), ids)", "only a float tensor has a gradient"),
]


@pytest.mark.parametrize(("call", "cause"), FAULTS)
def test_refusal(gradc, tmp_path, call, cause):
    case = Case("fault", f"y = {call}", **INPUTS)
    needed = {name: values for name, values in case.inputs.items() if repr(name) in str(case.graph["nodes"])}
    done = Runner(gradc, tmp_path).attempt(case.graph, needed)
    assert done.returncode == 1
    assert "node 'y'" in done.stderr
    assert cause in done.stderr
