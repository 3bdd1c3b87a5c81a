"""Writers of data formats for tests, independent of the runtime's readers."""

import io
import json
import struct

import numpy as np
from model_files import field, varint

IDX_TYPES = {"uint8": 0x08, "int8": 0x09, "int16": 0x0B, "int32": 0x0C, "float32": 0x0D, "float64": 0x0E}


def npy_bytes(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, np.asanyarray(array), version)
    return stream.getvalue()


def npz_bytes(save=np.savez, **arrays):
    stream = io.BytesIO()
    save(stream, **arrays)
    return stream.getvalue()


def idx_bytes(array):
    header = struct.pack(f">HBB{array.ndim}I", 0, IDX_TYPES[array.dtype.name], array.ndim, *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def jsonl_bytes(**columns):
    rows = zip(*(np.asarray(column).tolist() for column in columns.values()))
    return "".join(json.dumps(dict(zip(columns, row))) + "\n" for row in rows).encode()


def crc32c(data):
    """Bit by bit, as the definition has it."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def with_checksum(data):
    crc = crc32c(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def record(data):
    return with_checksum(struct.pack("<Q", len(data))) + with_checksum(data)


def feature(value, packed):
    if isinstance(value, str | bytes):
        return field(1, field(1, value.encode() if isinstance(value, str) else value))
    if isinstance(value, list) and value and isinstance(value[0], str):
        return field(1, b"".join(field(1, item.encode()) for item in value))
    values = np.ravel(value)
    if values.dtype.kind == "f":
        kind, tag, items = 2, b"\x0d", [struct.pack("<f", item) for item in values]
    else:
        kind, tag, items = 3, b"\x08", [varint(int(item)) for item in values]
    return field(kind, field(1, b"".join(items)) if packed else b"".join(tag + item for item in items))


def example(features, packed=True):
    """A serialised tf.train.Example."""
    entries = (field(1, name.encode()) + field(2, feature(value, packed)) for name, value in features.items())
    return field(1, b"".join(field(1, entry) for entry in entries))


def tfrecord_bytes(packed=True, **columns):
    return b"".join(record(example(dict(zip(columns, row)), packed)) for row in zip(*columns.values()))
