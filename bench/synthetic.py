"""Seeded, valid rows for each workload, at any size."""

from __future__ import annotations

import numpy as np
from numpy.random import RandomState

Rows = dict[str, np.ndarray]


def padded_ids(random: RandomState, shape: tuple[int, ...], words: int) -> np.ndarray:
    """Token ids from 1 up, each sequence at least half full and padded with 0."""
    lengths = random.randint((shape[-1] + 1) // 2, shape[-1] + 1, (*shape[:-1], 1))
    return random.randint(1, words, shape) * (np.arange(shape[-1]) < lengths)


def images(random: RandomState, *shape: int) -> np.ndarray:
    return random.randint(0, 256, shape).astype(np.uint8)


def binary_labels(random: RandomState, rows: int) -> np.ndarray:
    return random.permutation(np.arange(rows) % 2)


def mlp(random: RandomState, rows: int, **_: float) -> Rows:
    return {"image": images(random, rows, 28, 28), "label": random.randint(0, 10, rows)}


cnn = mlp


def dkn(
    random: RandomState,
    rows: int,
    words: int = 8033,
    entities: int = 3777,
    history: int = 30,
    title: int = 10,
    **_: float,
) -> Rows:
    data = {"label": binary_labels(random, rows)}
    for name, shape in (("clicked", (rows, history, title)), ("news", (rows, title))):
        data[f"{name}_words"] = padded_ids(random, shape, words)
        data[f"{name}_entities"] = random.randint(1, entities, shape) * (random.rand(*shape) < 0.3)
    return data


def ade(
    random: RandomState, rows: int, words: int = 484016, tokens: int = 50, finetune: bool = False, **_: float
) -> Rows:
    label = random.randint(0, 3, rows) if finetune else np.arange(rows) % 10 == 0
    return {
        "context": padded_ids(random, (rows, tokens), words),
        "response": padded_ids(random, (rows, tokens), words),
        "label": label.astype(np.float32),
    }


def matcher(random: RandomState, rows: int, words: int = 50000, tokens: int = 512, **_: float) -> Rows:
    ids = padded_ids(random, (rows, tokens), words)
    return {
        "ids": ids,
        "segments": ((np.arange(tokens) >= tokens // 3) & (ids > 0)).astype(np.int64),
        "task": np.arange(rows) % 6,
        "label": binary_labels(random, rows),
    }


def ssd(random: RandomState, rows: int, classes: int = 21, objects: int = 32, **_: float) -> Rows:
    size = random.uniform(0.1, 0.8, (rows, objects, 2))
    corner = random.rand(rows, objects, 2) * (1 - size)
    labels = padded_ids(random, (rows, objects), classes)
    boxes = np.concatenate([corner, corner + size], -1) * (labels > 0)[..., None]
    return {"image": images(random, rows, 3, 300, 300), "boxes": boxes.astype(np.float32), "labels": labels}


def resnet(random: RandomState, rows: int, **_: float) -> Rows:
    return {"image": images(random, rows, 3, 32, 32), "label": random.randint(0, 10, rows)}


def mobile(random: RandomState, rows: int, **_: float) -> Rows:
    return {"image": images(random, rows, 3, 112, 112), "label": random.randint(0, 100, rows)}


def gpt(random: RandomState, rows: int, words: int = 8000, tokens: int = 128, **_: float) -> Rows:
    return {"ids": random.randint(0, words, (rows, tokens + 1))}


def lstm(random: RandomState, rows: int, words: int = 10000, tokens: int = 50, **_: float) -> Rows:
    return {"ids": random.randint(0, words, (rows, tokens)), "label": binary_labels(random, rows)}


gru = lstm512 = lstm1024 = lstm


def gpt2(random: RandomState, rows: int, words: int = 50257, tokens: int = 1024, **_: float) -> Rows:
    return gpt(random, rows, words, tokens)


def bert(random: RandomState, rows: int, words: int = 30522, tokens: int = 128, **_: float) -> Rows:
    return {"ids": padded_ids(random, (rows, tokens), words), "label": binary_labels(random, rows)}


def resnet50(random: RandomState, rows: int, side: int = 224, classes: int = 1000, **_: object) -> Rows:
    return {"image": images(random, rows, 3, side, side), "label": random.randint(0, classes, rows)}
