"""What a mask leaves out contributes nothing to a gradient, whatever its derivative."""

import numpy as np
import pytest
from helpers import read_safetensors, run, write_npz

# Each is given one row that it can take and one that it cannot. `v` is x + w.
RISKS = {
    "sqrt(v)": -1,
    "sqrt(v * v)": 0,
    "log(v)": 0,
    "log1p(v)": -1,
    "1 / v": 0,
    "v / (v + 1)": -1,
    "v ** 0.3": -1,
    "v ** v": -1,
    "exp(v) * v": 1e30,
    "expm1(v)": np.inf,
    "sin(v) + cos(v) + erf(v)": np.inf,
    "tanh(v) + sigmoid(v) + gelu(v)": np.nan,
    "x % v": 0,
    "softmax(v, 1)": np.inf,
    "log_softmax(v, 1)": np.nan,
    "layer_norm(v, [2]) * x": np.inf,
    'smooth_l1_loss(v, log(x), reduction = "none")': 0,
    "x @ stack([w, w + 1])": np.nan,
    "tanh(log(x) @ stack([w, w + 1])) @ stack([w + 2, w])": -1,
    "conv1d(x[:, none], w[none, none, :1])[:, 0]": np.inf,
}


def program():
    lines = ["input valid: bool[batch]", "loss = 0"]
    for i, risk in enumerate(RISKS):
        lines += [f"input x{i}: f32[batch, 2]", f"param w{i}: f32[2] = 0", f"x, w = x{i}, w{i}", "v = x + w"]
        lines += [f"loss += sum(where(valid[:, none], {risk}, 0))"]
    return "\n".join([*lines, "train { optimizer = sgd(1) }"])


@pytest.mark.parametrize("flags", [[], ["-O0"]])
def test_a_masked_row_is_as_good_as_absent(dlc, tmp_path, flags):
    model = dlc.compile(program(), *flags)
    weights = []
    for rows in 1, 2:
        columns = {f"x{i}": np.float32([[0.5, 2], [bad, bad]])[:rows] for i, bad in enumerate(RISKS.values())}
        data = write_npz(tmp_path / "d.npz", valid=np.array([True, False])[:rows], **columns)
        run(model, "--data", data, "--out", tmp_path / str(rows))
        weights.append(read_safetensors(tmp_path / str(rows) / "last.safetensors"))
    for i, risk in enumerate(RISKS):
        assert weights[1][f"w{i}"] == pytest.approx(weights[0][f"w{i}"], rel=1e-6, abs=1e-7), risk
    assert weights[1]["w0"] == pytest.approx([-0.5 / 0.5**0.5, -0.5 / 2**0.5])


def test_an_absent_class_may_have_any_weight(dlc, tmp_path):
    model = dlc.compile(
        "input y: i32[batch]\nparam p: f32[3] = 0\n"
        "loss = cross_entropy(expand(p, [batch, 3]), y, weight = 1 / tensor([1, 3, 0]))\ntrain { optimizer = sgd(1) }"
    )
    run(model, "--data", write_npz(tmp_path / "d.npz", y=np.int32([0, 1])), "--out", tmp_path / "run")
    assert read_safetensors(tmp_path / "run/last.safetensors")["p"] == pytest.approx(np.array([0.75, 0.25, 0]) - 1 / 3)


def test_only_masked_products_pay_for_it(dlc):
    text = "input x: f32[batch, 4]\ninput y: i32[batch]\nfc = Linear(4, 3)\nloss = "
    checks = [
        dlc.dump(text + loss, "gradient").count(" = abs ")
        for loss in ("cross_entropy(fc(x), y)", "sum(where(y[:, none] > 0, fc(x), 0))")
    ]
    assert checks == [2, 3]  # one for each weight's gradient, and then one for x


@pytest.mark.parametrize("blocked", ["detach(w)", "round(w)", "floor(w)", "ceil(w)", "sign(w)", "w // 2"])
def test_a_weight_that_no_gradient_reaches_is_reported(dlc, blocked):
    text = f"input x: f32[batch]\nparam w: f32[] = 1\nloss = sum(x * ({blocked}))"
    assert "the loss reaches no trained weight" in dlc.check(text, status=1)
    assert "the loss does not reach `w`" in dlc.check(f"param b: f32[] = 0\n{text} + b")
