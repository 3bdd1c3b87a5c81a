"""What an executable needs of the machine that runs it."""

import re
import shutil

import numpy as np
import pytest
from helpers import EXAMPLES, ROOT, read_safetensors, run
from small_model import MODEL, WEIGHTS, assert_predicts, write_inputs

pytestmark = pytest.mark.unsanitized
needs_qemu = pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="needs qemu-user")
AARCH64 = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]


@pytest.fixture
def mlp(dlc):
    return dlc.compile(EXAMPLES / "mlp/model.dl", cuda=True)


def test_the_mlp_is_under_3_megabytes(mlp):
    assert mlp.stat().st_size < 3_000_000


def test_an_executable_has_no_symbol_table_and_no_ptx_as_text(mlp):
    assert "no symbols" in run("objdump", "--syms", mlp).stdout
    assert b".visible .entry" not in mlp.read_bytes()


def test_only_libc_and_libm_are_needed(mlp):
    needed = set(re.findall(r"NEEDED +(\S+)", run("objdump", "-p", mlp).stdout))
    assert "libc.so.6" in needed
    assert needed <= {"libc.so.6", "libm.so.6", "ld-linux-x86-64.so.2"}


@pytest.mark.skipif(not re.search(r"\b2\.36\n", run("ldd", "--version").stdout), reason="the figure is for Debian 12")
def test_the_oldest_glibc_is_as_documented(mlp):
    newest = max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", run("objdump", "-p", mlp).stdout))
    assert f"glibc 2.{newest} or later" in (ROOT / "docs/reference/shipping.md").read_text()


def test_portable_code_holds_three_levels(dlc, tmp_path):
    exe = dlc.compile(MODEL, "--cpu", "portable")
    assert "x86-64, x86-64-v3, x86-64-v4" in run(exe, "--version").stdout
    assert_predicts(tmp_path, exe)


@needs_qemu
@pytest.mark.parametrize(("processor", "level"), [("qemu64", ""), ("SandyBridge", ""), ("Haswell", "-v3")])
def test_portable_code_suits_the_processor(dlc, tmp_path, processor, level):
    command = ["qemu-x86_64", "-cpu", processor, dlc.compile(MODEL, "--cpu", "portable")]
    assert f"cpu (x86-64{level})" in run(*command, "plan").stderr
    assert_predicts(tmp_path, *command)


@needs_qemu
@pytest.mark.parametrize(
    ("target", "processor", "lacking"),
    [("x86-64-v3", "Nehalem", "avx2"), ("x86-64-v3", "Haswell,-xsave", "avx2"), ("x86-64-v4", "Haswell", "avx512f")],
)
def test_an_older_processor_gets_a_message(dlc, target, processor, lacking):
    message = run("qemu-x86_64", "-cpu", processor, dlc.compile(MODEL, "--cpu", target), "plan", status=1).stderr
    assert re.search(f"compiled for {target}, and this processor lacks .*{lacking}.*--cpu portable", message)


def test_aarch64(dlc, tmp_path):
    if "aarch64" not in dlc("--version").stdout or not shutil.which(AARCH64[0]):
        pytest.skip("needs scripts/add-aarch64 and qemu-user")
    exe = dlc.compile(MODEL, "--cpu", "aarch64")
    assert_predicts(tmp_path, *AARCH64, exe)
    rows, weights = write_inputs(tmp_path)
    trained = []
    for name, command in (("arm", [*AARCH64, exe]), ("here", [dlc.compile(MODEL)])):
        run(*command, "fit", "--data", rows, "--weights", weights, "--steps", 5, "--out", tmp_path / name)
        trained.append(read_safetensors(tmp_path / name / "last.safetensors"))
    for name, first in WEIGHTS.items():
        assert not np.allclose(trained[0][name], first)
        np.testing.assert_allclose(trained[0][name], trained[1][name], atol=1e-5)
