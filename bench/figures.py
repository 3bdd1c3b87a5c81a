"""Runs the scripts behind the manual's figures, and writes what each section prints to OUT/SECTION.md.

It goes on after a section that fails, whose output is in OUT/SECTION.failed. Timed sections need an idle machine.
"""

from __future__ import annotations

import argparse
import shlex
import subprocess
import sys
import time
from pathlib import Path

import harness
from workloads import HERE

# Each is a script with its arguments. It runs in the folder of inputs, and `kept/` there saves work in the next run.
TIMED = {
    "training": f"training.py --json {shlex.quote(str(HERE / 'results/training.json'))}",
    "fine-tuning": "fine_tuning.py --minilm all-MiniLM-L6-v2 --smollm SmolLM2-135M-Instruct "
    "--stsb stsb/stsb-en-train.csv",
    "peak": "peak.py",
    "inference": "inference.py all-MiniLM-L6-v2 stsb/stsb-en-test.csv --work kept/inference",
    "generation": "generation.py SmolLM2-135M-Instruct --work kept/generation",
    "threads": "scaling.py",
    "crowding": "crowding.py",
    "ranks": "ranks.py",
    "sharding": "sharding.py",
    "memory-limits": "memory.py --only limits",
    "precision": "precision.py",
    "importing": "importing.py --work kept/importing",
    "compiling": "compile_time.py",
    "text-files": "data.py",
    "parquet": "parquet.py",
    "tables": "tables.py",
    "images": "images.py bccd/JPEGImages",
    "tokenizer-speed": "tokens.py --speed text.txt SmolLM2-135M-Instruct t5-small bert-base-uncased",
}
UNTIMED = {
    "memory": "memory.py --only evaluation,sharding",
    "gpu-plans": "gpu_plans.py",
    "gpu-estimates": "estimate.py",
    "published": "published.py .",
    "perplexity": "perplexity.py stsb/stsb-en-test.csv SmolLM2-135M-Instruct distilgpt2",
    "tokenizer-answers": "tokens.py text.txt SmolLM2-135M-Instruct distilgpt2 llama2 llama3 qwen2 t5-small "
    "xlm-roberta-base bert-base-uncased",
    **{
        name: f"scores.py . --only {name}"
        for name in ("fashion", "adult", "dkn", "bert", "unet", "ade", "pixel_link", "ssd")
    },
}
SECTIONS = TIMED | UNTIMED


def run_section(name: str, args: argparse.Namespace) -> bool:
    script, *arguments = shlex.split(SECTIONS[name])
    command = [sys.executable, str(HERE / script), *arguments, "--dlc", str(Path(args.dlc).resolve())]
    if name in TIMED:
        command += ["--rounds", str(args.rounds)]
    passed, failed = args.out / f"{name}.md", args.out / f"{name}.failed"
    passed.unlink(missing_ok=True)
    start = time.perf_counter()
    with failed.open("w") as output:
        status = subprocess.run(command, cwd=args.inputs, stdout=output, stderr=subprocess.STDOUT, check=False)
    if status.returncode == 0:
        failed.rename(passed)
    print(f"{name:<20}{time.perf_counter() - start:6.0f} s  {failed if status.returncode else passed}", flush=True)
    return status.returncode == 0


def main() -> None:
    parser = harness.make_parser(__doc__, list(SECTIONS))
    parser.add_argument("inputs", type=Path, help="the folder that README.md describes")
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    if not args.inputs.is_dir():
        parser.error(f"{args.inputs} is not a folder")
    (args.inputs / "kept").mkdir(exist_ok=True)
    args.out.mkdir(parents=True, exist_ok=True)
    if failures := [name for name in args.only if not run_section(name, args)]:
        sys.exit(f"failed: {', '.join(failures)}")


if __name__ == "__main__":
    main()
