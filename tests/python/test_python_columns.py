"""Data frames, texts, times and images from Python reach the readers as a file's columns do."""

import datetime
import io
from pathlib import Path

import dlc as package
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import ROOT, run
from PIL import Image

pytestmark = [pytest.mark.unsanitized, pytest.mark.filterwarnings("ignore::dlc.DlcWarning")]

TABLE = """\
input amounts: f32[batch, 2] = numbers(["age", "income"], missing = -1, standardize = false)
input user: i32[batch] = hashed("user", 1000)
input when: i32[batch, 2] = date_parts("when", ["day", "hour"], missing = -1)
input v: f32[batch, 2]
input ids: i32[batch, 5] = wordpiece("text")
input photo: u8[batch, 3, 2, 2] = image("file")
output a = amounts
output b = user
output c = when
output d = v
output e = ids
output f = photo
"""
PIXELS = np.arange(3 * 12, dtype="u1").reshape(3, 2, 2, 3)
CSV = """\
age,income,user,when,v0,v1,text,file
30,1.5,9007199254740993,2024-01-31 09:00:00,1,2,Good day,0.png
,2.5,,,3,4,day,1.png
50,,7,2024-02-01 23:00:00,5,6,Gööd,2.png
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    (folder / "table.dl").write_text(TABLE)
    (folder / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\ngood\nday\n")
    (folder / "rows.csv").write_text(CSV)
    for number, pixels in enumerate(PIXELS):
        Image.fromarray(pixels).save(folder / f"{number}.png")
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return package.compile(folder / "table.dl", device="cpu")


@pytest.fixture
def frame(folder, monkeypatch):
    monkeypatch.chdir(folder)
    return pd.read_csv(io.StringIO(CSV), dtype={"user": "Int64"}, parse_dates=["when"])


def test_every_kind_of_table(model, frame):
    expected = model.predict("rows.csv")
    np.testing.assert_equal(expected["a"], [[30, 1.5], [-1, 2.5], [50, -1]])
    np.testing.assert_equal(expected["c"], [[31, 9], [-1, -1], [1, 23]])
    np.testing.assert_equal(expected["e"], [[2, 4, 5, 3, 0], [2, 5, 3, 0, 0], [2, 4, 3, 0, 0]])
    np.testing.assert_equal(expected["f"], PIXELS.transpose(0, 3, 1, 2))
    arrow = pa.Table.from_pandas(frame)
    zoned = frame["when"].dt.tz_localize("UTC").dt.tz_convert(datetime.timezone(datetime.timedelta(hours=5)))
    tables = [
        frame,
        frame.convert_dtypes(),
        frame.convert_dtypes(dtype_backend="pyarrow"),
        frame.astype({"text": "category", "user": "category", "age": object}),
        frame.assign(when=zoned).set_axis([7, 3, 5]),
        frame.iloc[::-1].iloc[::-1, ::-1],
        frame.to_dict("list"),
        arrow,
        arrow.to_pylist(),
        arrow.to_pydict() | {"text": np.array(frame["text"], str), "when": frame["when"].to_numpy()},
    ]
    for number, table in enumerate(tables):
        np.testing.assert_equal(model.predict(table), expected, f"table {number}")


def test_every_kind_of_image(model, frame):
    paths = [Path(name).resolve() for name in frame["file"]]
    columns = [
        {"file": paths},
        {"file": [path.read_bytes() for path in paths]},
        {"file": [Image.fromarray(pixels) for pixels in PIXELS]},
        {"file": [{"bytes": paths[0].read_bytes(), "path": None}, {"bytes": None, "path": "1.png"}, paths[2]]},
        {"photo": PIXELS.transpose(0, 3, 1, 2)},
    ]
    others = frame.drop(columns="file").to_dict("list")
    for column in columns:
        np.testing.assert_equal(model.predict(others | column)["f"], PIXELS.transpose(0, 3, 1, 2))
    with pytest.raises(package.Error, match="row 2"):
        model.predict(others | {"file": [paths[0].read_bytes(), b"no image", paths[2].read_bytes()]})


def test_one_row_may_be_plain_values_and_options_choose_columns(model, frame):
    row = frame.iloc[0].to_dict()
    row["question"] = row.pop("text")
    found = model.predict(row, input={"ids": "question"}, outputs=["e"], id=["file", "user"])
    np.testing.assert_equal(found, {"file": ["0.png"], "user": [9007199254740993], "e": [[2, 4, 5, 3, 0]]})


def test_a_column_that_was_left_out_is_named_only_when_one_is_missing(model, frame):
    columns = frame.to_dict("list")
    unreadable = [1j, 2j, 3j]
    with pytest.raises(package.Error, match="the column 'spare' cannot be read"):
        model.predict(columns | {"spare": unreadable}, input={"ids": "spare"})
    with pytest.raises(package.Error, match="row 2") as failure:
        model.predict(columns | {"spare": unreadable, "file": ["0.png", "absent.png", "2.png"]})
    assert "spare" not in str(failure.value)


def test_a_value_is_one_category_whether_or_not_its_column_has_gaps():
    Path("model.dl").write_text('input c: i32[batch, 3] = hashed(["truth", "whole", "real"], 100000)\noutput y = c\n')
    model = package.compile("model.dl", device="cpu")
    row = {"truth": True, "whole": 3, "real": 0.1}
    expected = model.predict(row)["y"][0]
    with_gaps = {name: [value, None] for name, value in row.items()}
    for table in (with_gaps, pd.DataFrame(with_gaps), pd.DataFrame(with_gaps).convert_dtypes(), pa.table(with_gaps)):
        np.testing.assert_equal(model.predict(table)["y"], [expected, [0, 0, 0]])


def test_pytorch(pytorch):
    run(pytorch, Path(__file__).with_name("torch_user.py"), env={"PYTHONPATH": ROOT / "python"})
