"""Runs each fuzzer in turn, and lists what they find. `make fuzz` builds them first.

PYTHONPATH=tests build/venv/bin/python tests/fuzz/run.py [--seconds N] [READER...]
"""

import argparse
import os
import re
import resource
import subprocess
import sys
import time
from pathlib import Path

from fuzz import seeds

BUILD = Path(__file__).parents[2] / "build"
LONGEST_INPUT = 16384

# For each reader, the program that has it and the files that it starts from.
READERS = {
    "npy": ("arrays", seeds.npy),
    "npz": ("arrays", seeds.npz),
    "safetensors": ("arrays", seeds.safetensors_file),
    "load": ("library", seeds.safetensors_file),
    "literal": ("arrays", seeds.literal),
    "golden": ("arrays", seeds.golden),
    "graph": ("graphs", seeds.graph),
    "onnx": ("graphs", seeds.onnx),
    "mlir": ("graphs", seeds.mlir),
}


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def fuzz(reader, seconds):
    """Returns the files that it found fault with. The corpus stays, for the next run to go on from."""
    program, make_seeds = READERS[reader]
    folder = BUILD / "fuzz" / reader
    if not (folder / "corpus").exists():
        (folder / "corpus").mkdir(parents=True)
        for index, data in enumerate(make_seeds(BUILD / "bin/gradc")):
            if len(data) <= LONGEST_INPUT:
                (folder / f"corpus/seed{index}").write_bytes(data)
    (folder / "found").mkdir(exist_ok=True)
    # In a process of its own, a finding does not end the run.
    options = "-fork=1 -ignore_crashes=1 -keep_seed=1 -timeout=30 -rss_limit_mb=4096"
    command = [BUILD / f"bin/gradc_fuzz_{program}", f"--reader={reader}", *options.split(), "corpus"]
    command += ["-artifact_prefix=found/", f"-max_len={LONGEST_INPUT}", f"-max_total_time={seconds}"]
    started, used = time.monotonic(), cpu_seconds()
    with (folder / "log").open("wb") as log:
        # Naming each function that it reaches would take much of the time. To see a stack, give it the finding alone.
        subprocess.run(command, cwd=folder, stderr=log, env=os.environ | {"ASAN_OPTIONS": "symbolize=0"})
    runs = re.findall(rb"^#(\d+): cov", (folder / "log").read_bytes(), re.MULTILINE)[-1]
    found = sorted(path for path in (folder / "found").iterdir() if not path.name.startswith("slow"))
    print(
        f"{reader}: {int(runs):,} runs in {time.monotonic() - started:.0f} s, with {cpu_seconds() - used:.0f} s of CPU",
        *(f"  {path}" for path in found),
        sep="\n",
        flush=True,
    )
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600, help="for each reader")
    parser.add_argument("readers", nargs="*", default=READERS, metavar="READER", help=", ".join(READERS))
    options = parser.parse_args()
    findings = [path for reader in options.readers for path in fuzz(reader, options.seconds)]
    sys.exit(1 if findings else 0)


if __name__ == "__main__":
    main()
