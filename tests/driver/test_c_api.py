"""dlc_api.h, the interface that all libraries have. tests/python has more, through the Python package."""

from pathlib import Path

import numpy as np
import pytest
from gpusim.simulated import simulator
from helpers import ROOT, cmake_settings, read_safetensors, run

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def user(dlc, build, sanitized, tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    dlc(HERE / "api_model.dl", "--emit", "library", "-o", folder / "model")  # the runtime has a model_save too
    cc = cmake_settings(build)["CMAKE_C_COMPILER"]
    flags = ["-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-I", ROOT, "-I", folder]
    flags += ["-fsanitize=address,undefined"] if sanitized else []
    run(cc, *flags, HERE / "api_user.c", folder / "libmodel.a", "-lm", "-pthread", "-o", folder / "user")
    return folder / "user"


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_c_program_trains_and_shares_the_weights_among_contexts(user, build, tmp_path, device):
    done = run(user, device, cwd=tmp_path, env=simulator(build) if device == "cuda" else {})
    assert done.stdout + done.stderr == ""
    saved, trained = (read_safetensors(tmp_path / name) for name in ("saved.safetensors", "run/last.safetensors"))
    assert len(saved) == 3
    np.testing.assert_equal(saved, {name: trained[name] for name in saved})
