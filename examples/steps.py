"""What the training examples share. They show each command as they run it, so that you can repeat it by hand."""

import argparse
import json
import shlex
import struct
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("gradc", help="the gradc command")
    parser.add_argument("folder", type=Path, help="where the data, the program and its weights go")
    return parser


def run(*command: object, capture: bool = False) -> str:
    words = [str(word) for word in command]
    print("\n$", shlex.join(words), flush=True)
    done = subprocess.run(words, stdout=subprocess.PIPE if capture else None, text=True)
    if done.returncode:
        sys.exit(done.returncode)
    return done.stdout or ""


def npy(dtype: str, shape: tuple[int, ...], values: bytes) -> bytes:
    """What `numpy.save` would write."""
    header = repr({"descr": dtype, "fortran_order": False, "shape": shape}).ljust(117).encode() + b"\n"
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + values


def report_accuracy(program: str, weights: Path, x: Path, labels: Sequence[int]) -> None:
    output = run(program, "run", f"x={x}", "--weights", weights, "--json", capture=True)
    guesses = [row.index(max(row)) for row in json.loads(output)["logits"]]
    right = sum(guess == label for guess, label in zip(guesses, labels, strict=True))
    print(f"\nheld-out accuracy: {right / len(labels):.1%} ({right} of {len(labels)})")
