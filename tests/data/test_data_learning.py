"""numbers, category and hashed: their values, what goes with the weights, and the same bits from every format."""

import ctypes
import datetime
import json
import resource
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import read_metadata, read_safetensors, run, write_safetensors
from learning import Echo, echo_model, write_csv, write_jsonl
from mpi.launcher import mpirun

MODEL = echo_model(
    'nums: f32[batch, 2] = numbers(["Age", "Fare"], missing = "median", standardize = true, na_values = [-999, "x"])',
    'means: f32[batch] = numbers("Age", missing = "mean", standardize = false, na_values = [-999, "x"])',
    'kinds: i32[batch, 2] = category(["Port", "User"], size = 4)',
    'user: i32[batch] = hashed("User", buckets = 1000003)',
)
BALANCED = MODEL + "input kind: i32[batch]\nbalance = ClassWeights(kind)\nmetric odds = balance.pos_weight\n"
SMALL = {"Age": [22, None, 38, 4], "Fare": [7.25, 71.5, None, 8], "Port": ["S", "C", "S", None], "User": [1, 2, 2, 3]}


@pytest.fixture
def echo(dlc, tmp_path):
    return Echo(dlc.compile(MODEL), tmp_path)


def table(rows, seed=0):
    random = np.random.default_rng(seed)

    def with_gaps(values):
        return [None if random.random() < 0.2 else value for value in values.tolist()]

    return {
        "Age": with_gaps(random.normal(0, 30, rows)),
        "Fare": with_gaps(1.7e9 + random.exponential(1, rows)),
        "Port": with_gaps(random.choice(["S", "C", "Q", "É", "a,b"], rows, p=[0.4, 0.3, 0.1, 0.15, 0.05])),
        "User": with_gaps(2**62 + random.integers(0, rows, rows)),
    }


def standardized(train, test):
    train, test = (np.array([part["Age"], part["Fare"]], float).T for part in (train, test))
    median = np.nanmedian(train, 0)
    train, test = (np.where(np.isnan(part), median, part) for part in (train, test))
    return (test - train.astype(np.longdouble).mean(0)) / train.std(0)


def numbered(train, test, size=4):
    counts = Counter(str(value) for value in train if value is not None)
    kept = sorted(counts, key=lambda value: (-counts[value], value))[: size - 1]
    return [kept.index(str(value)) + 1 if str(value) in kept else 0 for value in test]


@pytest.mark.parametrize("rows", [200, 201])
def test_statistics_and_maps_come_from_the_training_rows(echo, tmp_path, rows):
    train, test = table(rows), table(50, seed=1)
    test["Port"][:2] = ["never seen", None]
    messages = echo.fit(write_csv(tmp_path / "train.csv", train), "--val", write_csv(tmp_path / "test.csv", test))
    ages = np.array(train["Age"], float)
    assert f'"Age" is missing in {np.isnan(ages).sum()} of {rows} rows' in messages
    assert echo.learned()["nums"]["fill"] == np.nanmedian([ages, np.array(train["Fare"], float)], 1).tolist()
    given = echo.predict("test.csv")
    np.testing.assert_allclose(given["nums"], standardized(train, test).astype(float), atol=1e-6)
    np.testing.assert_allclose(given["means"], np.nan_to_num(np.array(test["Age"], float), nan=np.nanmean(ages)), 1e-7)
    assert given["kinds"].T.tolist() == [numbered(train[name], test[name]) for name in ("Port", "User")]


def test_every_format_gives_the_same_bits(echo, tmp_path):
    columns = table(300)
    columns["Age"][0] = columns["Port"][0] = None
    pq.write_table(pa.table(columns), tmp_path / "a.parquet", row_group_size=100)
    np.savez(
        tmp_path / "a.npz",
        **{name: np.array(columns[name], ">f8") for name in ("Age", "Fare")},
        **{name: np.array([str(value or "") for value in columns[name]]) for name in ("Port", "User")},
    )
    write_jsonl(tmp_path / "a.jsonl", columns)
    write_jsonl(tmp_path / "sparse.jsonl", columns, omits_nulls=True)
    echo.fit(write_csv(tmp_path / "a.csv", columns))
    weights, expected = echo.weights.read_bytes(), echo.predict("a.csv")
    for name in ("a.jsonl", "sparse.jsonl", "a.parquet", "a.npz"):
        echo.fit(name)
        assert echo.weights.read_bytes() == weights, name
        for key, values in echo.predict(name).items():
            assert values.tobytes() == expected[key].tobytes(), (name, key)


def test_one_value_has_one_key(echo, tmp_path):
    moment = datetime.datetime(2024, 1, 31, 9, 30)
    typed = [3, 3.0, True, False, 0.5, 1e-5, 2**64 - 1, -(2**63), moment, moment.date(), "e\u0301", -0.0]
    spelled = ["3.00", " 3", "TRUE", "0", "5e-01", "0.00001", str(2**64 - 1), f"{-(2**63)}.0", "2024-01-31T10:30+01:00"]
    spelled += ["2024-01-31 00:00:00", "\u00e9", "0.0"]
    apart = ["3", "03", "+3", "3e0", "30e-1x", "1e5", "100000", str(2**53), str(2**53 + 1), "s", "S"]

    def rows_of(users):
        return {name: [1] * len(users) for name in ("Age", "Fare", "Port")} | {"User": users}

    echo.fit(write_csv(tmp_path / "a.csv", rows_of(spelled + apart)))
    hashes = echo.predict("a.csv")["user"].tolist()
    assert len(set(hashes[len(spelled) :])) == len(apart)
    assert hashes[0] == 0x26167C2AF5162CA4 % 1000003  # XXH64 of "3", which stored weights rely on
    assert echo.predict(write_jsonl(tmp_path / "a.jsonl", rows_of(typed)))["user"].tolist() == hashes[: len(typed)]
    (tmp_path / "shards").mkdir()
    for number, value in enumerate(typed):
        users = pa.array([value], pa.uint64() if value == 2**64 - 1 else None)
        pq.write_table(pa.table(rows_of(users)), tmp_path / f"shards/{number:02}.parquet")
    assert echo.predict("shards")["user"].tolist() == hashes[: len(typed)]


def test_spellings_of_a_missing_value(echo, tmp_path):
    gaps = ["", "NA", "NaN", "?", " ? ", "null", "N/A", "x", "-999", "-999.0"]
    columns = {"Age": ["1", "3", *gaps], "Fare": ["5"] * 12, "Port": ["None", "None", *gaps], "User": ["7", "7", *gaps]}
    messages = echo.fit(write_csv(tmp_path / "a.csv", columns))
    assert '"Age" is missing in 10 of 12 rows, which get 2' in messages
    assert echo.learned()["kinds"]["values"][0] == ["-999", "None", "x"]
    given = echo.predict("a.csv")
    assert given["means"].tolist() == [1, 3] + [2] * 10
    assert given["nums"][:, 1].tolist() == [0] * 12
    assert given["user"][2:9].tolist() == [0] * 7


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("Age", "old", 'is not a number; if it marks a missing value, give numbers(...) na_values = ["old"]'),
        ("Age", "inf", "it is infinite"),
        ("Age", "#DIV/0!", "is not a number"),
        ("Port", "p" * 5000, "is longer than a category may be"),
        ("User", [1, 2], "it is a list, and one value is needed"),
    ],
    ids=lambda value: str(value)[:9],
)
def test_a_bad_value_is_named(echo, tmp_path, column, value, cause):
    columns = SMALL | {column: [*SMALL[column][:3], value]}
    message = echo.fit(write_jsonl(tmp_path / "a.jsonl", columns), status=1)
    assert f'a.jsonl: line 4, row 4, column "{column}": ' in message
    assert cause in message


def test_a_row_of_missing_values_keeps_its_place(echo, tmp_path):
    echo.fit(write_csv(tmp_path / "a.csv", SMALL))
    (tmp_path / "b.csv").write_text("Age,Fare,Port,User\n1,2,S,1\n,,,\n\n3,4,C,2\n")
    assert echo.predict("b.csv")["kinds"].tolist() == [[1, 2], [0, 0], [2, 1]]
    assert "1 rows with only separators count as rows of missing values, from line 3 on" in echo.messages


def test_a_column_that_no_row_has_is_an_error(echo, tmp_path):
    rows = write_jsonl(tmp_path / "a.jsonl", SMALL | {"Fare": [None] * 4}, omits_nulls=True)
    assert 'there is no column "Fare"' in echo.fit(rows, status=1)


@pytest.mark.parametrize(
    ("kind", "values", "reader"),
    [
        ("f32", ["1", ""], 'numbers("x")'),
        ("f32", ["?", "1"], 'numbers("x")'),
        ("f32", ["2019-03-23 20:21:09", "1"], 'date_parts("x"'),
        ("i32", ["68fd1e64", "12345678"], 'hashed("x"'),
        ("i32", ["1", str(2**40)], 'hashed("x"'),
    ],
)
def test_plain_inputs_stay_strict_and_name_the_reader(dlc, tmp_path, kind, values, reader):
    echo = Echo(dlc.compile(echo_model(f"x: {kind}[batch]")), tmp_path)
    assert reader in echo.fit(write_csv(tmp_path / "a.csv", {"x": values, "other": [0, 0]}), status=1)


def test_later_training_keeps_what_the_weights_learned(echo, tmp_path):
    echo.fit(write_csv(tmp_path / "a.csv", SMALL))
    first = echo.learned()
    echo("fit", "--data", "a.csv", "--out", "run", "--resume", "--steps", 2)
    assert echo.learned() == first
    echo.weights.rename(tmp_path / "first.safetensors")
    messages = echo.fit(write_csv(tmp_path / "b.csv", table(20)), "--weights", "first.safetensors")
    assert "nums keeps what numbers(...) learned" in messages
    assert echo.learned() == first


def test_a_partial_load_learns_afresh_for_the_weights_that_it_lacks(dlc, tmp_path):
    model = """
        input port: i32[batch] = category("Port", size = 4)
        input age: f32[batch, 1] = numbers("Age")
        ports, ages = Embedding(4, 1), Linear(1, 1)
        loss = mean(ports(port) + ages(age))
    """
    echo = Echo(dlc.compile(model), tmp_path)
    echo.fit(write_csv(tmp_path / "a.csv", SMALL))
    first, readers = echo.learned(), read_metadata(echo.weights)["dlc.readers"]
    kept = {"ports.weight": read_safetensors(echo.weights)["ports.weight"]}
    write_safetensors(tmp_path / "ports.safetensors", kept, {"dlc.readers": readers})
    other = write_csv(tmp_path / "b.csv", {"Port": ["Q", "Q"], "Age": [1, 2]})
    echo.fit(other, "--weights", "ports.safetensors", "--partial")
    assert echo.learned()["port"] == first["port"]
    assert echo.learned()["age"]["fill"] == [1.5]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (None, "the input nums needs what numbers(...) learns in `fit`"),
        (lambda stored: stored.update(version=2), "has version 2 of dlc.readers"),
        (lambda stored: stored["inputs"]["nums"].update(scale=[1, 0]), "column 2 lacks a fill, a mean or a positive"),
        (lambda stored: stored["inputs"]["kinds"]["values"][0].extend("abc"), "too many for size = 4"),
    ],
)
def test_weights_without_fitting_statistics_are_refused(echo, tmp_path, change, cause):
    echo.fit(write_csv(tmp_path / "a.csv", SMALL))
    stored = json.loads(read_metadata(echo.weights)["dlc.readers"])
    if change:
        change(stored)
    write_safetensors(echo.weights, {"w": np.zeros(1, np.float32)}, change and {"dlc.readers": json.dumps(stored)})
    assert cause in echo.predict("a.csv", status=1)


@pytest.mark.unsanitized
def test_embedded_weights_and_the_library_prepare_rows_alike(dlc, echo, tmp_path):
    columns = table(70)
    echo.fit(write_csv(tmp_path / "a.csv", columns))
    expected = echo.predict("a.csv")
    run(dlc.compile(MODEL, "--weights", echo.weights), "predict", "--data", "a.csv", "--out", "b.npz", cwd=tmp_path)
    assert (tmp_path / "b.npz").read_bytes() == (tmp_path / "echo.npz").read_bytes()

    dlc(dlc.source(MODEL), "--no-cuda", "--emit", "library", "-o", tmp_path / "m")
    assert "const char *const *kinds; /* [batch, 2]: Port, User," in (tmp_path / "m.h").read_text()
    library, model = ctypes.CDLL(tmp_path / "libm.so"), ctypes.c_void_p()
    library.m_error.restype = ctypes.c_char_p

    def strings(*names):
        values = [value for row in zip(*map(columns.get, names), strict=True) for value in row]
        return (ctypes.c_char_p * len(values))(*(value and str(value).encode() for value in values))

    numbers = np.ascontiguousarray(np.array([columns["Age"], columns["Fare"]], float).T)
    ages, kinds, users = numbers[:, 0].copy(), strings("Port", "User"), strings("User")
    inputs = (ctypes.c_void_p * 4)(numbers.ctypes.data, ages.ctypes.data, *map(ctypes.addressof, (kinds, users)))
    given = {name: np.zeros_like(values) for name, values in expected.items()}
    outputs = (ctypes.c_void_p * 4)(*(values.ctypes.data for values in given.values()))
    assert library.m_create(ctypes.byref(model), None) == 0
    assert library.m_predict(model, ctypes.c_int64(70), inputs, outputs) == 1
    assert b"needs what numbers(...) learns" in library.m_error(model)
    assert library.m_load(model, bytes(echo.weights)) == 0
    assert library.m_predict(model, ctypes.c_int64(70), inputs, outputs) == 0
    assert library.m_save(model, bytes(tmp_path / "saved.safetensors")) == 0
    library.m_destroy(model)
    for name, values in expected.items():
        assert given[name].tobytes() == values.tobytes(), name
    assert read_metadata(tmp_path / "saved.safetensors")["dlc.readers"] == read_metadata(echo.weights)["dlc.readers"]


@pytest.mark.unsanitized
def test_many_distinct_values_are_counted_exactly_within_the_plan(echo, tmp_path):
    rows, random = 400_000, np.random.default_rng(0)
    users = random.permutation(rows)
    users[[5, 300_000, 399_000]], users[[9, 350_000]] = -7, -3  # which meet only after the counts are dealt out
    ages = random.normal(size=rows)
    np.savez(tmp_path / "a.npz", Age=ages, Fare=np.zeros(rows), Port=np.zeros(rows, int), User=users)
    planned = json.loads(echo("plan", "--json").stdout)
    limit = planned["fit"]["host_bytes"] + (8 << 20)  # the C library's own, and a stack

    def limit_data():
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))

    run(
        echo.executable,
        "fit",
        "--data",
        "a.npz",
        "--out",
        "run",
        "--steps",
        1,
        "--threads",
        1,
        cwd=tmp_path,
        preexec_fn=limit_data,
    )
    assert echo.learned()["kinds"]["values"][1] == ["-7", "-3", min(map(str, users[users >= 0]))]
    assert echo.learned()["nums"]["fill"][0] == np.median(ages)


def test_class_weights_are_counted_in_the_training_rows(dlc, tmp_path):
    model = """
        input kind: i32[batch]
        input sick: f32[batch]
        kinds, sickness = ClassWeights(kind, 4), ClassWeights(sick)
        param logits: f32[4] = 0
        loss = cross_entropy(logits + zeros([batch, 4]), kind, weight = kinds.weight)
        metric odds = sickness.pos_weight + 0 * mean(sick)
    """
    echo = Echo(dlc.compile(model), tmp_path)
    write_csv(tmp_path / "train.csv", {"kind": list("aaaaaabc"), "sick": [0, 0, 0, 1, 0, 1, 0, 0]})
    write_csv(tmp_path / "test.csv", {"kind": list("cc"), "sick": [1, 1]})
    assert "1 of the 4 classes of kind are in no training row" in echo.fit("train.csv", "--val", "test.csv")
    np.testing.assert_allclose(read_safetensors(echo.weights)["kinds.weight"], [8 / 18, 8 / 3, 8 / 3, 1], 1e-7)
    scores = json.loads(echo("eval", "--data", "test.csv", "--weights", echo.weights, "--json").stdout)
    assert scores["odds"] == pytest.approx(3)


def test_nothing_is_learned_from_held_out_rows(dlc, tmp_path):
    echo = Echo(dlc.compile(BALANCED), tmp_path)
    columns = table(100) | {"kind": [0] * 60 + [1] * 40, "day": list(range(100))}
    echo.fit(write_csv(tmp_path / "first.csv", {name: values[:80] for name, values in columns.items()}))
    expected = echo.learned()
    flags = ["--data", write_csv(tmp_path / "all.csv", columns), "--val", "20%", "--val-time", "day", "--out", "run"]
    for more in (["--overwrite", "--steps", 1], ["--resume", "--steps", 2]):
        echo("fit", *flags, *more)
        assert echo.learned() == expected
        np.testing.assert_allclose(read_safetensors(echo.weights)["balance.weight"], [80 / 120, 2], 1e-7)


@pytest.mark.unsanitized
def test_ranks_learn_from_all_the_rows(dlc, build, tmp_path):
    launch = mpirun(build, 2)
    echo = Echo(dlc.compile(BALANCED, "--mpi", "--shard", "weights"), tmp_path)
    echo.fit(write_csv(tmp_path / "a.csv", table(100) | {"kind": [0] * 80 + [1] * 20}))
    alone = echo.learned()
    run(*launch, echo.executable, "fit", "--data", "a.csv", "--out", "run", "--overwrite", "--threads", 1, cwd=tmp_path)
    assert echo.learned() == alone
    assert read_safetensors(echo.weights)["balance.weight"].tolist() == [0.625, 2.5]


def test_test_labels_may_have_a_final_full_stop(dlc, tmp_path):
    echo = Echo(dlc.compile(echo_model("x: f32[batch]")), tmp_path)
    echo.fit(write_csv(tmp_path / "a.csv", {"x": ["<=50K", ">50K"]}))
    assert echo.predict(write_csv(tmp_path / "b.csv", {"x": [">50K.", "<=50K."]}))["x"].tolist() == [1, 0]
    assert "2 labels are read without their final full stop" in echo.messages


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ('f32[batch, 3] = numbers(["a", "b"])', "this numbers(...) gives f32[batch, 2], not f32[batch, 3]"),
        ('f32[batch, 12] = numbers("I1..I13")', "gives f32[batch, 13]"),
        ('f32[batch] = numbers("a", missing = "mode")', "median or mean"),
        ('f32[batch] = category("a", 8)', "gives i32[batch], not f32[batch]"),
        ('i32[batch] = category("a", size = 1)', "size"),
        ("i32[batch] = hashed([], 8)", "the name of a column"),
        ('i32[batch] = date_parts("a", "fortnight")', '"weekday"'),
        ('f32[batch] = window(numbers("a"))', "[batch, steps]"),
        ('f32[batch, 4] = window("a")', "numbers(...), category(...)"),
    ],
)
def test_a_reader_must_fit_its_input(dlc, declaration, message):
    assert message in dlc.check(f"input x: {declaration}\noutput y = x\n", status=1)


def test_an_executable_links_only_its_own_readers(dlc):
    marks = {"numbers": b"give numbers(...) na_values", "date_parts": b"day_of_year", "wordpiece": b"[MASK]"}
    for model, linked in ((echo_model("x: f32[batch]"), []), (MODEL, ["numbers"])):
        executable = dlc.compile(model).read_bytes()
        assert [name for name, mark in marks.items() if mark in executable] == linked
