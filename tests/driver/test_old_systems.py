"""--static and --sysroot: executables for an empty container, and for glibc 2.28."""

import re
import shutil

import numpy as np
import pytest
from gpusim.simulated import simulator
from helpers import cmake_settings, read_jsonl, run
from PIL import Image
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

pytestmark = pytest.mark.unsanitized

# Every reader that brings a library of its own.
MODEL = """\
input photo: u8[batch, 3, 4, 4] = image("file")
input ids: i32[batch, 4] = wordpiece("text")
input pieces: i32[batch, 2] = tokenizer("text")
input kind: i32[batch]
head = Linear(48, 2)
logits = head(photo.flatten(1) / 255)
output guess = argmax(logits, -1)
output tokens = ids + 10 * pieces[:, :1]
loss = cross_entropy(logits, kind)
train { optimizer = adam(0.1) }
"""
ANSWERS = [
    {"guess": "dark", "tokens": [12, 14, 13, 10]},
    {"guess": "light \N{SUN WITH FACE}", "tokens": [22, 25, 23, 20]},
]
ENTER = ["unshare", "--map-root-user", "--root"]


@pytest.fixture
def root(tmp_path):
    """A folder with the model and its data, and nothing of a system."""
    if not shutil.which("unshare") or run(*ENTER, "/", "true", status=None).returncode:
        pytest.skip("needs a user namespace")
    (tmp_path / "model.dl").write_text(MODEL)
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\nnight\nday\n")
    tokenizer = Tokenizer(models.WordPiece({"?": 0, "N": 1, "D": 2}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"\p{Lu}"), "isolated")
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    Image.fromarray(np.zeros((8, 8, 3), "u1")).save(tmp_path / "a.png")
    Image.fromarray(np.full((8, 8, 3), 255, "u1")).save(tmp_path / "b.jpg")
    rows = f"file,text,kind\na.png,Night,dark\nb.jpg,Day,{ANSWERS[1]['guess']}\n"
    (tmp_path / "rows.csv").write_text(rows, encoding="utf-16")
    return tmp_path


@pytest.fixture(scope="module")
def sysroot(build):
    if not (build / "glibc-2.28").exists():
        pytest.skip("needs scripts/add-sysroot")
    return build / "glibc-2.28"


def assert_trains_and_predicts(root, *command, env=None):
    run(*command, "fit", "--data", "rows.csv", "--steps", 40, "--threads", 2, "--overwrite", cwd=root, env=env)
    options = ["--weights", "run/last.safetensors", "--decode", "guess=kind", "--out", "out.jsonl"]
    done = run(*command, "predict", "--data", "rows.csv", *options, cwd=root, env=env)
    assert read_jsonl(root / "out.jsonl") == ANSWERS
    return done.stderr


def test_a_static_executable_needs_nothing(dlc, root):
    assert dlc("model.dl", "--static", "-o", "exe", cwd=root).stderr == ""
    assert "warning" not in assert_trains_and_predicts(root, *ENTER, root, "/exe")
    card = root / "sys/bus/pci/devices/0000:01:00.0"
    card.mkdir(parents=True)
    (card / "vendor").write_text("0x10de\n")
    (card / "class").write_text("0x030200\n")
    assert re.search("warning: .*GPU is not used.*--static", run(*ENTER, root, "/exe", "plan").stderr)
    refused = run(root / "exe", "plan", "--device", "cuda", status=1)
    assert "compiled with --static" in refused.stderr
    (root / "old.csv").write_text("file,kind\n")
    refused = run(root / "exe", "--data", "old.csv", "--encoding", "cp1252", "--out", "other", cwd=root, status=1)
    assert "convert the file to UTF-8" in refused.stderr


def newest_glibc_needed(path):
    return max(map(int, re.findall(r"GLIBC_2\.(\d+)", run("objdump", "-p", path).stdout)))


def test_an_executable_for_an_old_glibc_keeps_its_gpu_code(dlc, build, root, sysroot):
    dlc("model.dl", "--sysroot", sysroot, "-o", "exe", cwd=root)
    assert newest_glibc_needed(root / "exe") <= 28
    shutil.copytree(sysroot / "lib64", root / "lib64", symlinks=True)
    assert_trains_and_predicts(root, *ENTER, root, "/exe")
    if "CUDA: yes" in dlc("--version").stdout:  # the simulated driver needs this system's glibc
        assert "device: cuda:0" in assert_trains_and_predicts(root, root / "exe", env=simulator(build))


def test_a_library_for_an_old_glibc(dlc, root, sysroot):
    dlc("model.dl", "--sysroot", sysroot, "--no-cuda", "--emit", "library", "-o", "net", cwd=root)
    assert newest_glibc_needed(root / "libnet.so") <= 28


def test_every_function_of_the_runtime_links_with_the_old_glibc(dlc, build, sysroot):
    """So that this holds for the readers that no model above has."""

    def symbols(*arguments):
        return {name.split("@")[0] for name in run("nm", "--just-symbols", *arguments).stdout.split()}

    archives = cmake_settings(build)["DLC_RUNTIME_ARCHIVES"].split(";")
    runtime = build / "runtime/libdlc_runtime.a"
    own_glibc = [run("cc", f"-print-file-name={name}").stdout.strip() for name in ("libc.so.6", "libm.so.6")]
    needed = symbols("-u", runtime, *archives) & symbols("-D", "--defined-only", *own_glibc)
    lacking = needed - symbols("-D", "--defined-only", *sysroot.glob("lib64/lib*-2.28.so"))
    assert "stat" in lacking
    assert {f"__wrap_{name}" for name in lacking} <= symbols("--defined-only", runtime)
    assert [name for name in lacking if f"--wrap={name}".encode() not in dlc.path.read_bytes()] == []


def test_a_folder_without_glibc_is_refused(dlc, tmp_path):
    model = dlc.source("input x: f32[batch]\noutput y = x\n")
    assert "has no glibc" in dlc(model, "--no-cuda", "--sysroot", tmp_path, "-o", tmp_path / "exe", status=1).stderr
