"""Training and running a model from Python."""

import gc
import multiprocessing
import os
import re
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dlc as package
import numpy as np
import pytest
from helpers import ROOT, read_jsonl, read_log, read_safetensors, run, run_json, write_jsonl

# A ResourceWarning may come from the garbage of any earlier test.
pytestmark = [pytest.mark.unsanitized, pytest.mark.filterwarnings("error", "ignore::ResourceWarning")]

SOURCE = ROOT / "tests/driver/api_model.dl"
DATA = {
    "x": np.random.default_rng(3).normal(size=(10, 2, 3)).astype("f4"),
    "words": [list(range(row % 5)) for row in range(10)],
    "town": ["Oslo", "Lima"] * 5,
    "kind": ["dog", "cat"] * 5,
}


def compiled(**options):
    return package.compile(SOURCE, device="cpu", **options)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    model = compiled()
    with warnings.catch_warnings(action="ignore"):
        model.fit(DATA, epochs=3, out=tmp_path_factory.mktemp("run"), verbose=False)
    return model


def test_python_and_the_executable_agree_to_the_bit(dlc, capsys):
    rows = [{name: np.asarray(column[row]).tolist() for name, column in DATA.items()} for row in range(10)]
    write_jsonl("rows.jsonl", rows)
    exe = dlc.compile(SOURCE)
    run(exe, "fit", "--data", "rows.jsonl", "--val", "20%", "--epochs", 3, "--seed", 5, "--out", "theirs")
    common = ["--data", "rows.jsonl", "--weights", "theirs/best.safetensors"]
    run(exe, "predict", *common, "--decode", "guess=kind", "--set", "scale=2", "--out", "out.jsonl")
    answers = read_jsonl("out.jsonl")
    scores = run_json(exe, "eval", *common)

    for number, data in enumerate([DATA, rows, Path("rows.jsonl")], 1):
        model = compiled()
        log = model.fit(data, val=0.2, epochs=3, seed=5)
        assert model.run.name == ("run" if number == 1 else f"run-{number}")
        assert log == read_log(model.run)
        assert [line.get("val_loss") for line in log] == [line.get("val_loss") for line in read_log("theirs")]
        assert (model.run / "best.safetensors").read_bytes() == Path("theirs/best.safetensors").read_bytes()
        assert model.evaluate(data) == pytest.approx(scores, rel=1e-14)
        for name, column in model.predict(data, decode={"guess": "kind"}, flags={"scale": 2}).items():
            for found, answer in zip(column, answers, strict=True):
                np.testing.assert_equal(found, np.asarray(answer[name], found.dtype))
    assert "validation at step 6" in capsys.readouterr().err


def test_it_describes_itself(trained):
    assert trained.inputs["words"] == package.Tensor(np.dtype("i4"), (None, None), "i32[batch, length]")
    assert (trained.inputs["city"].reader, trained.inputs["city"].columns) == ("category", ("town",))
    assert trained.outputs["probs"].shape == (None, 2)
    assert trained.weights["head.weight"].shape == (2, 14)
    assert (list(trained.metrics), trained.flags, trained.labels) == (["acc"], {"scale": 1}, {"kind": ["cat", "dog"]})
    assert trained.device.startswith("cpu")


def test_every_view_and_type_of_an_array_gives_the_same_answer(trained):
    x = np.random.default_rng(0).integers(0, 9, (10, 2, 3))
    expected = trained.predict(DATA | {"x": x.astype("f4")})["probs"]
    unaligned = np.zeros(10, [("pad", "u1"), ("x", "f8", (2, 3))])
    unaligned["x"] = x
    views = [np.asfortranarray(x), x[::-1, ::-1].copy()[::-1, ::-1], x.repeat(2, 2)[..., ::2], unaligned["x"]]
    views += [x.astype(dtype) for dtype in ("u1", "i2", ">i4", "u8", "f2", ">f4", "longdouble", object)]
    views += [x.tolist(), list(x), [np.asfortranarray(row) for row in x], x.reshape(10, 6), np.ma.array(x)]
    for view in views:
        np.testing.assert_equal(trained.predict(DATA | {"x": view})["probs"], expected)
    np.testing.assert_equal(trained.predict(DATA | {"x": np.broadcast_to(x[0], x.shape)})["corner"], x[0, 0, 2])


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        ({"x": DATA["x"].transpose(0, 2, 1)}, package.Error, r"its shape is \[10, 3, 2\], but x is f32\[batch, 2, 3\]"),
        ({"x": DATA["x"].transpose(0, 2, 1).tolist()}, package.Error, 'row 1, column "x"'),
        ({"x": list(DATA["x"].transpose(0, 2, 1))}, package.Error, 'row 1, column "x"'),
        ({"x": DATA["x"][:9]}, package.Error, 'it has 10 rows, but "x" has 9'),
        ({"x": DATA["x"] * 1j}, TypeError, "complex64"),
        ({"x": np.ma.masked_less(DATA["x"], 0)}, package.Error, 'column "x"'),
        ({"x": None}, TypeError, "NoneType"),
        ({"words": np.arange(10)}, package.Error, r"its shape is \[10\]"),
        ({"words": np.full((10, 2), 0.5)}, package.Error, "0.5 does not fit i32"),
        ({"words": [[2**31]] * 10}, package.Error, "does not fit i32"),
        ({"kind": ["cat"] * 9 + ["eel"]}, package.Error, 'row 10, column "kind".*"eel"'),
        ({"kind": ["cat"] * 9 + [None]}, package.Error, 'row 10, column "kind"'),
        ({"town": ["a\0b"] * 10}, package.Error, "NUL"),
    ],
)
def test_bad_data_is_an_exception(trained, change, kind, message):
    with pytest.raises(kind, match=message):
        (trained.evaluate if "kind" in change else trained.predict)(DATA | change)
    assert trained.evaluate(DATA | {"unused": object()})["acc"] == 1


def test_bad_options_and_weights_are_exceptions_and_change_nothing(trained):
    for options, message in [
        ({"colour": 1}, "unknown flag"),
        ({"flags": {"a": 1}}, "no flag"),
        ({"device": "cuda"}, "opened"),
    ]:
        with pytest.raises(package.Error, match=message):
            trained.predict(DATA, **options)
    with pytest.raises(package.Error, match="absent"):
        trained.load_weights("absent.safetensors")
    with pytest.raises(package.Error, match="already holds a run"):
        trained.fit(DATA, out=trained.run, verbose=False)
    with pytest.raises(TypeError, match="a column for each input"):
        trained.fit(DATA["x"])
    with pytest.raises(package.Error, match="missing"):
        trained.fit({"x": DATA["x"]})
    assert os.listdir() == []
    assert trained.evaluate(DATA)["acc"] == 1


def test_notes_are_warnings_at_the_callers_line(trained):
    with pytest.warns(package.DlcWarning, match="10 of 10 rows were cut") as caught:
        trained.predict(DATA | {"words": np.ones((10, 9))})
    assert caught[0].filename == __file__


def test_training_goes_on_from_the_weights_even_if_their_file_has_changed(trained):
    trained.save("start.safetensors")
    start = read_safetensors("start.safetensors")
    for spoils in (False, True):
        model = compiled(weights="start.safetensors")
        if spoils:
            Path("start.safetensors").write_text("something else")
        model.fit(DATA, steps=0)
        kept = read_safetensors(model.run / "last.safetensors")
        np.testing.assert_equal({name: kept[name] for name in start}, start)
        assert model.labels == trained.labels


def interrupt_when(condition):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts its background jobs with it ignored

    def wait():
        while not condition():
            threading.Event().wait(0.005)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=wait, daemon=True).start()


def test_ctrl_c_saves_a_run_that_resumes_to_the_same_bits(capsys):
    model, whole = compiled(threads=1), compiled(threads=1)
    options = {"log_every": 10**6, "no_train_metrics": True}
    interrupt_when(Path("run/log.jsonl").exists)
    with pytest.raises(KeyboardInterrupt):
        model.fit(DATA, steps=10**9, **options)
    assert model.labels == {"kind": ["cat", "dog"]}
    steps = int(re.findall(r"interrupted after step (\d+)", capsys.readouterr().err)[0]) + 5
    model.fit(DATA, steps=steps, resume=True, **options)
    whole.fit(DATA, steps=steps, **options)
    np.testing.assert_equal(model.predict(DATA)["probs"], whole.predict(DATA)["probs"])


def test_ctrl_c_stops_a_prediction_and_a_notebook_sees_its_bar(monkeypatch):
    Path("slow.dl").write_text("input x: f32[batch]\noutput y = sum(sin(x[:, none] * arange(100000)), 1)\n")
    model = package.compile("slow.dl", device="cpu", threads=1)
    shown = []
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    monkeypatch.setattr("dlc._progress.QUIET_START", 0)
    monkeypatch.setattr(sys, "stdout", type("Cell", (), {"write": shown.append, "flush": int}))
    interrupt_when(lambda: shown)
    with pytest.raises(KeyboardInterrupt):
        model.predict({"x": np.zeros(10**7, "f4")})
    assert shown[0].startswith("\r[-") and "/10000000" in shown[0]
    assert model.predict({"x": [0]})["y"] == [0]


def test_an_interruption_at_any_moment_is_raised_and_does_no_harm(trained):
    def predict_until_interrupted(seconds):
        signal.setitimer(signal.ITIMER_REAL, seconds)
        while signal.getitimer(signal.ITIMER_REAL)[0]:
            trained.predict(DATA, threads=1)

    gc.disable()  # Python drops an exception in any finalizer
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for seconds in np.linspace(1e-5, 1e-3, 300):
            with pytest.raises(KeyboardInterrupt):
                predict_until_interrupted(seconds)
                time.sleep(60)  # the signal is on its way
    finally:
        signal.signal(signal.SIGALRM, before)
        gc.enable()
    assert trained.evaluate(DATA)["acc"] == 1


def test_threads_share_a_model_while_its_weights_are_replaced(trained):
    model = compiled(weights=trained.run / "last.safetensors")
    expected = trained.predict(DATA)["probs"]

    def use(number):
        for _ in range(30):
            if number == 0:
                model.load_weights(trained.run / "last.safetensors")
            found = model.predict(DATA, flags={"scale": number} if number % 2 else None, batch_size=number + 1)
            np.testing.assert_allclose(found["probs"], expected, atol=1e-6)
            np.testing.assert_equal(found["corner"], DATA["x"][:, 0, 2] * np.float32(number if number % 2 else 1))

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(use, range(5)))


# A test's own process has memory from earlier tests, which may be freed at any time.
MEASURING = """
import gc, os, dlc, numpy as np

def print_resident_bytes():
    gc.collect()
    print(int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE"))

data = {"x": np.ones((1, 4096))}
print_resident_bytes()
model = dlc.compile("big.dl", device="cpu", batch_size=1, threads=2)
assert abs(model.predict(data)["y"].mean() - model.evaluate(data)["loss"]) <= 1e-6
print_resident_bytes()
del model
print_resident_bytes()
"""


def test_contexts_do_not_copy_the_weights_and_all_is_freed(build):
    weight_bytes = 64 << 20
    Path("big.dl").write_text("input x: f32[batch, 4096]\nfc = Linear(4096, 4096)\noutput y = fc(x)\nloss = mean(y)\n"
                              "train { optimizer = sgd(0.1) }\n")  # fmt: skip
    done = run(build / "tests/peak_memory", sys.executable, "-c", MEASURING, env={"PYTHONPATH": ROOT / "python"})
    assert re.search("DlcWarning: .*first values", done.stderr)
    before, in_use, after = map(int, done.stdout.split())
    assert weight_bytes < in_use - before < 1.5 * weight_bytes
    assert after - before < 0.25 * weight_bytes


SERVING = """
import os, dlc, numpy as np
from concurrent.futures import ThreadPoolExecutor

def print_resident_bytes():
    print(int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE"))

data = {"x": np.ones((1, 40, 4096), "f4")}
model = dlc.compile("big.dl", device="cpu", batch_size=1, threads=1)
expected = model.predict(data)["y"]
print_resident_bytes()
with ThreadPoolExecutor(2) as pool:
    assert all(np.array_equal(found["y"], expected) for found in pool.map(model.predict, [data] * 8))
print_resident_bytes()
"""


def test_only_one_context_keeps_panels_of_the_weights(build):
    Path("big.dl").write_text("input x: f32[batch, 40, 4096]\nfc = Linear(4096, 4096)\noutput y = fc(x)\n")
    done = run(build / "tests/peak_memory", sys.executable, "-c", SERVING, env={"PYTHONPATH": ROOT / "python"})
    alone, together = map(int, done.stdout.split())
    assert together - alone < 32 << 20


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_can_use_the_model(trained):
    def check():
        assert trained.evaluate(DATA, threads=2)["acc"] == 1

    check()
    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
