"""A library reads and writes numbers as an executable does, whatever locale its caller has set."""

import locale
from pathlib import Path

import dlc as package
import pytest
from helpers import read_safetensors, run

pytestmark = pytest.mark.unsanitized

MODEL = """
flag lr = 1
input x: f32[batch]
scale = Linear(1, 1, bias = false, init = zeros)
output y = scale(x[:, none])[:, 0]
loss = mean(y)
train { optimizer = sgd(lr) }
"""


@pytest.fixture
def decimal_comma(tmp_path, monkeypatch):
    """Few machines have such a locale installed, so this makes the least that will do."""
    characters = "".join(f"<U{code:04X}> \\x{code:02x}\n" for code in range(128))
    Path("charmap").write_text(f"<code_set_name> ASCII\nCHARMAP\n{characters}END CHARMAP\n")
    Path("source").write_text('LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n')
    run("localedef", "--force", "--charmap=./charmap", "--inputfile=./source", tmp_path / "comma", status=None)
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    before = locale.setlocale(locale.LC_NUMERIC)
    locale.setlocale(locale.LC_NUMERIC, "comma")
    yield
    locale.setlocale(locale.LC_NUMERIC, before)


def test_a_callers_decimal_comma_changes_no_number(decimal_comma, monkeypatch):
    Path("model.dl").write_text(MODEL)
    Path("rows.csv").write_text("x\n0.500000000000000000000000000001\n")
    model = package.compile("model.dl", device="cpu")
    model.fit("rows.csv", steps=1, flags={"lr": 0.25}, out="run", verbose=False)
    assert b'lr\\":\\"0.25' in Path("run/last.safetensors").read_bytes()
    assert read_safetensors("run/last.safetensors")["scale.weight"] == -0.125
    model.predict("rows.csv", out="out.csv")
    assert Path("out.csv").read_text() == "y\n-0.0625\n"

    seen = []
    monkeypatch.setattr("dlc._progress._log.info", lambda *_: seen.append(locale.localeconv()["decimal_point"]))
    model.predict({"x": [1]}, threads=1)  # on this thread, whose listener hears of the device
    assert {*seen, locale.localeconv()["decimal_point"]} == {","} and seen
