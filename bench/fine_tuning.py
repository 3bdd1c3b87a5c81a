"""Times the fine-tuning of two published models, as `dlc import` writes them, against transformers.

minilm: all-MiniLM-L6-v2 scores the STS benchmark's shuffled sentence pairs, from raw text, in batches of 32. The peer
pads each batch to its longest row. smollm: SmolLM2-135M learns one row of 1,024 tokens a step. Both use Adam, and clip
the gradients' norm. SmolLM2 is also compiled with a limit, to show what half of the peer's memory costs in time. Every
run is a process of its own, the contenders take turns, and a figure is its best round's.
"""

from __future__ import annotations

import argparse
import csv
import json
import math
import random
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import harness
from page import print_table
from workloads import HERE

PEERS = ("transformers", "transformers-compiled")
SMOLLM_TOKENS = 1024


def replace_once(program: Path, old: str, new: str) -> None:
    text = program.read_text()
    if text.count(old) != 1:
        sys.exit(f"{program}: expected `{old}` once in what dlc import wrote")
    program.write_text(text.replace(old, new))


def prepare_minilm(args: argparse.Namespace, program: Path, data: Path) -> None:
    harness.timed(args.dlc, "import", args.minilm, "--task", "classification", "-o", program)
    replace_once(program, "const pair = none", 'const pair = "other"')
    replace_once(program, "const classes = 2", "const classes = 1")
    text = program.read_text()
    start, end = text.index("loss = "), text.index("train {")
    replace_once(program, text[start:end], "loss = mse_loss(logits[:, 0], label)\n\n")
    replace_once(program, "input label: i32", "input label: f32")
    replace_once(program, "  keep_best = acc\n", "")
    with args.stsb.open(newline="", encoding="utf-8") as file:
        rows = [{"text": text, "other": other, "label": float(score)} for text, other, score in csv.reader(file)]
    data.write_text("".join(json.dumps(row) + "\n" for row in rows))


def prepare_smollm(args: argparse.Namespace, program: Path, data: Path) -> None:
    harness.timed(args.dlc, "import", args.smollm, "--no-tokenizer", "-o", program)
    replace_once(program, "batch_size = 4", "batch_size = 1")
    words = json.loads((args.smollm / "config.json").read_text())["vocab_size"]
    draw = random.Random(0)
    rows = [{"ids": [draw.randrange(3, words) for _ in range(SMOLLM_TOKENS)]} for _ in range(8)]
    data.write_text("".join(json.dumps(row) + "\n" for row in rows))


@dataclass(frozen=True)
class Task:
    title: str
    prepare: Callable[[argparse.Namespace, Path, Path], None]
    batch: int
    steps: int
    peers: tuple[str, ...]
    memory_limit: str = ""  # for a second executable


TASKS = {
    "minilm": Task("all-MiniLM-L6-v2 on STS-B pairs", prepare_minilm, 32, 25, PEERS[:1]),
    "smollm": Task("SmolLM2-135M on 1,024 tokens", prepare_smollm, 1, 4, PEERS, "2170M"),
}
HEADINGS = ["Task", "transformers, ms", "Compiled, ms", "dlc, ms", "Speed", "Leanest peer, MiB", "dlc, MiB", "Memory"]


def contest(name: str, folder: Path, args: argparse.Namespace) -> dict[str, tuple[float, float]]:
    """Each contender's milliseconds a step, and peak MiB."""
    task, model = TASKS[name], getattr(args, name)
    program, data = folder / "model.dl", folder / "data.jsonl"
    task.prepare(args, program, data)
    builds: dict[str, list[str]] = {"dlc": []}
    if task.memory_limit:
        builds["dlc-limited"] = ["--memory-limit", task.memory_limit]
    for build, flags in builds.items():
        harness.compile_model(args.dlc, program, {}, folder / f"train-{build}", flags=flags)
    steps = args.steps or task.steps
    peers = [peer for peer in args.peers if peer in task.peers]
    runs: dict[str, list[tuple[float, float]]] = {contender: [] for contender in [*peers, *builds]}
    for _ in range(args.rounds):
        for contender, found in runs.items():
            out, exe = folder / contender, folder / f"train-{contender}"
            if contender in builds:
                words = [exe, "fit", "--data", data, "--weights", model, "--batch-size", task.batch, "--steps", steps]
                words, environment = [*words, *harness.ONLY_STEPS, "--device", "cpu", "--out", out], None
            else:
                words = [sys.executable, HERE / "fine_tuning_peer.py", name, contender, model, data, out]
                words, environment = [*words, task.batch, steps], harness.peer_environment(args.cache)
            run = harness.measure([str(word) for word in words], environment, out, steps, math.inf)
            found.append((harness.mean_step_ms(out / "log.jsonl", steps), run.peak_mib))
    return {contender: (min(ms for ms, _ in found), min(mib for _, mib in found)) for contender, found in runs.items()}


def table_row(title: str, own_ms: float, own_mib: float, peers: dict[str, tuple[float, float]]) -> list[str]:
    times = [f"{peers[peer][0]:,.0f}" if peer in peers else "" for peer in PEERS]
    if not peers:
        return [title, *times, f"{own_ms:,.0f}", "", "", f"{own_mib:,.0f}", ""]
    fastest, leanest = min(ms for ms, _ in peers.values()), min(mib for _, mib in peers.values())
    speed = [f"{own_ms:,.0f}", f"**{fastest / own_ms:.2f}**"]
    return [title, *times, *speed, f"{leanest:,.0f}", f"{own_mib:,.0f}", f"**{own_mib / leanest:.2f}**"]


def table_rows(args: argparse.Namespace) -> Iterator[list[str]]:
    for name in args.only:
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(scratch, name)).mkdir()
            best = contest(name, folder, args)
        task, peers = TASKS[name], {peer: best[peer] for peer in PEERS if peer in best}
        yield table_row(task.title, *best["dlc"], peers)
        if task.memory_limit:
            yield table_row(f"That, with `--memory-limit {task.memory_limit}`", *best["dlc-limited"], peers)


def main() -> None:
    parser = harness.make_parser(__doc__, list(TASKS))
    parser.add_argument("--minilm", type=Path, metavar="FOLDER", help="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--smollm", type=Path, metavar="FOLDER", help="HuggingFaceTB/SmolLM2-135M, or its -Instruct")
    parser.add_argument("--stsb", type=Path, metavar="FILE", help="two sentences and a score a line, as CSV")
    parser.add_argument("--peers", type=harness.names, default=list(PEERS), metavar=",".join(PEERS))
    parser.add_argument("--steps", type=harness.positive, metavar="N", help="instead of each task's own; at least 2")
    parser.add_argument("--cache", type=Path, default=harness.CACHE, metavar="DIR", help="for the peers' compiled code")
    args = parser.parse_args()
    if unknown := [peer for peer in args.peers if peer not in PEERS]:
        parser.error(f"unknown peer: {', '.join(unknown)}")
    for name in args.only:
        if missing := [key for key in ([name, "stsb"] if name == "minilm" else [name]) if not getattr(args, key)]:
            parser.error(f"{name} needs --{missing[0]}")
    print_table(HEADINGS, table_rows(args))


if __name__ == "__main__":
    main()
