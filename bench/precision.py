"""A training step on the CPU in bf16, as a ratio to f32: the planned activations, the peak memory and the time."""

from __future__ import annotations

import argparse
import math
import tempfile
from pathlib import Path

import costs
import harness
from page import print_table
from workloads import WORKLOADS

PRECISIONS = ("f32", "bf16")


def table_row(name: str, args: argparse.Namespace) -> list[str]:
    workload = WORKLOADS[name]
    runs: dict[str, list[harness.Run]] = {precision: [] for precision in PRECISIONS}
    activations = {}
    with tempfile.TemporaryDirectory() as scratch:
        data, out = Path(scratch, "data.npz"), Path(scratch, name)
        harness.write_training_data(workload, data)
        for precision in PRECISIONS:
            exe = Path(scratch, precision)
            harness.compile_model(args.dlc, workload.model, workload.defines, exe, flags=["--precision", precision])
            activations[precision] = costs.plan(exe, "--batch-size", workload.batch)["fit"]["activation_bytes"]
        for precision in PRECISIONS * args.rounds:
            command = harness.fit_command(workload, Path(scratch, precision), data, out)
            runs[precision].append(harness.measure(command, None, out, workload.steps, math.inf))
    peaks = {precision: min(run.peak_mib for run in own) for precision, own in runs.items()}
    times = {precision: min(run.step_ms for run in own) for precision, own in runs.items()}
    return [name, *(f"{figure['bf16'] / figure['f32']:.2f}" for figure in (activations, peaks, times))]


def main() -> None:
    args = harness.make_parser(__doc__, list(WORKLOADS), ["mlp", "cnn", "resnet", "gpt", "lstm"]).parse_args()
    headings = ["Model", "Activations", "Peak resident memory", "A step's time"]
    print_table(headings, (table_row(name, args) for name in args.only))


if __name__ == "__main__":
    main()
