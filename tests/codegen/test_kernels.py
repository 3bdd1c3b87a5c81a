"""What fusion, layout and memory planning achieve, counted in the dumps."""

import re

import pytest
from helpers import EXAMPLES

PACKING = r"packed into (\d+) bytes; at most (\d+)"


def phase(dump, name):
    return dump.split(f"== {name} ==\n")[1].split("\n== ")[0]


def launches(dlc, model, name, *flags):
    """Each launch's lines in the schedule."""
    return re.split(r"^(?=launch )", phase(dlc.dump(model, "schedule", *flags), name), flags=re.MULTILINE)[1:]


def memory(dlc, model, name, *flags):
    """The packed bytes, and the most that are live."""
    packed, live = re.findall(PACKING, phase(dlc.dump(model, "memory", *flags), name))[0]
    return int(packed), int(live)


def forward(body, row="40"):
    return f"input x: f32[batch, {row}]\n{body}\n"


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("output y = softmax(x, -1)", 1),
        ("norm = LayerNorm(40)\noutput y = gelu(norm(x)) + x", 1),
        ("fc = Linear(40, 40)\noutput y = x + relu(fc(x))", 1),
        ("a, b = Linear(40, 50), Linear(50, 7)\noutput y = softmax(b(tanh(a(x))), -1)", 3),
        ("output y = x.reshape([batch, 5, 8]).T.flatten(1)[:, 1::3].flip([1]) * 2", 1),
        ("output y = max(x, 1)\noutput z = sum(x * x, 1)", 1),
    ],
)
def test_kernel_counts(dlc, body, count):
    assert len(launches(dlc, forward(body), "predict")) == count


def test_nothing_fuses_without_optimisation(dlc):
    assert len(launches(dlc, forward("output y = softmax(x, -1)"), "predict", "-O0")) >= 5


def test_a_refusal_says_why(dlc):
    dump = dlc.dump(forward("fc = Linear(40, 9)\noutput y = sum(fc(x), 1)"), "kernels")
    assert "not fused with what it reads: an epilogue cannot reduce" in dump


def test_a_weight_is_updated_by_the_contraction_that_gives_its_gradient(dlc):
    step = launches(dlc, EXAMPLES / "mlp/model.dl", "train")
    for name in ("fc1", "fc2", "head"):
        (update,) = [text for text in step if re.search(rf"writes +b\d+ +{name}\.weight:", text)]
        assert "contract" in update.splitlines()[0]
        assert f"optimizer.exp_avg_sq.{name}.weight" in update
    assert len(step) <= 28


@pytest.mark.parametrize("optimizer", ["adam(0.1)", "adamw(0.1)", "sgd(0.1, momentum = 0.9)"])
def test_a_clipped_update_is_one_pass_over_each_weight_however_many_they_are(dlc, optimizer):
    body = "layers = [Linear(40, 40) for _ in range(150)]\nfor fc in layers { x = tanh(fc(x)) }\nloss = mean(x)\n"
    step = launches(dlc, forward(f"{body}train {{\n  optimizer = {optimizer}\n  clip_norm = 1\n}}"), "train")
    updates = [text for text in step if re.search(r"writes +b\d+ +layers\.\d+\.weight:", text)]
    assert len(updates) == 150
    assert sum(bool(re.search(r"optimizer\.\w+\.layers\.\d+\.weight:", text)) for text in step) == 150
    assert all(re.search(r"reads +b\d+ +contract:", text) for text in updates)


def test_the_mlp_keeps_little_but_its_activations(dlc):
    rows, floats = 128, 784 + 2 * 512  # the scaled image and two hidden layers
    packed, _ = memory(dlc, EXAMPLES / "mlp/model.dl", "train")
    assert 4 * rows * floats <= packed <= 4 * rows * (floats + 512) + 16384  # and one layer's gradient


def test_a_chain_of_row_kernels_works_in_place(dlc):
    chain = "for _ in range(6) { x = softmax(softmax(x, 1), 2) }\noutput y = sum(x, [1, 2])"
    one_tensor = 32 * 40 * 50 * 4
    assert memory(dlc, forward(chain, "40, 50"), "predict")[0] < 1.1 * one_tensor
    assert memory(dlc, forward(chain, "40, 50"), "predict", "-O0")[0] >= 2 * one_tensor


def test_a_convolutions_input_is_computed_into_its_padding(dlc):
    body = "a, b = Conv2d(8, 8, 1), Conv2d(8, 8, 5, padding = 2)\noutput y = b(relu(a(x)))"
    layout = phase(dlc.dump(forward(body, "8, 9, 9"), "layout"), "predict")
    assert re.search(r"= relu, axes in the order 0 2 3 1, inside", layout)


def test_time_steps_share_their_kernels(dlc):
    def distinct_kernels(steps):
        model = forward("rnn = LSTM(8, 16)\nstates, _ = rnn(x)\nloss = mean(states[:, -1])", f"{steps}, 8")
        return len(set(re.findall(r"kernel (\d+)", "".join(launches(dlc, model, "train")))))

    assert distinct_kernels(60) <= distinct_kernels(6) + 3


@pytest.mark.parametrize("optimizer", ["adam(0.1)", "adam(0.1, lazy = true)", "sgd(0.1)"])
def test_a_tables_gradient_is_never_table_sized(dlc, optimizer):
    model = f"""input ids: i32[batch, 6]
table = Embedding(50000, 64)
loss = mean(tanh(table(ids)) * table(ids + 1))
train {{
  optimizer = {optimizer}
  clip_value = 1
}}
"""
    assert memory(dlc, model, "train")[0] < 50000 * 64 * 4 / 10


@pytest.mark.unsanitized
@pytest.mark.parametrize("name", ["mlp", "cnn", "dkn", "ade", "matcher", "ssd", "pixel_link"])
def test_packing_is_within_five_percent_of_what_is_live(dlc, name):
    figures = re.findall(PACKING, dlc.dump(EXAMPLES / name / "model.dl", "memory"))
    assert len(figures) >= 4
    for packed, live in figures:
        assert int(live) <= int(packed) <= 1.05 * int(live)
