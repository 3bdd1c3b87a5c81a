"""Holds dlc to a live transformers, which CI lacks: `cd tests; python -m pretrained.check_with_transformers`."""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
from helpers import ROOT, run
from huggingface_hub import snapshot_download

from pretrained.record_answers import MODELS, forward, load, make_case
from pretrained.tiny_folders import assert_agrees, import_program, loss_of, observe, read_column, rows_for, write_rows

TASKS = ["language-model", "classification", "tagging", "embedding"]
PUBLISHED = {
    "distilbert/distilgpt2": "language-model",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "language-model",
    "google-t5/t5-small": "language-model",
    "google/flan-t5-small": "language-model",
    "google-bert/bert-base-uncased": "language-model",
    "FacebookAI/roberta-base": "language-model",
    "distilbert/distilbert-base-uncased": "language-model",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": "classification",
}
TEXTS = ["translate English to German: The harbour froze over in the night.", "The capital of Peru is", "Año 2,5 €!"]
TARGETS = ["Der Hafen ist in der Nacht zugefroren.", "Lima", "Ja."]
NEW_TOKENS = 24


def compiled(dlc, program, *flags):
    run(dlc, program, "--no-cuda", *flags, "-o", program.with_suffix(".exe"))
    return program.with_suffix(".exe")


def check_export(executable, folder, task, columns):
    """What was trained must load without a warning, and give the same loss there."""
    work = folder.parent
    trained = work / "run/last.safetensors"
    run(executable, "export", "--weights", folder, "--weights", trained, "--out", work / "tuned", "--overwrite")
    model, problems = load(work / "tuned", task)
    assert not problems, problems
    assert type(model).__name__ == model.config.architectures[0]
    if model.config.pad_token_id is None:  # a decoder's classifier finds each row's end by it
        model.config.pad_token_id = 1
    found = loss_of(executable, work / "rows.jsonl", folder, trained)
    np.testing.assert_allclose(found, forward(model, task, columns)[1].item(), rtol=1e-4, atol=1e-5)


def check_tiny(dlc, work, name):
    """Each task from a folder of its own, and with adapters and a new head from the language model's."""
    for task in TASKS if "t5" not in name else ["language-model", "embedding"]:
        folder, columns = work / task / "folder", rows_for(task, "t5" in name)
        case = make_case(name, task, folder)
        executable = compiled(dlc, import_program(dlc, folder))
        assert_agrees(observe(executable, folder, task, columns, "greedy" in case), case)
        check_export(executable, folder, task, columns)

        folder = work / "language-model/folder"
        sizes = {"classification": ["-D", "classes=3"], "tagging": ["-D", 'tags=["O", "B-X", "I-X"]']}.get(task, [])
        executable = compiled(dlc, import_program(dlc, folder, "--task", task), "-D", "lora=2", *sizes)
        data = write_rows(folder.with_name("rows.jsonl"), columns)
        training = ["--steps", 3, "--set", "lr=0.02", "--out", folder.with_name("run"), "--overwrite"]
        run(executable, "fit", "--data", data, "--weights", folder, *training)
        check_export(executable, folder, task, columns)
    return "every task agrees, and exports"


def greedy_texts(model, tokenizer):
    for text in TEXTS:
        prompt = tokenizer(text, return_tensors="pt")
        ids = model.generate(**prompt, do_sample=False, max_new_tokens=NEW_TOKENS)[0]
        yield ids[1 if model.config.is_encoder_decoder else prompt.input_ids.shape[1] :].tolist()


def check_published(dlc, work, name):
    """dlc is given the text, so its tokenizer is checked too."""
    task, folder = PUBLISHED[name], work / "folder"
    folder.symlink_to(snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"]))
    model, tokenizer = load(folder, task)[0], transformers.AutoTokenizer.from_pretrained(folder)
    texts, columns = {"text": TEXTS}, {"ids": tokenizer(TEXTS).input_ids}
    if model.config.is_encoder_decoder:
        texts["target"] = TARGETS
        columns = {"source": columns["ids"], "ids": [[0, *ids] for ids in tokenizer(TARGETS).input_ids]}
    if task == "classification":
        texts["label"] = columns["label"] = [0, 1, 1]
    executable = compiled(dlc, import_program(dlc, folder), "-D", "tokens=64")
    data = write_rows(work / "rows.jsonl", texts)
    run(executable, "predict", "--data", data, "--weights", folder, "--out", work / "out.npz")
    with torch.no_grad():  # in f32, PyTorch's sum over the vocabulary drops terms that matter to a small loss
        expected, loss = forward(model.double(), task, columns)
    model.float()
    logits = np.load(work / "out.npz")["logits"]
    error = max(np.abs(own[: len(row)] - row.numpy()).max() / row.abs().max() for own, row in zip(logits, expected))
    own_loss = loss_of(executable, data, folder)
    report = {"logits' error / largest": f"{error:.1e}", "loss": f"{own_loss:.6f} against {loss.item():.6f}"}
    assert error < 1e-4, report
    np.testing.assert_allclose(own_loss, loss.item(), rtol=1e-4)
    if model.can_generate():
        sampling = ["--temperature", 0, "--max-tokens", NEW_TOKENS]
        run(executable, "generate", "--data", data, "--weights", folder, *sampling, "--out", work / "new.jsonl")
        assert read_column(work / "new.jsonl", "ids") == list(greedy_texts(model, tokenizer))
        report["greedy"] = read_column(work / "new.jsonl", "text")[0]
    return json.dumps(report, ensure_ascii=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of these, all by default: {', '.join([*MODELS, *PUBLISHED])}")
    parser.add_argument("--dlc", type=Path, default=ROOT / "build/dlc")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for name in options.names or [*MODELS, *PUBLISHED]:
        with tempfile.TemporaryDirectory() as work:
            check = check_tiny if name in MODELS else check_published
            print(f"{name}: {check(options.dlc, Path(work), name)}", flush=True)


if __name__ == "__main__":
    main()
