"""The benchmarks' child process: it writes data, or runs a peer. usage: worker.py JOB WORKLOAD ARGUMENT..."""

from __future__ import annotations

import importlib
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import synthetic
from workloads import COMPARED, MOBILE, Workload


def write_data(workload: Workload, path: str, count: str) -> None:
    rows = getattr(synthetic, workload.name)(np.random.RandomState(0), int(count), **workload.defines)
    np.savez(path, **{name: x.astype(np.int32) if x.dtype == np.int64 else x for name, x in rows.items()})


def log_steps(take_step: Callable[[int], float], steps: int, path: Path) -> None:
    """Logs as dlc's executables do."""
    with path.open("w", buffering=1) as log:
        start = time.perf_counter()
        for step in range(steps):
            loss = take_step(step)
            log.write(json.dumps({"step": step + 1, "loss": loss, "seconds": time.perf_counter() - start}) + "\n")


def train(workload: Workload, peer: str, data: str, out: str, device: str, batch: str, steps: str) -> None:
    twin = importlib.import_module(f"{peer.removesuffix('-compile')}_models").TWINS[workload.name](**workload.defines)
    log_steps(
        twin.trainer(dict(np.load(data)), int(batch), device, peer != "torch"), int(steps), Path(out, "log.jsonl")
    )


def train_ranks(workload: Workload, data: str, out: str, sharing: str) -> None:
    """Trains as one of the processes that Open MPI's launcher started, on its share of each batch."""
    from torch import distributed
    from torch_models import TWINS

    rank, ranks = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE"))
    if ranks > 1:
        distributed.init_process_group("gloo", Path(out, "meeting").as_uri(), rank=rank, world_size=ranks)
    share = {name: x[rank::ranks] for name, x in np.load(data).items()}
    take_step = TWINS[workload.name](**workload.defines).trainer(share, workload.batch // ranks, "cpu", False, sharing)
    log_steps(take_step, workload.steps, Path(os.devnull) if rank else Path(out, "log.jsonl"))
    if ranks > 1:
        distributed.destroy_process_group()


JOBS: dict[str, Callable[..., None]] = {
    "data": write_data,
    "train": train,
    "train-ranks": train_ranks,
}

if __name__ == "__main__":
    JOBS[sys.argv[1]]({**COMPARED, MOBILE.name: MOBILE}[sys.argv[2]], *sys.argv[3:])
