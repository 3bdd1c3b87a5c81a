"""A new row of ir/ops.def does not compile until each place that must know the op has a case for it."""

import re

import pytest
from helpers import ROOT, run

CLASSES = set(re.findall(r'^OP\(\w+, +"\w+", +(\w+)', (ROOT / "ir/ops.def").read_text(), re.MULTILINE))

# Each file, with the classes of op that it must know one by one.
PLACES = {
    "frontend/assemble/padding.c": {"INDEXED"},
    "ir/op.c": {"REDUCTION"},
    "ir/print.c": CLASSES - {"ELEMENTWISE", "REDUCTION"},
    "ir/scalar.c": {"ELEMENTWISE"},
    "ir/verify.c": CLASSES - {"ELEMENTWISE", "REDUCTION"},
    "passes/decompose/decompose.c": {"COMPOSITE"},
    "passes/generation/masks.c": {"VIEW"},
    "passes/gradient/rules.c": CLASSES,
    "passes/kernels/buffers.c": {"LEAF"},
    "passes/kernels/lower.c": {"OPAQUE"},
    "passes/kernels/values.c": {"INDEXED"},
    "passes/kernels/views.c": {"VIEW"},
    "codegen/cuda/kernels/writer.c": {"REDUCTION"},
    "tests/oracle/interpret.c": CLASSES - {"ELEMENTWISE"},
}


@pytest.mark.parametrize("path", PLACES)
def test_a_forgotten_case_fails_the_build(tmp_path, path):
    rows = "".join(f'OP(NOVEL_{name}, "novel", {name}, 1, ANY, 1, ALL, POINT, NONE)\n' for name in CLASSES)
    (tmp_path / "ir").mkdir()
    (tmp_path / "ir/ops.def").write_text((ROOT / "ir/ops.def").read_text().replace("#undef OP", rows + "#undef OP"))
    flags = ["-fsyntax-only", "-Werror=switch", "-D_GNU_SOURCE", "-I", tmp_path, "-I", ROOT]
    done = run("cc", *flags, ROOT / path, status=1)
    assert set(re.findall(r"OP_NOVEL_(\w+)", done.stderr)) == PLACES[path]
