"""Times one workload on every engine, and checks that they agree."""

import importlib
import json
import math
import multiprocessing
import os
import signal
import statistics
import subprocess
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from workload import Call, Workload

PEER_MODULES = {"eager": "peer_torch", "inductor": "peer_torch", "xla": "peer_jax", "onnxruntime": "peer_torch"}
# A wrong gradient or update shows only in the losses of later steps.
CHECKED_STEPS = 3
TURN_SECONDS, SAMPLES, FEWEST_SAMPLES = 0.4, 40, 5
# tf32 keeps 11 bits of each factor and bf16 keeps 8, and each engine chooses which products it rounds.
TOLERANCES = {"float64": 1e-10, "float32": 1e-3, "tf32": 1e-2, "bf16": 3e-2}

Results = list[NDArray[Any]]


@dataclass
class Row:
    """A workload's figures. A peer that fails or disagrees has a fault in place of a time."""

    seconds: dict[str, float] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    lead: float | None = None
    compile_seconds: float | None = None
    arena_bytes: int | None = None
    eager_bytes: int | None = None


def favour_peers() -> None:
    """Sets the environment for the peers' processes."""
    # Settings that limit a library's threads or instructions would hobble them.
    for variable in [name for name in os.environ if name.startswith(("OPENBLAS_", "OMP_", "MKL_"))]:
        del os.environ[variable]
    # Without these, they lose time to page faults on every large tensor, and to g++'s poorer code.
    os.environ.update(MALLOC_MMAP_THRESHOLD_=str(2**30), MALLOC_TRIM_THRESHOLD_=str(2**32), CXX="clang++-22")


def seconds_per_call(call: Call, turn: float, device: str = "cpu") -> float:
    """The median time of a call, after a warm-up."""

    def seconds_for(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            last = call()
        if device == "cuda":
            last[0].reshape(-1)[0].item()  # waits for all the calls
        return time.perf_counter() - start

    seconds_for(2)
    count = 1
    while (first := seconds_for(count)) < turn / SAMPLES:
        count *= 2
    samples = [first]
    while len(samples) < FEWEST_SAMPLES or sum(samples) < turn:
        samples.append(seconds_for(count))
    return statistics.median(samples) / count


def output_of(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr or f"{command[0]} ended with status {done.returncode}")
    return done.stdout


def prepare(workload: Workload, program: Path) -> None:
    """Writes the inputs and the first weights for every engine."""
    np.savez(workload.inputs_file, allow_pickle=False, **workload.make_inputs())
    start = (
        ["train", "--epochs", 0] if workload.entry == "train_step" else ["run", "--out", workload.folder / "out.npz"]
    )
    output_of(program, *start, workload.inputs_file, "--save", workload.weights_file)


def run_gradc(workload: Workload, program: Path, command: str, *options: object) -> str:
    return output_of(program, command, workload.inputs_file, "--weights", workload.weights_file, *options)


def gradc_results(workload: Workload, program: Path) -> Results:
    if workload.entry == "train_step":
        report = run_gradc(workload, program, "train", "--epochs", CHECKED_STEPS, "--no-shuffle", "--json")
        return [np.array(loss, np.float32) for loss in json.loads(report)["losses"]]
    run_gradc(workload, program, "run", "--entry", workload.entry, "--out", workload.folder / "out.npz")
    return list(np.load(workload.folder / "out.npz").values())


class Peer:
    """An engine in a process of its own, which is stopped between turns so that its idle threads cannot spin."""

    def __init__(self, workload: Workload, engine: str, stack: ExitStack):
        self.workload, self.engine = workload, engine
        self.process = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
        self.identity = self.process.submit(os.getpid).result()
        self.results = self.process.submit(peer_results, workload, engine)

    def stop(self) -> None:
        os.kill(self.identity, signal.SIGSTOP)

    def resume(self) -> None:
        os.kill(self.identity, signal.SIGCONT)

    def take_turn(self) -> float:
        self.resume()
        seconds = self.process.submit(peer_seconds, self.workload, self.engine).result()
        self.stop()
        return seconds

    def fault(self, ours: Results) -> str:
        """Waits until the engine has compiled the workload. Empty if its results are gradc's."""
        if failure := self.results.exception():
            return f"it failed with {failure!r}"
        for mine, theirs in zip(ours, self.results.result(), strict=True):
            error = np.linalg.norm(mine - theirs) / np.linalg.norm(theirs)
            if not error < TOLERANCES["float64" if mine.dtype == np.float64 else self.workload.precision]:
                return f"it disagrees with gradc by a relative error of {error:.2g}"
        return ""


# The next four functions run in a peer's process.
@cache
def peer_call(workload: Workload, engine: str) -> Call:
    warnings.simplefilter("ignore", FutureWarning)
    call: Call = getattr(importlib.import_module(PEER_MODULES[engine]), engine)(workload)
    return call


def peer_results(workload: Workload, engine: str) -> Results:
    call, steps = peer_call(workload, engine), CHECKED_STEPS if workload.entry == "train_step" else 1
    return [np.array(result.cpu() if hasattr(result, "cpu") else result) for _ in range(steps) for result in call()]


def peer_seconds(workload: Workload, engine: str) -> float:
    return seconds_per_call(peer_call(workload, engine), TURN_SECONDS, workload.device)


def eager_bytes(workload: Workload) -> int:
    return int(importlib.import_module("peer_torch").peak_bytes(peer_call(workload, "eager")))


def measure(workload: Workload, program: Path, engines: list[str], rounds: int) -> Row:
    if workload.entry != "forward" or workload.has_jacobian:
        engines = [engine for engine in engines if engine != "onnxruntime"]  # it has no derivatives
    prepare(workload, program)
    ours, row = gradc_results(workload, program), Row({"gradc": math.inf})
    with ExitStack() as stack:
        peers = []
        for engine in engines:
            peers.append(Peer(workload, engine, stack))
            # The peers compile side by side, except on a GPU, where they choose their kernels by timing them.
            if workload.device == "cuda":
                peers[-1].results.exception()
        row.faults = {peer.engine: fault for peer in peers if (fault := peer.fault(ours))}
        peers = [peer for peer in peers if peer.engine not in row.faults]
        for peer in peers:
            stack.callback(peer.resume)
            peer.stop()

        for _ in range(rounds):
            timing = json.loads(run_gradc(workload, program, "bench", "--entry", workload.entry, "--json"))
            turns = {"gradc": timing["seconds"]} | {peer.engine: peer.take_turn() for peer in peers}
            row.seconds = {name: min(seconds, row.seconds.get(name, math.inf)) for name, seconds in turns.items()}

        for peer in peers:
            if (peer.engine, workload.entry, workload.device) == ("eager", "train_step", "cpu"):
                peer.resume()
                row.eager_bytes = peer.process.submit(eager_bytes, workload).result()
    if peers:
        row.lead = min(row.seconds[peer.engine] for peer in peers) / row.seconds["gradc"]
    return row


def print_cells(*cells: str) -> None:
    print(f"| {cells[0]:18} | " + " | ".join(f"{cell:>11}" for cell in cells[1:]) + " |", flush=True)


def print_heading(peers: list[str], *more: str) -> None:
    print_cells("µs per call", "gradc", *peers, "lead", *more)
    print_cells("---", *["---:"] * (len(peers) + len(more) + 2))


def print_row(name: str, row: Row, peers: list[str], *more: str) -> None:
    cells = dict.fromkeys(row.faults, "FAULT") | {engine: f"{s * 1e6:,.2f}" for engine, s in row.seconds.items()}
    lead = f"{row.lead:.2f}x" if row.lead else ""
    print_cells(name, *(cells.get(engine, "") for engine in ["gradc", *peers]), lead, *more)
    for peer, fault in row.faults.items():
        print(f"{name}, {peer}: {fault}", file=sys.stderr)
