"""Which line of the user's led to a node. PyTorch itself notes only the lines of methods called `forward`."""

import inspect
import linecache
import os
from typing import Any

import torch
from torch import fx

_LIBRARIES = tuple(os.path.dirname(file) + os.sep for file in (torch.__file__, __file__))


def noting_the_caller() -> Any:
    """A context for the nodes of one call into PyTorch."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    return fx.traceback.annotate({"line": (frame.f_code.co_filename, frame.f_lineno)} if frame else {})


def source_of(node: fx.Node) -> str:
    file, line = node.meta.get("custom", {}).get("line", (None, 0))
    return f"{file}:{line}: {linecache.getline(file, line).strip()}" if file else "an unknown line"
