"""Times `predict` beside ONNX Runtime on all cores: one row of five networks, and MiniLM's sentences a second.

The image networks have random weights, and come from PyTorch through `dlc import`. The two contenders must give the
same outputs. Neither's time includes files or a first run: dlc's is what --profile adds up, and ONNX Runtime's is that
of its calls.
"""

from __future__ import annotations

import argparse
import math
import re
import statistics
import sys
import tempfile
from pathlib import Path

import harness
import numpy as np
from inference_peers import BATCH_SIZES
from page import print_table
from workloads import HERE

ROWS = {"minilm": 200, "resnet18": 40, "mobilenet_v2": 100, "vit_tiny": 40, "convnext_tiny": 12, "sentences": 0}
TITLES = {
    "minilm": "MiniLM",
    "resnet18": "ResNet-18",
    "mobilenet_v2": "MobileNetV2",
    "vit_tiny": "ViT-tiny",
    "convnext_tiny": "ConvNeXt-tiny",
    "sentences": "MiniLM on sentences, in batches",
}
TOKENS = 16  # in MiniLM's one row


def peer(job: str, *arguments: object) -> str:
    return harness.timed(sys.executable, HERE / "inference_peers.py", job, *arguments)[1]


def write_rows(name: str, work: Path, args: argparse.Namespace) -> Path:
    if name == "sentences":
        peer("sentences", args.minilm, args.sentences, work / "rows.jsonl")
        return work / "rows.jsonl"
    generator, count = np.random.default_rng(0), ROWS[name]
    if name == "minilm":
        np.savez(work / "rows.npz", ids=generator.integers(1000, 20000, (count, TOKENS), "i4"))
    else:
        np.savez(work / "rows.npz", x=generator.standard_normal((count, 3, 224, 224), "f4"))
    return work / "rows.npz"


def profiled_seconds(command: list[object]) -> float:
    """Of all the batches, with the first counted as any other."""
    runs, milliseconds = re.findall(
        r"the mean of (\d+) run.*^ *([\d.]+) [^\n]* total$", harness.timed(*command)[1], re.S | re.M
    )[0]
    return (int(runs) + 1) * float(milliseconds) / 1000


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


def contest(name: str, work: Path, args: argparse.Namespace) -> tuple[float, float]:
    """The seconds for a row, of ONNX Runtime and of dlc."""
    predict = [*build(network_of(name), work, args), "--out", work / "found.npz"]
    rows = write_rows(name, work, args)
    whole = rival = math.inf
    for _ in range(args.rounds):
        for batch_size in BATCH_SIZES if name == "sentences" else [1]:
            whole = min(whole, profiled_seconds([*predict, "--data", rows, "--batch-size", batch_size, "--profile"]))
        rival = min(rival, float(peer("time", work / f"{network_of(name)}.onnx", rows, work / "wanted.npy")))
    (found,), wanted = np.load(work / "found.npz").values(), np.load(work / "wanted.npy")
    if not np.abs(found - wanted).max() <= 1e-4 * np.abs(wanted).max():
        sys.exit(f"{name}: the outputs differ by {np.abs(found - wanted).max()}")
    return rival, whole / len(found)


def print_results(seconds: dict[str, tuple[float, float]]) -> None:
    rows = [
        [TITLES[name], f"{1000 * rival:.3g}", f"{1000 * own:.3g}", f"**{rival / own:.2f}**"]
        for name, (rival, own) in seconds.items()
    ]
    if single := [rival / own for name, (rival, own) in seconds.items() if name != "sentences"]:
        rows.insert(len(single), ["Their geometric mean", "", "", f"**{statistics.geometric_mean(single):.2f}**"])
    print_table(["Model", "ONNX Runtime, ms a row", "dlc, ms a row", "Ratio"], rows)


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
        print_results({name: contest(name, work, args) for name in ROWS if name in args.only})


if __name__ == "__main__":
    main()
