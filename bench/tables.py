"""Times `fit` up to its first step on made-up tables shaped like taxi trips, Criteo's clicks and shops' sales.

It takes two sizes, and at the larger, pandas and scikit-learn do the same preparation. Every figure is CPU time, with
the file in the page cache.
"""

from __future__ import annotations

import argparse
import datetime
import itertools
import random
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import costs
import harness
from page import print_table
from workloads import HERE

GENERATOR = random.Random(0)
START = datetime.datetime(2024, 1, 1)
COUNTS, IDS = [f"I{i}" for i in range(1, 14)], [f"C{i}" for i in range(1, 27)]
STEPS = 14


@dataclass
class Table:
    title: str
    header: list[str]
    make_row: Callable[[int], list[object]]
    inputs: list[str]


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


TABLES = {
    "trips": Table(
        "Trips: a time, 3 numbers and a category",
        ["pickup", "distance", "fare", "tip", "zone"],
        trip,
        [
            'i32[batch, 2] = date_parts("pickup", ["weekday", "hour"])',
            'f32[batch, 3] = numbers(["distance", "fare", "tip"])',
            'i32[batch] = category("zone", 200)',
        ],
    ),
    "clicks": Table(
        "Clicks: 13 numbers, and 26 categories with up to an id a row",
        COUNTS + IDS,
        click,
        ['f32[batch, 13] = numbers("I1..I13")', 'i32[batch, 26] = category("C1..C26", 1000)'],
    ),
    "sales": Table(
        f"Sales: windows of {STEPS} rows in 5,000 series",
        ["day", "shop", "sales"],
        sale,
        [f'f32[batch, {STEPS}] = window(numbers("sales"), "shop", "day")'],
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


def table_row(name: str, args: argparse.Namespace) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        model, exe, small, large, out = (Path(scratch, file) for file in ("m.dl", "m", "few.csv", "many.csv", "run"))
        write_model(TABLES[name], model)
        harness.compile_model(args.dlc, model, {}, exe)
        write_table(TABLES[name], 10 * args.rows, large)
        with large.open() as lines:
            small.write_text("".join(itertools.islice(lines, 1 + args.rows)))

        planned_mib = costs.plan(exe, "--threads", 1)["fit_bytes"] / costs.MIB
        fit = [exe, "fit", "--out", out, "--overwrite", "--steps", 1, "--threads", 1, "--data"]
        few, many = ([costs.usage(*fit, data) for _ in range(args.rounds)] for data in (small, large))
        peer = [costs.usage(sys.executable, HERE / "tables_peer.py", name, large) for _ in range(args.rounds)]
    few_seconds, many_seconds = (min(run.cpu_seconds for run in runs) for runs in (few, many))
    peer_seconds = min(float(run.printed) for run in peer)
    memory = [max(run.peak_mib for run in few + many), planned_mib, min(run.peak_mib for run in peer)]
    times = [f"{few_seconds:.2f}", f"{many_seconds:.2f}", f"{peer_seconds / many_seconds:.1f}"]
    return [TABLES[name].title, *times, *(f"{mib:,.0f}" for mib in memory)]


def main() -> None:
    parser = harness.make_parser(__doc__, list(TABLES))
    parser.add_argument("--rows", type=harness.positive, default=50_000, help="a tenth of the larger size")
    args = parser.parse_args()
    headings = ["Table", f"{args.rows:,} rows, s", f"{10 * args.rows:,} rows, s", "Times as fast as the peer"]
    headings += ["Peak, MiB", "Planned, MiB", "The peer's, MiB"]
    print_table(headings, (table_row(name, args) for name in args.only))


if __name__ == "__main__":
    main()
