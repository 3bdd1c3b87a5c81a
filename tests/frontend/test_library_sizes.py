"""The library gives on run-time sizes what it gives on the same sizes as constants, gradients included."""

import numpy as np
import pytest
from gpusim.simulated import simulator
from graph.oracle import Oracle
from graph.random_check import disagreement
from helpers import read_jsonl, read_safetensors, run, write_npz, write_safetensors

BOUNDS = "size h <= 9\nsize w <= 12\n"
INPUTS = """input image: f32[batch, 2, h, w]
input ids: i32[batch, w]
param gain: f32[2, 9, 12] = 0
param kernel: f32[2, 2, 3, 3] = 0
x = image * gain[:, :h, :w]
s = x[:, :, 0]
"""
CHANGED = """fn changed(x) {
  x[:, 0, -1, 1::2] *= 2
  x[arange(batch), :, ids[:, 0]] = s
  return x
}
"""

USES = {
    "convolutions": [
        "conv2d(x, kernel, stride = [2, 3], padding = 1)",
        'conv2d(x, kernel[:, :1, :2], padding = "same", dilation = [1, 2], groups = 2)',
        "conv1d(s, kernel[:, :, 0], stride = 2)",
        "conv_transpose2d(conv2d(x, kernel, none, 2, 1), kernel, none, 2, 1, 1)[..., :h, :w] * x",
        "max_pool2d(x, 3, 2, 1) + avg_pool2d(x, 3, 2, 1, count_include_pad = false)",
        "max_pool2d(x, [2, 3], [3, 2], [1, 0], ceil_mode = true) + avg_pool2d(x, [2, 3], [3, 2], [1, 0], true)",
        "avg_pool2d(x, [h, w]) + max_pool2d(x, [h, 2])",
    ],
    "resizing": [
        "interpolate(x, scale_factor = [2.0, 1.25])",
        'interpolate(x, scale_factor = [0.5, 1.125], mode = "bilinear")',
        'interpolate(x[..., ::2, ::3], [h, w], mode = "bilinear", align_corners = true) * x',
        'interpolate(s, 7, mode = "nearest-exact") + interpolate(s, 7, mode = "linear")',
        "interpolate(s[..., :2], 2 * w)",
        "crop_and_resize(x, expand(f32([0.1, 0.2, 0.9, 0.7]), [batch, 4]), [3, w - 1])",
    ],
    "moving": [
        'pad(x, [2, 1, 0, 1], "reflect") + pad(x, [1, 2, -1, 2], "replicate") + pad(x, [-1, 4, 1, 0], "circular")',
        "pad(s, [0, 12 - w]) + pad(s, [(12 - w) // 2, 12 - w - (12 - w) // 2], value = 2)",
        "pad(s, [h - 6, 6 - w])",
        'pad(s, [0, -w % 3], "reflect").reshape([batch, 2, -1, 3])',
        'pad(s, [w % 2, w % 3], "circular") + pad(s, [w % 3, w % 2], "replicate")',
        "cat([s, x[..., 1:, 0], s[..., :2]], -1)[..., 1::2]",
        "chunk(s, 2, -1)[1]",
        "split(cat([s, 2 * s, 3 * s], 2), 2 * w, 2)[0]",
        "split(s, [1, w - 2, 1], 2)[1]",
        "roll(x, [-1, h], [2, 3]) + flip(x, [2, 3]) + tril(x, 1)",
        "repeat_interleave(s, h - 1, 2)",
        "s[..., -2:] + s[..., w - 1, none]",
        "s * arange(w - 1, -1, -1) + arange(1, 2 * w, 2)",
    ],
    "choosing": [
        "gather(s[:, 0], 1, ids[:, 1:]) + topk(s[:, 1], w - 1)[0]",
        "gather(x, 2, expand(ids[:, none, none, :2], [batch, 1, 3, 2]))",
        "scatter_add(x[:, 0], 2, ids[:, none, :3], s)",
        "topk(x, 3, 2)[0] + sort(s)[0][:, :, none] + argmax(x, 2, true)",
        "one_hot(ids, w) * s[:, :1]",
    ],
    "networks": [
        'einsum("bchw,bcw,bcgw->bhg", [x, s, x])',
        "scaled_dot_product_attention(x, x[:, :, 1:], x[:, :, 1:, :2], is_causal = true)",
        "layer_norm(x, [h, w]) + normalize(x, dim = 2) + std(x, [2, 3], true) + cumsum(x, 3)",
        'cross_entropy(x[:, 0].T, ids[:, :1].expand([batch, h]), reduction = "none", label_smoothing = 0.1)',
    ],
    "spellings": [
        "adaptive_avg_pool2d(x, [3, 5]) + adaptive_max_pool2d(x, [3, 5])",
        "conv3d(x[:, none], kernel[:, none], padding = 1)",
        "conv_transpose1d(s, kernel[:, :, 0], padding = 1)",
        'interpolate(x, [5, 6], mode = "bicubic") + interpolate(x, [5, 6], mode = "bilinear", antialias = true)',
        'grid_sample(x, permute(x[..., :2], [0, 2, 3, 1]), padding_mode = "reflection")',
        "prod(tanh(x), 3) + rotary(x.permute(0, 3, 2, 1))[:, 0].T + linspace(0, 1, h)",
        "s.repeat(1, 1, 2).unfold(2, 3, 2) + s[arange(batch), :, ids[:, 0]][..., none, none]",
        "changed(x)",
        "ctc_loss(log_softmax(x[:, 0, :4].permute(2, 0, 1), 2), ids[:, :h // 3] % 3 + 1, full([batch], w), "
        'ids[:, 0] % 2, reduction = "none")',
    ],
    "decoders": [
        "nms(x[:, 0, :4].T * 0.2 + f32([0, 0, 0.5, 0.5]), s[:, 0], top_k = 4, keep = 3)[0] * s[:, :1, :1]",
        "connected_components(image[:, 0] > 0)",
        "rotated_rectangles(i32(image[:, 0] > 0), 1)",
        "fill_polygons(expand(f32([0, 0, 1, 0.1, 0.3, 0.9]), [batch, 1, 6]), [h, w])",
    ],
}


def program(sizes, uses):
    outputs = CHANGED + "".join(f"output y{i} = {use}\n" for i, use in enumerate(uses))
    loss = " + ".join(f"mean(sin(y{i} + {i}))" for i in range(len(uses)))
    return f"{sizes}{INPUTS}{outputs}loss = {loss} + mean(kernel)\ntrain {{ optimizer = sgd(1) }}\n"


@pytest.mark.parametrize("group", USES)
def test_run_time_sizes_give_what_constants_do(dlc, build, tmp_path, group):
    executable = dlc.compile(program(BOUNDS, USES[group]))
    generator = np.random.default_rng(0)
    shapes = {"gain": (2, 9, 12), "kernel": (2, 2, 3, 3)}
    weights = {name: generator.normal(size=shape).astype("f4") for name, shape in shapes.items()}
    for h, w in [(9, 12), (4, 5), (5, 6), (8, 7)]:
        columns = {"image": generator.normal(size=(3, 2, h, w)).astype("f4"), "ids": generator.integers(0, 4, (3, w))}
        oracle = Oracle(build, dlc.source(program(f"h, w = {h}, {w}\n", USES[group])))
        oracle.set_states(weights)
        outputs, step = oracle.run("predict", columns), oracle.run("train", columns)
        oracle.finish()
        expected = {name: values for (kind, name), values in (outputs | step).items() if kind != "loss"}

        data = ["--data", write_npz(tmp_path / "rows.npz", **columns)]
        common = [*data, "--weights", write_safetensors(tmp_path / "first.safetensors", weights)]
        run(executable, "predict", *common, "--out", tmp_path / f"{h}.jsonl")
        run(executable, "fit", *common, "--out", tmp_path / f"run{h}")
        rows = read_jsonl(tmp_path / f"{h}.jsonl")
        found = {name: [row[name] for row in rows] for name in rows[0]}
        error, name = disagreement(found | read_safetensors(tmp_path / f"run{h}/last.safetensors"), expected)
        assert error < 1e-5, f"{name} differs at {h} x {w}"


@pytest.mark.parametrize(
    ("use", "message"),
    [
        ("topk(s, 12)[0]", "w must be at least 12"),  # not clamped, as s[..., :12] is
        ('pad(s, [0, 11], "reflect")', "must be at least"),
        ('pad(s, [0, 12 - w], "reflect")', "reflect padding of 7 does not fit the axis"),
        ("conv1d(s, kernel[:, :, 0], dilation = 3)", "must be at least 1"),
        ("randint(5, w, [batch])", "`high - low` of 0 is not positive"),
    ],
)
def test_a_size_that_turns_out_too_small_stops_the_run(dlc, tmp_path, use, message):
    executable = dlc.compile(f"{BOUNDS}{INPUTS}output y = {use}\noutput z = s\n")
    data = write_npz(tmp_path / "rows.npz", image=np.ones((1, 2, 4, 5), "f4"))
    weights = {"gain": np.ones((2, 9, 12), "f4"), "kernel": np.ones((2, 2, 3, 3), "f4")}
    options = ["--data", data, "--weights", write_safetensors(tmp_path / "w.safetensors", weights)]
    errors = run(executable, "predict", *options, "--out", tmp_path / "y.jsonl", status=1).stderr
    assert message in errors
    assert "model.dl:9" in errors


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("if w > 4 { y = x }", "the bounds do not settle this one: `w` may be anything from 1 to 12"),
        ("assert h * 2 <= w + 1", "`h` may be anything from 1 to 9, and `w` may be anything from 1 to 12"),
        ('assert w <= 11, "too wide"', "too wide (an assertion must hold at every size"),
        ("y = split(s, 4, 2)", "how many pieces of 4 axis 2 of f32[batch, 2, w] has is not known"),
        ("y = s.reshape([batch, 2, -1, 2])", "first cut it to n // k * k"),
        ("y = interpolate(s, scale_factor = 0.3)", "only by a binary fraction"),
        ("y = max_pool2d(x, [h - 1, 2])", "only to pool over a whole side"),
        ("y = conv2d(x.transpose(1, 2), kernel)", "the input must have 2 channels"),
        ("y = conv2d(x, kernel, dilation = 5)", "does not fit in f32[batch, 2, h, w]"),
        ("y = topk(s, 13)", "`k` must be from 1 to the size of axis 2"),
        ("y = pad(s, [-6, -6])", "a tensor cannot be empty"),
        ("y = x[:, :, -(3 - w):-2 - h]", "this takes nothing from axis 2"),
        ("y = gain[:, :w]", "too short for w, which may be as much as 12"),
        ("y = range(w)", "must be an integer at compile time, not w"),
        ("y = LayerNorm(w)", "a weight's shape cannot depend on a run-time size"),
        ("param p: f32[] = sum(arange(w))", "cannot depend on an input, on `batch` or on a run-time size"),
        ("n = w\nfor _ in range(40) { n = n // 2 + n // 3 + h }", "this size's formula has grown past"),
        ("for i in range(60000) { n = w + i }", "a program may work out 50000 different run-time sizes"),
    ],
)
def test_what_needs_a_constant_says_so(dlc, lines, message):
    assert message in dlc.check(f"{BOUNDS}{INPUTS}{lines}\noutput z = s\n", status=1)


MANY_SIZES = " + ".join(f"f32((w + {i}) // {i + 2}) / (h + {i})" for i in range(14))


def test_a_gpu_kernel_takes_any_number_of_sizes(dlc, build, tmp_path):
    """The convolution's windows are copied for cuBLAS, with a stride that has a size which might not be positive."""
    lines = "y = conv2d(interpolate(x, [w - 2, 12 * (w - 1)]), kernel)\nloss = mean(y ** 2)\n"
    lines += f"output y = sum(y, [2, 3]) + {MANY_SIZES}\n"
    environment = simulator(build)
    executable = dlc.compile(f"{BOUNDS}{INPUTS}{lines}", cuda=True)
    weights = {"gain": np.ones((2, 9, 12), "f4"), "kernel": np.full((2, 2, 3, 3), 0.001, "f4")}
    options = ["--weights", write_safetensors(tmp_path / "w.safetensors", weights), "--out", tmp_path / "y.npz"]
    data = write_npz(tmp_path / "rows.npz", image=np.ones((1, 2, 4, 5), "f4"))
    run(executable, "predict", "--data", data, *options, "--device", "cuda", env=environment)
    expected = 46 * 0.018 + sum((5 + i) // (i + 2) / (4 + i) for i in range(14))
    with np.load(tmp_path / "y.npz") as outputs:
        np.testing.assert_allclose(outputs["y"], [[expected] * 2], rtol=1e-5)


def test_the_bounds_settle_comparisons(dlc):
    settled = "w <= 12 and w > 0 and not w > 12 and w != 13 and h * w <= 108 and w // 2 < w and w % 4 < 4"
    assert not dlc.check(f"{BOUNDS}{INPUTS}assert {settled}\noutput z = s\n")


def test_size_is_an_ordinary_name(dlc):
    lines = "size = 3\nsize, masked = size + 1, size <= 4\nsize size_of <= size, masked\nfn f(size) { return size }\n"
    assert not dlc.check(f"{lines}input x: f32[batch, size_of]\noutput size = f(size = x)\n")


def test_rows_that_were_joined_keep_their_own_random_numbers(dlc, tmp_path):
    lines = "a, b = chunk(cat([x, x]) * randn([2 * batch, n]), 2)\noutput y = cat([a, b], 1)\n"
    executable = dlc.compile(f"size n <= 6\ninput x: f32[batch, n]\n{lines}")
    data, draws = write_npz(tmp_path / "rows.npz", x=np.ones((5, 4), "f4")), []
    for rows in (2, 5):
        run(executable, "predict", "--data", data, "--batch-size", rows, "--out", tmp_path / f"{rows}.npz")
        with np.load(tmp_path / f"{rows}.npz") as outputs:
            draws.append(outputs["y"])
    np.testing.assert_array_equal(*draws)
    assert len(np.unique(draws[0])) == 40


def test_dropout_fuses_with_a_product_at_a_run_time_size(dlc):
    lines = "input x: f32[batch, n, 32]\nfc = Linear(32, 32)\nloss = mean(layer_norm(x + dropout(fc(x)), [32]) * x)\n"
    assert "contract+hash" in dlc.dump(f"size n <= 16\n{lines}", "kernels")
