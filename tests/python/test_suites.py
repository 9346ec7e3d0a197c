"""Whole architectures and PyTorch's own samples. `--full` runs those that take long or need other packages."""

import architectures
import pytest
import torch

import gradc

full = pytest.mark.skipif("not config.getoption('--full')", reason="needs --full")


@pytest.mark.parametrize("make", architectures.QUICK + [pytest.param(f, marks=full) for f in architectures.OTHERS])
def test_three_training_steps_agree(make):
    torch.manual_seed(0)
    case = make()
    optimizer = torch.optim.SGD(case["module"].parameters(), lr=0.002, momentum=0.9, weight_decay=0.01)
    assert gradc.verify(**case, optimizer=optimizer)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_some_of_pytorchs_samples(target, request):
    import samples

    if target == "cuda":
        request.getfixturevalue("driver")
    names = "add conv2d cross_entropy embedding index_put interpolate.bilinear max.reduction_with_dim var"
    counts = samples.run([*names.split(), "nn.BatchNorm2d", "nn.GRUCell", "nn.ReflectionPad1d"], most=2, target=target)
    assert counts == {("op_db", "right"): 16, ("module_db", "right"): 6}


def relative_error(got, want):
    return float((got - want).norm() / want.norm())


@full
@torch.no_grad()
def test_pretrained_resnet18():
    import timm

    torch.manual_seed(0)
    module, x = timm.create_model("resnet18.a1_in1k", pretrained=True).eval(), torch.randn(1, 3, 224, 224)
    assert relative_error(gradc.export(module, (x,)).compile().forward(x), module(x)) < 1e-4


@full
@torch.no_grad()
def test_pretrained_distilgpt2():
    import transformers

    module = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    text = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")(
        "A compiler turns a graph into", return_tensors="pt"
    )
    got, want = gradc.export(module, kwargs=text).compile().forward(**text), module(**text)
    assert relative_error(got.logits, want.logits) < 1e-4
    assert relative_error(got.past_key_values.layers[-1].keys, want.past_key_values.layers[-1].keys) < 1e-4
