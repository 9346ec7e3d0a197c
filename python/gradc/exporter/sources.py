"""Which line of the user's led to a node. PyTorch itself notes only the lines of methods called `forward`."""

import inspect
import linecache
import os
import traceback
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


def _cite(file: str | None, line: int | None) -> str:
    return f"{file}:{line}: {linecache.getline(file, line).strip()}" if file and line else "an unknown line"


def source_of(node: fx.Node) -> str:
    return _cite(*node.meta.get("custom", {}).get("line", (None, None)))


def source_of_error(error: Exception) -> str:
    frames = [(each.filename, each.lineno) for each in traceback.extract_tb(error.__traceback__)]
    return _cite(*next((each for each in reversed(frames) if not each[0].startswith(_LIBRARIES)), (None, None)))
