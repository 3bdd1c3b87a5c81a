"""Each fast path proves itself first. One that is made to fail gives way, loudly, and the results stay right."""

import re

import pytest
from gpusim.simulated import require_nccl
from helpers import write_jsonl

from gpu.rig import CLASSIFIER, Rig, assert_close, classifier_rows, outcome

WARNING = r"warning: model.dl:[\d,]+: {} fails its self-check for kernel contract.*: {}.*\. Falling back to {}\n"


@pytest.fixture
def rig(dlc, build, tmp_path):
    return Rig(dlc, build, tmp_path, CLASSIFIER, classifier_rows(16))


def fit(rig, *options, device="cuda", cache=None, **settings):
    """Gives the messages, and the outcome if there is one."""
    out, env = rig.new_path("run"), {"XDG_CACHE_HOME": cache} if cache else {}
    done = rig.run("fit", device, "--steps", 2, "--log-every", 1, "--out", out, *options, env=env, **settings)
    return done.stderr, outcome(out) if (out / "last.safetensors").exists() else None


def products(rig, *options, **settings):
    fit(rig, *options, **settings)
    return rig.counts("total")[0]["products"]


def test_a_check_changes_no_result(rig):
    messages, checked = fit(rig, "--self-check", "strict")
    assert "warning" not in messages
    assert_close(checked, fit(rig, "--self-check", "off")[1], 0)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("wrong", "its relative error"),
        ("coarse", "its relative error"),
        ("unwritten", "1 elements are NaN or unwritten"),
        ("unrepeatable", "two runs give different bits"),
        ("overrun", "it writes past"),
        ("refused", "cublasLtMatmul failed"),
    ],
)
def test_each_fault_is_caught(rig, fault, reason):
    messages, found = fit(rig, faults=f"{fault}:cublasLt")
    assert re.search(WARNING.format("cuBLASLt", reason, "cuBLAS"), messages), messages
    assert_close(found, fit(rig, "--no-fast-path", "cublaslt")[1], 0)


def test_the_plain_kernel_is_the_last_resort(rig):
    messages, found = fit(rig, faults="wrong:cublas")
    assert re.search(WARNING.format("cuBLAS", "", "the plain kernel"), messages), messages
    assert rig.counts("step")[-1]["products"] == 0
    assert_close(found, fit(rig, device="cpu")[1])


def test_without_the_check_the_fault_would_reach_the_weights(rig):
    faulty, sound = fit(rig, "--self-check", "off", faults="wrong:cublas")[1], fit(rig)[1]
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        assert_close(faulty, sound)


@pytest.mark.parametrize("fault", ["unplanned", "unopened"])
def test_cublas_serves_where_cublaslt_cannot(rig, fault):
    assert_close(fit(rig, faults=f"{fault}:cublasLt")[1], fit(rig, "--no-fast-path", "cublaslt")[1], 0)


def test_strict_makes_a_failure_an_error(rig):
    messages, found = fit(rig, "--self-check", "strict", faults="wrong:cublasLt", status=1)
    assert re.search(r"error: .*model.dl:[\d,]+: cuBLASLt fails its self-check", messages), messages
    assert found is None


def test_strict_also_checks_the_sizes_that_get_no_graph(dlc, build, tmp_path):
    model = "size length <= 40\ninput x: f32[batch, length, 16]\noutput y = sum(x @ x.transpose(1, 2), [1, 2])"
    rig = Rig(dlc, build, tmp_path, model, {})
    rig.data = write_jsonl(rig.new_path("data.jsonl"), [{"x": [[1.0] * 16] * length} for length in range(16, 40)])
    passes = {}
    for mode in ("on", "strict"):
        options = ["--batch-size", 1, "--self-check", mode, "--out", rig.new_path("outputs.npz")]
        rig.run("predict", "cuda", *options, env={"XDG_CACHE_HOME": tmp_path / mode})
        (verdicts,) = (tmp_path / mode).glob("dlc/*")
        passes[mode] = verdicts.read_text().count("passed")
    assert passes == {"on": 16, "strict": 24}


def test_a_pass_is_remembered_for_the_device_and_the_library(rig, tmp_path):
    cache = tmp_path / "cache"
    unchecked, checked = products(rig, "--self-check", "off"), products(rig, cache=cache)
    assert checked > unchecked
    assert products(rig, cache=cache) == unchecked
    assert products(rig, "--self-check", "again", cache=cache) == checked
    assert products(rig, "--tf32", cache=cache) == checked
    assert products(rig, cache=cache, cublas_version=120103) == checked
    assert products(rig, cache=cache, driver_version=12040) == checked
    assert products(rig, "--batch-size", 4, cache=cache) == checked
    fit(rig, device="cuda:1", cache=cache, devices=2)
    assert rig.counts("total")[1]["products"] == checked


def test_a_failure_is_looked_at_again(rig, tmp_path):
    for _ in range(2):
        assert "relative error" in fit(rig, cache=tmp_path, faults="wrong:cublasLt")[0]
    assert "warning" not in fit(rig, cache=tmp_path)[0]


def test_a_damaged_file_only_costs_the_checks(rig, tmp_path):
    checked = products(rig, cache=tmp_path)
    (path,) = tmp_path.glob("dlc/self-checks-v1-*.txt")
    first_line = path.read_bytes().splitlines()[0]
    path.write_bytes(b"\xff\0 x\n\n \npassed\n" + first_line)
    assert products(rig, cache=tmp_path) == checked
    assert products(rig, cache=tmp_path) < checked


def test_what_crashed_is_not_run_again(rig, tmp_path):
    messages, _ = fit(rig, cache=tmp_path, faults="crash:cublasLt", status=1)
    assert "cuBLASLt fails its self-check" in messages
    assert "the next run will do without it" in messages
    messages, found = fit(rig, cache=tmp_path, faults="crash:cublasLt")
    assert re.search(WARNING.format("cuBLASLt", "it has crashed in an earlier run", "cuBLAS"), messages), messages
    assert_close(found, fit(rig, device="cpu")[1])
    assert "warning" not in fit(rig, "--self-check", "again", cache=tmp_path)[0]
    assert "warning" not in fit(rig, cache=tmp_path)[0]


def test_a_trial_that_never_ended_is_not_run_again(rig, tmp_path):
    fit(rig, cache=tmp_path)
    (path,) = tmp_path.glob("dlc/*")
    path.write_text(path.read_text().splitlines(keepends=True)[0])
    messages, _ = fit(rig, cache=tmp_path)
    assert len(re.findall(WARNING.format("cuBLASLt", "an earlier run ended", "cuBLAS"), messages)) == 1, messages


def test_ranks_fall_back_together(rig, build):
    require_nccl(build)
    messages, found = fit(rig, device="cuda:all", devices=2, faulty_device=1, faults="wrong:cublasLt")
    assert re.search("cuda:0 .* also falls back where cuBLASLt has failed on rank 1", messages), messages
    assert_close(found, fit(rig, "--no-fast-path", "cublaslt", device="cuda:all", devices=2)[1], 0)


def test_wrong_usage(rig):
    assert "not 'yes'" in rig.run("plan", "cuda", "--self-check", "yes", status=2).stderr
    assert "cublas, or all, not 'blas'" in rig.run("plan", "cuda", "--no-fast-path", "cudnn,blas", status=2).stderr
