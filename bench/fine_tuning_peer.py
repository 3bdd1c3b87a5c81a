"""The peer of fine_tuning.py. usage: fine_tuning_peer.py TASK PEER FOLDER DATA OUT BATCH STEPS"""

from __future__ import annotations

import json
import random
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer
from worker import log_steps

Rows = list[dict[str, Any]]
Collate = Callable[[Rows], dict[str, Any]]


def minilm(folder: str) -> tuple[Any, Collate]:
    tokenizer = AutoTokenizer.from_pretrained(folder)

    def collate(rows: Rows) -> dict[str, Any]:
        texts, others, labels = ([row[key] for row in rows] for key in ("text", "other", "label"))
        return {**tokenizer(texts, others, padding=True, return_tensors="pt"), "labels": torch.tensor(labels)}

    return AutoModelForSequenceClassification.from_pretrained(folder, num_labels=1, dtype=torch.float32), collate


def smollm(folder: str) -> tuple[Any, Collate]:
    def collate(rows: Rows) -> dict[str, Any]:
        ids = torch.tensor([row["ids"] for row in rows])
        return {"input_ids": ids, "labels": ids, "use_cache": False}

    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32), collate


def main(task: str, peer: str, folder: str, data: str, out: str, batch: str, steps: str) -> None:
    torch.set_flush_denormal(True)
    model, collate = {"minilm": minilm, "smollm": smollm}[task](folder)
    model.train()
    if peer.endswith("-compiled"):
        model.compile(dynamic=task == "minilm")
    optimizer = torch.optim.Adam(model.parameters(), 2e-5, fused=True)
    rows = [json.loads(line) for line in Path(data).read_text().splitlines()]
    random.Random(0).shuffle(rows)

    def take_step(step: int) -> float:
        loss = model(**collate([rows[(step * int(batch) + i) % len(rows)] for i in range(int(batch))])).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        return float(loss.detach())

    log_steps(take_step, int(steps), Path(out, "log.jsonl"))


if __name__ == "__main__":
    main(*sys.argv[1:])
