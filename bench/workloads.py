"""What the benchmarks time. Each name is also a function in synthetic.py and a twin in the two *_models.py."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Workload:
    name: str
    model: Path
    batch: int
    steps: int  # a few seconds' worth on two cores
    defines: dict[str, Any]


def example(name: str) -> Path:
    return HERE.parent / "examples" / name / "model.dl"


WORKLOADS = {
    workload.name: workload
    for workload in [
        Workload("mlp", example("mlp"), 128, 300, {}),
        Workload("cnn", example("cnn"), 128, 30, {}),
        Workload("dkn", example("dkn"), 128, 16, {}),
        Workload("ade", example("ade"), 64, 10, {"words": 50000}),
        Workload(
            "matcher", example("matcher"), 8, 8, {"words": 20000, "depth": 4, "width": 384, "heads": 6, "tokens": 128}
        ),
        Workload("ssd", example("ssd"), 2, 6, {"width": 32}),
        Workload("resnet", HERE / "models/resnet.dl", 32, 10, {}),
        Workload("gpt", HERE / "models/gpt.dl", 8, 10, {}),
        Workload("lstm", HERE / "models/recurrent.dl", 32, 20, {"gates": 4}),
        Workload("gru", HERE / "models/recurrent.dl", 32, 20, {"gates": 3}),
    ]
}

# What compare.py times. The first wide layer's weights do not fit the cores' own caches, and the second's fit none.
WIDE_LSTMS = {
    name: Workload(name, HERE / "models/recurrent.dl", batch, 12, {"gates": 4, "depth": 1, **sizes})
    for name, batch, sizes in [
        ("lstm512", 16, {"dim": 300, "hidden": 512}),
        ("lstm1024", 32, {"dim": 256, "hidden": 1024, "directions": 1}),
    ]
}
COMPARED = {**WORKLOADS, **WIDE_LSTMS}

# For sweep.py: it has no twins.
MOBILE = Workload("mobile", HERE / "models/mobile.dl", 16, 10, {})

# For a GPU, in bf16. Their twins are in torch_large.py.
LARGE_WORKLOADS = {
    name: Workload(name, HERE / f"models/{name}.dl", batch, 200, {})
    for name, batch in [("gpt2", 16), ("bert", 32), ("resnet50", 128)]
}

# The same at sizes that suit a sanitizer or the simulated GPU.
TINY_TRANSFORMER = {"words": 67, "tokens": 16, "width": 32, "heads": 2, "depth": 1}
TINY_RESNET = {"side": 16, "width": 8, "classes": 10, "depths": [1]}
TINY_WORKLOADS = {
    name: Workload(name, large.model, 2, 4, TINY_RESNET if name == "resnet50" else TINY_TRANSFORMER)
    for name, large in LARGE_WORKLOADS.items()
}
