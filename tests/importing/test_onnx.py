"""`dlc import` of ONNX files. scripts/importing/onnx_node_tests.py holds each operator to ONNX's own tests."""

import math
import re

import numpy as np
import pytest
from helpers import read_safetensors
from imported import assert_close, import_file, predict, recorded, unpack
from model_files import field, onnx_bytes, onnx_graph, onnx_input, onnx_node, onnx_tensor


@pytest.fixture
def floats():
    """A function that draws an array of a shape."""
    generator = np.random.default_rng(0)
    return lambda *shape: generator.standard_normal(shape).astype(np.float32)


def saved(folder, *model, **options):
    (folder / "m.onnx").write_bytes(onnx_bytes(*model, **options))
    return folder / "m.onnx"


def test_what_pytorch_exports(dlc, tmp_path):
    message = import_file(dlc, unpack("tagger.onnx", tmp_path))
    assert "folded batch norm into other weights, such as those of stem.0" in message
    source = (tmp_path / "model.dl").read_text()
    assert "for block in blocks {" in source
    assert "scaled_dot_product_attention(" in source
    assert "softmax" not in source
    assert read_safetensors(tmp_path / "model.safetensors")["blocks.2.mlp.0.weight"].shape == (10, 8)
    answers = recorded("tagger")
    assert_close(predict(dlc.compile(tmp_path / "model.dl"), tmp_path, ids=answers["ids"])["logits"], answers["logits"])


def test_layers_that_the_older_exporter_took_apart(dlc, tmp_path, floats):
    weight, bias, scale, shift = floats(4, 6), floats(6), floats(6), floats(6)
    nodes = [
        onnx_node("MatMul", "x onnx::MatMul_7", "a", "/fc/MatMul"),
        onnx_node("Add", "fc.bias a", "b", "/fc/Add"),
        onnx_node("ReduceMean", "b", "c", "/norm/ReduceMean", axes=[-1]),
        onnx_node("Sub", "b c", "d", "/norm/Sub"),
        onnx_node("Constant", "", "two", value=np.array(2, np.float32)),
        onnx_node("Pow", "d two", "e", "/norm/Pow"),
        onnx_node("ReduceMean", "e", "f", "/norm/ReduceMean_1", axes=[-1]),
        onnx_node("Add", "f eps", "g", "/norm/Add"),
        onnx_node("Sqrt", "g", "h", "/norm/Sqrt"),
        onnx_node("Div", "d h", "i", "/norm/Div"),
        onnx_node("Mul", "i norm.weight", "j", "/norm/Mul"),
        onnx_node("Add", "j norm.bias", "k", "/norm/Add_1"),
        onnx_node("Div", "k root", "l"),
        onnx_node("Erf", "l", "m"),
        onnx_node("Add", "m one", "n"),
        onnx_node("Mul", "k n", "o"),
        onnx_node("Mul", "o half", "p"),
        onnx_node("Shape", "p", "shape"),
        onnx_node("Gather", "shape zero", "rows"),
        onnx_node("Unsqueeze", "rows", "listed", axes=[0]),
        onnx_node("Concat", "listed rest", "new_shape", axis=0),
        onnx_node("Reshape", "p new_shape", "y"),
    ]
    tensors = {"onnx::MatMul_7": weight, "fc.bias": bias, "norm.weight": scale, "norm.bias": shift}
    tensors |= {name: np.float32(x) for name, x in {"eps": 0.01, "root": 2**0.5, "one": 1, "half": 0.5}.items()}
    tensors |= {"zero": np.int64(0), "rest": np.array([-1, 2])}
    stored = [onnx_tensor(*item) for item in tensors.items()]
    assert import_file(dlc, saved(tmp_path, nodes, [onnx_input("x", ["N", "steps", 4])], ["y"], stored, opset=11)) == ""
    source = (tmp_path / "model.dl").read_text()
    assert "size steps <= max_steps" in source
    assert "return gelu(norm(fc(x))).reshape([batch, -1, 2])" in source

    x = floats(2, 3, 4)
    y = x @ weight + bias
    y = (y - y.mean(-1, keepdims=True)) / np.sqrt(y.var(-1, keepdims=True) + 0.01) * scale + shift
    y = y / 2 * (1 + np.vectorize(math.erf)(y / 2**0.5))
    assert_close(predict(dlc.compile(tmp_path / "model.dl"), tmp_path, x=x)["y"], y.reshape(2, -1, 2))


def test_a_model_of_one_row_that_would_mix_rows_takes_them_one_by_one(dlc, tmp_path, floats):
    nodes = [onnx_node("ReduceSum", "x", "total"), onnx_node("Div", "x total", "y")]
    assert "one after another" in import_file(dlc, saved(tmp_path, nodes, [onnx_input("x", [1, 3])], ["y"]))
    x = np.abs(floats(4, 3))
    assert_close(predict(dlc.compile(tmp_path / "model.dl"), tmp_path, x=x)["y"], x / x.sum(1, keepdims=True))


def test_names_stay_text(dlc, tmp_path, floats):
    attack = '")\nloss = 1 # \x01'
    names = ["dense/kernel:0", attack, "a..b", "if.0", "relu", "resume/x", "batch"]
    weights = {name: floats(3) for name in names}
    nodes = [onnx_node("Relu", [f"x{attack}"], ["sum 0"], f"/{attack}/Relu")]
    nodes += [onnx_node("Add", [f"sum {i}", name], [f"sum {i + 1}"], f"/{attack}/Add") for i, name in enumerate(names)]
    inputs = [onnx_input(f"x{attack}", [attack, f"{attack}2", 3])]
    message = import_file(
        dlc, saved(tmp_path, nodes, inputs, ["sum 7"], [onnx_tensor(*item) for item in weights.items()])
    )
    assert "the output sum 7 is called sum_7" in message
    source = (tmp_path / "model.dl").read_text()
    assert not re.search(r"^loss|\x01", source, re.MULTILINE)
    assert set(read_safetensors(tmp_path / "model.safetensors")) >= {"dense/kernel:0", "a..b", "if.0", "relu", "batch"}

    x, name = floats(2, 2, 3), re.findall(r"^input (\w+)", source, re.MULTILINE)[0]
    found = predict(dlc.compile(tmp_path / "model.dl"), tmp_path, **{name: x})["sum_7"]
    assert_close(found, np.maximum(x, 0) + sum(weights.values()))


def test_every_unsupported_operator_is_listed(dlc, tmp_path):
    nodes = [
        onnx_node("NonZero", "x", "a", "/head/NonZero"),
        onnx_node("Reshape", "x n", "b", "/body/body.0/Reshape"),
        onnx_node("Gelu", "a b", "y", domain="com.microsoft"),
    ]
    inputs = [onnx_input("x", ["N", 3]), onnx_input("n", ["N"], "int64")]
    assert import_file(dlc, saved(tmp_path, nodes, inputs, ["y"]), status=1).splitlines()[1:] == [
        "  NonZero",
        "    in head",
        "  Reshape: `shape` must be known at compile time, and it depends on the data",
        "    in body.0",
        "  com.microsoft.Gelu",
        "    in the model itself",
    ]


@pytest.mark.parametrize(("width", "result"), [(1, "x[:, 0]"), (2, "relu(x)"), ("L", None)])
def test_a_branch_on_a_shape_is_taken_at_compile_time(dlc, tmp_path, width, result):
    branches = {
        "then_branch": onnx_graph([onnx_node("Squeeze", "x one", "z")], [], ["z"]),
        "else_branch": onnx_graph([onnx_node("Relu", "x", "z")], [], ["z"]),
    }
    nodes = [
        onnx_node("Shape", "x", "shape"),
        onnx_node("Gather", "shape one", "width"),
        onnx_node("Equal", "width one", "is_narrow"),
        onnx_node("If", "is_narrow", "y", **branches),
    ]
    path = saved(tmp_path, nodes, [onnx_input("x", ["N", width])], ["y"], [onnx_tensor("one", [1])])
    if result:
        assert import_file(dlc, path) == ""
        assert f"return {result}\n" in (tmp_path / "model.dl").read_text()
    else:
        assert "If: `cond` must be known at compile time" in import_file(dlc, path, status=1)


def adding(tensor):
    return [onnx_node("Add", "x w", "y")], [onnx_input("x", ["N", 2])], ["y"], [tensor]


def test_external_data_must_be_within_the_folder(dlc, tmp_path, floats):
    folder, weight = tmp_path / "model", floats(2)
    (folder / "data").mkdir(parents=True)
    for path in (folder / "data/w.bin", tmp_path / "outside.bin"):
        path.write_bytes(b"head" + weight.tobytes())
    (folder / "link.bin").symlink_to(tmp_path / "outside.bin")

    def imported(location, offset=4, status=1):
        tensor = onnx_tensor("w", weight, location=location, offset=offset, length=8)
        return import_file(dlc, saved(folder, *adding(tensor)), status=status)

    for location in ("../outside.bin", "data/../../outside.bin", tmp_path / "outside.bin", "link.bin"):
        assert "which is outside its folder" in imported(location)
    assert "cannot read its weights from gone.bin, which must be beside it" in imported("gone.bin")
    assert "it is no regular file" in imported("data")
    assert "data/w.bin is cut short" in imported("data/w.bin", offset=5)
    assert imported("data/w.bin", status=0) == ""
    assert read_safetensors(folder / "model.safetensors")["w"].tolist() == weight.tolist()


PAIR = np.float32([0.5, -2])
WHOLE = onnx_bytes(*adding(onnx_tensor("w", PAIR)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (WHOLE[:-9], "cut short"),
        (WHOLE[:-4], "cut short"),
        (b"<html>Not found</html>", "is not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (onnx_bytes(*adding(onnx_tensor("v", PAIR))), "w is read before it is made"),
        (
            onnx_bytes(*adding(onnx_tensor("w", PAIR) + field(1, 1 << 30))),
            "the shape of w does not fit its 8 bytes",
        ),
        (onnx_bytes(*adding(onnx_tensor("w", PAIR) + field(2, 8))), "w has ONNX's type number 8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_files(dlc, tmp_path, content, message):
    (tmp_path / "m.onnx").write_bytes(content)
    said = import_file(dlc, tmp_path / "m.onnx", status=1)
    assert "m.onnx: " in said
    assert message in said
