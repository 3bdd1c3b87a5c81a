"""The jobs of inference.py that need a peer's packages."""

from __future__ import annotations

import csv
import json
import os
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

SENTENCES = 600
BATCH_SIZES = [16, 64, 256]  # each contender takes its best


def export_image_network(name: str, work: Path) -> None:
    import timm
    import torch
    import torchvision

    network = timm.create_model("vit_tiny_patch16_224") if name == "vit_tiny" else torchvision.models.get_model(name)
    images = torch.randn(2, 3, 224, 224)
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0  # with its first statistics, the activations would fade away
    with torch.no_grad():
        network(images)
    network.eval()
    program = torch.export.export(network, (images,), dynamic_shapes=[{0: torch.export.Dim.AUTO}])
    torch.export.save(program, work / f"{name}.pt2")
    torch.onnx.export(network, (images[:1],), work / f"{name}.onnx", input_names=["x"], dynamo=False)


def fetch_minilm(work: Path) -> None:
    """As it is published, and with ONNX Runtime's own fusions for transformers."""
    from huggingface_hub import hf_hub_download
    from onnxruntime.transformers.optimizer import optimize_model

    path = shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), work / "minilm.onnx")
    optimize_model(str(path), "bert", opt_level=0).save_model_to_file(str(work / "minilm.fused.onnx"))


def export(work: str, *names: str) -> None:
    for name in names:
        if name == "minilm":
            fetch_minilm(Path(work))
        else:
            export_image_network(name, Path(work))


def sentences(folder: str, table: str, out: str) -> None:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    tokenizer.no_padding()
    with open(table, newline="") as lines:
        texts = [text for row in csv.reader(lines) for text in row[:2]]
    chosen = np.random.default_rng(0).permutation(len(texts))[:SENTENCES]
    Path(out).write_text("".join(json.dumps({"ids": tokenizer.encode(texts[i]).ids}) + "\n" for i in chosen))


def padded(rows: list[Any]) -> dict[str, Any]:
    mask = np.arange(max(map(len, rows))) < np.array([[len(row)] for row in rows])
    ids = np.zeros(mask.shape, "i8")
    ids[mask] = np.concatenate(rows)
    return {"input_ids": ids, "attention_mask": mask.astype("i8"), "token_type_ids": np.zeros_like(ids)}


def pooled(states: Any, batch: dict[str, Any]) -> Any:
    """MiniLM's file ends before its mean, which is left out of the time."""
    if "attention_mask" not in batch:
        return states
    sums = (states * batch["attention_mask"][..., None]).sum(1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def time_model(path: str, data: str, out: str) -> None:
    """Prints the seconds for each row, and writes the outputs. Sentences go in batches that are sorted by length."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    if data.endswith(".jsonl"):
        rows = [json.loads(line)["ids"] for line in Path(data).read_text().splitlines()]
        order = np.argsort([len(row) for row in rows], kind="stable")
        ways = [[padded([rows[i] for i in order[at : at + n]]) for at in range(0, len(rows), n)] for n in BATCH_SIZES]
    else:
        ((key, rows),) = np.load(data).items()
        order = np.arange(len(rows))
        ways = [[padded([row]) if key == "ids" else {key: row[None]} for row in rows]]
    timings = []
    for variant in Path(path).parent.glob(f"{Path(path).stem}.*onnx"):
        session = onnxruntime.InferenceSession(variant, options)
        for batches in ways:
            for _ in range(2):
                session.run(None, batches[-1])
            start = time.perf_counter()
            outputs = [session.run(None, batch)[0] for batch in batches]
            timings.append(time.perf_counter() - start)
        del session  # whose threads would go on spinning
    np.save(out, np.concatenate([*map(pooled, outputs, batches)])[np.argsort(order)])
    print(min(timings) / len(rows))


if __name__ == "__main__":
    jobs: dict[str, Callable[..., None]] = {"export": export, "sentences": sentences, "time": time_model}
    jobs[sys.argv[1]](*sys.argv[2:])
