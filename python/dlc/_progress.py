"""Shows a call's events: a bar on a terminal or in a notebook, and otherwise a plain line now and then."""

import logging
import shutil
import sys
import time
from collections.abc import Generator

from dlc._abi import EventKind
from dlc._calls import Call, Event
from dlc._errors import warn

BAR_WIDTH = 20
PLAIN_INTERVAL = 5.0  # seconds between lines where there is no bar
QUIET_START = 1.0  # seconds before a command other than `fit` shows a bar

_log = logging.getLogger("dlc")


class _Display:
    def __init__(self, is_verbose: bool | None) -> None:
        self._is_verbose = is_verbose
        self._in_notebook = "ipykernel" in sys.modules
        self._has_bar = self._in_notebook or bool(sys.stderr and sys.stderr.isatty())
        self._shown_at = time.monotonic()
        self._shown_width = 0

    def _write(self, text: str) -> None:
        print(text, end="", file=sys.stdout if self._in_notebook else sys.stderr, flush=True)

    def hide(self) -> None:
        if self._shown_width:
            self._write("\r" + " " * self._shown_width + "\r")
        self._shown_width = 0

    def show_progress(self, event: Event) -> None:
        waited = time.monotonic() - self._shown_at
        wants_bar = waited > QUIET_START if self._is_verbose is None else self._is_verbose
        if self._has_bar and wants_bar:
            filled = BAR_WIDTH * event.done // max(event.total, 1)
            line = f"[{'#' * filled:-<{BAR_WIDTH}}] {event.text}"
            line = line if self._in_notebook else line[: shutil.get_terminal_size().columns - 1]
            self._write("\r" + line.ljust(self._shown_width))
            self._shown_width = max(len(line), self._shown_width)
        elif self._is_verbose and waited > PLAIN_INTERVAL:
            self._shown_at += waited
            self.show_message(event.text)

    def show_message(self, text: str) -> None:
        self.hide()
        if text.startswith("warning: ") or (text.startswith("note: ") and not self._is_verbose):
            warn(text.partition(": ")[2])
        elif self._is_verbose:
            self._write(text + "\n")
        else:
            _log.info("%s", text)

    def show(self, event: Event) -> None:
        if event.kind == EventKind.MESSAGE:
            self.show_message(event.text)
        elif event.kind == EventKind.PROGRESS:
            self.show_progress(event)


def finish_here(call: Call) -> None:
    """As `finish`, for a call that may be short and has no file to read."""
    display = _Display(None)
    try:
        call.run(display.show)
    finally:
        display.hide()


def follow(call: Call, is_verbose: bool | None = None) -> Generator[Event, None, None]:
    """Runs the call and yields its tokens. With None, only a long call has a bar, and no message is printed."""
    display = _Display(is_verbose)
    try:
        yield from call.stream(display.show)
    finally:
        display.hide()


def finish(call: Call, is_verbose: bool | None = None) -> None:
    """For a call that has no tokens."""
    list(follow(call, is_verbose))
