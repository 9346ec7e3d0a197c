"""How the package writes a user's file: only over an earlier result of its kind, and whole or not at all."""

import contextlib
import os
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from safetensors import SafetensorError, safe_open


def metadata_of(path: Path) -> dict[str, str]:
    """That of a safetensors file. Any other file has none."""
    try:
        with safe_open(path, "numpy") as file:
            return dict(file.metadata() or {})
    except SafetensorError:
        return {}


def check_replaceable(path: Path, is_earlier_result: Callable[[Path], bool], otherwise: str) -> None:
    """`otherwise` says what is wrong with any other file that holds something, as in "is no graph file"."""
    if not path.exists():
        return
    if not path.is_file() or (path.stat().st_size > 0 and not is_earlier_result(path)):
        raise FileExistsError(f"{path}: this would replace a file that {otherwise}; choose another name, or remove it")
    if not os.access(path, os.W_OK):
        raise PermissionError(f"{path}: cannot write: the file is read-only")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a file to fill, which then takes the place and the permissions of the file that `path` leads to."""
    target = Path(os.path.realpath(path))
    if target.is_symlink() or not target.parent.is_dir():
        raise FileNotFoundError(f"{path}: cannot write: it leads to no folder")
    temporary = target.with_name(f"{target.name}.{uuid.uuid4().hex[:8]}.tmp")
    temporary.touch(exist_ok=False)
    try:
        mode = (target if target.exists() else temporary).stat().st_mode
        temporary.chmod(0o600)
        yield temporary
        _sync(temporary)
        temporary.chmod(mode)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
    # Not every file system can sync a folder.
    with contextlib.suppress(OSError):
        _sync(target.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
