"""One set of weights in the library, with the contexts that run them."""

import contextlib
import ctypes
import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dlc import _abi
from dlc._calls import Call, check
from dlc._data import Table
from dlc._library import Library
from dlc._progress import finish
from dlc._results import copy_table


class _Contexts:
    """One for each call that is running, up to the number of cores. Further calls wait."""

    def __init__(self) -> None:
        self.idle: list[ctypes.c_void_p] = []
        self.turns = threading.Semaphore(max(len(os.sched_getaffinity(0)), 2))


def _close(api: _abi.Api, handle: ctypes.c_void_p, contexts: dict[int, _Contexts]) -> None:
    for context in contexts.get(os.getpid(), _Contexts()).idle:
        api.close_context(context)
    api.close_model(handle)


class Weights:
    """They never change, and are freed once neither a model nor a running call has them."""

    def __init__(self, library: Library, words: Sequence[str]) -> None:
        self._api = api = library.api
        self._handle = ctypes.c_void_p()
        self._contexts: dict[int, _Contexts] = {}  # by process, since a context's threads do not survive a fork
        weakref.finalize(self, _close, api, self._handle, self._contexts).atexit = False
        finish(Call(lambda call, failure: api.open_model(call, self._handle, failure), words))
        self.device: str = api.device(self._handle).decode()
        labels = copy_table(_abi.Table.from_address(api.labels(self._handle)))
        self.labels: dict[str, list[str]] = {name: names.tolist() for name, names in labels.items()}

    def save(self, path: Path) -> None:
        failure = _abi.Failure()
        check(self._api.save(self._handle, bytes(path), failure), failure)

    @contextlib.contextmanager
    def _context(self) -> Iterator[ctypes.c_void_p]:
        contexts = self._contexts.get(os.getpid()) or self._contexts.setdefault(os.getpid(), _Contexts())
        with contexts.turns:
            try:
                context = contexts.idle.pop()
            except IndexError:
                context, failure = ctypes.c_void_p(), _abi.Failure()
                check(self._api.open_context(self._handle, context, failure), failure)
            try:
                yield context
            finally:
                contexts.idle.append(context)

    def prepare(self, command: str, words: Sequence[str], data: Table | None, result: dict[str, Any] | None) -> Call:
        """A call of "predict", "evaluate" or "generate", which fills `result`. Without one, generation streams."""

        def run(call: _abi.Call, failure: _abi.Failure) -> int:
            table = ctypes.POINTER(_abi.Table)()
            with self._context() as context:
                status: int = getattr(self._api, command)(context, call, None if result is None else table, failure)
            try:
                if table and result is not None:
                    result.update(copy_table(table.contents))
            finally:
                self._api.free_table(table)
            return status

        return Call(run, words, data)
