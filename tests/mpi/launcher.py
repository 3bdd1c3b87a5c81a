"""Starting MPI jobs. A launcher listens on every interface, so it gets a network namespace with only loopback."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from background import PATIENCE_SECONDS, started, wait_until
from helpers import cmake_settings, run

# These skip the search for network hardware, which takes longer than most of the jobs.
OPTIONS = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--mca", "pml", "ob1"]
# Before a command, these leave each rank's process number in the file processRANK.
NOTE_PROCESS = ["sh", "-c", 'echo $$ > process$OMPI_COMM_WORLD_RANK; exec "$@"', "sh"]


def isolated(build):
    """The words that run a command in a network of its own. Skips the test if that, or MPI, is not to be had."""
    if cmake_settings(build).get("DLC_HAVE_MPI") != "ON" or not shutil.which("mpirun"):
        pytest.skip("needs Open MPI")
    unshare = ["unshare", "-n", *(["-r"] if os.geteuid() else [])]
    words = [*unshare, "sh", "-c", 'PATH=$PATH:/usr/sbin; ip link set lo up && exec "$@"', "sh"]
    if run(*words, "true", status=None).returncode:
        pytest.skip("cannot make a network namespace")
    return words


def mpirun(build, ranks):
    """The words that start a command on that many ranks of this machine."""
    return [*isolated(build), "mpirun", *OPTIONS, "--mca", "btl", "self,vader", "-n", str(ranks)]


def machines(build, count):
    """The words that start a command on the first of that many machines: see machines.sh."""
    words = [*isolated(build), Path(__file__).with_name("machines.sh"), count]
    if run(*words, "true", status=None).returncode:
        pytest.skip("cannot join network namespaces")
    return words


def strike_a_rank(launcher, command, folder, rank, signal_number, when):
    """Signals a rank as soon as `when()` holds. That must make the job fail. Gives its messages."""
    options = {"cwd": folder, "stderr": subprocess.PIPE, "ending": subprocess.Popen.terminate}  # so the ranks end too
    with started(*launcher, *NOTE_PROCESS, *command, **options) as job:
        wait_until(when, job)
        assert job.poll() is None, job.communicate()[1]
        os.kill(int((folder / f"process{rank}").read_text()), signal_number)
        messages = job.communicate(timeout=PATIENCE_SECONDS)[1]
    assert job.returncode != 0
    return messages
