"""The distributions of first values and of random numbers. The seed is fixed, so no test here fails by chance."""

import math

import numpy as np
import pytest
from helpers import read_safetensors, run, write_npz

MODEL = """
input x: f32[batch]
fc = Linear(50, 4000)
conv = Conv2d(8, 4000, [3, 2], groups = 4)
grow = ConvTranspose2d(400, 5, 2)
table = Embedding(400, 20, padding_idx = 3)
lstm = LSTM(40, 36)
custom = Linear(3, 2, init = ones)
norm = BatchNorm1d(3)
param xavier: f32[60, 30, 3] = xavier_uniform([60, 30, 3])
param kaiming: f32[60, 30, 3] = kaiming_normal([60, 30, 3])
param truncated: f32[5000] = trunc_normal([5000], 1, 2, -2, 2)
encoder = TransformerEncoder(TransformerEncoderLayer(32, 2, 8), 2)
param shifted: f32[5000] = normal([5000], 3, 0.5)
param copied: f32[5000] = 2 * shifted
param listed: f32[2, 3] = [1, 2, 3]

buffer first: f32[5000] = 0
buffer second: f32[5000] = 0
buffer earlier: f32[5000] = 0
buffer dropped: f32[5000] = 0
earlier := first
first := rand([5000])
second := rand([5000])
dropped := dropout(ones([5000]), 0.3)
buffer paths: f32[5000, 2] = 0
paths := drop_path(ones(5000, 2), 0.2)

output picks = multinomial(f32([1, 0, 3, 4]).expand(batch, 4), 1000, replacement = true)
output orders = multinomial(f32([1, 0, 3, 4]).expand(batch * 1000, 4), 3).view(batch, 1000, 3)
output normals = randn([batch, 1000])
output dice = randint(-2, 4, [batch, 1000])
output wide = randint(3 * 2 ** 29, [batch, 1000])
output kept = dropout(x)
param w: f32[] = 0
loss = mean(w * x)
"""


@pytest.fixture(scope="module")
def drawn(dlc, tmp_path_factory):
    """The weights after two steps, and the outputs."""
    folder = tmp_path_factory.mktemp("random")
    model, data = dlc.compile(MODEL), write_npz(folder / "data.npz", x=np.ones(8, np.float32))
    run(model, "fit", "--data", data, "--steps", 2, "--seed", 1, "--out", folder / "run")
    weights = folder / "run/last.safetensors"
    run(model, "predict", "--data", data, "--weights", weights, "--out", folder / "out.npz")
    with np.load(folder / "out.npz") as outputs:
        return read_safetensors(weights) | dict(outputs)


def assert_uniform(shares):
    """Kolmogorov and Smirnov's test at the level of 0.0001."""
    shares = np.sort(shares.ravel())
    assert shares[0] >= 0
    assert shares[-1] <= 1
    assert np.abs(shares - (np.arange(shares.size) + 0.5) / shares.size).max() < 2.23 / math.sqrt(shares.size)


def assert_normal(values, mean, deviation):
    assert_uniform((1 + np.vectorize(math.erf)((values - mean) / deviation / math.sqrt(2))) / 2)


@pytest.mark.parametrize(
    ("name", "bound"),
    [
        ("fc.weight", 50**-0.5),
        ("fc.bias", 50**-0.5),
        ("conv.weight", (2 * 3 * 2) ** -0.5),
        ("conv.bias", (2 * 3 * 2) ** -0.5),
        ("grow.weight", (5 * 2 * 2) ** -0.5),
        ("lstm.weight_ih_l0", 1 / 6),
        ("lstm.weight_hh_l0", 1 / 6),
        ("encoder.layers.0.self_attn.in_proj_weight", math.sqrt(6 / (96 + 32))),
        ("encoder.layers.0.self_attn.out_proj.weight", 32**-0.5),
        ("xavier", math.sqrt(6 / (180 + 90))),
    ],
)
def test_uniform_first_values(drawn, name, bound):
    assert_uniform((drawn[name] / np.float32(bound) + 1) / 2)


def test_normal_first_values(drawn):
    assert_normal(drawn["kaiming"], 0, math.sqrt(2 / 90))
    assert_normal(drawn["shifted"], 3, 0.5)
    assert_normal(np.delete(drawn["table.weight"], 3, 0), 0, 1)


def test_fixed_first_values(drawn):
    assert not drawn["table.weight"][3].any()
    assert drawn["custom.weight"].tolist() == [[1, 1, 1]] * 2
    assert drawn["listed"].tolist() == [[1, 2, 3]] * 2
    assert [drawn[f"norm.{name}"][0] for name in ("weight", "bias", "running_mean", "running_var")] == [1, 0, 0, 1]
    np.testing.assert_array_equal(drawn["copied"], 2 * drawn["shifted"])


def test_calls_and_steps_draw_independently(drawn):
    draws = np.stack([drawn[name] for name in ("first", "second", "earlier", "dropped", "shifted")])
    assert_uniform(draws[:3])
    assert np.abs(np.corrcoef(draws) - np.eye(5)).max() < 4 / math.sqrt(5000)


def test_dropout_scales_what_it_keeps_and_only_in_training(drawn):
    assert np.unique(drawn["dropped"]) == pytest.approx([0, 1 / 0.7])
    assert np.mean(drawn["dropped"] == 0) == pytest.approx(0.3, abs=4 * math.sqrt(0.3 * 0.7 / 5000))
    assert drawn["kept"].tolist() == [1] * 8


def test_random_outputs(drawn):
    assert_normal(drawn["normals"], 0, 1)
    assert_uniform(drawn["wide"] / (3 * 2**29))
    faces, counts = np.unique(drawn["dice"], return_counts=True)
    assert faces.tolist() == [-2, -1, 0, 1, 2, 3]
    assert np.abs(counts - 8000 / 6).max() < 4 * math.sqrt(8000 * 5 / 36)


def test_truncated_first_values(drawn):
    def below(values):
        return np.vectorize(math.erf)((values - 1) / 2 / math.sqrt(2))

    assert_uniform((below(drawn["truncated"].astype(float)) - below(-2)) / (below(2) - below(-2)))


def test_a_stack_starts_with_equal_layers(drawn):
    np.testing.assert_array_equal(drawn["encoder.layers.1.linear1.weight"], drawn["encoder.layers.0.linear1.weight"])
    assert not drawn["encoder.layers.1.self_attn.out_proj.bias"].any()


def test_drop_path_drops_whole_rows(drawn):
    assert np.unique(drawn["paths"], axis=0).tolist() == [[0, 0], [1.25, 1.25]]
    assert np.mean(drawn["paths"] == 0) == pytest.approx(0.2, abs=4 * math.sqrt(0.2 * 0.8 / 5000))


def test_multinomial(drawn):
    orders, margin = drawn["orders"].reshape(-1, 3), 4 * math.sqrt(0.25 / 8000)
    for draws in drawn["picks"].ravel(), orders[:, 0]:
        assert np.bincount(draws) / 8000 == pytest.approx([1 / 8, 0, 3 / 8, 4 / 8], abs=margin)
    assert (np.sort(orders) == [0, 2, 3]).all()
    assert np.mean((orders == [3, 2, 0]).all(1)) == pytest.approx(4 / 8 * 3 / 4, abs=margin)
