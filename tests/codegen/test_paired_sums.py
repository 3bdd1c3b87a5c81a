"""Products that take steps of depth in pairs are as good as plain ones, whatever the sizes of their operands."""

import re

import numpy as np
import pytest
from helpers import run, runnable, write_npz, write_safetensors

ROWS, DEPTH, COLUMNS = 303, 611, 200  # a short last tile, blocks of depth with a short last round, and a narrow panel
LANES, PANEL_WIDTHS = {"znver3": 8, "znver5": 16}, {"znver3": 16, "znver5": 48}
PLAIN = "haswell"

# The four ways in which the operands reach the tiles. Each multiplies a [ROWS, DEPTH] by b [DEPTH, COLUMNS].
MODEL = f"""
input a: f32[batch, {ROWS}, {DEPTH}]
input turned: f32[batch, {DEPTH}, {ROWS}]
input b: f32[batch, {DEPTH}, {COLUMNS}]
param kept: f32[{DEPTH}, {COLUMNS}] = 0
output in_place = a @ b
output by_strips = turned.transpose(1, 2) @ b
output by_kept_panels = a @ kept
fn multiply(state, rows) {{ return state, rows @ kept }}
_, thirds = scan(multiply, zeros([batch]), a.reshape([batch, 3, -1, {DEPTH}]), 1)
output by_held_panels = thirds.flatten(1, 2)
"""


@pytest.fixture(scope="module", params=runnable(*LANES))
def cpu(request):
    return request.param


@pytest.fixture(scope="module")
def multiply(dlc, tmp_path_factory, cpu):
    """Gives the four products of each of two batches, of which the second finds its panels kept."""
    executables = {target: dlc.compile(MODEL, "--cpu", target) for target in (cpu, PLAIN)}

    def products(a, b, target=cpu, threads=2):
        folder, a, b = tmp_path_factory.mktemp("product"), a.astype("f4"), b.astype("f4")
        data = write_npz(folder / "x.npz", a=np.stack([a, a]), turned=np.stack([a.T, a.T]), b=np.stack([b, b]))
        weights = write_safetensors(folder / "w.safetensors", {"kept": b})
        options = ["--batch-size", 1, "--threads", threads, "--out", folder / "y.npz"]
        run(executables[target], "predict", "--data", data, "--weights", weights, *options)
        return np.concatenate(list(np.load(folder / "y.npz").values()))

    return products


def draw(seed=0):
    generator = np.random.default_rng(seed)
    return generator.standard_normal((ROWS, DEPTH), "f4"), generator.standard_normal((DEPTH, COLUMNS), "f4")


def powers_of_ten(widest, count, seed):
    return 10.0 ** np.random.default_rng(seed).uniform(-widest, widest, count)


def with_outliers(x):
    return x * np.where(np.random.default_rng(3).random(x.shape) < 0.004, 3000, 1)


def with_peaks(x, seed, have_neighbours):
    """One in every 96 steps of a row, so that no block of depth is even. Pairs multiply neighbours by each other."""
    generator, x = np.random.default_rng(seed), x.copy()
    for row in x:
        for step in np.arange(0, DEPTH - 96, 96) + 2 * generator.integers(48, size=DEPTH // 96):
            row[step : step + 2] = [3000, 10 ** generator.uniform(0, 3.5) if have_neighbours else 1]
    return x


def with_units(a, b, widest):
    """As features in metres and in millimetres, with weights that make up for them."""
    units = powers_of_ten(widest, DEPTH, 4)
    return a * units, b / units[:, None]


OPERANDS = {
    "normal": lambda a, b: (a, b),
    "lines_of_any_size": lambda a, b: (a * powers_of_ten(15, ROWS, 1)[:, None], b * powers_of_ten(15, COLUMNS, 2)),
    "squares_underflow": lambda a, b: (a * 1e-25, b * 1e-3),
    "squares_overflow": lambda a, b: (a * 1e25, b * 1e-20),
    "large_means": lambda a, b: (a + 30, b),
    "both_positive": lambda a, b: (np.abs(a), np.abs(b)),
    "outliers": lambda a, b: (with_outliers(a), with_outliers(b)),
    "neighbouring_peaks_in_rows": lambda a, b: (with_peaks(a, 5, True), with_peaks(b.T, 6, False).T),
    "neighbouring_peaks_in_columns": lambda a, b: (with_peaks(a, 5, False), with_peaks(b.T, 6, True).T),
    **{f"units_within_{widest}": lambda a, b, w=widest: with_units(a, b, w) for widest in (0.5, 1, 1.5, 2, 6)},
}


def errors(products, a, b):
    """Each as a share of the sum of its terms' magnitudes, which is what bounds a plain sum's."""
    a, b = a.astype("f4").astype("f8"), b.astype("f4").astype("f8")
    return np.abs(products - a @ b) / (np.abs(a) @ np.abs(b))


@pytest.mark.parametrize("name", OPERANDS)
def test_the_error_is_near_a_plain_sums(multiply, cpu, name):
    a, b = OPERANDS[name](*draw())
    paired, plain = (errors(multiply(a, b, target), a, b) for target in (cpu, PLAIN))
    factor = 1.3 if name in ("normal", "lines_of_any_size", "large_means", "both_positive") else 8
    assert paired.max() <= factor * plain.max()
    assert paired.mean() <= factor * plain.mean()


def test_each_way_takes_pairs_and_trusts_them(multiply, cpu):
    """Each plain column repeats a paired one, which would have the same bits if it were summed again plainly."""
    a, b = draw()
    lanes, width = LANES[cpu], PANEL_WIDTHS[cpu]
    b[:, lanes:width] = np.tile(b[:, :lanes], width // lanes - 1)
    found = multiply(a, b)
    for first in range(0, width - lanes, lanes):
        assert np.mean(found[..., first : first + lanes] != found[..., width - lanes : width]) > 0.7
    assert np.array_equal(found, np.broadcast_to(found[0], found.shape))


def test_threads_change_no_bit(multiply):
    a, b = OPERANDS["outliers"](*draw())
    assert all(np.array_equal(multiply(a, b, threads=1), multiply(a, b, threads=threads)) for threads in (2, 7))


def test_sums_without_terms_are_exactly_zero(multiply):
    """Adam would turn the least noise in such a gradient into a step."""
    a, b = draw()
    a[::3, 1::3], a[7], b[:, 18] = 0, 0, 0
    b[:, ::5] *= (np.arange(DEPTH) % 3 == 1)[:, None]
    is_zero = np.abs(a) @ np.abs(b) == 0
    assert is_zero.sum() > 2000
    assert np.array_equal(multiply(a, b) == 0, np.broadcast_to(is_zero, (8, ROWS, COLUMNS)))


def test_small_integers_stay_exact(multiply):
    generator = np.random.default_rng(0)
    a, b = generator.integers(-9, 10, (ROWS, DEPTH)), generator.integers(0, 17, (DEPTH, COLUMNS))
    assert np.all(multiply(a, b) == a @ b)


@pytest.mark.parametrize("odd", [np.nan, np.inf, -3e38, 1e7])
def test_an_odd_element_reaches_only_its_own_line(multiply, cpu, odd):
    a, b = draw()
    b[40, ::2] = 0
    clean = multiply(a, b)
    a[11, 40] = b[300, 3] = odd
    found = multiply(a, b)
    others = np.ix_(range(len(found)), np.arange(ROWS) != 11, np.arange(COLUMNS) >= LANES[cpu])
    assert np.array_equal(found[others], clean[others])
    with np.errstate(all="ignore"):
        expected = (a.astype("f8")[:, :, None] * b).sum(1).astype("f4")
        typical = np.outer(np.linalg.norm(a.astype("f8"), axis=1), np.linalg.norm(b.astype("f8"), axis=0)) / DEPTH**0.5
        is_right = (found == expected) | (np.abs(found - expected) <= 3e-6 * np.minimum(typical, 1e38))
    assert np.all(is_right | (np.isnan(found) & np.isnan(expected)))


def test_a_huge_element_that_meets_a_zero_costs_the_rest_no_digits(multiply):
    a, b = draw()
    a[:, 40], b[40] = powers_of_ten(17, ROWS, 0) * 1e21, 0
    assert errors(multiply(a, b), a, b).max() < 2e-7


@pytest.mark.parametrize(
    ("target", "products", "additions", "loads"),
    [
        ("znver3", 12, 8, 16),
        ("znver5", 16, 16, 24),
    ],  # of a row and of the panel in 8 steps, for 16 and 24 plain products
)
def test_the_loop_keeps_everything_in_registers(dlc, target, products, additions, loads):
    name = rf"^paired_tiles(\d)x{PANEL_WIDTHS[target]}(?:\.streaming)?:"
    model = "input x: f32[batch, 5, 8]\nsmall, large = LSTM(8, 256), LSTM(256, 1024)\noutput y = large(small(x)[0])[0]"
    tiles = re.findall(rf"{name}(.*?)\.Lfunc_end", dlc.dump(model, "asm", "--cpu", target), re.MULTILINE | re.DOTALL)
    assert len(tiles) == 6
    for rows, tile in tiles:
        loop = max(re.split(r"^\.LBB\w+:", tile, flags=re.MULTILINE), key=lambda block: block.count("vfmadd231ps"))
        instructions = re.findall(r"^\s*(v\w+)", loop, re.MULTILINE)
        assert instructions.count("vfmadd231ps") == int(rows) * products
        assert len(instructions) == int(rows) * (products + additions + 8) + loads


@pytest.mark.parametrize("options", [PLAIN, "x86-64-v3", "x86-64-v4", "znver3 -O0", "znver5 -O0"])
def test_other_targets_take_no_pairs(dlc, options):
    assert "paired_tiles" not in dlc.dump(MODEL, "llvm", "--cpu", *options.split())
