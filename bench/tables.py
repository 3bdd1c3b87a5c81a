#!/usr/bin/env python3
"""Times `fit` up to its first step on made-up tables shaped like taxi trips, Criteo's clicks and shops' sales, at two
sizes, beside pandas and scikit-learn doing the same preparation. Every figure is CPU time, with the file in the page
cache."""

from __future__ import annotations

import datetime
import importlib
import json
import random
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import compile_model, make_parser, positive, timed

GENERATOR = random.Random(0)
START = datetime.datetime(2024, 1, 1)
COUNTS, IDS = [f"I{i}" for i in range(1, 14)], [f"C{i}" for i in range(1, 27)]
STEPS = 14


@dataclass
class Table:
    header: list[str]
    make_row: Callable[[int], list[object]]
    inputs: list[str]
    prepare: Callable[[Any], object]  # the peer's work on a DataFrame


def sometimes(value: object) -> object:
    return value if GENERATOR.random() < 0.8 else ""


def trip(_: int) -> list[object]:
    pickup = START + datetime.timedelta(seconds=GENERATOR.randrange(10**7))
    amounts = [sometimes(round(GENERATOR.expovariate(0.1), 2)) for _ in range(3)]
    return [pickup, *amounts, sometimes(f"Zone {GENERATOR.randrange(260)}")]


def click(_: int) -> list[object]:
    """The later columns have ever more ids, up to one for each row."""
    counts = [sometimes(int(GENERATOR.expovariate(0.01))) for _ in COUNTS]
    return counts + [sometimes(f"{GENERATOR.getrandbits(bits) * 2654435761 % 2**32:08x}") for bits in range(2, 28)]


def sale(row: int) -> list[object]:
    return [(START + datetime.timedelta(row // 5000)).date(), row % 5000, sometimes(GENERATOR.randrange(500))]


def scaled(frame: Any) -> Any:
    filled = importlib.import_module("sklearn.impute").SimpleImputer(strategy="median").fit_transform(frame)
    return importlib.import_module("sklearn.preprocessing").StandardScaler().fit_transform(filled)


def numbered(column: Any, size: int) -> Any:
    return column.value_counts().index[: size - 1].get_indexer(column) + 1


def prepare_trips(frame: Any) -> object:
    pickup = importlib.import_module("pandas").to_datetime(frame["pickup"], format="ISO8601").dt
    return pickup.weekday, pickup.hour, scaled(frame[["distance", "fare", "tip"]]), numbered(frame["zone"], 200)


def prepare_clicks(frame: Any) -> object:
    return scaled(frame[COUNTS]), [numbered(frame[name], 1000) for name in IDS]


def prepare_sales(frame: Any) -> object:
    shops = frame.assign(sales=scaled(frame[["sales"]])[:, 0]).sort_values("day", kind="stable").groupby("shop")
    return [shops["sales"].shift(step).sort_index() for step in range(1, STEPS + 1)]


TABLES = {
    "trips": Table(
        ["pickup", "distance", "fare", "tip", "zone"],
        trip,
        [
            'i32[batch, 2] = date_parts("pickup", ["weekday", "hour"])',
            'f32[batch, 3] = numbers(["distance", "fare", "tip"])',
            'i32[batch] = category("zone", 200)',
        ],
        prepare_trips,
    ),
    "clicks": Table(
        COUNTS + IDS,
        click,
        ['f32[batch, 13] = numbers("I1..I13")', 'i32[batch, 26] = category("C1..C26", 1000)'],
        prepare_clicks,
    ),
    "sales": Table(
        ["day", "shop", "sales"],
        sale,
        [f'f32[batch, {STEPS}] = window(numbers("sales"), "shop", "day")'],
        prepare_sales,
    ),
}


def write_table(table: Table, rows: int, path: Path) -> None:
    with path.open("w") as file:
        print(*table.header, sep=",", file=file)
        file.writelines(",".join(map(str, table.make_row(row))) + "\n" for row in range(rows))


def write_model(table: Table, path: Path) -> None:
    lines = [f"input x{number}: {declared}" for number, declared in enumerate(table.inputs)]
    total = " + ".join(f"sum(f32(x{number}))" for number in range(len(lines)))
    path.write_text("\n".join([*lines, "param w: f32[1] = 0", f"loss = sum(w) * ({total})", ""]))


def measure(report: Path, *command: object) -> tuple[float, float, str]:
    """The CPU seconds and peak MiB of a command, and what it printed. A child of Python would inherit its peak."""
    printed = timed("time", "--format", "%U %S %M", "--output", report, *command)[1]
    user, system, kib = map(float, report.read_text().split())
    return user + system, kib / 1024, printed


def run_peer(name: str, path: str) -> None:
    """Prints its seconds, without those of its imports."""
    pandas, *_ = map(importlib.import_module, ("pandas", "sklearn.impute", "sklearn.preprocessing"))
    start = time.process_time()
    TABLES[name].prepare(pandas.read_csv(path, engine="pyarrow"))
    print(time.process_time() - start)


def main() -> None:
    parser = make_parser(__doc__, list(TABLES))
    parser.add_argument("--rows", type=positive, default=100000, help="of the smaller size, a tenth of the larger")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        model, exe, data, out, report = (Path(name) / file for file in ("m.dl", "m", "rows.csv", "run", "time"))
        for table in arguments.only:
            write_model(TABLES[table], model)
            compile_model(arguments.dlc, model, {}, exe)
            planned = json.loads(timed(exe, "plan", "--json", "--threads", 1)[1])["fit_bytes"] / 2**20
            for rows in (arguments.rows, 10 * arguments.rows):
                write_table(TABLES[table], rows, data)
                fit = [exe, "fit", "--data", data, "--out", out, "--overwrite", "--steps", 1, "--threads", 1]
                seconds, peak, _ = min(measure(report, *fit) for _ in range(arguments.rounds))
                peers = [
                    measure(report, sys.executable, __file__, "--peer", table, data) for _ in range(arguments.rounds)
                ]
                peer_seconds = min(float(printed.split()[-1]) for *_, printed in peers)
                print(
                    f"{table:7}{rows:9} rows {seconds:6.2f} s, {peer_seconds / seconds:.1f} times as fast as the peer; "
                    f"{peak:.0f} MiB of {planned:.0f} planned, and the peer {peers[0][1]:.0f}",
                    flush=True,
                )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--peer"]:
        run_peer(*sys.argv[2:])
    else:
        main()
