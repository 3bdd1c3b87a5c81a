"""Large loops are shared among the threads, whatever their sizes' divisors and whatever they could fuse with."""

import math
import re

import numpy as np
import pytest
from helpers import run, write_npz

LARGE = 100_000  # points
ENOUGH = 16  # parallel ones


def serial_kernels(dump, batch=32):
    """The text of each kernel that loops over many points, but has few parallel ones."""

    def points(loops):
        extents = re.findall(r"i\d+ < ([\w*]+)", loops)
        return math.prod(batch if size == "batch" else int(size) for extent in extents for size in extent.split("*"))

    found = []
    for kernel in re.split(r"^(?=launch )", dump, flags=re.MULTILINE):
        parallel = points("".join(re.findall(r"^ *parallel .*", kernel, re.MULTILINE)))
        inner = max(map(points, re.findall(r"^ *(?:for|in order) .*", kernel, re.MULTILINE)), default=1)
        if parallel < ENOUGH and parallel * inner >= LARGE:
            found.append(kernel)
    return found


SHAPES = [
    (50257, 384),
    (50304, 384),
    (2 * 50021, 7),
    (7, 2 * 50021),
    (1000003, 1),
    (2, 1000003),
    (1009, 1013),
    (131, 100003),
]
SETTINGS = [
    "optimizer = adamw(3e-4)\nclip_norm = 1",
    "optimizer = sgd(0.1, momentum = 0.9)\nclip_norm = 1\nema = 0.99",
    "optimizer = rmsprop(0.1, centered = true)\nclip_value = 1\nclip_norm = 1",
    "optimizer = adagrad(0.1)\nema = 0.9",
]


@pytest.mark.parametrize("settings", SETTINGS, ids=lambda text: text.split()[2].split("(")[0])
@pytest.mark.parametrize(("outputs", "inputs"), SHAPES)
def test_a_step(dlc, outputs, inputs, settings):
    model = f"""input x: f32[batch, {inputs}]
input label: i32[batch]
head = Linear({inputs}, {outputs})
loss = cross_entropy(head(x), label) + sum(head.weight ** 2)
train {{
{settings}
}}
"""
    assert serial_kernels(dlc.dump(model, "kernels")) == []


@pytest.mark.parametrize("length", [1000003, 2 * 500009, 1009 * 1013, 2**20])
@pytest.mark.parametrize("batch_size", [1, 3])
def test_reductions_of_few_rows(dlc, length, batch_size):
    model = f"""input x: f32[batch, {length}]
output shares = softmax(x, 1)
output normed = layer_norm(x, [{length}])
output flat = x / max(x.flatten()) + logsumexp(x)
train {{ batch_size = {batch_size} }}
"""
    assert serial_kernels(dlc.dump(model, "kernels"), batch_size) == []


@pytest.mark.parametrize(
    "y", ["exp(sin(x)) / sum(exp(sin(x)))", "where(arange(batch) == argmax(x), 0, tanh(x))", "cumsum(erf(x), 0)"]
)
def test_other_work_stays_out_of_a_loop_that_cannot_be_split(dlc, y):
    rows = 1000003
    dump = dlc.dump(f"input x: f32[batch]\noutput y = {y}\ntrain {{ batch_size = {rows} }}", "kernels")
    (serial,) = serial_kernels(dump, rows)
    assert re.match(r"launch \d+: kernel \d+, (sum|argmax|cumsum) ", serial)


def test_a_remainder_stores_nothing_more(dlc):
    def packed(length):
        model = f"input x: f32[batch, {length}]\noutput y = logsumexp(x, 1)\ntrain {{ batch_size = 1 }}"
        return max(map(int, re.findall(r"packed into (\d+)", dlc.dump(model, "memory"))))

    assert packed(1000003) < 2 * packed(2**20) < 1000003


def test_a_remainder_counts(dlc, tmp_path):
    model = """input x: f32[batch, 50021, 3]
n = i32(x)
output extremes = stack([max(x, [1, 2]), min(x, [1, 2])], 1)
output counts = sum(n, 1)
output found = any(n > 500, [1, 2])
train { batch_size = 2 }
"""
    assert "slice" in dlc.dump(model, "sums")
    x = np.random.default_rng(0).integers(-100, 100, (2, 50021, 3)).astype("f4")
    x[0, -1, -1], x[1, -2, 0] = 1000, -1000
    run(dlc.compile(model), "predict", "--data", write_npz(tmp_path / "x.npz", x=x), "--out", tmp_path / "y.npz")
    with np.load(tmp_path / "y.npz") as found:
        assert found["extremes"].tolist() == [[1000, -100], [99, -1000]]
        assert found["counts"].tolist() == x.sum(1).tolist()
        assert found["found"].tolist() == [True, False]
