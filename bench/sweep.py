"""Times many single ops, or whole models, beside the peers, all from Python, and lists them from the worst lead up."""

import argparse
import json
import multiprocessing
import re
import statistics
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from measure import favour_peers, print_cells, seconds_per_call

# Seconds for each case on each engine.
TURNS = {"ops": 0.03, "models": 1.0}
Figures = dict[str, dict[str, Any]]


def chosen_cases(suite: str, pattern: str) -> dict[str, Any]:
    if suite == "ops":
        from sweep_ops import op_cases as cases
    else:
        from sweep_models import model_cases as cases  # type: ignore[assignment]
    return {name: case for name, case in cases().items() if re.search(pattern, name)}


def fingerprint(results: Any) -> list[float]:
    """A weighted sum of each float result, which tells its elements' order too."""
    arrays = [np.asarray(result) for result in (results if isinstance(results, tuple | list) else [results])]
    weights = (np.random.default_rng(0).random(array.shape) for array in arrays)
    return [float(np.nansum(np.abs(a) * w)) for a, w in zip(arrays, weights, strict=True) if a.dtype.kind == "f"]


def run_engine(suite: str, pattern: str, engine: str) -> Figures:
    warnings.simplefilter("ignore")
    figures: Figures = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, case in chosen_cases(suite, pattern).items():
            start = time.perf_counter()
            if call := getattr(case, engine)(Path(folder)):
                first = fingerprint(call())
                figures[name] = {"first": first, "setup": time.perf_counter() - start}
                figures[name]["seconds"] = seconds_per_call(call, TURNS[suite])
    return figures


def agrees(figures: dict[str, Any], ours: dict[str, Any]) -> bool:
    # A norm's gradient is all rounding error here, so each result is judged on the scale of the largest.
    return bool(np.allclose(figures["first"], ours["first"], rtol=0, atol=1e-3 * max(ours["first"])))


def report(table: dict[str, Figures]) -> bool:
    """A peer that disagrees with gradc sets no lead. False if that is eager PyTorch."""
    ours, peers = table["gradc"], {engine: figures for engine, figures in table.items() if engine != "gradc"}
    faults = [
        (name, peer) for peer, figures in peers.items() for name in figures if not agrees(figures[name], ours[name])
    ]
    for name, peer in faults:
        print(f"{name}: {peer} disagrees with gradc", file=sys.stderr)
        del table[peer][name]
    times = {name: [figures[name]["seconds"] for figures in peers.values() if name in figures] for name in ours}
    leads = {name: min(times[name]) / ours[name]["seconds"] for name in ours if times[name]}
    print_cells("µs per call", *table, "lead", "gradc's set-up, s")
    print_cells("---", *["---:"] * (len(table) + 2))
    for name in sorted(leads, key=leads.__getitem__):
        cells = (f"{figures[name]['seconds'] * 1e6:,.1f}" if name in figures else "" for figures in table.values())
        print_cells(name, *cells, f"{leads[name]:.2f}x", f"{ours[name]['setup']:.2f}")
    mean, behind = statistics.geometric_mean(leads.values()), sum(lead < 0.8 for lead in leads.values())
    print(f"\nOver {len(leads)} cases the lead is {mean:.2f}x in geometric mean. {behind} are under 0.8x.")
    return all(peer != "eager" for _, peer in faults)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=TURNS)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression that picks cases by name")
    parser.add_argument("--rounds", type=int, default=1, help="a figure is the best of its rounds")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    options = parser.parse_args()
    if not (cases := chosen_cases(options.suite, options.pattern)):
        parser.error(f"no case matches {options.pattern}")
    favour_peers()
    table: dict[str, Figures] = {}
    for engine in ["gradc", *next(iter(cases.values())).peers] * options.rounds:
        # In a process of its own, which ends before the next starts, so that no idle thread spins.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            figures = process.submit(run_engine, options.suite, options.pattern, engine).result()
        best = table.setdefault(engine, figures)
        best |= {name: row for name, row in figures.items() if row["seconds"] < best[name]["seconds"]}
    if options.json:
        options.json.write_text(json.dumps(table, indent=1) + "\n")
    sys.exit(not report(table))


if __name__ == "__main__":
    main()
