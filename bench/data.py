"""Times the reading of text formats beside NumPy's `loadtxt` and Python's `json`.

Every figure is CPU time, with the file in the page cache.
"""

from __future__ import annotations

import argparse
import json
import tempfile
from pathlib import Path

import costs
import harness
import numpy as np
from page import print_table

GENERATOR = np.random.default_rng(0)


def write_table(path: Path, values: np.ndarray, form: str) -> None:
    header = ",".join(f"x{column}" for column in range(values.shape[1]))
    np.savetxt(path, values, form, ",", header=header, comments="")


def write_pixels(path: Path) -> str:
    write_table(path, GENERATOR.integers(0, 256, (10000, 784)) * GENERATOR.integers(0, 2, (10000, 784)), "%d")
    return "x:u8:784"


def write_floats(path: Path) -> str:
    write_table(path, GENERATOR.normal(size=(100000, 16)), "%.17g")
    return "x:f32:16"


def write_narrow(path: Path) -> str:
    write_table(path, GENERATOR.uniform(0, 10, (1000000, 5)), "%.1f")
    return " ".join(f"x{column}:f32" for column in range(5))


def write_labelled(path: Path) -> str:
    rows = zip(GENERATOR.uniform(0, 10, (600000, 4)).round(1).tolist(), GENERATOR.choice(["cat", "dog"], 600000))
    path.write_text("x0,x1,x2,x3,label\n" + "".join(f"{','.join(map(str, x))},{label}\n" for x, label in rows))
    return "x:f32:4 label:i32"


def write_json(path: Path) -> str:
    rows = GENERATOR.integers(0, 30000, (60000, 50)).tolist()
    path.write_text("".join(json.dumps({"ids": row, "label": row[0] % 2}) + "\n" for row in rows))
    return "ids:i32:50 label:i32"


def load_table(path: Path) -> None:
    np.loadtxt(path, np.float32, delimiter=",", skiprows=1)


def load_labelled(path: Path) -> None:
    np.unique(np.loadtxt(path, "f4,f4,f4,f4,S8", delimiter=",", skiprows=1)["f4"], return_inverse=True)


def load_json(path: Path) -> None:
    with path.open() as lines:
        np.array([json.loads(line)["ids"] for line in lines], np.int32)


# Each has its title, a writer that gives the inputs which read the whole file, and the peer's reader.
FILES = {
    "pixels": ("CSV, 784 pixels a row", write_pixels, load_table),
    "floats": ("CSV, 16 floats of 17 digits", write_floats, load_table),
    "narrow": ("CSV, 5 inputs such as `4.2`", write_narrow, load_table),
    "labelled": ("CSV, 4 such numbers and a text label", write_labelled, load_labelled),
    "jsonl": ("JSON Lines, 50 ids and a label", write_json, load_json),
}


def table_row(name: str, args: argparse.Namespace) -> list[str]:
    title, write, load = FILES[name]
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, name)
        inputs = write(path).split()
        ours = costs.reading_seconds(args.dlc, args.rounds, *inputs, "--data", path, "--epochs", 0)
        peer = costs.least_cpu_seconds(lambda: load(path), args.rounds)
        return [title, f"{path.stat().st_size / 1e6 / ours:.0f}", f"{peer / ours:.1f}"]


def main() -> None:
    args = harness.make_parser(__doc__, list(FILES)).parse_args()
    print_table(["File", "MB/s", "Times as fast as the peer"], (table_row(name, args) for name in args.only))


if __name__ == "__main__":
    main()
