"""date_parts and window."""

import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from learning import Echo, echo_model, write_csv, write_jsonl

PARTS = '["year", "quarter", "month", "week", "day", "weekday", "day_of_year", "days", "hour", "minute", "second"]'
DATES = echo_model(f'at: i32[batch, 11] = date_parts("At", {PARTS}, "%m/%d/%Y %I:%M:%S %p", unit = "ms", missing = -1)')
STRICT = echo_model('at: f32[batch] = date_parts("At", "month")')
WINDOWS = echo_model(
    'past: f32[batch, 3, 2] = window(numbers(["x", "y"], missing = -1, standardize = false), ["shop", "item"], "day")',
    'seen: bool[batch, 3] = window("mask", ["shop", "item"], "day")',
    'kinds: i32[batch, 2] = window(category("item", size = 3), lag = 0)',
)
EPOCH = datetime.datetime(1970, 1, 1)


def parts_of(time):
    if time is None:
        return [-1] * 11
    date = [time.year, (time.month + 2) // 3, time.month, time.isocalendar().week, time.day, time.weekday()]
    return [*date, time.timetuple().tm_yday, (time - EPOCH).days, time.hour, time.minute, time.second]


def test_parts_of_times_however_they_are_stored(dlc, tmp_path):
    seconds = np.random.default_rng(0).integers(-3 * 10**10, 10**11, 300).tolist()
    times = [EPOCH + datetime.timedelta(seconds=count) for count in seconds]
    times += [datetime.datetime(year, 12, 29) + datetime.timedelta(days) for year in (1899, 2020) for days in range(66)]
    times += [None]

    def each(spell):
        return {"At": [time and spell(time) for time in times], "other": [0] * len(times)}

    east = datetime.timezone(datetime.timedelta(hours=5, minutes=30))
    write_csv(tmp_path / "plain.csv", each(str))
    write_csv(tmp_path / "zoned.csv", each(lambda time: time.replace(tzinfo=datetime.UTC).astimezone(east).isoformat()))
    write_csv(tmp_path / "american.csv", each(lambda time: time.strftime("%m/%d/%Y %I:%M:%S %p")))
    write_jsonl(tmp_path / "pandas.jsonl", each(lambda time: (time - EPOCH) // datetime.timedelta(milliseconds=1)))
    pq.write_table(pa.table({"At": times}), tmp_path / "typed.parquet")
    echo = Echo(dlc.compile(DATES), tmp_path)
    echo.fit("plain.csv")
    for name in ("plain.csv", "zoned.csv", "american.csv", "pandas.jsonl", "typed.parquet"):
        assert echo.predict(name)["at"].tolist() == [parts_of(time) for time in times], name


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("01/02/2024", "give date_parts(...) its format"),
        ("2023-02-29", "is not a date"),
        ("2024-01-31 24:30", "is not a date"),
        ("1706693400", "give date_parts(...) a unit"),
        ("09:30", "it is a time of day, without a date"),
        ("NaT", "the value is missing"),
    ],
)
def test_a_time_in_doubt_is_refused(dlc, tmp_path, value, cause):
    echo = Echo(dlc.compile(STRICT), tmp_path)
    message = echo.fit(write_csv(tmp_path / "a.csv", {"At": ["2024-02-29", value]}), status=1)
    assert 'line 3, row 2, column "At": ' in message
    assert cause in message


# The second has more rows than are sorted at once.
@pytest.mark.parametrize("rows", [40, pytest.param(60_000, marks=pytest.mark.unsanitized)])
def test_windows_have_the_earlier_rows_of_their_series(dlc, tmp_path, rows):
    random = np.random.default_rng(0)
    shop, item, day = random.integers(0, rows // 20, rows), random.choice([7, 7, 7, 8], rows), random.permutation(rows)
    values = random.integers(0, 1000, (rows, 2))
    dates = np.datetime64("1950-01-01") + day
    write_csv(tmp_path / "a.csv", {"shop": shop, "item": item, "day": dates, "x": values[:, 0], "y": values[:, 1]})
    echo = Echo(dlc.compile(WINDOWS), tmp_path)
    echo.fit("a.csv")
    given = echo.predict("a.csv")

    expected, histories = np.zeros((rows, 3, 2)), {}
    for row in np.argsort(day):
        history = histories.setdefault((shop[row], item[row]), [[-1, -1]] * 3)
        expected[row] = history[-3:]
        history.append(values[row])
    np.testing.assert_array_equal(given["past"], expected)
    np.testing.assert_array_equal(given["seen"], expected[..., 0] >= 0)
    np.testing.assert_array_equal(given["kinds"], np.stack([np.append(0, item[:-1] - 6), item - 6], 1))
    assert f"of {rows} rows in {len(histories)} series, {(expected[:, 0, 0] < 0).sum()} have too few" in echo.messages


def test_rows_of_one_time_are_warned_of(dlc, tmp_path):
    rows = {"shop": [1, 1], "item": [1, 1], "day": [5, 5.0], "x": [1, 2], "y": [1, 2]}
    echo = Echo(dlc.compile(WINDOWS), tmp_path)
    assert "1 rows have the time of an earlier row" in echo.fit(write_csv(tmp_path / "a.csv", rows))


def test_a_spreadsheets_empty_lines_are_no_rows_where_a_time_is_needed(dlc, tmp_path):
    (tmp_path / "a.csv").write_text("At,shop,item,day,x,y\n2024-03-01,1,1,1,1,1\n,,,,,\n")
    for model, name in ((STRICT, "at"), (WINDOWS, "past")):
        echo = Echo(dlc.compile(model), tmp_path)
        echo.fit("a.csv")
        assert len(echo.predict("a.csv")[name]) == 1
