"""Packs the GPU checks and benchmarks as executables, for a machine that has a GPU and Python but no gradc.

The checks are the tests' cases, whose expected values are PyTorch's. Run the folder with its own run_gpu.py.
"""

import argparse
import importlib
import json
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import run
from typing import Any

import numpy as np
from measure import output_of
from suites import STANDARD, save_graph
from workload import PRECISIONS, THREADS

HERE = Path(__file__).parent
TESTS = HERE.parent / "tests"
SCRIPTS = ["run_gpu.py", "measure.py", "suites.py", "workload.py", "peer_torch.py", "peer_jax.py"]

Case = dict[str, Any]


def cases() -> Iterator[Case]:
    for path in sorted((TESTS / "ops/cases").glob("*.json")):
        for case in json.loads(path.read_text()):
            yield {"rtol": 1e-4, "atol": 1e-6} | case | {"name": f"{path.stem}: {case['name']}"}

    sys.path.append(str(TESTS))
    recipes = importlib.import_module("support.recipe")
    for topic in recipes.topics():
        recordings = json.loads(recipes.recording_of(topic).read_text())
        for case in recipes.cases_of(topic):
            recorded = recordings[case.name]
            yield {key: getattr(case, key) for key in ("graph", "inputs", "epochs", "rtol", "atol")} | {
                "name": f"{topic}: {case.name}",
                "weights": recorded["weights"],
                "expected": {
                    name: np.array(flat, object).reshape(shape).tolist()
                    for name, (_, shape, flat) in recorded["expected"].items()
                },
            }


def compile_check(case: Case, program: Path, compiler: list[str]) -> Case | None:
    """What run_gpu.py needs to know of the case, or None if it is about a graph that gradc refuses."""
    graph = case.pop("graph")
    with tempfile.TemporaryDirectory() as folder:
        if weights := case.pop("weights", None):
            arrays = {name: np.array(flat, dtype).reshape(shape) for name, (dtype, shape, flat) in weights.items()}
            np.savez(Path(folder, "weights.npz"), allow_pickle=False, **arrays)
            graph = graph | {"weights": "weights.npz"}
        Path(folder, "case.json").write_text(json.dumps(graph))
        done = run([*compiler, "case.json", "-o", program], cwd=folder, capture_output=True, text=True)
    if done.returncode == 1 and "error" in case:
        return None
    if done.returncode:
        sys.exit(f"{case['name']}: {done.stderr}")
    return case | {"program": program.name}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder")
    parser.add_argument("--gradc", type=Path, default=HERE.parent / "build/bin/gradc")
    parser.add_argument("--arch", default="sm_80")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="pack only each Nth check and workload")
    options = parser.parse_args()
    if options.folder.exists():
        parser.error(f"{options.folder} exists already")
    compiler = [str(options.gradc.resolve()), "compile", "--target", "cuda", "--arch", options.arch]
    names = list(STANDARD)[:: options.every]

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(THREADS) as pool:
        graphs = [save_graph(name, STANDARD[name], Path(scratch)) for name in names]
        programs = Path(scratch, "programs")
        programs.mkdir()
        chosen = list(enumerate(cases()))[:: options.every]
        checks = list(pool.map(lambda pair: compile_check(pair[1], programs / f"check{pair[0]}", compiler), chosen))
        jobs = [[g, "--precision", p, "-o", programs / f"{g.stem}.{p}"] for g in graphs for p in PRECISIONS]
        list(pool.map(lambda job: output_of(*compiler, *job), jobs))

        options.folder.mkdir(parents=True)
        # Most of each executable is the same, and xz sees that.
        with tarfile.open(options.folder / "programs.tar.xz", "w:xz", preset=2) as archive:
            for program in sorted(programs.iterdir()):
                archive.add(program, program.name)

    (options.folder / "checks.json").write_text(json.dumps([check for check in checks if check]))
    for script in SCRIPTS:
        shutil.copy(HERE / script, options.folder)
    size = sum(path.stat().st_size for path in options.folder.rglob("*"))
    print(f"{options.folder}: {sum(map(bool, checks))} checks and {len(graphs)} workloads in {size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
