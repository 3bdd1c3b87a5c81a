"""Running executables on the simulated GPU, and reading what it counted."""

import json

import pytest


def simulator(build, **settings):
    """The environment that selects the simulated GPU: `devices=2` sets GPUSIM_DEVICES. Skips the test without one."""
    folder = build / "gpusim"
    if not (folder / "libcuda.so.1").exists():
        pytest.skip("the simulated GPU needs the CUDA toolkit")
    # With nowhere to remember its self-checks, no run depends on an earlier one.
    environment = {"LD_LIBRARY_PATH": folder, "XDG_CACHE_HOME": "/dev/null"}
    return environment | {f"GPUSIM_{name.upper()}": value for name, value in settings.items()}


def read_report(path, kind):
    """The lines of one kind, "step", "total" or "kernel", from the file that `report=` named."""
    return [line for line in map(json.loads, path.read_text().splitlines()) if line["kind"] == kind]
