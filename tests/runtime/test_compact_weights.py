"""Weights that stay in bf16, or that --quantize rounds to blocks, against the same values held as floats."""

import struct

import numpy as np
import pytest
from gpusim.simulated import simulator
from helpers import read_jsonl, read_log, read_safetensors, run, run_json, write_npz, write_safetensors

# A table that is looked up and is the head too; a matrix in each orientation; one that is sliced, one whose product is
# wanted transposed, and one that blocks do not suit. Only `low` and `high` train.
MODEL = """size length <= 30
input ids: i32[batch, length]
word, up, odd, side = Embedding(70, 64), Linear(64, 160), Linear(75, 64), Linear(64, 40)
param down: f32[160, 96] = 0
param low: f32[64, 2] = 0
param high: f32[2, 64] = 0
x = word(ids)
x += x @ low @ high
x += odd(tanh(tanh(up(x)) @ down[:, 32:] @ ones([64, 75]) / 9 + arange(75) / 50))
x += cumsum(x, 1) / 9
output scores = linear(x, word.weight)
output turned = side(x).transpose(1, 2)
loss = cross_entropy(scores.transpose(1, 2), ids) + mean(turned ** 2)
train {
  optimizer = sgd(0.1)
  freeze = [word, up, odd, side, down]
}
generate {
  tokens = ids
  logits = scores
}
"""
SHAPES = {
    "word.weight": (70, 64),
    "up.weight": (160, 64),
    "up.bias": (160,),
    "odd.weight": (64, 75),
    "odd.bias": (64,),
    "side.weight": (40, 64),
    "side.bias": (40,),
    "down": (160, 96),
    "low": (64, 2),
    "high": (2, 64),
}
IN_BLOCKS = ["word.weight", "up.weight", "side.weight", "down"]
FORCED = "--force-fast-paths"
INT8 = ["--quantize", "int8"]

generator = np.random.default_rng(0)
WEIGHTS = {name: (generator.normal(size=shape) / 6).astype("f4") for name, shape in SHAPES.items()}
WEIGHTS["up.weight"][3, :32] = 0


def to_bf16(x):
    bits = x.view("u4")
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view("f4")


def to_blocks(x):
    blocks = x.reshape(-1, 32)
    scales = to_bf16(np.abs(blocks).max(1, keepdims=True) / np.float32(127))
    return (np.rint(blocks / np.where(scales == 0, 1, scales)) * scales).reshape(x.shape)


NARROW = {name: to_bf16(x) for name, x in WEIGHTS.items()}
ROUNDED = WEIGHTS | {name: to_blocks(WEIGHTS[name]) for name in IN_BLOCKS}


def write_bf16(path, tensors):
    upper_halves = {name: (x.view("u4") >> 16).astype("u2").view("f2") for name, x in tensors.items()}
    raw = write_safetensors(path, upper_halves).read_bytes()
    end = 8 + struct.unpack_from("<Q", raw)[0]
    header = raw[8:end].replace(b'"F16"', b'"BF16"')
    header += b" " * (-len(header) % 8)
    path.write_bytes(struct.pack("<Q", len(header)) + header + raw[end:])
    return path


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    plain = {"f32": WEIGHTS, "narrow": NARROW, "rounded": ROUNDED}
    paths = {name: write_safetensors(folder / f"{name}.safetensors", tensors) for name, tensors in plain.items()}
    return paths | {"bf16": write_bf16(folder / "bf16.safetensors", NARROW)}


def numpy_scores(w, ids):
    w = {name: x.astype("f8") for name, x in w.items()}
    x = w["word.weight"][ids]
    x = x + x @ w["low"] @ w["high"]
    h = (np.tanh(x @ w["up.weight"].T + w["up.bias"]) @ w["down"][:, 32:]).sum(-1, keepdims=True)
    x = x + np.tanh(h / 9 + np.arange(75) / 50) @ w["odd.weight"].T + w["odd.bias"]
    x = x + x.cumsum(1) / 9
    return {"scores": x @ w["word.weight"].T, "turned": (x @ w["side.weight"].T + w["side.bias"]).transpose(0, 2, 1)}


def some_ids(*shape):
    return np.random.default_rng(shape).integers(0, 70, shape, "i4")


def predict(executable, folder, ids, *options, **settings):
    data = write_npz(folder / "ids.npz", ids=ids)
    run(executable, "predict", "--data", data, "--out", folder / "out.npz", *options, **settings)
    return dict(np.load(folder / "out.npz"))


def assert_predicts(
    executable, folder, weights, *options, shapes=((1, 1), (1, 2), (3, 1), (1, 19), (3, 30)), **settings
):
    """The shapes take each way to multiply: dots and blends of 1 to 4 rows, turned tiles, and packed blocks."""
    for shape in shapes:
        found = predict(executable, folder, some_ids(*shape), *options, **settings)
        for name, wanted in numpy_scores(weights, some_ids(*shape)).items():
            np.testing.assert_allclose(found[name], wanted, atol=1e-5 * np.abs(wanted).max(), err_msg=f"{shape}")


def planned_weights(executable, *options):
    plan = run_json(executable, "plan", *options)
    return {task: plan[task]["weight_bytes"] for task in ("fit", "predict", "generate")}


def test_bf16_stays_narrow_and_f32_is_not_rounded(dlc, files, tmp_path):
    executable = dlc.compile(MODEL, FORCED)
    assert_predicts(executable, tmp_path, NARROW, "--weights", files["bf16"])
    assert_predicts(executable, tmp_path, WEIGHTS, "--weights", files["f32"], shapes=[(3, 1)])
    wide, narrow = (planned_weights(executable, "--weights", files[kind]) for kind in ("f32", "bf16"))
    frozen = sum(WEIGHTS[name].size for name in [*IN_BLOCKS, "odd.weight"])
    assert wide["fit"] - narrow["fit"] == 2 * frozen
    assert wide["predict"] - narrow["predict"] == 2 * (frozen + WEIGHTS["low"].size + WEIGHTS["high"].size)


@pytest.mark.parametrize("target", [[], [FORCED], [FORCED, "--lanes", "16"], [FORCED, "--cpu", "x86-64"]], ids=" ".join)
def test_blocks_are_unpacked_in_every_product(dlc, files, tmp_path, target):
    executable = dlc.compile(MODEL, *INT8, *target)
    assert_predicts(executable, tmp_path, ROUNDED, "--weights", files["f32"])
    one, three = (
        predict(executable, tmp_path, some_ids(1, 3), "--weights", files["f32"], "--threads", n) for n in (1, 3)
    )
    assert np.array_equal(one["scores"], three["scores"])
    floats, saved = 4 * sum(x.size for x in WEIGHTS.values()), sum(WEIGHTS[name].size for name in IN_BLOCKS) * 94 // 32
    planned = planned_weights(executable)
    assert 0 <= planned["fit"] - (floats - saved) < 256
    assert planned["predict"] == planned["fit"]


@pytest.mark.parametrize(("flags", "given", "same"), [([], "bf16", "narrow"), (INT8, "f32", "rounded")])
def test_adapters_train_over_compact_weights(dlc, files, tmp_path, flags, given, same):
    data = write_npz(tmp_path / "ids.npz", ids=some_ids(8, 30))
    for name, executable in [(given, dlc.compile(MODEL, *flags, FORCED)), (same, dlc.compile(MODEL, FORCED))]:
        options = ["--data", data, "--batch-size", 4, "--log-every", 1, "--out", tmp_path / name]
        run(executable, "fit", "--weights", files[name], "--steps", 2, *options)
        run(executable, "fit", "--weights", files[name], "--steps", 3, "--resume", *options)
    found, wanted = ([line["loss"] for line in read_log(tmp_path / name) if "loss" in line] for name in (given, same))
    np.testing.assert_allclose(found, wanted, rtol=1e-5)
    found, wanted = (read_safetensors(tmp_path / name / "last.safetensors") for name in (given, same))
    assert np.abs(wanted["high"] - WEIGHTS["high"]).max() > 0.01
    for name in SHAPES:
        np.testing.assert_allclose(found[name], wanted[name], atol=1e-5 if name in ("low", "high") else 0, rtol=0)


def test_weights_that_are_not_given_get_first_values(dlc, tmp_path):
    data = write_npz(tmp_path / "ids.npz", ids=some_ids(2, 5))
    run(dlc.compile(MODEL, *INT8), "fit", "--data", data, "--steps", 1, "--out", tmp_path / "run")
    assert read_safetensors(tmp_path / "run/last.safetensors")["word.weight"].std() > 0.9


def test_embedded_blocks_on_the_cpu_and_a_gpu(dlc, build, files, tmp_path):
    executable = dlc.compile(MODEL, *INT8, "--weights", files["f32"], cuda=True)
    contents = executable.read_bytes()
    assert [name for name, x in WEIGHTS.items() if x.tobytes() not in contents] == IN_BLOCKS
    assert_predicts(executable, tmp_path, ROUNDED, "--device", "cpu", shapes=[(2, 7)])
    for weights in [[], ["--weights", files["f32"]]]:
        options = ["--device", "cuda", *weights]
        assert_predicts(executable, tmp_path, ROUNDED, *options, shapes=[(2, 3)], env=simulator(build))


@pytest.mark.parametrize(
    ("flags", "given", "values", "margin"),
    [
        ([FORCED], "bf16", NARROW, 1e-4),
        ([*INT8, FORCED], "f32", ROUNDED, 1e-4),
        ([*INT8, FORCED, "--precision", "bf16"], "f32", ROUNDED, 0.2),
    ],
    ids=["bf16", "int8", "int8 in bf16"],
)
def test_generation_takes_the_likeliest_token(dlc, files, tmp_path, flags, given, values, margin):
    prompts, out = some_ids(2, 9), tmp_path / "new.jsonl"
    options = ["--data", write_npz(tmp_path / "ids.npz", ids=prompts), "--temperature", 0, "--max-tokens", 12]
    run(dlc.compile(MODEL, *flags), "generate", "--weights", files[given], *options, "--out", out)
    new = np.array([row["ids"] for row in read_jsonl(out)])
    scores = numpy_scores(values, np.concatenate([prompts, new], 1))["scores"][:, 8:-1]
    assert new.shape == (2, 12)
    assert (scores.max(-1) - np.take_along_axis(scores, new[..., None], -1)[..., 0]).max() < margin


def test_values_that_are_not_finite_get_their_warning(dlc, tmp_path):
    spoiled = NARROW | {"down": np.where(np.arange(96) == 40, np.inf, NARROW["down"]).astype("f4")}
    options = ["--data", write_npz(tmp_path / "ids.npz", ids=some_ids(1, 2)), "--out", tmp_path / "out.npz"]
    for flags in ([FORCED], [*INT8, FORCED]):
        path = write_bf16(tmp_path / "spoiled.safetensors", spoiled)
        done = run(dlc.compile(MODEL, *flags), "predict", "--weights", path, *options)
        assert "down has values that are not finite" in done.stderr
        traced = run(
            dlc.compile(MODEL, *flags), "predict", "--weights", path, *options, "--find-non-finite", status=None
        )
        assert "already in the stored down" in traced.stderr


def test_a_column_that_hardly_varies_is_rounded_with_more_care(dlc, tmp_path):
    model = """input x: f32[batch, 64]
fc, head = Linear(64, 300, bias = false), Linear(300, 1)
output y = fc(x)
loss = mean(head(y))
train { freeze = fc }
"""
    weight = np.random.default_rng(1).normal(0, 0.1, (300, 64)).astype("f4")
    weight[:, 5] = 0.2 + weight[:, 5] / 50
    head = {"head.weight": np.zeros((1, 300), "f4"), "head.bias": np.zeros(1, "f4")}
    given = write_safetensors(tmp_path / "given.safetensors", {"fc.weight": weight} | head)
    options = ["--data", write_npz(tmp_path / "x.npz", x=np.eye(64, dtype="f4")), "--weights"]
    executable = dlc.compile(model, *INT8)
    run(executable, "fit", *options, given, "--steps", 1, "--out", tmp_path / "run")
    held = []
    for path in (given, tmp_path / "run/last.safetensors"):
        run(executable, "predict", *options, path, "--out", tmp_path / "y.npz")
        held.append(np.load(tmp_path / "y.npz")["y"].T)
    assert np.array_equal(*held), "rounding again changed the values"
    errors, plain = ((x - weight).std(0) for x in (held[0], to_blocks(weight)))
    assert errors[5] < plain[5] / 3
    assert errors[:32].mean() < 1.05 * plain[:32].mean()
    assert np.array_equal(held[0][:, 32:], to_blocks(weight)[:, 32:])


def test_misuse(dlc):
    small = "input x: f32[batch, 3]\nfc = Linear(3, 40)\noutput y = fc(x)"
    assert "--quantize changes nothing" in dlc(dlc.source(small), *INT8, "--no-cuda", "--dump", "precision").stderr
    assert "takes int8" in dlc.check(small, "--quantize", "int4", status=2)
    assert "--shard" in dlc.check(small, *INT8, "--shard", "weights", status=2)
