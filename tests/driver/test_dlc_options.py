"""dlc's command line, and the care that it takes with files."""

import os
import re
import shutil
import signal
import stat

import pytest
from background import started, wait_until
from helpers import EXAMPLES, run
from small_model import MODEL, assert_predicts


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model.dl").write_text(MODEL)
    return tmp_path / "model.dl"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "no model file"),
        ("m.dl", "-o FILE"),
        ("m.dl n.dl -o x", "'m.dl' and 'n.dl'"),
        ("m.dl -o", "-o needs a value"),
        ("m.dl -o --no-cuda", "-o needs a value"),
        ("m.dl -o x --no-cud", "unknown option '--no-cud'"),
        ("m.dl -o x -O2", "unknown option '-O2'"),
        ("m.dl -o x --no-cuda=yes", "takes no value"),
        ("m.dl -o x -D width", "NAME=VALUE"),
        ("m.dl -o x --emit object", "exe or library"),
        ("m.dl -o x --lanes 5", "4, 8 or 16"),
        ("m.dl -o x --memory-limit lots", "512M"),
        ("m.dl -o x --check", "--check generates nothing"),
        ("m.dl -o x --report x", "the same file"),
        ("m.dl -o x --no-cuda --gpu-arch sm_80", "does not go with"),
        ("m.dl -o x --mpi --emit library", "does not go with"),
        ("m.dl --dump ptx --no-cuda", "does not go with"),
        ("m.dl --dump graph --dump llvm", "one stage at a time"),
        ("m.dl --dump grahp", "The stages are syntax, graph"),
    ],
)
def test_wrong_usage(dlc, words, message):
    done = dlc(*words.split(), status=2)
    assert message in done.stderr
    assert done.stdout == ""


def test_help_and_version(dlc):
    assert "--emit KIND" in dlc("--help").stdout
    assert re.match(r"dlc \d+\.\d+\.\d+\nCPU targets: x86-64.*\nCUDA: (yes|no \(.+\))\n", dlc("--version").stdout)


def test_values_may_be_joined_to_their_options(dlc, model):
    assert "[batch, 33]" in dlc("-Dwidth=33", "--dump=graph", "--", model).stdout


@pytest.mark.parametrize(("flags", "message"), [(["-D", "depth=3"], "depth"), (["--cpu", "z80"], "z80")])
def test_unknown_names_are_errors(dlc, model, flags, message):
    assert message in dlc(model, *flags, "-o", model.parent / "exe", status=1).stderr
    assert os.listdir(model.parent) == ["model.dl"]


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*/model.dl")), ids=lambda path: path.parent.name)
@pytest.mark.unsanitized
def test_check_accepts_the_examples(dlc, path, tmp_path):
    assert dlc(path, "--check", cwd=tmp_path, env={"PATH": ""}).stdout == ""
    assert os.listdir(tmp_path) == []


def test_check_reports_what_only_a_pass_finds(dlc):
    program = "input x: f32[batch, 2]\nsums = sum(x, 0)\nmetric m = max(sums)\n"
    assert re.search(r"model\.dl:3:\d+: error:", dlc.check(program, status=1))


def test_time_passes(dlc, model):
    timings = dlc(model, "--no-cuda", "--time-passes", "-o", model.parent / "exe").stderr
    for part in ("front end", "gradient", "LLVM", "linking"):
        assert re.search(rf"{part} +[\d.]+ ms", timings)


def test_inputs_are_never_overwritten(dlc, model, tmp_path):
    (tmp_path / "link").symlink_to(model)
    (tmp_path / "other.dl").write_text("# another model\n")
    for option in ("-o", "--report"):
        assert "one of the inputs" in dlc(model, option, model, status=1).stderr
        assert "one of the inputs" in dlc(model, option, tmp_path / "link", status=1).stderr
        assert "named like a model" in dlc(model, option, tmp_path / "other.dl", status=1).stderr
    assert (model.read_text(), (tmp_path / "other.dl").read_text()) == (MODEL, "# another model\n")


def test_a_bad_destination_is_named(dlc, model, tmp_path):
    assert "it is a folder" in dlc(model, "-o", tmp_path, status=1).stderr
    assert "missing/exe" in dlc(model, "-o", tmp_path / "missing/exe", status=1).stderr


def test_a_full_standard_output_is_an_error(dlc, model):
    done = run("sh", "-c", '"$0" "$1" --dump graph >/dev/full', dlc.path, model, status=1)
    assert "cannot write to standard output" in done.stderr


def test_awkward_paths(dlc, tmp_path):
    folder = tmp_path / """it's a "folder" $(touch x); é"""
    (folder / "tmp").mkdir(parents=True)
    (folder / "-my model.dl").write_text(MODEL)
    dlc("--no-cuda", "-o", "-the 'exe'", "--", "-my model.dl", cwd=folder, env={"TMPDIR": folder / "tmp"}, umask=0o027)
    assert sorted(os.listdir(folder)) == ["-my model.dl", "-the 'exe'", "tmp"]
    assert os.listdir(folder / "tmp") == []
    assert stat.S_IMODE((folder / "-the 'exe'").stat().st_mode) == 0o750
    assert_predicts(folder, folder / "-the 'exe'")


@pytest.mark.unsanitized
def test_the_same_source_gives_the_same_file(dlc, model, tmp_path):
    for name in ("a", "b"):
        dlc(model, "--no-cuda", "-o", tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def fake_cc(folder, script):
    """An environment in which `cc` is this script, and temporary files go to folder/tmp."""
    for name in ("bin", "tmp"):
        (folder / name).mkdir()
    if script:
        (folder / "bin/cc").write_text(f"#!/bin/sh\n{script}\n")
        (folder / "bin/cc").chmod(0o755)
    return {"PATH": str(folder / "bin"), "TMPDIR": str(folder / "tmp")}


@pytest.mark.unsanitized
@pytest.mark.parametrize(("script", "message"), [(None, "install gcc"), ("exit 3", "exit status 3")])
def test_a_failed_link_keeps_the_old_file(dlc, model, tmp_path, script, message):
    (tmp_path / "exe").write_text("old")
    assert message in dlc(model, "--no-cuda", "-o", tmp_path / "exe", env=fake_cc(tmp_path, script), status=1).stderr
    assert (tmp_path / "exe").read_text() == "old"
    assert os.listdir(tmp_path / "tmp") == []


@pytest.mark.unsanitized
def test_an_interrupted_link_leaves_nothing(dlc, model, tmp_path):
    environment = fake_cc(tmp_path, f"echo >started; exec {shutil.which('sleep')} 60")
    command = [dlc.path, model, "--no-cuda", "-o", tmp_path / "exe"]
    with started(*command, env=environment, start_new_session=True) as process:
        wait_until(lambda: any(tmp_path.glob("tmp/*/started")), process)
        os.killpg(process.pid, signal.SIGTERM)
        process.wait()
    assert process.returncode == -signal.SIGTERM
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["bin", "cc", "model.dl", "tmp"]
