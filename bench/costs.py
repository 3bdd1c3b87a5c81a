"""What a command costs, apart from a training step's time: its CPU time, its peak memory and its plan."""

from __future__ import annotations

import json
import resource
import tempfile
import time
import timeit
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import harness

MIB = 2**20


@dataclass
class Usage:
    cpu_seconds: float
    peak_mib: float
    printed: str


def children_cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def usage(*command: object, launcher: Sequence[str] = ()) -> Usage:
    """Under a launcher, the peak is the largest rank's. GNU time takes it, as a child of Python inherits Python's."""
    start = children_cpu_seconds()
    with tempfile.NamedTemporaryFile("r") as peaks:
        printed = harness.timed(*launcher, "time", "--format", "%M", "--append", "--output", peaks.name, *command)[1]
        peak_kib = max(int(line) for line in peaks)
    return Usage(children_cpu_seconds() - start, peak_kib / 1024, printed)


def plan(exe: Path, *options: object) -> dict[str, Any]:
    return json.loads(harness.timed(exe, "plan", "--json", *options)[1])


def least_cpu_seconds(work: Callable[[], object], rounds: int) -> float:
    return min(timeit.repeat(work, timer=time.process_time, repeat=rounds, number=1))


def reading_seconds(dlc: str, rounds: int, *arguments: object) -> float:
    """The least CPU time that tests/tools/copy_data.c, built beside dlc, takes to open its data and fill batches."""
    reports = [json.loads(harness.timed(Path(dlc).parent / "tests/copy_data", *arguments)[1]) for _ in range(rounds)]
    return min(report["open_seconds"] + report["feed_seconds"] for report in reports)
