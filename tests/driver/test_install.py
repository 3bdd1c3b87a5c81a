"""cmake --install, the Debian package, the man page and the completion."""

import re
import shlex
import shutil

import pytest
from helpers import ROOT, run
from notices import assert_has_every_notice
from pages import run_tutorial
from small_model import MODEL, assert_predicts

pytestmark = pytest.mark.unsanitized


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("""a "quoted" prefix""")
    run("cmake", "--install", build, "--prefix", prefix)
    return prefix


def assert_works_alone(dlc, build, folder):
    """Where mounts can be made private, the source and build trees are hidden from dlc."""
    (folder / "model.dl").write_text(MODEL)
    hide = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    hide += ['mount -t tmpfs none "$0"; mount -t tmpfs none "$1"; shift; exec "$@"', str(build), str(ROOT)]
    can_hide = shutil.which("unshare") and run(*hide, "true", status=None).returncode == 0
    run(*(hide if can_hide else []), dlc, "model.dl", "-o", "exe", cwd=folder)
    assert_predicts(folder, folder / "exe")
    assert bytes(ROOT) + b"/" not in dlc.read_bytes()


def test_the_installed_compiler(prefix, build, tmp_path):
    assert_works_alone(prefix / "bin/dlc", build, tmp_path)
    assert (prefix / "share/doc/dlc/examples/mlp/model.dl").exists()
    assert not [path for path in prefix.rglob("*") if "gpusim" in path.name or ".so" in path.suffixes]


@pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="needs dpkg")
def test_the_debian_package(build, tmp_path):
    run("cpack", "--config", build / "CPackConfig.cmake", "-B", tmp_path, "-D", "CPACK_DEBIAN_COMPRESSION_TYPE=zstd")
    [package] = tmp_path.glob("dlc_*.deb")
    depends = set(re.findall(r"(?:^|, )([\w+.-]+)", run("dpkg-deb", "--field", package, "Depends").stdout))
    assert {"libc6", "gcc", "libc6-dev"} <= depends
    assert not [name for name in depends if "cuda" in name or "nvrtc" in name]
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    needed = set(re.findall(r"NEEDED +(\S+)", run("objdump", "-p", tmp_path / "root/usr/bin/dlc").stdout))
    assert needed <= {path.rsplit("/", 1)[-1] for path in run("dpkg-query", "--listfiles", *depends).stdout.split()}
    for name in ("man/man1/dlc.1.gz", "bash-completion/completions/dlc", "doc/dlc/docs/reference/command-line.md"):
        assert (tmp_path / "root/usr/share" / name).exists()
    assert_has_every_notice(tmp_path / "root/usr/share/doc/dlc/licenses", build)
    assert_works_alone(tmp_path / "root/usr/bin/dlc", build, tmp_path)
    run_tutorial(tmp_path / "root/usr/bin/dlc", tmp_path / "tutorial")


def undocumented(program, text):
    options = re.findall(r"^  (-\S+)", run(program, "--help").stdout, re.MULTILINE)
    assert len(options) > 10
    return [option for option in options if not re.search(rf"(?<![\w-]){option}(?![\w-])", text)]


@pytest.mark.skipif(not shutil.which("groff"), reason="needs groff")
def test_the_man_page_has_every_option(dlc, prefix):
    source = run("zcat", prefix / "share/man/man1/dlc.1.gz").stdout
    page = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", input=source)
    assert page.stderr == ""
    assert undocumented(dlc.path, page.stdout) == []


def test_the_manual_has_every_option(dlc):
    assert undocumented(dlc.path, (ROOT / "docs/reference/command-line.md").read_text()) == []


@pytest.mark.parametrize(
    ("previous", "word", "expected"),
    [
        ("dlc", "--su", ["--summary"]),
        ("dlc", "", ["folder", "my model.dl"]),
        ("--dump", "gra", ["graph", "gradient"]),
        ("--dump", "pt", ["ptx"]),
        ("--cpu", "p", ["portable"]),
        ("--weights", "", ["folder", "w.safetensors"]),
    ],
)
def test_completion(prefix, tmp_path, previous, word, expected):
    (tmp_path / "folder").mkdir()
    for name in ("my model.dl", "w.safetensors"):
        (tmp_path / name).touch()
    source = shlex.quote(str(prefix / "share/bash-completion/completions/dlc"))
    script = f"""source {source}; _dlc "$@"; printf '%s\\n' "${{COMPREPLY[@]}}" """
    assert (
        run("bash", "-c", script, "-", prefix / "bin/dlc", word, previous, cwd=tmp_path).stdout.splitlines() == expected
    )


def test_the_manual_has_every_option_of_an_executable(dlc):
    assert undocumented(dlc.compile(MODEL), (ROOT / "docs/reference/command-line.md").read_text()) == []
