"""Times the reading of Parquet files beside pyarrow on one thread.

Every figure is CPU time, with the file in the page cache. dlc also checks each value, converts it to its input's type
and writes it to the cache; pyarrow only decodes.
"""

from __future__ import annotations

import argparse
import io
import tempfile
from pathlib import Path
from typing import Any

import costs
import harness
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from page import print_table
from PIL import Image

GENERATOR = np.random.default_rng(0)

Table = tuple[dict[str, Any], str]  # the columns, and the inputs that read them all


def floats() -> Table:
    return {f"x{column}": GENERATOR.normal(size=500_000) for column in range(16)}, "x:f32:16"


def pixels() -> Table:
    values = GENERATOR.integers(0, 256, (784, 20_000)) * GENERATOR.integers(0, 2, (784, 20_000))
    return {f"x{column}": row for column, row in enumerate(values)}, "x:u8:784"


def labelled() -> Table:
    rows = 1_000_000
    columns = {f"x{column}": GENERATOR.uniform(0, 100, rows).round(2) for column in range(4)}
    labels = pa.array(["setosa", "versicolor", "virginica"]).take(GENERATOR.integers(0, 3, rows))
    return columns | {"count": GENERATOR.integers(0, 9, rows), "label": labels}, "x:f32:4 count:i32 label:i32"


def tokens() -> Table:
    ends = np.cumsum([0, *GENERATOR.integers(8, 128, 100_000)])
    return {"ids": pa.ListArray.from_arrays(ends, GENERATOR.integers(0, 30_000, ends[-1]))}, "ids:i32:~128"


def vectors() -> Table:
    return {"x": pa.FixedSizeListArray.from_arrays(GENERATOR.random(20_000 * 384, np.float32), 384)}, "x:f32:384"


def nested() -> Table:
    lines = pa.FixedSizeListArray.from_arrays(GENERATOR.integers(0, 256, 10_000 * 784, np.uint8), 28)
    return {"x": pa.FixedSizeListArray.from_arrays(lines, 28)}, "x:u8:28,28"


def images() -> Table:
    def photo() -> bytes:
        stream = io.BytesIO()
        Image.fromarray(GENERATOR.integers(0, 256, (160, 160, 3), np.uint8)).save(stream, "JPEG")
        return stream.getvalue()

    cells = [{"bytes": photo(), "path": f"{row}.jpg"} for row in range(3000)]
    return {"image": cells}, "photo:u8:3,32,32 --image 0,image"


TABLES = {
    "floats": ("16 columns of random doubles", floats),
    "pixels": ("784 columns of pixels", pixels),
    "labelled": ("5 numbers and a text label", labelled),
    "tokens": ("Lists of token ids", tokens),
    "vectors": ("Vectors of 384 floats", vectors),
    "nested": ("Nested lists", nested),
    "images": ("JPEG images", images),
}


def speed_ratio(table: Table, codec: str, args: argparse.Namespace) -> float:
    columns, inputs = table
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "data.parquet")
        pq.write_table(pa.table(columns), path, compression=codec)
        to_the_cache = ["--data", path, "--epochs", 0, "--data-memory", "1K"]
        ours = costs.reading_seconds(args.dlc, args.rounds, *inputs.split(), *to_the_cache)
        return costs.least_cpu_seconds(lambda: pq.read_table(path, use_threads=False), args.rounds) / ours


def table_row(name: str, args: argparse.Namespace) -> list[str]:
    title, make = TABLES[name]
    table = make()
    return [title, *(f"{speed_ratio(table, codec, args):.2f}" for codec in args.codecs)]


def main() -> None:
    parser = harness.make_parser(__doc__, list(TABLES))
    parser.add_argument("--codecs", type=harness.names, default=["snappy", "zstd"], metavar="snappy,zstd,gzip,none")
    args = parser.parse_args()
    pa.set_cpu_count(1)
    print_table(["Times as fast as pyarrow", *args.codecs], (table_row(name, args) for name in args.only))


if __name__ == "__main__":
    main()
