"""A process in which dlc is not the only user of the GPU."""

import ctypes

import numpy as np
import pytest
from gpusim.rig import Rig as DriverRig

from gpu.rig import Rig, assert_close, outcome

LOOPING = """input x: f32[batch, 5, 4]
input y: f32[batch, 6]
cell = GRU(4, 6)
states, last = cell(x)
loss = mse_loss(states[:, -1], y)
train {
  optimizer = sgd(0.1)
  batch_size = 4
}
"""


def test_a_spoilt_capture_is_launched_directly(dlc, build, tmp_path):
    generator = np.random.default_rng(0)
    rows = {"x": generator.normal(size=(8, 5, 4)).astype("f4"), "y": generator.normal(size=(8, 6)).astype("f4")}
    rig = Rig(dlc, build, tmp_path, LOOPING, rows)
    expected = outcome(rig.fit("cuda", 3))
    for launch in (1, 4):  # the second is inside the loop
        out = rig.new_path("run")
        rig.run("fit", "cuda", "--steps", 3, "--log-every", 1, "--out", out, spoiling_launch=launch)
        assert rig.counts("total")[0]["graph_launches"] == 0
        assert_close(outcome(out), expected, tolerance=0)


class Options(ctypes.Structure):
    _fields_ = [("device", ctypes.c_char_p), ("others", ctypes.c_int64 * 3)]


@pytest.mark.unsanitized
def test_a_library_leaves_its_caller_the_context_that_it_had(dlc, build, tmp_path):
    driver = DriverRig(build)
    dlc(dlc.source("input x: f32[batch]\noutput y = 2 * x\n"), "--emit", "library", "-o", tmp_path / "net")

    def scenario(gpu):
        own = gpu.use(1)
        net, model = ctypes.CDLL(str(tmp_path / "libnet.so")), ctypes.c_void_p()
        x, y = np.arange(3, dtype="f4"), np.zeros(3, "f4")
        inputs, outputs = ((ctypes.c_void_p * 1)(array.ctypes.data) for array in (x, y))

        def check(status, expected=0):
            assert status == expected
            assert gpu.make("cuCtxGetCurrent") == own

        check(net.net_create(ctypes.byref(model), ctypes.byref(Options(b"cuda:0"))))
        for _ in range(20):  # more than the simulator's stack of contexts holds
            check(net.net_predict(model, ctypes.c_int64(3), inputs, outputs))
        assert (y == 2 * x).all()
        check(net.net_load(model, b"absent"), 1)
        net.net_destroy(model)
        check(net.net_create(ctypes.byref(model), ctypes.byref(Options(b"cuda:0", (2**50, 0, 0)))), 1)
        net.net_destroy(model)
        check(0)

    driver.start(scenario, GPUSIM_DEVICES=2).expect()
