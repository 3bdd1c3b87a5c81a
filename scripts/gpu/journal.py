"""Runs a visit's items, each within its time limit, and writes a JSON line as each ends."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FORMAT = 1
KEPT_MESSAGE_CHARACTERS = 4000
SHOWN_CHARACTERS = 200
MOST_AT_ONCE = 8  # each takes a CUDA context

Figures = dict[str, Any]


class ItemError(Exception):
    """Ends an item with this status, and lets the others go on."""

    def __init__(self, status: str, reason: str, **figures: Any) -> None:
        super().__init__(reason)
        self.figures = {"status": status, "reason": reason[-KEPT_MESSAGE_CHARACTERS:], **figures}


def signal_group(process: subprocess.Popen[str], number: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, number)


@dataclass
class Item:
    """What an item's function is given, to run its commands with."""

    deadline: float
    process: subprocess.Popen[str] | None = None

    def run(self, *command: object, environment: dict[str, str] | None = None) -> tuple[str, str]:
        """Gives the standard output and the messages of a command that must succeed."""
        self.process = process = subprocess.Popen(
            [str(word) for word in command],
            env=os.environ | (environment or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,  # so that its children can be stopped with it
        )
        try:
            printed, messages = process.communicate(timeout=max(self.deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            signal_group(process, signal.SIGKILL)
            raise ItemError("timed out", "".join(process.communicate())) from None
        except KeyboardInterrupt:
            signal_group(process, signal.SIGKILL)
            raise
        finally:
            self.process = None
        if process.returncode:
            raise ItemError("failed", printed + messages, exit_status=process.returncode)
        return printed, messages


Work = Callable[[Item], Figures]


class Journal:
    """One run's file. An item that would start after the run's time is up is skipped."""

    def __init__(self, path: Path, seconds: float) -> None:
        self.file = path.open("w", buffering=1)
        self.deadline = time.monotonic() + seconds
        self.lines: list[Figures] = []
        self.running: list[Item] = []
        self.lock = threading.Lock()

    def write(self, line: Figures) -> None:
        with self.lock:
            self.lines.append(line)
            self.file.write(json.dumps({"visit_format": FORMAT, **line}) + "\n")
            brief = {key: value for key, value in line.items() if not isinstance(value, list | dict)}
            print(json.dumps(brief)[:SHOWN_CHARACTERS], flush=True)

    def item(self, name: str, limit_seconds: float, work: Work) -> Figures:
        start = time.monotonic()
        item = Item(min(start + limit_seconds, self.deadline))
        self.running.append(item)
        try:
            if start >= self.deadline:
                raise ItemError("skipped", "the run's time was up")
            figures = {"status": "ok", **work(item)}
        except ItemError as error:
            figures = error.figures
        except (OSError, ValueError, LookupError) as error:
            figures = ItemError("failed", repr(error)).figures
        finally:
            self.running = [other for other in self.running if other is not item]
        line = {"item": name, "status": figures["status"], "seconds": round(time.monotonic() - start, 2), **figures}
        self.write(line)
        return line

    def in_parallel(self, items: Sequence[tuple[str, float, Work]]) -> None:
        with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), MOST_AT_ONCE)) as pool:
            try:
                list(pool.map(lambda item: self.item(*item), items))
            except KeyboardInterrupt:
                self.abandon()
                raise

    def signal_running(self, number: int, spared: Item | None = None) -> None:
        for item in self.running:
            if item is not spared and (process := item.process):
                signal_group(process, number)

    @contextmanager
    def alone(self, item: Item) -> Iterator[None]:
        """Holds the commands of all other items still, so that they disturb no timing."""
        self.signal_running(signal.SIGSTOP, item)
        try:
            yield
        finally:
            self.signal_running(signal.SIGCONT, item)

    def abandon(self) -> None:
        self.deadline = 0
        self.signal_running(signal.SIGKILL)

    def close(self) -> int:
        """Gives the exit status."""
        self.file.close()
        bad = [line["item"] for line in self.lines if line["status"] not in ("ok", "absent")]
        print(f"{self.file.name}: {len(self.lines)} items; not ok: {', '.join(bad) or 'none'}", file=sys.stderr)
        return 1 if bad else 0
