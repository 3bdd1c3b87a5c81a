#!/usr/bin/env python3
"""Exports the architectures of zoo.py, and records what PyTorch makes of them, for check.py.

For each it writes NAME.eval.pt2, NAME.train.pt2 and NAME.onnx; NAME.data.npz, whose sizes are not the export's;
NAME.answers.npz; and NAME.trained.safetensors, the state after some steps without dropout.
It needs torch, torchvision, transformers, timm, onnx, onnxscript and safetensors.
"""

from __future__ import annotations

import argparse
import logging
import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram
from torch.utils import _pytree
from zoo import ZOO, Specimen

STEPS, RATE, ROWS = 2, 0.05, 5  # as in check.py


def build(name: str) -> Specimen:
    """The same weights every time, none of them left at the zeros and ones that would hide a mistake."""
    torch.manual_seed(0)
    specimen = ZOO[name]()
    for tensor in specimen.module.state_dict().values():
        if tensor.is_floating_point():
            tensor.add_(0.05 * torch.randn_like(tensor))
    return specimen


def export(specimen: Specimen, training: bool) -> ExportedProgram:
    shapes = {name: dict.fromkeys(axes, Dim.DYNAMIC) for name, axes in specimen.dynamic_axes.items()}
    return torch.export.export(specimen.module.train(training), (), specimen.inputs, dynamic_shapes=shapes or None)


def resized(example: Tensor, axes: dict[int, str]) -> Tensor:
    """Other rows, and a quarter more along each other dynamic axis."""
    if example.is_floating_point():
        sizes = [size + size // 4 if axis in axes else size for axis, size in enumerate(example.shape)]
        return torch.randn(ROWS, *sizes[1:])
    rows = torch.stack([example[row % len(example)] for row in range(ROWS)])
    if rows.max() > 1:
        rows = (rows + torch.arange(ROWS)[:, None]) % 90 + 3
    return torch.cat([rows[:, : rows.shape[1] // 4], rows], 1) if 1 in axes else rows


def outputs_of(module: nn.Module, inputs: dict[str, Tensor]) -> list[Tensor]:
    return [leaf for leaf in _pytree.tree_leaves(module(**inputs)) if leaf is not None]


def train_without_dropout(module: nn.Module, inputs: dict[str, Tensor]) -> None:
    for part in module.train().modules():
        for name, value in vars(part).items():
            if isinstance(value, float) and (name == "p" or "drop" in name):
                setattr(part, name, 0.0)
    optimizer = torch.optim.SGD(module.parameters(), RATE)
    for _ in range(STEPS):
        optimizer.zero_grad()
        torch.stack([output.sin().mean() for output in outputs_of(module, inputs)]).sum().backward()
        optimizer.step()


def record(name: str, folder: Path, with_onnx: bool) -> None:
    specimen = build(name)
    program = export(specimen, training=False)
    torch.export.save(program, folder / f"{name}.eval.pt2")
    inputs = {key: resized(value, specimen.dynamic_axes.get(key, {})) for key, value in specimen.inputs.items()}
    np.savez(folder / f"{name}.data.npz", **{key: value.numpy() for key, value in inputs.items()})
    np.savez(
        folder / f"{name}.answers.npz", *[output.detach().numpy() for output in outputs_of(specimen.module, inputs)]
    )

    trained = build(name)
    torch.export.save(export(trained, training=True), folder / f"{name}.train.pt2")
    train_without_dropout(trained.module, inputs)
    state = {key: value.clone().contiguous() for key, value in trained.module.state_dict().items()}
    save_file(state, folder / f"{name}.trained.safetensors")
    if with_onnx:
        axes = specimen.dynamic_axes or None
        torch.onnx.export(
            program, (), folder / f"{name}.onnx", kwargs=specimen.inputs, dynamic_shapes=axes, verbose=False
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(ZOO)} (default: all)")
    parser.add_argument("--no-onnx", action="store_true")
    args = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    args.folder.mkdir(parents=True, exist_ok=True)
    failures = 0
    for name in args.names or ZOO:
        try:
            record(name, args.folder, not args.no_onnx)
            print(name, flush=True)
        except Exception as error:  # the exporters raise many kinds
            failures += 1
            print(f"{name}: PyTorch failed: {str(error.__cause__ or error)[:300]}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
