"""Packs prebuilt executables with the scripts of the three runs that check and time them on a GPU machine."""

from __future__ import annotations

import argparse
import json
import lzma
import os
import shlex
import shutil
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path

import harness
from contents import MANIFEST, Program
from workloads import LARGE_WORKLOADS, TINY_WORKLOADS, WORKLOADS, Workload

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
FOLDER = "dlc-gpu"
MAX_BYTES = 60 << 20
DICTIONARY_BYTES = 32 << 20  # the runtime is the same in every executable
TIMED_STEPS = 200
MODELS = {**LARGE_WORKLOADS, **WORKLOADS}
CONFORMANCE_FLAGS = {"default": [], "forced": ["--force-fast-paths"]}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/gpu-pack", description=__doc__)
    parser.add_argument("--dlc", default=str(ROOT / "build/dlc"), metavar="PATH", help="default: build/dlc")
    parser.add_argument(
        "--out", type=Path, default=Path(f"{FOLDER}.tar.xz"), metavar="FILE", help="default: %(default)s"
    )
    parser.add_argument("--conformance", type=Path, metavar="DIR", help="a folder with check.py and cases/")
    parser.add_argument("--cases", type=harness.names, metavar="NAME,...", help="default: all")
    parser.add_argument("--only", type=harness.names, default=list(MODELS), metavar=",".join(MODELS))
    parser.add_argument("--gpu-arch", metavar="LIST", help="cubins to add to the large models' PTX, as sm_80,sm_90")
    parser.add_argument("--sanitizer", type=Path, metavar="DIR", help="the toolkit's compute-sanitizer folder, to pack")
    parser.add_argument("--rehearsal", action="store_true", help="tiny sizes throughout, for the simulated GPU")
    args = parser.parse_args()
    if args.conformance is None and (ROOT.parent / "shared/conformance").is_dir():
        args.conformance = ROOT.parent / "shared/conformance"
    known = sorted(path.name for path in args.conformance.glob("cases/*")) if args.conformance else []
    if args.conformance and not (known and (args.conformance / "check.py").is_file()):
        parser.error(f"{args.conformance} has no conformance suite")
    if args.sanitizer and not (args.sanitizer / "compute-sanitizer").is_file():
        parser.error(f"{args.sanitizer} has no compute-sanitizer")
    args.cases = known if args.cases is None else args.cases
    if unknown := [name for name in args.cases if name not in known] + [n for n in args.only if n not in MODELS]:
        parser.error(f"unknown: {', '.join(unknown)}")
    if not args.only:
        parser.error("--only names no model")
    return args


def program_of(workload: Workload, group: str, precision: str) -> Program:
    file = f"{group}-{workload.name}-{precision}"
    return Program(file, workload.name, group, precision, workload.batch, workload.steps, workload.defines)


def choose_programs(args: argparse.Namespace) -> list[Program]:
    """In a rehearsal, the tiny executables stand in for the large ones."""
    programs = []
    for name in args.only:
        if name in WORKLOADS and args.rehearsal:
            programs.append(program_of(replace(WORKLOADS[name], batch=2, steps=4), "example", "f32"))
        elif name in WORKLOADS:
            programs += [program_of(replace(WORKLOADS[name], steps=TIMED_STEPS), "example", p) for p in ("f32", "bf16")]
        else:
            programs.append(tiny := program_of(TINY_WORKLOADS[name], "tiny", "bf16"))
            large = [program_of(LARGE_WORKLOADS[name], "large", precision) for precision in ("bf16", "f32")]
            programs += [replace(tiny, group="large")] if args.rehearsal else large
    return programs


def copy_sources(args: argparse.Namespace, folder: Path) -> None:
    for script in [*(ROOT / "bench").glob("*.py"), *HERE.glob("*.py"), *HERE.glob("*.ptx")]:
        shutil.copy(script, folder)
    for case in args.cases:
        (folder / "conformance/cases" / case).mkdir(parents=True)
        for file in (args.conformance / "cases" / case).iterdir():
            shutil.copyfile(file, folder / "conformance/cases" / case / file.name)
    if args.cases:
        shutil.copyfile(args.conformance / "check.py", folder / "conformance/check.py")
    if args.sanitizer:
        shutil.copytree(args.sanitizer, folder / "sanitizer", ignore=shutil.ignore_patterns("docs", "include"))


def compile_executables(args: argparse.Namespace, programs: list[Program], folder: Path) -> None:
    """For any x86-64, since the GPU machine's processor is unknown."""
    compiler = [args.dlc, "--cpu", "x86-64"]
    commands: dict[str, list[object]] = {}
    (folder / "bin").mkdir()
    for program in programs:
        flags = ["--precision", program.precision, *(f"-D{name}={value}" for name, value in program.defines.items())]
        if program.group == "large" and args.gpu_arch:
            flags += ["--gpu-arch", args.gpu_arch]
        if program.group == "tiny":
            flags.append("--force-fast-paths")
        model = MODELS[program.workload].model
        commands.setdefault(program.file, [*compiler, model, *flags, "-o", folder / "bin" / program.file])
    for variant, flags in CONFORMANCE_FLAGS.items():
        options = [f"--dlc-flags={shlex.join(compiler[1:] + flags)}", "--work", folder / "conformance/bin" / variant]
        for case in args.cases:
            check = [sys.executable, args.conformance / "check.py", args.dlc, case, "--stage", "compile"]
            commands[f"{variant}/{case}"] = [*check, *options]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(lambda command: harness.timed(*command), commands.values()))


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def write_archive(folder: Path, path: Path, effort: int) -> None:
    filters = [{"id": lzma.FILTER_LZMA2, "preset": effort, "dict_size": DICTIONARY_BYTES}]
    with lzma.open(path, "wb", filters=filters) as packed, tarfile.open(fileobj=packed, mode="w|") as archive:
        archive.add(folder, FOLDER, filter=anonymous)


def main() -> None:
    args = parse_arguments()
    harness.timed(args.dlc, WORKLOADS["mlp"].model, "--dump", "placement")  # fails, saying why, without the toolkit
    programs = choose_programs(args)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, FOLDER)).mkdir()
        copy_sources(args, folder)
        compile_executables(args, programs, folder)
        (folder / MANIFEST).write_text(json.dumps({"programs": list(map(asdict, programs))}, indent=1) + "\n")
        write_archive(folder, args.out, 0 if args.rehearsal else 4)
    size = args.out.stat().st_size
    print(f"{args.out}: {size / 2**20:.1f} MiB, with {len(args.cases)} conformance cases. On the GPU machine:")
    print(f"  tar xf {shlex.quote(args.out.name)}")
    for run in ("truth", "dlc", "peers"):
        print(f"  python3 {FOLDER}/visit.py {run}")
    if size > MAX_BYTES:
        sys.exit(f"that is over {MAX_BYTES >> 20} MiB; name fewer architectures, cases or models")


if __name__ == "__main__":
    main()
