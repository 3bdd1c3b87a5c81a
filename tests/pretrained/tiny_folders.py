"""Tiny Hugging Face folders with weights made from a seed, and what a program imported from one gives."""

import json
import zlib
from pathlib import Path

import numpy as np
from helpers import as_rows, read_jsonl, run, run_json, write_jsonl, write_safetensors

ANSWERS = Path(__file__).with_name("answers.json")  # transformers' own, which record_answers.py writes
VOCABULARY = 24
TEXTS = [[5, 9, 3, 17, 4, 22, 11, 6, 19, 8, 13], [7, 12, 20], [21, 3, 3, 15, 10, 18]]
OTHER_TEXTS = [[0, 14, 6, 9, 23], [0, 4, 16, 16, 7, 12, 5, 21], [0, 10]]
NEW_TOKENS, STEPS, RATE = 8, 2, 0.01


def rows_for(task, encodes=False):
    """The columns of the data, for a program that has no tokenizer."""
    if task == "language-model" and encodes:
        return {"source": TEXTS, "ids": OTHER_TEXTS}
    more = {
        "classification": {"label": [2, 0, 1]},
        "tagging": {"labels": [[-100] + [token % 3 for token in text[1:]] for text in TEXTS]},
        "embedding": {"positive_ids": [[*text[1:], 3] for text in OTHER_TEXTS]},
    }
    return {"ids": TEXTS} | more.get(task, {})


def write_rows(path, columns):
    return write_jsonl(path, as_rows(columns))


def read_column(path, name):
    return [row[name] for row in read_jsonl(path)]


def seeded_weights(shapes):
    def weight(name, shape):
        values = np.random.RandomState(zlib.crc32(name.encode())).normal(0, 0.3, shape)
        return (values + (len(shape) == 1 and name.endswith("weight"))).astype("f4")

    return {name: weight(name, shape) for name, shape in shapes.items()}


def write_folder(folder, config, weights):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    write_safetensors(folder / "model.safetensors", weights, {"format": "pt"})
    return folder


def import_program(dlc, folder, *options):
    """The imported program, beside the folder. A masked language model is scored on every token, as it stands."""
    program = folder.with_name(folder.name + ".dl")
    run(dlc, "import", folder, "-o", program, *options)
    if "hide_tokens" in program.read_text():
        program.write_text(program.read_text() + "loss = token_loss(logits, where(visible, ids, -100))\n")
    return program


def loss_of(executable, data, *weights):
    given = [word for path in weights for word in ("--weights", path)]
    return run_json(executable, "eval", "--data", data, *given)["loss"]


def observe(executable, folder, task, columns, generates):
    """Each row's outputs, the loss before and after training, and the greedy continuations."""
    work = folder.parent
    data, out = write_rows(work / "rows.jsonl", columns), work / "out.jsonl"
    run(executable, "predict", "--data", data, "--weights", folder, "--out", out)
    found = {"outputs": read_column(out, "embedding" if task == "embedding" else "logits")}
    found["loss"] = loss_of(executable, data, folder)
    training = ["--steps", STEPS, "--set", f"lr={RATE}", "--out", work / "run", "--overwrite"]
    run(executable, "fit", "--data", data, "--weights", folder, *training)
    found["trained_loss"] = loss_of(executable, data, folder, work / "run/last.safetensors")
    if generates:
        prompts = write_rows(work / "prompts.jsonl", columns | {"ids": [ids[:2] for ids in columns["ids"]]})
        sampling = ["--temperature", 0, "--max-tokens", NEW_TOKENS]
        run(executable, "generate", "--data", prompts, "--weights", folder, *sampling, "--out", out)
        found["greedy"] = read_column(out, "ids")
    return found


def summary(rows):
    """Few enough numbers to keep. Each of a row's is weighed into its own, and the last position's are all there."""
    arrays = [np.atleast_2d(row) for row in rows]
    return np.concatenate([row @ np.cos(np.arange(row.shape[1])) for row in arrays] + [arrays[0][-1]])


def assert_agrees(found, expected):
    np.testing.assert_allclose(summary(found["outputs"]), expected["summary"], atol=1e-4)
    np.testing.assert_allclose(found["loss"], expected["loss"], rtol=1e-5)
    # A loss near 0 is the logarithm of a sum near 1, and so has the spacing of f32 there.
    np.testing.assert_allclose(found["trained_loss"], expected["trained_loss"], rtol=1e-3, atol=np.finfo("f4").eps)
    assert found.get("greedy") == expected.get("greedy")
