"""Which parts of the source may use which."""

import re
from graphlib import TopologicalSorter
from pathlib import PurePath

from helpers import ROOT

# Each folder, with the others that it may include. The compiler and the runtime meet only in common/.
MAY_INCLUDE = {
    "common": set(),
    "runtime": {"common"},
    "support": {"common"},
    "ir": {"common", "support"},
    "frontend": {"common", "support", "ir"},
    "passes": {"common", "support", "ir"},
    "codegen": {"common", "support", "ir", "passes"},
    "import": {"common", "support", "ir", "frontend", "passes"},
    "driver": {"common", "support", "ir", "frontend", "import", "passes", "codegen"},
}


def sources(*folders):
    """The text of each source file, by its path from the root."""
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*")]
    suffixes = (".c", ".h", ".def", ".y", ".l")
    return {path.relative_to(ROOT).as_posix(): path.read_text() for path in paths if path.suffix in suffixes}


def includes(*folders):
    """Pairs of a file and a file of the project that it includes. Generated headers have no folder."""
    pattern = re.compile(r'^\s*#\s*include "([^"]*/[^"]*)"', re.MULTILINE)
    pairs = [(path, header) for path, text in sources(*folders).items() for header in pattern.findall(text)]
    assert pairs
    return pairs


def test_includes_point_one_way():
    for path, header in includes(*MAY_INCLUDE):
        folder = path.split("/")[0]
        assert header.split("/")[0] in MAY_INCLUDE[folder] | {folder}, f"{path} includes {header}"


def test_every_folder_of_c_has_a_rule():
    with_c = {path.relative_to(ROOT).parts[0] for path in ROOT.glob("*/*.c")}
    assert with_c - {"bench", "examples", "tests", "build"} <= MAY_INCLUDE.keys()


def test_no_sibling_folders_include_each_other():
    """At any depth, each with all that is inside it."""
    folders = TopologicalSorter()
    for path, header in includes(*MAY_INCLUDE):
        for user, used in zip(PurePath(path).parents[::-1], PurePath(header).parents[::-1]):
            if user != used:
                folders.add(user.as_posix(), used.as_posix())
                break
    order = list(folders.static_order())  # a cycle raises an error that names its folders
    assert order.index("import/graph") < order.index("import/onnx")


def test_no_folder_and_those_inside_it_include_each_other():
    folders = TopologicalSorter()
    for path, header in includes(*MAY_INCLUDE):
        user, used = path.rpartition("/")[0], header.rpartition("/")[0]
        if user != used:
            folders.add(user, used)
    order = list(folders.static_order())  # a cycle raises an error that names its folders
    assert order.index("passes/base") < order.index("passes/gradient") < order.index("passes")


def test_formats_and_readers_know_nothing_of_each_other():
    for user, other in (("formats", "readers"), ("readers", "formats")):
        assert [pair for pair in includes(f"runtime/data/{user}") if f"/{other}/" in pair[1]] == []


def test_only_the_size_module_looks_inside_sizes():
    users = {path for path, text in sources(*MAY_INCLUDE, "tests").items() if re.search(r"(\.|->)private_", text)}
    assert users
    assert {path for path in users if not path.startswith("ir/size")} == set()


def test_the_architecture_page_has_every_stage():
    page = (ROOT / "docs/contributing/architecture.md").read_text()
    tables = [
        (ROOT / path).read_text() for path in ("passes/pipeline.c", "codegen/cpu/target.c", "codegen/cuda/target.c")
    ]
    stages = set(re.findall(r'\{"([a-z0-9-]+)", (?:\.on_|\.print|pass_)', "".join(tables)))
    first_cells = re.findall(r"^\|([^|]*)\|", page.partition("| Stage |")[2], re.MULTILINE)
    assert stages and set(re.findall(r"`([^`]+)`", "".join(first_cells))) == stages


def test_the_architecture_page_names_files_that_exist():
    page = (ROOT / "docs/contributing/architecture.md").read_text()
    paths = re.findall(rf"`((?:{'|'.join(MAY_INCLUDE)}|tests)/[^`]*)`", page)
    assert paths and [path for path in paths if not (ROOT / path).exists()] == []
