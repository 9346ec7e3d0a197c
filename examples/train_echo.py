"""Trains an LSTM to repeat each digit of a stream three steps later, then feeds it three digits at a time.

Its h and c are buffers that `updates` carries from call to call. So each answer comes wholly from the call before.
"""

import json
import os
import random
from pathlib import Path

from steps import argument_parser, run

GRAPH = Path(os.path.relpath(Path(__file__).parent / "stream/echo.json"))
DELAY, STEPS, CHUNKS = 3, 32, 1000


def main() -> None:
    options = argument_parser(__doc__).parse_args()
    folder: Path = options.folder
    folder.mkdir(parents=True, exist_ok=True)
    stream = random.Random(0).choices(range(10), k=DELAY + CHUNKS * STEPS)

    def chunks(name: str, start: int) -> str:
        rows = [stream[start + i * STEPS :][:STEPS] for i in range(CHUNKS)]
        (folder / f"{name}.json").write_text(json.dumps(rows))
        return f"{name}={folder / name}.json"

    # In order, so that each chunk continues the one before.
    program, state = os.path.join(folder, "echo"), folder / "echo.safetensors"
    data = chunks("digits", DELAY), chunks("target", 0)
    run(options.gradc, "train", GRAPH, *data, "--no-shuffle", "--epochs", 2, "--save", state)

    run(options.gradc, "compile", GRAPH, "--dim", f"steps={DELAY}", "-o", program)
    for digits in ("[3,1,4]", "[1,5,9]", "[2,6,5]", "[0,0,0]"):
        print(
            run(program, "run", f"digits={digits}", "--weights", state, "--save", state, "--json", capture=True), end=""
        )


if __name__ == "__main__":
    main()
