"""A fault that a kernel finds names the row of the data that caused it."""

import numpy as np
import pytest
from gpusim.simulated import simulator
from helpers import run

MODEL = """\
input id: i32[batch]
input label: i32[batch]
table = Embedding(3, 5)
output o = table(id)
loss = cross_entropy(table(id), label) + mean(log(id + 1.0) * table(id)[:, 0])
"""


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_rows(name, faults):
    """A hundred rows, of which the third takes two lines."""
    rows = {3: '0,0,"two\nlines"'} | faults
    with open(name, "w") as file:
        file.write("id,label,note\n" + "".join(rows.get(row, f"{row % 3},{row % 5},a") + "\n" for row in range(1, 101)))
    return name


def failure(*command, **options):
    return run(*command, status=1, **options).stderr.split("error: ")[1]


@pytest.mark.parametrize(
    "flags", [["--seed", 1], ["--seed", 2, "--batch-size", 7], ["--no-shuffle", "--batch-size", 1]]
)
def test_training_names_the_file_the_row_and_the_line(dlc, flags):
    files = ["--data", write_rows("good.csv", {}), "--data", write_rows("bad.csv", {77: "0,5,a"})]
    message = failure(dlc.compile(MODEL), *files, *flags)
    assert "class 5 is out of range" in message
    assert ", in row 77 (line 79) of bad.csv\n" in message


def test_every_command_names_the_first_bad_row_and_its_own_value(dlc):
    exe, good, bad = dlc.compile(MODEL), write_rows("good.csv", {}), write_rows("bad.csv", {2: "8,0,a", 9: "9,0,a"})
    run(exe, "--data", good)
    for command in (["eval"], ["predict", "--out", "o.csv"]):
        message = failure(exe, *command, "--data", bad, "--weights", "run/last.safetensors")
        assert " 8 " in message
        assert message.endswith(", in row 2 (line 3) of bad.csv\n")
    assert "row 2 (line 3) of bad.csv" in failure(exe, "--data", good, "--val", bad, "--out", "validated")


def test_arrays_of_several_inputs_are_all_named(dlc):
    np.save("id.npy", np.zeros(50, np.int32))
    np.save("label.npy", np.where(np.arange(50) == 41, 7, 0))
    message = failure(dlc.compile(MODEL), "--data", "id.npy", "--data", "label=label.npy")
    assert "in row 42 of id.npy and row 42 of label.npy\n" in message


def test_a_check_that_only_training_makes(dlc):
    exe = dlc.compile("input id: i32[batch]\nt = Embedding(3, 5)\nloss = mean(t(id if training else id * 0))\n")
    assert "in row 60 (line 62) of bad.csv" in failure(exe, "--data", write_rows("bad.csv", {60: "3,0,a"}))


def test_a_row_is_blamed_for_an_infinite_loss_only_if_others_are_sound(dlc):
    exe = dlc.compile("input id: f32[batch]\nflag k = 1\nparam w: f32[1] = 1\nloss = w[0] + mean(log(k * (id + 1)))\n")
    assert "in row 60 (line 62) of bad.csv" in failure(exe, "--data", write_rows("bad.csv", {60: "-1,0,a"}))
    assert "row" not in failure(exe, "--data", write_rows("good.csv", {}), "--set", "k=0", "--overwrite")


@pytest.mark.parametrize("device", ["cuda:0", "cuda:0,1"])
def test_gpus_that_run_ahead_name_the_row(dlc, build, device):
    env, exe = simulator(build, devices=2), dlc.compile(MODEL, "--gpu-arch", "sm_80", cuda=True)
    flags = ["--data", write_rows("bad.csv", {77: "0,5,a"}), "--device", device, "--batch-size", 8]
    assert "in row 77 (line 79) of bad.csv" in failure(exe, *flags, env=env)
