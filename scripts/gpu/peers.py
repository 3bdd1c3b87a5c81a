"""The third run: the same steps in PyTorch, in bf16."""

from __future__ import annotations

import json
import statistics
from functools import partial

from contents import HERE, Program, Visit
from journal import Figures, Item, ItemError, Journal

MODES = ["eager", "compiled", "cuda-graphs"]
TIMED_SHARE = 2  # of the steps that dlc takes


def train(visit: Visit, program: Program, mode: str, steps: int, item: Item) -> Figures:
    arguments = [program.workload, json.dumps(program.defines), visit.data(program), program.batch, steps]
    command = [visit.peer_python, HERE / "peer_step.py", *arguments, mode, visit.peer_device]
    return dict(json.loads(item.run(*command)[0].splitlines()[-1]))


def compile_only(visit: Visit, program: Program, is_optional: bool, item: Item) -> Figures:
    """Fills PyTorch's cache on disk."""
    try:
        return {"first_step_seconds": train(visit, program, "compiled", 1, item)["first_step_seconds"]}
    except ItemError as error:
        if is_optional:
            error.figures["status"] = "absent"
        raise


def compile_all(visit: Visit, journal: Journal, is_optional: bool) -> None:
    programs = visit.select("large", "bf16") if set(visit.peer_modes) - {"eager"} else []
    limit = 540 if is_optional else 240  # the first includes the time for which they are held still
    journal.in_parallel(
        [(f"compile/{each.workload}", limit, partial(compile_only, visit, each, is_optional)) for each in programs]
    )


def compare(visit: Visit, journal: Journal) -> Figures:
    """The best peer's time over dlc's, if the second run left its results and all were on a real GPU."""
    path = visit.results / "dlc.jsonl"
    ours = {line["item"]: line for line in map(json.loads, path.read_text().splitlines())} if path.exists() else {}
    if not ours or ours["device"].get("simulated") or visit.peer_device != "cuda":
        raise ItemError("absent", "it needs dlc's times and the peers' from one real GPU")
    theirs = {line["item"]: line for line in journal.lines}
    ratios = {}
    for program in visit.select("large", "bf16"):
        lines = [ours.get(f"step/{program.label}"), *(theirs.get(f"step/{program.workload}/{m}") for m in MODES)]
        own, *others = (line.get("step_ms") if line else None for line in lines)
        if own and all(others):
            ratios[program.workload] = min(filter(None, others)) / own
    if not ratios:
        raise ItemError("absent", "no model has the times of dlc and of every peer")
    return {"geometric_mean": statistics.geometric_mean(ratios.values()), **ratios}


def run(visit: Visit, journal: Journal) -> None:
    compile_all(visit, journal, False)
    for mode in visit.peer_modes:
        for program in visit.select("large", "bf16"):
            steps = program.steps // TIMED_SHARE
            journal.item(f"step/{program.workload}/{mode}", 120, partial(train, visit, program, mode, steps))
    journal.item("best-peer-over-dlc", 10, lambda _: compare(visit, journal))
