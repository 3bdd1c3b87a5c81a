"""Parquet files as pyarrow writes them, in each of its ways, and folders and patterns of them."""

import datetime
import gzip
import uuid
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from copying import copy_fixture  # noqa: F401
from image_files import encoded, picture
from parquet_files import parquet_bytes

ROWS = 5000
RANDOM = np.random.default_rng(0)
NUMBERS = {
    "f32": RANDOM.normal(size=ROWS).astype(np.float32),
    "f64": RANDOM.normal(size=ROWS).round(1),
    "f16": RANDOM.normal(size=ROWS).astype(np.float16),
    "i32": RANDOM.integers(-(2**31), 2**31, ROWS, np.int32),
    "i64": np.repeat(RANDOM.integers(-(10**6), 10**6, ROWS // 20), 20),
    "u8": RANDOM.integers(0, 256, ROWS, np.uint8),
    "flag": np.where(np.arange(ROWS) < 999, True, RANDOM.random(ROWS) < 0.5),
}
NUMBER_INPUTS = "f32:f32 f64:f32 f16:f32 i32:i32 i64:i32 u8:u8 flag:bool"
WORDS = [f"{'ab' * (n % 40)}{n // 3} é" for n in range(ROWS)]
LISTS = [RANDOM.integers(1, 99, n % 7).tolist() for n in range(ROWS)]
NO_DICTIONARY = {"use_dictionary": False}
WAYS = {
    "defaults": {},
    "plain": NO_DICTIONARY | {"compression": "none"},
    "zstd, second version": {"compression": "zstd", "data_page_version": "2.0", "write_page_checksum": True},
    "gzip, small pages": {"compression": "gzip", "data_page_size": 300, "write_batch_size": 37, "row_group_size": 1999},
    "dictionary overflows": {"dictionary_pagesize_limit": 200, "write_batch_size": 50, "write_page_index": True},
    "spark": {"flavor": "spark", "version": "1.0", "use_compliant_nested_type": False},
    "deltas": NO_DICTIONARY
    | {
        "data_page_version": "2.0",
        "column_encoding": dict.fromkeys(["i32", "i64", "u8", "ids.list.element"], "DELTA_BINARY_PACKED")
        | {"word": "DELTA_BYTE_ARRAY", "f16": "DELTA_BYTE_ARRAY"},
    },
    "split": NO_DICTIONARY
    | {
        "column_encoding": dict.fromkeys(["f32", "f64", "f16", "i32", "i64"], "BYTE_STREAM_SPLIT")
        | {"word": "DELTA_LENGTH_BYTE_ARRAY", "flag": "RLE"}
    },
}


@pytest.mark.parametrize("way", WAYS)
def test_each_way_of_writing_gives_the_same_values(copy, way):
    content = parquet_bytes(NUMBERS | {"word": WORDS, "ids": LISTS}, **WAYS[way])
    copied = copy(f"{NUMBER_INPUTS} ids:i32:6", content, "--id", "word", "--batch-size", "1000")
    for name, values in NUMBERS.items():
        np.testing.assert_array_equal(copied[name], values.astype(copied[name].dtype))
    assert copied["word"].tolist() == WORDS
    assert copied["ids"].tolist() == [row + [0] * (6 - len(row)) for row in LISTS]


def test_columns_that_cannot_be_null(copy):
    schema = pa.schema([pa.field("x", pa.list_(pa.field("item", pa.int64(), False)), False), ("y", pa.int8(), False)])
    table = pa.table({"x": [[1, 2], [], [3]], "y": [4, -5, 6]}, schema)
    assert copy("x:i32:2 y:i32", parquet_bytes(table)).lists() == {"x": [[1, 2], [0, 0], [3, 0]], "y": [4, -5, 6]}


MOMENT = datetime.datetime(1969, 7, 20, 20, 17, 40, 250000)
SPELLED = [
    (pa.timestamp("ms"), MOMENT, "1969-07-20 20:17:40.25", {}),
    (pa.timestamp("us", "UTC"), MOMENT, "1969-07-20 20:17:40.25", {}),
    (pa.timestamp("ns"), MOMENT, "1969-07-20 20:17:40.25", {}),
    (pa.timestamp("ns"), MOMENT, "1969-07-20 20:17:40.25", {"use_deprecated_int96_timestamps": True}),
    (pa.date32(), MOMENT.date(), "1969-07-20", {}),
    (pa.time64("us"), datetime.time(9, 5, 1), "09:05:01", {}),
    (pa.time32("ms"), datetime.time(), "00:00:00", {}),
    (pa.decimal128(5, 2), Decimal("-0.05"), "-0.05", {}),
    (pa.decimal128(12, 2), Decimal("-10000000.00"), "-10000000.00", {"store_decimal_as_integer": True}),
    (pa.decimal128(38, 18), Decimal("-1234567890123456789.5"), "-1234567890123456789.500000000000000000", {}),
    (pa.decimal256(70, 0), Decimal(10**69), str(10**69), {}),
    (pa.uint64(), 2**64 - 1, str(2**64 - 1), {}),
    (pa.uint32(), 2**32 - 1, str(2**32 - 1), {}),
    (pa.int64(), -(2**63) + 1, str(-(2**63) + 1), NO_DICTIONARY | {"column_encoding": "DELTA_BINARY_PACKED"}),
    (pa.uuid(), uuid.UUID(int=2**127 + 9).bytes, str(uuid.UUID(int=2**127 + 9)), {}),
    (pa.large_string(), "007", "007", {}),
    (pa.dictionary(pa.int8(), pa.string()), "cat", "cat", {}),
]


@pytest.mark.parametrize(("kind", "value", "text", "options"), SPELLED)
def test_types_as_ids(copy, kind, value, text, options):
    content = parquet_bytes({"x": [1, 2], "id": pa.array([value, value], kind)}, **options)
    assert copy.text("out.csv", "x:i32", content, "--id", "id") == f"id,x\n{text},1\n{text},2\n"


@pytest.mark.parametrize("precision", [6, 15, 18, 38])
@pytest.mark.parametrize("as_integer", [False, True])
def test_decimals_have_the_values_of_their_digits(copy, precision, as_integer):
    texts = ["0.100", "-273.150", "0.000", "999.999", "-0.001"]
    table = {"x": pa.array(map(Decimal, texts), pa.decimal128(precision, 3))}
    copied = copy("x:f32", parquet_bytes(table, store_decimal_as_integer=as_integer))
    np.testing.assert_array_equal(copied["x"], np.array(texts, float).astype(np.float32))


def test_nested_lists_keep_their_shapes(copy):
    rows = [[[1, 2], [3]], [], [[], [4]], [[5], [6], [7]]] * 300
    content = parquet_bytes({"x": rows}, data_page_size=64, write_batch_size=3)
    padded = [[[1, 2], [3, 0]], [], [[0], [4]], [[5], [6], [7]]] * 300
    assert copy.text("out.jsonl", "x:i32:~3,~2", content).splitlines() == [f'{{"x": {row}}}' for row in padded]
    fixed = np.arange(24, dtype=np.float32).reshape(4, 2, 3)
    table = {"x": pa.array(fixed.tolist(), pa.list_(pa.list_(pa.float32(), 3), 2))}
    np.testing.assert_array_equal(copy("x:f32:2,3", parquet_bytes(table))["x"], fixed)


def test_a_row_may_be_longer_than_what_is_decoded_at_once(copy):
    generator = np.random.default_rng(0)
    rows = generator.integers(0, 256, (3, 100_000), np.uint8)
    np.testing.assert_array_equal(copy("x:u8:100000", parquet_bytes({"x": list(rows)}))["x"], rows)


def test_members_of_structs_are_columns(copy):
    chats = [
        [{"role": "user", "tokens": [1, 2], "score": 0.5}, {"role": "assistant", "tokens": [3], "score": 1.5}],
        [],
        [{"role": None, "tokens": [], "score": 2.5}],
    ]
    meta = [{"user": {"age": age, "name": name}, "tags": None} for age, name in ((30, "a"), (40, "b"), (50, "c"))]
    counts = pa.array([[("a", 1), ("b", 2)], [], [("c", 3)]], pa.map_(pa.string(), pa.int32()))
    content = parquet_bytes({"messages": chats, "meta": meta, "counts": counts})
    flags = ["age=meta.user.age", "tokens=messages.tokens", "scores=messages.score", "n=counts.value"]
    inputs = "age:i32 tokens:i32:2,2 scores:f32:~2 n:i32:2"
    assert copy(
        inputs, content, *(word for flag in flags for word in ("--input", flag)), "--id", "meta.user.name"
    ).lists() == {
        "meta.user.name": ["a", "b", "c"],
        "age": [30, 40, 50],
        "tokens": [[[1, 2], [3, 0]], [[0, 0], [0, 0]], [[0, 0], [0, 0]]],
        "scores": [[0.5, 1.5], [0, 0], [2.5, 0]],
        "n": [[1, 2], [0, 0], [3, 0]],
    }
    assert 'column "messages": it is a list of structs' in copy.refusal("messages:i32:2", content)


def test_images_as_hugging_face_stores_them(copy, tmp_path):
    pictures = [picture(6, 4, seed) for seed in range(5)]
    (tmp_path / "last.png").write_bytes(encoded(pictures[4], "PNG"))
    cells = [{"bytes": encoded(pixels, "PNG"), "path": None} for pixels in pictures[:4]]
    table = {"image": [*cells, {"bytes": None, "path": "last.png"}], "label": range(5)}
    content = parquet_bytes(table, data_page_size=1, write_batch_size=2, use_dictionary=False)
    copied = copy("photo:u8:3,4,6 --image 0,image label:i32", content)
    np.testing.assert_array_equal(copied["photo"], np.array(pictures).transpose(0, 3, 1, 2))


@pytest.mark.parametrize(
    ("inputs", "values", "message"),
    [
        ("x:f32", [1.5] * 4500 + [None], 'row 4501, column "x": the value is missing (null)'),
        ("x:i32", ["a", None], 'row 2, column "x": the value is missing (null)'),
        ("x:i32:2", [[1], None], 'row 2, column "x": the value is missing (null)'),
        ("x:i32:2", [[1, 2], [3, None]], 'row 2, column "x": the list has a null in it'),
        ("x:i32", [1, 2**31], 'row 2, column "x": 2147483648 does not fit i32'),
        ("x:i32", pa.array([2**32 - 1], pa.uint32()), "4294967295 does not fit i32"),
        ("x:f32:2", [[1.0, 2.0], [3.0]], "row 2"),
        ("x:f32", [MOMENT], 'row 1, column "x"'),
        ("x:i32", [MOMENT.date()], 'row 1, column "x"'),
        ("x:f32", pa.array([], pa.float32()), "there are no rows"),
    ],
)
def test_values_that_do_not_fit(copy, inputs, values, message):
    assert message in copy.refusal(inputs, parquet_bytes({"x": values}))


def flip_byte(content, place):
    return content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]


def test_damaged_and_unsupported_files(copy):
    table = {"x": np.arange(1000)}
    whole = parquet_bytes(table, write_page_checksum=True)
    for content, message in [
        (whole[:-100], "cut short"),
        (whole[:-8] + b"\xff\xff\xff\x7fPAR1", "its footer's length is wrong"),
        (whole[:4] + whole[2000:], "it is damaged"),
        (flip_byte(whole, 500), """column "x", from row 1 on: it is damaged: a page's checksum does not match"""),
        (b"PARE" + whole[4:-4] + b"PARE", "encrypted"),
        (parquet_bytes(table, compression="brotli"), "compressed with Brotli; save the file with Snappy, zstd or gzip"),
        (parquet_bytes(table, compression="lz4"), "compressed with LZ4"),
    ]:
        assert message in copy.refusal("x:i32", {"data.parquet": content})


def test_only_the_columns_that_are_read_matter(copy):
    content = parquet_bytes({"other": [None, "a"], "x": [1, 2]}, compression={"other": "brotli", "x": "snappy"})
    assert copy("x:i32", gzip.compress(content)).lists() == {"x": [1, 2]}


def test_a_table_whose_header_starts_like_parquet(copy):
    assert copy("x:i32", "PAR1\tx\n1\t2\n").lists() == {"x": [2]}


@pytest.mark.unsanitized
def test_memory_does_not_follow_the_size_of_a_row_group(copy):
    def peak(rows):
        content = parquet_bytes({"x": np.arange(rows, dtype=np.float64)}, row_group_size=rows, **NO_DICTIONARY)
        return copy.report("x:f32", content, "--seed", "1", "--epochs", "0", "--data-memory", "1K")["peak_bytes"]

    assert peak(2_000_000) < peak(200_000) + 2**21


def write_shards(folder, shards):
    for name, values in shards.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(parquet_bytes({"x": pa.array(values, pa.int64())}) if values is not None else b"?")


def test_a_folder_or_a_pattern_gives_its_shards(copy, tmp_path):
    shards = {
        "part-1.snappy.parquet": [3],
        "part-0.snappy.parquet": [1, 2],
        "part-2.parquet": [],
        "z/more.parquet": [4],
    }
    litter = dict.fromkeys(["_SUCCESS", ".part-0.snappy.parquet.crc", "_temporary/0/part-9.parquet", "_metadata"])
    write_shards(tmp_path / "set", shards | litter)
    for source, values in {
        "set": [1, 2, 3, 4],
        "set/": [1, 2, 3, 4],
        "x=set/*": [1, 2, 3, 4],
        "set/p*-[1-2]*": [3],
    }.items():
        assert copy("x:i32", {source: None}).lists() == {"x": values}
    assert "no data file matches set/*.csv" in copy.refusal("x:i32", {"set/*.csv": None})
    write_shards(tmp_path / "set", {"part-3.parquet": [5, None]})
    assert "set/part-3.parquet: row 2" in copy.refusal("x:i32", {"set": None})


def test_folders_named_after_values_give_columns(copy, tmp_path):
    table = pa.table({"x": [1, 2, 3], "year": [2024, 2023, 2024], "city": ["a/b", "c d", "a/b"]})
    pq.write_to_dataset(table, tmp_path / "set", ["year", "city"])
    copied = copy("x:i32 year:i32", {"set": None}, "--id", "city")
    assert copied.lists() == {"city": ["c d", "a/b", "a/b"], "x": [2, 1, 3], "year": [2023, 2024, 2024]}


def test_folders_whose_files_do_not_belong_together(copy, tmp_path):
    write_shards(tmp_path / "hub", {"data/test-00000-of-00001.parquet": [1], "data/train-00000-of-00001.parquet": [2]})
    assert "such as 'hub/data/train*'" in copy.refusal("x:i32", {"hub": None})
    assert copy("x:i32", {"hub/data/train*": None}).lists() == {"x": [2]}
    write_shards(tmp_path / "delta", {"part-0.parquet": [1], "_delta_log/0.json": None})
    assert "Delta Lake" in copy.refusal("x:i32", {"delta": None})


def test_predictions_as_parquet(copy, tmp_path):
    generator = np.random.default_rng(0)
    rows = ROWS
    columns = {
        "name": [f"é{n:500}" for n in range(rows)],  # enough for two row groups
        "number": np.arange(rows) - 2**40,
        "x": generator.normal(size=(rows, 2, 3)).astype(np.float32).tolist(),
        "flag": generator.random(rows) < 0.5,
        "byte": generator.integers(0, 256, rows, np.uint8),
        "ids": LISTS,
        "kind": ["dog", "cat"] * (rows // 2),
    }
    flags = ["--id", "name,number", "--decode", "kind=kind", "--batch-size", "999", "--out", "out.parquet"]
    copy.run("x:f32:2,3 flag:bool byte:u8 ids:i32:~6 kind:i32", parquet_bytes(columns), *flags)
    written = pq.ParquetFile(tmp_path / "out.parquet")
    assert written.num_row_groups > 1
    assert written.read().to_pydict() == pa.table(columns).to_pydict()
    types = [str(field.type).replace("element: ", "").replace(" not null", "") for field in written.schema_arrow]
    assert types == ["string", "int64", "list<list<float>>", "bool", "uint8", "list<int32>", "string"]
