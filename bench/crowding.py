"""Times a training step alone, and beside one busy process for each core. A fair share takes twice as long."""

from __future__ import annotations

import argparse
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import harness
from page import print_table
from workloads import WORKLOADS


def mean_step_ms(command: list[str], out: Path, steps: int, spinner_count: int) -> float:
    """A short step often fits in one time slice, so a median would not see the others."""
    spinners = [subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"]) for _ in range(spinner_count)]
    try:
        harness.measure(command, None, out, steps, math.inf)
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()
    return harness.mean_step_ms(out / "log.jsonl", steps)


def table_row(name: str, args: argparse.Namespace) -> list[str]:
    workload = WORKLOADS[name]
    with tempfile.TemporaryDirectory() as scratch:
        data, exe, out = (Path(scratch, file) for file in ("data.npz", "model", "run"))
        harness.write_training_data(workload, data)
        harness.compile_model(args.dlc, workload.model, workload.defines, exe)
        command = harness.fit_command(workload, exe, data, out)
        alone, crowded = (
            min(mean_step_ms(command, out, workload.steps, count) for _ in range(args.rounds))
            for count in (0, len(os.sched_getaffinity(0)))
        )
    return [name, f"{crowded / alone:.1f}"]


def main() -> None:
    args = harness.make_parser(__doc__, list(WORKLOADS), ["mlp", "lstm"]).parse_args()
    print_table(["Model", "A crowded step, times as long"], (table_row(name, args) for name in args.only))


if __name__ == "__main__":
    main()
