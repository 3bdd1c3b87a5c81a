"""Executables built with --mpi give one process's answers on any number of ranks, and end when a rank fails."""

import re
import shlex
import signal
import sys

import numpy as np
import pytest
from gpusim.simulated import read_report, require_nccl, simulator
from helpers import read_log, run, run_json, write_npz

from mpi.jobs import MODEL, TIMEOUT, Job, make_rows
from mpi.launcher import isolated, mpirun, strike_a_rank

pytestmark = pytest.mark.unsanitized  # Open MPI never frees all that it takes


@pytest.fixture
def job(build, dlc, tmp_path):
    isolated(build)
    return Job(dlc.compile(MODEL, "--mpi"), tmp_path)


def test_three_ranks_give_one_process_s_answers(build, job, tmp_path):
    run(*mpirun(build, 3), *job.fit("shared", 6, "--log-every", 1))
    job.assert_trained_as_one_process("shared", 6)
    assert [line["step"] for line in read_log(tmp_path / "shared") if "loss" in line] == [1, 2, 3, 4, 5, 6]

    common = ["--data", job.data, "--weights", tmp_path / "alone/last.safetensors", "--batch-size", 4]
    scores, predictions = [], []
    for launcher in ["env"], mpirun(build, 3):
        scores.append(run_json(*launcher, job.exe, "eval", *common))
        run(*launcher, job.exe, "predict", *common, "--out", out := tmp_path / f"{len(launcher)}.npz")
        predictions.append(np.load(out)["scores"])
    assert scores[1] == pytest.approx(scores[0], rel=1e-5)
    np.testing.assert_allclose(predictions[1], predictions[0], atol=1e-5)


def test_each_rank_takes_a_simulated_gpu_of_its_own(build, dlc, job, tmp_path):
    environment = simulator(build, devices=3, report=tmp_path / "report")
    require_nccl(build)
    on_gpus = Job(dlc.compile(MODEL, "--mpi", cuda=True), tmp_path)
    run(*mpirun(build, 3), *on_gpus.fit("shared", 4, "--device", "cuda"), env=environment)
    job.assert_trained_as_one_process("shared", 4)
    working = [total for total in read_report(tmp_path / "report", "total") if total["collectives"]]
    assert sorted(total["device"] for total in working) == [0, 1, 2]
    assert len({total["process"] for total in working}) == 3


def test_a_stalled_gpu_ends_the_job_and_is_named(build, dlc, tmp_path):
    environment = simulator(build, devices=3, faulty_device=1, stalling_launch=100)
    require_nccl(build)
    training = Job(dlc.compile(MODEL, "--mpi", cuda=True), tmp_path).fit("shared", 99, *TIMEOUT)
    messages = run(*mpirun(build, 3), *training, env=environment, status=1).stderr
    assert re.search(r"error: rank 1: its GPU, simulated GPU 1, has stalled|waiting for rank 1 ", messages), messages


@pytest.mark.parametrize(
    ("blow", "message"),
    [(signal.SIGKILL, r"rank 1 .* signal 9"), (signal.SIGSTOP, r"--timeout\), waiting for rank 1 ")],
)
def test_a_lost_rank_ends_the_job_which_resumes_on_fewer(build, job, tmp_path, blow, message):
    training = job.fit(
        "shared", 10**6, "--save-every", 3, "--log-every", 1, *(TIMEOUT if blow == signal.SIGSTOP else [])
    )
    messages = strike_a_rank(
        mpirun(build, 3), training, tmp_path, 1, blow, (tmp_path / "shared/last.safetensors").exists
    )
    assert re.search(message, messages), messages[-2000:]

    steps = read_log(tmp_path / "shared")[-1]["step"] + 5
    assert "resum" in run(*mpirun(build, 2), *job.fit("shared", steps, "--resume")).stderr
    job.assert_trained_as_one_process("shared", steps)


def test_a_bad_row_ends_the_job_and_names_its_rank(build, job):
    rows = make_rows(17)
    rows["word"][12] = 50
    write_npz(job.data, **rows)
    messages = run(*mpirun(build, 2), *job.fit("shared", 2, "--no-shuffle"), status=1).stderr
    assert re.search(r"error: rank 1: .*\b50\b", messages), messages


def test_mpi_is_needed_only_under_a_launcher(job):
    loaded = run(job.exe, "plan", env={"LD_DEBUG": "files"}).stderr
    assert "libc.so" in loaded
    assert "libmpi" not in loaded


# The whole suite takes too long for every change. These are the cases whose rows meet.
@pytest.mark.parametrize(("name", "ranks"), [("batch_axis", 2), ("sparse", 3)])
def test_conformance(conformance, build, dlc, name, ranks):
    flags = ["--dlc-flags=--mpi --no-cuda", "--launcher", shlex.join(mpirun(build, ranks))]
    done = run(sys.executable, conformance / "check.py", dlc.path, name, *flags, status=None)
    assert done.returncode == 0, done.stdout + done.stderr
