"""The page of curves and the event files, both of which must say what the log says."""

import struct
from html.parser import HTMLParser

import numpy as np
import pytest
from data_files import record
from helpers import ROOT, read_log, run, run_json
from runtime_models import PLAIN, write_rows


def records(raw):
    while raw:
        (length,) = struct.unpack_from("<Q", raw)
        body = raw[12 : 12 + length]
        assert raw[: 16 + length] == record(body)
        yield body
        raw = raw[16 + length :]


def varint(raw):
    length = next(i for i, byte in enumerate(raw) if byte < 128) + 1
    return sum((byte & 127) << 7 * i for i, byte in enumerate(raw[:length])), raw[length:]


def fields(raw):
    """A protocol buffer's fields by number."""
    found = {}
    while raw:
        key, raw = varint(raw)
        value, raw = varint(raw) if key & 7 in (0, 2) else ({1: 8, 5: 4}[key & 7], raw)
        found[key >> 3], raw = (raw[:value], raw[value:]) if key & 7 else (value, raw)
    return found


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)

    def curves(self):
        points = [attributes["points"].split() for tag, attributes in self.tags if tag == "polyline"]
        return [np.array([point.split(",") for point in curve], float) for curve in points]


@pytest.fixture
def folder(dlc, tmp_path):
    """A run that was resumed."""
    data = write_rows(tmp_path / "data.npz", 40)
    for steps in (100, 200):
        flags = ["--steps", steps, "--log-every", 10, "--eval-every", 50, "--resume"]
        run(dlc.compile(PLAIN), "--data", data, "--val", data, *flags, cwd=tmp_path)
    return tmp_path / "run"


def test_events_hold_each_logged_value_once(folder):
    (path,) = folder.glob("events.out.tfevents.*")
    first, *events = map(fields, records(path.read_bytes()))
    assert first[3] == b"brain.Event:2"
    values = [(event[2], fields(fields(event[5])[1])) for event in events]
    found = [(step, value[1].decode(), *struct.unpack("<f", value[2])) for step, value in values]
    shown = [
        (line["step"], key, line[key])
        for line in read_log(folder)
        for key in line
        if key.startswith(("loss", "lr", "train_", "val_"))
    ]
    assert found == [(step, key, pytest.approx(value)) for step, key, value in shown]


def test_the_page_draws_the_log_and_needs_nothing_else(folder):
    page = Page(folder / "curves.html")
    assert [len(curve) for curve in page.curves()][:8] == [
        20,
        4,
        *[sum("train_acc" in line for line in read_log(folder)), 4] * 3,
    ]
    logged = np.array([(line["step"], line["loss"]) for line in read_log(folder) if "loss" in line])
    drawn = page.curves()[0]
    assert np.corrcoef(drawn[:, 0], logged[:, 0])[0, 1] > 0.9999
    assert np.corrcoef(drawn[:, 1], logged[:, 1])[0, 1] < -0.9999
    assert {"loss", "acc", "f1", "auc"} <= set(page.texts)
    assert not any(
        tag == "script" or {"src", "href", "http-equiv"} & attributes.keys() for tag, attributes in page.tags
    )


def test_a_long_run_of_an_oddly_named_model_has_a_small_plain_page(dlc, tmp_path):
    source = tmp_path / "<img src=x>&amp;.dl"
    source.write_text("input x: f32[batch, 6]\nparam w: f32[6] = 1\nloss = mean(x * w * 0)\n")
    run(
        dlc.compile(source),
        "--data",
        write_rows(tmp_path / "d.npz", 900),
        "--steps",
        3000,
        "--log-every",
        1,
        cwd=tmp_path,
    )
    page = Page(tmp_path / "run/curves.html")
    assert any(text.endswith(source.name) for text in page.texts)
    assert "img" not in [tag for tag, _ in page.tags]
    curve = page.curves()[0]
    assert 256 <= len(curve) <= 512
    assert np.isfinite(curve).all()


def test_training_metrics_are_those_of_eval_and_change_nothing(dlc, tmp_path):
    model, data = dlc.compile(PLAIN), ["--data", write_rows(tmp_path / "data.npz", 40), "--batch-size", 40]
    run(model, *data, "--steps", 10, "--out", tmp_path / "with")
    run(model, *data, "--steps", 10, "--out", tmp_path / "without", "--no-train-metrics")
    weights = tmp_path / "with/last.safetensors"
    assert weights.read_bytes() == (tmp_path / "without/last.safetensors").read_bytes()
    assert not any("train_acc" in line for line in read_log(tmp_path / "without"))
    scores, last = (
        run_json(model, "eval", *data, "--weights", weights),
        read_log(weights.parent)[-1],
    )
    assert [last[key] for key in ("sampled_rows", "train_acc", "train_auc")] == [40, scores["acc"], scores["auc"]]


@pytest.mark.parametrize(
    ("metric", "cause"), [("auc(y, x[:, 0])", "is neither 0 nor 1"), ("recall_at(y, x[:, 0], 1, 2)", "rows in groups")]
)
def test_metrics_that_training_rows_do_not_suit(dlc, tmp_path, metric, cause):
    model = f"input x: f32[batch, 6]\nparam w: f32[6] = 1\ny = x @ w\nloss = mean(y * y)\nmetric m = {metric}\n"
    done = run(dlc.compile(model), "--data", write_rows(tmp_path / "d.npz", 320), "--epochs", 3, cwd=tmp_path)
    assert done.stderr.count("the metrics are not measured on the training rows") == 1
    assert cause in done.stderr
    assert [line["epoch"] for line in read_log(tmp_path / "run")] == [1, 2, 3]


def test_runs_side_by_side(dlc, folder):
    model, odd = dlc.compile(PLAIN), folder.with_name("<b>'&amp;")
    odd.mkdir()
    (odd / "log.jsonl").write_text('{"step": 1, "val_<i>": [1, null, 3]}\n{"step": 2, "loss": 1}\n{"step": 3, "lo')
    old = ROOT / "tests/runtime/stored_run_1"
    run(model, "curves", "run", odd.name, old / "log.jsonl", cwd=folder.parent)
    page = Page(folder.parent / "curves.html")
    assert {"run, validation", f"{odd.name}, training", f"{old}/log.jsonl, training", "<i>"} <= set(page.texts)
    assert "step 1: 2" in page.texts
    assert not {"b", "i"} & {tag for tag, _ in page.tags}

    assert "a log that is being read" in run(model, "curves", odd, "--out", odd / "log.jsonl", status=1).stderr
    assert "has no line of a run's log" in run(model, "curves", folder / "best.safetensors", status=1).stderr
    (odd / "log.jsonl").write_text('{"step": 1, "loss": 1, "log_format": 2}\n')
    assert "has format version 2" in run(model, "curves", odd, status=1).stderr


def test_the_log_has_each_rate_that_is_known_outside_the_step(dlc, tmp_path):
    model = """flag peak = 1
input x: f32[batch, 6]
param a: f32[6] = 1
param b: f32[6] = 1
param c: f32[6] = 1
loss = mean(x * a * b * c)
train { optimizer = [sgd(warmup(peak, 4), [a]), sgd(1e-3 * mean(x * x), [b]), adam(0.125)] }
"""
    flags = ["--steps", 5, "--log-every", 1, "--set", "peak=0.5"]
    run(dlc.compile(model), "--data", write_rows(tmp_path / "d.npz", 40), *flags, cwd=tmp_path)
    rates = [{key: line[key] for key in line if key.startswith("lr")} for line in read_log(tmp_path / "run")]
    assert rates == [{"lr": rate, "lr_3": 0.125} for rate in (0.125, 0.25, 0.375, 0.5, 0.5)]
    assert {"learning rate", "learning rate of optimiser 3"} <= set(Page(tmp_path / "run/curves.html").texts)
