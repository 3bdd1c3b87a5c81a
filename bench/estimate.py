"""Estimates scaling to many GPUs from the planned bytes and arithmetic. Nothing is timed, and no GPU is needed.

Each GPU takes the model's default batch. The lower figure has no overlap of exchange and arithmetic, and the higher has
the exchange hidden behind the backward pass, which is two thirds of the arithmetic.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import costs
import harness
from page import print_table
from workloads import example

COUNTS = (8, 64)


def estimate(name: str, exe: Path, args: argparse.Namespace) -> list[str]:
    summary = harness.timed(args.dlc, example(name), "--summary", "--mpi", "--no-cuda", "-o", exe)[1]
    total = next(line for line in summary.splitlines() if line.startswith("total"))
    rows = costs.plan(exe)["batch_size"]
    compute = 3 * rows * int(total.split()[-1].replace(",", "")) / (args.tflops * 1e12)
    cells = [name, str(rows), f"{1000 * compute:.0f} ms"]
    for count in COUNTS:
        payload = costs.plan(exe, "--ranks", count, "--batch-size", count * rows)["fit"]["exchanged_bytes"]
        exchange = 2 * (count - 1) / count * payload / (args.gbits * 1e9 / 8)
        low, high = (count * compute / (compute + max(0, exchange - hidden)) for hidden in (0, 2 / 3 * compute))
        cells += [f"{payload / 1e6:,.0f} MB", f"{low:.1f} to {high:.1f}"]
    return cells


def main() -> None:
    examples = ["mlp", "cnn", "dkn", "ade", "matcher", "ssd"]
    parser = harness.make_parser(__doc__, examples, ["matcher", "ssd", "ade"], has_rounds=False)
    parser.add_argument("--tflops", type=float, default=10, help="what one GPU sustains (default: 10)")
    parser.add_argument("--gbits", type=float, default=100, help="the slowest link in the ring (default: 100)")
    args = parser.parse_args()
    headings = ["Model", "Rows a GPU", "Arithmetic"]
    headings += [f"{what}, {count} GPUs" for count in COUNTS for what in ("Exchanged", "Estimated speed-up")]
    with tempfile.TemporaryDirectory() as scratch:
        print_table(headings, (estimate(name, Path(scratch, name), args) for name in args.only))


if __name__ == "__main__":
    main()
