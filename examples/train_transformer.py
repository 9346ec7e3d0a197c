"""Trains a two-block transformer to guess the next character of a text, and then lets it write."""

import json
import os
import random
import subprocess
from pathlib import Path

from steps import argument_parser, run

HERE = Path(os.path.relpath(Path(__file__).parent))
GRAPH = HERE / "transformer/transformer.json"
EPOCHS = 10


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("texts", type=Path, nargs="*", help="what to learn from; by default, gradc's own manual")
    options = parser.parse_args()
    folder: Path = options.folder
    folder.mkdir(parents=True, exist_ok=True)
    graph = json.loads(GRAPH.read_text())
    batch, context = graph["dims"]["batch"], graph["dims"]["context"]
    steps = graph["optimizer"]["schedule"][0]["T_max"]

    paths = options.texts or sorted(path for path in (HERE / "../docs").glob("*.md") if path.name != "ops.md")
    codes = list(" ".join(path.read_text(errors="replace") for path in paths).encode("ascii", errors="ignore"))
    if len(codes) <= context:
        parser.error(f"the text must be longer than {context} characters")
    starts = random.Random(0).choices(range(len(codes) - context), k=steps * batch // EPOCHS)
    for name, shift in (("text", 0), ("following", 1)):
        (folder / f"{name}.json").write_text(json.dumps([codes[i + shift : i + shift + context] for i in starts]))

    weights, writer = folder / "transformer.safetensors", os.path.join(folder, "writer")
    data = f"text={folder / 'text.json'}", f"following={folder / 'following.json'}"
    run(options.gradc, "train", GRAPH, *data, "--epochs", EPOCHS, "--save", weights)
    run(options.gradc, "compile", GRAPH, "--dim", "batch=1", "-o", writer)

    written = codes[:context]
    for seed in range(400):
        command = [writer, "run", f"text={[written[-context:]]}", f"--weights={weights}", f"--seed={seed}", "--json"]
        written += json.loads(subprocess.check_output(command))["next"][0]
    print("\n" + "".join(chr(code) for code in written if chr(code).isprintable() or chr(code) == "\n"))


if __name__ == "__main__":
    main()
