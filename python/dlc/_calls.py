"""Calls into the library, which Ctrl-C can stop."""

import _thread
import atexit
import ctypes
import os
import queue
import re
import threading
from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple

from dlc import _abi
from dlc._abi import EventKind, Status
from dlc._data import Table
from dlc._errors import Error


class Event(NamedTuple):
    kind: int
    text: str
    token: int
    done: int
    total: int


def _explain(status: int, failure: _abi.Failure, tables: Sequence[Table | None]) -> str:
    message: str = failure.message.decode(errors="replace")
    notes = [note for table in tables if table for note in table.left_out] if status == Status.MISSING_COLUMN else []
    if options := re.findall(r"(?<!dlc) --(?!data\b)([a-z][a-z-]+)", " " + message):
        option = options[-1]  # a message ends with its advice
        keyword = "flags={NAME: VALUE}" if option == "set" else f"{option.replace('-', '_')}=..."
        notes.append(f"In Python, options are keywords: {keyword} stands for --{option}.")
    return "\n  ".join([message, *notes])


def check(status: int, failure: _abi.Failure, *tables: Table | None) -> None:
    if status not in (Status.OK, Status.STOPPED):
        raise Error(_explain(status, failure, tables))


class Call:
    """`function` is given the call and the place for a failure, and gives the status."""

    def __init__(
        self,
        function: Callable[[_abi.Call, _abi.Failure], int],
        words: Sequence[str],
        data: Table | None = None,
        validation: Table | None = None,
    ) -> None:
        self._function, self._words, self._tables = function, words, (data, validation)
        self._wants_stop = False
        self._problem: BaseException | None = None
        self._is_busy = threading.RLock()  # held by the thread of `stream`
        self.status: int | None = None

    def _listen(self, handle: Callable[[Event], object]) -> Generator[bool, Any, None]:
        """Python raises KeyboardInterrupt in the first code that it runs, and ctypes drops one that leaves a callback.
        A function has no `try` yet as it begins, but a generator resumes inside one."""
        while True:
            try:
                pointer = yield self._wants_stop
                while True:
                    event = pointer.contents
                    if not self._problem:
                        text = event.text.decode(errors="replace")
                        handle(Event(event.kind, text, event.token, event.done, event.total))
                    pointer = yield self._wants_stop
            except GeneratorExit:
                return
            except BaseException as problem:
                self._problem, self._wants_stop = self._problem or problem, True

    def run(self, handle: Callable[[Event], object]) -> None:
        """On this thread, which costs least. An exception stops the call when that next has an event."""
        options = (ctypes.c_char_p * (len(self._words) + 1))(*map(os.fsencode, self._words))
        data, validation = (table and ctypes.pointer(table.struct) for table in self._tables)
        failure, listener = _abi.Failure(), self._listen(handle)
        next(listener)
        self.status = self._function(_abi.Call(options, data, validation, _abi.Listener(listener.send)), failure)
        if self._problem:
            raise self._problem
        check(self.status, failure, *self._tables)

    def stop(self, timeout: float = -1) -> None:
        self._wants_stop = True
        if self._is_busy.acquire(timeout=timeout):
            self._is_busy.release()

    def stream(self, handle: Callable[[Event], object]) -> Generator[Event, None, None]:
        """Runs it on a thread of its own, and yields its tokens. This thread handles the other events.

        An exception here, or closing the iterator, stops the call and waits. A second Ctrl-C ends the waiting, which
        may be long while a large file is read.
        """
        events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        problems: list[BaseException] = []

        def work() -> None:
            with self._is_busy:
                _running.add(self)
                try:
                    if not self._wants_stop:
                        self.run(events.put)
                except BaseException as problem:
                    problems.append(problem)
                _running.remove(self)
            events.put(None)

        try:
            _thread.start_new_thread(work, ())  # Ctrl-C within Thread.start can turn into a RuntimeError
            for event in iter(events.get, None):
                if event.kind == EventKind.TOKEN:
                    yield event
                else:
                    handle(event)
        except BaseException as interruption:
            self.stop()
            problems.append(interruption)  # a failure to stop well, as to save, comes first
            for last in [events.get() for _ in range(events.qsize())]:
                if last and last.kind == EventKind.MESSAGE:
                    handle(last)
        if problems:
            raise problems[0]


_running: set[Call] = set()
os.register_at_fork(after_in_child=_running.clear)


@atexit.register
def _stop_all() -> None:
    """While Python can still run their listeners."""
    for call in list(_running):
        call.stop(timeout=10)
