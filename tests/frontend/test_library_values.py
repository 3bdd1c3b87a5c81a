"""The library's less common arguments, against NumPy. One program has an output for each case."""

import itertools
import math

import numpy as np
import pytest
from helpers import run, write_npz, write_safetensors

ROWS = 5
rng = np.random.default_rng(3)
x = rng.normal(size=(ROWS, 4, 7, 6)).astype(np.float32)
k = rng.integers(0, 4, size=(ROWS, 6)).astype(np.int32)
w = rng.normal(size=(4, 2, 2, 3)).astype(np.float32)
v = x[:, 0, 0]
PRELUDE = "input x: f32[batch, 4, 7, 6]\ninput k: i32[batch, 6]\nparam w: f32[4, 2, 2, 3] = 0\nv = x[:, 0, 0]\n"


def padded(array, rows, columns, **options):
    return np.pad(array, [(0, 0), (0, 0), rows, columns], **options)


def windows(array, kernel, stride=(1, 1), dilation=(1, 1)):
    span = [(size - 1) * gap + 1 for size, gap in zip(kernel, dilation, strict=True)]
    view = np.lib.stride_tricks.sliding_window_view(array, span, (2, 3))
    return view[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]


def two_group_conv(array, **geometry):
    patches = windows(array, w.shape[2:], **geometry)
    return np.concatenate([np.einsum("ncijab,ocab->noij", patches[:, g : g + 2], w[g : g + 2]) for g in (0, 2)], 1)


def transposed_conv(x=x, w=w):
    result = np.zeros((ROWS, 2, 7 * 2 + 1, 6 * 2 + 3))
    for a, b in itertools.product(range(2), range(3)):
        result[:, :, a : a + 14 : 2, b : b + 12 : 2] += np.einsum("ncij,co->noij", x, w[:, :, a, b])
    return result[:, :, :15, 1:13]


def resized(array, places):
    return np.apply_along_axis(lambda line: np.interp(places, np.arange(len(line)), line), -1, array)


def softmax(scores):
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def scattered():
    result = v.copy()
    np.add.at(result, (np.arange(ROWS)[:, None], k[:, :3]), v[:, :3])
    return result


def smoothed_cross_entropy():
    surprise = -np.log(softmax(v)) * np.arange(1, 7)
    return np.where(k[:, 0] == 2, 0, 0.7 * surprise[np.arange(ROWS), k[:, 0]] + 0.3 * surprise.mean(1))


def shared_head_attention():
    keys, values = (np.repeat(part, 2, 1) for part in (x[:, :2, :5], x[:, 2:, :5]))
    return softmax(np.where(np.tri(7, 5), x @ keys.swapaxes(2, 3) / math.sqrt(6), -np.inf)) @ values


CASES = {
    # Operators and elementwise functions
    "k ** k + 2 ** k + k ** 3": k**k + 2**k + k**3,
    "k * 2654435761": (k.astype(np.int64) * 2654435761).astype(np.int32),
    "abs(v) ** -0.5 + v ** 0 + v ** 5": np.abs(v) ** -0.5 + 1 + v**5,
    "k[:, none] @ k[..., none]": k[:, None] @ k[..., None],
    "clamp(v, k - 2, 0.5)": np.minimum(np.maximum(v, k - 2), 0.5),
    "softplus(v, 2, 1) + elu(v, 0.5)": np.where(2 * v > 1, v, np.log1p(np.exp(2 * v)) / 2)
    + np.where(v > 0, v, 0.5 * np.expm1(v)),
    "v + arange(10, -2, -2) + arange(1, 4, 0.5) + (batch + 1) // 2": v
    + np.arange(10, -2, -2)
    + np.arange(1, 4, 0.5)
    + 3,
    # Along axes
    "var(x, [1, -1], correction = 2) + std(x, unbiased = false)": x.var((1, 3), ddof=2) + x.std(),
    "logsumexp(x, [1, 2])": np.log(np.exp(x).sum((1, 2))),
    "argmax(x, 2) + argmin(x)": x.argmax(2) + x.argmin(),
    "topk(k, 3, largest = false)[1]": np.argsort(k, kind="stable")[:, :3],
    "max(v, -v) + min([v, 0, k])": np.abs(v) + np.minimum(v, 0),
    # Shape and indexing
    "v - v[0] + v[-1]": v - v[0] + v[-1],
    "cat([v, 2 * v])[1::2]": np.concatenate([v, 2 * v])[1::2],
    "x[:, 1, k[0, :2], none]": x[:, 1][:, k[0, :2], None],
    "roll(x, [1, -9], [0, 3])": np.roll(x, [1, -9], [0, 3]),
    "cat(split(x, 4, 2)[::-1], 2)": np.roll(x, -4, 2),
    "pad(x, [2, -1, -2, 3], value = 2)": padded(x[:, :, 2:, :-1], (0, 3), (2, 0), constant_values=2),
    'pad(x, [2, 3, 1, 0], "reflect")': padded(x, (1, 0), (2, 3), mode="reflect"),
    'pad(x, [9, 0, 1, 2], "replicate")': padded(x, (1, 2), (9, 0), mode="edge"),
    'pad(x, [-2, 3, 0, 3], "circular")': padded(x[..., 2:], (0, 3), (0, 3), mode="wrap"),
    "gather(x[:, 0], 1, k[:, none, :4])": np.take_along_axis(x[:, 0, :, :4], k[:, None, :4], 1),
    "scatter_add(v, 1, k[:, :3], v)": scattered(),
    # Networks
    'einsum("b...j,bj->b...", [x, v])': np.einsum("b...j,bj->b...", x, v),
    'einsum("bcii->bci", [x[:, :, :6]])': np.einsum("bcii->bci", x[:, :, :6]),
    'einsum("bi,bj,aj", [v, v, v]) + v': np.einsum("bi,bj,aj", v, v, v) + v,
    'conv2d(x, w, padding = "same", dilation = [3, 1], groups = 2)': two_group_conv(
        padded(x, (1, 2), (1, 1)), dilation=(3, 1)
    ),
    "conv_transpose2d(x, w, none, 2, [0, 1], 1)": transposed_conv(),
    "max_pool2d(x, 2, 3, 1, 2, true)": windows(
        padded(x, (1, 1), (1, 2), constant_values=-np.inf), (2, 2), (3, 3), (2, 2)
    ).max((4, 5)),
    "avg_pool2d(x, 3, 2, 1, true, false)": np.nanmean(
        windows(padded(x, (1, 1), (1, 2), constant_values=np.nan), (3, 3), (2, 2)), (4, 5)
    ),
    'interpolate(x[:, 0], 11, mode = "linear")': resized(x[:, 0], (np.arange(11) + 0.5) * 6 / 11 - 0.5),
    'interpolate(x[:, 0], 4, mode = "nearest-exact")': x[:, 0][..., [0, 2, 3, 5]],
    "interpolate(x[:, 0], scale_factor = 2.1)": x[:, 0].repeat(2, -1),
    "normalize(v, 3) + normalize(v, inf)": v / np.linalg.norm(v, 3, 1, True) + v / np.abs(v).max(1, keepdims=True),
    "RMSNorm(6, none, false)(v / 1000)": v / np.sqrt(np.mean(v**2, 1, keepdims=True) + 1e6 * np.finfo(np.float32).eps),
    "cosine_similarity(x[:, 0], v[:, none], -1)": (x[:, 0] @ v[..., None])[..., 0]
    / (np.linalg.norm(x[:, 0], axis=2) * np.linalg.norm(v, axis=1, keepdims=True)),
    "scaled_dot_product_attention(x, x[:, :2, :5], x[:, 2:, :5], is_causal = true, enable_gqa = true)": (
        shared_head_attention()
    ),
    "scaled_dot_product_attention(abs(x) - inf, abs(x), x, is_causal = true)": np.zeros_like(x),
    'cross_entropy(v, k[:, 0], arange(1.0, 7), 2, "none", 0.3)': smoothed_cross_entropy(),
}


@pytest.fixture(scope="module")
def outputs(dlc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    model = dlc.compile(PRELUDE + "".join(f"output y{i} = {text}\n" for i, text in enumerate(CASES)))
    data, weights = write_npz(folder / "data.npz", x=x, k=k), write_safetensors(folder / "w.safetensors", {"w": w})
    run(model, "predict", "--data", data, "--weights", weights, "--out", folder / "out.npz")
    with np.load(folder / "out.npz") as found:
        return {text: found[f"y{i}"] for i, text in enumerate(CASES)}


@pytest.mark.parametrize("text", CASES)
def test_value(outputs, text):
    found, expected = outputs[text], CASES[text]
    assert (found.shape, found.dtype.kind) == (expected.shape, expected.dtype.kind)
    np.testing.assert_allclose(found, expected, rtol=1e-5 if found.dtype.kind == "f" else 0, atol=1e-5)


@pytest.mark.parametrize("flawed", ["x", "w"])
def test_an_infinity_spoils_only_the_outputs_of_a_transposed_convolution_that_it_reaches(dlc, tmp_path, flawed):
    model = dlc.compile(PRELUDE + "output y = conv_transpose2d(x, w, none, 2, [0, 1], 1)")
    arrays = {"x": x.copy(), "w": w.copy()}
    arrays[flawed][1, 1, 1, 2] = np.inf
    data = write_npz(tmp_path / "data.npz", x=arrays["x"])
    weights = write_safetensors(tmp_path / "w.safetensors", {"w": arrays["w"]})
    run(model, "predict", "--data", data, "--weights", weights, "--out", tmp_path / "out.npz")
    expected = transposed_conv(**arrays)
    with np.load(tmp_path / "out.npz") as found:
        np.testing.assert_allclose(found["y"], np.where(np.isinf(expected), np.nan, expected), rtol=1e-5, atol=1e-5)
