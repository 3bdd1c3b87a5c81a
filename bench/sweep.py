"""Times training steps with each tuning constant changed, to show whether its value still suits this machine.

It builds a copy of the source once, and again for each value. A figure is the step's time over that with the source as
it is. The variants take turns: see turns.py.
"""

from __future__ import annotations

import re
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import harness
import turns
from workloads import COMPARED, HERE, MOBILE, Workload

# Each constant's file, and the other values to try.
CONSTANTS: dict[str, tuple[str, list[float]]] = {
    "PANEL_SHARE": ("runtime/cpu/blocking.c", [4]),
    "STRIP_STEPS": ("runtime/cpu/blocking.c", [64, 256]),
    "MOST_DENSITY": ("runtime/cpu/density.c", [0.3, 0.8]),
    "PREFETCH_STEPS": ("codegen/llvm/packing.c", [12]),
    "MOST_BLOCK_ROWS": ("runtime/cpu/blocking.h", [256]),
    "TASKS_PER_THREAD": ("runtime/cpu/blocks.c", [2]),
    "PACKING_CYCLES": ("runtime/cpu/blocking.c", [8, 64]),
    "LAST_WAIT": ("runtime/cpu/blocking.c", [0, 0.15]),
    "PAIRED_MOST_DEPTH": ("common/abi/cpu_paired.h", [192]),
    "WIDE_FOR_PAIRS": ("runtime/cpu/blocks.c", [128, 384]),
    "MOST_CACHED_BYTES": ("codegen/cpu/held.c", [1 << 20]),
    "HELD_FEWEST_PAIRED_ROWS": ("common/abi/cpu_held.h", [48]),
    "FLOATS_AHEAD": ("codegen/llvm/loops.c", [1024]),
    "SHARED_COST": ("passes/kernels/storage.c", [6, 96]),
    "BACKWARD_COST": ("passes/kernels/storage.c", [12, 192]),
    "BROADCAST_COST": ("passes/kernels/storage.c", [1, 16]),
    "MOST_BYTES": ("passes/kernels/storage.c", [4, 16]),
    "MOST_COST": ("passes/kernels/fuse.c", [100]),
    "FURTHEST_SIBLING": ("passes/kernels/fuse.c", [0, 48]),
}
UNCHANGED = "unchanged"
SWEPT = {**COMPARED, MOBILE.name: MOBILE}


def with_value(text: str, name: str, value: float) -> str:
    changed, count = re.subn(rf"(\b{name} = )[^,;}}]+", rf"\g<1>{value}", text)
    if count != 1:
        raise SystemExit(f"{name} is defined {count} times in {CONSTANTS[name][0]}")
    return changed


def build_variant(source: Path, workloads: list[Workload], folder: Path) -> None:
    harness.timed("cmake", "--build", source / "build", "--target", "dlc")
    folder.mkdir()
    for workload in workloads:
        harness.compile_model(str(source / "build/dlc"), workload.model, workload.defines, folder / workload.name)


def not_source(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if name == ".git" or Path(folder, name, "CMakeCache.txt").exists()]


def variants_of(name: str) -> dict[str, float]:
    """By the folders of their executables."""
    return {f"{name}={value}": value for value in CONSTANTS[name][1]}


def build_variants(names: list[str], workloads: list[Workload], scratch: Path) -> None:
    source = shutil.copytree(HERE.parent, scratch / "source", ignore=not_source)
    harness.timed("cmake", "-S", source, "-B", source / "build", "-G", "Ninja")
    build_variant(source, workloads, scratch / UNCHANGED)
    for name in names:
        path = source / CONSTANTS[name][0]
        original = path.read_text()
        for variant, value in variants_of(name).items():
            path.write_text(with_value(original, name, value))
            build_variant(source, workloads, scratch / variant)
        path.write_text(original)


def compare_variants(workload: Workload, name: str, scratch: Path, rounds: int) -> dict[str, float]:
    """Those of one constant only, since the host's speed would change within a longer turn."""
    exes = {variant: scratch / variant / workload.name for variant in [UNCHANGED, *variants_of(name)]}
    runs = turns.time_executables(workload, exes, scratch / f"{workload.name}.npz", rounds)
    return {variant: runs[variant].step_ms / runs[UNCHANGED].step_ms for variant in variants_of(name)}


def main() -> None:
    parser = harness.make_parser(__doc__, list(SWEPT), ["dkn", "gpt", "lstm", "lstm512", "mobile"])
    parser.add_argument("--constants", type=harness.names, default=list(CONSTANTS), metavar=",".join(CONSTANTS))
    parser.add_argument("--steps", type=harness.positive, metavar="N", help="instead of each workload's own")
    args = parser.parse_args()
    if unknown := [name for name in args.constants if name not in CONSTANTS]:
        parser.error(f"unknown constant: {', '.join(unknown)}")
    workloads = [turns.lengthened(replace(SWEPT[name], steps=args.steps or SWEPT[name].steps)) for name in args.only]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for workload in workloads:
            harness.write_training_data(workload, scratch / f"{workload.name}.npz")
        build_variants(args.constants, workloads, scratch)
        print(f"{'':<28}" + "".join(f"{each.name:>10}" for each in workloads))
        for constant in args.constants:
            ratios = [compare_variants(workload, constant, scratch, args.rounds) for workload in workloads]
            for variant in variants_of(constant):
                print(f"{variant:<28}" + "".join(f"{each[variant]:10.2f}" for each in ratios), flush=True)


if __name__ == "__main__":
    main()
