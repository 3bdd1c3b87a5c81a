"""Each path that is meant for large sizes, forced at small and odd ones, against the interpreter."""

import re

import numpy as np
import pytest
from graph.random_check import Case, FixedProgram, assert_agree
from helpers import read_safetensors, run, runnable, write_npz

PROBE = """
fn probe(y) { return sum(y.flatten(1) * sin(arange(y.flatten(1).shape[1]) + 1)) / batch }
train { optimizer = sgd(0.1) }
"""


def probed(row, weights, body, marks):
    """A program that trains on its output y, and the (stage, pattern) pairs that show that the path is taken."""
    return FixedProgram(row, weights, f"{PROBE}{body}\nloss = probe(y)"), marks


PROGRAMS = {
    # Overhanging tiles, no padding, padding past the taps, a narrower last panel, and one channel.
    "winograd": probed(
        (1, 9, 14),
        {"a": (5, 1, 3, 3), "b": (70, 5, 3, 3), "c": (3, 70, 3, 3)},
        "output y = conv2d(tanh(conv2d(tanh(conv2d(x, a, padding = 1)), b)), c, padding = [3, 0])",
        [("kernels", "by Winograd's method: 7 x 12 windows, 5 channels to 70")],
    ),
    # Several blocks of rows, columns and depth; both packings; strips; sums in parts; the update as an epilogue.
    "blocks": probed(
        (13, 53),
        {"a": (149, 53), "b": (149, 107)},
        "output y = tanh(x @ a.T) @ b",
        [
            ("llvm", r"@tile\w+\.stride1\b"),
            ("llvm", r"@tile\w+\.stride(24|48)"),
            ("llvm", "@pack_transposed"),
            ("llvm", "@pack_rows(24|48)"),
            ("sums", r"f32\[batch, 1, 149, 107\] = contract"),
        ],
    ),
    # Gradients through a maximum, with either operand sparse: whole masks and a last one, lines that lie side by side
    # and apart, several panels, and rows of equal maxima.
    "sparse": probed(
        (53, 15),
        {"a": (53, 15), "b": (70, 53, 2), "c": (53, 67)},
        "h = x * a * (arange(15) < 11)\n"
        "output y = cat([max(relu(conv1d(h, b)), -1), min(h.transpose(1, 2) @ c, 1)], 1)",
        [("llvm", "@sparse_tile")],
    ),
    # Half of the elements are zero: in rows and in columns, through windows, and beside a transposed matrix.
    "relu": probed(
        (5, 3, 70),
        {"a": (70, 131), "b": (37, 131), "c": (9, 5, 2, 2)},
        "h = relu(relu(relu(x) @ a) @ b.T)\noutput y = conv2d(h, c, stride = 2)",
        [("llvm", "@sparse_tile")],
    ),
    # Lines along the depth and along the columns, in sections; and with more rows, the turned product.
    "few_rows": probed(
        (53,),
        {"a": (139, 53), "b": (7, 139), "c": (53, 75)},
        "output y = cat([tanh(x @ a.T) @ b.T, x @ c, (stack([x, -x * x], 1) @ a.T).flatten(1)], 1)",
        [("llvm", "@dots2"), ("llvm", "@dots4"), ("llvm", "@blend"), ("llvm", "@turned_tile")],
    ),
    "strided": probed(
        (3, 11, 10),
        {"a": (18, 3, 3, 2), "b": (6, 9, 4, 3)},
        "output y = conv2d(tanh(conv2d(x, a, padding = 2, dilation = 2)), b, stride = [2, 3], padding = 1, groups = 2)",
        [("llvm", "@pack_rows")],
    ),
    # Depthwise, with strides and dilation; and phases that have no taps, or unequally many.
    "depthwise": probed(
        (9, 13, 12),
        {"scale": (9, 1, 1), "a": (9, 1, 3, 5), "b": (9, 1, 2, 3), "c": (5, 9, 1, 4)},
        "h = tanh(conv2d(x * scale, a, stride = [2, 1], padding = [1, 4], dilation = [1, 2], groups = 9))\n"
        "output y = conv2d(tanh(conv2d(h, b, stride = [1, 2], padding = 2, groups = 9)), c, stride = [2, 3])",
        [("convolutions", r"f32\[batch, 1, 1, 1, 15, 1, 9, 1\] = concat")],
    ),
    # Neighbours that share their loads: seven, four and three of them, with a stride, and into a normalisation.
    "neighbours": probed(
        (11, 5, 14),
        {"scale": (11, 1, 1), "a": (11, 1, 3, 3), "b": (11, 1, 3, 5), "c": (11, 1, 3, 3)},
        "h = tanh(conv2d(x * scale, a, padding = 1, groups = 11))\n"
        "h = layer_norm(conv2d(h, b, padding = 1, groups = 11).permute([0, 2, 3, 1]), [11]).permute([0, 3, 1, 2])\n"
        "output y = conv2d(h, c, stride = 2, padding = 1, groups = 11)",
        [],
    ),
    "prepacked": probed(
        (4, 64),
        {"a": (64, 64), "b": (64, 128)},
        "h = x[:, 0] @ a\nfor t in range(1, 4) { h = tanh(x[:, t] + (h @ b)[:, 1::2] + h @ a.T) }\noutput y = h",
        [("prepack", r"f32\[1, 64, \d+, \d+\] = copy .* order=2,0,1,3")],
    ),
    # No panel's width divides the columns, so a shared weight is padded.
    "padded_panels": probed(
        (3, 75),
        {"a": (75, 75)},
        "h = x[:, 0]\nfor t in range(3) { h = tanh(x[:, t] + h @ a.T) }\noutput y = h",
        [("prepack", r"= pad ")],
    ),
    # A loop's weight, forward and backward: several groups of rows, of which some are zero, and a short last panel.
    "held_panels": probed(
        (3, 7, 75),
        {"a": (75, 75)},
        "fn advance(h, given) { return tanh(given + h @ a.T) * (arange(7) != 2)[:, none], h }\n"
        "_, y0 = scan(advance, x[:, 0], x, 1)\noutput y = y0",
        [("kernels", "the second is packed into")],
    ),
    # Tiles that store their own sums: rows that are evenly spaced and not, rows of zeros, and a matrix for each head,
    # which a loop packs once.
    "stored_by_tiles": probed(
        (2, 23, 37),
        {"a": (37, 192), "b": (2, 192, 64), "c": (2, 64, 64)},
        "output first = (x * (arange(23) % 9 < 7)[:, none]) @ a\n"
        'fn advance(h, given) { return tanh(given + einsum("bdi,dij->bdj", [h, c])), none }\n'
        "last, _ = scan(advance, zeros([batch, 2, 64]), first @ b, 2)\noutput y = last",
        [("kernels", "the second is packed into")],
    ),
    # Rows kept between stages along and across lanes, sums in two kernels, short strides, and a transpose.
    "rows": probed(
        (21, 19, 6),
        {"a": (21, 19, 6), "b": (19, 21)},
        "h = x * a\nz = softmax(h, 1) + layer_norm(h, [19, 6]) - mean(h, [0, 1, 2])\n"
        "output across = softmax(x, 1)\noutput along = softmax(x.flatten(2), 2)\n"
        "output y = (z[..., 0::3].flip([1]).sum(-1) * z[..., 1]).T * b",
        [("kernels", "keep"), ("sums", r"f32\[batch, 21, 1, 6\] = sum")],
    ),
}
TARGETS = [
    ("--cpu", runnable("x86-64-v4", "x86-64-v3")[0], "--lanes", "16"),
    ("--cpu", "x86-64", "--lanes", "8"),
    ("--lanes", "4"),
    *(("--cpu", name) for name in runnable("znver3", "znver5")),
]


@pytest.mark.parametrize("name", PROGRAMS)
def test_forced_path_matches_interpreter(dlc, build, tmp_path, name):
    program, marks = PROGRAMS[name]
    for stage, pattern in marks:
        assert re.search(pattern, dlc.dump(program.text, stage, "--force-fast-paths")), pattern
    cases = [Case.draw(dlc, build, program, 0, batch_size) for batch_size in (2, 5)]
    for target in TARGETS:
        executable = dlc.compile(program.text, "--force-fast-paths", *target)
        for case in cases:
            one, three = (case.execute(executable, tmp_path, "--threads", threads) for threads in (1, 3))
            assert_agree(one, case.expected, program, f"with {target}, batch {case.batch_size}")
            assert all(np.array_equal(one[key], three[key]) for key in case.expected), "threads changed the bits"


def test_zeros_are_skipped_unforced_in_long_sums(dlc, build, tmp_path):
    """Forcing cuts every sum into parts, which leaves none long enough for a whole mask across lines."""
    body = "output y = max(conv1d(relu(x * a), b), -1)"
    program, _ = probed((64, 16), {"a": (64, 16), "b": (70, 64, 2)}, body, [])
    case = Case.draw(dlc, build, program, 0, 21)
    assert_agree(case.execute(dlc.compile(program.text), tmp_path), case.expected, program)


def test_a_flattened_map_is_multiplied_along_consecutive_features(dlc):
    """Channels-last, its features would take two loops, and the weight would be gathered."""
    body = "output y = max_pool2d(relu(conv2d(x, a)), 2).flatten(1) @ b.T"
    program, _ = probed((3, 8, 8), {"a": (16, 3, 3, 3), "b": (24, 144)}, body, [])
    step = dlc.dump(program.text, "kernels").split("== train ==")[1].split("\n==")[0]
    assert re.search(r"for (i\d) < 144:\n *product \+= p0\[144\*i0 \+ \1\] \* p1\[144\*i1 \+ \1\]", step)


def test_a_layer_packs_its_weight_whatever_is_permuted_next(dlc):
    """With the tokens innermost, they would be packed instead, in every run."""
    model = "input x: f32[batch, 40, 24]\nfc = Linear(24, 48)\noutput y = sum(exp(fc(x).transpose(1, 2)), 1)"
    assert re.search(r"parallel i0 < 40\*batch, i1 < 48:\n *for i2 < 24:", dlc.dump(model, "kernels"))


@pytest.mark.parametrize(("width", "neighbours"), [(16, 4), (14, 7), (13, 1)])
def test_a_depthwise_convolutions_neighbours_share_their_loads(dlc, width, neighbours):
    model = f"input x: f32[batch, 32, 5, {width}]\nconv = Conv2d(32, 32, 3, padding = 1, groups = 32, bias = false)\n"
    model += "mix = Conv2d(32, 32, 1)\n"
    code = dlc.dump(model + "output y = mix(conv(x))", "llvm", "--cpu", "x86-64-v3")
    kernel = max(re.findall(r"^define .*?^}", code, re.MULTILINE | re.DOTALL), key=lambda text: text.count("fmul <"))
    assert kernel.count("fmul <") == 9 * neighbours
    assert len(re.findall(r"load <\d+ x float>", kernel)) == 9 + 3 * (neighbours + 2)


@pytest.mark.parametrize("size", [1, 3])
def test_a_strided_input_gradient_multiplies_no_padded_taps(dlc, size):
    body = f"output y = conv2d(x * a, b, stride = 2, padding = {size // 2})"
    program, _ = probed((32, 8, 8), {"a": (32, 1, 1), "b": (24, 32, size, size)}, body, [])
    step = dlc.dump(program.text, "convolutions").split("== train ==")[1].split("\n==")[0]
    taps = re.findall(r"f32\[(\d+), (\d+), 24, (\d+)\] = copy", step)
    assert sum(int(high) * int(wide) * int(channels) for high, wide, channels in taps) == size * size * 32


@pytest.mark.parametrize("cpu", ["x86-64-v3", "x86-64-v4"])
def test_tiles_keep_their_sums_in_registers(dlc, cpu):
    model = "input x: f32[batch, 9]\n" + "".join(
        f"param w{n}: f32[9, {n}] = 0\noutput y{n} = x @ w{n}\n" for n in (8, 32, 48, 64)
    )
    tiles = re.findall(r"^tile[\w.]+:.*?\bretq", dlc.dump(model, "asm", "--cpu", cpu), re.MULTILINE | re.DOTALL)
    assert len(tiles) >= 8
    for tile in tiles:
        assert "vfmadd" in tile
        assert not re.search(r"%[yz]mm.*%rsp|%rsp.*%[yz]mm", tile), tile.splitlines()[0]


@pytest.mark.parametrize("cpu", runnable("znver3", "znver5", "haswell"))
def test_rows_that_a_helper_takes_over_keep_their_bits(dlc, tmp_path, cpu):
    """More threads than cores finish far apart. Tiles store some sums, epilogues others, and some rows are zero."""
    model = """input x: f32[batch, 700]
        first, second = Linear(700, 400, bias = false), Linear(400, 300)
        y = second(tanh(first(x)))
        loss = mean(y * y * (x[:, :1] > -0.5))
        train { optimizer = adam(0.01) }
    """
    data = write_npz(tmp_path / "x.npz", x=np.random.default_rng(0).normal(size=(1003, 700)).astype("f4"))
    executable, trained = dlc.compile(model, "--cpu", cpu), []
    for threads in (1, 2, 3, 7):
        out = tmp_path / f"on{threads}"
        run(executable, "fit", "--data", data, "--batch-size", 1003, "--steps", 8, "--threads", threads, "--out", out)
        trained.append(read_safetensors(out / "last.safetensors"))
    for weights in trained[1:]:
        assert all(np.array_equal(weights[name], trained[0][name]) for name in ("first.weight", "second.weight"))
