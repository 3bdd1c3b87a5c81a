"""Draws the README's chart from the results that `training.py --json` wrote."""

from __future__ import annotations

import argparse
import json
from html import escape
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
# The chart has no background. These colours have enough contrast on both white and black.
GREY, BLUE, GREEN = "#767676", "#3b7dd8", "#2e9160"
NAMES_WIDTH, PANEL_WIDTH, LONGEST_BAR = 190, 290, 230
TOP, ROW_HEIGHT, BAR_HEIGHT, FOOT_HEIGHT = 34, 24, 15, 46
PANELS = [("speed_ratio", "Times as fast", BLUE), ("memory_ratio", "Times less memory", GREEN)]
KINDS = {
    "mlp": "MLP",
    "cnn": "CNN",
    "dkn": "News ranking",
    "ade": "Dialogue LSTM",
    "matcher": "Text matching",
    "ssd": "Object detection",
    "resnet": "ResNet",
    "gpt": "GPT",
    "lstm": "LSTM",
    "lstm512": "Wide LSTM",
    "lstm1024": "Wider LSTM",
    "gru": "GRU",
}


def text(x: float, y: float, words: str, anchor: str = "start", weight: str = "normal") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-weight="{weight}">{escape(words)}</text>'


def label(workload: str) -> str:
    kind = KINDS.get(workload, workload)
    return kind if kind.lower() == workload else f"{kind} ({workload})"


def panel(left: int, title: str, colour: str, ratios: list[float]) -> list[str]:
    """Bars from zero, and a dashed line at 1, where the peer is."""
    unit = LONGEST_BAR / max(1, *ratios)
    bottom = TOP + ROW_HEIGHT * len(ratios)
    shapes = [text(left, TOP - 14, title, weight="bold")]
    for row, ratio in enumerate(ratios):
        top = TOP + row * ROW_HEIGHT
        shapes.append(f'<rect x="{left}" y="{top}" width="{ratio * unit:.1f}" height="{BAR_HEIGHT}" fill="{colour}"/>')
        shapes.append(text(left + max(ratio, 1) * unit + 6, top + BAR_HEIGHT - 3, f"{ratio:.1f}"))
    shapes.append(f'<path d="M{left + unit:.1f} {TOP - 6}V{bottom}" stroke="{GREY}" stroke-dasharray="3 3"/>')
    shapes.append(text(left + unit, bottom + 14, "1", anchor="middle"))
    return shapes


def chart(results: dict[str, Any]) -> str:
    workloads = dict(sorted(results["workloads"].items(), key=lambda item: -item[1]["speed_ratio"]))
    width, height = NAMES_WIDTH + PANEL_WIDTH * len(PANELS), TOP + ROW_HEIGHT * len(workloads) + FOOT_HEIGHT
    shapes = [
        text(NAMES_WIDTH - 10, TOP + row * ROW_HEIGHT + BAR_HEIGHT - 3, label(name), anchor="end")
        for row, name in enumerate(workloads)
    ]
    for column, (key, title, colour) in enumerate(PANELS):
        shapes += panel(NAMES_WIDTH + column * PANEL_WIDTH, title, colour, [run[key] for run in workloads.values()])
    machine = f"{results['cores']} CPU cores" if results["device"] == "cpu" else "a GPU"
    caption = f"A training step on {machine}. 1 is the best of PyTorch and JAX for that model."
    shapes.append(text(width / 2, height - 8, caption, anchor="middle"))
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        f'font-family="sans-serif" font-size="13" fill="{GREY}">'
    )
    return "\n".join([opening, *shapes, "</svg>", ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, default=ROOT / "bench/results/training.json", metavar="FILE")
    parser.add_argument("--out", type=Path, default=ROOT / "docs/training-step.svg", metavar="FILE")
    args = parser.parse_args()
    args.out.write_text(chart(json.loads(args.json.read_text())))


if __name__ == "__main__":
    main()
