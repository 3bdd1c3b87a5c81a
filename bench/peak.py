"""Measures the machine's arithmetic and memory peaks, and large matrix products against the first, on all cores."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

import harness
import numpy as np
from page import print_table
from workloads import HERE, Workload

SIZE, DEPTH = 2048, 4
PRODUCTS = {"forward": DEPTH, "training": 3 * DEPTH - 1}  # in a step; the input needs no gradient
TITLES = {"forward": f"Products of {SIZE} x {SIZE} matrices", "training": "Those, with both gradients and the update"}


def build_probe(folder: Path) -> Path:
    flags = ["-O2", "-march=native", "-ffp-contract=fast", "-pthread"]
    harness.timed("cc", *flags, HERE / "peak.c", "-o", folder / "peak")
    return folder / "peak"


def run_probe(probe: Path) -> list[float]:
    """GFLOP/s and GB/s, on all cores."""
    return [float(word) for word in harness.timed(probe, len(os.sched_getaffinity(0)))[1].split()]


def main() -> None:
    args = harness.make_parser(__doc__, list(PRODUCTS)).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        probe = build_probe(folder)
        np.savez(folder / "data.npz", x=np.random.default_rng(0).normal(size=(SIZE, SIZE)).astype(np.float32))
        commands = {}
        for name in args.only:
            defines = {"size": SIZE, "depth": DEPTH, "backward": int(name == "training")}
            workload = Workload(name, HERE / "models/products.dl", SIZE, 6, defines)
            harness.compile_model(args.dlc, workload.model, defines, folder / f"{name}.exe")
            commands[name] = harness.fit_command(workload, folder / f"{name}.exe", folder / "data.npz", folder / name)

        peak, bandwidth, speeds = 0.0, 0.0, dict.fromkeys(commands, 0.0)
        for _ in range(args.rounds):
            arithmetic, memory = run_probe(probe)
            peak, bandwidth = max(peak, arithmetic), max(bandwidth, memory)
            for name, command in commands.items():
                run = harness.measure(command, None, folder / name, 6, harness.UNLOGGED_SECONDS["cpu"])
                speeds[name] = max(speeds[name], PRODUCTS[name] * 2e-6 * SIZE**3 / run.step_ms)
    rows = [["Multiply-adds alone", f"{peak:.0f} GFLOP/s"], ["Memory, read and written", f"{bandwidth:.0f} GB/s"]]
    rows += [[TITLES[name], f"{speed / peak:.0%} of the multiply-adds' speed"] for name, speed in speeds.items()]
    print_table(["On all cores", "Speed"], rows)


if __name__ == "__main__":
    main()
