"""dlc --memory-limit."""

import re

import numpy as np
import pytest
from helpers import read_safetensors, run, run_json, write_npz

from graph.random_check import Case, assert_agree
from graph.random_programs import Program

MODEL = """
input x: f32[batch, 16, 32]
layer Block() {
  up, down = Linear(32, 128), Linear(128, 32)
  fn forward(x) {
    h = gelu(up(layer_norm(x, [32])))
    return x + dropout(down(h - max(h, -1, keepdim = true) / 8), 0.2)
  }
}
blocks = [Block() for _ in range(8)]
for block in blocks { x = block(x) }
loss = mean(x * x)
train {
  optimizer = sgd(0.1)
  batch_size = 256
}
"""


def planned_bytes(executable):
    return run_json(executable, "plan", "--threads", 1)["fit_bytes"]


def least_limit(dlc, text):
    """The limit that the refusal of a smaller one names."""
    errors = dlc(dlc.source(text), "--no-cuda", "--dump", "recompute", "--memory-limit", "1M", status=1).stderr
    least = re.search(r"and (\d+[KMG]) with recomputation", errors)
    assert least
    return least[1]


def test_half_the_memory_gives_the_same_weights(dlc, tmp_path):
    plain, limited = dlc.compile(MODEL), tmp_path / "limited"
    limit = planned_bytes(plain) // 2
    note = dlc(dlc.source(MODEL), "--no-cuda", "--memory-limit", limit, "-o", limited).stderr
    extra = re.search(r"for ([\d.]+)% more arithmetic", note)
    assert extra
    assert 0 < float(extra[1]) < 35
    assert 0.8 * limit < planned_bytes(limited) <= limit  # it stops once the batch fits

    data = write_npz(tmp_path / "d.npz", x=np.random.default_rng(0).normal(size=(10, 16, 32)).astype(np.float32))
    weights = []
    for number, executable in enumerate([plain, limited]):
        run(executable, "fit", "--data", data, "--batch-size", 5, "--steps", 2, "--out", tmp_path / str(number))
        weights.append(read_safetensors(tmp_path / str(number) / "last.safetensors"))
    for name, value in weights[0].items():
        np.testing.assert_allclose(weights[1][name], value, atol=1e-6, err_msg=name)


def test_micro_batches_meet_a_limit_that_recomputation_cannot(dlc, tmp_path):
    limit = int(least_limit(dlc, MODEL).removesuffix("M")) * 2**20 * 3 // 4
    note = dlc(dlc.source(MODEL), "--no-cuda", "--memory-limit", limit, "-o", tmp_path / "limited").stderr
    assert "with recomputation and 2 micro-batches" in note
    assert planned_bytes(tmp_path / "limited") <= limit

    data = write_npz(tmp_path / "d.npz", x=np.random.default_rng(0).normal(size=(256, 16, 32)).astype(np.float32))
    common = ["--data", data, "--steps", 1, "--threads", 1]
    assert "in micro-batches of 128" in run(tmp_path / "limited", *common, "--out", tmp_path / "parts").stderr
    assert (
        "micro-batches"
        not in run(tmp_path / "limited", *common, "--out", tmp_path / "whole", "--memory-limit", "1G").stderr
    )
    parts, whole = (read_safetensors(tmp_path / name / "last.safetensors") for name in ("parts", "whole"))
    for name, value in whole.items():
        np.testing.assert_allclose(parts[name], value, atol=1e-6, err_msg=name)


@pytest.mark.parametrize(
    ("loss", "words"),
    [("x * x", "Even one row at a time it takes"), ("sort(x, 0)[0] * x", r"micro-batches: \S+model.dl:12: this mixes")],
)
def test_a_refusal_says_why_micro_batches_do_not_help(dlc, loss, words):
    source = dlc.source(MODEL.replace("x * x", loss))
    assert re.search(words, dlc(source, "--no-cuda", "--dump", "recompute", "--memory-limit", "1M", status=1).stderr)


def test_large_logits_excuse_no_long_stretches(dlc):
    """The first stretch is recomputed when clipping holds nearly all the gradients."""
    model = """input x: f32[batch, 512]
        input label: i32[batch]
        layers = [[Linear(512, 2048), Linear(2048, 512)] for _ in range(30)]
        for up, down in layers { x += down(gelu(up(x))) }
        head = Linear(512, 65536)
        loss = cross_entropy(head(x), label)
        train {
          optimizer = sgd(0.1)
          clip_norm = 1
          batch_size = 1024
        }
    """
    weights, one_layer, for_data = 30 * 8 + 128, 16, 64  # MiB
    assert int(least_limit(dlc, model).removesuffix("M")) <= 2 * weights + 2 * one_layer + for_data


def test_a_limit_that_is_met_recomputes_nothing(dlc):
    done = dlc(dlc.source(MODEL), "--no-cuda", "--memory-limit", "1G", "--dump", "recompute")
    assert "nothing is recomputed" in done.stderr
    assert "version=" not in done.stdout


def test_random_programs_at_their_least_memory(dlc, build, tmp_path):
    checked = 0
    for seed in range(20):
        program = Program(seed, 20)
        program.text += "train { batch_size = 4000 }\n"
        flags = ["--memory-limit", least_limit(dlc, program.text)]
        recomputes = "version=1" in dlc.dump(program.text, "recompute", *flags)
        if recomputes and (case := Case.draw(dlc, build, program, seed, 5)):
            assert_agree(case.execute(dlc.compile(program.text, *flags), tmp_path), case.expected, program)
            checked += 1
        if checked == 2:
            break
    assert checked == 2


GATED = """input x: f32[batch, 1024, 512]
for gate, up, down in layers { x += down(silu(gate(x)) * up(x)) }
loss = mean(x * x)
"""


def test_without_a_limit_only_large_and_cheap_values_are_recomputed(dlc):
    layers = "layers = [[Linear(512, 2048), Linear(512, 2048), Linear(2048, 512)] for _ in range(4)]\n"
    large, small = (dlc.dump(f"{layers}{GATED}train {{ batch_size = {rows} }}", "recompute") for rows in (16, 1))
    redone = set(re.findall(r"= (\w+) .*version=1", large))
    assert "sigmoid" in redone
    assert "contract" not in redone
    assert "version=1" not in small
