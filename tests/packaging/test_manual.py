"""The manual's commands and programs run as they are written, and its links lead somewhere."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from support.commands import EXAMPLES, IRIS, call, result

ROOT = EXAMPLES.parent
PAGES = ["README.md", "examples/README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
# These build gradc, install packages, download models, or run the tests and benchmarks.
ELSEWHERE = re.compile(r"^(make|sudo|ctest|python) |^build/venv|--preset|pytest|finetune", re.MULTILINE)
# Two ranks on this machine alone, whoever runs the tests.
MPI = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1", "OMPI_MCA_rmaps_base_oversubscribe": "1"}
MPI |= {"OMPI_MCA_plm": "isolated", "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader"}
MPI |= {"OMPI_MCA_oob_tcp_if_include": "lo", "OMPI_MCA_mpi_yield_when_idle": "1"}


def blocks_of(page):
    """The language, the name of the file to write if it has one, and the text of each block that can run here."""
    blocks = re.findall(r"^```(\w+) ?(\S*)\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    return [block for block in blocks if not (block[0] == "sh" and ELSEWHERE.search(block[2]))]


@pytest.fixture(scope="module")
def clone(gradc, tmp_path_factory):
    """What a reader has after `make demo`."""
    root = tmp_path_factory.mktemp("clone")
    (root / "examples").symlink_to(EXAMPLES)
    (root / "build/bin").mkdir(parents=True)
    (root / "build/bin/gradc").symlink_to(gradc)
    call(sys.executable, "examples/train_iris.py", gradc, "build/demo", cwd=root)
    return root


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page)])
def test_a_page_runs(gradc, clone, installed, simulator, page):
    shutil.copytree(clone, "clone", symlinks=True)
    folder = Path("clone/build/demo" if page.startswith("docs/") else "clone")
    place = {"cwd": folder, "env": os.environ | simulator | MPI | {"PATH": f"{installed}/bin:{os.environ['PATH']}"}}
    for language, name, text in blocks_of(page):
        if name:
            (folder / name).write_text(text)
        elif language == "sh":
            # The shell's -e would let the first of `a && b` fail.
            call("sh", "-ec", text.replace(" && ", "; "), **place)
        elif language == "python":
            call(sys.executable, "-c", text, **place)
        elif language == "json" and '"nodes"' in text:
            Path("graph.json").write_text(text)
            assert result(gradc, "info", "graph.json")["parameters"] > 0


def test_the_first_c_program_prints_the_models_logits(installed):
    (_, name, source), (_, _, commands), *_ = blocks_of("docs/embedding.md")
    shutil.copy(IRIS, ".")
    Path(name).write_text(source)
    done = call("sh", "-ec", commands, env=os.environ | {"PATH": f"{installed}/bin:{os.environ['PATH']}"})
    expected = result(installed / "bin/gradc", "run", IRIS, "x=[[5.1, 3.5, 1.4, 0.2]]")["logits"][0]
    assert [float(word) for word in done.stdout.split()] == pytest.approx(expected, rel=1e-5)


def anchors_of(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links():
    for page in [*PAGES, "CONTRIBUTING.md", "CHANGELOG.md"]:
        prose = re.sub(r"`[^`\n]*`", "", (ROOT / page).read_text())
        for name, anchor in re.findall(r"]\(([^)#:\s]*)(?:#([^)]*))?\)", prose):
            target = (ROOT / page).parent / name if name else ROOT / page
            assert target.exists() and (not anchor or anchor in anchors_of(target)), (page, name, anchor)
