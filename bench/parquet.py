#!/usr/bin/env python3
"""Times the reading of Parquet files beside pyarrow on one thread. Every figure is CPU time, with the file in the page
cache. dlc also checks each value, converts it to its input's type and writes it to the cache; pyarrow only decodes."""

from __future__ import annotations

import io
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from data import GENERATOR, least_cpu_seconds, tool_seconds
from harness import make_parser, names
from PIL import Image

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


TABLES: dict[str, Callable[[], Table]] = {
    make.__name__: make for make in (floats, pixels, labelled, tokens, vectors, nested, images)
}


def main() -> None:
    parser = make_parser(__doc__, list(TABLES))
    parser.add_argument("--codecs", type=names, default=["snappy", "zstd", "gzip"], metavar="snappy,zstd,gzip,none")
    arguments = parser.parse_args()
    tool = Path(arguments.dlc).parent / "tests/copy_data"
    pa.set_cpu_count(1)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.parquet"
        for name in arguments.only:
            columns, inputs = TABLES[name]()
            for codec in arguments.codecs:
                pq.write_table(pa.table(columns), path, compression=codec)
                command = [tool, *inputs.split(), "--data", path, "--epochs", 0, "--data-memory", "1K"]
                ours = tool_seconds("open_seconds", arguments.rounds, *command)
                peer = least_cpu_seconds(partial(pq.read_table, path, use_threads=False), arguments.rounds)
                print(
                    f"{name:8} {codec:6} {ours * 1e3:6.1f} ms, {peer / ours:.2f} times as fast as pyarrow", flush=True
                )


if __name__ == "__main__":
    main()
