"""What the tests of learning readers share: programs that give back their inputs, and tables in several formats."""

import csv
import json

import numpy as np
from helpers import read_metadata, run


def echo_model(*declarations):
    """Each declaration is "name: type[...] = reader". The output name_ is that input."""
    names = [declaration.split(":")[0] for declaration in declarations]
    lines = [f"input {declaration}" for declaration in declarations] + [f"output {name}_ = {name}" for name in names]
    total = " + ".join(f"sum(f32({name}))" for name in names)
    return "\n".join([*lines, "param w: f32[1] = 0", f"loss = sum(w) * ({total})", "train { optimizer = sgd(0) }", ""])


class Echo:
    """Such a program, at work in a folder."""

    def __init__(self, executable, folder):
        self.executable, self.folder = executable, folder
        self.weights = folder / "run/last.safetensors"
        self.messages = ""

    def __call__(self, *arguments, status=0):
        done = run(self.executable, *arguments, "--threads", 1, cwd=self.folder, status=status)
        self.messages = done.stderr
        return done

    def fit(self, data, *flags, status=0):
        self("fit", "--data", data, "--out", "run", "--overwrite", "--steps", 1, *flags, status=status)
        return self.messages

    def predict(self, data, *flags, status=0):
        self("predict", "--data", data, "--weights", self.weights, "--out", "echo.npz", *flags, status=status)
        if status:
            return self.messages
        with np.load(self.folder / "echo.npz") as arrays:
            return {name[:-1]: arrays[name] for name in arrays}

    def learned(self):
        return json.loads(read_metadata(self.weights)["dlc.readers"])["inputs"]


def write_csv(path, columns):
    with open(path, "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))
    return path


def write_jsonl(path, columns, omits_nulls=False):
    with open(path, "w") as file:
        for values in zip(*columns.values(), strict=True):
            row = {
                name: value for name, value in zip(columns, values, strict=True) if not omits_nulls or value is not None
            }
            print(json.dumps(row, default=lambda time: time.isoformat()), file=file)
    return path
