"""The WordPiece reader. The expected tokens are those of Hugging Face's BERT tokeniser with this vocabulary."""

import pytest
from copying import copy_fixture  # noqa: F401
from data_files import jsonl_bytes, npz_bytes, tfrecord_bytes

WORDS = "[UNK] [CLS] [SEP] [PAD] [MASK] a b c ##a un ##able ##ab cafe café Cafe Café ' $ [ ] … 北 京 i̇ ᄒ ##ᅡ 1 ##2"
VOCABULARY = WORDS.split()


@pytest.fixture(autouse=True)
def _vocabulary(tmp_path):
    (tmp_path / "vocab.txt").write_bytes("\r\n".join(VOCABULARY).encode())


def reader(name, width, columns, part=0, lowercase=1, strip_accents=1):
    return f"{name}:i32:{width} --wordpiece {part},{lowercase},{strip_accents},{columns} "


def spelled(ids):
    return [" ".join(VOCABULARY[id] for id in row if VOCABULARY[id] != "[PAD]") for row in ids]


TEXTS = {
    "": "",
    "unable UNAB unablex": "un ##able un ##ab [UNK]",
    "CAFÉ cafe\u0301": "cafe cafe",
    "a'b$12…c": "a ' b $ 1 ##2 … c",
    "a北京b": "a 北 京 b",
    "하": "ᄒ ##ᅡ",
    " a\tb\u00a0c\u2028a\u200ba\x00a\ufffd\n": "a b c a ##a ##a",
    "a[MASK]b [mask]": "a [MASK] b [ [UNK] ]",
    "😀 a": "[UNK] a",
    "a" * 100: "a" + " ##a" * 99,
    "a" * 101: "[UNK]",
}


def test_characters_that_are_newer_than_the_tables_of_tokenizers_keep_their_ids(copy):
    """`tokenizers` takes this punctuation and this accent for letters."""
    assert spelled(copy(reader("ids", 6, "text"), jsonl_bytes(text=["a\u2e4fb\u1ac0"]))["ids"]) == [
        "[CLS] a [UNK] b [SEP]"
    ]


def test_texts(copy):
    ids = copy(reader("ids", 110, "text"), jsonl_bytes(text=list(TEXTS), ids=range(len(TEXTS))))["ids"]
    assert spelled(ids) == [" ".join(["[CLS]", *tokens.split(), "[SEP]"]) for tokens in TEXTS.values()]


@pytest.mark.parametrize(
    ("lowercase", "strip_accents", "tokens"), [(0, 0, "Café [UNK]"), (0, 1, "Cafe [UNK]"), (1, 0, "café i̇")]
)
def test_case_and_accents(copy, lowercase, strip_accents, tokens):
    ids = copy(reader("ids", 4, "text", 0, lowercase, strip_accents), "text\nCafé İ\n")["ids"]
    assert spelled(ids) == [f"[CLS] {tokens} [SEP]"]


KEPT = {(1, 2): (1, 2), (9, 1): (4, 1), (2, 9): (2, 3), (0, 9): (0, 5), (4, 4): (2, 3), (5, 4): (3, 2), (4, 5): (2, 3)}


def test_pairs_lose_the_longer_side_first(copy):
    inputs = "".join(reader(name, 8, "x,y", part) for part, name in enumerate(["ids", "segments", "mask"]))
    copied = copy(inputs, "x,y,z\n" + "".join(f"{'a ' * x},{'b ' * y},0\n" for x, y in KEPT))
    assert spelled(copied["ids"]) == [f"[CLS] {'a ' * x}[SEP] {'b ' * y}[SEP]" for x, y in KEPT.values()]
    assert copied["segments"].tolist() == [[0] * (x + 2) + [1] * (y + 1) + [0] * (5 - x - y) for x, y in KEPT.values()]
    assert copied["mask"].tolist() == (copied["ids"] != VOCABULARY.index("[PAD]")).tolist()
    assert copied.notes == "note: ids: the text of 6 of 7 rows was cut to fit 8 tokens, first in row 2 of data\n"


def test_where_the_text_comes_from(copy):
    expected, inputs = [[1, 5, 6, 2]], reader("ids", 4, "text")
    for files, flags in [
        (tfrecord_bytes(text=["a b"]), ()),
        ("0\ta b\n", ("--columns", "_,text")),
        ("review,n\na b,0\n", ("--input", "ids=review")),
        ({"ids=lines.txt": "a b\n"}, ()),
        (jsonl_bytes(ids=expected), ()),
        (npz_bytes(ids=expected), ()),
    ]:
        assert copy(inputs, files, *flags)["ids"].tolist() == expected


@pytest.mark.parametrize("first", ["b", "text"])
def test_a_sentence_with_its_columns_name_is_no_header(copy, first):
    inputs = reader("ids", 5, "text") + reader("mask", 5, "text", part=2)
    copied = copy(inputs, f"1,a {first} c\n2,a text b\n3,c c c\n", "--columns", "n,text")
    assert spelled(copied["ids"])[1:] == ["[CLS] a [UNK] b [SEP]", "[CLS] c c c [SEP]"]


def test_refusals(copy):
    pair = reader("ids", 8, "x,y")
    assert 'input ids: there is no column "y"' in copy.refusal(pair, "x,z\na,b\n")
    assert 'made from the text of "x" and "y"' in copy.refusal(pair + "n:i32", "n\n1\n")
    assert "made from 2 columns of text, not 1" in copy.refusal(pair, "x,y\na,b\n", "--input", "ids=x")
    assert 'line 2, row 1, column "y": the text is not UTF-8' in copy.refusal(pair, b"x,y\na,caf\xe9\n")
    assert 'column "y": the value is missing (null)' in copy.refusal(pair, '{"x": "a", "y": null}')
    assert 'column "x": it is not one text' in copy.refusal(pair, '{"x": ["a"], "y": "b"}')
