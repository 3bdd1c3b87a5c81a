"""Processes and threads that run beside a test, which waits for a condition and never for a length of time."""

import contextlib
import os
import subprocess
import time

PATIENCE_SECONDS = 120  # only a test that fails waits this long


@contextlib.contextmanager
def started(*command, ending=subprocess.Popen.kill, **options):
    """A process in the background, which does not outlive the block."""
    # It would inherit the signals that the tests ignore: SIGHUP under nohup, and SIGINT in a script's background job.
    words = ["/usr/bin/env", "--default-signal", *map(str, command)]
    with subprocess.Popen(words, text=True, **options) as process:
        try:
            yield process
        finally:
            ending(process)


def wait_until(condition, process=None):
    """Returns when the condition holds, or the process has ended."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition() and (process is None or process.poll() is None):
        assert time.monotonic() < deadline, f"still waiting after {PATIENCE_SECONDS} s"
        time.sleep(0.001)


def wait_for_lines(process, path, count):
    wait_until(lambda: path.exists() and path.read_bytes().count(b"\n") >= count, process)


@contextlib.contextmanager
def leaving_no_thread():
    """The threads that start within the block must end. One that has been joined is still listed for a moment."""
    before = set(os.listdir("/proc/self/task"))
    yield
    wait_until(lambda: set(os.listdir("/proc/self/task")) <= before)
