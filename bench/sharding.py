"""Times a training step with each kind of --shard on single-threaded MPI ranks, beside PyTorch's FSDP over Gloo.

FSDP shards each block of a model. It runs both with and without resharding after the forward pass, and the faster
counts.
"""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import harness
from page import print_table
from ranks import Contest
from workloads import WORKLOADS

MODES = ("optimizer", "weights")
PEERS = ("fsdp", "fsdp-kept")


def table_rows(args: argparse.Namespace) -> Iterator[list[object]]:
    peers = () if args.no_peer else PEERS
    for name in args.only:
        with tempfile.TemporaryDirectory() as scratch:
            contest = Contest(WORKLOADS[name], Path(scratch))
            for mode in MODES:
                contest.add_dlc(mode, args.dlc, "--shard", mode)
            for sharing in peers:
                contest.add_pytorch(sharing)
            best = contest.step_ms([args.ranks], args.rounds)
        for mode in MODES:
            own_ms = best[mode, args.ranks]
            row = [name, args.ranks, f"`--shard {mode}`", f"{own_ms:.0f}"]
            if peers:
                peer_ms = min(best[sharing, args.ranks] for sharing in peers)
                row += [f"{peer_ms:.0f}", f"{peer_ms / own_ms:.2f}"]
            yield row


def main() -> None:
    parser = harness.make_parser(__doc__, list(WORKLOADS), default=["gpt"])
    parser.add_argument("--ranks", type=harness.positive, default=2)
    parser.add_argument("--no-peer", action="store_true", help="time dlc alone")
    args = parser.parse_args()
    peer = [] if args.no_peer else ["FSDP, ms", "Times as fast"]
    print_table(["Model", "Ranks", "Sharding", "dlc, ms", *peer], table_rows(args))


if __name__ == "__main__":
    main()
