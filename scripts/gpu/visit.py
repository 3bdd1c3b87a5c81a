"""Makes one of the three runs of a visit to a GPU, and writes RUN.jsonl as it goes.

truth checks answers, dlc times dlc, and peers times PyTorch. They need NVIDIA's driver and Python 3.10 or later with
NumPy. The peers need PyTorch, whose packages also bring the cuBLAS and cuDNN that dlc uses.
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from pathlib import Path

import harness
import peers
import timing
import truth
from contents import HERE, Visit, plan, read_programs
from journal import Figures, Item, Journal

RUNS = {"truth": truth.run, "dlc": timing.run, "peers": peers.run}


def parse_arguments(workloads: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=RUNS)
    parser.add_argument("--out", type=Path, default=Path("dlc-gpu-results"), metavar="DIR", help="default: %(default)s")
    parser.add_argument("--minutes", type=float, default=8.5, help="for the whole run; default: %(default)s")
    parser.add_argument("--only", type=harness.names, default=workloads, metavar=",".join(workloads))
    parser.add_argument("--peers", type=harness.names, default=peers.MODES, metavar=",".join(peers.MODES))
    parser.add_argument("--peer-python", default=sys.executable, metavar="PATH", help="if this one lacks PyTorch")
    parser.add_argument("--peer-device", default="cuda", choices=["cuda", "cpu"], help="cpu serves a rehearsal")
    args = parser.parse_args()
    if unknown := set(args.only) - set(workloads) | set(args.peers) - set(peers.MODES):
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    if not args.only:
        parser.error("--only names no model")
    return args


def prepare_environment() -> None:
    """Compiled code and passed checks stay in the pack. Executables look beside each Python on PATH."""
    os.environ["XDG_CACHE_HOME"] = str(HERE / "cache")
    os.environ["CUDA_CACHE_PATH"] = str(HERE / "cache/driver")
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(HERE / "cache/torch")
    os.environ["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])


def name_device(visit: Visit, item: Item) -> Figures:
    device = plan(item, visit.programs[0])["device"]
    return {"simulated": "simulated" in device, "device": device}


def main() -> int:
    programs = read_programs()
    args = parse_arguments(list(dict.fromkeys(program.workload for program in programs)))
    prepare_environment()
    args.out.mkdir(parents=True, exist_ok=True)
    journal = Journal(args.out / f"{args.run}.jsonl", 60 * args.minutes)
    with tempfile.TemporaryDirectory() as scratch:
        chosen = [program for program in programs if program.workload in args.only]
        visit = Visit(chosen, Path(scratch), args.out, args.peer_python, args.peer_device, args.peers)
        device = journal.item("device", 60, lambda item: name_device(visit, item))
        if device["status"] != "ok" and args.run == "dlc":  # the others still have something to tell
            sys.exit(device["reason"])
        for program in {visit.data(program): program for program in chosen}.values():
            visit.write_data(program)
        try:
            RUNS[args.run](visit, journal)
        finally:
            journal.abandon()
    if device.get("simulated"):
        print("The device is simulated, so these times say nothing about a GPU.", file=sys.stderr)
    return journal.close()


if __name__ == "__main__":
    sys.exit(main())
