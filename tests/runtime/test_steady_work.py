"""Prediction does what depends on the weights alone once, and again when they change."""

import ctypes
import json

import numpy as np
import pytest
from helpers import run, run_json, write_npz, write_safetensors

# Winograd's method and plain panels, each with a narrower last panel; a depthwise layer; a product of weights; and a
# mask, which is made of no weights.
MODEL = """input x: f32[batch, 5, 9, 9]
first, norm, second = Conv2d(5, 20, 3, padding = 1), BatchNorm2d(20), Conv2d(20, 37, 3, stride = 2)
depthwise, left, right = Conv2d(37, 37, 3, padding = 1, groups = 37), Linear(37, 6), Linear(6, 3)
h = depthwise(relu(second(relu(norm(first(x))))))
output y = h.flatten(2).transpose(1, 2) @ (right.weight @ left.weight).T * (arange(16)[:, none] > arange(3))
loss = mean(y ** 2)
train {
  optimizer = sgd(0.5)
  batch_size = 2
}
"""
FORCED = "--force-fast-paths"
X = np.random.default_rng(0).normal(size=(5, 5, 9, 9)).astype("f4")


def test_later_batches_launch_less_and_give_the_same_bits(dlc, tmp_path):
    executable, data = dlc.compile(MODEL, FORCED), write_npz(tmp_path / "x.npz", x=X)
    run(executable, "fit", "--data", data, "--steps", 2, "--out", tmp_path / "run")

    def predict(program, *options):
        options = ["--weights", tmp_path / "run/last.safetensors", "--out", tmp_path / "y.npz", *options]
        printed = run(program, "predict", "--data", data, *options).stdout
        return np.load(tmp_path / "y.npz")["y"], printed

    kept, profile = predict(executable, "--profile")
    assert np.array_equal(kept, predict(executable, "--find-non-finite")[0])  # which keeps nothing
    assert np.array_equal(kept, predict(executable, "--threads", 3)[0])
    np.testing.assert_allclose(kept, predict(dlc.compile(MODEL, "-O0"))[0], atol=1e-5)
    first_run = predict(executable, "--profile", "--max-batches", 1)[1]
    later, first = (int(text.split()[-2]) for text in (profile, first_run))
    assert first - later >= 5  # three layouts of taps, the norm's scale and the product of weights
    assert "sqrt" in first_run
    assert "sqrt" not in profile


def test_a_linear_layer_with_many_vectors_keeps_its_panels_and_its_bits(dlc, tmp_path):
    model = "input x: f32[batch, {}, 300]\nfc = Linear(300, 256)\noutput y = fc(relu(x))"
    many, few = (dlc.compile(model.format(vectors)) for vectors in (40, 20))
    held = [run_json(executable, "plan")["predict"]["weight_bytes"] for executable in (many, few)]
    assert held[0] - held[1] >= 4 * 300 * 256

    data = write_npz(tmp_path / "x.npz", x=np.random.default_rng(0).normal(size=(4, 40, 300)).astype("f4"))
    weights = {
        "fc.weight": np.random.default_rng(1).normal(size=(256, 300)).astype("f4"),
        "fc.bias": np.ones(256, "f4"),
    }
    command = [many, "predict", "--data", data, "--weights", write_safetensors(tmp_path / "w.safetensors", weights)]
    run(*command, "--batch-size", 2, "--out", tmp_path / "kept.npz")
    run(*command, "--batch-size", 2, "--out", tmp_path / "packed.npz", "--find-non-finite")
    kept = np.load(tmp_path / "kept.npz")["y"]
    assert np.array_equal(kept, np.load(tmp_path / "packed.npz")["y"])
    np.testing.assert_allclose(kept, np.maximum(np.load(data)["x"], 0) @ weights["fc.weight"].T + 1, atol=1e-4)


TEXT = """size length <= 400, masked
input x: f32[batch, length, 300]
fc = Linear(300, {})
output y = fc(x)
"""


def test_panels_are_filled_by_the_first_long_row(dlc, tmp_path):
    generator = np.random.default_rng(0)
    rows = [generator.integers(-9, 9, (length, 300)) for length in (3, 40, 300, 2, 270)]
    (tmp_path / "x.jsonl").write_text("".join(json.dumps({"x": row.tolist()}) + "\n" for row in rows))
    weight = generator.normal(size=(256, 300)).astype("f4")
    weights = write_safetensors(tmp_path / "w.safetensors", {"fc.weight": weight, "fc.bias": np.zeros(256, "f4")})
    command = [dlc.compile(TEXT.format(256)), "predict", "--data", tmp_path / "x.jsonl", "--weights", weights]
    run(*command, "--batch-size", 1, "--out", tmp_path / "kept.jsonl")
    run(*command, "--batch-size", 1, "--out", tmp_path / "packed.jsonl", "--find-non-finite")
    kept = (tmp_path / "kept.jsonl").read_text()
    assert kept == (tmp_path / "packed.jsonl").read_text()
    for row, line in zip(rows, kept.splitlines(), strict=True):
        np.testing.assert_allclose(json.loads(line)["y"], row @ weight.T.astype("f8"), atol=1e-3)


@pytest.mark.parametrize(("columns", "copies"), [(3000, 2), (400_000, 1)])
def test_only_a_small_model_has_its_weights_twice(dlc, columns, copies):
    planned = run_json(dlc.compile(TEXT.format(columns)), "plan", "--batch-size", 1)["predict"]
    assert planned["weight_bytes"] / (4 * 300 * columns) == pytest.approx(copies, abs=0.02)


def test_the_copies_of_weights_are_the_first_to_go_without_room(dlc):
    model = "input x: f32[batch, 64, 9, 9]\nconv, fc = Conv2d(64, 64, 1), Linear(81, 4000)\n"
    executable = dlc.compile(model + "output y = fc(conv(x).flatten(2))")
    free = run_json(executable, "plan", "--batch-size", 1)["predict"]
    tight = run_json(executable, "plan", "--batch-size", 1, "--memory-limit", free["host_bytes"] - 1)["predict"]
    assert free["weight_bytes"] - tight["weight_bytes"] == pytest.approx(4 * (81 + 2) * 4000, rel=0.002)  # with notes
    assert tight["weight_bytes"] >= 4 * (82 * 4000 + 2 * 64 * 64)


def test_nothing_is_kept_without_room(dlc):
    def planned(*options):
        return run_json(dlc.compile(MODEL, FORCED), "plan", *options)["predict"]

    free = planned()
    tight = planned("--memory-limit", free["host_bytes"] - 1)
    assert tight["fits"]
    assert tight["micro_batch_size"] == 2
    assert free["weight_bytes"] - tight["weight_bytes"] >= 4 * (36 * 5 * 20 + 9 * 20 * 37)


@pytest.mark.unsanitized
def test_a_library_sees_its_weights_change(dlc, tmp_path):
    dlc(dlc.source(MODEL), FORCED, "--no-cuda", "--emit", "library", "-o", tmp_path / "net")
    library, model = ctypes.CDLL(str(tmp_path / "libnet.so")), ctypes.c_void_p()
    inputs = (ctypes.c_void_p * 1)(X.ctypes.data)

    def call(name, *arguments):
        assert getattr(library, f"net_{name}")(model, *arguments) == 0

    def predict():
        y = np.zeros((len(X), 16, 3), "f4")
        call("predict", ctypes.c_int64(len(X)), inputs, (ctypes.c_void_p * 1)(y.ctypes.data))
        return y

    assert library.net_create(ctypes.byref(model), None) == 0
    before = predict()
    call("save", bytes(tmp_path / "before.safetensors"))
    call("train_step", ctypes.c_int64(2), inputs, None)
    after = predict()
    call("save", bytes(tmp_path / "after.safetensors"))
    assert not np.allclose(before, after)
    for name, wanted in [("before", before), ("after", after)]:
        call("load", bytes(tmp_path / f"{name}.safetensors"))
        assert np.array_equal(predict(), wanted)
    library.net_destroy(model)
