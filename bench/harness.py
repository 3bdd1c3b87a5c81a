"""What the benchmarks share: their options, compiling a workload, and timing a training run from its log."""

from __future__ import annotations

import argparse
import itertools
import json
import math
import os
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from workloads import HERE, Workload

BATCHES = 50  # the most that a data file holds; longer runs go round again
UNLOGGED_SECONDS = {"cpu": 1.0, "cuda": 5.0}  # with a fifth of the run: what dlc may spend outside its logged time
POLL_SECONDS = 0.005
ONLY_STEPS = ["--log-every", "1", "--no-train-metrics"]  # the peers score no sample either
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "dlc-bench")


@dataclass
class Run:
    step_ms: float
    peak_mib: float
    first_step_seconds: float


def names(text: str) -> list[str]:
    return [name for name in text.split(",") if name]


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def make_parser(
    description: str | None, choices: Sequence[str] = (), default: list[str] | None = None, has_rounds: bool = True
) -> argparse.ArgumentParser:
    def chosen(text: str) -> list[str]:
        if unknown := [name for name in names(text) if name not in choices]:
            raise argparse.ArgumentTypeError(f"unknown: {', '.join(unknown)}")
        return names(text)

    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--dlc", default=str(HERE.parent / "build/dlc"), metavar="PATH", help="default: build/dlc")
    if choices:
        parser.add_argument("--only", type=chosen, default=default or choices, metavar=",".join(choices))
    if has_rounds:
        parser.add_argument(
            "--rounds", type=positive, default=3, help="each figure is its best round's, unless runs take turns"
        )
    return parser


def timed(*command: object, environment: dict[str, str] | None = None) -> tuple[float, str]:
    """Runs a command that must succeed, and gives its seconds and what it printed."""
    words = [str(word) for word in command]
    start = time.perf_counter()
    try:
        done = subprocess.run(words, env=environment, capture_output=True, text=True, check=False)
    except OSError as error:
        sys.exit(str(error))
    if done.returncode:
        sys.exit(f"{' '.join(words)}: exit status {done.returncode}\n{done.stderr or done.stdout[-2000:]}")
    return time.perf_counter() - start, done.stdout


def compile_model(
    dlc: str, model: Path, defines: dict[str, int], exe: Path, device: str = "cpu", flags: Sequence[str] = ()
) -> float:
    constants = [f"-D{name}={value}" for name, value in defines.items()]
    return timed(dlc, model, *constants, *flags, *(["--no-cuda"] if device == "cpu" else []), "-o", exe)[0]


def worker(job: str, workload: Workload, *arguments: object) -> list[str]:
    """The command for one of worker.py's jobs. A child inherits its parent's peak RSS, so the parent stays small."""
    return [sys.executable, str(HERE / "worker.py"), job, workload.name, *map(str, arguments)]


def write_training_data(workload: Workload, path: Path) -> None:
    timed(*worker("data", workload, path, workload.batch * min(workload.steps, BATCHES)))


def fit_command(workload: Workload, exe: Path, data: Path, out: Path, device: str = "cpu") -> list[str]:
    words = [exe, "fit", "--data", data, "--batch-size", workload.batch, "--steps", workload.steps]
    return [str(word) for word in [*words, *ONLY_STEPS, "--device", device, "--out", out]]


def peer_environment(cache: Path) -> dict[str, str]:
    """Compiled code is kept on disk, and freed memory is kept for the next step, in huge pages."""
    tuned = {
        "TORCHINDUCTOR_CACHE_DIR": str(cache / "torch"),
        "JAX_COMPILATION_CACHE_DIR": str(cache / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "XLA_FLAGS": "--xla_cpu_experimental_ynn_fusion_type=reduce",  # Eigen's products and convolutions are faster
        "GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4000000000:glibc.malloc.hugetlb=1",
    }
    return {**tuned, **os.environ}


def logged_seconds(log: Path, steps: int, label: str) -> list[float]:
    try:
        lines = [entry for entry in map(json.loads, filter(str.strip, log.read_text().splitlines())) if "loss" in entry]
        numbers, losses, seconds = ([float(entry[key]) for entry in lines] for key in ("step", "loss", "seconds"))
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"{label}: every step must log its step, loss and seconds as finite numbers ({error!r})")
    if numbers != list(range(1, steps + 1)):
        sys.exit(f"{label}: expected steps 1 to {steps} in the log, found {len(lines)} lines")
    if not all(map(math.isfinite, losses)):
        sys.exit(f"{label}: a loss is not finite")
    if not all(before < after for before, after in itertools.pairwise(seconds)):
        sys.exit(f"{label}: the logged seconds do not rise from step to step")
    return seconds


def mean_step_ms(log: Path, steps: int) -> float:
    """For steps that differ. The first fifth of them warm up."""
    seconds = logged_seconds(log, steps, log.parent.name)[steps // 5 :]
    return 1000 * (seconds[-1] - seconds[0]) / (len(seconds) - 1)


class Training:
    """A process that writes out/log.jsonl. It starts at once, and does not outlive a `with` block."""

    def __init__(self, command: list[str], environment: dict[str, str] | None, out: Path, steps: int, unlogged: float):
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        self.log, self.messages, self.label = (
            out / "log.jsonl",
            out.with_suffix(".txt"),
            f"{out.parent.name}, {out.name}",
        )
        self.steps, self.unlogged = steps, unlogged
        self.start, self.first_seen, self.wall, self.peak_mib = time.perf_counter(), math.inf, 0.0, 0.0
        with self.messages.open("w") as sink:
            self.process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=sink)

    def __enter__(self) -> Training:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def steps_logged(self) -> int:
        return self.log.read_bytes().count(b'"loss"') if self.log.exists() else 0

    def wait_for(self, step: int) -> None:
        """Or for the process to end. Its status is left for `finish`."""
        while (logged := self.steps_logged()) < step:
            if logged:
                self.first_seen = min(self.first_seen, time.perf_counter() - self.start)
            if os.waitid(os.P_PID, self.process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                return
            time.sleep(POLL_SECONDS)
        self.first_seen = min(self.first_seen, time.perf_counter() - self.start)

    def run_to(self, step: int) -> int:
        """Lets it go on until it has logged that step, and stops it. Gives the steps that it has logged by then."""
        os.kill(self.process.pid, signal.SIGCONT)
        self.wait_for(step)
        os.kill(self.process.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
        return self.steps_logged()

    def finish(self) -> None:
        os.kill(self.process.pid, signal.SIGCONT)
        _, status, usage = os.wait4(self.process.pid, 0)
        self.wall, self.peak_mib = time.perf_counter() - self.start, usage.ru_maxrss / 1024
        self.process.returncode = os.waitstatus_to_exitcode(status)
        if self.process.returncode:
            sys.exit(f"{self.label}: exit status {self.process.returncode}\n{self.messages.read_text()[-2000:]}")

    def durations(self) -> list[float]:
        """Of all steps but the first, once it has finished. The log is checked against the clock."""
        seconds = logged_seconds(self.log, self.steps, self.label)
        if not 0.8 * self.wall - self.unlogged <= seconds[-1] <= self.wall:
            sys.exit(f"{self.label}: logged {seconds[-1]:.2f} s of training, but the process took {self.wall:.2f} s")
        return [after - before for before, after in itertools.pairwise(seconds)]

    def result(self) -> Run:
        durations = self.durations()
        first_step = min(self.first_seen, self.wall - sum(durations))  # the second serves a log that is written late
        return Run(1000 * statistics.median(durations[self.steps // 5 :]), self.peak_mib, first_step)


def measure(command: list[str], environment: dict[str, str] | None, out: Path, steps: int, unlogged: float) -> Run:
    with Training(command, environment, out, steps, unlogged) as training:
        training.wait_for(1)
        training.finish()
    return training.result()
