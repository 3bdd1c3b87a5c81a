"""The benchmarks still run. Their figures are not judged here, and their peers are not needed."""

import json
import re
import sys

import pytest
from helpers import ROOT, run
from mpi.launcher import isolated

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
    assert re.search(r"^mlp +- +[1-9]\d*%", bench(dlc, "training.py", "--compare-peers", ""), re.MULTILINE)


@pytest.mark.parametrize(
    "command",
    [["scaling.py"], ["crowding.py"], ["latency.py", "--no-peer"], ["compile_time.py"], ["precision.py"]],
    ids=lambda c: c[0],
)
def test_tables(dlc, command):
    assert re.search(r"^mlp +[\d.]+ ", bench(dlc, *command), re.MULTILINE)


def test_ranks_and_estimates(dlc, build):
    isolated(build)  # skips without MPI
    assert re.search(r"^  dlc +[\d.]+ ms +1.00x", bench(dlc, "ranks.py", "--no-peer"), re.MULTILINE)
    assert re.search(r"--shard weights +[\d.]+ ms", bench(dlc, "sharding.py", "--no-peer", "--ranks", 1))
    assert re.search(r"^\| mlp \| 128 \| .* \| 3 MB \|", bench(dlc, "estimate.py"), re.MULTILINE)


@pytest.mark.parametrize("name", ["resnet", "gpt", "recurrent", "mobile"])
def test_the_added_networks_are_valid(dlc, name):
    assert dlc.check(ROOT / f"bench/models/{name}.dl") == ""


def test_the_sweep_finds_its_constants():
    script = """from sweep import CONSTANTS, HERE, with_value
for name, (path, _) in CONSTANTS.items():
    with_value((HERE.parent / path).read_text(), name, 1)"""
    run(sys.executable, "-c", script, cwd=ROOT / "bench")
