"""What executables do under each launcher, on several machines, and when one of those is lost."""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, read_log, run

from mpi.jobs import MODEL, TIMEOUT, Job
from mpi.launcher import NOTE_PROCESS, OPTIONS, isolated, machines, mpirun

pytestmark = pytest.mark.unsanitized  # Open MPI never frees all that it takes
HERE = Path(__file__).parent
TORCHRUN = {"WORLD_SIZE": 2, "RANK": 0, "TORCHELASTIC_RUN_ID": "none"}
STEP = {"SLURM_STEP_NUM_TASKS": 2}
AWAIT_CHECKPOINT = "until [ -f {}/last.safetensors ]; do kill -0 $! || exit; sleep 0.05; done"


@pytest.fixture
def job(build, dlc, tmp_path):
    isolated(build)
    return Job(dlc.compile(MODEL, "--mpi"), tmp_path)


def words(*command):
    return shlex.join(map(str, command))


def test_processes_that_cannot_be_joined_stop(build, dlc, job, tmp_path):
    plain = Job(dlc.compile(MODEL), tmp_path)
    messages = run(*mpirun(build, 2), *plain.fit("out", 1), status=1).stderr
    assert "mpirun started 2 processes, but this executable cannot join them" in messages
    for each in job, plain:
        assert "torchrun started 2 processes" in run(*each.fit("out", 1), env=TORCHRUN, status=1).stderr
    messages = run(*isolated(build), *job.fit("out", 1), env=STEP | {"SLURM_PROCID": 1}, status=1).stderr
    assert "the launcher started 2 ranks, but MPI joins 1" in messages
    assert not (tmp_path / "out").exists()

    assert "each runs alone" in run(plain.exe, "plan", env=STEP | {"SLURM_PROCID": 1}).stderr
    assert "ranks" not in run(*job.fit("out", 1, "--alone"), env=TORCHRUN).stderr
    run(*mpirun(build, 1), plain.exe, "plan")


@pytest.mark.parametrize("more", [{}, {"SLURM_PROCID": 0, "SLURM_PTY_PORT": 1, "PMIX_RANK": 0}])
def test_a_shell_within_srun_is_no_launcher(job, more):
    run(job.exe, "plan", env=STEP | more)
    assert "this process runs alone" in run(*job.fit("out", 1), env=STEP | more).stderr


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_binding_to_a_core_is_told(build, job):
    for binding, is_told in ([], True), (["--bind-to", "none"], False):
        launch = [*isolated(build), "mpirun", "--allow-run-as-root", "--mca", "pml", "ob1", *binding, "-n", 1]
        assert ("mpirun --bind-to none lets" in run(*launch, job.exe, "plan").stderr) == is_told


def across(count, *command):
    return words("mpirun", *OPTIONS, "--host", ",".join(f"node{n + 1}" for n in range(count)), "-n", count, *command)


def test_two_machines_train_over_tcp(build, job):
    steps, gradient_bytes = 40, 4 * 256 * (8 + 3)
    script = across(2, *job.fit("shared", steps)) + """ && awk '$1 == "eth0:" { print $2 + $10 }' /proc/net/dev"""
    assert int(run(*machines(build, 2), "sh", "-c", script).stdout.split()[-1]) > 2 * steps * gradient_bytes
    job.assert_trained_as_one_process("shared", steps)


@pytest.mark.parametrize(
    ("blow", "message"),
    [
        ("kill -KILL $(cat process2)", r"rank 2 .* node3 .* signal 9"),
        (words(HERE / "machines.sh", "on", "switch", "ip link set node3 down"), r"waiting for rank 2 on node3\n"),
    ],
    ids=["killed", "cut"],
)
def test_a_lost_machine_ends_the_job_which_resumes_without_it(build, job, tmp_path, blow, message):
    training = job.fit("shared", 10**6, "--save-every", 3, "--log-every", 1, *TIMEOUT)
    script = f"{across(3, *NOTE_PROCESS, *training)} &\n{AWAIT_CHECKPOINT.format('shared')}\n{blow}\nwait $!"
    done = run(*machines(build, 3), "sh", "-c", script, cwd=tmp_path, status=None)
    assert done.returncode != 0
    assert re.search(message, done.stderr), done.stderr[-2000:]

    steps = read_log(tmp_path / "shared")[-1]["step"] + 5
    assert "resum" in run(*machines(build, 2), "sh", "-c", across(2, *job.fit("shared", steps, "--resume"))).stderr
    job.assert_trained_as_one_process("shared", steps)


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("sbatch"), reason="needs Slurm, and root for its daemons")
def test_the_slurm_recipe_trains_and_resumes(build, job, tmp_path):
    page = (ROOT / "docs/reference/scaling.md").read_text()
    recipe = re.search(r"```text\n(#!/bin/bash\n#SBATCH.*?)```", page, re.DOTALL)
    (tmp_path / "recipe").write_text(recipe[1])
    (tmp_path / "model").write_text(f'#!/bin/sh\nexec {job.exe} "$@" --device cpu --threads 1 --steps $STEPS\n')
    (tmp_path / "model").chmod(0o755)
    for name in "train.npz", "test.npz":
        shutil.copy(job.data, tmp_path / name)
    script = f"""
        for steps in 3 6; do
            STEPS=$steps sbatch --output=$steps.out recipe
            while [ -n "$(squeue --noheader)" ]; do sleep 0.1; done
        done
        srun --ntasks=2 --mpi=none {job.exe} plan 2>&1 || echo refused"""
    launch = [*machines(build, 2), HERE / "slurm.sh", "sh", "-ec", script]
    printed = run(*launch, cwd=tmp_path, env={"OMPI_MCA_pml": "ob1"}).stdout
    assert printed.endswith("refused\n")
    messages = (tmp_path / "6.out").read_text()
    assert "8 ranks" in messages, messages
    assert "resuming from step 3" in messages
    job.assert_trained_as_one_process("run", 6, "--batch-size", 128)
