"""Each op gives the same on the GPU as on the CPU at zeros, infinities, NaN and the ends of each type's range."""

import itertools

import numpy as np
import pytest
from helpers import write_safetensors

from gpu.rig import Rig

SIZES = [0.0, 1e-40, 0.1, 0.5, 1, 2.5, 3, 88.8, 105, 3e9, 3e38, np.inf]
FLOATS = [*SIZES, *(-size for size in SIZES), np.nan]
INTEGERS = [0, 1, -1, 2, -7, 255, 256, 2**31 - 1, -(2**31)]
TRANSCENDENTALS = ["exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tanh", "erf", "sigmoid"]
UNARY = [*TRANSCENDENTALS, "relu", "floor", "ceil", "round", "i32", "bool"]
OF_BOTH_TYPES = [
    *(f"{{0}} {sign} {{1}}" for sign in ["+", "-", "*", "/", "//", "%", "==", "!=", "<", "<="]),
    *["-{0}", "abs({0})", "sign({0})", "maximum({0}, {1})", "minimum({0}, {1})"],
    *(
        f"{name}(stack([{{0}}, {{1}}], 1), 1)"
        for name in ["sum", "max", "min", "argmax", "argmin", "cumsum", "argsort"]
    ),
]
EXPRESSIONS = [
    *(f"{name}(x)" for name in UNARY),
    *(form.format(*names) for form in OF_BOTH_TYPES for names in ["xy", "ij"]),
    *["x ** y", "softmax(stack([x, y], 1), 1)", "log_softmax(stack([x, y], 1), 1)", "f32(i)", "bool(i)"],
    "x * 0 + full([], -1.0) // full([], inf)",  # which the compiler works out
]
MODEL = "input x: f32[batch]\ninput y: f32[batch]\ninput i: i32[batch]\ninput j: i32[batch]\n" + "".join(
    f"output y{number} = {expression}\n" for number, expression in enumerate(EXPRESSIONS)
)


def predict_on_both(rig, folder):
    write_safetensors(folder / "last.safetensors", {})
    return [rig.predict(device, folder, "--batch-size", 4096) for device in ("cpu", "cuda")]


@pytest.mark.unsanitized
def test_edge_values(dlc, build, tmp_path):
    x, y = np.array(list(itertools.product(FLOATS, FLOATS)), "f4").T
    i, j = (np.resize(column, len(x)) for column in np.array(list(itertools.product(INTEGERS, INTEGERS)), "i4").T)
    on_cpu, on_gpu = predict_on_both(Rig(dlc, build, tmp_path, MODEL, {"x": x, "y": y, "i": i, "j": j}), tmp_path)
    for number, expression in enumerate(EXPRESSIONS):
        expected, found = on_cpu[f"y{number}"], on_gpu[f"y{number}"]
        tolerance = 1e-6 if expected.dtype.kind == "f" else 0
        is_same = np.isclose(found, expected, rtol=tolerance, atol=np.finfo("f4").tiny, equal_nan=True)
        is_same &= (np.signbit(found) == np.signbit(expected)) | np.isnan(expected)
        wrong = ~is_same.reshape(len(x), -1).all(1)
        assert not wrong.any(), (expression, x[wrong], y[wrong], found[wrong], expected[wrong])
    by_infinity = (x == -1) & (y == np.inf)
    assert on_gpu[f"y{EXPRESSIONS.index('x // y')}"][by_infinity] == -1
    assert on_gpu[f"y{len(EXPRESSIONS) - 1}"][by_infinity] == -1


@pytest.mark.unsanitized
def test_quick_transcendentals(dlc, build, tmp_path):
    model = "input x: f32[batch]\n" + "".join(f"output of_{f} = {f}(x)\n" for f in ["exp", "sigmoid", "tanh", "erf"])
    sizes = np.geomspace(1e-30, 1e30, 1000), np.geomspace(0.01, 100, 1000)
    x = np.concatenate([FLOATS, *sizes, *np.negative(sizes)]).astype("f4")
    assert "quick_tanh(v" in dlc.dump(model, "cuda", "--precision", "bf16", cuda=True)
    on_cpu, on_gpu = predict_on_both(Rig(dlc, build, tmp_path, model, {"x": x}, "--precision", "bf16"), tmp_path)
    for name, expected in on_cpu.items():
        np.testing.assert_allclose(on_gpu[name], expected, rtol=1e-5, atol=np.finfo("f4").tiny, err_msg=name)
