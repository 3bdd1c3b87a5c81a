"""Runs the commands of a page of the manual.

Its `sh` blocks run in order, under `bash -e`, in one folder. Comments on lines of their own direct that:

    <!-- file: NAME -->     saves the next block under that name
    <!-- setup: COMMAND --> runs a command that the reader need not see
    <!-- needs: WHAT -->    skips the next block where that is lacking
    <!-- output -->         the next block's lines occur in the last commands' output, where "..." stands for anything
"""

import os
import re

from helpers import ROOT, run

PIECE = re.compile(r"^<!-- (file|setup|needs|output):? ?(.*?) ?-->$|^```(\w*)\n((?s:.*?))^```$", re.MULTILINE)


def assert_shows(expected, printed):
    for line in filter(None, map(str.strip, expected.splitlines())):
        pattern = ".*".join(r"\s*".join(map(re.escape, part.split())) for part in line.split("..."))
        assert re.search(pattern, printed), f"the page shows {line!r}, but the output was:\n{printed[:6000]}"


def run_page(page, folder, env, is_available, launcher=lambda _: []):
    """`launcher` gives the words that go before a script's shell."""

    def shell(script):
        done = run(*launcher(script), "bash", "-e", "-c", f"exec 2>&1\n{script}", cwd=folder, env=env, status=None)
        assert done.returncode == 0, f"{script}\n{done.stdout[-4000:]}"
        return done.stdout

    printed, directions = None, {}
    for direction, argument, language, block in PIECE.findall(page.read_text()):
        if direction == "setup":
            shell(argument)
        elif direction:
            directions[direction] = argument
        else:
            if "file" in directions:
                (folder / directions["file"]).parent.mkdir(parents=True, exist_ok=True)
                (folder / directions["file"]).write_text(block)
            elif "output" in directions and printed is not None:
                assert_shows(block, printed)
            elif language == "sh":
                needs = re.findall(r"\w+", directions.get("needs", ""))
                printed = shell(block) if all(map(is_available, needs)) else None
            assert language not in ("bash", "shell", "console"), "commands go in `sh` blocks, which are run"
            directions = {}


def run_tutorial(command, folder, **env):
    """With that `dlc`, in a new folder."""
    folder.mkdir()
    path = os.pathsep.join([str(command.parent), os.environ["PATH"]])
    run_page(ROOT / "docs/tutorial.md", folder, env | {"PATH": path}, lambda _: False)
