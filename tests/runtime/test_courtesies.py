"""What an executable says besides its results: suggestions for options, its speed's unit, and its notices."""

import re

import pytest
from helpers import run
from notices import FOR_IMAGES, IN_EVERY_PROGRAM, packages_in

TEXT = """
flag learning_rate = 0.1
flag weight_decay = 0
size length <= 8
input ids: i32[batch, length] = wordpiece("text")
words = Embedding(9, 1)
loss = mean(words(ids))
train { optimizer = sgd(learning_rate, weight_decay = weight_decay) }
"""
IMAGES = "input pixels: u8[batch, 2, 2] = image()\noutput y = pixels"


@pytest.fixture(scope="module")
def text_model(dlc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("courtesies")
    (folder / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\na\n")
    (folder / "model.dl").write_text(TEXT)
    return dlc.compile(folder / "model.dl")


@pytest.mark.parametrize(
    ("written", "advice"),
    [
        ("--batch_size", "; did you mean --batch-size?"),
        ("--epoch=3", "; did you mean --epochs?"),
        ("--num_train_epochs", "; did you mean --epochs?"),
        ("--lr", "; did you mean --set learning_rate=VALUE?"),
        ("--weight-decay", "; did you mean --set weight_decay=VALUE?"),
        ("--banana", ""),
    ],
)
def test_a_mistyped_option_gets_a_suggestion(text_model, written, advice):
    assert run(text_model, "fit", written, 1, status=2).stderr.splitlines()[0].endswith(written + advice)


def test_the_compiler_suggests_options_too(dlc):
    assert "did you mean --no-cuda?" in dlc("model.dl", "--no_cuda", status=2).stderr


def test_a_fixed_rate_is_explained(dlc):
    assert "`flag lr = 1e-3` would let --set lr=VALUE" in run(dlc.compile(IMAGES), "--lr", 1, status=2).stderr


def test_text_is_counted_in_tokens(text_model, tmp_path):
    (tmp_path / "rows.csv").write_text("text\na a a\na\n")
    done = run(text_model, "fit", "--data", tmp_path / "rows.csv", "--out", tmp_path / "run")
    assert re.search(r"step 1/1 +\d+ tokens/s", done.stderr)


def test_an_executable_has_the_notices_of_just_its_libraries(dlc, text_model):
    plain, with_images = (run(model, "--licenses").stdout for model in (text_model, dlc.compile(IMAGES)))
    assert "Petri Lehtinen" in plain  # Jansson's author
    assert "Independent JPEG Group" in with_images
    assert packages_in(plain) == IN_EVERY_PROGRAM
    assert packages_in(with_images) == IN_EVERY_PROGRAM | FOR_IMAGES


def test_the_help_of_a_command_has_each_option_once(text_model):
    for command in ("fit", "eval", "predict", "generate", "plan", "curves", "export"):
        options = re.findall(r"^  (--\S+)", run(text_model, command, "--help").stdout, re.MULTILINE)
        assert "--help" in options and sorted(options) == sorted(set(options))
