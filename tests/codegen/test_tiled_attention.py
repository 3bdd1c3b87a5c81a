"""The CPU's tiles of attention: their numbers against the interpreter, and the work and memory that they save."""

import numpy as np
import pytest
from graph.random_check import Case, FixedProgram, assert_agree
from helpers import read_safetensors, run, run_json, write_npz, write_safetensors

HEADS = """fn heads(y, count) { return y.reshape([batch, y.shape[1], count, -1]).transpose(1, 2) }
fn probe(y) { return sum(y * sin(arange(y.shape[1]) + 1)) / batch }
attend, at = scaled_dot_product_attention, arange(x.shape[1])
train { optimizer = sgd(0.1) }
"""

# Causal grouped heads with dropout and a mask from the data; a window over transposed keys, with more queries than
# keys; a learned bias; a bias that hides the first keys from all, and so all keys from the first queries; two queries.
VARIANTS = """q, k, v = heads(x @ a, 4), heads(x @ b, 2), heads(tanh(x @ c), 2)
ys = [attend(q, k, v, (x[..., 0] > -0.5)[:, none, none], 0.2, is_causal = true, enable_gqa = true),
      attend(q[:, :2, :, :9], heads(x[:, :9] @ c, 2).T, v[:, :, :19], abs(at[:, none] - at[:19] * 2) < 9),
      attend(q[:, 2:], k, v, bias),
      attend(q[:, :2], k, v, where(at < 21, -3e38, 0.0), is_causal = true, scale = 0.1),
      attend(q[:, :2, :2], detach(k), v, at < 20)]
output y = cat([y.flatten(1) for y in ys], 1)
loss = probe(y)
"""


def variants(length):
    weights = {"a": (6, 4 * 18), "b": (6, 2 * 18), "c": (6, 2 * 19), "bias": (2, 1, length)}
    return FixedProgram((length, 6), weights, HEADS + VARIANTS)


@pytest.mark.parametrize(
    ("length", "batch_size", "flags"),
    [
        (31, 3, ["--force-fast-paths"]),
        (70, 1, ["--force-fast-paths", "--lanes", "16"]),
        (31, 2, ["--cpu", "x86-64"]),
        (197, 1, []),
    ],
)
def test_tiles_match_the_interpreter_on_any_number_of_threads(dlc, build, tmp_path, length, batch_size, flags):
    program = variants(length)
    assert "key_gradient is" in dlc.dump(program.text, "kernels")
    case = Case.draw(dlc, build, program, 0, batch_size)
    one, *others = (case.execute(dlc.compile(program.text, *flags), tmp_path, "--threads", n) for n in (1, 2, 5))
    assert_agree(one, case.expected, program)
    for other in others:
        assert all(np.array_equal(one[key], other[key]) for key in case.expected), "threads changed the bits"


LONG = """const tokens = 512
size length <= tokens
input x: f32[batch, length, 16]
input v: f32[batch, length, 16]
input valid: bool[batch, length]
param gain: f32[16] = 1
q, k = x * gain, x + gain
output causal = scaled_dot_product_attention(q, k, v, dropout_p = 0.1, is_causal = true)
output padded = scaled_dot_product_attention(q, k, v, valid[:, none])
loss = mean((causal + padded) ** 2)
train { batch_size = 1 }
"""


def test_hidden_keys_are_not_read(dlc, tmp_path):
    """A NaN among the values spoils every query whose products take it in, even with a weight of zero."""
    x = np.random.default_rng(0).normal(size=(1, 400, 16)).astype("f4")
    valid = ((np.arange(400) >= 64) & (np.arange(400) < 224))[None]
    weights = write_safetensors(tmp_path / "w.safetensors", {"gain": np.ones(16, "f4")})
    for place, spared in ((256, 252), (31, 0)):
        v = np.where(np.arange(400)[:, None] == place, np.float32("nan"), x)
        data = write_npz(tmp_path / "data.npz", x=x, v=v, valid=valid)
        run(dlc.compile(LONG), "predict", "--data", data, "--weights", weights, "--out", tmp_path / "out.npz")
        found = np.load(tmp_path / "out.npz")
        assert np.isfinite(found["padded"]).all()
        assert np.isfinite(found["causal"][0, :spared]).all()
        assert np.isnan(found["causal"][0, place:]).all()


def test_memory_grows_with_the_length(dlc):
    plans = [run_json(dlc.compile(LONG, f"-Dtokens={n}"), "plan") for n in (4096, 8 * 4096)]
    short, long = (plan["fit_bytes"] for plan in plans)
    assert long < 8 * short


SATURATED = """input x: f32[batch, 3, 250, 8]
param shift: f32[3, 250, 8] = 0
q, k, v = [(x + shift)[:, i] for i in range(3)]
loss = sum(scaled_dot_product_attention(q, k, v) * x[:, 2])
train { optimizer = sgd(1) }
"""


def test_a_saturated_softmax_passes_no_gradient(dlc, tmp_path):
    """Each query is its own key, whose score is higher than any other by hundreds."""
    generator = np.random.default_rng(0)
    keys, values = generator.normal(size=(2, 250, 8))
    keys *= 1000 / np.linalg.norm(keys, axis=1, keepdims=True)
    data = write_npz(tmp_path / "data.npz", x=np.stack([keys, keys, 100 * values])[None].astype("f4"))
    run(dlc.compile(SATURATED), "fit", "--data", data, "--steps", 1, "--out", tmp_path / "run")
    moved = read_safetensors(tmp_path / "run/last.safetensors")["shift"]
    np.testing.assert_array_equal(moved[:2], 0)
    np.testing.assert_allclose(moved[2], -100 * values, rtol=1e-6)
