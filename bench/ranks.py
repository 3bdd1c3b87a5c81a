"""Times a training step on 1, 2, 4, ... single-threaded MPI ranks, beside PyTorch's DistributedDataParallel over Gloo.

The global batch stays the same. Launchers listen on every interface, so each run gets a network namespace of its own.
"""

from __future__ import annotations

import argparse
import math
import os
import tempfile
from pathlib import Path

import harness
from workloads import WORKLOADS, Workload

LAUNCH_SECONDS = 5.0  # what starting and ending the ranks may add to the logged time


def launcher(ranks: int, binds: bool = True) -> list[str]:
    """Ranks that are timed get a hardware thread each. Others may be more than the machine has."""
    isolated = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    isolated += ["sh", "-ec", 'PATH=$PATH:/usr/sbin ip link set lo up; exec "$@"', "sh"]
    placing = ["--use-hwthread-cpus", "--bind-to", "hwthread"] if binds else ["--oversubscribe", "--bind-to", "none"]
    return [*isolated, "mpirun", "--allow-run-as-root", *placing, "-n", str(ranks)]


def contest(workload: Workload, folder: Path, args: argparse.Namespace) -> None:
    cores = len(os.sched_getaffinity(0))
    counts = [2**power for power in range(cores.bit_length()) if workload.batch % 2**power == 0]
    data, exe, out = folder / "data.npz", folder / "model", folder / workload.name
    harness.write_training_data(workload, data)
    harness.compile_model(args.dlc, workload.model, workload.defines, exe, flags=["--mpi"])

    fit = [*harness.fit_command(workload, exe, data, out), "--threads", "1"]
    contenders = {"dlc": (fit, dict(os.environ), LAUNCH_SECONDS)}
    if not args.no_peer:
        environment = harness.peer_environment(folder) | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
        contenders["torch-ddp"] = harness.worker("train-ranks", workload, data, out, "ddp"), environment, math.inf
    best = {name: dict.fromkeys(counts, math.inf) for name in contenders}
    for count in counts * args.rounds:
        for name, (command, environment, unlogged) in contenders.items():
            run = harness.measure([*launcher(count), *command], environment, out, workload.steps, unlogged)
            best[name][count] = min(best[name][count], run.step_ms)

    print(f"{workload.name + ', ranks':<16}" + "".join(f"{count:>21}" for count in counts))
    for name, times in best.items():
        print(f"  {name:<14}" + "".join(f"{ms:10.2f} ms {times[1] / ms:6.2f}x" for ms in times.values()), flush=True)


def main() -> None:
    parser = harness.make_parser(__doc__, list(WORKLOADS), default=["matcher"])
    parser.add_argument("--no-peer", action="store_true", help="time dlc alone")
    args = parser.parse_args()
    for name in args.only:
        with tempfile.TemporaryDirectory() as scratch:
            contest(WORKLOADS[name], Path(scratch), args)


if __name__ == "__main__":
    main()
