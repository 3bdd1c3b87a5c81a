"""dlc.compile's cache, dlc.load, and the wheel."""

import json
import os
import sys
from pathlib import Path

import dlc as package
import numpy as np
import pytest
from helpers import ROOT, run, write_safetensors
from notices import FOR_IMAGES, IN_EVERY_PROGRAM, assert_has_every_notice, packages_in
from pages import run_tutorial

pytestmark = pytest.mark.unsanitized

HALFWAY = {"dlc.step": "4", "dlc.total_steps": "8"}


def test_the_cache_notices_every_file_that_is_read(dlc, monkeypatch):
    Path("model.dl").write_text(
        'import "part.dl"\nconst offset = 0\ninput ids: i32[batch, 3] = wordpiece("text")\noutput y = f(ids) + offset\n'
    )
    Path("part.dl").write_text("fn f(x) { return x }\n")
    Path("vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\nday\n")
    Path("spy").write_text(f'#!/bin/sh\necho "$*" >>calls\nexec "{dlc.path}" "$@"\n')
    Path("spy").chmod(0o755)
    monkeypatch.setenv("DLC_COMPILER", "spy")

    def answer(**consts):
        found = package.compile("model.dl", consts, device="cpu").predict({"text": ["day"]})["y"][0, 1]
        return found, Path("calls").read_text().count(" -o ")

    def edit(path, old, new):
        """Neither its size nor its time shows it."""
        before = os.stat(path)
        Path(path).write_text(Path(path).read_text().replace(old, new))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    assert answer() == answer() == (4, 1)
    assert answer(offset=np.int64(10)) == (14, 2)
    edit("part.dl", "return x", "return-x")
    assert answer() == (-4, 3)
    edit("vocab.txt", "day", "way")
    assert answer() == (-1, 4)
    Path("tokenizer_config.json").write_text(json.dumps({"do_lower_case": False}))  # which was looked for in vain
    for _ in range(2):
        with pytest.warns(package.DlcWarning, match="do_lower_case"):
            assert answer() == (-1, 5)


def test_constants_and_compile_errors():
    Path("model.dl").write_text(
        "const a = 0\nconst b = 0\ninput x: f32[batch]\noutput y = x\n"
        'assert a == [1, 2.5, none, true, "none", "1 + 1"] and b == inf\nassert false, "all arrived"\n'
    )
    with pytest.raises(package.CompileError, match=r"model.dl:6:.*all arrived"):
        package.compile("model.dl", {"a": (1, 2.5, None, True, "none", "1 + 1"), "b": float("inf")})
    with pytest.raises(package.Error, match="quotation mark"):
        package.compile("model.dl", {"a": '" + "'})
    with pytest.raises(package.CompileError, match=r"absent\.dl"):
        package.compile("absent.dl")


def test_a_library_has_the_notices_of_the_readers_that_it_links():
    Path("model.dl").write_text("input pixels: u8[batch, 2, 2] = image()\noutput y = pixels\n")
    model = package.compile("model.dl", device="cpu")
    assert packages_in(model.licenses) == IN_EVERY_PROGRAM | FOR_IMAGES
    assert "Independent JPEG Group" in model.licenses
    with pytest.raises(package.Error, match="are for an executable"):
        model.predict({"pixels": ["a.png"]}, licenses=True)


def test_a_model_keeps_what_its_weights_came_with(monkeypatch):
    """The words of a table, in another current folder; and the length of the run, as an executable does."""
    Path("model.dl").write_text(
        "input id: i32[batch]\ntable = Embedding(2, 1)\nloss = mean(table(id))\ntrain { optimizer = sgd(0.25) }\n"
        "output y = table(id)[:, 0]\noutput progress = 0 * y + f32(step) / f32(total_steps)\n"
    )
    Path("vectors.txt").write_text("b 2\na 1\n")
    Path("words.txt").write_text("a\nb\n")
    model = package.compile("model.dl", weights="table.weight=vectors.txt", words="words.txt", device="cpu")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    with pytest.raises(package.Error, match=r"flags=\{NAME: VALUE\} stands for --set"):
        model.fit({"id": [0]}, lr=0.1)
    model.fit({"id": [0]}, steps=2, verbose=False)
    assert model.predict({"id": [0, 1]})["y"].tolist() == [0.5, 2]
    write_safetensors("halfway.safetensors", {"table.weight": np.ones((2, 1), "f4")}, HALFWAY)
    model.load_weights("halfway.safetensors")
    assert model.predict({"id": [0]})["progress"].tolist() == [0.5]


def test_loading_a_library_that_was_written_again(dlc):
    models = []
    for factor in (2, 3):
        dlc(dlc.source(f"input x: f32[batch]\noutput y = {factor} * x\n"), "--no-cuda", "--emit=library", "-o", "net")
        models.append(package.load("libnet.so"))
    assert [model.predict({"x": [1]})["y"][0] for model in models] == [2, 3]
    assert packages_in(models[0].licenses) == IN_EVERY_PROGRAM
    assert b"Petri Lehtinen" in Path("libnet.a").read_bytes()  # Jansson's author
    with pytest.raises(package.Error, match="as a shared library"):
        package.load("net.h")
    with pytest.raises(FileNotFoundError):
        package.load("absent.so")


def test_the_wheel_works_outside_the_checkout(dlc, build, tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    offline = ["--no-deps", "--no-index"]
    prebuilt = f"--config-settings=cmake.define.DLC_EXECUTABLE={dlc.path}"
    run(*pip, "wheel", *offline, "--no-build-isolation", prebuilt, ROOT)
    [wheel] = tmp_path.glob(f"dlc-{dlc('--version').stdout.split()[1]}-py3-none-*.whl")
    run(*pip, "install", *offline, "--no-compile", "--prefix", "env", wheel)
    [command], [site] = tmp_path.glob("env/**/bin/dlc"), tmp_path.glob("env/**/*-packages")
    assert (site / "dlc/py.typed").exists()
    assert_has_every_notice(site / "dlc/licenses", build)

    def python(call, **environment):
        script = f"import dlc; assert '/env/' in dlc.__file__; print({call}.predict({{'x': [4]}})['y'])"
        return run(sys.executable, "-c", script, env={"PYTHONPATH": site, "DLC_COMPILER": ""} | environment).stdout

    Path("model.dl").write_text("input x: f32[batch]\noutput y = 2 * x\n")
    assert python("dlc.compile('model.dl', device='cpu')", PATH="/usr/bin") == "[8.]\n"
    run(command, "model.dl", "--no-cuda", "--emit=library", "-o", "net")
    run_tutorial(command, tmp_path / "tutorial", PYTHONPATH=site)
    command.unlink()
    assert python("dlc.load('libnet.so')", PATH="") == "[8.]\n"
