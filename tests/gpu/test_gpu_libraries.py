"""An executable finds NVIDIA's libraries where they are installed, and needs no more than the driver for CUDA 12.0."""

import re
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, cmake_settings, run

from gpu.rig import CLASSIFIER, Rig, assert_close, classifier_rows, outcome


@pytest.fixture
def rig(dlc, build, tmp_path):
    return Rig(dlc, build, tmp_path, CLASSIFIER, classifier_rows(16))


@pytest.fixture
def driver_only(rig, build, tmp_path):
    folder = tmp_path / "driver"
    folder.mkdir()
    shutil.copy(build / "gpusim/libcuda.so.1", folder)
    return folder


@pytest.fixture
def toolkit(build):
    found = cmake_settings(build).get("CUDAToolkit_BIN_DIR")
    return Path(found).parent if found else pytest.skip("there is no CUDA toolkit")


def fit(rig, device, **settings):
    out = rig.new_path("run")
    return rig.run("fit", device, "--steps", 2, "--log-every", 1, "--out", out, **settings).stderr, outcome(out)


def test_the_driver_alone_is_enough(rig, driver_only):
    (driver_only / "libcublas.so.13").write_text("hides any real one")
    messages, found = fit(rig, "auto", env={"LD_LIBRARY_PATH": driver_only})
    assert re.match(r"device: cuda:0 .*without cuBLAS", messages)
    assert re.search("warning: cuBLAS cannot be loaded .*libcublas.so.13.* times as long.* install", messages)
    assert rig.counts("total")[0]["products"] == 0
    assert_close(found, fit(rig, "cpu")[1])


def test_a_driver_for_cuda_12_0(rig):
    messages, found = fit(rig, "cuda", driver_version=12000)
    assert "warning" not in messages
    assert rig.counts("step")[-1]["products"] > 0
    assert_close(found, fit(rig, "cpu")[1])


@pytest.mark.parametrize(
    ("variable", "folder"),
    [
        ("CUDA_HOME", "lib64"),
        ("CONDA_PREFIX", "lib"),
        ("VIRTUAL_ENV", "lib/python3.11/site-packages/nvidia/cublas/lib"),
        ("HOME", ".local/lib/python3.12/site-packages/nvidia/cu12/lib"),
        ("PATH", "../lib/python3.10/dist-packages/nvidia/cublas/lib"),
    ],
)
def test_cublas_is_found_off_the_library_path(rig, build, driver_only, tmp_path, variable, folder):
    if "libcublas.so.12" in run("/sbin/ldconfig", "-p").stdout:
        pytest.skip("the loader finds this machine's own cuBLAS 12 first")
    prefix = tmp_path / "an [odd] name/bin"
    (prefix / folder).mkdir(parents=True)
    (prefix / "python3").touch(0o755)
    for name in "libcublas.so.12", "libcublasLt.so.13":
        shutil.copy(build / "gpusim" / name, prefix / folder)
    env = dict.fromkeys(["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV", "HOME", "PATH"], "")
    fit(rig, "cuda", driver_version=12040, env=env | {"LD_LIBRARY_PATH": driver_only, variable: prefix})
    assert rig.counts("step")[-1]["products"] > 0


def test_every_function_of_the_driver_is_in_cuda_12_0(toolkit):
    """cudaTypedefs.h gives the release that brought each version of a function. The runtime takes the latest."""
    header = (ROOT / "runtime/cuda/libraries/libraries.h").read_text()
    releases = re.findall(r"\*PFN_(cu\w+?)_v(\d{4,5})\)", (toolkit / "include/cudaTypedefs.h").read_text())
    names = re.findall(r"X\((cu[A-Z]\w+)\)", header)
    assert "cuInit" in names
    for name in names:
        own = [int(release) for function, release in releases if function == name]
        assert (min(own) if f"#undef {name}\n" in header else max(own)) <= 12000, name


def test_the_ptx_has_the_lowest_version_that_the_assembler_takes(dlc, toolkit, tmp_path):
    ptx = dlc.dump(CLASSIFIER, "ptx", cuda=True)
    modules = [".version " + module for module in ptx.split(".version ")[1:]]
    assert modules
    for module in modules:
        assert module.startswith(".version 6.3")
        (tmp_path / "module.ptx").write_text(module)
        run(toolkit / "bin/ptxas", "-O0", "-arch=sm_75", tmp_path / "module.ptx", "-o", tmp_path / "module.cubin")


@pytest.mark.unsanitized  # the leak checker does not know a loader that runs as the program, and blames its own data
def test_nvrtc_off_the_library_path_finds_its_builtins(dlc, toolkit, tmp_path):
    """Without its cache, the loader knows nothing of the toolkit."""
    loader = re.search(r"interpreter: (.*)]", run("readelf", "-l", dlc.path).stdout)[1]
    command = [loader, "--inhibit-cache", dlc.path, dlc.source(CLASSIFIER), "--dump", "ptx"]
    assert ".entry" in run(*command, env={"LD_LIBRARY_PATH": "", "CUDA_HOME": ""}).stdout


def test_the_version_admits_that_nvrtc_cannot_be_loaded(dlc, toolkit, tmp_path):
    (tmp_path / "libnvrtc.so.13").write_text("hides any real one")
    assert "CUDA: no (dlc cannot load NVRTC" in run(dlc.path, "--version", env={"LD_LIBRARY_PATH": tmp_path}).stdout
