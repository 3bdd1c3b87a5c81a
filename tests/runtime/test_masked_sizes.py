"""With `masked`, rows run in groups of like length. The same program without it shows what they must give."""

import re

import numpy as np
import pytest
from gpusim.simulated import simulator
from helpers import read_log, read_safetensors, run, run_json
from mpi.launcher import mpirun
from ragged_rows import evaluate, predict, write_rows

# It has a position table, dropout, a count of tokens that flows back into the gradients, and the rows' numbers.
TAGGER = """size length <= 96{masked}
input ids: i32[batch, length]
input tags: i32[batch, length]
input score: f32[batch]
words = Embedding({words}, 64)
places = Embedding(96, 64)
param shift: f32[96, 64] = randn([96, 64]) * 0.1
wide = Linear(64, 512)
head = Linear(512, 3)
visible = f32(arange(length) < lengths(ids)[:, none])[:, :, none]
h = dropout(words(ids) + places(arange(length)) + shift[:length], 0.2)
pooled = sum(h * visible, 1) / sum(visible, 1)
logits = head(tanh(wide(h + pooled[:, none])))
output logits = logits
output noisy = pooled[:, 0] + rand([batch])
weights = 1 + 0.1 * f32(arange(batch)) if training else 1
loss = cross_entropy(logits.reshape([-1, 3]), tags.reshape([-1])) + mean(weights * (pooled[:, 0] - score) ** 2)
metric correlation = spearman(pooled[:, 0], score)
metric longest = max(f32(lengths(ids)))
train {{
  optimizer = {optimizer}
  batch_size = 12
}}
"""


class Pair:
    """A masked program and its unmasked twin, on rows that are mostly short."""

    def __init__(self, dlc, folder, *flags, words=50, optimizer="sgd(0.1)", cuda=False):
        self.folder = folder
        self.masked, self.plain = (
            dlc.compile(TAGGER.format(masked=masked, words=words, optimizer=optimizer), *flags, cuda=cuda)
            for masked in (", masked", "")
        )
        generator = np.random.default_rng(0)
        self.lengths = [
            int(generator.integers(70, 97) if row % 6 == 2 else generator.integers(1, 9)) for row in range(37)
        ]
        ids = [generator.integers(1, 50, length).tolist() for length in self.lengths]
        tags = [[id % 3 for id in row] for row in ids]
        self.data = write_rows(folder / "rows.jsonl", ids=ids, tags=tags, score=generator.normal(size=37).tolist())

    def fit(self, exe, name, *flags, launcher=(), **options):
        out = self.folder / name
        done = run(*launcher, exe, "fit", "--data", self.data, "--out", out, "--steps", 6, *flags, **options)
        return (
            done.stderr + done.stdout,
            read_safetensors(out / "last.safetensors"),
            [line["loss"] for line in read_log(out) if "loss" in line],
        )

    def limit(self, *flags, **options):
        """Those flags, and a limit that takes micro-batches to meet."""
        plan = run_json(self.plain, "plan", *flags, **options)
        return [*flags, "--memory-limit", plan["fit_bytes"] - plan["fit"]["activation_bytes"] // 2]

    def assert_alike(self, *flags, **options):
        _, wanted, losses = self.fit(self.plain, "plain-run", "--device", "cpu", "--log-every", 1)
        report, found, own_losses = self.fit(
            self.masked, "masked-run", "--log-every", 1, "--profile", *flags, **options
        )
        assert own_losses == pytest.approx(losses, rel=1e-5)
        for key in wanted:
            np.testing.assert_allclose(found[key], wanted[key], atol=5e-6, err_msg=key)
        weights = ["--weights", self.folder / "plain-run" / "last.safetensors"]
        scores = evaluate(self.plain, self.data, *weights, "--device", "cpu")
        assert evaluate(self.masked, self.data, *weights, *flags, **options) == pytest.approx(scores, rel=1e-5)
        wanted = predict(self.plain, self.data, *weights, "--device", "cpu")
        found = predict(self.masked, self.data, *weights, *flags, **options)
        assert [len(row) for row in found["logits"]] == self.lengths
        for name in wanted:
            for row, expected in zip(found[name], wanted[name], strict=True):
                np.testing.assert_allclose(row, expected, atol=1e-5)
        return report


@pytest.mark.parametrize(
    ("words", "optimizer"),
    [(50, "sgd(0.1)"), (100_000, "sgd(0.1)"), (100_000, "adam(0.001, eps = 0.001, lazy = true)")],
)
def test_groups_give_the_update_and_the_outputs_of_whole_batches(dlc, tmp_path, words, optimizer):
    report = Pair(dlc, tmp_path, words=words, optimizer=optimizer).assert_alike()
    assert "a micro-batch's gradients" in report


def test_groups_within_a_memory_limit(dlc, tmp_path):
    pair = Pair(dlc, tmp_path)
    assert "in micro-batches of" in pair.assert_alike(*pair.limit("--threads", 1))


def test_groups_do_not_take_a_plan_past_the_compilers_limit(dlc):
    source = TAGGER.format(masked=", masked", words=50, optimizer="sgd(0.1)")
    source = source.replace("loss = cross", "param big: f32[64, 100000] = 0\nloss = mean(pooled @ big) + cross")
    grouped = run_json(dlc.compile(source), "plan", "--threads", 1)["fit_bytes"]
    limit = grouped - 2**20
    limited = dlc.compile(source, "--memory-limit", limit)
    assert run_json(limited, "plan", "--threads", 1)["fit_bytes"] <= limit
    larger = run_json(limited, "plan", "--threads", 1, "--batch-size", 1200)
    assert larger["fit_bytes"] > limit  # so the limit is not built in


@pytest.mark.unsanitized
def test_groups_on_ranks(dlc, build, tmp_path):
    report = Pair(dlc, tmp_path, "--mpi").assert_alike("--threads", 1, launcher=mpirun(build, 2))
    assert "a micro-batch's gradients" in report


def test_groups_on_a_simulated_gpu(dlc, build, tmp_path):
    """So small a model gains nothing from groups there, but micro-batches are always made of them."""
    pair, environment = Pair(dlc, tmp_path, cuda=True), simulator(build)
    assert "in micro-batches of" in pair.assert_alike(*pair.limit("--device", "cuda", env=environment), env=environment)


FORGETFUL = """size length <= 40, masked
input x: f32[batch, length]
input y: f32[batch]
param w: f32[2] = [1.0, 0.5]
visible = f32(arange(length) < lengths(x)[:, none])
h = tanh(x * w[0] + w[1])
right = sum(h * visible, 1) / sum(visible, 1)
wrong = mean(h, 1)
output guess = {output}
loss = mse_loss({trained} if training else right, y)
metric error = mean(abs({scored} - y))
"""


@pytest.mark.parametrize(
    ("where", "command", "changed"),
    [
        ("trained", "fit", "the loss or its gradients"),
        ("scored", "eval", "`error` from"),
        ("output", "predict", "the output `guess`"),
    ],
)
def test_a_forgotten_mask_is_caught(dlc, tmp_path, where, command, changed):
    exe = dlc.compile(FORGETFUL.format(**{"output": "right", "trained": "right", "scored": "right", where: "wrong"}))
    data = write_rows(tmp_path / "rows.jsonl", x=[[1.0, 2.0, 3.0]] * 6, y=[0.5] * 6)  # no batch even has padding
    run(exe, "fit", "--data", data, "--out", tmp_path / "start", "--epochs", 0, status=int(where == "trained"))
    flags = {"fit": ["--out", tmp_path / "run"], "eval": ["--weights", tmp_path / "start" / "last.safetensors"]}
    flags["predict"] = [*flags["eval"], "--out", tmp_path / "out.jsonl"]
    message = run(exe, command, "--data", data, *flags[command], status=1).stderr
    assert re.search(r"\.dl:1: `length` is declared `masked`, but padding changes " + changed, message)
    assert "row 1 (line 1)" in message
    assert not (tmp_path / "out.jsonl").exists() and not (tmp_path / "run" / "last.safetensors").exists()
    if where == "scored":
        message = run(exe, "fit", "--data", data, "--val", data, "--out", tmp_path / "run", status=1).stderr
        assert "padding changes `error`" in message and "step" not in message


def test_rows_too_short_to_run_alone_are_padded(dlc, tmp_path):
    exe = dlc.compile("""size length <= 4000, masked
input x: f32[batch, length]
rises = (x[:, 5:] - x[:, :-5]) * f32(arange(length - 5) + 5 < lengths(x)[:, none])
output total = sum(tanh(rises[:, :, none] * f32(arange(64))), [1, 2])
""")
    rows = [np.linspace(0, 1, length).tolist() for length in (2, 4000, 1, 3, 9)]
    found = predict(exe, write_rows(tmp_path / "rows.jsonl", x=rows))["total"]
    wanted = [np.tanh(np.outer(np.subtract(row[5:], row[: max(len(row) - 5, 0)]), np.arange(64))).sum() for row in rows]
    assert found == pytest.approx(wanted, rel=1e-4)


def test_the_rows_numbers_are_no_input_of_the_users(dlc, tmp_path):
    exe = Pair(dlc, tmp_path).masked
    assert "row numbers" not in run(exe, "--help").stdout + run(exe, "plan").stdout
