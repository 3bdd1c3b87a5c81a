"""Times generation from a Hugging Face folder of Llama's kind, beside transformers and llama.cpp, at 32, 16 and 8 bits.

The folder's weights must be in bf16. Each contender is a process of its own, and they take turns. It reads one long
prompt, and continues one token greedily. dlc's times are differences between whole runs, so they include choosing
each token.
"""

from __future__ import annotations

import argparse
import json
import math
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import costs
import harness
from generation_peers import FIRST_TOKEN
from page import print_table
from workloads import HERE

TOKENS = {"prompt": 512, "new": 128}  # in each timing
REPEATS = 3  # of a text in one of dlc's runs, so that the time to load the weights matters less
GGUF_KINDS = {"32": ["f32"], "16": ["bf16", "f16"], "8": ["q8_0"]}  # llama.cpp's, by their bits


def peer_job(job: str, *arguments: object) -> list[object]:
    return [sys.executable, HERE / "generation_peers.py", job, *arguments]


@dataclass
class Contender:
    """It keeps the least of each figure over the rounds."""

    title: str
    command: list[object]
    seconds: dict[str, float] = field(default_factory=dict)
    peak_mib: float = math.inf

    def note(self, timing: str, seconds: float) -> None:
        self.seconds[timing] = min(seconds, self.seconds.get(timing, math.inf))

    def rate(self, timing: str) -> float:
        """Tokens a second. dlc's timings include a start, which is timed as a run that does next to nothing."""
        return TOKENS[timing] / (self.seconds[timing] - self.seconds.get("start", 0))


def run_dlc(dlc: Contender, scratch: Path) -> None:
    prompt, out = scratch / "prompt.jsonl", scratch / "out.jsonl"
    command = [*dlc.command, "--data", prompt, "--temperature", 0, "--batch-size", 1, "--out", out]

    def time(timing: str, given: int, new: int) -> None:
        prompt.write_text(REPEATS * (json.dumps({"ids": list(range(FIRST_TOKEN, FIRST_TOKEN + given))}) + "\n"))
        dlc.note(timing, harness.timed(*command, "--max-tokens", new)[0] / REPEATS)
        if any(len(json.loads(line)["ids"]) != new for line in out.read_text().splitlines()):
            sys.exit("dlc's text ended early")

    for _ in range(2 * REPEATS):
        time("start", 1, 1)
    time("prompt", TOKENS["prompt"] + 1, 1)
    time("new", 1, TOKENS["new"] + 1)
    one_text = costs.usage(*command, "--max-tokens", TOKENS["new"] + 1, "--max-batches", 1)
    dlc.peak_mib = min(dlc.peak_mib, one_text.peak_mib)


def run_peer(peer: Contender) -> None:
    usage = costs.usage(*peer.command, TOKENS["prompt"], TOKENS["new"])
    for timing, seconds in json.loads(usage.printed).items():
        peer.note(timing, seconds)
    peer.peak_mib = min(peer.peak_mib, usage.peak_mib)


def build_dlc(bits: str, program: Path, work: Path, args: argparse.Namespace) -> Contender:
    exe = program.with_name(f"model{bits}")
    flags = ["--quantize", "int8", "--weights", str(args.folder)] if bits == "8" else []
    harness.compile_model(args.dlc, program, {}, exe, flags=flags)
    weights = {"32": ["--weights", work / "f32"], "16": ["--weights", args.folder], "8": []}[bits]
    return Contender("dlc", [exe, "generate", *weights])


def prepare_peers(bits: str, work: Path, args: argparse.Namespace) -> list[Contender]:
    """It also writes the weights in f32, which dlc reads too."""
    if args.no_peer:
        harness.timed(*peer_job("convert", args.folder, work))
        return []
    harness.timed(*peer_job("convert", args.folder, work, *GGUF_KINDS[bits]))
    peers = [Contender("transformers", peer_job("transformers", work / "f32"))] if bits == "32" else []
    return peers + [Contender(f"llama.cpp, {k}", peer_job("llama", work / f"{k}.gguf")) for k in GGUF_KINDS[bits]]


def table_row(bits: str, own: Contender, dlc: Contender) -> list[str]:
    row = [bits, own.title]
    for timing in TOKENS:
        row += [f"{own.rate(timing):.1f}", "" if own is dlc else f"**{dlc.rate(timing) / own.rate(timing):.2f}**"]
    return [*row, f"{own.peak_mib:,.0f}"]


def contest(scratch: Path, args: argparse.Namespace) -> list[list[str]]:
    program, work = scratch / "model.dl", args.work or scratch
    work.mkdir(parents=True, exist_ok=True)
    harness.timed(args.dlc, "import", args.folder, "--no-tokenizer", "-o", program)
    rows = []
    for bits in args.only:
        peers, dlc = prepare_peers(bits, work, args), build_dlc(bits, program, work, args)
        for _ in range(args.rounds):
            run_dlc(dlc, scratch)
            for peer in peers:
                run_peer(peer)
        rows += [table_row(bits, own, dlc) for own in [dlc, *peers]]
    return rows


def main() -> None:
    parser = harness.make_parser(__doc__, list(GGUF_KINDS))
    parser.add_argument("folder", type=Path, help="such as a copy of HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--no-peer", action="store_true", help="time dlc alone")
    parser.add_argument("--work", type=Path, metavar="DIR", help="keep the converted weights here, for the next run")
    args = parser.parse_args()
    headings = ["Bits", "Contender", "Prompt, tokens/s", "dlc's ratio", "New tokens/s", "dlc's ratio", "Peak, MiB"]
    with tempfile.TemporaryDirectory() as scratch:
        print_table(headings, contest(Path(scratch), args))


if __name__ == "__main__":
    main()
