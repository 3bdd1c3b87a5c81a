"""One set of weights in the library, with the contexts that run them."""

import ctypes
import itertools
import os
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dlc import _abi
from dlc._calls import Call, check
from dlc._data import Table
from dlc._library import Library
from dlc._progress import finish
from dlc._results import copy_table


class _Context:
    """It is opened by the first call that holds its lock."""

    def __init__(self) -> None:
        self.lock = threading.Lock()  # a semaphore is written in Python, and Ctrl-C could leave it locked
        self.handle = ctypes.c_void_p()


def _close(api: _abi.Api, handle: ctypes.c_void_p, contexts: dict[int, list[_Context]]) -> None:
    for context in contexts.get(os.getpid(), []):
        api.close_context(context.handle)
    api.close_model(handle)


class Weights:
    """They never change, and are freed once neither a model nor a running call has them."""

    def __init__(self, library: Library, words: Sequence[str]) -> None:
        self._api = api = library.api
        self._handle = ctypes.c_void_p()
        self._contexts: dict[int, list[_Context]] = {}  # by process, since their threads do not survive a fork
        self._turns = itertools.count()
        weakref.finalize(self, _close, api, self._handle, self._contexts).atexit = False
        finish(Call(lambda call, failure: api.open_model(call, self._handle, failure), words))
        self.device: str = api.device(self._handle).decode()
        labels = copy_table(_abi.Table.from_address(api.labels(self._handle)))
        self.labels: dict[str, list[str]] = {name: names.tolist() for name, names in labels.items()}

    def save(self, path: Path) -> None:
        failure = _abi.Failure()
        check(self._api.save(self._handle, bytes(path), failure), failure)

    def _choose_context(self) -> _Context:
        """There is one for each core. If none is free, calls queue at each in turn."""
        if os.getpid() not in self._contexts:
            self._contexts.setdefault(os.getpid(), [_Context() for _ in range(max(len(os.sched_getaffinity(0)), 2))])
        contexts = self._contexts[os.getpid()]
        free = (context for context in contexts if not context.lock.locked())
        return next(free, None) or contexts[next(self._turns) % len(contexts)]

    def prepare(self, command: str, words: Sequence[str], data: Table | None, result: dict[str, Any] | None) -> Call:
        """A call of "predict", "evaluate" or "generate", which fills `result`. Without one, generation streams."""

        def run(call: _abi.Call, failure: _abi.Failure) -> int:
            context, table = self._choose_context(), ctypes.POINTER(_abi.Table)()
            try:
                with context.lock:
                    if not context.handle:
                        check(self._api.open_context(self._handle, context.handle, failure), failure)
                    function = getattr(self._api, command)
                    status: int = function(context.handle, call, None if result is None else table, failure)
                if table and result is not None:
                    result.update(copy_table(table.contents))
            finally:
                self._api.free_table(table)
            return status

        return Call(run, words, data)
