"""The fixtures that every test may use. `pytest --build=DIR` chooses the build to test."""

import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("helpers")

from helpers import ROOT, SANITIZER_OPTIONS, Compiler  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--build", type=Path, default=ROOT / "build", help="the build folder to test (default: build)")
    parser.addoption("--conformance", type=Path, help="the folder of a conformance suite to run as well")
    parser.addoption("--pytorch", metavar="PYTHON", help="a Python with PyTorch and scikit-learn, to compare dlc with")
    parser.addoption("--random-models", type=int, default=60, help="how many to compare with PyTorch (default: 60)")


def is_sanitized(config):
    return "DLC_SANITIZE:BOOL=ON" in (config.getoption("--build") / "CMakeCache.txt").read_text()


def pytest_configure():
    os.environ.update(SANITIZER_OPTIONS)


def pytest_collection_modifyitems(config, items):
    if is_sanitized(config):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("unsanitized")])
        items[:] = [item for item in items if not item.get_closest_marker("unsanitized")]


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
