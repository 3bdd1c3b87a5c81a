"""Times PyTorch's step in bf16, and prints JSON. usage: peer_step.py WORKLOAD CONSTS DATA BATCH STEPS MODE DEVICE"""

from __future__ import annotations

import json
import sys
import time

import numpy as np
import torch
from torch_large import LARGE_TWINS
from torch_models import as_batches

WARM_UP_SHARE = 5


def main(workload: str, consts: str, data: str, batch: str, steps: str, mode: str, device: str) -> None:
    on_gpu = device == "cuda"
    torch.backends.cudnn.benchmark = True
    twin = LARGE_TWINS[workload](**json.loads(consts)).to(device, memory_format=torch.channels_last)
    optimizer = twin.optimizer(fused=True) if on_gpu else twin.optimizer()
    compile_mode = "reduce-overhead" if mode == "cuda-graphs" else "default"
    model = twin if mode == "eager" else torch.compile(twin, dynamic=False, mode=compile_mode)
    batches = as_batches(dict(np.load(data)), int(batch), device)

    def take_steps(count: int) -> tuple[float, float]:
        """Gives their seconds and the last loss. Only reading that waits for the GPU."""
        start = time.perf_counter()
        for step in range(count):
            optimizer.zero_grad(set_to_none=True)
            with torch.autocast(device, torch.bfloat16):
                loss = model(**batches[step % len(batches)])
            loss.backward()
            twin.clip()
            optimizer.step()
        last_loss = loss.item()
        return time.perf_counter() - start, last_loss

    first_step_seconds = take_steps(1)[0]
    take_steps(max(int(steps) // WARM_UP_SHARE, 1))
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()  # cuDNN's trials of algorithms are over
    seconds, loss = take_steps(int(steps))
    figures = {
        "step_ms": 1000 * seconds / int(steps),
        "first_step_seconds": first_step_seconds,
        "peak_allocated_bytes": torch.cuda.max_memory_allocated() if on_gpu else None,
        "peak_reserved_bytes": torch.cuda.max_memory_reserved() if on_gpu else None,
        "loss": loss,
        "parameters": sum(weight.numel() for weight in twin.parameters()),
        "torch": torch.__version__,
        "device": torch.cuda.get_device_name() if on_gpu else device,
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
