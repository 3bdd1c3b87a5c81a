"""Measures sharding on single-threaded MPI ranks of one machine: a step's time beside PyTorch's FSDP over Gloo, or with
--memory, each rank's resident memory beside one process's and beside the plan.

FSDP shards each block of a model. It runs both with and without resharding after the forward pass, and every ratio is
to the faster of the two.
"""

from __future__ import annotations

import argparse
import dataclasses
import json
import math
import os
import sys
import tempfile
from pathlib import Path

import harness
from ranks import LAUNCH_SECONDS, launcher
from workloads import WORKLOADS, Workload

MODES = ("optimizer", "weights")
MIB = 2**20

# For --memory: a model that is nearly all weights, and one that has nearly none, to measure what is not the model's.
LARGE = {"width": 768, "heads": 12, "depth": 12, "tokens": 8}
TINY = {"width": 8, "heads": 1, "depth": 1, "tokens": 8}

# Runs its arguments, and prints their peak resident memory in KiB. It is small, since a child inherits that figure.
PEAK_OF = """import os, sys
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
os.write(1, b"%d\\n" % usage.ru_maxrss)
sys.exit(status != 0)"""


def compile_for(mode: str | None, workload: Workload, folder: Path, args: argparse.Namespace) -> Path:
    exe = folder / (mode or "whole")
    harness.compile_model(args.dlc, workload.model, workload.defines, exe, flags=["--shard", mode] if mode else [])
    return exe


def time_steps(workload: Workload, folder: Path, args: argparse.Namespace) -> None:
    data, out = folder / "data.npz", folder / workload.name
    harness.write_training_data(workload, data)
    contenders = {}
    for mode in MODES:
        fit = harness.fit_command(workload, compile_for(mode, workload, folder, args), data, out)
        contenders[f"dlc --shard {mode}"] = [*fit, "--threads", "1"], dict(os.environ), LAUNCH_SECONDS
    environment = harness.peer_environment(folder) | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    for sharing in () if args.no_peer else ("fsdp", "fsdp-kept"):
        contenders[f"torch {sharing}"] = (
            harness.worker("train-ranks", workload, data, out, sharing),
            environment,
            math.inf,
        )
    best = dict.fromkeys(contenders, math.inf)
    for name, (command, environment, unlogged) in list(contenders.items()) * args.rounds:
        run = harness.measure([*launcher(args.ranks or 2), *command], environment, out, workload.steps, unlogged)
        best[name] = min(best[name], run.step_ms)
    peer = min((ms for name, ms in best.items() if name.startswith("torch")), default=None)
    print(f"{workload.name}, on {args.ranks or 2} ranks")
    for name, ms in best.items():
        print(f"  {name:<22}{ms:10.1f} ms" + (f"{peer / ms:7.2f}x" if peer else ""), flush=True)


def resident_and_planned(
    mode: str | None, sizes: dict[str, int], folder: Path, args: argparse.Namespace
) -> tuple[int, int]:
    """The largest rank's peak over a whole run, with its start and its checkpoint; and what `plan` says of it."""
    ranks = args.ranks or 4
    workload = dataclasses.replace(WORKLOADS["gpt"], defines=sizes, batch=ranks, steps=2)
    exe, data = compile_for(mode, workload, folder, args), folder / "rows.jsonl"
    data.write_text(ranks * (json.dumps({"ids": list(range(sizes["tokens"] + 1))}) + "\n"))
    fit = [*harness.fit_command(workload, exe, data, folder / "run"), "--threads", "1", "--overwrite"]
    start = launcher(ranks, binds=False) if mode else []
    peaks = harness.timed(*start, sys.executable, "-c", PEAK_OF, *fit)[1].split()
    options = ["--ranks", ranks if mode else 1, "--batch-size", workload.batch, "--threads", 1]
    plan = json.loads(harness.timed(exe, "plan", "--json", *options)[1])
    return 1024 * max(map(int, peaks)), plan["fit_bytes"]


def measure_memory(folder: Path, args: argparse.Namespace) -> None:
    print(f"{'MiB, less a tiny model':<26}{'resident':>10}{'planned':>10}{'to the plan':>13}{'to one process':>16}")
    alone = None
    for mode in (None, *MODES):
        large, tiny = (resident_and_planned(mode, sizes, folder, args) for sizes in (LARGE, TINY))
        resident, planned = large[0] - tiny[0], large[1] - tiny[1]
        alone = alone or resident
        name = f"--shard {mode}, {args.ranks or 4} ranks" if mode else "one process"
        print(
            f"{name:<26}{resident / MIB:10.0f}{planned / MIB:10.0f}{resident / planned:13.3f}{resident / alone:16.3f}"
        )


def main() -> None:
    parser = harness.make_parser(__doc__, list(WORKLOADS), default=["gpt", "matcher", "mlp"])
    parser.add_argument("--ranks", type=harness.positive, help="default: 2, or 4 with --memory")
    parser.add_argument("--no-peer", action="store_true", help="time dlc alone")
    parser.add_argument("--memory", action="store_true", help="measure memory, on a language model of 97M weights")
    args = parser.parse_args()
    for name in ["gpt"] if args.memory else args.only:
        with tempfile.TemporaryDirectory() as scratch:
            if args.memory:
                measure_memory(Path(scratch), args)
            else:
                time_steps(WORKLOADS[name], Path(scratch), args)


if __name__ == "__main__":
    main()
