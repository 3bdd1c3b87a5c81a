"""The commands and the C library on programs that declare sizes."""

import ctypes

import numpy as np
import pytest
from gpusim.simulated import simulator
from helpers import read_safetensors, run, run_json, write_npz
from mpi.launcher import mpirun
from ragged_rows import evaluate, predict, write_rows

# Nothing is masked, so that the results show how far each batch was padded.
TAGGER = """size length <= 300
input ids: i32[batch, length]
input tags: i32[batch, length]
table = Embedding(10, 64)
head = Linear(64, 3)
h = table(ids)
logits = head(tanh(h + mean(h, 1)[:, none]))
output padded = lengths(ids) * 0 + sum(ids * 0 + 1, 1)
output own = lengths(ids)
output steps = ids[:, 1:] - ids[:, :-1]
output logits = logits
loss = cross_entropy(logits.reshape([-1, 3]), tags.reshape([-1]))
metric tokens = sum(f32(lengths(tags)))
train {
  optimizer = sgd(0.5)
  batch_size = 5
}
"""
LENGTHS = [2, 7, 1, 0, 3, 4, 2, 2, 3, 1, 9, 2]
PADDED = [7] * 5 + [4] * 5 + [9] * 2


class Tagger:
    def __init__(self, exe, folder):
        generator = np.random.default_rng(0)
        self.exe, self.folder = exe, folder
        self.ids = [generator.integers(0, 10, length).tolist() for length in LENGTHS]
        self.tags = [[id % 3 for id in row] for row in self.ids]
        self.data = write_rows(folder / "rows.jsonl", ids=self.ids, tags=self.tags)

    def fit(self, name, *flags, launcher=(), **options):
        return run(*launcher, self.exe, "fit", "--data", self.data, "--out", self.folder / name, *flags, **options)

    def weights(self, name):
        return ["--weights", self.folder / name / "last.safetensors"]

    def assert_same_weights(self, name, other):
        found, wanted = (read_safetensors(self.weights(each)[1]) for each in (name, other))
        for key in wanted:
            np.testing.assert_allclose(found[key], wanted[key], atol=2e-6, err_msg=key)

    def assert_as_on_one_cpu(self, *flags, **options):
        self.fit("plain", "--steps", 6, "--device", "cpu")
        self.fit("other", "--steps", 6, *flags, **options)
        self.assert_same_weights("other", "plain")
        plain, other = (self.weights("plain") + each for each in (["--device", "cpu"], list(flags)))
        scores = evaluate(self.exe, self.data, *plain)
        assert evaluate(self.exe, self.data, *other, **options) == pytest.approx(scores, rel=1e-5)
        found, wanted = predict(self.exe, self.data, *other, **options), predict(self.exe, self.data, *plain)
        for row, expected in zip(found.pop("logits"), wanted.pop("logits"), strict=True):
            np.testing.assert_allclose(row, expected, atol=1e-5)
        assert found == wanted


@pytest.fixture
def tagger(dlc, tmp_path):
    return Tagger(dlc.compile(TAGGER), tmp_path)


def tagger_logits(weights, row, padded):
    h = weights["table.weight"][row + [0] * (padded - len(row))].astype(np.float64)
    return (np.tanh(h + h.mean(0)) @ weights["head.weight"].T + weights["head.bias"])[: len(row)]


def test_each_batch_runs_at_its_longest_row(tagger):
    tagger.fit("run", "--epochs", 2, "--val", tagger.data, "--val-device", "cpu", "--profile")
    found = predict(tagger.exe, tagger.data, *tagger.weights("run"), "--find-non-finite")
    assert (found["own"], found["padded"]) == (LENGTHS, PADDED)
    assert found["steps"] == [np.diff(row).tolist() for row in tagger.ids]
    weights = read_safetensors(tagger.weights("run")[1])
    logits = [tagger_logits(weights, row, padded) for row, padded in zip(tagger.ids, PADDED)]
    for row, expected in zip(found["logits"], logits, strict=True):
        np.testing.assert_allclose(np.reshape(row, (-1, 3)), expected, atol=1e-5)

    every, tags = np.concatenate(logits), np.concatenate(tagger.tags).astype(int)
    loss = np.mean(np.log(np.exp(every).sum(1)) - every[np.arange(len(tags)), tags])  # padded tags are ignored
    scores = evaluate(tagger.exe, tagger.data, *tagger.weights("run"))
    assert scores == pytest.approx({"loss": loss, "tokens": sum(LENGTHS)}, rel=1e-5)

    run(tagger.exe, "predict", "--data", tagger.data, *tagger.weights("run"), "--out", out := tagger.folder / "out.npz")
    assert np.load(out)["steps"].tolist() == [row + [0] * (8 - len(row)) for row in found["steps"]]


def test_split_batches_have_the_sizes_of_the_whole(tagger):
    whole = run_json(tagger.exe, "plan", "--threads", 1)
    assert whole["bounds"] == {"length": 300}
    limit = whole["fit_bytes"] - whole["fit"]["activation_bytes"] // 3
    flags = ["--memory-limit", limit, "--threads", 1]
    assert run_json(tagger.exe, "plan", *flags)["fit"]["micro_batch_size"] < 5
    tagger.assert_as_on_one_cpu(*flags)
    flags[1] = whole["predict_bytes"] - whole["predict"]["activation_bytes"] // 2
    assert run_json(tagger.exe, "plan", *flags)["predict"]["micro_batch_size"] in (2, 3, 4)
    assert predict(tagger.exe, tagger.data, *tagger.weights("plain"), *flags)["padded"] == PADDED


@pytest.mark.unsanitized
def test_ranks_have_the_sizes_of_the_whole_batch(dlc, build, tmp_path):
    launcher = mpirun(build, 3)
    Tagger(dlc.compile(TAGGER, "--mpi"), tmp_path).assert_as_on_one_cpu("--threads", 1, launcher=launcher)


def test_a_simulated_gpu(dlc, build, tmp_path):
    environment = simulator(build)
    Tagger(dlc.compile(TAGGER, cuda=True), tmp_path).assert_as_on_one_cpu("--device", "cuda", env=environment)


def test_help_and_plan_name_the_sizes_but_not_the_lengths(tagger):
    text = run(tagger.exe, "--help").stdout
    assert "i32[batch, length]" in text
    assert "at most 300" in text
    assert "lengths(" not in text
    assert "for the bounds: length = 300" in run(tagger.exe, "plan").stdout
    assert tagger.fit("run", "--input", "idz=a", status=2).stderr.count("the inputs are ids, tags\n") == 1


def test_resuming_notices_a_change_of_length(tagger):
    tagger.fit("whole", "--steps", 5)
    tagger.fit("run", "--steps", 2)
    tagger.fit("run", "--steps", 5, "--resume")
    tagger.assert_same_weights("run", "whole")
    tagger.ids[2].append(0)
    write_rows(tagger.data, ids=tagger.ids, tags=tagger.tags)
    assert "ids" in tagger.fit("run", "--steps", 6, "--resume", status=1).stderr


def test_a_fault_names_its_row(tagger):
    tagger.fit("run", "--steps", 1)
    tagger.ids[8][2] = 77
    write_rows(tagger.data, ids=tagger.ids, tags=tagger.tags)
    evaluation = run(tagger.exe, "eval", "--data", tagger.data, *tagger.weights("run"), status=1)
    for done in tagger.fit("bad", "--epochs", 1, status=1), evaluation:
        assert "77" in done.stderr
        assert f"row 9 (line 9) of {tagger.data}" in done.stderr


def test_a_batch_that_is_too_short_names_the_line_and_the_row(dlc, tmp_path):
    exe = dlc.compile(
        "size n <= 9\ninput x: f32[batch, n]\nparam w: f32[1] = 1\noutput y = x[:, 3:] * w\nloss = mean(y)\n"
    )
    data = write_rows(tmp_path / "rows.jsonl", x=[[1] * 5] * 4 + [[1], [1, 2]] + [[1] * 5] * 4)
    done = run(exe, "fit", "--data", data, "--batch-size", 1, "--out", tmp_path / "run", status=1)
    assert "model.dl:4: n - 3 must be at least 1, but n is " in done.stderr
    assert "holds the checkpoint of step" in done.stderr
    weights = ["--weights", tmp_path / "run/last.safetensors"]
    assert [len(row) for row in predict(exe, data, *weights, "--batch-size", 4)["y"]] == [2] * 4 + [0, 0] + [2] * 4
    done = run(exe, "eval", "--data", data, *weights, "--batch-size", 2, status=1)
    assert f"model.dl:4: n - 3 must be at least 1, but n is 2, in row 6 (line 6) of {data}" in done.stderr


def test_inputs_are_read_for_their_lengths_or_for_a_size(dlc, tmp_path):
    exe = dlc.compile("""size a <= 9
size b <= 9
input x: f32[batch, a]
input y: f32[batch, b]
input unused: f32[batch, b]
output places = lengths(x)[:, none] + arange(b)
""")
    data = write_rows(tmp_path / "rows.jsonl", x=[[1, 1, 1], []], y=[[1], [1, 1]])
    assert predict(exe, data)["places"] == [[3], [0, 1]]
    arrays = write_npz(tmp_path / "rows.npz", x=np.ones((1, 4)), y=np.ones((1, 3)))
    assert predict(exe, arrays)["places"] == [[4, 5, 6]]


def test_text_is_padded_with_its_own_token(dlc, tmp_path):
    (tmp_path / "vocab.txt").write_text("[UNK]\n[CLS]\n[SEP]\n[PAD]\na\n")
    (source := tmp_path / "text.dl").write_text(
        'size n <= 9\ninput ids: i32[batch, n] = wordpiece("text", vocab = "vocab.txt")\noutput last = ids[:, -1]\n'
    )
    assert predict(dlc.compile(source), write_rows(tmp_path / "rows.jsonl", text=["a", "a a"]))["last"] == [3, 2]


@pytest.mark.parametrize("ranks", [1, pytest.param(3, marks=pytest.mark.unsanitized)])
def test_a_metric_that_keeps_a_ragged_axis(dlc, build, tmp_path, ranks):
    launcher = mpirun(build, ranks) if ranks > 1 else []
    model = """size n <= 500
input x: f32[batch, n]
metric fullest_place = max(sum(x, 0))
metric above_mean = sum(f32(x > sum(x) / sum(f32(lengths(x)))))
"""
    exe = dlc.compile(model, *(["--mpi"] if launcher else []))
    data = write_rows(tmp_path / "rows.jsonl", x=[[1], [2, 5], [1, 4, 3, 8], [1]])
    for batch_size in 1, 2:
        scores = evaluate(exe, data, "--batch-size", batch_size, launcher=launcher)
        assert scores == {"loss": None, "fullest_place": 9, "above_mean": 3}


def struct(*members):
    """Of arrays, None and sizes."""
    words = [member.ctypes.data if isinstance(member, np.ndarray) else member or 0 for member in members]
    return (ctypes.c_int64 * len(words))(*words)


@pytest.mark.unsanitized
def test_the_c_library_gives_what_the_executable_does(dlc, tagger, tmp_path):
    dlc(dlc.source(TAGGER), "--no-cuda", "--emit", "library", "-o", tmp_path / "net")
    net, model, loss = ctypes.CDLL(str(tmp_path / "libnet.so")), ctypes.c_void_p(), ctypes.c_double()
    net.net_error.restype = ctypes.c_char_p
    tagger.fit("run", "--steps", 1)
    assert net.net_create(ctypes.byref(model), None) == net.net_load(model, bytes(tagger.weights("run")[1])) == 0

    ids, tags = (np.array([row + [55] * (11 - len(row)) for row in rows], "i4") for rows in (tagger.ids, tagger.tags))
    lengths, shapes = np.array(LENGTHS, "i4"), struct(0, 0, 0)
    inputs = struct(ids, tags, lengths, lengths, 11)
    assert net.net_output_shapes(model, inputs, shapes) == 0
    assert list(shapes) == [10, 11, 3]
    padded, steps, step_lengths = np.ones(12, "i4"), np.ones((12, 10), "i4"), np.ones(12, "i4")
    assert net.net_predict(model, 12, inputs, struct(padded, None, steps, None, step_lengths, None)) == 0
    assert padded.tolist() == PADDED
    assert step_lengths.tolist() == [max(length - 1, 0) for length in LENGTHS]
    assert steps.tolist() == [np.diff(row).tolist() + [0] * (10 - max(len(row) - 1, 0)) for row in tagger.ids]

    assert net.net_train_step(model, 5, inputs, ctypes.byref(loss)) == 0
    first = evaluate(tagger.exe, tagger.data, *tagger.weights("run"), "--max-batches", 1)
    assert loss.value == pytest.approx(first["loss"], rel=1e-5)

    for wrong, cause in (
        (struct(ids, None, None, None, 0), b"the size 'length' must be from 1 to 300, not 0"),
        (struct(ids, None, lengths, None, 6), b"have 7 at index 1"),
        (struct(ids, None, None, None, 1), b"model.dl:10: length - 1 must be at least 1"),
    ):
        assert net.net_predict(model, 12, wrong, struct(*[None] * 6)) == 1
        assert cause in net.net_error(model)
    net.net_destroy(model)
