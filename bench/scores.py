"""Trains the examples with the commands on their pages, and prints their scores. ssd and pixel_link take minutes."""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import harness
from page import print_table
from workloads import HERE, example

EXAMPLES = HERE.parent / "examples"
FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
FASHION_SEEDS = {"mlp": range(4), "cnn": range(1)}
ADE_SEEDS = range(3)

Scores = dict[str, Any]


def evaluate(exe: Path, weights: Path, *options: object) -> Scores:
    return json.loads(harness.timed(exe, "eval", "--weights", weights, *options, "--json")[1])


def run_example(name: str, *arguments: object) -> list[Scores]:
    """Runs its `run`, and gives whatever scores that prints as JSON."""
    lines = harness.timed(EXAMPLES / name / "run", *arguments)[1].splitlines()
    return [json.loads(line[line.index("{") :]) for line in lines if line.endswith("}")]


def constants(**values: object) -> list[str]:
    return [f"-D{name}={value}" for name, value in values.items()]


def cells(scores: Scores, *metrics: str, digits: int = 3) -> list[str]:
    return [f"{scores[metric]:.{digits}f}" for metric in metrics]


def fashion_files(part: str) -> list[str]:
    images, labels = FASHION / f"{part}-images-idx3-ubyte.gz", FASHION / f"{part}-labels-idx1-ubyte.gz"
    return ["--data", f"image={images}", "--data", f"label={labels}"]


def fashion(work: Path, args: argparse.Namespace) -> None:
    def table_row(name: str) -> list[str]:
        exe, run, accuracies = work / name, work / "run", []
        harness.compile_model(args.dlc, example(name), {}, exe)
        for seed in FASHION_SEEDS[name]:
            harness.timed(exe, "fit", *fashion_files("train"), "--seed", seed, "--out", run, "--overwrite")
            accuracies += cells(evaluate(exe, run / "last.safetensors", *fashion_files("t10k")), "acc")
        return [name, ", ".join(accuracies)]

    print_table(["Model", "Test accuracy, for each seed from 0"], map(table_row, FASHION_SEEDS))


def adult(work: Path, args: argparse.Namespace) -> None:
    (scores,) = run_example("adult", args.inputs / "adult/train.csv.gz", args.inputs / "adult/test.csv.gz", work)
    print_table(["Test AUC", "Test accuracy"], [cells(scores, "auc", "acc")])


def dkn(work: Path, args: argparse.Namespace) -> None:
    training, test = run_example("dkn", args.inputs / "dkn", work, "--epochs", 6)
    rows = [["Training", *cells(training, "roc_auc", digits=4)], ["Test", *cells(test, "roc_auc", digits=4)]]
    print_table(["Rows", "AUC"], rows)


def ade(work: Path, args: argparse.Namespace) -> None:
    def table_row(seed: int) -> list[object]:
        options = [*constants(words=4340, dim=64, hidden=64), "--no-cuda", "--", "--epochs", 5, "--seed", seed]
        (scores,) = run_example("ade", args.inputs / "dialogue", work / str(seed), *options)
        return [seed, *cells(scores, "r1_in_2", "r1_in_10", "r2_in_10", "r5_in_10")]

    rows = [*map(table_row, ADE_SEEDS), ["Chance", 0.5, 0.1, 0.2, 0.5]]
    print_table(["Seed", "1 in 2", "1 in 10", "2 in 10", "5 in 10"], rows)


def bert(work: Path, args: argparse.Namespace) -> None:
    encoder, pairs, exe = args.inputs / "all-MiniLM-L6-v2", args.inputs / "stsb", work / "similar"
    sizes = harness.timed(sys.executable, EXAMPLES / "bert/sizes.py", encoder / "config.json")[1].split()
    harness.compile_model(args.dlc, example("bert"), {}, exe, flags=[*sizes, *constants(vocab=encoder / "vocab.txt")])
    columns, published = ["--columns", "first,second,score"], encoder / "model.safetensors"
    training = ["--data", pairs / "stsb-en-train.csv", *columns, "--weights", published, "--steps", 100]
    harness.timed(exe, "fit", *training, "--out", work / "tuned")

    def table_row(title: str, weights: Path) -> list[str]:
        scores = evaluate(exe, weights, "--data", pairs / "stsb-en-test.csv", *columns)
        return [title, *cells(scores, "correlation", digits=4)]

    tuned = table_row("After the 100 steps, which see 1,600 of the training pairs", work / "tuned/last.safetensors")
    print_table(["Weights", "Spearman's correlation"], [table_row("As published", published), tuned])


def kept_scores(name: str, work: Path, data: dict[str, Path], *metrics: str) -> list[list[str]]:
    """A row for each part of the data, with the weights that the example's `run` kept."""
    exe, best = work / name, work / "run/best.safetensors"
    return [[title, *cells(evaluate(exe, best, "--data", path), *metrics)] for title, path in data.items()]


def unet(work: Path, _: argparse.Namespace) -> None:
    shapes = work / "shapes"
    harness.timed(sys.executable, EXAMPLES / "unet/sample.py", shapes, 400)
    run_example("unet", shapes, work, 600, *constants(classes=4, side=64, width=8, depth=3), "--no-cuda")
    rows = kept_scores("unet", work, {"Test": shapes / "test"}, "miou", "pixel_acc")
    print_table(["Images", "`miou`", "Pixels right"], rows)


def pixel_link(work: Path, _: argparse.Namespace) -> None:
    text = work / "text"
    for seed, (part, count) in enumerate({"train": 2000, "val": 100, "test": 500}.items()):
        harness.timed(sys.executable, EXAMPLES / "pixel_link/render.py", text / part, count, "--seed", seed)
    run_example("pixel_link", text, work, 1000, *constants(width=8, side=256, objects=8, ema=0.99), "--no-cuda")
    parts = {"Validation, at the step kept": text / "val", "Test": text / "test"}
    print_table(["Images", "F-score"], kept_scores("pixel_link", work, parts, "f_score"))


def ssd(work: Path, args: argparse.Namespace) -> None:
    run_example("ssd", args.inputs / "bccd", work, 2000, *constants(width=8, classes=4), "--no-cuda")
    lists = args.inputs / "bccd/ImageSets/Main"
    parts = {"Validation, at the step kept": lists / "val.txt", "Test": lists / "test.txt"}
    print_table(["List", "`map`", "`map07`"], kept_scores("ssd", work, parts, "map", "map07"))


SCORED = {score.__name__: score for score in (fashion, adult, dkn, bert, unet, ade, pixel_link, ssd)}


def main() -> None:
    parser = harness.make_parser(__doc__, list(SCORED), has_rounds=False)
    parser.add_argument("inputs", type=Path, help="the folder that README.md describes")
    args = parser.parse_args()
    os.environ["PATH"] = f"{Path(args.dlc).resolve().parent}{os.pathsep}{os.environ['PATH']}"
    for name in args.only:
        with tempfile.TemporaryDirectory() as scratch:
            SCORED[name](Path(scratch), args)


if __name__ == "__main__":
    main()
