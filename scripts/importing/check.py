#!/usr/bin/env python3
"""Imports what record.py exported, by each route, and compares the programs with PyTorch's recorded answers.

eval    NAME.eval.pt2 predicts
train   NAME.train.pt2 predicts, and trains to the same state, with every name that a strict loading needs
both    the same for the two graphs together
onnx    NAME.onnx predicts
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

ROUTES = {"eval": ["eval.pt2"], "train": ["train.pt2"], "both": ["eval.pt2", "train.pt2"], "onnx": ["onnx"]}

TRAINER = """\
fn dropout(x, p = 0) {{ return x }}
fn dropout2d(x, p = 0) {{ return x }}
fn drop_path(x, drop_prob = 0, scale_by_keep = true) {{ return x }}
import "without_dropout.dl"
loss = {loss}
train {{ optimizer = sgd(0.05) }}
"""


class Mismatch(Exception):
    pass


def run(*words: str | Path) -> str:
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, check=False)
    if done.returncode:
        raise Mismatch(done.stderr.strip()[:1500] or f"exit status {done.returncode}")
    return done.stderr


def compare(name: str, found: NDArray[Any], wanted: NDArray[Any]) -> None:
    if found.shape != wanted.shape:
        raise Mismatch(f"{name} has the shape {found.shape}, not {wanted.shape}")
    error = np.abs(found.astype(float) - wanted).max()
    if not error <= 2e-5 + 1e-4 * np.abs(wanted).max():
        raise Mismatch(f"{name} is off by {error:.3g}, among values up to {np.abs(wanted).max():.3g}")


def check(dlc: Path, stem: Path, route: str, work: Path) -> str:
    """Gives the importer's warnings."""
    work.mkdir(parents=True, exist_ok=True)
    files = [f"{stem}.{suffix}" for suffix in ROUTES[route]]
    said = run(dlc, "import", files[0], *(["--training-graph", files[1]] if files[1:] else []), "-o", work / "model.dl")
    source = (work / "model.dl").read_text()
    outputs = re.findall(r"^  output (\w+)", source, re.MULTILINE)
    trains = route in ("train", "both")
    (work / "without_dropout.dl").write_text(re.sub(r"\b(dropout(_p)? = )[\d.e-]+", r"\g<1>0.0", source))
    (work / "trainer.dl").write_text(TRAINER.format(loss=" + ".join(f"mean(sin({name}))" for name in outputs)))
    run(dlc, work / ("trainer.dl" if trains else "model.dl"), "--no-cuda", "-o", work / "model")
    given: list[str | Path] = ["--data", f"{stem}.data.npz", "--weights", work / "model.safetensors", "--threads", "1"]
    run(work / "model", "predict", *given, "--out", work / "predicted.npz")
    predicted, answers = np.load(work / "predicted.npz"), np.load(f"{stem}.answers.npz")
    for name, key in zip(outputs, answers, strict=True):
        compare(name, predicted[name], answers[key])
    if trains:
        run("rm", "-rf", work / "run")
        run(work / "model", "fit", *given, "--epochs", "2", "--out", work / "run")
        found = load_file(work / "run/last.safetensors")
        wanted = load_file(f"{stem}.trained.safetensors")
        names = [
            {name for name in state if not re.search("^resume/|num_batches_tracked$", name)}
            for state in (found, wanted)
        ]
        for name in names[0] & names[1]:
            compare(name, found[name], wanted[name])
        if names[0] != names[1]:
            raise Mismatch(f"missing: {sorted(names[1] - names[0])}; unexpected: {sorted(names[0] - names[1])}")
    return "".join(f"\n    {line}" for line in said.splitlines() if "is kept as" not in line)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dlc", type=Path)
    parser.add_argument("folder", type=Path, help="that record.py wrote; the programs go in it too")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--route", choices=ROUTES, action="append", help="may repeat (default: all)")
    args = parser.parse_intermixed_args()
    failures = 0
    for name in args.names or sorted(path.name.split(".")[0] for path in args.folder.glob("*.answers.npz")):
        for route in args.route or ROUTES:
            if not all((args.folder / f"{name}.{suffix}").exists() for suffix in ROUTES[route]):
                print(f"{name} {route}: not exported")
                continue
            try:
                print(
                    f"{name} {route}: ok{check(args.dlc, args.folder / name, route, args.folder / name / route)}",
                    flush=True,
                )
            except Mismatch as mismatch:
                failures += 1
                print(f"{name} {route}: FAILED: {mismatch}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
