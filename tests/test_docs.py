"""Runs every command in the README and in docs/, as pages.py describes.

A page's folder has `examples/`, and a little of Fashion-MNIST as `train.npz` and `test.npz`, except for the tutorial,
whose folder is empty. `dlc` is on PATH.
"""

import functools
import gzip
import importlib.util
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import EXAMPLES, ROOT, run
from mpi.launcher import isolated
from pages import run_page

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("examples/**/*.md"))]
FASHION = Path("/usr/share/datasets/fashion-mnist")
MPI_SETTINGS = dict.fromkeys(
    ["OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "OMPI_MCA_rmaps_base_oversubscribe"], 1
)


@functools.cache
def fashion(part, rows):
    with gzip.open(FASHION / f"{part}-images-idx3-ubyte.gz") as images:
        image = np.frombuffer(images.read(16 + rows * 28 * 28)[16:], np.uint8).reshape(rows, 28, 28)
    with gzip.open(FASHION / f"{part}-labels-idx1-ubyte.gz") as labels:
        return {"image": image, "label": np.frombuffer(labels.read(8 + rows)[8:], np.uint8).astype(np.int32)}


def available(need, dlc):
    checks = {
        "cuda": lambda: "CUDA: yes" in dlc("--version").stdout,
        "aarch64": lambda: "aarch64" in dlc("--version").stdout and shutil.which("qemu-aarch64"),
        "mpi": lambda: "MPI: yes" in dlc("--version").stdout,
        "sysroot": (dlc.path.parent / "glibc-2.28").exists,
        "gpu": Path("/dev/nvidiactl").exists,
        "torch": lambda: importlib.util.find_spec("torch"),
        # These build the project or change the machine. scripts/test is such a run, and test_install.py has the rest.
        "checkout": lambda: False,
        "root": lambda: False,
    }
    return checks[need]()


@pytest.mark.unsanitized
@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_commands(page, dlc, tmp_path):
    if page.name != "tutorial.md":
        shutil.copytree(EXAMPLES, tmp_path / "examples")
        np.savez(tmp_path / "train.npz", **fashion("train", 512))
        np.savez(tmp_path / "test.npz", **fashion("t10k", 256))
    path = os.pathsep.join([str(dlc.path.parent), str(Path(sys.executable).parent), os.environ["PATH"]])
    env = {"PATH": path, "BUILD": dlc.path.parent, "PYTHONPATH": ROOT / "python", "XDG_CACHE_HOME": dlc.cache}

    def launcher(script):
        return isolated(dlc.path.parent) if "mpirun" in script else []

    run_page(page, tmp_path, env | MPI_SETTINGS, lambda need: available(need, dlc), launcher)


def without_blocks(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", without_blocks(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_links():
    broken = []
    for page in [*PAGES, ROOT / "bench/README.md"]:
        links = re.findall(r"\]\((?!\w+:)([^)]+)\)", re.sub(r"`[^`\n]*`", "", without_blocks(page)))
        broken += [f"{page.relative_to(ROOT)}: {link}" for link in links if not resolves(link, page)]
    assert not broken, "\n".join(broken)


def test_the_pages_that_the_source_names_exist():
    folders = ("codegen", "common", "driver", "frontend", "import", "ir", "passes", "python", "runtime", "scripts")
    named = set(run("grep", "-rhoI", r"docs/[a-z/-]*\.md", *folders, cwd=ROOT).stdout.split())
    assert named and [page for page in named if not (ROOT / page).exists()] == []


def test_the_chart_shows_the_stored_results(tmp_path):
    run(sys.executable, ROOT / "bench/chart.py", "--out", tmp_path / "chart.svg")
    assert (tmp_path / "chart.svg").read_text() == (ROOT / "docs/training-step.svg").read_text(), "run bench/chart.py"


def test_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in ROOT.glob("docs/**/*.md") if f"({page.relative_to(ROOT)})" not in readme] == []
