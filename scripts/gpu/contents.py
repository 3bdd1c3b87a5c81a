"""What a pack holds, and the commands that train its models."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import synthetic
from journal import Figures, Item, Journal

HERE = Path(__file__).resolve().parent
MANIFEST = "manifest.json"
DATA_BATCHES = 4


@dataclass(frozen=True)
class Program:
    """One executable: a workload at one size and one precision."""

    file: str  # in bin/
    workload: str
    group: str  # "large", "tiny" or "example"
    precision: str
    batch: int
    steps: int
    defines: dict[str, Any]

    @property
    def label(self) -> str:
        return f"{self.workload}/{self.precision}"


@dataclass
class Visit:
    programs: list[Program]
    scratch: Path
    results: Path
    peer_python: str
    peer_device: str
    peer_modes: list[str]

    def select(self, group: str, precision: str | None = None) -> list[Program]:
        return [each for each in self.programs if each.group == group and precision in (None, each.precision)]

    def data(self, program: Program) -> Path:
        return self.scratch / f"{program.group}-{program.workload}.npz"

    def write_data(self, program: Program) -> None:
        make = getattr(synthetic, program.workload)
        rows = make(np.random.RandomState(0), DATA_BATCHES * program.batch, **program.defines)
        narrowed: dict[str, Any] = {name: x.astype(np.int32) if x.dtype == np.int64 else x for name, x in rows.items()}
        np.savez(self.data(program), **narrowed)

    def fit(self, program: Program, out: Path, steps: int, log_every: int, *options: object) -> list[object]:
        """The command. It saves only once, at the end."""
        rows = ["--data", self.data(program), "--batch-size", program.batch]
        schedule = ["--steps", steps, "--log-every", log_every, "--save-every", steps]
        return [HERE / "bin" / program.file, "fit", *rows, *schedule, "--out", out, *options]


def read_programs() -> list[Program]:
    return [Program(**fields) for fields in json.loads((HERE / MANIFEST).read_text())["programs"]]


def training_lines(out: Path) -> list[Figures]:
    return [line for line in map(json.loads, (out / "log.jsonl").read_text().splitlines()) if "loss" in line]


def warnings_in(messages: str) -> list[str]:
    return [line for line in messages.splitlines() if line.startswith("warning")]


def plan(item: Item, program: Program) -> Figures:
    command = [HERE / "bin" / program.file, "plan", "--device", "cuda", "--batch-size", program.batch, "--json"]
    printed, messages = item.run(*command)
    return {"device": messages.splitlines()[0], "plan": json.loads(printed)}


def plan_all(journal: Journal, programs: list[Program]) -> None:
    """This also has the driver compile and cache their PTX, on several cores."""
    journal.in_parallel([(f"plan/{program.label}", 120, partial(plan, program=program)) for program in programs])
