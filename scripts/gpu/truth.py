"""The first run: is what the simulator showed true of this GPU?"""

from __future__ import annotations

import hashlib
import json
import re
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from contents import HERE, Program, Visit, plan_all, training_lines, warnings_in
from journal import Figures, Item, ItemError, Journal

BF16_TOLERANCE = 2e-2  # of the loss
REPEATED_STEPS = 3


def probe(name: str, item: Item) -> Figures:
    return dict(json.loads(item.run(sys.executable, HERE / "probes.py", name)[0]))


def describe_device(visit: Visit, item: Item) -> Figures:
    """The file suits the simulator's GPUSIM_CUDNN_DEVICE."""
    figures = probe("cudnn-device", item)
    if "description" in figures:
        (visit.results / "cudnn-device.json").write_text(json.dumps(figures["description"], indent=1) + "\n")
    return figures


def check_case(case: str, folder: Path, item: Item) -> Figures:
    suite = [sys.executable, HERE / "conformance/check.py", "-", case, "--stage", "run", "--work", folder]
    item.run(*suite, "--device", "cuda", "--run-flags=--self-check strict --threads 1")
    return {}


def without_stamp(line: str) -> str:
    """cuBLASLt starts a line with the time and the process, and its addresses differ from call to call."""
    return re.sub(r"^\[.*?\]\[cublasLt\]\[\d+\]|\b0[xX][0-9a-fA-F]+", "", line)


def check_fast_paths(visit: Visit, program: Program, item: Item) -> Figures:
    """Each fast launch proves itself afresh, and leaves its verdict. cuBLASLt logs what its heuristic has chosen."""
    with tempfile.TemporaryDirectory(dir=visit.scratch) as name:
        folder = Path(name)
        log = folder / "cublaslt.log"
        environment = {"XDG_CACHE_HOME": name, "CUBLASLT_LOG_LEVEL": "4", "CUBLASLT_LOG_FILE": str(log)}
        messages = item.run(*visit.fit(program, folder / "run", 1, 1, "--device", "cuda"), environment=environment)[1]
        verdicts = [line for file in folder.glob("dlc/*") for line in file.read_text().splitlines()]
        logged = log.read_text(errors="replace").splitlines() if log.exists() else []
    failed = [line for line in verdicts if line.startswith("failed")]
    return {
        "status": "failed" if failed else "ok",
        "passed": [line.removeprefix("passed ") for line in verdicts if line.startswith("passed")],
        "failed": failed,
        "warnings": warnings_in(messages),
        "cublaslt": list(dict.fromkeys(map(without_stamp, logged))),
    }


def tensors_digest(path: Path) -> str:
    """Leaves out the header, which says how long the run took."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        file.seek(8 + int.from_bytes(file.read(8), "little"))
        while block := file.read(1 << 24):
            digest.update(block)
    return digest.hexdigest()


def train_briefly(visit: Visit, program: Program, device: str, item: Item) -> tuple[list[float], str]:
    with tempfile.TemporaryDirectory(dir=visit.scratch) as name:
        out = Path(name, "run")
        item.run(*visit.fit(program, out, REPEATED_STEPS, 1, "--device", device))
        return [line["loss"] for line in training_lines(out)], tensors_digest(out / "last.safetensors")


def check_repeat(visit: Visit, program: Program, item: Item) -> Figures:
    first, second = (train_briefly(visit, program, "cuda", item) for _ in range(2))
    return {"status": "ok" if first == second else "failed", "first": first, "second": second}


def check_against_cpu(visit: Visit, program: Program, item: Item) -> Figures:
    gpu, cpu = (train_briefly(visit, program, device, item)[0] for device in ("cuda", "cpu"))
    agrees = all(abs(found - wanted) <= BF16_TOLERANCE * abs(wanted) for found, wanted in zip(gpu, cpu, strict=True))
    return {"status": "ok" if agrees else "failed", "gpu_losses": gpu, "cpu_losses": cpu}


def sanitize(visit: Visit, program: Program, tool: str, item: Item) -> Figures:
    places = [HERE / "sanitizer/compute-sanitizer", "compute-sanitizer", "/usr/local/cuda/bin/compute-sanitizer"]
    sanitizer = next(filter(None, map(shutil.which, map(str, places))), None)
    if not sanitizer:
        raise ItemError("absent", "there is no compute-sanitizer; `scripts/gpu-pack --sanitizer` packs one")
    with tempfile.TemporaryDirectory(dir=visit.scratch) as name:
        command = visit.fit(program, Path(name, "run"), 2, 1, "--device", "cuda", "--self-check", "off")
        printed = item.run(sanitizer, "--tool", tool, "--error-exitcode", 1, *command)[0]
    return {"summary": printed.strip().splitlines()[-1]}


def run(visit: Visit, journal: Journal) -> None:
    journal.item("versions", 30, partial(probe, "versions"))
    journal.item("cudnn-device", 30, partial(describe_device, visit))
    journal.item("instructions", 30, partial(probe, "instructions"))
    plan_all(journal, visit.select("large", "bf16"))
    for program in visit.select("large", "bf16"):
        journal.item(f"fast-paths/{program.label}", 90, partial(check_fast_paths, visit, program))
    cases = sorted(HERE.glob("conformance/bin/*/*"))
    journal.in_parallel(
        [(f"conformance/{c.parent.name}/{c.name}", 60, partial(check_case, c.name, c.parent)) for c in cases]
    )
    tiny = visit.select("tiny")
    journal.in_parallel(
        [(f"against-cpu/{program.label}", 30, partial(check_against_cpu, visit, program)) for program in tiny]
        + [
            (f"{tool}/{program.label}", 90, partial(sanitize, visit, program, tool))
            for tool in ("memcheck", "racecheck")
            for program in tiny
        ]
    )
    for program in visit.select("large", "bf16"):
        journal.item(f"repeat/{program.label}", 60, partial(check_repeat, visit, program))
