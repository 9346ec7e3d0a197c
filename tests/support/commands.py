"""Running gradc, and what it builds, as a user does."""

import json
import subprocess
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"
IRIS = EXAMPLES / "iris/iris.json"


def call(*command, status=0, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def result(*command, **options):
    return json.loads(call(*command, "--json", **options).stdout)


def refusal(*command, status=1, **options):
    """The message. Nothing may go to standard output."""
    done = call(*command, status=status, **options)
    assert done.stdout == ""
    return done.stderr


def node(name, op, *args, **kwargs):
    return {"name": name, "op": op, "args": args, "kwargs": kwargs}


def write_graph(path, **graph):
    path.write_text(json.dumps(graph))
    return path
