"""The inputs in kept/READER once broke that reader, or reach a far corner of it. None may break it now."""

from pathlib import Path

import pytest
from fuzz.run import READERS
from support.commands import call


@pytest.mark.parametrize("reader", READERS)
def test_replay(gradc, tmp_path, reader):
    inputs = sorted((Path(__file__).parent / "kept" / reader).iterdir())
    program = Path(gradc).with_name(f"gradc_replay_{READERS[reader][0]}")
    done = call(program, f"--reader={reader}", *inputs, cwd=tmp_path, errors="replace")
    assert done.stderr.count("Executed ") == len(inputs) > 0
