"""`check --against`."""

import os

import pytest
from support.commands import IRIS, call, refusal, result, write_graph
from support.recipe import Program


def graph(path, program, shape, **keys):
    inputs = {"x": {"shape": shape}}
    return write_graph(path / "g.json", inputs=inputs, nodes=Program(program, inputs).nodes, **keys)


def messages(*command, **options):
    return {case["name"].split()[0]: case["messages"] for case in result(*command, **options)["cases"]}


@pytest.mark.parametrize("build", ["O0", "float64", "x86-64,O0", "cuda"])
def test_builds_that_agree(gradc, flowers, simulator, build):
    found = messages(gradc, "check", IRIS, flowers / "rows.npz", "--against", build, env=os.environ | simulator)
    assert found == {"forward": [], "gradients": []}


def test_steps_of_training(gradc, flowers):
    command = gradc, "check", IRIS, flowers / "rows.npz", "--against", "float64", "--entry", "train_step", "--steps", 5
    assert messages(*command) == {"train_step": []}
    first = messages(*command, "--rtol", 0, "--atol", 0, status=1)["train_step"][0]
    assert first.startswith("they first part at node 'fc1' (nn.Linear), in 'fc1' at step 1: ")


def test_the_first_node_at_which_they_part(gradc, tmp_path):
    """Adding a million is within float32's tolerance, and taking it away again shows what was lost."""
    program = "a = tanh(x); high = a + 1e6; back = high - 1e6; y = sin(back)"
    (first, output) = messages(
        gradc, "check", graph(tmp_path, program, [100], outputs="y"), "--against", "float64", status=1
    )["forward"]
    assert first.startswith("they first part at node 'back' (sub), in 'back': ")
    assert "of 100 elements differ; the worst, at [" in first
    assert output.startswith("'y': ")


def test_a_parting_in_the_backward_pass(gradc, tmp_path):
    """The square of 1e-30 is zero in float32, where the loss is still right but its slope is infinite."""
    source = graph(tmp_path, "a = square(x); b = sqrt(a); loss = sum(b + 1)", [2], loss="loss", wrt="x")
    found = messages(gradc, "check", source, "x=[1, 1e-30]", "--against", "float64", status=1)
    assert found["gradients"][0].startswith("they first part in the gradient of node 'a' (square), in 'a.grad': ")
    assert "at [1], is inf but should be " in found["gradients"][0]


def test_another_precision_is_held_to_its_own_tolerance(gradc, simulator, tmp_path):
    source = graph(tmp_path, "a = tanh(x); y = matmul(a, a)", [128, 128], outputs="y")
    command = gradc, "check", source, "--target", "cuda", "--precision", "bf16", "--against", "cpu,float32"
    assert messages(*command, env=os.environ | simulator) == {"forward": []}
    found = messages(*command, "--rtol", 1e-4, "--atol", 1e-4, env=os.environ | simulator, status=1)
    assert found["forward"][0].startswith("they first part at node 'y' (matmul)")


def test_refusals(gradc):
    assert "gives the same build" in refusal(gradc, "check", IRIS, "--against", "cpu", status=2)
    assert "O0" in refusal(gradc, "check", IRIS, "--against", "unoptimised", status=2)
    assert "absent.npy: cannot read" in call(gradc, "check", IRIS, "x=absent.npy", "--against", "O0", status=1).stdout
