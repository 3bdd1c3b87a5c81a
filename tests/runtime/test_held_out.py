"""--val N%: which rows are held out, and that every way of running agrees on them."""

import json
import re

import numpy as np
import pytest
from data_files import npz_bytes
from helpers import read_log, run
from image_files import encoded, picture
from mpi.launcher import mpirun
from parquet_files import parquet_bytes

ROWS = 60

# `seen` counts how often training meets each row, and the metric does the same for validation.
MODEL = f"""
input row: i32[batch]
input kind: i32[batch]
input extra: f32[batch]
input x: f32[batch, 1] = numbers(["row"], standardize = true)

head = Linear(1, 3)
param marks: f32[{ROWS}] = zeros([{ROWS}])
logits = head(x)
output scaled = x[:, 0]
output seen = -marks[row]
loss = cross_entropy(logits, kind) + sum(marks[row])
metric held = sum(one_hot(row, {ROWS}), 0)
metric total = sum(extra)
train {{
  optimizer = sgd(1.0)
  batch_size = 8
}}
"""
COLUMNS = {
    "row": list(range(ROWS)),
    "kind": ["cat"] * 40 + ["dog"] * 15 + ["eel"] * 5,
    "extra": [1] * ROWS,
    "user": [f"u{n % 20}" for n in range(ROWS)],
    "day": [f"2024-{1 + n * 7 % 12:02}-01" for n in range(ROWS)],
    "parity": [n % 2 for n in range(ROWS)],
}


@pytest.fixture(scope="module", name="exe")
def exe_fixture(dlc):
    return dlc.compile(MODEL)


@pytest.fixture(name="fit")
def fit_fixture(exe, tmp_path):
    lines = [",".join(map(str, row)) for row in [COLUMNS, *zip(*COLUMNS.values())]]
    (tmp_path / "data.csv").write_text("\n".join(lines))

    def fit(*flags, data="data.csv", start=(exe,), **options):
        """Gives the rows of the last validation, and the messages."""
        done = run(*start, "fit", "--data", data, "--no-train-metrics", *flags, cwd=tmp_path, **options)
        if done.returncode:
            return None, done.stderr
        log = read_log(tmp_path / "run")
        last = [line for line in log if "val_held" in line][-1]
        assert max(last["val_held"]) == 1
        assert last["val_total"] == sum(last["val_held"])
        return np.flatnonzero(last["val_held"]), done.stderr

    return fit


def test_each_label_gives_its_share_and_only_the_rest_is_learned_from(fit, exe, tmp_path):
    held, messages = fit("--val", "20%", "--epochs", 2)
    assert "12 of 60 rows are held out for validation, stratified by kind" in messages
    assert np.histogram(held, [0, 40, 55, 60])[0].tolist() == [8, 3, 1]
    flags = ["--data", "data.csv", "--weights", "run/last.safetensors", "--out", "-", "--format", "jsonl"]
    rows = [json.loads(line) for line in run(exe, "predict", *flags, cwd=tmp_path).stdout.splitlines()]
    assert [row["seen"] for row in rows] == [0 if n in held else 2 for n in range(ROWS)]
    trained = np.setdiff1d(np.arange(ROWS), held)
    expected = (np.arange(ROWS) - trained.mean()) / trained.std()
    np.testing.assert_allclose([row["scaled"] for row in rows], expected, atol=1e-6)


def test_the_rows_are_the_same_however_the_run_goes(fit, tmp_path):
    held = fit("--val", "25%", "--epochs", 1)[0].tolist()
    assert fit("--val", "25%", "--epochs", 2, "--resume")[0].tolist() == held
    assert "cannot resume with other data" in fit("--val", "25%", "--val-group", "user", "--resume", status=1)[1]
    (tmp_path / "data.parquet").write_bytes(parquet_bytes(COLUMNS))
    for flags in (["--seed", 5], ["--val-device", "cpu"], ["--no-shuffle", "--data-memory", "1"]):
        assert fit("--val", "25%", "--overwrite", *flags, data="data.parquet")[0].tolist() == held
    piped = fit("--val", "25%", "--overwrite", data="-", input=(tmp_path / "data.csv").read_text())
    assert piped[0].tolist() == held


@pytest.mark.unsanitized
def test_ranks_hold_out_the_same_rows(fit, dlc, build):
    start = [*mpirun(build, 3), dlc.compile(MODEL, "--mpi")]
    assert fit("--val", "25%", start=start)[0].tolist() == fit("--val", "25%", "--overwrite")[0].tolist()


def test_a_folder_of_images_is_stratified_by_its_classes(dlc, tmp_path):
    for shade in range(10):
        folder = tmp_path / "set" / ("dark" if shade < 6 else "light")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{shade}.png").write_bytes(encoded(picture(2, 2).point(lambda _, shade=shade: shade), "PNG"))
    model = """
        input photo: u8[batch, 2, 2] = image()
        input label: i32[batch]
        head = Linear(4, 2)
        loss = cross_entropy(head(f32(photo.flatten(1))), label)
        metric counts = confusion_matrix(i32(photo[:, 0, 0] >= 6), label, 2)
    """
    run(dlc.compile(model), "--data", "set", "--val", "50%", "--epochs", 1, cwd=tmp_path)
    assert json.loads((tmp_path / "run/log.jsonl").read_text().splitlines()[-1])["val_counts"] == [[3, 0], [0, 2]]


def test_groups_stay_together(fit):
    held, _ = fit("--val", "20%", "--val-group", "user")
    assert len(held) == 12
    assert len({COLUMNS["user"][row] for row in held}) == 4


@pytest.mark.parametrize(("share", "first_day"), [("25%", "2024-10"), ("20%", "2024-11"), ("1%", "2024-12")])
def test_the_last_in_time_with_ties_together(fit, share, first_day):
    held, _ = fit("--val", share, "--val-time", "day")
    assert held.tolist() == [row for row in range(ROWS) if COLUMNS["day"][row] > first_day]


def test_arrays_with_a_column_to_stratify_by(fit, tmp_path):
    arrays = {name: np.array(values) for name, values in COLUMNS.items()}
    (tmp_path / "data.npz").write_bytes(npz_bytes(**arrays | {"kind": np.zeros(ROWS, np.int32)}))
    held, _ = fit("--val", "10%", "--val-stratify", "parity", data="data.npz")
    assert np.bincount(held % 2).tolist() == [3, 3]
    assert fit("--val", "10%", "--val-time", "row", "--overwrite", data="data.npz")[0].tolist() == [*range(54, 60)]
    assert "at random" in fit("--val", "10%", "--overwrite", data="data.npz")[1]


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--val 100%", 2, "above 0% and below 100%"),
        ("--val x%", 2, "above 0% and below 100%"),
        ("--val 20% --val data.csv", 2, "cannot go with another --val"),
        ("--val data.csv --val-group user", 2, "need a share"),
        ("--val 20% --val-group user --val-time day", 2, "only one of"),
        ("--val 20% --val-group shop", 1, "the column shop is missing"),
        ("--val 20% --val-group extra", 1, "would leave no row to train on"),
        ("--val 20% --val-stratify row", 1, "finds no row to hold out"),
        ("--val 20% --val-time user", 1, r'row 1 \(line 2\) of data.csv, column "user": "u0" is neither a number nor'),
    ],
)
def test_splits_that_cannot_be_made(fit, flags, status, message):
    assert re.search(message, fit(*flags.split(), status=status)[1])
