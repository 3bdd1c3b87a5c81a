#!/usr/bin/env python3
"""Times imported programs beside hand-written ones: a training step, and a pass of `eval`, each as a ratio.

BERT has all-MiniLM-L6-v2's sizes, and its twin is examples/bert. ResNet-50 takes images of 96 pixels, and its twin is
models/resnet50.dl. ONNX is timed only in evaluation, since its batch norms are folded. Exporting needs torch,
transformers, timm, onnx and onnxscript. What is in the folder already is not made again.
"""

from __future__ import annotations

import itertools
import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np
from harness import compile_model, logged_seconds, make_parser, timed
from workloads import HERE

ROWS, STEPS, TOKENS, SIDE = 8, 5, 64, 96

IMPORT = 'const has_outputs = false\nimport "model.dl"'
BERT_INPUTS = f"""
input ids: i32[batch, {TOKENS}]
input label: i32[batch]
head = Linear(384, 2)
"""
IMAGE_INPUTS = f"""
input image: u8[batch, 3, {SIDE}, {SIDE}]
input label: i32[batch]
"""
# For each network: the hand-written program, and the one around an imported model.dl.
PROGRAMS = {
    "bert": (
        f'import "{HERE.parent}/examples/bert/bert.dl"{BERT_INPUTS}'
        "loss = cross_entropy(head(embed(ids, ids % 2, ids != 0)), label)\n",
        f"{IMPORT}{BERT_INPUTS}visible = ids != 0\nstates = forward(ids, i32(visible), ids % 2)\n"
        "loss = cross_entropy(head(sum(states * visible[..., none], 1) / sum(visible, 1, true)), label)\n",
    ),
    "resnet": (
        f'const side = {SIDE}\nimport "{HERE}/models/resnet50.dl"\n',
        f"{IMPORT}{IMAGE_INPUTS}loss = cross_entropy(forward(image / 255), label)\n",
    ),
}
SETTINGS = f"train {{\n  optimizer = sgd(1e-6, momentum = 0.9)\n  batch_size = {ROWS}\n}}\n"


def export(name: str, folder: Path) -> None:
    import timm
    import torch
    import transformers

    module: Any
    if name == "bert":
        config = transformers.BertConfig(
            hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
        )
        module = transformers.BertModel(config, add_pooling_layer=False)
        inputs = [torch.ones(2, TOKENS, dtype=torch.long) for _ in range(3)]
    else:
        module, inputs = timm.create_model("resnet50", zero_init_last=False), [torch.randn(2, 3, SIDE, SIDE)]
    for tensor in module.parameters():  # ONNX's optimiser would drop a bias of zeros
        tensor.detach().add_(1e-3 * torch.randn_like(tensor))
    shapes = [{0: torch.export.Dim.DYNAMIC}] * len(inputs)
    torch.export.save(torch.export.export(module.train(), tuple(inputs), dynamic_shapes=shapes), folder / "model.pt2")
    torch.onnx.export(module.eval(), tuple(inputs), folder / "model.onnx", dynamic_shapes=shapes, verbose=False)


def prepare(dlc: str, name: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "model.onnx").exists():
        export(name, folder)
    random, count = np.random.default_rng(0), ROWS * STEPS
    ids, image = (
        random.integers(1, 30000, (count, TOKENS)),
        random.integers(256, size=(count, 3, SIDE, SIDE), dtype="u1"),
    )
    np.savez(folder / "data.npz", ids=ids, image=image, label=random.integers(2, size=count))
    for route in ("hand", "pt2", "onnx"):
        if not (folder / route).exists():
            if route != "hand":
                timed(dlc, "import", folder / f"model.{route}", "-o", folder / "model.dl")
            (folder / "timed.dl").write_text(PROGRAMS[name][route != "hand"] + SETTINGS)
            compile_model(dlc, folder / "timed.dl", {}, folder / route)


def seconds_of(folder: Path, route: str) -> tuple[float, float]:
    """The quickest training step, and an evaluation."""
    run, data = folder / f"{route}-run", folder / "data.npz"
    shutil.rmtree(run, ignore_errors=True)
    timed(folder / route, "fit", "--data", data, "--log-every", 1, "--out", run)
    step = min(after - before for before, after in itertools.pairwise(logged_seconds(run / "log.jsonl", STEPS, route)))
    start = time.perf_counter()
    timed(folder / route, "eval", "--data", data, "--weights", run / "last.safetensors")
    return step, time.perf_counter() - start


def main() -> None:
    parser = make_parser(__doc__, list(PROGRAMS))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--prepare", action="store_true", help="export and compile, but time nothing")
    args = parser.parse_args()
    for name in args.only:
        prepare(args.dlc, name, args.folder / name)
        if not args.prepare:
            rounds = [
                [seconds_of(args.folder / name, route) for route in ("hand", "pt2", "onnx")] for _ in range(args.rounds)
            ]
            hand, pt2, onnx = np.min(rounds, axis=0)
            print(f"{name}: by hand, a step takes {1000 * hand[0]:.0f} ms and eval {1000 * hand[1]:.0f} ms")
            print(
                f"  .pt2: step {pt2[0] / hand[0]:.2f}, eval {pt2[1] / hand[1]:.2f}; ONNX: eval {onnx[1] / hand[1]:.2f}"
            )


if __name__ == "__main__":
    main()
