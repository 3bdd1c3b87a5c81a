"""Weights as other tools save them: other names, shards, and parts of larger models."""

import json

import numpy as np
import pytest
from helpers import read_safetensors, run, write_safetensors


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "d.csv").write_text("x0,x1\n-1,1\n")


def weights(tensors, name="w.safetensors"):
    return write_safetensors(name, {key: np.float32(value) for key, value in tensors.items()})


def predict(exe, *flags, status=0):
    """The output of the one row, and the messages."""
    messages = run(exe, "predict", "--data", "d.csv", "--out", "o.npz", *flags, status=status).stderr
    return (None if status else np.load("o.npz")["o"][0].tolist()), messages


def test_gamma_and_beta_are_a_norms_weight_and_bias(dlc):
    exe = dlc.compile(
        "input x: f32[batch, 2]\nnorm = LayerNorm(2)\nparam gamma: f32[1] = 1\noutput o = norm(x) * gamma\n"
    )
    path = weights({"bert.norm.gamma": [2, 2], "bert.norm.beta": [10, 10], "bert.gamma": [3]})
    assert "--map-prefix bert.= would match 3" in predict(exe, "--weights", path, status=1)[1]
    assert predict(exe, "--weights", path, "--map-prefix", "bert.=")[0] == pytest.approx([24, 36], abs=1e-3)


TIED = """\
input x: f32[batch, 2]
layer Scale() {
  param w: f32[1] = 1
  fn forward(v) { return w * v }
}
layer Holder(inner) { again = [inner] }
layer Borrower(weight) {}
emb = Scale()
head = emb
holder = Holder(head)
twin = holder
borrower = Borrower(emb.w)
for each in [emb] { x = each(x) }
output o = x
"""


@pytest.mark.parametrize("name", ["emb.w", "head.w", "holder.inner.w", "twin.again.0.w", "borrower.weight"])
def test_any_name_of_a_tied_weight_loads(dlc, name):
    for tensors in ({name: [7]}, {name: [7], "head.w": [7]}):
        assert predict(dlc.compile(TIED), "--weights", weights(tensors))[0] == [-7, 7]


def test_tied_names_must_agree(dlc):
    exe, path = dlc.compile(TIED), weights({"head.w": [8], "emb.w": [7]})
    assert "emb.w and head.w conflict" in predict(exe, "--weights", path, status=1)[1]
    values, messages = predict(exe, "--weights", path, "--partial")
    assert values == [-7, 7]
    assert "head.w is skipped" in messages
    assert "not in the program: each.w" in predict(exe, "--weights", weights({"each.w": [7]}), status=1)[1]


def test_shards_load_from_their_folder_or_index_and_can_be_embedded(dlc, tmp_path):
    model = "input x: f32[batch, 2]\nparam a: f32[1] = 0\nparam b: f32[1] = 0\nc = b\noutput o = x * a + b\n"
    (tmp_path / "hub").mkdir()
    shards = {"a": "model-1.safetensors", "c": "model-2.safetensors"}
    for value, (name, shard) in enumerate(shards.items(), 2):
        weights({name: [value]}, f"hub/{shard}")
    assert "without model.safetensors" in predict(dlc.compile(model), "--weights", "hub", status=1)[1]
    index = tmp_path / "hub/model.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {"total_size": 8}, "weight_map": shards}), encoding="utf-8-sig")
    for path in ("hub", index):
        assert predict(dlc.compile(model), "--weights", path)[0] == [1, 5]
    dlc(dlc.source(model), "--no-cuda", "--weights", "hub", "-o", "whole")
    assert predict(tmp_path / "whole")[0] == [1, 5]
    for path in (index, "hub/model-2.safetensors"):
        assert "will not write" in dlc(dlc.source(model), "--weights", "hub", "--report", path, status=1).stderr
    (tmp_path / "hub/model-2.safetensors").unlink()
    assert "cannot open hub/model-2.safetensors" in predict(dlc.compile(model), "--weights", "hub", status=1)[1]


STACK = """\
input x: f32[batch, 2]
layer Block() { dense, adapter = Linear(2, 2), Linear(2, 2, bias = false) }
blocks = [Block() for _ in range(30)]
head = Linear(2, 2)
loss = mean(head(blocks[0].adapter(blocks[0].dense(x))))
"""


def test_partial_ends_with_a_summary_by_layer_and_no_chance_advice(dlc):
    def linear(name):
        return {f"{name}.weight": np.eye(2), f"{name}.bias": [1, 2]}

    tensors = linear("cls.next_sentence") | {"cls.bias": [0]}
    for number in range(30):
        tensors |= linear(f"blocks.{number}.dense")
    messages = run(
        dlc.compile(STACK), "--data", "d.csv", "--weights", weights(tensors), "--partial", "--steps", 0
    ).stderr
    assert (
        "--partial loaded 60 of the program's 92 tensors, and the rest keep their initial values:\n"
        "  blocks: 60 of 90 loaded, but not *.adapter.weight\n"
        "  head: none of 2 loaded\n"
        "  cls: 3 skipped, not in the program\n"
    ) in messages
    assert "--map-prefix" not in messages
    assert len(messages.splitlines()) < 20
    assert read_safetensors("run/last.safetensors")["blocks.29.dense.bias"].tolist() == [1, 2]


def test_no_prefix_is_suggested_for_other_shapes(dlc):
    path = weights({"classifier.weight": np.zeros((5, 2)), "classifier.bias": np.zeros(5)})
    assert "--map-prefix" not in run(dlc.compile(STACK), "--data", "d.csv", "--weights", path, status=1).stderr


def test_dlc_does_not_write_over_a_vocabulary_or_weights(dlc, tmp_path):
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\na\n")
    (tmp_path / "m.dl").write_text('input ids: i32[batch, 4] = wordpiece("text")\noutput o = ids\n')
    (tmp_path / "m.h").symlink_to("vocab.txt")
    for flags in (["-o", "./vocab.txt"], ["--emit", "library", "-o", "m"], ["-o", weights({"w": [1]})]):
        assert "will not write" in dlc("m.dl", *flags, status=1).stderr
