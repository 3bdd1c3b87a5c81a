"""Times one training step of dlc's executables against PyTorch and JAX twins of the same programs.

Every run is a process of its own with all the cores, and the contenders take turns: see turns.py. A step's time is the
geometric mean of all rounds, and any other figure is its best round's.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import re
import statistics
import subprocess
import tempfile
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import harness
import turns
from workloads import COMPARED, Workload

PEERS = ("torch", "torch-compile", "jax")


def step_gflop(workload: Workload, exe: Path, data: Path, out: Path) -> float:
    """The plain algorithm's arithmetic in a step, as --profile counts it. Work that is skipped counts too."""
    command = [*harness.fit_command(replace(workload, steps=2), exe, data, out), "--profile"]
    printed = subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout
    ms, speed = re.findall(r"^ *([\d.]+) +[\d.]+% +([\d.]+) .* total$", printed, re.MULTILINE)[0]
    return float(ms) * float(speed) / 1000


def contest(workload: Workload, folder: Path, args: argparse.Namespace) -> dict[str, Any]:
    data, exe = folder / "data.npz", folder / "model"
    harness.write_training_data(workload, data)
    seconds = harness.compile_model(args.dlc, workload.model, workload.defines, exe, args.device)
    result: dict[str, Any] = {"batch": workload.batch, "defines": workload.defines, "compile_seconds": seconds}
    if args.device == "cpu":
        result["gflop"] = step_gflop(workload, exe, data, folder / "profile")

    def start(name: str) -> harness.Training:
        out = folder / name
        if name == "dlc":
            command = harness.fit_command(workload, exe, data, out, args.device)
            return harness.Training(command, None, out, workload.steps, harness.UNLOGGED_SECONDS[args.device])
        command = harness.worker("train", workload, name, data, out, args.device, workload.batch, workload.steps)
        return harness.Training(command, harness.peer_environment(args.cache), out, workload.steps, math.inf)

    starters = {name: partial(start, name) for name in [*args.peers, "dlc"]}
    runs = [turns.take_turns(starters) for _ in range(args.rounds)]
    rounds = {name: [asdict(run[name]) for run in runs] for name in starters}
    best = {name: asdict(turns.combined([run[name] for run in runs])) for name in starters}
    if args.peers:
        for ratio, key in (("speed_ratio", "step_ms"), ("memory_ratio", "peak_mib")):
            result[ratio] = min(best[peer][key] for peer in args.peers) / best["dlc"][key]
    return {**result, "best": best, "rounds": rounds}


def show(name: str, result: dict[str, Any]) -> None:
    print(f"\n{name + ', batch ' + str(result['batch']):<20}{'step ms':>10}{'peak MiB':>10}{'first step s':>14}")
    for contender, run in result["best"].items():
        print(f"  {contender:<18}{run['step_ms']:10.2f}{run['peak_mib']:10.0f}{run['first_step_seconds']:14.2f}")
    print(f"  dlc compiled in {result['compile_seconds']:.2f} s", flush=True)
    if "speed_ratio" in result:
        print(
            f"  best peer / dlc: speed {result['speed_ratio']:.2f}x, memory {result['memory_ratio']:.2f}x", flush=True
        )


def parse_arguments() -> argparse.Namespace:
    parser = harness.make_parser(__doc__, list(COMPARED))
    parser.add_argument("--peers", type=harness.names, default=list(PEERS), metavar=",".join(PEERS))
    parser.add_argument("--device", choices=list(harness.UNLOGGED_SECONDS), default="cpu")
    parser.add_argument("--batch-size", type=harness.positive, metavar="N", help="instead of each workload's own")
    parser.add_argument("--json", type=Path, metavar="FILE")
    parser.add_argument("--cache", type=Path, default=harness.CACHE, metavar="DIR", help="for the peers' compiled code")
    args = parser.parse_args()
    if unknown := [peer for peer in args.peers if peer not in PEERS]:
        parser.error(f"unknown peer: {', '.join(unknown)}")
    return args


def main() -> None:
    args = parse_arguments()
    results: dict[str, Any] = {}
    ratios: dict[str, float] = {}
    report: dict[str, Any] = {"device": args.device, "cores": len(os.sched_getaffinity(0)), "workloads": results}
    for name in args.only:
        workload = turns.lengthened(replace(COMPARED[name], batch=args.batch_size or COMPARED[name].batch))
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(scratch, name)).mkdir()
            results[name] = contest(workload, folder, args)
        show(name, results[name])
        if args.peers:
            ratios[name] = results[name]["speed_ratio"]
            report.update(geometric_mean=statistics.geometric_mean(ratios.values()), worst=min(ratios.values()))
        if args.json:
            args.json.write_text(json.dumps(report, indent=1) + "\n")
    if ratios:
        worst = f"{report['worst']:.2f}x ({min(ratios, key=ratios.__getitem__)})"
        print(f"\nspeed against the best peer: geometric mean {report['geometric_mean']:.2f}x, worst {worst}")


if __name__ == "__main__":
    main()
