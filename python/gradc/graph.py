"""A graph on disk, before it is compiled."""

import filecmp
import json
import os
import shutil
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from safetensors import SafetensorError, safe_open

from gradc import command, files
from gradc.calling import Convention
from gradc.model import Model

STATE_KEYS = "gradc.state_dict"
"""In a weights file's metadata: each key of the module's `state_dict`, and the state that it stands for."""


def render(document: Mapping[str, Any]) -> str:
    """JSON with a line for each node, input and piece of state."""

    def member(value: Any) -> str:
        if isinstance(value, list) and value and isinstance(value[0], dict):
            return "[\n" + ",\n".join(f"    {json.dumps(item)}" for item in value) + "\n  ]"
        if isinstance(value, dict) and value:
            return "{\n" + ",\n".join(f"    {json.dumps(k)}: {json.dumps(v)}" for k, v in value.items()) + "\n  }"
        return json.dumps(value)

    return "{\n" + ",\n".join(f"  {json.dumps(key)}: {member(value)}" for key, value in document.items()) + "\n}\n"


def _read(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_text(encoding="utf-8-sig")))


def _is_graph_file(path: Path) -> bool:
    try:
        document = _read(path)
    except (ValueError, TypeError):
        return False
    tables = [document[key] for key in ("inputs", "parameters", "buffers") if isinstance(document.get(key), dict)]
    declares = any(isinstance(each, dict) and "shape" in each for table in tables for each in table.values())
    nodes = document["nodes"] if isinstance(document.get("nodes"), list) else []
    computes = any(isinstance(each, dict) and {"name", "op"} <= each.keys() for each in nodes)
    return (declares or computes) and any(key in document for key in ("outputs", "loss", "optimizer"))


def _copy_weights(weights: Path, copy: Path, graph: Path) -> None:
    """Trained weights lack the exporter's metadata, so they are not lost if they have taken the place of its file."""

    def was_exported_with_graph(old: Path) -> bool:
        is_named = graph.is_file() and _is_graph_file(graph) and _read(graph).get("weights") == old.name
        return is_named and STATE_KEYS in files.metadata_of(old)

    if copy.is_file() and filecmp.cmp(weights, copy, shallow=False):
        return
    files.check_replaceable(copy, was_exported_with_graph, f"was not exported with {graph.name}")
    with files.replacing(copy) as temporary:
        shutil.copyfile(weights, temporary)


class Graph:
    """What `gradc.export` and `gradc.load` give."""

    def __init__(self, path: Path, convention: Convention | None = None, temporary: bool = False) -> None:
        """If the file is `temporary`, its folder goes when the graph does."""
        self.path = path
        self._convention = convention or Convention()
        self._temporary = temporary
        if temporary:
            weakref.finalize(self, shutil.rmtree, path.parent, ignore_errors=True)

    def compile(
        self,
        target: Literal["cpu", "cuda"] = "cpu",
        *,
        dims: Mapping[str, int | Sequence[int]] | None = None,
        entry: str | None = None,
        seed: int = 0,
        threads: int = 0,
        **options: object,
    ) -> Model:
        """Compiles the graph, or finds it in the cache, and makes a model with state of its own.

        A dim may have several sizes: `dims={"batch": [1, 8, 64]}`. `entry` compiles that entry point alone.
        `options` are those of the command line: `cpu="x86-64-v3"` is `--cpu`.
        """
        flags = [f"--target={target}"]
        for name, sizes in (dims or {}).items():
            flags.append(
                f"--dim={name}={','.join(map(str, sizes if isinstance(sizes, list | tuple | range) else [sizes]))}"
            )
        for name, value in {**options, "entry": entry}.items():
            flag = f"-{name}" if len(name) == 1 else "--" + name.replace("_", "-")
            for each in value if isinstance(value, list | tuple) else [value]:
                if each is not None and each is not False:
                    flags += [flag] if each is True else [flag, str(each)]
        # Messages cite the path, so it is part of the cache's key, which a temporary folder's name must stay out of.
        path, folder = (self.path.name, self.path.parent) if self._temporary else (str(self.path), None)
        model = Model(command.run("plugin", path, *flags, folder=folder), self._convention, self._state_keys())
        if entry is not None and entry not in model.inputs:
            raise ValueError(f"the graph has no entry point '{entry}'; it has {', '.join(model.inputs)}")
        if seed != 0:
            model.reset(seed)
        if threads != 0:
            model.set_threads(threads)
        return model

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the graph file, and beside it the weights that it starts from: iris.json and iris.safetensors.

        It replaces only an earlier graph file, and the weights that were exported with that. Any other file of either
        name is a FileExistsError.
        """
        path = Path(path)
        if self.path.suffix.lower() != ".json" or path.suffix.lower() != ".json":
            raise ValueError(f"cannot save {self.path.name} as {path.name}: both must be .json graph files")
        document, weights = _read(self.path), self._weights()
        files.check_replaceable(path, _is_graph_file, "is no graph file")
        # Neither file takes its name before both are written.
        with files.replacing(path) as graph_file:
            copy = path.with_suffix(weights.suffix) if weights else None
            graph_file.write_text(render(document | ({"weights": copy.name} if copy else {})), encoding="utf-8")
            if weights and copy:
                _copy_weights(weights, copy, path)

    def _weights(self) -> Path | None:
        name = _read(self.path).get("weights") if self.path.suffix.lower() == ".json" else None
        return self.path.parent / name if name else None

    def _state_keys(self) -> dict[str, str] | None:
        weights = self._weights()
        if not weights or weights.suffix.lower() != ".safetensors":
            return None
        try:
            with safe_open(weights, "numpy") as file:
                keys = (file.metadata() or {}).get(STATE_KEYS)
            return dict(json.loads(keys)) if keys else None
        except (SafetensorError, ValueError, TypeError) as error:
            raise ValueError(f"{weights}: cannot read its metadata: {error}") from None


def load(path: str | os.PathLike[str]) -> Graph:
    """A .json, .onnx or .mlir file. It is read when it is compiled."""
    path = Path(path).absolute()
    path.open("rb").close()
    return Graph(path)
