"""A command runs where it was asked to, or says why it cannot and what would cure that."""

import json
import re
from pathlib import Path

import pytest
from helpers import run

from gpu.rig import CLASSIFIER, Rig, classifier_rows

MACHINE_HAS_GPU = any(
    (device / "vendor").read_text() == "0x10de\n" and (device / "class").read_text().startswith("0x03")
    for device in Path("/sys/bus/pci/devices").glob("*")
)
without_hardware = pytest.mark.skipif(MACHINE_HAS_GPU, reason="this machine has a real GPU")


@pytest.fixture
def rig(dlc, build, tmp_path):
    return Rig(dlc, build, tmp_path, CLASSIFIER, classifier_rows(8))


def first_line(done):
    return done.stderr.splitlines()[0]


def refusal(rig, device, *options, **settings):
    """The message of a `fit` whose data is missing, so that any other error comes before the data is read."""
    rig.data = rig.new_path("absent.npz")
    out = rig.new_path("run")
    message = rig.run("fit", device, "--out", out, *options, status=1, **settings).stderr
    assert "absent.npz" not in message
    assert not list(out.glob("*.safetensors"))
    return message


def test_every_command_names_its_device_first(rig):
    weights = ["--weights", rig.fit("cpu", 1) / "last.safetensors"]
    commands = {"fit": ["--out", rig.new_path("run")], "plan": [], "eval": weights}
    for command, options in (commands | {"predict": [*weights, "--out", rig.new_path("y.npz")]}).items():
        line = first_line(rig.run(command, "auto", *options))
        assert "cuda:0" in line
        assert "simulated" in line
    assert "cuda:1" in first_line(rig.run("plan", "cuda:1", devices=2))
    assert "cpu" in first_line(rig.run("plan", "cpu"))
    assert not rig.report_path.exists(), "--device cpu opened the driver"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"driver_version": 11080}, ["too old", "12.0 is needed", "11.8 was found", "525"]),
        ({"init_error": 803}, ["driver does not start", "nvidia-smi"]),
        ({"cublas_error": 1}, ["cuBLAS does not start", "libcublas.so", "--no-fast-path"]),
        ({"context_error": 46}, ["other programs"]),
        ({"capability": 70}, ["too old", "7.5 is needed", "7.0"]),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_an_unusable_gpu_is_an_error_even_for_auto(rig, settings, words):
    for device, more in [("cuda", []), ("auto", ["--device cpu"])]:
        message = refusal(rig, device, **settings)
        assert all(word in message for word in words + more), message


def test_too_little_memory(rig):
    for device in ["cuda", "auto"]:
        message = refusal(rig, device, "--batch-size", 100000, memory="16M")
        assert all(word in message for word in ["MiB", "free", "--batch-size", "--device cpu"]), message


@without_hardware
def test_no_driver(rig, tmp_path):
    (tmp_path / "libcuda.so.1").write_text("hides any real one")
    for env in [{"LD_LIBRARY_PATH": tmp_path}, None]:
        settings = {"env": env} if env else {"init_error": 34}  # the toolkit's stub
        assert "no NVIDIA driver" in refusal(rig, "cuda", **settings)
        assert re.match("device: cpu .* because no NVIDIA driver", rig.run("plan", "auto", **settings).stderr)


@without_hardware
def test_no_device(rig):
    assert "no device" in refusal(rig, "cuda", devices=0)
    assert re.match("device: cpu .* because the NVIDIA driver finds no GPU", rig.run("plan", "auto", devices=0).stderr)
    assert "because" not in first_line(rig.run("plan", "cpu", devices=0))


@without_hardware
def test_a_plan_needs_no_gpu(rig):
    assumed, found = (rig.run("plan", "cuda", "--json", capability=90, devices=count) for count in (0, 1))
    assert re.match("device: cuda .an assumed H100.* because the NVIDIA driver finds no GPU", assumed.stderr)
    for key in "launches", "bytes_moved", "flops", "tensor_core_flops":
        assert json.loads(assumed.stdout)["fit"][key] == json.loads(found.stdout)["fit"][key]
    assert json.loads(assumed.stdout)["fit_bytes"] == json.loads(found.stdout)["fit_bytes"]
    assert "does not start" in rig.run("plan", "cuda", init_error=803, status=1).stderr


def test_visible_devices(rig):
    for hidden in ["", "-1", "NoDevFiles"]:
        env = {"CUDA_VISIBLE_DEVICES": hidden}
        assert f"CUDA_VISIBLE_DEVICES set to '{hidden}'" in refusal(rig, "cuda", env=env)
        device, reason = rig.run("plan", "auto", env=env).stderr.splitlines()
        assert re.match("device: cpu .* because CUDA_VISIBLE_DEVICES hides", device)
        assert f"CUDA_VISIBLE_DEVICES set to '{hidden}'" in reason
    for mistyped in ["7", "O", "cuda:0", "-0", "-", "--1", "0,0", ",0", "all", "GPU-123456"]:
        message = refusal(rig, "auto", env={"CUDA_VISIBLE_DEVICES": mistyped})
        assert f"CUDA_VISIBLE_DEVICES set to '{mistyped}'" in message
        assert "--device cpu" in message
    env = {"CUDA_VISIBLE_DEVICES": "1"}
    assert "cuda:0" in first_line(rig.run("plan", "cuda", devices=2, env=env))
    assert "no device 1, since 1 GPU is visible" in refusal(rig, "cuda:1", devices=2, env=env)


def test_an_executable_without_gpu_code_says_why(dlc):
    assert "--no-cuda" in run(dlc.compile(CLASSIFIER), "plan", "--device", "cuda", status=1).stderr


def test_tf32_is_opted_into_and_logged(rig):
    plain = rig.fit("cuda", 1)
    assert rig.counts("total")[0]["tf32_products"] == 0
    assert "tf32" not in (plain / "log.jsonl").read_text()
    out = rig.new_path("run")
    assert "tf32" in first_line(rig.run("fit", "cuda", "--tf32", "--out", out))
    assert rig.counts("total")[0]["tf32_products"] == rig.counts("total")[0]["products"] > 0
    assert "tf32" in (out / "log.jsonl").read_text()
    assert "--tf32" in refusal(rig, "cuda", "--tf32", capability=75)


def test_a_failing_gpu_ends_the_run_without_a_checkpoint(rig):
    rig.fit("cuda", 1)
    launches, out = rig.counts("total")[0]["launches"], rig.new_path("run")
    message = rig.run("fit", "cuda", "--steps", 1, "--out", out, status=1, failing_launch=launches - 1).stderr
    assert "CUDA_ERROR_LAUNCH_FAILED" in message
    assert not (out / "last.safetensors").exists()
