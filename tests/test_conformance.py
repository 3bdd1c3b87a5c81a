"""Holds dlc against PyTorch's recorded answers, where `--conformance DIR` names a suite with its own check.py."""

import sys

import pytest
from gpusim.simulated import simulator
from helpers import run


def pytest_generate_tests(metafunc):
    if "case" in metafunc.fixturenames:
        suite = metafunc.config.getoption("--conformance")
        metafunc.parametrize("case", sorted(path.name for path in suite.glob("cases/*")) if suite else [])


@pytest.fixture
def check(conformance, dlc):
    def check(*arguments, env=None):
        done = run(sys.executable, conformance / "check.py", dlc.path, *arguments, env=env, status=None, timeout=600)
        assert done.returncode == 0, done.stdout + done.stderr

    return check


def test_rejected_programs(check):
    check("rejected")


def test_optimised(check, case):
    check(case, "--dlc-flags=--no-cuda")


def test_every_fast_path_on_the_simulator(check, case, build):
    flags = ["--dlc-flags=--force-fast-paths", "--run-flags=--self-check strict"]
    check(case, "--device", "cuda", *flags, env=simulator(build))


def test_unoptimised(check, case):
    check(case, "--dlc-flags=-O0 --no-cuda")
