"""A convolution with few of Winograd's tiles multiplies them straight from its taps, and gets the same bits."""

import ctypes
import re

import numpy as np
import pytest
from helpers import run, write_npz, write_safetensors
from numpy.lib.stride_tricks import sliding_window_view

# More channels than one pass takes, and a last vector of outputs that is partly empty.
CHANNELS, OUTPUTS = 43, 70
MODEL = f"""input x: f32[batch, {CHANNELS}, {{0}}, {{0}}]
conv = Conv2d({CHANNELS}, {OUTPUTS}, 3, padding = 1, bias = false)
output y = conv(x)
"""


def draw(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("f4")


def write_taps(path, seed):
    taps = draw(OUTPUTS, CHANNELS, 3, 3, seed=seed)
    write_safetensors(path, {"conv.weight": taps})
    return taps


def assert_convolved(found, x, taps):
    windows = sliding_window_view(np.pad(x.astype("f8"), [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    wanted = np.einsum("nchwij,ocij->nohw", windows, taps.astype("f8"), optimize=True)
    np.testing.assert_allclose(found, wanted, atol=1e-5 * np.abs(wanted).max())


@pytest.mark.parametrize("target", [(), ("--cpu", "x86-64-v3"), ("--lanes", "16")])
@pytest.mark.parametrize("side", [7, 11])
def test_an_image_has_the_same_bits_alone_and_in_a_batch(dlc, tmp_path, target, side):
    x, taps = draw(9, CHANNELS, side, side), write_taps(tmp_path / "w.safetensors", 1)
    command = [dlc.compile(MODEL.format(side), *target), "predict", "--data", write_npz(tmp_path / "x.npz", x=x)]

    def predict(*options):
        run(*command, "--weights", tmp_path / "w.safetensors", "--out", tmp_path / "y.npz", *options)
        return np.load(tmp_path / "y.npz")["y"]

    together = predict("--batch-size", 9)
    assert_convolved(together, x, taps)
    assert np.array_equal(together, predict("--batch-size", 8))  # the last batch has one
    assert np.array_equal(together, predict("--batch-size", 1, "--threads", 3))
    assert np.array_equal(together, predict("--batch-size", 1, "--find-non-finite"))  # which keeps nothing


@pytest.mark.unsanitized
def test_a_large_batch_after_a_small_one_has_the_latest_weights(dlc, tmp_path):
    dlc(dlc.source(MODEL.format(7)), "--no-cuda", "--emit", "library", "-o", tmp_path / "net")
    library, model, x = ctypes.CDLL(str(tmp_path / "libnet.so")), ctypes.c_void_p(), draw(9, CHANNELS, 7, 7)
    assert library.net_create(ctypes.byref(model), None) == 0
    for seed in (1, 2):
        taps = write_taps(tmp_path / "w.safetensors", seed)
        assert library.net_load(model, bytes(tmp_path / "w.safetensors")) == 0
        for rows in (1, 9, 1):
            y = np.zeros((rows, OUTPUTS, 7, 7), "f4")
            inputs, outputs = ((ctypes.c_void_p * 1)(array.ctypes.data) for array in (x, y))
            assert library.net_predict(model, ctypes.c_int64(rows), inputs, outputs) == 0
            assert_convolved(y, x[:rows], taps)
    library.net_destroy(model)


@pytest.mark.parametrize(("cpu", "side", "has_tile"), [("v4", 14, True), ("v4", 20, False), ("v3", 7, True)])
def test_small_maps_have_a_tile_for_taps(dlc, cpu, side, has_tile):
    code = dlc.dump(MODEL.format(side), "llvm", "--cpu", f"x86-64-{cpu}")
    assert bool(re.search(r"@taps_tile\b", code)) == has_tile


def test_a_batch_of_one_takes_the_method_only_where_the_weights_are_kept(dlc):
    dump = dlc.dump(MODEL.format(7) + "loss = mean(y)\ntrain { batch_size = 1 }", "kernels")
    phases = dict(re.findall(r"^== (\w+) ==$(.*?)(?=^== |\Z)", dump, re.MULTILINE | re.DOTALL))
    assert ["Winograd" in phases[name] for name in ("train", "eval", "predict")] == [False, False, True]
