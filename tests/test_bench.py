"""The benchmarks still run. Their figures are not judged here, and their peers are not needed."""

import json
import re
import sys

import pytest
from helpers import ROOT, run
from mpi.launcher import isolated
from PIL import Image

pytestmark = pytest.mark.unsanitized


def bench(dlc, script, *options):
    return run(
        sys.executable, ROOT / "bench" / script, "--dlc", dlc.path, "--only", "mlp", "--rounds", 1, *options
    ).stdout


def test_compare(dlc, tmp_path):
    bench(dlc, "compare.py", "--peers", "", "--batch-size", 8, "--json", tmp_path / "results.json")
    result = json.loads((tmp_path / "results.json").read_text())["workloads"]["mlp"]
    assert result["batch"] == 8
    assert all(figure > 0 for figure in result["best"]["dlc"].values())


def test_the_training_table(dlc):
    assert re.search(r"^\| mlp \| .* \| \d+% \|", bench(dlc, "training.py", "--peers", ""), re.MULTILINE)


@pytest.mark.parametrize("script", ["scaling.py", "crowding.py", "compile_time.py", "precision.py"])
def test_tables(dlc, script):
    assert re.search(r"^\| mlp \| [\d.]+ \|", bench(dlc, script), re.MULTILINE)


def test_ranks_and_estimates(dlc, build):
    isolated(build)  # skips without MPI
    assert re.search(r"\| mlp \| 1 \| \d+ \| 1.00 \|", bench(dlc, "ranks.py", "--no-peer"))
    assert re.search(r"`--shard weights` \| \d+ \|", bench(dlc, "sharding.py", "--no-peer", "--ranks", 1))
    estimates = run(sys.executable, ROOT / "bench/estimate.py", "--dlc", dlc.path, "--only", "mlp").stdout
    assert re.search(r"^\| mlp \| 128 \| .* \| 3 MB \|", estimates, re.MULTILINE)


def test_figures_go_from_a_script_to_their_page(dlc, tmp_path):
    """Of two sections, the first lacks its input."""
    (tmp_path / "bccd/JPEGImages").mkdir(parents=True)
    Image.new("RGB", (8, 8)).save(tmp_path / "bccd/JPEGImages/black.jpg")
    options = ["--dlc", dlc.path, "--only", "adult,images", "--rounds", 1, tmp_path, tmp_path / "out"]
    assert run(sys.executable, ROOT / "bench/figures.py", *options, status=1).stderr == "failed: adult\n"
    assert "train.csv.gz" in (tmp_path / "out/adult.failed").read_text()

    manual, page = (ROOT / "docs/performance.md").read_text(), tmp_path / "page.md"
    page.write_text(manual)
    run(sys.executable, ROOT / "bench/page.py", tmp_path / "out/images.md", "--page", page)
    lines = zip(manual.splitlines(), page.read_text().splitlines(), strict=True)
    assert [new.split(" | ")[0] for old, new in lines if new != old] == ["| JPEG, 1 files", "| PNG, 1 files"]

    page.write_text(manual + manual)
    refusal = run(sys.executable, ROOT / "bench/page.py", tmp_path / "out/images.md", "--page", page, status=1)
    assert "more than one" in refusal.stderr
    assert page.read_text() == manual + manual


@pytest.mark.parametrize("name", ["resnet", "gpt", "recurrent", "mobile"])
def test_the_added_networks_are_valid(dlc, name):
    assert dlc.check(ROOT / f"bench/models/{name}.dl") == ""


def test_the_sweep_finds_its_constants():
    script = """from sweep import CONSTANTS, HERE, with_value
for name, (path, _) in CONSTANTS.items():
    text = (HERE.parent / path).read_text()
    assert [with_value(text, name, 1).count(mark) for mark in ",;}"] == [text.count(mark) for mark in ",;}"], name"""
    run(sys.executable, "-c", script, cwd=ROOT / "bench")
