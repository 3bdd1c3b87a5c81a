"""The fixtures that every test may use. `pytest --build=DIR` chooses the build to test."""

import os
from collections import defaultdict
from pathlib import Path

import pytest

pytest.register_assert_rewrite("helpers")

from helpers import ROOT, SANITIZER_OPTIONS, Compiler, cmake_settings  # noqa: E402

# Sanitizers make compiling three times as slow.
COMPILING_TESTS = (
    "codegen/",
    "frontend/test_detection",
    "frontend/test_library",
    "generation/",
    "gpu/",
    "graph/",
    "precision/",
    "pretrained/",
    "runtime/",
    "sharding/",
)


def pytest_addoption(parser):
    parser.addoption("--build", type=Path, default=ROOT / "build", help="the build folder to test (default: build)")
    parser.addoption("--conformance", type=Path, help="the folder of a conformance suite to run as well")
    parser.addoption("--pytorch", metavar="PYTHON", help="a Python with PyTorch and scikit-learn, to compare dlc with")
    parser.addoption("--random-models", type=int, default=60, help="how many to compare with PyTorch (default: 60)")
    parser.addoption("--every-case", action="store_true", help="under sanitizers, leave out no case of a slow test")


def is_sanitized(config):
    return cmake_settings(config.getoption("--build")).get("DLC_SANITIZE") == "ON"


def pytest_configure():
    os.environ.update(SANITIZER_OPTIONS)


def earlier_cases_of_slow_tests(items):
    """All but the last case of each test that compiles an executable for every case."""
    cases = defaultdict(list)
    for item in items:
        if item.nodeid.removeprefix("tests/").startswith(COMPILING_TESTS):
            cases[item.nodeid.partition("[")[0]].append(item)
    return [item for of_one_test in cases.values() for item in of_one_test[:-1]]


def pytest_collection_modifyitems(config, items):
    if not is_sanitized(config):
        return
    left_out = [item for item in items if item.get_closest_marker("unsanitized")]
    if not config.getoption("--every-case"):
        left_out += earlier_cases_of_slow_tests([item for item in items if not item.get_closest_marker("unsanitized")])
    config.hook.pytest_deselected(items=left_out)
    left_out = set(left_out)
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(scope="session")
def build(pytestconfig):
    """The build folder."""
    return pytestconfig.getoption("--build").resolve()


@pytest.fixture(scope="session")
def sanitized(pytestconfig):
    """Whether dlc and its executables run under ASan and UBSan."""
    return is_sanitized(pytestconfig)


@pytest.fixture(scope="session")
def dlc(build, tmp_path_factory):
    """The compiler. Parallel workers share what it builds."""
    base = tmp_path_factory.getbasetemp()
    return Compiler(build / "dlc", (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "models")


@pytest.fixture(scope="session")
def pytorch(pytestconfig):
    """A Python that has PyTorch. Skips the test without one."""
    return pytestconfig.getoption("--pytorch") or pytest.skip("no --pytorch was given")


@pytest.fixture(scope="session")
def conformance(pytestconfig):
    """The folder of the conformance suite. Skips the test without one."""
    return pytestconfig.getoption("--conformance") or pytest.skip("no --conformance suite was given")
