"""Times training runs side by side: all are started, and they take turns of a few steps while the others are stopped.

A shared host's speed changes within seconds, so runs that follow one another meet different machines. Turns meet the
same one.
"""

from __future__ import annotations

import statistics
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace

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


def step_ms(durations: list[float], ends: list[int]) -> float:
    """`durations` starts with the second step's. A run with very short steps may overrun a whole turn."""
    turns = [durations[before : after - 1] for before, after in zip(ends, ends[1:], strict=False)]
    return 1000 * statistics.geometric_mean(statistics.median(turn) for turn in turns if turn)
