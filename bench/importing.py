"""Times imported programs beside hand-written ones: a training step, and a pass of `eval`, each as a ratio.

BERT has all-MiniLM-L6-v2's sizes, and its twin is examples/bert. ResNet-50 takes images of 96 pixels, and its twin is
models/resnet50.dl. ONNX is timed only in evaluation, since its batch norms are folded.
"""

from __future__ import annotations

import argparse
import itertools
import tempfile
from pathlib import Path
from typing import Any

import harness
import numpy as np
from page import print_table
from workloads import HERE

ROWS, STEPS, TOKENS, SIDE = 8, 5, 64, 96
ROUTES = ("hand", "pt2", "onnx")
TITLES = {"bert": f"BERT with MiniLM-L6's sizes, {TOKENS} tokens", "resnet": f"ResNet-50, {SIDE} pixels"}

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


def write_rows(path: Path) -> None:
    random, count = np.random.default_rng(0), ROWS * STEPS
    ids = random.integers(1, 30000, (count, TOKENS))
    image = random.integers(256, size=(count, 3, SIDE, SIDE), dtype="u1")
    np.savez(path, ids=ids, image=image, label=random.integers(2, size=count))


def build(dlc: str, name: str, route: str, exports: Path, folder: Path) -> None:
    by_hand, around_import = PROGRAMS[name]
    if route != "hand":
        harness.timed(dlc, "import", exports / f"model.{route}", "-o", folder / "model.dl")
    (folder / "timed.dl").write_text((by_hand if route == "hand" else around_import) + SETTINGS)
    harness.compile_model(dlc, folder / "timed.dl", {}, folder / "model")


def seconds_of(folder: Path, data: Path) -> tuple[float, float]:
    """The quickest training step, and an evaluation."""
    exe, run = folder / "model", folder / "run"
    harness.timed(exe, "fit", "--data", data, *harness.ONLY_STEPS, "--out", run, "--overwrite")
    seconds = harness.logged_seconds(run / "log.jsonl", STEPS, folder.name)
    step = min(after - before for before, after in itertools.pairwise(seconds))
    return step, harness.timed(exe, "eval", "--data", data, "--weights", run / "last.safetensors")[0]


def table_row(name: str, args: argparse.Namespace) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        exports, data = Path(args.work or scratch, name), Path(scratch, "data.npz")
        if not (exports / "model.onnx").exists():
            exports.mkdir(parents=True, exist_ok=True)
            export(name, exports)
        write_rows(data)
        folders = [Path(scratch, route) for route in ROUTES]
        for folder in folders:
            folder.mkdir()
            build(args.dlc, name, folder.name, exports, folder)
        rounds = [[seconds_of(folder, data) for folder in folders] for _ in range(args.rounds)]
    (hand_step, hand_eval), (pt2_step, pt2_eval), (_, onnx_eval) = np.min(rounds, axis=0)
    ratios = [pt2_step / hand_step, pt2_eval / hand_eval, onnx_eval / hand_eval]
    return [TITLES[name], *(f"{ratio:.2f}" for ratio in ratios)]


def main() -> None:
    parser = harness.make_parser(__doc__, list(PROGRAMS))
    parser.add_argument("--work", type=Path, metavar="DIR", help="keep the exported networks here, for the next run")
    args = parser.parse_args()
    headings = ["Model", "Training step, `.pt2`", "`eval`, `.pt2`", "`eval`, ONNX"]
    print_table(headings, [table_row(name, args) for name in args.only])


if __name__ == "__main__":
    main()
