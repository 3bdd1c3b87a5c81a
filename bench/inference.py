"""Times `predict` beside ONNX Runtime on all cores: one row of five networks, and MiniLM's sentences a second.

The image networks have random weights, and come from PyTorch through `dlc import`. The two contenders must give the
same outputs. dlc's time is the difference between a run over many rows and a run over one, so it includes reading the
rows and writing the answers. ONNX Runtime's is that of its calls alone, after a warm-up.
"""

from __future__ import annotations

import argparse
import math
import statistics
import sys
import tempfile
from pathlib import Path

import harness
import numpy as np
from workloads import HERE

ROWS = {"minilm": 200, "resnet18": 40, "mobilenet_v2": 100, "vit_tiny": 40, "convnext_tiny": 12, "sentences": 0}
TOKENS = 16  # in MiniLM's one row


def peer(job: str, *arguments: object) -> str:
    return harness.timed(sys.executable, HERE / "inference_peers.py", job, *arguments)[1]


def write_rows(name: str, work: Path, args: argparse.Namespace) -> tuple[Path, Path, int]:
    """Gives a file of one row, a file of many, and their number."""
    if name == "sentences":
        one, many = work / "one.jsonl", work / "sentences.jsonl"
        peer("sentences", args.minilm, args.sentences, many)
        lines = many.read_text().splitlines(keepends=True)
        one.write_text(lines[0])
        return one, many, len(lines)
    generator, count = np.random.default_rng(0), ROWS[name]
    if name == "minilm":
        key, rows = "ids", generator.integers(1000, 20000, (count, TOKENS), "i4")
    else:
        key, rows = "x", generator.standard_normal((count, 3, 224, 224), "f4")
    one, many = work / "one.npz", work / "many.npz"
    np.savez(one, allow_pickle=False, **{key: rows[:1]})
    np.savez(many, allow_pickle=False, **{key: rows})
    return one, many, count


def build(network: str, work: Path, args: argparse.Namespace) -> list[object]:
    """Gives the command that predicts."""
    model, exe = work / f"{network}.dl", work / network
    if not model.exists():
        source = [args.minilm, "--no-tokenizer"] if network == "minilm" else [work / f"{network}.pt2"]
        harness.timed(args.dlc, "import", *source, "-o", model)
    harness.compile_model(args.dlc, model, {}, exe)
    return [exe, "predict", "--weights", args.minilm if network == "minilm" else model.with_suffix(".safetensors")]


def network_of(name: str) -> str:
    return "minilm" if name == "sentences" else name


def contest(name: str, work: Path, args: argparse.Namespace) -> float:
    """Prints a line, and gives the ratio."""
    predict = [*build(network_of(name), work, args), "--out", work / "found.npz"]
    predict += [] if name == "sentences" else ["--batch-size", 1]
    one, many, count = write_rows(name, work, args)
    start = whole = rival = math.inf
    for _ in range(args.rounds):
        start = min(start, harness.timed(*predict, "--data", one)[0])
        whole = min(whole, harness.timed(*predict, "--data", many)[0])
        rival = min(rival, float(peer("time", work / f"{network_of(name)}.onnx", many, work / "wanted.npy")))
    (found,), wanted = np.load(work / "found.npz").values(), np.load(work / "wanted.npy")
    if not np.abs(found - wanted).max() <= 1e-4 * np.abs(wanted).max():
        sys.exit(f"{name}: the outputs differ by {np.abs(found - wanted).max()}")
    own = (whole - start) / (count - 1)
    print(f"{name:<15}{1000 * rival:18.3f}{1000 * own:10.3f}{rival / own:8.2f}x", flush=True)
    return rival / own


def main() -> None:
    parser = harness.make_parser(__doc__, list(ROWS))
    parser.add_argument("minilm", type=Path, help="a copy of sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("sentences", type=Path, help="a CSV file whose first two columns are sentences, as STS-B's are")
    parser.add_argument("--work", type=Path, metavar="DIR", help="keep the exported networks here, for the next run")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = args.work or Path(scratch)
        work.mkdir(exist_ok=True)
        if missing := {network_of(name) for name in args.only if not (work / f"{network_of(name)}.onnx").exists()}:
            peer("export", work, *missing)
        print(f"{'ms a row':<15}{'ONNX Runtime':>18}{'dlc':>10}{'ratio':>9}")
        ratios = {name: contest(name, work, args) for name in args.only}
    if single := [ratio for name, ratio in ratios.items() if name != "sentences"]:
        print(f"geometric mean at one row: {statistics.geometric_mean(single):.2f}x")


if __name__ == "__main__":
    main()
