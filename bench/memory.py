"""Measures peak resident memory: under the two memory limits, in evaluation at two sizes of data, and with sharding."""

from __future__ import annotations

import argparse
import json
import math
import tempfile
from dataclasses import replace
from pathlib import Path

import costs
import harness
import numpy as np
from costs import MIB
from page import print_table
from ranks import launcher
from safetensors.numpy import load_file
from sharding import MODES
from worker import write_data
from workloads import WORKLOADS

# Nearly all of its memory is activations. `dlc --memory-limit` plans for the batch in the program, which is 16.
MATCHER = replace(
    WORKLOADS["matcher"], batch=16, steps=5, defines={"words": 2000, "width": 128, "heads": 4, "tokens": 128}
)

DKN = replace(WORKLOADS["dkn"], steps=1, defines={"dim": 8, "filters": 8})
DKN_ROWS = (14_747, 147_470)

# A model that is nearly all weights, and one that has nearly none, to measure what is not the model's.
LARGE_GPT = {"width": 768, "heads": 12, "depth": 12, "tokens": 8}
TINY_GPT = {"width": 8, "heads": 1, "depth": 1, "tokens": 8}
RANKS = 4


def largest_difference(first: Path, second: Path) -> float:
    """Between the weights that two runs end with. Their optimisers' state is left out."""
    ours, theirs = (load_file(run / "last.safetensors") for run in (first, second))
    return max(float(np.abs(ours[name] - theirs[name]).max()) for name in ours if not name.startswith("resume/"))


def measure_limits(folder: Path, args: argparse.Namespace) -> None:
    data, plain, limited = folder / "data.npz", folder / "plain", folder / "limited"
    write_data(MATCHER, str(data), str(MATCHER.batch * MATCHER.steps))
    harness.compile_model(args.dlc, MATCHER.model, MATCHER.defines, plain)
    limit = ["--memory-limit", str(costs.plan(plain)["fit_bytes"] // 3)]
    harness.compile_model(args.dlc, MATCHER.model, MATCHER.defines, limited, flags=limit)

    # Each has its executable, and that one's options.
    variants: dict[str, tuple[Path, list[str]]] = {
        "None": (plain, []),
        "A third, by gradient accumulation": (plain, limit),
        "A third, by activation checkpointing": (limited, []),
    }
    runs = {title: folder / f"run-{number}" for number, title in enumerate(variants)}
    peak_mib, step_ms = dict.fromkeys(variants, 0.0), dict.fromkeys(variants, math.inf)
    for title, (exe, options) in list(variants.items()) * args.rounds:
        usage = costs.usage(*harness.fit_command(MATCHER, exe, data, runs[title]), *options, "--overwrite")
        peak_mib[title] = max(peak_mib[title], usage.peak_mib)
        step_ms[title] = min(step_ms[title], harness.mean_step_ms(runs[title] / "log.jsonl", MATCHER.steps))

    def table_row(title: str) -> list[str]:
        exe, options = variants[title]
        memory = [f"{costs.plan(exe, *options)['fit_bytes'] / MIB:.0f}", f"{peak_mib[title]:.0f}"]
        difference = largest_difference(runs["None"], runs[title])
        return [title, *memory, f"{step_ms[title] / step_ms['None']:.2f}", f"{difference:.1g}"]

    headings = ["Limit", "Planned, MiB", "Peak, MiB", "A step, times as long", "Largest difference in a weight"]
    print_table(headings, map(table_row, variants))


def measure_evaluation(folder: Path, args: argparse.Namespace) -> None:
    data, exe, run = folder / "data.npz", folder / "model", folder / "run"
    write_data(DKN, str(data), str(DKN.batch))
    harness.compile_model(args.dlc, DKN.model, DKN.defines, exe)
    harness.timed(*harness.fit_command(DKN, exe, data, run))

    def table_row(count: int) -> list[str]:
        write_data(DKN, str(data), str(count))
        usage = costs.usage(exe, "eval", "--data", data, "--weights", run / "last.safetensors")
        return [f"{count:,}", f"{data.stat().st_size / MIB:.0f}", f"{usage.peak_mib:.1f}"]

    print_table(["Rows evaluated", "File, MiB", "Peak, MiB"], map(table_row, DKN_ROWS))


def resident_and_planned(mode: str | None, sizes: dict[str, int], folder: Path, dlc: str) -> tuple[float, float]:
    """In MiB: the largest rank's peak over a whole run, with its start and its checkpoint, and what `plan` says."""
    workload = replace(WORKLOADS["gpt"], defines=sizes, batch=RANKS, steps=2)
    exe, data = folder / "model", folder / "rows.jsonl"
    harness.compile_model(dlc, workload.model, sizes, exe, flags=["--shard", mode] if mode else [])
    data.write_text(RANKS * (json.dumps({"ids": list(range(sizes["tokens"] + 1))}) + "\n"))
    fit = [*harness.fit_command(workload, exe, data, folder / "run"), "--threads", "1", "--overwrite"]
    usage = costs.usage(*fit, launcher=launcher(RANKS, binds=False) if mode else [])
    plan = costs.plan(exe, "--ranks", RANKS if mode else 1, "--batch-size", workload.batch, "--threads", 1)
    return usage.peak_mib, plan["fit_bytes"] / MIB


def measure_sharding(folder: Path, args: argparse.Namespace) -> None:
    def beyond_a_tiny_model(mode: str | None) -> np.ndarray:
        large, tiny = (resident_and_planned(mode, sizes, folder, args.dlc) for sizes in (LARGE_GPT, TINY_GPT))
        return np.subtract(large, tiny)

    found = {"One process": beyond_a_tiny_model(None)}
    found |= {f"`--shard {mode}` on {RANKS} ranks": beyond_a_tiny_model(mode) for mode in MODES}
    alone, _ = found["One process"]
    rows = [
        [title, f"{resident:,.0f}", f"{resident / alone:.2f}", f"{resident / planned:.2f}"]
        for title, (resident, planned) in found.items()
    ]
    print_table(["Training", "A rank's peak, MiB", "Against one process", "Against the plan"], rows)


MEASUREMENTS = {"limits": measure_limits, "evaluation": measure_evaluation, "sharding": measure_sharding}


def main() -> None:
    args = harness.make_parser(__doc__, list(MEASUREMENTS)).parse_args()
    for name in args.only:
        with tempfile.TemporaryDirectory() as scratch:
            MEASUREMENTS[name](Path(scratch), args)


if __name__ == "__main__":
    main()
