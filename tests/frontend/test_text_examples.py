"""The wordpiece reader's place in the language, and the BERT example against a plain BERT in NumPy."""

import math
import sys

import numpy as np
import pytest
from helpers import EXAMPLES, read_safetensors, run

SPECIAL = "[UNK]\r\n[CLS]\r\n[SEP]\r\n[PAD]\r\n"
READS = 'text = wordpiece("a")\ninput ids: i32[batch, 4] = text\noutput y = ids\n'


def test_the_vocabulary_is_known_at_compile_time(dlc, tmp_path):
    (tmp_path / "vocab.txt").write_bytes(f"\ufeff{SPECIAL}cat".encode())
    (tmp_path / "model.dl").write_text(READS + "assert [text.vocab_size, text.pad_token_id] == [5, 3]")
    assert dlc.check(tmp_path / "model.dl") == ""


@pytest.mark.parametrize(
    ("vocabulary", "model", "cause"),
    [
        (f"{SPECIAL}café".encode("latin-1"), READS, "vocab.txt: line 5 is not UTF-8 text; save the file as UTF-8"),
        (SPECIAL.encode(), READS.replace("i32[batch, 4]", "f32[batch, 4]"), "wordpiece gives i32[batch, tokens]"),
        (SPECIAL.encode(), READS.replace("4]", "2]"), "at least 3 tokens"),
        (SPECIAL.encode(), READS.replace('"a"', '"a" if training else "b"'), "declared alike"),
    ],
)
def test_refused(dlc, tmp_path, vocabulary, model, cause):
    (tmp_path / "vocab.txt").write_bytes(vocabulary)
    (tmp_path / "model.dl").write_text(model)
    assert cause in dlc.check(tmp_path / "model.dl", status=1)


def test_a_path_with_two_meanings_is_refused(dlc, tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models/model.dl").write_text(READS)
    (tmp_path / "vocab.txt").write_text(SPECIAL)
    dlc("models/model.dl", "--check", cwd=tmp_path)
    (tmp_path / "models/vocab.txt").write_text(SPECIAL)
    assert "could mean" in dlc("models/model.dl", "--check", cwd=tmp_path, status=1).stderr


def embed(weights, ids):
    """One sentence, without padding, through one block with two heads."""

    def dense(name, x):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(name, x):
        standard = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        return standard * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    words, places, kinds = (weights[f"embeddings.{n}_embeddings.weight"] for n in ("word", "position", "token_type"))
    x, block = norm("embeddings", words[ids] + places[: len(ids)] + kinds[0]), "encoder.layer.0"
    q, k, v = (dense(f"{block}.attention.self.{n}", x).reshape(len(ids), 2, 4) for n in ("query", "key", "value"))
    shares = np.exp(np.einsum("ihe,jhe->hij", q, k) / 2)
    mixed = np.einsum("hij,jhe->ihe", shares / shares.sum(2, keepdims=True), v).reshape(x.shape)
    x = norm(f"{block}.attention.output", x + dense(f"{block}.attention.output.dense", mixed))
    inner = dense(f"{block}.intermediate.dense", x)
    inner = inner * (1 + np.vectorize(math.erf)(inner / math.sqrt(2))) / 2
    pooled = norm(f"{block}.output", x + dense(f"{block}.output.dense", inner)).mean(0)
    return pooled / np.linalg.norm(pooled)


def test_bert_from_raw_text(dlc, tmp_path):
    run(sys.executable, EXAMPLES / "bert/sample.py", tmp_path)
    encoder = tmp_path / "encoder"
    sizes = run(sys.executable, EXAMPLES / "bert/sizes.py", encoder / "config.json").stdout.split()
    model = dlc.compile(EXAMPLES / "bert/model.dl", *sizes, "-D", f"vocab={encoder}/vocab.txt", "-D", "tokens=8")
    (tmp_path / "pairs.csv").write_text('first,second\n"Cats, dogs",the sea\n')
    arguments = ["--data", tmp_path / "pairs.csv", "--weights", encoder / "model.safetensors"]
    run(model, "predict", *arguments, "--out", tmp_path / "out.npz")
    weights, tokens = read_safetensors(encoder / "model.safetensors"), (encoder / "vocab.txt").read_text().split()
    first, second = (
        embed(weights, [tokens.index(token) for token in text.split()])
        for text in ("[CLS] cat ##s , dog ##s [SEP]", "[CLS] [UNK] sea [SEP]")
    )
    with np.load(tmp_path / "out.npz") as found:
        assert 1 - found["similarity"][0] == pytest.approx(1 - first @ second, 1e-4)
