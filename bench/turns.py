"""Times training runs side by side: all are started, and they take turns of a few steps while the others are stopped.

A shared host's speed changes within seconds, so runs that follow one another meet different machines. Turns meet the
same one.
"""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import harness
from workloads import Workload

TURNS = 15  # after one that warms up
FEWEST_STEPS = 3  # in a turn. The first was interrupted, and does not count.


def lengthened(workload: Workload) -> Workload:
    """With enough steps for all the turns."""
    return replace(workload, steps=(TURNS + 1) * max(FEWEST_STEPS, workload.steps // TURNS))


def take_turns(starters: Mapping[str, Callable[[], harness.Training]]) -> dict[str, harness.Run]:
    """A step's time is the geometric mean of the turns' medians, so two runs' ratio is that of their turns."""
    trainings: dict[str, harness.Training] = {}
    ends: dict[str, list[int]] = {name: [] for name in starters}
    with ExitStack() as stack:
        for turn in range(TURNS + 1):
            for name, start in starters.items():
                if turn == 0:
                    trainings[name] = stack.enter_context(start())
                ends[name].append(trainings[name].run_to(trainings[name].steps * (turn + 1) // (TURNS + 1)))
                if turn == TURNS:
                    trainings[name].finish()
    return {
        name: replace(each.result(), step_ms=step_ms(each.durations(), ends[name])) for name, each in trainings.items()
    }


def combined(runs: Sequence[harness.Run]) -> harness.Run:
    """Of one contender's rounds: the geometric mean of the steps, and the best of each other figure."""
    return harness.Run(
        statistics.geometric_mean(run.step_ms for run in runs),
        min(run.peak_mib for run in runs),
        min(run.first_step_seconds for run in runs),
    )


def time_executables(workload: Workload, exes: Mapping[str, Path], data: Path, rounds: int) -> dict[str, harness.Run]:
    def start(exe: Path) -> harness.Training:
        out = exe.with_suffix(".run")
        return harness.Training(harness.fit_command(workload, exe, data, out), None, out, workload.steps, math.inf)

    runs = [take_turns({name: partial(start, exe) for name, exe in exes.items()}) for _ in range(rounds)]
    return {name: combined([run[name] for run in runs]) for name in exes}


def step_ms(durations: list[float], ends: list[int]) -> float:
    """`durations` starts with the second step's. A run with very short steps may overrun a whole turn."""
    turns = [durations[before : after - 1] for before, after in itertools.pairwise(ends)]
    return 1000 * statistics.geometric_mean(statistics.median(turn) for turn in turns if turn)
