"""Holds published models, as `dlc import` writes them, to transformers in 64-bit floats: logits, loss and greedy text.

dlc is given the texts, so its tokenizers are checked too. It stops at the first model that disagrees.
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path
from typing import Any

import harness
import numpy as np
import torch
import transformers
from page import print_table
from workloads import HERE

sys.path.append(str(HERE.parent / "tests"))

from pretrained import record_answers, tiny_folders  # type: ignore[import-not-found]

TASKS = {
    "distilgpt2": "language-model",
    "SmolLM2-135M-Instruct": "language-model",
    "t5-small": "language-model",
    "flan-t5-small": "language-model",
    "bert-base-uncased": "language-model",
    "roberta-base": "language-model",
    "distilbert-base-uncased": "language-model",
    "distilbert-base-uncased-finetuned-sst-2-english": "classification",
}
TEXTS = ["translate English to German: The harbour froze over in the night.", "The capital of Peru is", "Año 2,5 €!"]
TARGETS = ["Der Hafen ist in der Nacht zugefroren.", "Lima", "Ja."]
LABELS = [0, 1, 1]
NEW_TOKENS = 24
TOLERANCE = 1e-4

Columns = dict[str, list[Any]]


def make_rows(model: Any, tokenizer: Any, task: str) -> tuple[Columns, Columns]:
    """As texts for dlc, and as ids for transformers."""
    ids = tokenizer(TEXTS).input_ids
    if model.config.is_encoder_decoder:
        decoded = [[model.config.decoder_start_token_id, *row] for row in tokenizer(TARGETS).input_ids]
        return {"text": TEXTS, "target": TARGETS}, {"source": ids, "ids": decoded}
    if task == "classification":
        return {"text": TEXTS, "label": LABELS}, {"ids": ids, "label": LABELS}
    return {"text": TEXTS}, {"ids": ids}


def greedy_ids(model: Any, tokenizer: Any, text: str) -> list[int]:
    prompt = tokenizer(text, return_tensors="pt")
    ids = model.generate(**prompt, do_sample=False, max_new_tokens=NEW_TOKENS)[0]
    first_new = 1 if model.config.is_encoder_decoder else prompt.input_ids.shape[1]
    return ids[first_new:].tolist()


def table_row(dlc: str, published: Path, work: Path) -> list[str]:
    name, task = published.name, TASKS[published.name]
    folder, exe = work / name, work / "model"
    folder.symlink_to(published.resolve())  # the program is written beside it
    model, tokenizer = record_answers.load(folder, task)[0], transformers.AutoTokenizer.from_pretrained(folder)
    texts, ids = make_rows(model, tokenizer, task)
    data = tiny_folders.write_rows(work / "rows.jsonl", texts)
    harness.compile_model(dlc, tiny_folders.import_program(dlc, folder), {"tokens": 64}, exe)
    given = ["--data", data, "--weights", folder]

    if generates := model.can_generate():
        sampling = ["--temperature", 0, "--max-tokens", NEW_TOKENS]
        harness.timed(exe, "generate", *given, *sampling, "--out", work / "new.jsonl")
        expected_ids = [greedy_ids(model, tokenizer, text) for text in TEXTS]
        if tiny_folders.read_column(work / "new.jsonl", "ids") != expected_ids:
            sys.exit(f"{name}: the greedy texts differ")

    with torch.no_grad():  # in f32, PyTorch's sum over the vocabulary drops terms that matter to a small loss
        expected, expected_loss = record_answers.forward(model.double(), task, ids)
    harness.timed(exe, "predict", *given, "--out", work / "out.npz")
    pairs = zip(np.load(work / "out.npz")["logits"], (row.numpy() for row in expected), strict=True)
    error = np.max([np.abs(own[: len(row)] - row).max() / np.abs(row).max() for own, row in pairs])
    loss = tiny_folders.loss_of(exe, data, folder)
    row = [name, f"{error:.1e}", f"{loss:.6f}", f"{expected_loss:.6f}", "Equal" if generates else ""]
    if not (error < TOLERANCE and abs(loss / expected_loss - 1) < TOLERANCE):
        sys.exit(f"the logits or the losses differ: {', '.join(row[:4])}")
    return row


def main() -> None:
    parser = harness.make_parser(__doc__, list(TASKS), has_rounds=False)
    parser.add_argument("models", type=Path, help="it has a Hugging Face folder of each name")
    args = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as scratch:
        headings = ["Model", "Error of the logits", "Loss", "In transformers", "Greedy text"]
        print_table(headings, (table_row(args.dlc, args.models / name, Path(scratch)) for name in args.only))


if __name__ == "__main__":
    main()
