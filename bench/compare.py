"""Times gradc beside PyTorch eager, Inductor, XLA and ONNX Runtime, and prints a Markdown table."""

import argparse
import json
import math
import statistics
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from measure import PEER_MODULES, Row, favour_peers, measure, output_of, print_heading, print_row
from suites import add_suite_arguments, chosen_graphs, save_graph
from workload import THREADS, Workload

HERE = Path(__file__).parent


def compile_and_measure(workload: Workload, options: argparse.Namespace) -> Row:
    program, path = workload.folder / "model", save_graph(workload.name, workload.graph, workload.folder)
    flags = ["--precision", options.precision, *(["--cpu", options.cpu] if options.cpu else [])]
    start = time.perf_counter()
    output_of(options.gradc, "compile", path, *flags, "-o", program)
    compile_seconds = time.perf_counter() - start
    row = measure(workload, program, options.peers, options.rounds)
    row.compile_seconds = compile_seconds
    if workload.entry == "train_step":
        row.arena_bytes = json.loads(output_of(program, "info", "--json"))["arena_bytes"]
    return row


def fma_peak(workload: Workload) -> float:
    """GFLOP/s in float32, on all threads."""
    return float(json.loads(output_of(workload.folder / "model", "bench", "--profile", "--json"))["limits"]["gflops"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_suite_arguments(parser)
    parser.add_argument("--peers", nargs="*", choices=PEER_MODULES, default=list(PEER_MODULES))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cpu", help="for gradc and the FMA peak, such as x86-64-v3; the peers use this machine's")
    parser.add_argument("--precision", choices=["float32", "bf16"], default="float32", help="for gradc alone")
    parser.add_argument("--gradc", type=Path, default=HERE.parent / "build/bin/gradc")
    parser.add_argument("--json", type=Path, help="also write the figures to this file, after each row")
    options = parser.parse_args()
    graphs = chosen_graphs(parser, options)
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    favour_peers()
    rows: dict[str, Row] = {}
    report: dict[str, Any] = {key: getattr(options, key) for key in ("random", "cpu", "precision", "rounds")}
    notes = [f"Times are on {THREADS} threads. An engine has no time for a workload that it cannot express."]
    print_heading(options.peers, "compile, s", "arena, kB", "eager's, kB")
    for name, graph in graphs.items():
        with tempfile.TemporaryDirectory() as folder:
            workload = Workload(name, Path(folder), graph, precision=options.precision)
            row = rows[name] = compile_and_measure(workload, options)
            if name == "matmul_forward":
                peak = report["peak_gflops"] = max(fma_peak(workload) for _ in range(options.rounds))
                rate = 2e-9 * math.prod(workload.shape("a")) * workload.shape("b")[1] / row.seconds["gradc"]
                notes.append(f"{name} reaches {rate:.0f} GFLOP/s, {rate / peak:.0%} of the FMA peak of {peak:.0f}.")
        memory = ("" if size is None else f"{size / 1e3:,.1f}" for size in (row.arena_bytes, row.eager_bytes))
        print_row(name, row, options.peers, f"{row.compile_seconds:.2f}", *memory)
        if options.json:
            report |= {"threads": THREADS, "workloads": {name: asdict(row) for name, row in rows.items()}}
            options.json.write_text(json.dumps(report, indent=2) + "\n")

    # The float64 derivatives lead by so much that they would flatter the mean.
    if leads := {name: row.lead for name, row in rows.items() if row.lead and name != "mlp_derivatives"}:
        mean, worst = statistics.geometric_mean(leads.values()), min(leads, key=leads.__getitem__)
        notes.append(
            f"Over {len(leads)} float32 workloads, the lead on the fastest peer is {mean:.2f}x in geometric mean, "
            f"and {leads[worst]:.2f}x at worst ({worst})."
        )
    print("", *notes, sep="\n")
    sys.exit(any(row.faults for row in rows.values()))


if __name__ == "__main__":
    main()
