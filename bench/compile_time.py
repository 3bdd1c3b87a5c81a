"""Times `dlc --check` and `dlc --no-cuda` on the examples at full size, and their growth with depth and length."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import harness
from costs import MIB
from page import print_table
from workloads import WORKLOADS, example

EXAMPLES = ["mlp", "cnn", "dkn", "ade", "bert", "matcher", "ssd", "pixel_link"]
# Each is compiled with the constant at this value, and at ten times that.
GROWTH = {"gpt": ("depth", 4), "resnet": ("depth", 2), "lstm": ("tokens", 20)}


def compile_seconds(model: Path, defines: dict[str, int], exe: Path, args: argparse.Namespace) -> float:
    return min(harness.compile_model(args.dlc, model, defines, exe) for _ in range(args.rounds))


def example_row(name: str, exe: Path, args: argparse.Namespace) -> list[str]:
    check = min(harness.timed(args.dlc, example(name), "--check")[0] for _ in range(args.rounds))
    seconds = compile_seconds(example(name), {}, exe, args)
    return [name, f"{1000 * check:.0f}", f"{seconds:.1f}", f"{exe.stat().st_size / MIB:.1f}"]


def growth_row(name: str, exe: Path, args: argparse.Namespace) -> list[str]:
    workload, (constant, size) = WORKLOADS[name], GROWTH[name]
    small, large = (
        compile_seconds(workload.model, workload.defines | {constant: value}, exe, args) for value in (size, 10 * size)
    )
    return [name, f"`{constant}`, from {size} to {10 * size}", f"{large / small:.1f}"]


def main() -> None:
    args = harness.make_parser(__doc__, [*EXAMPLES, *GROWTH]).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        exe = Path(scratch, "model")
        if examples := [name for name in args.only if name in EXAMPLES]:
            headings = ["Example", "`dlc --check`, ms", "`dlc --no-cuda`, s", "Executable, MiB"]
            print_table(headings, (example_row(name, exe, args) for name in examples))
        if growing := [name for name in args.only if name in GROWTH]:
            headings = ["Model", "Constant", "Compiling, times as long"]
            print_table(headings, (growth_row(name, exe, args) for name in growing))


if __name__ == "__main__":
    main()
