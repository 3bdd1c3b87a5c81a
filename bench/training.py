"""Runs compare.py's workloads beside their peers, and gives the manual's tables, with each one's share of the peak."""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import harness
import peak
from compare import PEERS
from page import print_table
from workloads import COMPARED, HERE

PEER_NAMES = {"torch": "PyTorch", "torch-compile": "`torch.compile`", "jax": "JAX"}


def print_steps(workloads: dict[str, Any], peers: list[str], peak_gflops: float) -> None:
    def row(name: str, result: dict[str, Any]) -> list[object]:
        best = result["best"]
        times = [f"{float(format(best[contender]['step_ms'], '.3g')):,g}" for contender in [*peers, "dlc"]]
        ratio = f"**{result['speed_ratio']:.2f}**" if peers else ""
        share = 1000 * result["gflop"] / best["dlc"]["step_ms"] / peak_gflops
        leanest = f"{min(best[peer]['peak_mib'] for peer in peers):.0f}" if peers else ""
        return [name, result["batch"], *times, ratio, f"{share:.0%}", leanest, f"{best['dlc']['peak_mib']:.0f}"]

    times = [f"{name}, ms" for name in [*map(PEER_NAMES.__getitem__, peers), "dlc"]]
    headings = ["Model", "Batch", *times, "Speed against the fastest", "Of the peak", "Leanest peer, MiB", "dlc, MiB"]
    print_table(headings, (row(name, result) for name, result in workloads.items()))


def print_means(workloads: dict[str, Any]) -> None:
    groups: dict[str, list[float]] = {}
    for name, result in workloads.items():
        group = "The others" if HERE in COMPARED[name].model.parents else "The examples, mlp to ssd"
        groups.setdefault(group, []).append(result["speed_ratio"])
    rows = [
        [name, f"**{statistics.geometric_mean(found):.2f}**", f"{min(found):.2f}"] for name, found in groups.items()
    ]
    print_table(["Models", "Geometric mean of the ratios", "Lowest"], rows)


def best_peak(probe: Path) -> float:
    """A single probe may meet a busy moment, which would flatter every share."""
    return max(peak.run_probe(probe)[0] for _ in range(5))


def main() -> None:
    parser = harness.make_parser(__doc__, list(COMPARED))
    parser.add_argument("--peers", type=harness.names, default=list(PEERS), metavar=",".join(PEERS))
    parser.add_argument("--json", type=Path, metavar="FILE", help="keep every round's figures, as chart.py reads them")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        probe, results = peak.build_probe(Path(scratch)), args.json or Path(scratch, "results.json")
        command = [sys.executable, str(HERE / "compare.py"), "--dlc", args.dlc, "--rounds", str(args.rounds)]
        command += ["--only", ",".join(args.only), "--peers", ",".join(args.peers), "--json", str(results)]
        before = best_peak(probe)
        subprocess.run(command, check=True)
        peak_gflops = max(before, best_peak(probe))
        workloads = json.loads(results.read_text())["workloads"]
    print(f"\nthe peak is {peak_gflops:.0f} GFLOP/s\n")
    print_steps(workloads, args.peers, peak_gflops)
    if args.peers:
        print_means(workloads)


if __name__ == "__main__":
    main()
