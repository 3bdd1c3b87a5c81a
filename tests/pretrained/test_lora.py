"""Adapters: what they compute, what their checkpoints hold, and merging them."""

import ctypes
import json

import numpy as np
import pytest
from helpers import assert_allclose_by_name, read_log, read_safetensors, run, write_npz, write_safetensors
from sharding.models import Ranks

from pretrained.tiny_folders import loss_of, seeded_weights, write_folder

MODEL = """
import "dlc/gpt2"
const lora = 2
input x: f32[batch, 40]
input y: f32[batch, 3]

layer Net() {
  first, second, third = Linear(40, 128), GPT2Linear(128, 128, randn), Linear(128, 3)
  fn forward(x) { return third(tanh(second(tanh(first(x))))) + first.weight[:3, 0] }
}
net = Net()
add_lora(net, lora, alpha = 3, targets = ["first", "net.second"])

output guess = net(x)
loss = mse_loss(guess, y)
train {
  optimizer = adam(0.01)
  batch_size = 4
}
"""
SHAPES = {"first.weight": [128, 40], "first.bias": [128], "second.weight": [128, 128], "second.bias": [128]}
SHAPES |= {"third.weight": [3, 128], "third.bias": [3]}
BASE = {f"model.{name}": value for name, value in seeded_weights(SHAPES).items()}
ADAPTERS = {f"net.{layer}.lora_{part}.weight" for layer in ("first", "second") for part in "AB"}
X, Y = (np.random.default_rng(seed).normal(size=(12, width)).astype("f4") for seed, width in enumerate([40, 3]))


def expected_loss(weights):
    def dense(name, x, orient=np.transpose):
        return x @ orient(weights[f"model.{name}.weight"]) + weights[f"model.{name}.bias"]

    hidden = np.tanh(dense("second", np.tanh(dense("first", X)), np.asarray))
    return np.mean((dense("third", hidden) + weights["model.first.weight"][:3, 0] - Y) ** 2)


@pytest.fixture(scope="module")
def tuning(dlc, tmp_path_factory):
    """The executable, the data, the base, and a run of six steps."""
    work = tmp_path_factory.mktemp("lora")
    executable, data = dlc.compile(MODEL), write_npz(work / "rows.npz", x=X, y=Y)
    base = write_folder(work / "base", {"dtype": "float16"}, BASE)
    done = run(
        executable, "fit", "--data", data, "--val", data, "--weights", base, "--epochs", 2, "--out", work / "run"
    )
    assert "warning" not in done.stderr + dlc.check(MODEL)
    return executable, data, base, work / "run"


def test_a_checkpoint_may_have_the_name_that_peft_gives_its_own(tuning, tmp_path):
    executable, data, base, out = tuning
    renamed = tmp_path / "adapter_model.safetensors"
    renamed.write_bytes((out / "best.safetensors").read_bytes())
    scores = [
        run(executable, "eval", "--data", data, "--weights", base, "--weights", file).stdout
        for file in (renamed, out / "best.safetensors")
    ]
    assert scores[0] == scores[1] != ""


def test_a_checkpoint_holds_only_the_adapters_and_merges_exactly(dlc, tuning, tmp_path):
    executable, data, base, out = tuning
    trained = read_safetensors(out / "best.safetensors")
    assert set(trained) == ADAPTERS
    assert {name.split(".", 2)[2] if "/" in name else name for name in read_safetensors(out / "last.safetensors")} == (
        ADAPTERS
    )
    first, second = (
        1.5 * trained[f"net.{layer}.lora_B.weight"] @ trained[f"net.{layer}.lora_A.weight"]
        for layer in ("first", "second")
    )
    merged = BASE | {"model.first.weight": BASE["model.first.weight"] + first}
    merged["model.second.weight"] = BASE["model.second.weight"] + second.T
    assert expected_loss(merged) < 0.9 * expected_loss(BASE)
    assert loss_of(executable, data, base) == pytest.approx(expected_loss(BASE), 1e-5)
    assert loss_of(executable, data, base, out / "best.safetensors") == pytest.approx(expected_loss(merged), 1e-5)

    layered = ["--weights", base, "--weights", out / "best.safetensors"]
    run(executable, "export", *layered, "--out", tmp_path / "tuned")
    exported = read_safetensors(tmp_path / "tuned/model.safetensors")
    assert_allclose_by_name(exported, merged, atol=1e-6)
    assert json.loads((tmp_path / "tuned/config.json").read_text()) == {"torch_dtype": "float32"}
    twice = run(executable, "eval", "--data", data, "--weights", tmp_path / "tuned", *layered[2:]).stderr
    assert "were trained over other weights" in twice

    assert "is not empty" in run(executable, "export", *layered, "--out", tmp_path / "tuned", status=1).stderr
    assert "holds the input" in run(executable, "export", *layered, "--out", base, "--overwrite", status=1).stderr
    run(executable, "export", *layered, "--out", tmp_path / "tuned", "--overwrite", "--dtype", "bf16")
    assert 0 < abs(loss_of(executable, data, tmp_path / "tuned") / expected_loss(merged) - 1) < 0.03

    assert loss_of(dlc.compile(MODEL, *layered), data) == pytest.approx(expected_loss(merged), 1e-5)
    assert "the program has none" in dlc.check(MODEL, "-D", "lora=0", *layered, status=1)


def test_export_writes_the_moving_averages(dlc, tuning, tmp_path):
    """Of adapters, and of a layer that is trained whole. The best weights of one validation are those averages."""
    _, data, base, _ = tuning
    source = MODEL.replace("train {", "train {\n  ema = 0.9").replace("guess = net(x)", "guess = net(x) + shift")
    executable, out = dlc.compile("param shift: f32[3] = zeros([3])" + source), tmp_path / "run"
    base = write_folder(tmp_path / "base", {}, BASE | {"shift": np.ones(3, "f4")})
    run(executable, "fit", "--data", data, "--val", data, "--weights", base, "--epochs", 1, "--out", out)

    def exported(name, *flags):
        layered = ["--weights", base, "--weights", out / f"{name}.safetensors"]
        run(executable, "export", *layered, "--out", tmp_path / "tuned", "--overwrite", *flags)
        return read_safetensors(tmp_path / "tuned/model.safetensors")

    best = exported("best")
    assert_allclose_by_name(exported("last", "--ema"), best, atol=1e-6)
    assert all(abs(exported("last")[name] - best[name]).max() > 1e-3 for name in ("shift", "model.first.weight"))


def test_a_run_resumes_over_its_own_base_only(tuning, tmp_path):
    executable, data, base, whole = tuning
    common = ["fit", "--data", data, "--val", data, "--out", tmp_path / "run", "--resume"]
    run(executable, *common, "--weights", base, "--epochs", 1)
    assert "must be given again" in run(executable, *common, "--epochs", 2, status=1).stderr
    other = write_folder(tmp_path / "other", {}, BASE | {"model.third.bias": np.ones(3, "f4")})
    assert "over other weights" in run(executable, *common, "--weights", other, "--epochs", 2, status=1).stderr
    run(executable, *common, "--weights", base, "--epochs", 2)
    for name in ("last.safetensors", "best.safetensors"):
        assert (tmp_path / "run" / name).read_bytes() == (whole / name).read_bytes()

    # With other validation rows the best weights are scored again, and the base must outlast that.
    fewer = write_npz(tmp_path / "fewer.npz", x=X[:5], y=Y[:5])
    run(executable, *common[:4], fewer, *common[5:], "--weights", base, "--epochs", 3)
    last = tmp_path / "run/last.safetensors"
    assert read_log(last.parent)[-1]["val_loss"] == pytest.approx(loss_of(executable, fewer, base, last), 1e-6)
    assert "must come before it" in run(executable, "eval", "--data", data, "--weights", last, status=1).stderr


def test_pefts_adapters_load_if_their_scale_is_the_programs(tuning, tmp_path):
    executable, data, base, out = tuning
    trained = read_safetensors(out / "best.safetensors")
    write_safetensors(tmp_path / "adapter_model.safetensors", {f"base_model.model.{n}": trained[n] for n in trained})
    config = {"peft_type": "LORA", "r": 2, "lora_alpha": 3, "alpha_pattern": {}, "use_dora": False}
    for change, cause in ({"lora_alpha": 8}, "-D lora_alpha=8"), ({"init_lora_weights": "pissa"}, "only plain LoRA"):
        (tmp_path / "adapter_config.json").write_text(json.dumps(config | change))
        assert (
            cause in run(executable, "eval", "--data", data, "--weights", base, "--weights", tmp_path, status=1).stderr
        )
    (tmp_path / "adapter_config.json").write_text(json.dumps(config))
    assert loss_of(executable, data, base, tmp_path) == loss_of(executable, data, base, out / "best.safetensors")


def test_a_base_that_no_other_file_has_is_saved(tuning, tmp_path):
    executable, data = tuning[:2]
    common, last = ["fit", "--data", data, "--out", tmp_path], tmp_path / "last.safetensors"
    for options in ["--steps", 1], ["--steps", 2, "--resume"], ["--steps", 1, "--weights", last, "--overwrite"]:
        run(executable, *common, *options)
        assert "net.third.weight" in read_safetensors(last)


@pytest.mark.unsanitized
def test_a_library_loads_the_folder_and_then_the_adapters(dlc, tuning, tmp_path):
    executable, data, base, out = tuning
    program = MODEL.replace("output guess = net(x)", "param offset: f32[3] = 0\noutput guess = net(x) + offset")
    dlc(dlc.source(program), "--no-cuda", "--emit", "library", "-o", tmp_path / "net")
    net, model, guess = ctypes.CDLL(str(tmp_path / "libnet.so")), ctypes.c_void_p(), np.zeros_like(Y)
    net.net_error.restype = ctypes.c_char_p

    def predict_with(weights):
        inputs, outputs = ((ctypes.c_void_p * 2)(array.ctypes.data) for array in (X, guess))
        assert net.net_load(model, bytes(weights)) == 0
        return net.net_predict(model, ctypes.c_int64(len(X)), inputs, outputs)

    assert net.net_create(ctypes.byref(model), None) == 0
    assert predict_with(base) == 1 and b"head is new" in net.net_error(model)
    trained = read_safetensors(out / "best.safetensors") | {"offset": np.zeros(3, "f4")}
    assert predict_with(write_safetensors(tmp_path / "trained.safetensors", trained)) == 0
    net.net_destroy(model)
    assert np.mean((guess - Y) ** 2) == pytest.approx(loss_of(executable, data, base, out / "best.safetensors"), 1e-5)


def test_sharded_ranks_write_the_same_adapters(build, dlc, tuning, tmp_path):
    _, data, base, whole = tuning
    ranks = Ranks(build, "cuda", 2)
    executable = dlc.compile(MODEL, "--shard", "weights", cuda=True)
    for epochs in 1, 2:
        ranks.run(
            executable, "fit", "--data", data, "--weights", base, "--epochs", epochs, "--out", tmp_path, "--resume"
        )
    found, wanted = (read_safetensors(out / "last.safetensors") for out in (tmp_path, whole))
    assert found.keys() == wanted.keys()
    for name in ADAPTERS:
        np.testing.assert_allclose(found[name], wanted[name], atol=1e-4)
    scores = json.loads(ranks.run(executable, "eval", "--data", data, "--weights", base, "--json").stdout)
    assert scores["loss"] == pytest.approx(expected_loss(BASE), 1e-5)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("y = fc(x)\nadd_lora(fc, 2)", "the weight of `fc` is used before this line"),
        ("table = fc.weight\nadd_lora(fc, 2)", "the weight of `fc` is used before this line"),
        ('add_lora(fc, 2, targets = "c")', "none of these linear layers is called `c`"),
        ("add_lora(fc, 2)\nadd_lora(fc, 2)", "no linear layer here"),
        ("add_lora(fc, -1)", "`rank` must be"),
    ],
)
def test_refused(dlc, lines, cause):
    assert cause in dlc.check(f"input x: f32[batch, 4]\nfc = Linear(4, 4)\n{lines}\nloss = mean(fc(x))", status=1)
