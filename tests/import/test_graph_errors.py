"""Each fault in a graph file gives exit status 1 and a message that names the file, the place and the cause."""

import json

import numpy as np
import pytest
from support.recipe import Program
from support.runner import Runner

INPUTS = {
    "x": {"shape": [2, 3]},
    "row": {"shape": [3]},
    "image": {"shape": [1, 2, 3, 3]},
    "ids": {"shape": [2], "dtype": "int64"},
}
W = {"w": {"shape": [3], "value": 1}}
FIT = "fc = nn.Linear(x, in_features=3, out_features=1); y = sum(fc)"


def graph(program="y = relu(x)", **keys):
    return {"inputs": INPUTS, "nodes": Program(program, INPUTS).nodes, "outputs": ["y"], **keys}


def node(**keys):
    return graph(nodes=[{"name": "y", "op": "relu", "args": ["x"], **keys}])


def wired(**reads):
    return graph(nodes=[{"name": name, "op": "relu", "args": [read]} for name, read in reads.items()])


def state(**keys):
    return graph(parameters={"w": {"shape": [3], **keys}})


def fit(name="SGD", **keys):
    return graph(FIT, loss="y", optimizer={"name": name, **keys})


TEXT = [
    (b"", "the file is empty"),
    (b'{"nodes": [}', "not valid JSON: parse error at line 1, column 12"),
    (b'{"nodes": [],\n}', "remove the comma before it"),
    (b"// mine\n{}", "JSON has no comments"),
    (b"{'nodes': []}", "JSON needs straight double quotes"),
    (b'{"a": NaN}', '"nan", "inf" and "-inf" as strings'),
    (b'{"a": True}', "true and false in lower case"),
    (b'{"a": 1e999}', "not valid JSON: number overflow"),
    (b'{"name": "caf\xe9"}', "UTF-8"),
    ("{}".encode("utf-16"), "save it as UTF-8"),
    (b'{"inputs": {"x": {},\r\n  "x": {}}}', "line 2, column 5: the key 'x' stands twice"),
    (b"[" * 100_000, "limit of 64 levels"),
    (json.dumps("a" * 5000).encode(), "limit of 4096 bytes"),
    (json.dumps(dict.fromkeys(range(20_001))).encode(), "limit of 20000 keys"),
    (b"[]", "a graph file must be an object, but is []"),
    (b"{}", "the graph computes nothing"),
]

STRUCTURE = [
    (graph(version=2), "'version' must be 1, but is 2"),
    (graph(ouputs=[]), "there is no key 'ouputs'; did you mean 'outputs'?"),
    (graph(name="a-b"), "must be a C identifier"),
    (graph(dims={"n": -1}), "the dim 'n' must be from 0 to 2^40"),
    (graph(dims={"n": 2.5}), "'n' must be an integer, but is 2.5"),
    (graph(dims={"batch": 1}, inputs={"x": {"shape": ["bacth"]}}), "no dim 'bacth'; did you mean 'batch'?"),
    (graph(inputs=[]), "'inputs' must be an object"),
    (graph(inputs={"x": {}}), "input 'x': 'shape' is missing"),
    (graph(inputs={"x": {"shape": [-1]}}), "input 'x': the shape [-1] has a negative size"),
    (graph(inputs={"x": {"shape": [2**30, 2**30]}}), "past the limit of 2^40 elements"),
    (graph(inputs={"x": {"shape": [2**63]}}), "must be below 2^63"),
    (graph(inputs={"x": {"shape": [1] * 33}}), "the limit is 32"),
    (graph(inputs={"x": {"shape": [], "dtype": "flaot32"}}), "did you mean 'float32'?"),
    (graph(inputs={"x\n": {"shape": []}}), "control characters, but one follows 'x'"),
    (graph(outputs=["z"]), "outputs: there is no value 'z'"),
    (graph(outputs=["y", "y"]), "'y' is an output twice"),
    (state(), "the parameter 'w' needs a 'value', an 'init', or an entry in the 'weights' file"),
    (state(value=1, init="zeros"), "a 'value' or an 'init', not both"),
    (state(value=[1, 2]), "'value' is float32[2], but 'shape' asks for float32[3]"),
    (state(value=[1, [2], 3]), "ragged"),
    (state(value=1, dtype="int64"), "only floats can be trained"),
    (state(init="xavier_unifrom"), "did you mean 'xavier_uniform_'?"),
    (state(init="xavier_uniform"), "float32[3]"),
    (state(init={"name": "uniform_", "a": 2}), "from 2 to 1"),
    (state(init={"name": "normal_", "std": -1}), "std must not be negative"),
    (state(init={"name": "trunc_normal_", "a": 3}), "a not above b"),
    (graph(buffers={"w": {"shape": [], "value": 1, "requires_grad": True}}), "a buffer is not trained"),
    (graph(buffers={"x": {"shape": [], "value": 1}}), "the name 'x' is defined twice"),
    (graph(weights="absent.safetensors"), "weights: absent.safetensors"),
    (graph(parameters=W, updates={"w": "row"}), "only a buffer can be updated"),
    (graph(buffers=W, updates={"w": "y"}), "'w' is float32[3] and 'y' is float32[2, 3]"),
    (graph(nodes=[3]), "must be an object, but is 3"),
    (node(kwarg={}), "'nodes'[0]: there is no key 'kwarg'; did you mean 'kwargs'?"),
    (node(name=[]), "'name' must be a name, or a list of names"),
    (node(name=["a", "b"]), "there are 1, but it has 2"),
    (node(op=None), "'op' must be a string"),
    (node(op="optim.SGD"), "there is no op 'optim.SGD'"),
    (node(args="x"), "'args' must be a list"),
    (node(args=["y"]), "node 'y' (relu): it is in a cycle of 1 node: it reads 'y';"),
    (wired(y="b", a="x", b="c", c="y"), "cycle of 3 nodes: it reads 'b', which reads 'c', which reads 'y';"),
    (wired(y="0", **{str(i): str(i + 1) for i in range(99)}, **{"99": "y"}), "which reads '...', which reads 'y';"),
    (wired(y="b", a="x", b="a"), "node 'y' (relu): 'b' is used before its node, 'nodes'[2];"),
    (graph(nodes=wired(y="x", a="x")["nodes"] * 2), "'y' is defined twice, by 'nodes'[0] and by 'nodes'[2]"),
    (graph("y = nn.PReLU(x); y = nn.PReLU(x)"), "'y' is defined twice, by 'nodes'[0] and by 'nodes'[1]"),
    (node(requires_grad=False), "for modules with state"),
    (node(op="nn.PReLU", init={"wieght": "ones"}), "did you mean 'weight'?"),
]

TRAINING = [
    (graph(loss="y"), "the loss must be a float scalar, but 'y' is float32[2, 3]"),
    (graph(wrt=["x"]), "wrt needs a loss"),
    (graph(FIT, loss="y", wrt=["ids"]), "wrt needs a float value"),
    (graph(FIT, loss="y", wrt=["x", "x"]), "wrt names 'x' twice"),
    (graph("y = sum(x)", loss="y", optimizer={"name": "SGD"}), "no parameter to train"),
    (graph("y = sum(detach(w))", parameters=W, loss="y", optimizer={"name": "SGD"}), "depends on no trained parameter"),
    (graph("y = nn.BatchNorm1d(unsqueeze(row, 0), num_features=3); z = sum(y)", loss="z"), "node 'y'"),
    (fit("adam"), "there is no optimizer 'adam'; did you mean 'Adam'?"),
    (fit(momentun=1), "did you mean 'momentum'?"),
    (fit(shedule={}), "did you mean 'schedule'?"),
    (fit(lr=-1), "optimizer: lr must be finite and not negative, but is -1"),
    (fit(lr=None), "lr must be a number, but is null"),
    (fit(nesterov=True), "nesterov needs a momentum"),
    (fit("Adam", betas=[0.9, 1]), "betas must be two numbers"),
    (fit(clip_grad_norm=0), "clipping needs a positive max_norm"),
    (fit(schedule={"name": "StepLR"}), "schedule: the argument 'step_size' is missing"),
    (fit(param_groups=[{}]), "'params' is missing"),
    (fit(param_groups=[{"params": ["x"]}]), "a group holds parameters"),
    (fit(param_groups=[{"params": ["fc", "fc.bias"]}]), "'fc.bias' is in a group already"),
]

CALLS = [
    ("relu()", "the argument 'input' is missing from relu(input: Tensor"),
    ("relu(x, False, 1)", "3 arguments are too many"),
    ("relu(x, input=x)", "the argument 'input' is given twice"),
    ("relu(None)", "input must be the name of a value, or a number, but is null"),
    ("relu(x, inplace=1)", "inplace must be true or false, but is 1"),
    ("elu(x, alpha=x)", 'alpha must be a number, but is "x"'),
    ("max(x, rwo)", "did you mean 'row'?"),
    ("cat([x, None])", "tensors[1] must be the name of a value"),
    ("conv2d(image, image, padding='smae')", "did you mean 'same'?"),
    ("add_(x, 1)", "cannot be overwritten in place"),
    ("add_(2, 1)", "needs a tensor as its first argument"),
    ("add_(ids * 2, 0.5)", "cannot write float32[2] in place"),
    ("nn.linear(x)", "did you mean 'nn.Linear'?"),
    ("nn.Linear(x, in_features=61, out_features=1)", "input 'x' is float32[2, 3], but in_features is 61"),
    ("nn.Conv2d(image, in_channels=2, out_channels=3, kernel_size=1, groups=2)", "groups is 2, but must divide"),
    ("nn.ConvTranspose2d(image, 2, 2, 1, padding_mode='reflect')", "padding_mode must be 'zeros'"),
    ("nn.Conv2d(image, 2, 2, 1, 2, 'same', padding_mode='reflect')", "needs a stride of 1"),
    ("nn.Embedding(ids, num_embeddings=0, embedding_dim=1, padding_idx=0)", "padding_idx"),
    ("nn.MultiheadAttention(x, x, x, embed_dim=3, num_heads=2)", "num_heads, 2, must divide embed_dim, 3"),
    ("scaled_dot_product_attention(x, t(x), x)", "they must be [..., L, E]"),
    ("scaled_dot_product_attention(x, x, x, ids)", "attn_mask must be bool or float"),
    ("scaled_dot_product_attention(x, x, x, x, is_causal=True)", "attn_mask or is_causal, not both"),
    ("dropout(x, 1.5)", "p must be from 0 to 1, but is 1.5"),
    ("rand([2], dtype=int64)", "these random numbers are floats"),
    ("randint(3, 3, [2])", "low must be below high"),
    ("randint(300, [2], dtype=uint8)", "uint8 cannot hold every whole number from 0 up to 300"),
    ("normal(0.0, 1.0)", "need a size"),
    ("rrelu(x, 0.5, 0.1)", "lower must not be above upper"),
    ("huber_loss(x, x, delta=0)", "delta must be positive"),
    ("smooth_l1_loss(x, x, beta=-1)", "beta must not be negative"),
    ("binary_cross_entropy(row, row, x)", "the weight is float32[2, 3], which does not spread"),
    ("gaussian_nll_loss(row, row, x)", "var is float32[2, 3]"),
    ("multi_margin_loss(row, ids)", "one class for each row"),
    ("triplet_margin_loss(x, x, x, margin=0)", "margin must be positive"),
]


def refusal(gradc, folder, file, *flags):
    done = Runner(gradc, folder).command("inspect", file, "--stage", "graph", *flags)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("case.json: error: ")
    return done.stderr


@pytest.mark.parametrize(("file", "cause"), [pytest.param(*case, id=case[1]) for case in TEXT + STRUCTURE + TRAINING])
def test_bad_file(gradc, tmp_path, file, cause):
    assert cause in refusal(gradc, tmp_path, file)


@pytest.mark.parametrize(("call", "cause"), CALLS)
def test_bad_call(gradc, tmp_path, call, cause):
    message = refusal(gradc, tmp_path, graph(f"y = {call}"))
    assert f"node 'y' ({call.partition('(')[0]}): " in message
    assert cause in message


def test_unknown_dim(gradc, tmp_path):
    assert "did you mean 'batch'?" in refusal(gradc, tmp_path, graph(dims={"batch": 1}), "--dim", "bach=2")


@pytest.mark.parametrize(
    "program",
    [
        "a = x * 2; b = t(a); c = relu_(a)",
        "b = x * 2; a = t(b); c = relu_(a)",
        "a = x * 2; first = add_(a, 1); b = t(first); c = relu_(a)",
        "a = x * 2; first = add_(a, 1); b = t(a); other = neg_(x * 3); c = relu_(a)",
    ],
)
def test_view_of_overwritten_memory(gradc, tmp_path, program):
    message = refusal(gradc, tmp_path, graph(f"{program}; y = b + 1"))
    assert "'b' shares memory with what node 'c' overwrote in place" in message


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"fc.wieght": np.ones((1, 3))}, "is no parameter or buffer; did you mean 'fc.weight'?"),
        ({"fc.weight": np.ones((3, 1))}, "'fc.weight' is float64[3, 1] in the file, but float32[1, 3] in the graph"),
    ],
)
def test_weights_that_do_not_fit(gradc, tmp_path, arrays, cause):
    np.savez(tmp_path / "weights.npz", **arrays)
    assert cause in refusal(gradc, tmp_path, graph(FIT, weights="weights.npz"))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("binary_cross_entropy(row, sigmoid(row))", "input is out of the range 0 to 1"),
        ("gaussian_nll_loss(row, row, row)", "var is negative"),
        ("multi_margin_loss(expand(row, [2, 3]), ids)", "range"),
        ("multinomial(row, 1)", "a weight is negative"),
        ("bernoulli(row)", "a probability is out of the range"),
        ("normal(0.0, row)", "std is negative"),
    ],
)
def test_bad_data(gradc, tmp_path, call, cause):
    done = Runner(gradc, tmp_path).attempt(graph(f"y = {call}"), {"row": [0.5, -1, 1], "ids": [0, 3]})
    assert done.returncode == 1
    assert "node 'y'" in done.stderr
    assert cause in done.stderr
