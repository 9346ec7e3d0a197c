"""Prints an SVG bar chart of the leads in a file that compare.py wrote with --json."""

import argparse
import json
import math
from html import escape
from pathlib import Path

WIDTH, MARGIN, LABELS, ROW = 720, 60, 150, 22


def chart(leads: dict[str, float]) -> str:
    # The scale is logarithmic, and each bar starts at 1, so that a loss points to the left.
    low, high = math.floor(math.log2(min(1, *leads.values()))), math.ceil(math.log2(max(2, *leads.values())))
    bottom = ROW * (len(leads) + 2)

    def place(lead: float) -> int:
        return round(LABELS + (WIDTH - LABELS - MARGIN) * (math.log2(lead) - low) / (high - low))

    def text(x: int, y: int, words: str, anchor: str) -> str:
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + ROW}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(WIDTH // 2, ROW, "The fastest peer's time divided by gradc's", "middle"),
    ]
    for tick in (2.0**power for power in range(low, high + 1)):
        lines.append(f'<path d="M{place(tick)} {2 * ROW - 6}V{bottom}" stroke="#ddd"/>')
        lines.append(text(place(tick), bottom + 15, f"{tick:g}x", "middle"))
    for row, (name, lead) in enumerate(leads.items()):
        top, (left, right) = ROW * (row + 2), sorted([place(1), place(lead)])
        colour = "#2f6db5" if lead >= 1 else "#c8452f"
        lines.append(f'<rect x="{left}" y="{top}" width="{right - left}" height="16" fill="{colour}"/>')
        lines += [text(LABELS - 8, top + 13, name, "end"), text(right + 5, top + 13, f"{lead:.2f}x", "start")]
    return "\n".join([*lines, "</svg>"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    path = parser.parse_args().figures
    leads = {name: row["lead"] for name, row in json.loads(path.read_text())["workloads"].items() if row["lead"]}
    if not leads:
        parser.error(f"{path} has no peer's times")
    print(chart(leads))


if __name__ == "__main__":
    main()
