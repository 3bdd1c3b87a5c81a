"""Small ONNX and .pt2 files, written without their frameworks."""

import io
import json
import struct
import zipfile

import numpy as np

# ---- ONNX ----

ONNX_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7, "bool": 9, "float16": 10, "float64": 11}


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, list):
        return b"".join(field(number, item) for item in value)
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    content = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(content)) + content


def onnx_tensor(name, array, **external):
    """With `location`, `offset` and `length`, its elements are in another file."""
    array = np.asarray(array)
    head = field(1, list(array.shape)) + field(2, ONNX_TYPES[array.dtype.name]) + field(8, name)
    places = [field(1, key) + field(2, str(value)) for key, value in external.items()]
    return head + (field(13, places) + field(14, 1) if external else field(9, array.tobytes()))


def onnx_attribute(name, value):
    if isinstance(value, np.ndarray):
        return field(1, name) + field(5, onnx_tensor("", value)) + field(20, 4)
    if isinstance(value, bytes):
        return field(1, name) + field(6, value) + field(20, 5)
    kind = {float: 1, int: 2, str: 3}[type(value[0] if isinstance(value, list) else value)]
    number, kind = (kind + 6, kind + 5) if isinstance(value, list) else (kind + 1, kind)
    return field(1, name) + field(number, value) + field(20, kind)


def onnx_node(operator, inputs, outputs, name="", domain="", **attributes):
    """The inputs and the outputs are lists of names, or names with blanks between them. `_` is one left out."""
    inputs, outputs = (
        ["" if word == "_" else word for word in names.split()] if isinstance(names, str) else names
        for names in (inputs, outputs)
    )
    listed = [onnx_attribute(key, value) for key, value in attributes.items()]
    return (
        field(1, inputs) + field(2, outputs) + field(3, name) + field(4, operator) + field(5, listed) + field(7, domain)
    )


def onnx_input(name, shape, dtype="float32"):
    axes = [field(2 if isinstance(size, str) else 1, size) for size in shape]
    return field(1, name) + field(2, field(1, field(1, ONNX_TYPES[dtype]) + field(2, field(1, axes))))


def onnx_graph(nodes, inputs, outputs, tensors=()):
    named = [field(1, name) for name in outputs]
    return field(1, nodes) + field(5, list(tensors)) + field(11, inputs) + field(12, named)


def onnx_bytes(*graph, opset=17):
    return field(1, 8) + field(7, onnx_graph(*graph)) + field(8, field(2, opset))


# ---- .pt2 ----


def pt2_members(nodes, output="y"):
    """A model of x, which is [batch, 2], and of fc.weight, [2, 2]. A node is an operator, its result, its module and
    its arguments, in which a string names a tensor."""

    def tensor(name):
        return {"as_tensor": {"name": name}}

    def argument(value):
        kinds = {int: "as_int", float: "as_float", bool: "as_bool", list: "as_ints"}
        return tensor(value) if isinstance(value, str) else {kinds[type(value)]: value}

    def node(operator, result, module, arguments):
        return {
            "target": f"torch.ops.{operator}",
            "inputs": [{"name": key, "arg": argument(value)} for key, value in arguments.items()],
            "outputs": [tensor(result)],
            "metadata": {
                "nn_module_stack": f"L,,Net;L{module},{module},my.Part",
                "stack_trace": 'File "f"\n  h = f(x)',
            },
        }

    rows = {"as_expr": {"expr_str": "Symbol('s0')", "hint": {"as_int": 3}}}
    graph = {
        "nodes": [node(*each) for each in nodes],
        "tensor_values": {"x": {"dtype": 7, "sizes": [rows, {"as_int": 2}]}},
    }
    signature = {
        "input_specs": [
            {"parameter": {"arg": {"name": "w"}, "parameter_name": "fc.weight"}},
            {"user_input": {"arg": tensor("x")}},
        ],
        "output_specs": [{"user_output": {"arg": tensor(output)}}],
    }
    sizes, strides = [{"as_int": 2}] * 2, [{"as_int": 1}, {"as_int": 2}]
    meta = {"dtype": 7, "sizes": sizes, "strides": strides, "storage_offset": {"as_int": 1}}
    weights = {"fc.weight": {"path_name": "weight_0", "is_param": True, "tensor_meta": meta}}
    return {
        "models/model.json": {"schema_version": {"major": 8}, "graph_module": {"graph": graph, "signature": signature}},
        "data/weights/model_weights_config.json": {"config": weights},
        "data/constants/model_constants_config.json": {"config": {}},
        "data/weights/weight_0": np.arange(5, dtype=np.float32).tobytes(),
    }


def member_bytes(content):
    return content if isinstance(content, bytes) else json.dumps(content, separators=(",", ":")).encode()


def pt2_bytes(members, method=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(f"model/{name}"), member_bytes(content), method)
    return stream.getvalue()
