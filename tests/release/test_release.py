"""What worked with a release keeps working. Its folder has its examples, the signatures of its library, a header and a
run that it wrote, and in answers.json what it gave for `use` below. Change none of those files."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import read_log, run, write_npz
from signatures import library_signatures

pytestmark = pytest.mark.unsanitized

RELEASE = Path(__file__).with_name("d1305c7")
MLP = RELEASE / "programs/mlp/model.dl"


def write_rows(folder):
    image = (np.arange(6 * 784).reshape(6, 28, 28) * 7 % 251).astype(np.uint8)
    write_npz(folder / "rows.npz", image=image, label=np.arange(6, dtype=np.int32))
    lines = [";".join(["é", *map(str, row.ravel())]) for row in image]
    (folder / "rows.csv").write_text("\n".join(["a title", *lines]), encoding="latin1")


def use(compiler, folder):
    """Calls the library and runs the command lines, on a copy of the release's run."""
    write_rows(folder)
    shutil.copytree(RELEASE / "run", folder / "run")
    run(compiler, MLP, "-D", "hidden=2", "--no-cuda", "--emit", "library", "-o", folder / "mlp")
    shutil.copy(RELEASE / "mlp.h.stored", folder / "mlp.h")
    run("cc", "-I", ".", RELEASE / "caller.c", "libmlp.a", "-lm", "-pthread", "-o", "caller", cwd=folder)
    called = run("./caller", cwd=folder).stdout
    run(RELEASE / "commands.sh", MLP, cwd=folder, env={"PATH": f"{compiler.parent}:{os.environ['PATH']}"})
    return {
        "called": [float(word) for word in called.split()],
        "scores": list(json.loads((folder / "scores.json").read_text()).values()),
        "from_npz": np.load(folder / "probs.npz")["probs"][-1].tolist(),
        "from_csv": [float(cell) for cell in (folder / "probs.csv").read_text().splitlines()[-1].split(",")[1:]],
        "losses": [line["loss"] for line in read_log(folder / "run") if "loss" in line],
    }


def test_its_command_lines_its_caller_and_its_run_give_its_answers(dlc, tmp_path):
    answers = json.loads((RELEASE / "answers.json").read_text())
    assert use(dlc.path, tmp_path) == {name: pytest.approx(values, rel=1e-5) for name, values in answers.items()}


@pytest.mark.parametrize("program", sorted(RELEASE.glob("programs/*/model.dl")), ids=lambda path: path.parent.name)
def test_its_examples_compile_without_a_warning(dlc, program):
    assert dlc.check(program) == ""


def test_its_library_takes_the_same_arguments_with_the_same_defaults():
    today = {signature.partition("(")[0]: signature.replace("*", "") for signature in library_signatures()}
    for signature in (RELEASE / "signatures.txt").read_text().splitlines():
        # Parameters may gain a default, and more may follow them.
        pattern = re.sub(r"(?<=[( ])(\w+)(?=,|$)", r"\1( = [^,]+)?", re.escape(signature[:-1]).replace("\\ ", " "))
        assert re.match(pattern + r"[,)]", today[signature.partition("(")[0]]), signature
