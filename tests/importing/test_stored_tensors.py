"""What an imported program makes of a file's small tensors: a weight stays one, and a constant keeps its value."""

import numpy as np
import pytest
from helpers import read_safetensors
from imported import import_file
from model_files import field, onnx_bytes, onnx_input, onnx_node, onnx_tensor, pt2_bytes, pt2_members

BY_PYTORCH = field(2, "pytorch")


def imported(dlc, path, content):
    """The program's text, and its weights as lists."""
    path.write_bytes(content)
    import_file(dlc, path)
    weights = read_safetensors(path.parent / "model.safetensors")
    return (path.parent / "model.dl").read_text(), {name: tensor.tolist() for name, tensor in weights.items()}


def stored_as(nodes, shape, dtype, elements):
    """A .pt2 file's members, in which `w` has other contents. Also gives its entry in the list of weights."""
    members = pt2_members(nodes)
    entry = members["data/weights/model_weights_config.json"]["config"]["fc.weight"]
    sizes, strides = [{"as_int": size} for size in shape], [{"as_int": 1}] * len(shape)
    entry["tensor_meta"] = {"dtype": dtype, "sizes": sizes, "strides": strides, "storage_offset": {"as_int": 0}}
    members["data/weights/weight_0"] = elements.tobytes()
    return members, entry


def scaling(name, value, shape=()):
    nodes, tensors = [onnx_node("Mul", f"x {name}", "y")], [onnx_tensor(name, np.full(shape, value, np.float32))]
    return onnx_bytes(nodes, [onnx_input("x", ["N", 2])], ["y"], tensors)


def signature(text):
    """To follow a file's bytes. Protobuf merges a message that is given twice."""
    return field(7, field(16, field(1, "pkg.torch.export.ExportedProgram.graph_signature") + field(2, text)))


@pytest.mark.parametrize(
    ("operator", "value", "is_param", "expected"),
    [("mul", 1, True, "x * fc.weight"), ("add", 0, True, "x + fc.weight"), ("div", 2, False, "x / fc.weight")],
)
def test_a_scalar_of_torch_export_stays_a_weight(dlc, tmp_path, operator, value, is_param, expected):
    nodes = [(f"aten.{operator}.Tensor", "y", "part", {"self": "x", "other": "w"})]
    members, entry = stored_as(nodes, [], 7, np.float32(value))
    entry["is_param"] = is_param
    source, weights = imported(dlc, tmp_path / "m.pt2", pt2_bytes(members))
    assert f"return {expected}\n" in source
    assert weights == {"fc.weight": value}


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (scaling("block.gain", 2), "param gain: f32[]"),
        (scaling("gain", 2) + BY_PYTORCH, "param gain: f32[]"),
        (scaling("gain", 2, [1]) + BY_PYTORCH, "param gain: f32[1]"),
        (scaling("gain", 2) + signature("p_gain: PARAMETER target='gain'"), "param gain: f32[]"),
        (scaling("gain", 2) + signature("b_gain: BUFFER target='gain'"), "buffer gain: f32[]"),
        (scaling("gains", 2, [2]) + signature("c_gains: CONSTANT_TENSOR target='gains'"), "buffer gains: f32[2]"),
        (scaling("gain", 2) + signature("c_gain: CONSTANT_TENSOR target='gain'"), "return x * 2.0"),
        (scaling("two", 2), "return x * 2.0"),
        (scaling("_v_12", 2) + BY_PYTORCH, "return x * 2.0"),
        (scaling("/layer.0/Constant_output_0", 2, [1]) + BY_PYTORCH, "return x * 2.0"),
    ],
    ids=range(10),
)
def test_a_scalar_of_onnx_is_a_weight_if_it_is_named_as_one(dlc, tmp_path, content, line):
    source, weights = imported(dlc, tmp_path / "m.onnx", content)
    assert line in source
    assert ("2.0" in source) == (not weights) == line.startswith("return")


def test_a_weight_that_the_exporter_folded_away_gets_a_warning(dlc, tmp_path):
    path, kept = tmp_path / "m.onnx", "p_gain: PARAMETER target='gain'\n"
    path.write_bytes(scaling("gain", 2) + signature(kept))
    assert import_file(dlc, path) == ""
    path.write_bytes(scaling("gain", 2) + signature(kept + "p_scale: PARAMETER target='head.scale'"))
    assert "lacks the model's weight head.scale." in import_file(dlc, path)


def test_a_constant_past_32_bits_is_refused(dlc, tmp_path):
    def adding(integer):
        nodes = [onnx_node("Add", "x primes", "y")]
        tensors = [onnx_tensor("primes", np.array([[1, integer]]))]
        return onnx_bytes(nodes, [onnx_input("x", ["N", 2], "int64")], ["y"], tensors)

    path = tmp_path / "m.onnx"
    assert "[1, 2147483647]" in imported(dlc, path, adding(2**63 - 1))[0]  # which stands for "any"
    path.write_bytes(adding(2654435761))
    assert "it uses the integer 2654435761, and dlc's have 32 bits" in import_file(dlc, path, status=1)
