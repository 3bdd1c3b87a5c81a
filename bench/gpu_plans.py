"""Prints what `plan --device cuda` counts for a training step in bf16. Nothing runs, and no GPU is needed."""

from __future__ import annotations

import tempfile
from pathlib import Path

import costs
import harness
from page import print_table
from workloads import LARGE_WORKLOADS

GIB = 2**30
TITLES = {
    "gpt2": "GPT-2, 16 rows of 1,024 tokens",
    "bert": "BERT, 32 rows of 128 tokens",
    "resnet50": "ResNet-50, 128 images",
}

# GPT-2's shape with 6.7 billion weights.
SHARDED_SIZES = {"width": 4096, "depth": 32, "heads": 32, "tokens": 4096}
SHARDED_FLAGS = ["--shard", "weights", "--precision", "bf16", "--memory-limit", "40G"]
SHARDED_GPUS, SHARDED_BATCH = 8, 64


def counts_row(dlc: str, name: str, exe: Path) -> list[object]:
    workload = LARGE_WORKLOADS[name]
    harness.compile_model(dlc, workload.model, workload.defines, exe, "cuda", ["--precision", "bf16"])
    plan = costs.plan(exe, "--device", "cuda", "--batch-size", workload.batch)
    step = plan["fit"]
    moved, on_tensor_cores = step["bytes_moved"] / 1e9, step["tensor_core_flops"] / step["flops"]
    return [TITLES[name], step["launches"], f"{moved:.1f}", f"{on_tensor_cores:.0%}", f"{plan['fit_bytes'] / GIB:.1f}"]


def sharded_row(dlc: str, exe: Path) -> list[object]:
    harness.compile_model(dlc, LARGE_WORKLOADS["gpt2"].model, SHARDED_SIZES, exe, "cuda", SHARDED_FLAGS)
    plan = costs.plan(exe, "--device", "cuda", "--ranks", SHARDED_GPUS, "--batch-size", SHARDED_BATCH)
    return [SHARDED_GPUS, SHARDED_BATCH, f"{plan['fit_bytes'] / GIB:.1f}"]


def main() -> None:
    args = harness.make_parser(__doc__, [*TITLES, "sharded"], has_rounds=False).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        exe = Path(scratch, "model")
        if counted := [name for name in args.only if name in TITLES]:
            headings = ["Model and batch", "Launches", "Moved, GB", "Arithmetic on tensor cores", "Memory, GiB"]
            print_table(headings, (counts_row(args.dlc, name, exe) for name in counted))
        if "sharded" in args.only:
            print_table(["GPUs", "Batch", "Planned on each, GiB"], [sharded_row(args.dlc, exe)])


if __name__ == "__main__":
    main()
