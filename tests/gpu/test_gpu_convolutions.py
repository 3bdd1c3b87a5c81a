"""Convolutions and their gradients, through cuDNN and without it, against the CPU."""

import re
import shutil

import numpy as np
import pytest
from helpers import ROOT, cmake_settings, write_npz

from gpu.rig import Rig, assert_close, outcome

# Each layer's input needs a gradient. `trunk` is a residual, a part of a concatenation and a convolution's operand.
VARIED = """input x: f32[batch, 3, 9, 8]
input target: f32[batch, 4]
stem = Conv2d(3, 8, 3, padding = 1)
same = Conv2d(8, 8, 1)
strided = Conv2d(16, 8, [3, 2], stride = [2, 3], padding = [1, 2], groups = 2)
dilated = Conv2d(8, 6, 2, stride = [2, 3], dilation = 2, padding = 1)
depthwise = Conv2d(6, 6, 3, stride = 2, padding = 1, groups = 6)
spread = ConvTranspose2d(6, 4, 4, stride = 2, padding = 1, output_padding = 1)
signal = Conv1d(4, 4, 1, stride = 2)
trunk = tanh(stem(x))
y = tanh(strided(cat([trunk, tanh(same(trunk) + trunk)], 1)))
y = tanh(spread(tanh(depthwise(tanh(dilated(y))))))
loss = mse_loss(mean(signal(y.flatten(2)), -1), target)
train {
  optimizer = sgd(1.0)
  batch_size = 3
}
"""

SIZED = """size height <= 12
size width <= 10
input x: f32[batch, 8, height, width]
first = Conv2d(8, 8, 3, padding = 1, bias = false)
norm = BatchNorm2d(8)
second = Conv2d(8, 8, 3, stride = 2, padding = 1)
loss = mean(second(max_pool2d(relu(norm(first(x))), 3, 2, 1)) ** 2)
train {
  optimizer = sgd(0.1)
  batch_size = 4
}
"""

DEVICES = ROOT / "tests/gpusim/cudnn/devices"
# The second batch is short.
ROWS = {
    "x": np.random.default_rng(0).normal(size=(5, 3, 9, 8)).astype("f4"),
    "target": np.random.default_rng(1).normal(size=(5, 4)).astype("f4"),
}


@pytest.fixture(autouse=True)
def needs_the_stand_in(build):
    if not (build / "gpusim/libcudnn.so.9").exists():
        pytest.skip("the simulated cuDNN needs its headers")


@pytest.fixture
def rig(dlc, build, tmp_path):
    return Rig(dlc, build, tmp_path, VARIED, ROWS, "--force-fast-paths")


def fit(rig, *options, device="cuda", **settings):
    """Gives the messages, the outcome, and how many convolutions cuDNN has run."""
    out = rig.new_path("run")
    messages = rig.run("fit", device, "--steps", 2, "--log-every", 1, "--out", out, *options, **settings).stderr
    return messages, outcome(out), device == "cuda" and rig.counts("total")[0]["convolutions"]


def test_each_path_gives_the_cpus_answers(rig):
    """The stand-in's first engines would round to bf16 or TF32, vary their bits, or overrun the memory."""
    expected = fit(rig, device="cpu")[1]
    for options, uses_cudnn in [
        (["--self-check", "strict"], True),
        (["--self-check", "off", "--no-fast-path", "cudnn"], False),
        (["--self-check", "off", "--no-fast-path", "all"], False),
    ]:
        messages, found, convolutions = fit(rig, *options)
        assert "warning" not in messages
        assert bool(convolutions) == uses_cudnn
        assert_close(found, expected)


def test_only_tf32_takes_f32_to_the_tensor_cores(rig):
    for options in [[], ["--tf32"]]:
        fit(rig, "--self-check", "off", "--no-fast-path", "cublaslt,cublas", *options)
        assert bool(rig.counts("total")[0]["tensor_core_flops"]) == bool(options)


def test_without_cudnn_a_message_says_what_that_costs(rig, build, tmp_path):
    for library in (build / "gpusim").glob("libcu[db][al]*"):
        shutil.copy(library, tmp_path)
    (tmp_path / "libcudnn.so.9").write_text("hides any real one")
    without = {"LD_LIBRARY_PATH": tmp_path}
    messages, _, convolutions = fit(rig, "--self-check", "off", env=without)
    assert re.search("warning: cuDNN 9 cannot be used .*libcudnn.so.9.* times the launches.* Install", messages)
    assert "without cuDNN" in messages.splitlines()[0]
    assert not convolutions
    fast, slow = (rig.plan(env=env)["fit"] for env in (None, without))
    assert fast["launches"] < slow["launches"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("refused:cudnnCreate", "cuDNN 9 cannot be used .*cudnnCreate failed"),
        ("refused:cudnnBackendFinalize", r"model.dl:\d+: cuDNN cannot run this convolution \(forward, f32\[3, 3, 9, 8"),
        ("wrong:cudnnBackendExecute", r"model.dl:\d+: cuDNN fails its self-check for kernel conv .* Falling back"),
    ],
)
def test_a_faulty_cudnn_is_done_without(rig, fault, message):
    messages, found, _ = fit(rig, "--steps", 1, "--no-fast-path", "cublaslt,cublas", faults=fault)
    assert re.search(f"warning: .*{message}", messages), messages
    assert_close(found, fit(rig, "--steps", 1, "--no-fast-path", "all")[1], tolerance=0)


@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 2e-5), ("bf16", 2e-2)])
def test_sizes_that_are_known_at_run_time(dlc, build, tmp_path, precision, tolerance):
    generator = np.random.default_rng(0)
    rig = Rig(dlc, build, tmp_path, SIZED, {}, "--force-fast-paths", "--precision", precision)
    for shape in [(11, 10), (4, 7)]:
        write_npz(rig.data, x=generator.normal(size=(7, 8, *shape)).astype("f4"))
        expected = fit(rig, device="cpu")[1]
        for options in [[], ["--no-fast-path", "cudnn"]]:
            assert_close(fit(rig, "--self-check", "strict", *options)[1], expected, tolerance)


def test_one_pass_gives_a_variance_beside_a_large_mean_and_an_outlier(dlc, build, tmp_path):
    """The squares of the elements would leave it no digit. The first element, a pivot, is far from all others."""
    generator = np.random.default_rng(0)
    model = "input x: f32[batch, 8, 11, 12]\nnorm = BatchNorm2d(8, momentum = 1.0)\nloss = mean(norm(x)[:, 0] ** 3)\n"
    x = (3000 + generator.normal(size=(2, 8, 11, 12))).astype("f4")
    x[0, :4, 0, 0] = -5000
    rig = Rig(dlc, build, tmp_path, model + "train { batch_size = 2 }", {"x": x}, "--force-fast-paths")
    variance = fit(rig)[1]["norm.running_var"]
    np.testing.assert_allclose(variance, x.astype("f8").var((0, 2, 3), ddof=1), rtol=1e-5)


@pytest.mark.unsanitized
@pytest.mark.parametrize("device", sorted(path.name for path in DEVICES.glob("*.json")))
def test_nvidias_library_plans_every_graph(rig, build, device):
    if cmake_settings(build).get("CUDNN_GRAPH_LIBRARY", "").endswith("-NOTFOUND"):
        pytest.skip("NVIDIA's cuDNN is not installed")
    messages, found, convolutions = fit(rig, "--self-check", "off", cudnn_device=DEVICES / device)
    assert "warning" not in messages
    assert convolutions == fit(rig, "--self-check", "off")[2]
    assert_close(found, fit(rig, device="cpu")[1])


@pytest.mark.unsanitized
def test_resnet_50_takes_a_call_for_each_convolution_and_six_kernels_for_each_norm(dlc):
    dump = dlc(ROOT / "bench/models/resnet50.dl", "--precision", "bf16", "--dump", "bundles").stdout
    step = dump.split("== train, for the GPU ==")[1].split("\n== ")[0]
    names = re.findall(r"^launch \d+: kernel \d+, (\S+)", step, re.MULTILINE)
    assert sum(name.startswith("conv") for name in names) == 3 * 53 - 1
    assert len(names) <= 3 * 53 + 6 * 53
