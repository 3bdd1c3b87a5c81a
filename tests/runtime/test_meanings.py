"""The order of labels and of columns goes with the weights."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import read_metadata, run, run_json, write_safetensors
from runtime_models import evaluate


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(name, *lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines))
    return name


def stored_labels(folder):
    return json.loads(read_metadata(Path(folder) / "last.safetensors")["dlc.labels"])


CITIES = """\
const classes = 2
const rows = 8
const adapts = false
input city: i32[batch]
input label: i32[batch]
table, head = Embedding(rows, 4), Linear(4, classes)
hidden = table(city)
if adapts {
  adapter = Linear(4, 4)
  hidden = adapter(hidden)
}
loss = cross_entropy(head(hidden), label)
"""


@pytest.mark.parametrize(
    ("change", "labels", "expected"),
    [
        ("classes=3", "yes maybe no", {"city": ["Berlin", "Paris", "Rome", "Oslo"], "label": ["maybe", "no", "yes"]}),
        ("rows=9", "yes yes yes", {"city": ["Oslo", "Paris", "Rome"], "label": ["no", "yes"]}),
        ("adapts=true", "up down up", {"city": ["Berlin", "Paris", "Rome", "Oslo"], "label": ["down", "up"]}),
    ],
)
def test_partial_keeps_the_labels_of_what_it_loaded(dlc, change, labels, expected):
    run(dlc.compile(CITIES), "--data", table("a.csv", "city,label", "Berlin,no", "Paris,yes", "Rome,no"), "--out", "a")
    rows = [f"{city},{label}" for city, label in zip(["Rome", "Oslo", "Paris"], labels.split(), strict=True)]
    flags = ["--data", table("b.csv", "city,label", *rows), "--weights", "a/last.safetensors", "--partial"]
    run(dlc.compile(CITIES, "-D", change), *flags, "--out", "b")
    assert stored_labels("b") == expected


HEAD = """\
input x: f32[batch, 3]
input label: i32[batch]
classifier = Linear(3, 3, bias = false)
logits = classifier(x)
output class = argmax(logits, -1)
loss = cross_entropy(logits, label)
metric acc = accuracy(argmax(logits, -1), label)
"""
CLASSES = ["entailment", "neutral", "contradiction"]


def published(names):
    Path("hub").mkdir()
    write_safetensors("hub/model.safetensors", {"classifier.weight": 9 * np.eye(3, dtype=np.float32)})
    if names:
        Path("hub/config.json").write_text(json.dumps({"id2label": dict(reversed(list(enumerate(names))))}))
    return table("d.csv", "x0,x1,x2,label", "0,1,0,neutral", "0,0,1,contradiction", "1,0,0,entailment")


@pytest.mark.parametrize("names", [CLASSES, [name.upper() for name in CLASSES]])
def test_config_json_gives_the_order_of_a_published_head(dlc, names):
    exe, data = dlc.compile(HEAD), published(names)
    assert evaluate(exe, data, "hub/model.safetensors")["acc"] == 1
    assert evaluate(exe, table("n.csv", "x0,x1,x2,label", "0,1,0,1"), "hub")["acc"] == 1
    run(exe, "--data", table("two.csv", *Path(data).read_text().splitlines()[:3]), "--val", data, "--weights", "hub")
    assert [name.lower() for name in stored_labels("run")["label"]] == CLASSES
    run(exe, "predict", "--data", data, "--weights", "hub", "--decode", "class=label", "--out", "o.csv")
    assert Path("o.csv").read_text().split()[1:] == [*names[1:], names[0]]


def test_embedded_weights_keep_the_order_of_config_json(dlc, tmp_path):
    data = published(CLASSES)
    dlc(dlc.source(HEAD), "--no-cuda", "--weights", "hub/model.safetensors", "-o", "whole")
    Path("hub/config.json").unlink()
    assert run_json(tmp_path / "whole", "eval", "--data", data)["acc"] == 1


@pytest.mark.parametrize("names", [None, ["LABEL_0", "LABEL_1", "LABEL_2"]])
def test_an_unknown_order_is_not_guessed_in_silence(dlc, names):
    exe, flags = dlc.compile(HEAD), ["--data", published(names), "--weights", "hub"]
    assert "--labels label=" in run(exe, "eval", *flags, status=1).stderr
    assert "warning: the labels of label are numbered alphabetically" in run(exe, *flags).stderr
    assert "warning" not in run(exe, *flags, "--labels", "label=" + ",".join(CLASSES), "--overwrite").stderr


@pytest.mark.parametrize(
    ("lines", "flags", "message"),
    [
        (["a,b,c,label", "1,2,3,0"], ["--input", "x=a,b,c"], ""),
        (["a,b,c,label", "1,2,3,0"], ["--input", "x=b,a,c"], "in the order that the weights were trained with"),
        (["B,A,C,label", "2,1,3,0"], ["--input", "x=B..C"], "in the order that the weights were trained with"),
        (["c,label,b,a", "3,0,2,1"], [], "from the columns that the weights were trained with"),
        (["p,q,r,label", "1,2,3,0"], ["--input", "x=p,q,r"], ""),
        (["b,q,r,label", "1,2,3,0"], ["--input", "x=b,q,r"], "warning: e.csv: x is read from other columns"),
    ],
)
def test_columns_are_read_in_the_order_of_training(dlc, lines, flags, message):
    exe, data = dlc.compile(HEAD), table("d.csv", "a,b,c,label", "1,2,3,0")
    run(exe, "--data", data, "--input", "x=a..c")
    done = run(exe, "eval", "--data", table("e.csv", *lines), "--weights", "run/last.safetensors", "--json", *flags)
    assert json.loads(done.stdout) == evaluate(exe, data, "run/last.safetensors", "--input", "x=a..c")
    assert message in done.stderr
    assert ("trained with" in done.stderr) == bool(message)
