"""Times generation from a Hugging Face folder of Llama's kind, beside transformers and llama.cpp, at 32, 16 and 8 bits.

The folder's weights must be in bf16. Each contender is a process of its own, and they take turns. It reads one long
prompt, and continues one token greedily. dlc's times are differences between whole runs, so they include choosing
each token. With --text, it also gives dlc's perplexity on that file, with and without --quantize int8.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import harness
from workloads import HERE

LONG_PROMPT, NEW_TOKENS = 512, 128
REPEATS = 3  # of a text in one of dlc's runs, so that the time to load the weights matters less
PERPLEXITY_ROWS = 8  # each as long as the long prompt
CONTENDERS = {
    "32": ["dlc", "transformers", "llama.cpp f32"],
    "16": ["dlc", "llama.cpp bf16", "llama.cpp f16"],
    "8": ["dlc", "llama.cpp q8_0"],
}


@dataclass
class Figures:
    """The least of each over the rounds. `start` is a run that does next to nothing."""

    seconds: dict[str, float] = field(default_factory=dict)
    peak_mib: float = math.inf

    def add(self, name: str, seconds: float) -> None:
        self.seconds[name] = min(seconds, self.seconds.get(name, math.inf))

    def rate(self, name: str, tokens: int) -> float:
        return tokens / (self.seconds[name] - self.seconds.get("start", 0))


def peer(job: str, *arguments: object) -> list[object]:
    return [sys.executable, HERE / "generation_peers.py", job, *arguments]


def peak_mib(*command: object) -> tuple[float, str]:
    process = subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert process.stdout
    printed = process.stdout.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{' '.join(map(str, command))}: exit status {process.returncode}")
    return usage.ru_maxrss / 1024, printed


def build(bits: str, work: Path, args: argparse.Namespace) -> list[object]:
    """Gives the executable and the options that name its weights."""
    exe = work / f"model{bits}"
    flags = ["--quantize", "int8", "--weights", str(args.folder)] if bits == "8" else []
    harness.compile_model(args.dlc, work / "model.dl", {}, exe, flags=flags)
    return [exe, *{"32": ["--weights", work / "f32"], "16": ["--weights", args.folder], "8": []}[bits]]


def run_dlc(executable: list[object], work: Path, figures: Figures) -> None:
    exe, *weights = executable
    out = work / "out.jsonl"
    starts = [("start", 1, 1)] * REPEATS
    for name, length, new in [*starts, ("prompt", LONG_PROMPT + 1, 1), *starts, ("new", 1, NEW_TOKENS + 1)]:
        prompt = work / "prompt.jsonl"
        prompt.write_text(REPEATS * (json.dumps({"ids": list(range(1000, 1000 + length))}) + "\n"))
        options = ["--data", prompt, "--max-tokens", new, "--temperature", 0, "--batch-size", 1, "--out", out]
        figures.add(name, harness.timed(exe, "generate", *weights, *options)[0] / REPEATS)
        if any(len(json.loads(line)["ids"]) != new for line in out.read_text().splitlines()):
            sys.exit("dlc's text ended early")
    options += ["--max-batches", 1]
    figures.peak_mib = min(figures.peak_mib, peak_mib(exe, "generate", *weights, *options)[0])


def run_peer(name: str, work: Path, figures: Figures) -> None:
    job, path = ("transformers", work / "f32") if name == "transformers" else ("llama", work / f"{name[10:]}.gguf")
    peak, printed = peak_mib(*peer(job, path, LONG_PROMPT, NEW_TOKENS))
    for timing, seconds in json.loads(printed).items():
        figures.add(timing, seconds)
    figures.peak_mib = min(figures.peak_mib, peak)


def print_perplexities(executables: dict[str, list[object]], work: Path, args: argparse.Namespace) -> None:
    rows = work / "rows.jsonl"
    harness.timed(*peer("rows", args.folder, args.text, rows, PERPLEXITY_ROWS, LONG_PROMPT))
    for bits, (exe, *weights) in executables.items():
        scores = json.loads(harness.timed(exe, "eval", *weights, "--data", rows, "--json")[1])
        print(f"perplexity at {bits} bits: {math.exp(scores['loss']):.4f}")


def contest(work: Path, args: argparse.Namespace) -> None:
    names = {bits: [name for name in CONTENDERS[bits] if name == "dlc" or not args.no_peer] for bits in args.only}
    harness.timed(args.dlc, "import", args.folder, "--no-tokenizer", "-o", work / "model.dl")
    kinds = [name[10:] for listed in names.values() for name in listed if name.startswith("llama.cpp")]
    harness.timed(*peer("convert", args.folder, work, *kinds))
    executables = {bits: build(bits, work, args) for bits in names}
    figures = {(bits, name): Figures() for bits in names for name in names[bits]}
    for _ in range(args.rounds):
        for (bits, name), own in figures.items():
            if name == "dlc":
                run_dlc(executables[bits], work, own)
            else:
                run_peer(name, work, own)
    print(f"{'bits':<6}{'':<16}{'prompt tokens/s':>16}{'dlc is':>9}{'new tokens/s':>14}{'dlc is':>9}{'peak MiB':>10}")
    for (bits, name), own in figures.items():
        line = f"{bits:<6}{name:<16}"
        for timing, tokens, width in [("prompt", LONG_PROMPT, 16), ("new", NEW_TOKENS, 14)]:
            ratio = figures[bits, "dlc"].rate(timing, tokens) / own.rate(timing, tokens)
            line += f"{own.rate(timing, tokens):{width}.1f}" + (" " * 9 if name == "dlc" else f"{ratio:8.2f}x")
        print(f"{line}{own.peak_mib:10.0f}")
    if args.text:
        print_perplexities(executables, work, args)


def main() -> None:
    parser = harness.make_parser(__doc__, list(CONTENDERS))
    parser.add_argument("folder", type=Path, help="such as a copy of HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--text", type=Path, metavar="FILE", help="plain text, for the perplexity")
    parser.add_argument("--no-peer", action="store_true", help="time dlc alone")
    parser.add_argument("--work", type=Path, metavar="DIR", help="keep the converted weights here, for the next run")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = args.work or Path(scratch)
        work.mkdir(exist_ok=True)
        (work / "model.dl").unlink(missing_ok=True)
        contest(work, args)


if __name__ == "__main__":
    main()
