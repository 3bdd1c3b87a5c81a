"""Executables of random models give PyTorch's outputs, metrics, losses and trained weights.

`--pytorch=PYTHON` chooses the PyTorch, and `--random-models=N` the number of models with constant sizes. The
numbers of the others follow it.
"""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from gpusim.simulated import require_nccl, simulator
from graph.random_check import FLAG_SETS, TOLERANCE, assert_agree, disagreement
from helpers import as_rows, read_jsonl, read_log, read_safetensors, run, write_jsonl, write_npz, write_safetensors
from mpi.launcher import mpirun

from pytorch.random_models import Model
from pytorch.sized_models import SizedModel

pytestmark = pytest.mark.unsanitized

OPERATIONS, SIZED_OPERATIONS = 11, 8  # in each model
# How many models with constant sizes there are for each of a test's own.
RARITY = {"test_sizes_on_the_cpu": 15, "test_sizes_on_simulated_gpus": 60, "test_sizes_on_mpi_ranks": 60}


def pytest_generate_tests(metafunc):
    count = metafunc.config.getoption("--random-models") // RARITY.get(metafunc.function.__name__, 1)
    metafunc.parametrize("seed", range(count))


@pytest.fixture(scope="module")
def ask_pytorch(pytorch):
    """A function that has twin.py answer for a folder."""
    command = [pytorch, "-B", Path(__file__).with_name("twin.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as twin:

        def ask(folder, batch_size):
            print(json.dumps({"folder": str(folder), "batch_size": batch_size}), file=twin.stdin, flush=True)
            reply = twin.stdout.readline()
            assert reply == "done\n", f"PyTorch failed in {folder}: {reply and json.loads(reply)}"

        yield ask


def format_of(model):
    return "jsonl" if isinstance(model, SizedModel) else "npz"


def write_rows(path, columns):
    if path.suffix == ".npz":
        write_npz(path, **columns)
    else:
        write_jsonl(path, as_rows(columns))


def load(path):
    """The rows of JSON Lines differ in size, so they are put end to end."""
    if path.suffix == ".jsonl":
        rows = read_jsonl(path)
        return {name: np.concatenate([np.ravel(row[name]) for row in rows]) for name in rows[0]}
    with np.load(path) as arrays:
        return dict(arrays)


def draw_stable_case(model, seed, batch_size, folder, ask_pytorch):
    """Writes data for a whole batch and a short one, and gives PyTorch's answers in 64 bits.

    It draws again if rounding alone moves those answers, as it does when it breaks a tie. A few models always tie once
    a step has rounded their weights, so the last draws have one batch.
    """
    for draw, rows in enumerate([batch_size + (batch_size + 1) // 2] * 3 + [batch_size] * 3):
        generator = np.random.default_rng([seed, draw])
        write_rows(folder / f"data.{format_of(model)}", model.draw_rows(generator, rows))
        write_npz(folder / "params.npz", **model.draw_weights(generator))
        ask_pytorch(folder, batch_size)
        expected = {name: np.ravel(array) for name, array in load(folder / "double.npz").items()}
        if disagreement(load(folder / "single.npz"), expected)[0] <= TOLERANCE / 10:
            return expected
    pytest.fail(f"PyTorch disagrees with itself on every draw:\n{model.text}")


def answers_of(command, folder, suffix, options, env):
    weights = write_safetensors(folder / "weights.safetensors", load(folder / "weights.npz"))
    common = ["--data", folder / f"data.{suffix}", "--weights", weights, *options]
    run(*command, "predict", *common, "--out", outputs := folder / f"outputs.{suffix}", env=env)
    evaluation = run(*command, "eval", *common, "--json", env=env)
    report = json.loads(evaluation.stdout)
    if re.search(r"^loss .*mean over batches", evaluation.stderr, re.MULTILINE):
        report["mean_loss"] = report.pop("loss")
    run(*command, "fit", *common, "--out", folder / "run", "--no-shuffle", "--log-every", 1, env=env)
    losses = [line["loss"] for line in read_log(folder / "run")]
    return load(outputs) | report | read_safetensors(folder / "run/last.safetensors") | {"losses": losses}


@pytest.fixture
def compare(dlc, ask_pytorch, tmp_path, seed):
    """A function that holds a model's executable to PyTorch."""

    def compare(model, flags, options, launcher=(), env=None):
        batch_size = 3 + seed % 11 + 50 * (seed % 13 == 12)
        (tmp_path / "model.dl").write_text(model.text)
        expected = draw_stable_case(model, seed, batch_size, tmp_path, ask_pytorch)
        dlc(tmp_path / "model.dl", *flags, "-o", tmp_path / "model")
        command, options = [*launcher, tmp_path / "model"], ["--batch-size", batch_size, *options]
        found = answers_of(command, tmp_path, format_of(model), options, env)
        del expected["mean_loss" if "loss" in found else "loss"]
        assert_agree(found, expected, model, f"with {flags} and batch {batch_size}")
        (tmp_path / "model").unlink()  # hundreds of executables would fill the disk

    return compare


def compare_on_the_cpu(compare, model, seed):
    compare(model, ["--no-cuda", *FLAG_SETS[seed % len(FLAG_SETS)]], ["--threads", 1 + seed % 3])


def sized_model(seed):
    return SizedModel(seed, SIZED_OPERATIONS, masked=seed % 2 == 0)


def test_executable_matches_pytorch(compare, seed):
    compare_on_the_cpu(compare, Model(seed, OPERATIONS), seed)


def test_sizes_on_the_cpu(compare, seed):
    compare_on_the_cpu(compare, sized_model(seed), seed)


def test_sizes_on_simulated_gpus(compare, build, seed):
    device = "cuda:all" if seed % 3 == 1 else "cuda"
    if device == "cuda:all":
        require_nccl(build)
    flags = FLAG_SETS[seed // 3 % 3]
    compare(sized_model(1000 + seed), flags, ["--device", device], env=simulator(build, devices=2))


def test_sizes_on_mpi_ranks(compare, build, seed):
    compare(sized_model(2000 + seed), ["--no-cuda", "--mpi"], ["--threads", 1], mpirun(build, 2 + seed // 2 % 2))
