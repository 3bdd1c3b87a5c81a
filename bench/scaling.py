"""Times a training step on one thread, and on each power of two up to all the cores."""

from __future__ import annotations

import argparse
import math
import os
import tempfile
from pathlib import Path

import harness
from page import print_table
from workloads import WORKLOADS


def table_row(name: str, counts: list[int], args: argparse.Namespace) -> list[str]:
    workload, best_ms = WORKLOADS[name], dict.fromkeys(counts, math.inf)
    with tempfile.TemporaryDirectory() as scratch:
        data, exe, out = (Path(scratch, file) for file in ("data.npz", "model", name))
        harness.write_training_data(workload, data)
        harness.compile_model(args.dlc, workload.model, workload.defines, exe)
        for count in counts * args.rounds:
            command = [*harness.fit_command(workload, exe, data, out), "--threads", str(count)]
            run = harness.measure(command, None, out, workload.steps, harness.UNLOGGED_SECONDS["cpu"])
            best_ms[count] = min(best_ms[count], run.step_ms)
    return [name, f"{best_ms[1]:.1f}", *(f"{best_ms[1] / best_ms[count]:.2f}" for count in counts[1:])]


def main() -> None:
    args = harness.make_parser(__doc__, list(WORKLOADS), ["dkn", "ade", "matcher", "ssd"]).parse_args()
    cores = len(os.sched_getaffinity(0))
    counts = sorted({cores, *(2**power for power in range(cores.bit_length()))})
    headings = ["Model", "One thread, ms", *(f"{count} threads, times as fast" for count in counts[1:])]
    print_table(headings, (table_row(name, counts, args) for name in args.only))


if __name__ == "__main__":
    main()
