"""What the passes over graphs make, read from their dumps, and their values at the edges."""

import re

import numpy as np
import pytest

from graph.dumps import graph_of, types_of
from graph.oracle import Oracle


@pytest.mark.parametrize(
    ("expression", "ops"),
    [
        ("(x * 1 + 0) / 1 - zeros([6])", ""),
        ("x + exp(ones([batch, 6]) * 2)", "add"),
        ("x * 0", "mul"),
        ("x / 4 + x / 3", "mul div add"),
        ("x ** 2", "mul"),
        ("x.reshape([batch, 2, 3]).transpose(1, 2).transpose(1, 2).flatten(1)", ""),
        ("x[:, 1:][:, ::2]", "slice"),
        ("cat([exp(x), sin(x)], 1)[:, 6:]", "sin"),
        ("exp(x[:, none].expand([batch, 9, 6]))", "reshape exp broadcast"),
        ("sum(x[:, none].expand([batch, 9, 6]), 1, keepdim = true)", "reshape mul"),
    ],
)
def test_simplify(dlc, expression, ops):
    nodes = graph_of(dlc, f"input x: f32[batch, 6]\noutput y = {expression}", "simplify", "predict")
    assert sorted(node.op for node in nodes if node.op not in ("input", "constant")) == sorted(ops.split())


def test_simplify_keeps_nan_and_infinity(dlc, build):
    forms = ["x * 0", "x - x", "x / x", "0 / x", "x ** 0", "x ** -1", "x ** -2", "x ** 3", "x * -1 + 0", "f32(x == x)"]
    text = f"input x: f32[batch]\noutput y = stack([{', '.join(forms)}], 1)"
    results = []
    for passes in ([], ["simplify"]):
        oracle = Oracle(build, dlc.source(text), passes)
        results.append(oracle.run("predict", {"x": np.array([np.nan, np.inf, -np.inf, 0, -2])}))
        oracle.finish()
    np.testing.assert_array_equal(results[1]["output", "y"], results[0]["output", "y"])


@pytest.mark.parametrize("passes", [["differentiate"], ["simplify", "differentiate", "decompose"]])
def test_gradients_at_kinks_and_ties(dlc, build, passes):
    """The values are PyTorch's."""
    gradients = {
        "relu(@)": [0, 0, 1, 1],
        "abs(@)": [-1, 0, 1, 1],
        "maximum(@, zeros([4]))": [0, 0.5, 1, 1],
        "minimum(2 * ones([4]), @)": [1, 1, 0.5, 0.5],
        "max(@)": [0, 0, 0.5, 0.5],
        "max_pool2d(@.reshape([1, 1, 2, 2]), 2)": [0, 0, 1, 0],
        "@ ** 0 + @ ** 2": [-2, 0, 4, 4],
        "abs(@) ** tensor([0.0, 0.0, 1.0, 0.0])": [0, 0, 1, 0],
        "tensor([1.0, 0.0, 0.0, 1.0]) ** @": [0, 0, 0, 0],
        "@ * detach(@) + floor(@)": [-1, 0, 2, 2],
    }
    text = "input x: f32[batch]\n" + "".join(f"param w{i}: f32[4] = 0\n" for i in range(len(gradients)))
    text += "loss = mean(x)" + "".join(f" + sum({form.replace('@', f'w{i}')})" for i, form in enumerate(gradients))
    oracle = Oracle(build, dlc.source(text + "\ntrain { optimizer = sgd(1) }"), passes)
    start = np.array([-1, 0, 2, 2])
    oracle.set_states({f"w{i}": start for i in range(len(gradients))})
    after = oracle.run("train", {"x": np.zeros(1)})
    oracle.finish()
    assert {form: (start - after["state", f"w{i}"]).tolist() for i, form in enumerate(gradients)} == gradients


def test_time_steps_share_one_concat_and_one_product(dlc):
    text = """
    input x: f32[batch, 7, 5]
    param scale: f32[5] = 1
    param w: f32[5, 5] = 0
    steps = x * scale
    h = steps[:, 0]
    for t in range(1, 6) { h = tanh(h @ w + steps[:, t]) }
    loss = sum(h)
    """
    nodes = graph_of(dlc, text, "gradient", "train")
    assert not types_of(nodes, "pad")
    assert sorted(types_of(nodes, "concat")) == ["f32[5*batch, 5]", "f32[5*batch, 5]", "f32[batch, 7, 5]"]
    assert types_of(nodes, "contract").count("f32[1, 5, 5]") == 1
    assert not types_of(nodes, "permute")
    assert {node.origin for node in nodes if node.op == "contract"} == {"model.dl:7", "model.dl:7 backward"}


def test_a_recurrence_joins_its_steps_once_for_weight_and_input(dlc, build):
    text = """
    input x: f32[batch, 4, 3]
    param scale: f32[4, 3] = 0
    param w: f32[3, 3] = 0
    steps, h = x * scale, x[:, 0]
    for t in range(4) { h = tanh(h @ w + steps[:, t]) }
    loss = sum(h)
    train { optimizer = sgd(1) }
    """
    assert types_of(graph_of(dlc, text, "gradient", "train"), "concat") == ["f32[4*batch, 3]"] * 2
    generator = np.random.default_rng(0)
    x, scale, w = (generator.normal(size=shape) for shape in [(2, 4, 3), (4, 3), (3, 3)])

    def loss(scale):
        h = x[:, 0]
        for t in range(4):
            h = np.tanh(h @ w + (x * scale)[:, t])
        return h.sum()

    oracle = Oracle(build, dlc.source(text), ["simplify", "differentiate"], double=True)
    oracle.set_states({"scale": scale, "w": w})
    after = oracle.run("train", {"x": x})
    oracle.finish()
    slopes = [(loss(scale + step) - loss(scale - step)) / 2e-6 for step in 1e-6 * np.eye(12).reshape(12, 4, 3)]
    np.testing.assert_allclose(scale.ravel() - after["state", "scale"], slopes, atol=1e-7)


def test_interleaved_slices_are_stacked(dlc):
    text = "input x: f32[batch, 8]\nparam w: f32[8] = 1\ny = x * w\nloss = sum(y[:, 0::2] * y[:, 1::2])"
    nodes = graph_of(dlc, text, "gradient", "train")
    assert (types_of(nodes, "concat"), types_of(nodes, "pad")) == (["f32[batch, 4, 2]"], [])


def test_only_wanted_gradients_are_computed(dlc):
    text = """
    input x: f32[batch, 8]
    first, second = Linear(8, 6), Linear(6, 4)
    loss = sum(tanh(second(tanh(first(x)))))
    train { freeze = [first] }
    """
    nodes = graph_of(dlc, text, "gradient", "train")
    assert [node.type for node in nodes if node.op == "contract" and "backward" in node.origin] == ["f32[1, 6, 4]"]


@pytest.mark.parametrize(("rows", "scatters"), [(1000, ["f32[5*batch, 4]", "i32[1000]"]), (10, ["f32[10, 4]"])])
def test_lookups_share_one_scatter_that_is_never_large(dlc, rows, scatters):
    text = f"""
    input a: i32[batch, 3]
    input b: i32[batch, 2]
    param table: f32[{rows}, 4] = 0
    loss = sum(sin(table[a])) + sum(cos(table[b]))
    """
    assert sorted(types_of(graph_of(dlc, text, "decompose", "train"), "scatter")) == scatters


def test_validation_reads_the_corrected_average(dlc, build):
    text = """
    input x: f32[batch]
    param w: f32[] = 0
    loss = mean(x * w)
    metric seen = w
    train {
      optimizer = sgd(1)
      ema = 0.75
    }
    """
    oracle = Oracle(build, dlc.source(text), ["exact_scalars", "split_metrics", "average_weights", "differentiate"])
    rows = {"x": -np.ones(2)}
    for step in range(2):
        oracle.run("train", rows, step)
    oracle.run("validate", rows, step=2)
    metrics = oracle.run("metrics")
    oracle.finish()
    average = (0.75 * 0.25 * 1 + 0.25 * 2) / (1 - 0.75**2)
    assert [-metrics["loss", "loss"][0], metrics["metric", "seen"][0]] == pytest.approx([average] * 2, rel=1e-6)


def test_graphviz_has_every_node_and_quotes_file_names(dlc, tmp_path):
    source = tmp_path / 'a"b\\N.dl'
    source.write_text("input x: f32[batch, 3]\nhidden = tanh(x)\noutput y = hidden * x")
    graph = re.search(r'digraph "predict" \{\n(.*?)\n\}', dlc.dump(source, "dot"), re.S)
    assert graph
    statement = r'  (\w+ -> \w+|\w+ \[(\w+=\w+(, )?)+(label="([^"\\]|\\.)*")?\]);'
    assert all(re.fullmatch(statement, line) for line in graph[1].splitlines())
    assert sorted(re.findall(r"(\w+) -> (\w+)", graph[1])) == [("n0", "n1"), ("n0", "n2"), ("n1", "n2"), ("n2", "r0")]
    assert r'%1.hidden = tanh\nf32[batch, 3]\na\"b\\N.dl:2"' in graph[1]
