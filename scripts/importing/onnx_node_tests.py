#!/usr/bin/env python3
"""Runs ONNX's own tests of single operators through `dlc import`. Needs the packages onnx and safetensors.

A case passes, is refused with a message, or gives a wrong answer, which is the only failure. Many cases pass shapes and
axes as inputs; where the importer asks for those at compile time, they become constants of the model.
The programs run on the tests' interpreter, or with --compile as executables, which takes ten times as long.
"""

from __future__ import annotations

import argparse
import collections
import pickle
import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

Array = NDArray[Any]
Case = tuple[str, bytes, list[Array], list[Array], float]  # name, model, inputs, outputs, relative tolerance
SETTINGS = re.compile("scales|roi|start|limit|delta|depth|^r$|^t$")  # the inputs that are settings, but not int64


class Refused(Exception):
    pass


def is_plain(value: Any) -> bool:
    """Whether it is a tensor of a type that dlc has, or stands in for. f32 cannot stand in for float64."""
    if getattr(value, "dtype", None) == np.float64:
        return False
    return (
        isinstance(value, np.ndarray | np.generic)
        and value.dtype.kind in "biuf"
        and value.dtype.type.__module__ == "numpy"
    )


def load_cases(cache: Path) -> list[Case]:
    if not cache.exists():
        from onnx.backend.test.loader import load_node_model_tests

        warnings.simplefilter("ignore")
        cases = []
        for test in load_node_model_tests():
            inputs, outputs = (
                [numpy_helper.to_array(item) if isinstance(item, onnx.TensorProto) else item for item in items]
                for items in test.data_sets[0]
            )
            cases.append((test.name, test.model.SerializeToString(), inputs, outputs, test.rtol))
        cache.write_bytes(pickle.dumps(cases))
    loaded: list[Case] = pickle.loads(cache.read_bytes())
    return loaded


def run(*words: str | Path, commands: str = "") -> str:
    done = subprocess.run([str(word) for word in words], input=commands, capture_output=True, text=True, check=False)
    if done.returncode == 1 and "does not compile" not in done.stderr:
        raise Refused(" ".join(done.stderr.split("\n")[1:2] or [""]).strip() or done.stderr.strip())
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def import_model(build: Path, model: onnx.ModelProto, inputs: dict[str, Array], work: Path) -> list[Array]:
    """Gives the inputs that are left."""
    onnx.save(model, work / "model.onnx")
    try:
        if inputs:
            run(build / "dlc", "import", work / "model.onnx", "-o", work / "model.dl")
            return list(inputs.values())
    except Refused as refusal:
        if "known at compile time" not in str(refusal):
            raise
    for name, value in list(inputs.items()):
        if (value.dtype == np.int64 and value.ndim <= 1) or value.ndim == 0 or SETTINGS.search(name):
            model.graph.initializer.append(numpy_helper.from_array(inputs.pop(name), name))
    if not inputs:  # a program needs an input, to have rows
        inputs["unused"] = np.zeros([], np.float32)
        model.graph.input.append(helper.make_tensor_value_info("unused", onnx.TensorProto.FLOAT, []))
    onnx.save(model, work / "model.onnx")
    run(build / "dlc", "import", work / "model.onnx", "-o", work / "model.dl")
    return list(inputs.values())


def interpret(build: Path, work: Path, inputs: dict[str, Array]) -> dict[str, Array]:
    def listed(kind: str, tensors: dict[str, Array]) -> list[str]:
        return [f"{kind} {name} {' '.join(map(repr, x.astype(float).ravel().tolist()))}" for name, x in tensors.items()]

    commands = [f"rows {len(next(iter(inputs.values())))}", *listed("input", inputs)]
    commands += [*listed("state", load_file(work / "model.safetensors")), "run predict"]
    lines = [
        line.split()
        for line in run(build / "tests/interpret", work / "model.dl", commands="\n".join(commands)).splitlines()
    ]
    return {words[1]: np.array(words[2:], float) for words in lines if words[0] == "output"}


def execute(build: Path, work: Path, inputs: dict[str, Array]) -> dict[str, Array]:
    np.savez(work / "data.npz", allow_pickle=False, **inputs)
    run(build / "dlc", work / "model.dl", "--no-cuda", "-o", work / "model")
    weights: list[str | Path] = (
        ["--weights", work / "model.safetensors"] if load_file(work / "model.safetensors") else []
    )
    run(
        work / "model",
        "predict",
        "--data",
        work / "data.npz",
        *weights,
        "--batch-size",
        "512",
        "--out",
        work / "out.npz",
    )
    return dict(np.load(work / "out.npz"))


def judge(args: argparse.Namespace, case: Case, work: Path) -> str | None:
    """Gives what is wrong, if anything."""
    _, serialized, given, wanted, tolerance = case
    model = onnx.load_from_string(serialized)
    inputs = import_model(
        args.build, model, {port.name: np.asarray(x) for port, x in zip(model.graph.input, given)}, work
    )
    source = (work / "model.dl").read_text()
    declared = re.findall(r"^input (\w+): \w+\[batch(.*)\]", source, re.MULTILINE)
    rows = {name: x.reshape([-1, *map(int, re.findall(r"\d+", sizes))]) for (name, sizes), x in zip(declared, inputs)}
    found = (execute if args.compile else interpret)(args.build, work, rows)
    outputs = re.findall(r"^  output (\w+) = .*?(?:\.movedim\((\d), 0\))?$", source, re.MULTILINE)
    for (name, row_axis), answer in zip(outputs, wanted, strict=True):
        expected = np.moveaxis(answer, int(row_axis), 0) if row_axis else np.asarray(answer)
        if found[name].size != expected.size:
            return f"{name} has {found[name].size} elements, not {expected.size}"
        loose = 4e-3 if expected.dtype == np.float16 else 0  # the answer was rounded at each step, and ours is not
        if not np.allclose(
            found[name].ravel(), expected.ravel(), max(tolerance, loose), max(1e-5, loose), equal_nan=True
        ):
            return f"{name} is {found[name].ravel()[:6]}, not {expected.ravel()[:6]}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("build", type=Path, help="dlc's build folder, where the cases are kept too")
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--verbose", action="store_true", help="say why each case was refused")
    args = parser.parse_args()
    counts: collections.Counter[str] = collections.Counter()
    for case in load_cases(args.build / f"onnx-{onnx.__version__}-node-tests.pickle"):
        if not re.search(args.only, case[0]):
            continue
        if not all(map(is_plain, [*case[2], *case[3]])):
            counts["not tried, for their strings, sequences, float64 or narrow floats"] += 1
            continue
        with tempfile.TemporaryDirectory() as work:
            try:
                fault = judge(args, case, Path(work))
            except Refused as refusal:
                counts["refused"] += 1
                if args.verbose:
                    print(f"{case[0]}: refused: {str(refusal)[:200]}", flush=True)
                continue
            except RuntimeError as error:
                fault = str(error)[:600]
        counts["wrong" if fault else "passed"] += 1
        if fault:
            print(f"{case[0]}: WRONG: {fault}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
    return 1 if counts["wrong"] else 0


if __name__ == "__main__":
    sys.exit(main())
