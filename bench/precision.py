"""A training step on the CPU in bf16, as a ratio to f32: the planned activations, the peak memory and the CPU time."""

from __future__ import annotations

import json
import resource
import tempfile
from pathlib import Path

from harness import compile_model, fit_command, make_parser, measure, timed, write_training_data
from workloads import WORKLOADS, Workload


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def figures(dlc: str, workload: Workload, precision: str, rounds: int, folder: Path) -> list[float]:
    exe, out = folder / precision, folder / "run"
    compile_model(dlc, workload.model, workload.defines, exe, flags=["--precision", precision])
    plan = json.loads(timed(exe, "plan", "--json", "--batch-size", workload.batch)[1])
    command = [*fit_command(workload, exe, folder / "data.npz", out), "--threads", "1"]
    peaks, seconds = [], []
    for _ in range(rounds):
        start = cpu_seconds()
        peaks.append(measure(command, None, out, workload.steps, unlogged=60).peak_mib)
        seconds.append(cpu_seconds() - start)
    return [plan["fit"]["activation_bytes"], min(peaks), min(seconds)]


def main() -> None:
    arguments = make_parser(__doc__, list(WORKLOADS), ["mlp", "cnn", "resnet", "gpt", "lstm"]).parse_args()
    print(f"{'':10}{'activations':>12}{'peak':>12}{'CPU time':>12}")
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as folder:
            write_training_data(WORKLOADS[name], Path(folder, "data.npz"))
            wide, narrow = (
                figures(arguments.dlc, WORKLOADS[name], precision, arguments.rounds, Path(folder))
                for precision in ("f32", "bf16")
            )
        print(
            f"{name:10}" + "".join(f"{ours / base:12.2f}" for ours, base in zip(narrow, wide, strict=True)), flush=True
        )


if __name__ == "__main__":
    main()
