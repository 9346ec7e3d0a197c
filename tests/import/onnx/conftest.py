import numpy as np
import onnx
import onnx.parser
import pytest
from support.commands import call, refusal


class Models:
    """Writes m.onnx from ONNX's text form, and runs gradc on it."""

    def __init__(self, gradc):
        self.gradc = gradc

    def parse(self, text, opset=18, **initializers):
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]> m {text}')
        model.graph.initializer.extend(onnx.numpy_helper.from_array(v, name) for name, v in initializers.items())
        return model

    def write(self, text, opset=18, **initializers):
        model = self.parse(text, opset, **initializers)
        onnx.save(model, "m.onnx")
        return model

    def run(self, *options, path="m.onnx", **inputs):
        np.savez("in.npz", **inputs)
        call(self.gradc, "run", path, *["in.npz"] * bool(inputs), "--out", "out.npz", *options)
        with np.load("out.npz") as results:
            return dict(results)

    def refusal(self, *options, path="m.onnx"):
        return refusal(self.gradc, "inspect", path, "--stage", "graph", *options)


@pytest.fixture
def models(gradc, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Models(gradc)
