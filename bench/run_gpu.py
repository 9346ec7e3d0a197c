"""Runs a folder that pack_gpu.py made. Its parts are:

checks     compares each check's results with PyTorch's recorded values
sanitizer  runs each workload under compute-sanitizer
speed      times the workloads beside PyTorch eager, torch.compile(mode="reduce-overhead") and JAX
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import run
from typing import Any

import numpy as np
from measure import measure, output_of, prepare, print_heading, print_row
from suites import STANDARD
from workload import PRECISIONS, THREADS, Workload

HERE = Path(__file__).parent
PARTS = ["checks", "sanitizer", "speed"]
PEERS = ["eager", "inductor", "xla"]
SANITIZER_TOOLS = ["memcheck", "racecheck", "initcheck", "synccheck"]


def fault_of(check: dict[str, Any], folder: Path) -> str:
    """Empty if the check passes."""
    program = folder / check["program"]
    results = program.with_suffix(".npz")
    data = [f"{name}={json.dumps(values)}" for name, values in check["inputs"].items()]
    epochs = check.get("epochs")
    verb = ["run", "--out"] if epochs is None else ["train", "--epochs", str(epochs), "--no-shuffle", "--save"]
    done = run([program, *verb, results, *data], capture_output=True, text=True)
    if "error" in check:
        refused = done.returncode == 1 and all(word in done.stderr.lower() for word in check["error"])
        return "" if refused else f"it should have failed with {check['error']}: {done.stderr}"
    if done.returncode:
        return f"status {done.returncode}: {done.stderr}"
    with np.load(results) as arrays:
        for name, values in check["expected"].items():
            got = arrays[name]
            inexact = got.dtype.kind == "f"
            want = np.array(values, np.float64 if inexact else got.dtype).reshape(got.shape)
            close = np.isclose(got, want, check["rtol"], check["atol"], equal_nan=True) if inexact else got == want
            if not close.all():
                return f"{name} is {got[~close][:4]}, not {want[~close][:4]}"
    return ""


def run_checks(folder: Path) -> bool:
    checks = json.loads((HERE / "checks.json").read_text())
    with ThreadPoolExecutor(min(THREADS, 8)) as pool:
        faults = list(pool.map(lambda check: fault_of(check, folder), checks))
    print(f"{faults.count('')} of {len(checks)} checks passed")
    for check, fault in zip(checks, faults, strict=True):
        if fault:
            print(f"FAILED {check['name']}: {fault.strip()}")
    return not any(faults)


def workloads(folder: Path, precision: str) -> list[tuple[Workload, Path]]:
    programs = {name: folder / f"{name}.{precision}" for name in STANDARD}
    return [(Workload(n, folder, STANDARD[n], "cuda", precision), p) for n, p in programs.items() if p.exists()]


def run_sanitizer(folder: Path) -> bool:
    clean = True
    for workload, program in (pair for precision in PRECISIONS for pair in workloads(folder, precision)):
        prepare(workload, program)
        for tool in SANITIZER_TOOLS:
            sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1"]
            once = ["run", str(workload.inputs_file), "--entry", workload.entry]
            done = run([*sanitizer, program, *once], capture_output=True, text=True)
            print(f"{program.name}, {tool}:", f"FAILED\n{done.stdout}{done.stderr}" if done.returncode else "clean")
            clean &= done.returncode == 0
    return clean


def run_speed(folder: Path, peers: list[str], rounds: int) -> bool:
    # JAX would take most of the GPU's memory.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    print(output_of("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv"))
    agreed = True
    for precision in PRECISIONS:
        print(f"Matrix products in {precision}:\n")
        print_heading(peers)
        leads = []
        for workload, program in workloads(folder, precision):
            row = measure(workload, program, peers, rounds)
            print_row(workload.name, row, peers)
            agreed &= not row.faults
            if row.lead and workload.entry != "forward":
                leads.append(row.lead)
        if leads:
            print(f"\nThe mean lead on training steps and loss gradients is {statistics.geometric_mean(leads):.2f}x.\n")
    return agreed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help="by default all")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    parts = options.parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}; there are {', '.join(PARTS)}")
    if not (HERE / "programs.tar.xz").exists():
        sys.exit("this runs from a folder that pack_gpu.py made")
    for part, tool in [("sanitizer", "compute-sanitizer"), ("speed", "nvidia-smi")]:
        if part in parts and not shutil.which(tool):
            sys.exit(f"the part '{part}' needs {tool} on the PATH; name the parts to run without it")

    with tempfile.TemporaryDirectory() as scratch, tarfile.open(HERE / "programs.tar.xz") as archive:
        folder = Path(scratch)
        archive.extractall(folder)
        actions = {
            "checks": lambda: run_checks(folder),
            "sanitizer": lambda: run_sanitizer(folder),
            "speed": lambda: run_speed(folder, options.peers, options.rounds),
        }
        passed = [actions[part]() for part in parts]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
