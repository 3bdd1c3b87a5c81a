"""In inference, what scales each channel of a convolution moves into its weight."""

import re

import pytest
from graph.random_check import Case, FixedProgram, assert_agree

WEIGHTS = {"w": (6, 4, 3, 3), "d": (4, 1, 3, 3), "s": (6, 1, 1), "t": (6, 1, 1), "u": (6, 5, 1)}
START = "train { optimizer = sgd(0.1) }\nc = conv2d(x * d[:, 0, :1, :1], w)\nz = sum(s) + sum(t) + sum(u)\n"

# Each result, and the multiplications that are left for every one of its elements.
CHAINS = {
    "batch_norm": ("(c + t - t * t) * rsqrt(s * s + 1) + t", 0),
    "scale_first": ("s * c * 0.5", 0),
    "depthwise": ("conv2d(x, d, groups = 4) * s[:4] - t[:4] + mean(c)", 0),
    "subtracted_from": ("(t - c) * s", 1),
    "along_the_height": ("c * u", 1),
    "made_of_data": ("c * mean(x, [1, 2, 3], true)", 1),
    "read_twice": ("c * s + tanh(c)", 1),
}


@pytest.mark.parametrize("name", CHAINS)
def test_results_match_the_interpreter(dlc, build, tmp_path, name):
    result, multiplications = CHAINS[name]
    program = FixedProgram((4, 7, 7), WEIGHTS, f"{START}output y = {result}\nloss = mean(sin(y)) + z")
    prediction = dlc.dump(program.text, "scales").split("== predict ==")[1].split("\n==")[0]
    assert len(re.findall(r"f32\[batch, \d, 5, 5\] = mul", prediction)) == multiplications
    case = Case.draw(dlc, build, program, 0, 3)
    assert_agree(case.execute(dlc.compile(program.text), tmp_path), case.expected, program)


def test_training_is_left_alone(dlc):
    program = FixedProgram((4, 7, 7), WEIGHTS, f"{START}output y = c * detach(s)\nloss = mean(sin(y)) + z")
    before, after = (
        dlc.dump(program.text, stage).split("== train ==")[1].split("\n==")[0] for stage in ("attention", "scales")
    )
    assert before == after
