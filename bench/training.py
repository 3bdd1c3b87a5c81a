"""Runs every training benchmark beside its peers: compare.py's workloads, and then fine_tuning.py's.

It first measures the machine's peak, and gives each workload's share of that. Options that it does not know go to
fine_tuning.py, which needs --minilm, --smollm and --stsb. Without any, that part is left out.
"""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import harness
import peak
from workloads import HERE, WORKLOADS


def main() -> None:
    parser = harness.make_parser(__doc__, list(WORKLOADS))
    parser.add_argument("--compare-peers", default="torch,torch-compile,jax", metavar="LIST", help="for compare.py")
    args, for_fine_tuning = parser.parse_known_args()
    common = ["--dlc", args.dlc, "--rounds", str(args.rounds)]
    with tempfile.TemporaryDirectory() as scratch:
        program, results = peak.build_probe(Path(scratch)), Path(scratch, "results.json")
        most = max(peak.run_probe(program)[0] for _ in range(args.rounds))
        chosen = ["--only", ",".join(args.only), "--peers", args.compare_peers, "--json", str(results)]
        subprocess.run([sys.executable, HERE / "compare.py", *common, *chosen], check=True)
        workloads = json.loads(results.read_text())["workloads"]

    print(f"\n{'':<10}{'against the best peer':>22}{f'of the peak, {most:.0f} GFLOP/s':>28}")
    for name, result in workloads.items():
        ratio = f"{result['speed_ratio']:.2f}" if "speed_ratio" in result else "-"
        print(f"{name:<10}{ratio:>22}{1000 * result['gflop'] / result['best']['dlc']['step_ms'] / most:>28.0%}")
    for label, is_example in (("the examples", True), ("the others", False)):
        group = [name for name in workloads if (HERE not in WORKLOADS[name].model.parents) == is_example]
        if group and args.compare_peers:
            mean = statistics.geometric_mean(workloads[name]["speed_ratio"] for name in group)
            print(f"geometric mean of {label}: {mean:.2f}", flush=True)
    if for_fine_tuning:
        subprocess.run([sys.executable, HERE / "fine_tuning.py", *common, *for_fine_tuning], check=True)


if __name__ == "__main__":
    main()
