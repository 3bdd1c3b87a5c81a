"""The second run: how long dlc's steps take, and where the time goes."""

from __future__ import annotations

import re
import tempfile
import threading
from functools import partial
from pathlib import Path

import peers
from contents import Program, Visit, plan_all, training_lines, warnings_in
from journal import Figures, Item, Journal

PROFILED_STEPS = 4
SLOW_SHARE = 5  # a variant that is expected to be slower takes this part of the steps
# The last leaves only generated kernels, as on a machine that has nothing but the driver.
SWITCHED_OFF = {
    "gpt2": ["mma-attention", "cublaslt", "all"],
    "bert": ["mma-attention", "cublaslt", "all"],
    "resnet50": ["cudnn", "cublaslt", "all"],
}
KERNEL_LINE = re.compile(r"^ *([\d.]+) +[\d.]+% +([\d.]+) +([\d.]+) +(\d+)  (.*)$")


def time_steps(visit: Visit, journal: Journal, program: Program, steps: int, options: list[str], item: Item) -> Figures:
    """The host waits for the GPU only to log, which it does four times. The first quarter is for warming up."""
    quarter = max(steps // 4, 1)
    with tempfile.TemporaryDirectory(dir=visit.scratch) as name, journal.alone(item):
        out = Path(name, "run")
        messages = item.run(*visit.fit(program, out, 4 * quarter, quarter, "--device", "cuda", *options))[1]
        first, *_, last = training_lines(out)
    return {
        "step_ms": 1000 * (last["seconds"] - first["seconds"]) / (last["step"] - first["step"]),
        "timed_steps": last["step"] - first["step"],
        "loss": last["loss"],
        "warnings": warnings_in(messages),
    }


def time_kernels(visit: Visit, journal: Journal, program: Program, item: Item) -> Figures:
    with tempfile.TemporaryDirectory(dir=visit.scratch) as name, journal.alone(item):
        command = visit.fit(program, Path(name, "run"), PROFILED_STEPS, PROFILED_STEPS, "--device", "cuda", "--profile")
        lines = "".join(item.run(*command)).splitlines()
    rows = [match.groups() for match in map(KERNEL_LINE.match, lines) if match]
    kernels = [
        {"ms": float(ms), "gflop_s": float(flops), "gb_s": float(traffic), "launches": int(count), "kernel": kernel}
        for ms, flops, traffic, count, kernel in rows
    ]
    return {"total_ms": kernels[-1]["ms"], "kernels": kernels[:-1]}


def run(visit: Visit, journal: Journal) -> None:
    def add_timing(name: str, program: Program, steps: int, *options: str) -> None:
        journal.item(name, 90, partial(time_steps, visit, journal, program, steps, list(options)))

    # They get the time that dlc leaves, and the third run finishes whatever they do not.
    compiling = threading.Thread(target=peers.compile_all, args=(visit, journal, True))
    compiling.start()
    large = visit.select("large", "bf16")
    plan_all(journal, visit.select("large") + visit.select("example"))
    for program in large:
        add_timing(f"step/{program.label}", program, program.steps)
    for program in large:
        journal.item(f"kernels/{program.label}", 60, partial(time_kernels, visit, journal, program))
    for program in visit.select("example"):
        add_timing(f"step/{program.label}", program, program.steps)
    for program in large:
        for path in SWITCHED_OFF[program.workload]:
            steps = program.steps // SLOW_SHARE
            add_timing(f"step/{program.label}/without-{path}", program, steps, "--no-fast-path", path)
    for program in visit.select("large", "f32"):
        add_timing(f"step/{program.label}", program, program.steps // SLOW_SHARE)
        add_timing(f"step/{program.workload}/tf32", program, program.steps // SLOW_SHARE, "--tf32")
    compiling.join()
