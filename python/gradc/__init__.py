"""Compiles PyTorch modules, ONNX files and graph files, with their gradients and optimizers, ahead of time."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gradc._native import CheckError
from gradc.errors import CompileError, ExportError
from gradc.graph import Graph, load
from gradc.model import Model

if TYPE_CHECKING:
    from gradc.exporter import export
    from gradc.golden import record
    from gradc.verification import verify

__all__ = ["CheckError", "CompileError", "ExportError", "Graph", "Model", "export", "load", "record", "verify"]

_NEEDS_PYTORCH = {"export": "gradc.exporter", "record": "gradc.golden", "verify": "gradc.verification"}


def __getattr__(name: str) -> Any:
    if name not in _NEEDS_PYTORCH:
        raise AttributeError(f"module 'gradc' has no attribute '{name}'")
    return getattr(import_module(_NEEDS_PYTORCH[name]), name)
