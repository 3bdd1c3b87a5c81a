"""From what users have to the library's tables. This only describes the values: the library checks and converts them.

Arrays, tensors and data frames are known by what they can do, so none of their packages is imported.
"""

import ctypes
import datetime
import decimal
import io
import json
import os
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlc import _abi
from dlc._abi import Type
from dlc._errors import Error
from dlc._results import DTYPES

_TYPES = {dtype: kind for kind, dtype in DTYPES.items()}
_NUMBERS = (int, float, np.number, np.bool_)
_TEXTS = (str, os.PathLike)
_BYTES = (bytes, bytearray, memoryview)
_TIMES = (datetime.date, np.datetime64)


def is_path(data: object) -> bool:
    return isinstance(data, _TEXTS)


def list_paths(data: Any) -> list[str] | None:
    """The sources for --data, if `data` is a path or a list of them."""
    items = data if isinstance(data, list | tuple) else [data]
    return [os.fsdecode(item) for item in items] if items and all(map(is_path, items)) else None


def _named_columns(data: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(data, Mapping) or (hasattr(data, "columns") and hasattr(data, "items")):
        return data.items()  # type: ignore[no-any-return]
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        return ((name, [row.get(name) for row in data]) for name in dict.fromkeys(key for row in data for key in row))
    structured = data.dtype.names if isinstance(data, np.ndarray) else None
    names = structured or getattr(data, "column_names", None) or getattr(data, "columns", None)
    if names is None:
        raise TypeError(f"data is a path, a data frame or a dict with a column for each input, not {_kind_of(data)}")
    return ((name, data[name]) for name in names)


def _kind_of(value: object) -> str:
    return f"an object of type {type(value).__name__}"


def _is_tensor(value: object) -> bool:
    return hasattr(value, "detach")


def _is_image(value: object) -> bool:
    return hasattr(value, "getbands") and hasattr(value, "save")


def _is_missing(value: object) -> bool:
    return (
        value is None or type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, float) and value != value)
    )


def _to_array(values: Any) -> NDArray[Any]:
    if _is_tensor(values):
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() and values.element_size() < 4 else values
    array: NDArray[Any] = np.asarray(values)
    if array.dtype in _TYPES or array.dtype.kind not in "iufV" or array.dtype.names:
        return array
    return array.astype(array.dtype.newbyteorder("=") if array.dtype.kind in "iu" else np.float64)


def _is_lost_in_array(values: Any) -> bool:
    """Whether an array would lose its gaps, round large integers to hold them, or drop the names of a struct."""
    if hasattr(values, "null_count"):  # Arrow and Polars
        if "Struct(" in str(getattr(values, "dtype", "")):
            return True
        return bool(values.null_count() if callable(values.null_count) else values.null_count)
    if hasattr(values, "hasnans"):  # pandas
        return not isinstance(values.dtype, np.dtype) and bool(values.hasnans)
    return bool(np.ma.is_masked(values))


def _to_list(values: Any) -> list[Any]:
    if hasattr(getattr(values, "dtype", None), "ordered"):  # pandas would round a category's integers
        names, codes = values.dtype.categories.tolist(), getattr(values, "cat", values).codes.tolist()
        return [names[code] if code >= 0 else None for code in codes]
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(values, method):
            return list(getattr(values, method)())
    return list(values)


def _plain(value: Any) -> Any:
    """For JSON."""
    if hasattr(value, "tolist") and not isinstance(value, np.complexfloating):
        return value.tolist()
    if isinstance(value, decimal.Decimal):
        return float(value)
    if _is_missing(value):
        return None
    raise TypeError(f"it has {_kind_of(value)}")


_to_json = json.JSONEncoder(ensure_ascii=False, default=_plain).encode


def _encode_text(value: Any) -> bytes:
    if isinstance(value, os.PathLike):
        return os.fsencode(value)
    text: str = value if isinstance(value, str) else _to_json(value)
    if "\0" in text:
        raise Error(f"the text {text[:40]!r} has a NUL in it")
    return text.encode(errors="surrogateescape")


def _encode_image(image: Any) -> bytes:
    """Its pixels, and the EXIF data that says which way up they are."""
    file = io.BytesIO()
    pixels = image if image.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16") else image.convert("RGB")
    pixels.save(file, "PNG", compress_level=0, exif=image.getexif())
    return file.getvalue()


def _naive(time: Any) -> Any:
    return time.astimezone(datetime.UTC).replace(tzinfo=None) if getattr(time, "tzinfo", None) else time


class Table:
    """Keeps alive all that `struct` points to. A column that cannot be described is left out, unless it is `needed`."""

    def __init__(self, data: object, needed: Collection[str]) -> None:
        self._kept: list[object] = []
        self.left_out: list[str] = []
        columns = []
        for name, values in _named_columns(data):
            try:
                columns.append(_abi.Column(str(name).encode(), self._describe(values)))
            except (TypeError, ValueError) as problem:
                message = f"the column {name!r} cannot be read: {problem}"
                if name in needed:
                    raise (TypeError if isinstance(problem, TypeError) else Error)(message) from None
                self.left_out.append(message)
        self._kept.append(columns)
        self.struct = _abi.Table(len(columns), (_abi.Column * len(columns))(*columns))

    def _describe(self, values: Any) -> _abi.Array:
        if isinstance(values, (*_TEXTS, *_BYTES, *_NUMBERS, *_TIMES)) or _is_image(values):
            return self._describe_objects([values])
        if hasattr(values, "__array__") and not _is_lost_in_array(values):
            return self._describe_array(_to_array(values))
        if isinstance(values, Mapping | set | frozenset) or not isinstance(values, Iterable):
            raise TypeError(f"it is {_kind_of(values)}, not an array or a list")
        return self._describe_objects(_to_list(values))

    def _describe_array(self, array: NDArray[Any]) -> _abi.Array:
        if array.ndim > _abi.MAX_RANK:
            raise Error(f"it has {array.ndim} axes")
        if array.dtype.kind == "M":
            return self._refer(Type.TIME, array.astype("M8[us]", copy=False))
        if array.dtype.kind in "OSUT":
            return self._describe_objects(array.tolist()) if array.ndim else self._describe(array.item())
        if array.dtype not in _TYPES:
            raise TypeError(f"its type, {array.dtype}, is not one of real numbers, texts or times")
        return self._refer(_TYPES[array.dtype], array)

    def _refer(self, kind: int, array: NDArray[Any]) -> _abi.Array:
        strides = None if array.flags.c_contiguous else (ctypes.c_int64 * array.ndim)(*array.strides)
        self._kept += (array, strides)
        return _abi.Array(kind, array.ndim, array.shape, array.ctypes.data, strides)

    def _list(self, kind: int, element: Any, items: list[Any]) -> _abi.Array:
        values = (element * len(items))()
        values[:] = items
        self._kept += (items, values)
        return _abi.Array(kind, 1, (len(items),), ctypes.addressof(values))

    def _describe_strings(self, rows: list[Any], has_others: bool) -> _abi.Array | None:
        """The short cut for strings and gaps, which encodes them all at once."""
        gaps = [number for number, row in enumerate(rows) if type(row) is not str] if has_others else []
        if not all(_is_missing(rows[number]) for number in gaps):
            return None
        strings = rows.copy()
        for number in gaps:
            strings[number] = ""
        joined = np.frombuffer("\0".join(["", *strings, ""]).encode(errors="surrogateescape"), np.uint8)
        addresses = np.flatnonzero(joined == 0)[:-1] + (joined.ctypes.data + 1)
        if len(addresses) != len(rows):  # one has a NUL in it
            return None
        if gaps:
            addresses[gaps] = 0
        self._kept.append(joined)
        return self._refer(Type.TEXT, addresses)

    def _describe_objects(self, rows: list[Any]) -> _abi.Array:
        kinds = set(map(type, rows))
        if str in kinds and (texts := self._describe_strings(rows, has_others=len(kinds) > 1)):
            return texts
        if all(issubclass(kind, _NUMBERS) for kind in kinds):
            numbers = np.array(rows)
            if numbers.dtype != object:
                return self._describe_array(_to_array(numbers))
        rows = [None if _is_missing(row) else row for row in rows]
        samples = {type(row): row for row in rows if row is not None}.values()
        if samples and all(isinstance(sample, _TIMES) for sample in samples):
            return self._describe_array(np.array([_naive(row) for row in rows], "M8[us]"))
        if any(map(self._needs_array, samples)):
            return self._list(Type.ARRAY, _abi.Array, [self._describe_row(row) for row in rows])
        kind = Type.TEXT if any(isinstance(sample, _TEXTS) for sample in samples) else Type.JSON
        return self._list(kind, ctypes.c_char_p, [None if row is None else _encode_text(row) for row in rows])

    @staticmethod
    def _needs_array(row: Any) -> bool:
        if isinstance(row, Mapping):  # an image, as Hugging Face's data sets have it
            return "bytes" in row
        is_array = hasattr(row, "__array__") and not isinstance(row, np.generic)
        return isinstance(row, _BYTES) or _is_image(row) or is_array

    def _describe_row(self, row: Any) -> _abi.Array:
        if isinstance(row, Mapping) and "bytes" in row:
            row = row["bytes"] or row.get("path")
        if row is None:
            return _abi.Array()
        if isinstance(row, _BYTES) or _is_image(row):
            return self._refer(Type.BYTES, np.frombuffer(_encode_image(row) if _is_image(row) else row, np.uint8))
        if hasattr(row, "__array__") and not _is_lost_in_array(row):
            array = _to_array(row)
            if array.dtype in _TYPES and array.ndim < _abi.MAX_RANK:
                return self._refer(_TYPES[array.dtype], array)
        text = self._list(Type.TEXT if is_path(row) else Type.JSON, ctypes.c_char_p, [_encode_text(row)])
        text.rank = 0
        return text
