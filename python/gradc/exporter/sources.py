"""Which line of the user's led to a node or an error. PyTorch notes only the lines of methods called `forward`."""

import inspect
import linecache
import os
import re
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import torch
from torch import fx

from gradc import errors
from gradc.errors import ExportError

Line = tuple[str, int] | None

_LIBRARIES = tuple(os.path.dirname(file) + os.sep for file in (torch.__file__, errors.__file__))
# PyTorch's names for numbers that it cannot know are u0, u1 and, for floats, zuf0.
_SIGNS_OF_UNKNOWN_DATA = re.compile(
    r"DataDependent|DynamicOutputShape|data.dependent|(?<!')\b(u|zuf)\d+\b|Sym(Int|Float|Bool)'"
    r"|\.numpy\(\)|data pointer|data is not allocated"
)

DEPENDS_ON_DATA = (
    "Control flow, sizes and Python numbers cannot depend on the data. Keep the value a tensor: choose with "
    "torch.where, and multiply by a mask in place of indexing with it."
)


def _first_of_the_users(frames: Iterable[tuple[FrameType, int]]) -> Line:
    for frame, number in frames:
        file = frame.f_code.co_filename
        # The tracer wraps the module in a lambda that it makes from a string, in no module.
        module = frame.f_globals.get("__name__")
        is_glue = module in ("contextlib", "functools", "copy") or (file == "<string>" and not module)
        if not is_glue and not file.startswith(_LIBRARIES):
            return file, number
    return None


def caller() -> Line:
    return _first_of_the_users(traceback.walk_stack(inspect.currentframe()))


def noting(line: Line) -> Any:
    """A context for the nodes of one call into PyTorch."""
    return fx.traceback.annotate({"line": line})


def line_of(node: fx.Node) -> Line:
    line: Line = node.meta.get("custom", {}).get("line")
    return line


def line_reading(node: fx.Node) -> Line:
    """The first that uses its value."""
    return next(filter(None, (line_of(user) or line_reading(user) for user in node.users)), None)


def cite(line: Line) -> str:
    return f"{line[0]}:{line[1]}: {linecache.getline(*line).strip()}" if line else "an unknown line"


def source_of(node: fx.Node) -> str:
    return cite(line_of(node))


def _line_of_error(error: Exception) -> Line:
    return _first_of_the_users(reversed(list(traceback.walk_tb(error.__traceback__))))


def source_of_error(error: Exception) -> str:
    return cite(_line_of_error(error) or caller())


def refusal(what: str, line: Line, instead: str) -> ExportError:
    return ExportError(f"{what}, at {cite(line or caller())}\n{instead}")


def depends_on_data(error: Exception) -> bool:
    return bool(_SIGNS_OF_UNKNOWN_DATA.search(_summary(error)))


def _summary(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip()}".splitlines()[0]


def explain(error: Exception) -> ExportError:
    """`error` in the user's terms, at the last line of theirs that it passed."""
    if isinstance(error, ExportError):
        return error
    unknown = depends_on_data(error)
    cause = DEPENDS_ON_DATA if unknown else _summary(error)
    explained = ExportError(f"torch.export cannot trace {source_of_error(error)}\n{cause}")
    # An error from PyTorch's own passes, which no line of the user's raised, has a graph in its text.
    explained.__cause__ = error if _line_of_error(error) and not unknown else None
    return explained


@contextmanager
def explaining() -> Iterator[None]:
    try:
        yield
    except ExportError:
        raise
    except Exception as error:
        explained = explain(error)
        raise explained from explained.__cause__
