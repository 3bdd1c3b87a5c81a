"""From the library's tables to NumPy's arrays."""

import ctypes
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlc import _abi
from dlc._abi import Type

DTYPES: dict[int, np.dtype[Any]] = {
    kind: np.dtype(bool if kind is Type.BOOL else f"{kind.name[0].lower()}{int(kind.name[1:]) // 8}")
    for kind in Type
    if kind <= Type.F64 and kind is not Type.BF16
}


def _copy_dense(array: _abi.Array) -> NDArray[Any]:
    shape = array.shape[: array.rank]
    if array.type == Type.TEXT:
        texts = (ctypes.c_char_p * math.prod(shape)).from_address(array.values)
        return np.array([(text or b"").decode(errors="replace") for text in texts], np.str_).reshape(shape)
    copy = np.empty(shape, DTYPES[array.type])
    ctypes.memmove(copy.ctypes.data, array.values, copy.nbytes)
    return copy


def _copy(array: _abi.Array) -> NDArray[Any] | list[NDArray[Any]]:
    if array.type == Type.ARRAY:
        return [_copy_dense(row) for row in (_abi.Array * array.shape[0]).from_address(array.values)]
    return _copy_dense(array)


def copy_table(table: _abi.Table) -> dict[str, Any]:
    return {column.name.decode(errors="replace"): _copy(column.array) for column in table.columns[: table.count]}
