"""A shared library that `dlc --emit library` wrote, and what it says of its model."""

import ctypes
import os
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dlc import _abi
from dlc._errors import Error
from dlc._results import DTYPES


@dataclass(frozen=True)
class Tensor:
    """An input, an output, a weight or a metric."""

    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]
    """None stands for `batch`, and for each other size that varies."""
    declaration: str
    """As in the program: "i32[batch, length]"."""
    reader: str | None = None
    columns: tuple[str, ...] = ()
    """The columns of the data from which the reader makes the input."""

    def __repr__(self) -> str:
        return self.declaration + (f" = {self.reader}({', '.join(map(repr, self.columns))})" if self.reader else "")


def _describe_tensors(tensors: list[_abi.Tensor]) -> dict[str, Tensor]:
    return {
        tensor.name.decode(): Tensor(
            DTYPES[tensor.type],
            tuple(None if tensor.varying_axes >> axis & 1 else tensor.shape[axis] for axis in range(tensor.rank)),
            tensor.declaration.decode(),
            tensor.reader.decode() if tensor.reader else None,
            tuple(tensor.columns[i].decode(errors="replace") for i in range(tensor.column_count)),
        )
        for tensor in tensors
    }


class Library:
    def __init__(self, path: Path, spelling: str) -> None:
        self.path = path
        try:
            get_api = ctypes.CDLL(spelling).dlc_get_api
        except OSError as problem:
            raise Error(f"cannot open {path} as a shared library: {problem}") from None
        except AttributeError:
            raise Error(f"{path} lacks dlc_get_api: compile its model again, with dlc --emit library") from None
        get_api.restype = ctypes.POINTER(_abi.Api)
        self.api: _abi.Api = get_api(_abi.VERSION).contents
        address = self.api.describe()
        if not address:
            raise MemoryError
        described = _abi.Description.from_address(address)
        self.source = os.fsdecode(described.source)
        self.abilities = _abi.Ability(described.abilities)
        self.inputs = _describe_tensors(described.inputs[: described.input_count])
        self.outputs = _describe_tensors(described.outputs[: described.output_count])
        self.weights = _describe_tensors(described.weights[: described.weight_count])
        self.metrics = _describe_tensors(described.metrics[: described.metric_count])
        self.flags: dict[str, float] = {f.name.decode(): f.value for f in described.flags[: described.flag_count]}
        self.tokens: str | None = described.tokens.contents.name.decode() if described.tokens else None
        self.licenses: str = described.licenses.decode(errors="replace")
        self.column_names = {name for key, tensor in self.inputs.items() for name in (key, *tensor.columns)}


_lock = threading.Lock()
_opened: dict[tuple[int, int], Library] = {}  # by inode. None is ever closed, so no number comes back.


def open_library(path: Path) -> Library:
    path = path.resolve()
    with _lock:
        status = path.stat()
        identity = (status.st_dev, status.st_ino)
        if identity not in _opened:
            # The loader knows a library by the spelling of its path, and would give an older file that had the same.
            earlier = sum(library.path == path for library in _opened.values())
            _opened[identity] = Library(path, f"{path.parent}/{'./' * earlier}{path.name}")
        return _opened[identity]
