"""Where `--precision bf16` rounds, and that every way of computing a step rounds there."""

import shutil

import numpy as np
import pytest
from gpusim.simulated import simulator
from graph.random_check import Case, FixedProgram
from helpers import run, write_npz, write_safetensors

BF16 = ["--precision", "bf16"]
TRAINING = "loss = mean(y ** 2)\ntrain { optimizer = sgd(1) }"

# Between them they take each of the CPU's ways to multiply, in both directions: tiles, strips, dots, Winograd's method,
# skipping zeros, and packed weights in a loop.
DENSE = FixedProgram(
    (6, 24),
    {"a": (72, 24), "bias": (72,), "b": (24, 72), "cell": (24, 24), "wide": (40, 24), "head": (5, 40)},
    f"""h = x + linear(gelu(linear(layer_norm(x, 24), a, bias)), b)
fn step(state, given) {{
  next = tanh(given + linear(state, cell))
  return next, next
}}
h = scan(step, zeros([batch, 24]), h, 1)[1]
output y = linear(max(linear(softmax(h @ h.T, -1) @ h, wide), 1), head)
{TRAINING}""",
)
CONVOLUTIONAL = FixedProgram(
    (3, 10, 10),
    {"a": (16, 3, 3, 3), "b": (16, 16, 3, 3), "c": (8, 8, 3, 3), "head": (5, 8)},
    f"""h = max_pool2d(relu(conv2d(x, a, padding = 1)), 2)
h = relu(h + conv2d(h, b, padding = 1))
output y = linear(mean(conv2d(h, c, stride = 2, padding = 1, groups = 2), [2, 3]), head)
{TRAINING}""",
)
PROGRAMS = {"dense": DENSE, "convolutional": CONVOLUTIONAL}


def rounded(x):
    """The nearest number with 8 binary digits, and of two such the even one."""
    fraction, exponent = np.frexp(x.astype(float))
    with np.errstate(over="ignore"):
        return np.ldexp(np.rint(fraction * 256) / 256, exponent).astype("f4")


def distance(found, expected, case):
    """The largest relative error of an output, the loss or a weight's change."""
    return max(
        np.linalg.norm(np.ravel(found[name]) - np.ravel(wanted))
        / np.linalg.norm(np.ravel(wanted) - np.ravel(case.weights.get(name, 0)))
        for name, wanted in expected.items()
    )


def case_of(dlc, program):
    generator = np.random.default_rng(1)
    return Case(program, dlc.source(program.text), 5, program.draw_rows(generator, 6), program.draw_weights(generator))


def assert_rounds_as_the_interpreter(case, build, found):
    """A sum in another order may tip a few roundings. One place more or fewer would move all of them."""
    expected = case.interpret(build, ("simplify", "differentiate", "precision"))
    error_of_bf16 = distance(expected, case.interpret(build, double=True), case)
    assert 1e-3 < error_of_bf16 < 0.2
    assert distance(found, expected, case) < min(error_of_bf16 / 10, 5e-4)


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("flags", [[], ["--force-fast-paths", "--lanes", "16"], ["-O0", "--cpu", "x86-64"]], ids=str)
def test_on_the_cpu(dlc, build, tmp_path, name, flags):
    case = case_of(dlc, PROGRAMS[name])
    assert_rounds_as_the_interpreter(case, build, case.execute(dlc.compile(case.source, *BF16, *flags), tmp_path))


@pytest.mark.unsanitized
def test_on_aarch64(dlc, build, tmp_path):
    if "aarch64" not in dlc("--version").stdout or not shutil.which("qemu-aarch64"):
        pytest.skip("needs scripts/add-aarch64 and qemu-user")
    case = case_of(dlc, DENSE)
    exe = dlc.compile(case.source, *BF16, "--cpu", "aarch64")
    found = case.execute(exe, tmp_path, launcher=["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"])
    assert_rounds_as_the_interpreter(case, build, found)


@pytest.mark.unsanitized
@pytest.mark.parametrize(("name", "capability"), [("dense", 75), ("convolutional", 90)])
def test_on_the_simulated_gpu(dlc, build, tmp_path, name, capability):
    case = case_of(dlc, PROGRAMS[name])
    exe = dlc.compile(case.source, *BF16, "--force-fast-paths", cuda=True)
    found = case.execute(exe, tmp_path, "--device", "cuda", env=simulator(build, capability=capability))
    assert_rounds_as_the_interpreter(case, build, found)


def predict(dlc, folder, model, columns, weights, *options, env=None):
    given = ["--data", write_npz(folder / "d.npz", **columns), "--weights", write_safetensors(folder / "w.st", weights)]
    run(dlc.compile(model, *BF16, cuda=bool(env)), "predict", *given, "--out", folder / "y.npz", *options, env=env)
    with np.load(folder / "y.npz") as outputs:
        return dict(outputs)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.unsanitized)])
def test_to_the_nearest_with_ties_to_even(dlc, build, tmp_path, device):
    upper = np.arange(0x0080, 0x8000, 127, dtype="u4") << 16
    lower = np.array([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF], "u4")
    ends = np.array([0, 0x7F7F7FFF, 0x7F7F8000, 0x7F800000, 0x7F800001, 0x7FFFFFFF], "u4")
    bits = np.concatenate([(upper[:, None] | lower).ravel(), ends])
    x = np.concatenate([bits, bits | 0x80000000]).view("f4")
    model = "input x: f32[batch, 2]\nparam w: f32[2, 2] = 0\noutput y = x @ w\n"
    columns, weights = {"x": np.stack([x, np.zeros_like(x)], 1)}, {"w": np.eye(2, dtype="f4")}
    env = simulator(build) if device == "cuda" else None
    found = predict(dlc, tmp_path, model, columns, weights, "--device", device, "--batch-size", len(x), env=env)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(found["y"][:, 0], rounded(x))


# `places` are large and close together, so bf16 could not tell them apart.
PLACES = """input x: f32[batch, 8, 16]
input places: f32[batch, 8, 2]
first, offset, again, head = Linear(16, 16), Linear(16, 2), Linear(2, 16), Linear(16, 1, bias = false)
h = tanh(first(x))
moved = places + offset(h) / 8
output moved_places = moved
output as_given = places
output distances = (places - places[:, :1]) @ places.T
output centre = softmax(head(h).T, -1) @ places
output attended = scaled_dot_product_attention(h, h, places)
output counts = cumsum(f32(h > -2), 1)[:, -1] * 1001
output last = 1000.25 + head(again(moved / 4096) + h)
"""


def test_data_keeps_its_digits(dlc, tmp_path):
    generator = np.random.default_rng(0)
    columns = {"x": generator.normal(size=(4, 8, 16)).astype("f4"), "places": 3000 + generator.random((4, 8, 2), "f4")}
    shapes = {"first": (16, 16), "offset": (2, 16), "again": (16, 2), "head": (1, 16)}
    weights = {f"{name}.weight": generator.normal(0, 0.25, shape).astype("f4") for name, shape in shapes.items()}
    weights |= {f"{name}.bias": np.zeros(shape[0], "f4") for name, shape in shapes.items() if name != "head"}
    found = predict(dlc, tmp_path, PLACES, columns, weights)
    run(
        dlc.compile(PLACES),
        "predict",
        "--data",
        tmp_path / "d.npz",
        "--weights",
        tmp_path / "w.st",
        "--out",
        tmp_path / "f32.npz",
    )
    with np.load(tmp_path / "f32.npz") as expected:
        for name in ["as_given", "distances", "counts"]:
            np.testing.assert_array_equal(found[name], expected[name], err_msg=name)
        for name in ["moved_places", "centre", "attended", "last"]:
            assert 0 < np.abs(found[name] - expected[name]).max() < 0.02, name
