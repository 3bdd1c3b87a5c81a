"""Source files and vocabularies as people save them, and the files that lie beside a vocabulary."""

import json

import numpy as np
import pytest
from helpers import run

WORDS = "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[\n]\ne1\nhi\n"
MODEL = '# Ids.\ntext = wordpiece("text"{})\ninput ids: i32[batch, 7] = text\noutput y = ids * 1\n'
SAVED = {
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "cr and a last lf": lambda text: text.rstrip().replace("\n", "\r").encode() + b"\n",
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
}


def write(folder, arguments="", words=WORDS, **beside):
    (folder / "vocab.txt").write_text(words)
    (folder / "model.dl").write_text(MODEL.format(arguments))
    for name, content in beside.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder / "model.dl"


@pytest.mark.parametrize("form", SAVED)
def test_a_form_reads_as_the_clean_file(dlc, tmp_path, form):
    (tmp_path / "vocab.txt").write_bytes(SAVED[form](WORDS))
    model = MODEL.format("") + 'assert false, "it has ", text.vocab_size\n'
    (tmp_path / "model.dl").write_bytes(SAVED[form](model))
    assert "model.dl:5:1: error: it has 8" in dlc.check(tmp_path / "model.dl", status=1)


def test_a_comment_in_another_encoding_is_only_warned_of(dlc, tmp_path):
    (tmp_path / "model.dl").write_bytes("input x: f32[batch]\noutput y = x # é".encode("latin-1"))
    warning = dlc(tmp_path / "model.dl", "--check").stderr
    assert "model.dl:2:16: warning: this is not UTF-8; save the file as UTF-8" in warning


CASED = WORDS + "Oslo\n"
KEEPS_CASE = ", do_lower_case = false"


@pytest.mark.parametrize(
    ("arguments", "words", "config", "warning"),
    [
        ("", CASED, {}, "its 1 entries with capitals can never be reached; give wordpiece `do_lower_case = false`"),
        ("", WORDS, {"do_lower_case": False}, "is a cased vocabulary, as tokenizer_config.json says"),
        (KEEPS_CASE, WORDS, {}, "has no capitals"),
        (KEEPS_CASE, CASED, {"do_lower_case": True}, "has `do_lower_case = true`"),
        ("", WORDS, {"strip_accents": False}, "has `strip_accents = false`"),
        ("", WORDS, {"model_max_length": 10**30, "added_tokens_decoder": {"0": {"content": "[PAD]"}}}, None),
        ("", CASED, {"do_lower_case": True}, None),
        (KEEPS_CASE, CASED, {}, None),
    ],
    ids=range(8),
)
def test_the_case_must_suit_the_vocabulary(dlc, tmp_path, arguments, words, config, warning):
    said = dlc.check(write(tmp_path, arguments, words, tokenizer_config=config))
    assert said.count("warning") == (warning is not None)
    assert (warning or "") in said


def test_added_tokens(dlc, tmp_path):
    exact = {"added_tokens_decoder": {"8": {"content": "[E1]", "normalized": False}}}
    beside = {"added_tokens": {"[E1]": 8, "Éco": 9, "écoli": 10}, "tokenizer_config": exact}
    assert 'adds 3 tokens, such as "[E1]"' in dlc.check(write(tmp_path, **beside))
    assert dlc.check(write(tmp_path, ", added_tokens = false")) == ""

    model = write(tmp_path, ", added_tokens = true")
    model.write_text(model.read_text() + "assert text.vocab_size == 11")
    (tmp_path / "rows").write_text("text\n[E1] hi [e1]\nhiécoHI ÉCOLI\n")
    run(dlc.compile(model), "predict", "--data", "rows", "--out", "out.npz", cwd=tmp_path)
    assert np.load(tmp_path / "out.npz")["y"].tolist() == [[2, 8, 7, 4, 6, 5, 3], [2, 7, 9, 7, 10, 3, 0]]


def test_added_tokens_must_follow_the_vocabulary(dlc, tmp_path):
    said = dlc.check(write(tmp_path, ", added_tokens = true", added_tokens={"far": 12}), status=1)
    assert '"far" has the id 12, but its place in the vocabulary gives it 8' in said


def test_generation_continues_a_prompt(dlc, tmp_path):
    model = write(tmp_path)
    model.write_text(
        'size n <= 6\ninput ids: i32[batch, n] = wordpiece("text")\n'
        "output scores = f32(one_hot(where(ids == 7, 6, 7), 8))\ngenerate {\n  tokens = ids\n  logits = scores\n}\n"
    )
    said = run(dlc.compile(model), "generate", "--prompt", "Hi", "--max-tokens", 2, "--temperature", 0).stdout
    assert said.split() == ["e1", "hi"]
