"""Runs the `gradc` command that the package holds."""

import os
import subprocess
import sys
from pathlib import Path

from gradc.errors import CompileError

PATH = Path(__file__).parent / "bin" / "gradc"


def run(*arguments: str, folder: Path | None = None) -> str:
    """What the command prints. Its notes go to standard error."""
    done = subprocess.run([PATH, *arguments], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode != 0:
        raise CompileError(os.fsdecode(done.stderr).strip() or f"gradc ended with status {done.returncode}")
    if done.stderr:
        print(done.stderr.decode(errors="replace"), end="", file=sys.stderr)
    return os.fsdecode(done.stdout).removesuffix("\n")


def main() -> None:
    os.execv(PATH, ["gradc", *sys.argv[1:]])
