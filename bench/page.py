"""Pastes the tables in the given files over those of the manual that have the same row of headings.

The benchmarks print their tables with this module, so that no figure is copied by hand.
"""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from workloads import HERE

PAGES = [HERE.parent / "docs/performance.md", *sorted(HERE.parent.glob("examples/*/README.md"))]
TABLE = re.compile(r"^(?:\|.*\n)+", re.MULTILINE)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, each row as soon as it is measured."""
    print(f"| {' | '.join(headings)} |")
    print("|---" * len(headings) + "|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()


def headings_of(table: str) -> str:
    return table.partition("\n")[0]


def paste(table: str, pages: Sequence[Path]) -> bool:
    """Changes nothing unless exactly one table of the pages has its headings."""
    places = [
        (page, old)
        for page in pages
        for old in TABLE.finditer(page.read_text())
        if headings_of(old[0]) == headings_of(table)
    ]
    if len(places) != 1:
        return False
    page, old = places[0]
    page.write_text(old.string[: old.start()] + table + old.string[old.end() :])
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="what the benchmarks printed")
    parser.add_argument("--page", action="append", type=Path, help="default: performance.md and the examples' pages")
    args = parser.parse_args()
    problems = []
    for path in args.files:
        tables = TABLE.findall(path.read_text())
        if not tables:
            problems.append(f"{path}: it has no table")
        for table in tables:
            if not paste(table, args.page or PAGES):
                problems.append(f"{path}: no table, or more than one, has the headings {headings_of(table)}")
    if problems:
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    main()
