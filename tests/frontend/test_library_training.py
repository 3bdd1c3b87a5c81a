"""Schedules with `total_steps`, the optimisers for matrices, and mixing rows."""

import math

import numpy as np
import pytest
from helpers import read_log, read_safetensors, run, run_json, write_npz

ROWS, BATCH = 10, 4  # three steps an epoch
MODEL = """
input x: f32[batch, 4]
input k: i32[batch]
param tall: f32[4, 3] = sin(arange(12.0).view(4, 3) ** 2)
param wide: f32[2, 3] = cos(arange(6.0).view(2, 3) ** 2)
param row: f32[3] = [1, -2, 3]
param idle: f32[4] = 0
output length = full([batch], total_steps)
metric share = step / total_steps
loss = sum(tall ** 3) + sum(wide ** 3) + sum(row ** 3) + mean(x * idle)

mixed, shares = mixup(f32(k), k, 4, alpha = 0.4)
pasted, pasted_shares = cutmix(k[:, none, none, none].expand(-1, 1, 6, 5), k, 4)
buffer draws: f32[3, 900] = 0
draws := where(arange(900) == step, stack([shares[0, 0], mean(abs(mixed - shares @ arange(4.0))),
                 mean(abs(mean(pasted, [1, 2, 3]) - pasted_shares @ arange(4.0)))])[:, none], draws)

train {
  optimizer = [muon(linear_decay(0.1, warmup_steps = 2), tall),
               adafactor(one_cycle(0.05), [wide, row], weight_decay = 0.5),
               sgd(one_cycle_momentum(0.01, 0.02, anneal_strategy = "linear"))]
  batch_size = 4
  epochs = 2
}
"""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("training") / "data.npz"
    return write_npz(path, x=np.ones((ROWS, 4), "f4"), k=np.arange(ROWS, dtype="i4") % 4)


def fit(dlc, data, folder, *flags):
    return run(dlc.compile(MODEL), "fit", "--data", data, "--out", folder, "--log-every", 1, "--no-shuffle", *flags)


def linear(step, total):
    return 0.1 * (step / 2 if step < 2 else (total - step) / (total - 2))


def cycle(step, total, first, peak, last, shape):
    turn = 0.3 * total - 1
    start, end, done = (first, peak, step / turn) if step <= turn else (peak, last, (step - turn) / (total - 1 - turn))
    return start + (end - start) * shape(done)


def rates(step, total):
    return [
        linear(step, total),
        cycle(step, total, 0.002, 0.05, 2e-7, lambda done: (1 - math.cos(math.pi * done)) / 2),
        cycle(step, total, 0.02, 0.01, 0.02, lambda done: done),
    ]


def logged_rates(folder):
    return [[line[key] for key in ("lr", "lr_2", "lr_3")] for line in read_log(folder) if "lr" in line]


@pytest.mark.parametrize(
    ("flags", "total"),
    [([], 6), (["--epochs", 4], 12), (["--steps", 11], 11), (["--epochs", 3, "--batch-size", 3], 12)],
)
def test_schedules_know_the_runs_length(dlc, data, tmp_path, flags, total):
    fit(dlc, data, tmp_path / "run", *flags)
    expected = [rates(step, total) for step in range(total)]
    np.testing.assert_allclose(logged_rates(tmp_path / "run"), expected, rtol=1e-4, atol=1e-8)


def test_a_resumed_run_takes_its_length_from_the_command(dlc, data, tmp_path):
    folder, model = tmp_path / "run", dlc.compile(MODEL)
    fit(dlc, data, folder, "--steps", 5)
    assert "`total_steps` changes from 5 to 12" in fit(dlc, data, folder, "--epochs", 4, "--resume").stderr
    expected = [rates(step, 5 if step < 5 else 12) for step in range(12)]
    np.testing.assert_allclose(logged_rates(folder), expected, rtol=1e-4, atol=1e-8)

    assert "total_steps" not in fit(dlc, data, folder, "--epochs", 1, "--resume").stderr
    given = ["--data", data, "--weights", folder / "last.safetensors"]
    run(model, "predict", *given, "--out", tmp_path / "out.npz")
    assert set(np.load(tmp_path / "out.npz")["length"]) == {12}
    assert run_json(model, "eval", *given)["share"] == 1


def muon(weight, total):
    velocity = np.zeros_like(weight)
    for step in range(total):
        gradient, lr = 3 * weight**2, linear(step, total)
        velocity = 0.95 * velocity + 0.05 * gradient
        u, values, v = np.linalg.svd(0.05 * gradient + 0.95 * velocity, full_matrices=False)
        values /= np.linalg.norm(values)
        for _ in range(5):
            values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
        weight = weight * (1 - 0.1 * lr) - lr * math.sqrt(4 / 3) * (u * values) @ v
    return weight


def adafactor(weight, total):
    squares = np.zeros_like(weight)  # the rows' and the columns' averages are its means
    for step in range(total):
        gradient, lr = 3 * weight**2, rates(step, total)[1]
        squares += (step + 1) ** -0.8 * (gradient**2 - squares)
        variance = np.outer(squares.mean(1), squares.mean(0)) / squares.mean() if weight.ndim == 2 else squares
        move = gradient / np.sqrt(variance)
        size, move_size = (math.sqrt(np.mean(each**2)) for each in (weight, move))
        weight = weight * (1 - 0.5 * lr) - lr * size * move / max(move_size, 1)
    return weight


def test_muon_and_adafactor(dlc, data, tmp_path):
    fit(dlc, data, tmp_path / "run")
    found = read_safetensors(tmp_path / "run/last.safetensors")
    np.testing.assert_allclose(found["tall"], muon(np.sin(np.arange(12.0).reshape(4, 3) ** 2), 6), atol=2e-5)
    np.testing.assert_allclose(found["wide"], adafactor(np.cos(np.arange(6.0).reshape(2, 3) ** 2), 6), atol=2e-6)
    np.testing.assert_allclose(found["row"], adafactor(np.array([1.0, -2, 3]), 6), atol=2e-6)
    assert [found[f"resume/optimizer.{name}_var.wide"].shape for name in ("row", "col")] == [(2, 1), (1, 3)]


def test_mixed_targets_follow_the_inputs(dlc, tmp_path):
    data = write_npz(tmp_path / "data.npz", x=np.ones((4, 4), "f4"), k=np.arange(4, dtype="i4"))
    run(dlc.compile(MODEL), "fit", "--data", data, "--out", tmp_path / "run", "--no-shuffle", "--steps", 900)
    own, mixup_errors, cutmix_errors = read_safetensors(tmp_path / "run/last.safetensors")["draws"]
    assert max(mixup_errors.max(), cutmix_errors.max()) < 1e-6
    # Kolmogorov and Smirnov's test at the level of 0.0001.
    peer = np.sort(np.random.default_rng(0).beta(0.4, 0.4, 200_000))
    shares = np.searchsorted(peer, np.sort(own)) / len(peer)
    assert np.abs(shares - (np.arange(900) + 0.5) / 900).max() < 2.23 / math.sqrt(900)
