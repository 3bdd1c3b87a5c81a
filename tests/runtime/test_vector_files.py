"""Word vectors and their lists of words, as people save them."""

import gzip

import numpy as np
import pytest
from helpers import run

MODEL = "input i: i32[batch]\ntable = Embedding(2, 2)\noutput rows = table(i)"
VECTORS, WORDS = "the 1 2\ncafé 3 4\n", "café\nthe\n"
SAVED = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "utf-16": lambda text: text.encode("utf-16"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "cr cr lf": lambda text: text.replace("\n", "\r\r\n").encode(),
    "no last line end": lambda text: text.rstrip().encode(),
}


def load(dlc, folder, vectors, words, status=0):
    for name, content in {"vectors": vectors, "words": words, "rows": b"i\n0\n1\n"}.items():
        (folder / name).write_bytes(content)
    flags = ["--data", "rows", "--weights", "table.weight=vectors", "--words", "words", "--out", "out.npz"]
    done = run(dlc.compile(MODEL), "predict", *flags, cwd=folder, status=status)
    return done.stderr if status else np.load(folder / "out.npz")["rows"].tolist()


@pytest.mark.parametrize("form", SAVED)
def test_a_form_gives_the_clean_values(dlc, tmp_path, form):
    assert load(dlc, tmp_path, SAVED[form](VECTORS), WORDS.encode()) == [[3, 4], [1, 2]]
    assert load(dlc, tmp_path, VECTORS.encode(), SAVED[form](WORDS)) == [[3, 4], [1, 2]]


def test_lines_across_buffer_boundaries(dlc, tmp_path):
    others = "".join(f"word{n} {n} 0\n" for n in range(30000))
    assert load(dlc, tmp_path, (others + VECTORS).encode(), WORDS.encode()) == [[3, 4], [1, 2]]


def test_another_encoding_is_refused_where_it_loses_a_word(dlc, tmp_path):
    vectors, words = VECTORS.encode("latin-1"), WORDS.encode("latin-1")
    assert "vectors:2: the word is not UTF-8" in load(dlc, tmp_path, vectors, WORDS.encode(), status=1)
    message = load(dlc, tmp_path, VECTORS.encode(), words, status=1)
    assert 'words:1: "caf\\xE9" is not UTF-8, and has no vector; save the file as UTF-8' in message
    assert load(dlc, tmp_path, vectors, words) == [[3, 4], [1, 2]]
