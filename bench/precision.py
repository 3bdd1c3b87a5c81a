"""A training step on the CPU in bf16, as a ratio to f32: the planned activations, the peak memory and the time."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import costs
import harness
import turns
from page import print_table
from workloads import WORKLOADS

PRECISIONS = ("f32", "bf16")


def table_row(name: str, args: argparse.Namespace) -> list[str]:
    workload = turns.lengthened(WORKLOADS[name])
    activations = {}
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "data.npz")
        harness.write_training_data(workload, data)
        for precision in PRECISIONS:
            exe = Path(scratch, precision)
            harness.compile_model(args.dlc, workload.model, workload.defines, exe, flags=["--precision", precision])
            activations[precision] = costs.plan(exe, "--batch-size", workload.batch)["fit"]["activation_bytes"]
        exes = {precision: Path(scratch, precision) for precision in PRECISIONS}
        runs = turns.time_executables(workload, exes, data, args.rounds)
    peaks = {precision: run.peak_mib for precision, run in runs.items()}
    times = {precision: run.step_ms for precision, run in runs.items()}
    return [name, *(f"{figure['bf16'] / figure['f32']:.2f}" for figure in (activations, peaks, times))]


def main() -> None:
    args = harness.make_parser(__doc__, list(WORKLOADS), ["mlp", "cnn", "resnet", "gpt", "lstm"]).parse_args()
    headings = ["Model", "Activations", "Peak resident memory", "A step's time"]
    print_table(headings, (table_row(name, args) for name in args.only))


if __name__ == "__main__":
    main()
