"""Times a training step on 1, 2, 4, ... single-threaded MPI ranks, beside PyTorch's DistributedDataParallel over Gloo.

The global batch stays the same. Launchers listen on every interface, so each run gets a network namespace of its own.
"""

from __future__ import annotations

import argparse
import math
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import harness
from page import print_table
from workloads import WORKLOADS, Workload

LAUNCH_SECONDS = 5.0  # what starting and ending the ranks may add to the logged time


def launcher(ranks: int, binds: bool = True) -> list[str]:
    """Ranks that are timed get a hardware thread each. Others may be more than the machine has."""
    isolated = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    isolated += ["sh", "-ec", 'PATH=$PATH:/usr/sbin ip link set lo up; exec "$@"', "sh"]
    placing = ["--use-hwthread-cpus", "--bind-to", "hwthread"] if binds else ["--oversubscribe", "--bind-to", "none"]
    return [*isolated, "mpirun", "--allow-run-as-root", *placing, "-n", str(ranks)]


@dataclass
class Contender:
    command: list[str]
    environment: dict[str, str] | None
    unlogged_seconds: float


class Contest:
    """Contenders that train one workload on the same rows, in a folder of theirs."""

    def __init__(self, workload: Workload, folder: Path) -> None:
        self.workload, self.folder = workload, folder
        self.data, self.out = folder / "data.npz", folder / workload.name
        self.contenders: dict[str, Contender] = {}
        harness.write_training_data(workload, self.data)

    def add_dlc(self, name: str, dlc: str, *flags: str) -> None:
        exe = self.folder / f"model-{name}"
        harness.compile_model(dlc, self.workload.model, self.workload.defines, exe, flags=flags)
        fit = harness.fit_command(self.workload, exe, self.data, self.out)
        self.contenders[name] = Contender([*fit, "--threads", "1"], None, LAUNCH_SECONDS)

    def add_pytorch(self, sharing: str) -> None:
        command = harness.worker("train-ranks", self.workload, self.data, self.out, sharing)
        environment = harness.peer_environment(self.folder) | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
        self.contenders[sharing] = Contender(command, environment, math.inf)

    def step_ms(self, counts: list[int], rounds: int) -> dict[tuple[str, int], float]:
        """The best of each contender on each count of ranks. They take turns."""
        best = {(name, count): math.inf for count in counts for name in self.contenders}
        for name, count in list(best) * rounds:
            own = self.contenders[name]
            command = [*launcher(count), *own.command]
            run = harness.measure(command, own.environment, self.out, self.workload.steps, own.unlogged_seconds)
            best[name, count] = min(best[name, count], run.step_ms)
        return best


def table_rows(args: argparse.Namespace) -> Iterator[list[object]]:
    cores = len(os.sched_getaffinity(0))
    for workload in (WORKLOADS[name] for name in args.only):
        counts = [2**power for power in range(cores.bit_length()) if workload.batch % 2**power == 0]
        with tempfile.TemporaryDirectory() as scratch:
            contest = Contest(workload, Path(scratch))
            contest.add_dlc("dlc", args.dlc, "--mpi")
            if not args.no_peer:
                contest.add_pytorch("ddp")
            best = contest.step_ms(counts, args.rounds)
        for count in counts:
            row: list[object] = [workload.name, count]
            for name in contest.contenders:
                row += [f"{best[name, count]:.0f}", f"{best[name, 1] / best[name, count]:.2f}"]
            yield row


def main() -> None:
    parser = harness.make_parser(__doc__, list(WORKLOADS), default=["matcher"])
    parser.add_argument("--no-peer", action="store_true", help="time dlc alone")
    args = parser.parse_args()
    peer = [] if args.no_peer else ["PyTorch, ms", "Against its one rank"]
    print_table(["Model", "Ranks", "dlc, ms", "Against one rank", *peer], table_rows(args))


if __name__ == "__main__":
    main()
