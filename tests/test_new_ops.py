"""A new row of ir/ops.def does not compile until each place that must know the op has a case for it."""

import pytest
from helpers import ROOT, run

PLACES = {
    "ELEMENTWISE": ["ir/scalar.c", "passes/gradient/rules.c"],
    "VIEW": ["tests/oracle/interpret.c", "passes/gradient/rules.c", "passes/kernels/views.c"],
    "COMPOSITE": ["tests/oracle/interpret.c", "passes/gradient/rules.c", "passes/decompose.c"],
}


@pytest.mark.parametrize("kind", PLACES)
def test_a_forgotten_case_fails_the_build(tmp_path, kind):
    (tmp_path / "ir").mkdir()
    row = f'OP(NOVEL, "novel", {kind}, 1, 1, ALL, POINT)\n#undef OP'
    (tmp_path / "ir/ops.def").write_text((ROOT / "ir/ops.def").read_text().replace("#undef OP", row))
    for path in sorted({path for paths in PLACES.values() for path in paths}):
        flags = ["-fsyntax-only", "-Werror=switch", "-D_GNU_SOURCE", "-I", tmp_path, "-I", ROOT]
        done = run("cc", *flags, ROOT / path, status=int(path in PLACES[kind]))
        assert ("OP_NOVEL" in done.stderr) == (path in PLACES[kind])
