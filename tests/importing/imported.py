"""Importing files, and running what comes of them."""

import io
import lzma
from pathlib import Path

import numpy as np
from helpers import run, write_npz

FIXTURES = Path(__file__).parent / "fixtures"


def unpack(name, folder):
    path = folder / name
    path.write_bytes(lzma.decompress((FIXTURES / f"{name}.xz").read_bytes()))
    return path


def recorded(name):
    return dict(np.load(io.BytesIO(lzma.decompress((FIXTURES / f"{name}.npz.xz").read_bytes()))))


def import_file(dlc, path, *flags, status=0):
    """Writes model.dl beside it. Gives the messages."""
    return dlc("import", path, *flags, "-o", path.parent / "model.dl", status=status).stderr


def predict(executable, folder, **inputs):
    data, weights = write_npz(folder / "data.npz", **inputs), folder / "model.safetensors"
    run(executable, "predict", "--data", data, "--weights", weights, "--out", folder / "predicted.npz")
    return dict(np.load(folder / "predicted.npz"))


def assert_close(found, wanted, name=""):
    assert found.shape == wanted.shape, name
    np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=2e-5, err_msg=name)
