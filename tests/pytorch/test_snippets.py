"""The library gives PyTorch's values, gradients, weight names and running statistics. One program has every snippet."""

import re
from pathlib import Path

import numpy as np
import pytest
from helpers import read_safetensors, run, write_npz, write_safetensors

from pytorch.snippets import INPUTS, ROWS, SNIPPETS, spelling

PRELUDE = """
fn score(y) { return sum(sin(flatten(y) + arange(len(flatten(y))) % 7)) }
train { optimizer = sgd(1) }
total = 0
"""


def program():
    lines = [PRELUDE]
    for name, (shape, end) in INPUTS.items():
        lines += [f"input {name}: {'i32' if end else 'f32'}[{', '.join(map(str, ['batch', *shape]))}]"]
    for i, snippet in enumerate(SNIPPETS):
        text = spelling(snippet, 0)
        lines += [f"layer C{i}() {{"]
        for name, (shape, end) in INPUTS.items():
            if not end and re.search(rf"\b{name}\b", text):
                lines += [f"param d{name}: f32{[ROWS, *shape]} = 0", f"{name} = {name} + d{name}[arange(batch)]"]
        lines += [text, "}", f"c{i} = C{i}()", f"output yc{i} = f32(c{i}.y)", f"total += score(c{i}.y)"]
    return "\n".join([*lines, "if training { loss = total }"])


@pytest.fixture(scope="module")
def results(pytorch, dlc, tmp_path_factory):
    """The model's outputs and trained weights, and PyTorch's."""
    folder, random = tmp_path_factory.mktemp("snippets"), np.random.default_rng(0)
    columns = {
        name: random.integers(end, size=[ROWS, *shape]) if end else random.normal(size=[ROWS, *shape]).astype("f4")
        for name, (shape, end) in INPUTS.items()
    }
    data = write_npz(folder / "data.npz", **columns)
    run(pytorch, "-B", Path(__file__).with_name("snippet_answers.py"), folder)
    text = program()
    unused = re.compile(r"c(\d+)\.d([a-z])")
    first = {
        name: weight
        for name, weight in np.load(folder / "first.npz").items()
        if not (match := unused.fullmatch(name)) or re.search(rf"\b{match[2]}\b", spelling(SNIPPETS[int(match[1])], 0))
    }
    given = ["--data", data, "--weights", write_safetensors(folder / "first.safetensors", first)]
    executable = dlc.compile(text)
    run(executable, "predict", *given, "--out", folder / "found.npz")
    run(executable, "fit", *given, "--steps", 1, "--no-shuffle", "--out", folder / "run")
    found = dict(np.load(folder / "found.npz")) | read_safetensors(folder / "run/last.safetensors")
    last = np.load(folder / "last.npz")
    kept = [name for name in first if name in found or not name.endswith("num_batches_tracked")]
    return found, dict(np.load(folder / "outputs.npz")) | {name: last[name] for name in kept}


@pytest.mark.parametrize("number", range(len(SNIPPETS)))
def test_snippet(results, number):
    found, expected = results
    for name in [f"yc{number}", *(name for name in expected if name.startswith(f"c{number}."))]:
        message = f"{name} of\n{spelling(SNIPPETS[number], 0)}"
        assert found[name].shape == expected[name].shape, message
        tolerance = 2e-5 * max(np.abs(expected[name]).max(), 1)
        np.testing.assert_allclose(found[name], expected[name], rtol=0, atol=tolerance, err_msg=message)
