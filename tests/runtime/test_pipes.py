"""--data - and --out -."""

import gzip
import io
import subprocess

import numpy as np
import pyarrow.parquet as pq
import pytest
from parquet_files import parquet_bytes

TABLE = b"name,x\na,1\nb,2.5\n"


@pytest.fixture(scope="module", name="exe")
def exe_fixture(dlc):
    return dlc.compile("input x: f32[batch]\noutput y = 2 * x")


def predict(exe, *flags, **options):
    command = [exe, "predict", "--data", "-", "--out", "-", *flags]
    return subprocess.run(command, **{"stdout": subprocess.PIPE} | options, stderr=subprocess.PIPE, check=False)


@pytest.mark.parametrize(
    "content",
    [TABLE, gzip.compress(TABLE), parquet_bytes({"name": ["a", "b"], "x": [1, 2.5]})],
    ids=["csv", "gzip", "parquet"],
)
def test_only_predictions_come_out(exe, content):
    assert predict(exe, "--id", "name", "--profile", input=content).stdout == b"name,y\na,2\nb,5\n"


def test_binary_formats_go_through_a_pipe(exe):
    assert np.load(io.BytesIO(predict(exe, "--format", "npz", input=TABLE).stdout))["y"].tolist() == [2, 5]
    assert pq.read_table(io.BytesIO(predict(exe, "--format", "parquet", input=TABLE).stdout)).to_pydict() == {
        "y": [2, 5]
    }


def test_faults_name_the_stream(exe, tmp_path):
    assert b"standard input: line 2, row 1" in predict(exe, input=b"x\n?\n").stderr
    assert b"standard input is not a pipe or a file" in predict(exe, stdin=subprocess.DEVNULL).stderr
    with open("/dev/full", "wb") as full:
        assert b"cannot write standard output" in predict(exe, input=TABLE, stdout=full).stderr
    (tmp_path / "data.csv").write_bytes(TABLE)
    with (tmp_path / "data.csv").open("rb") as source, (tmp_path / "data.csv").open("ab") as same:
        assert b"will not write" in predict(exe, stdin=source, stdout=same).stderr
    assert (tmp_path / "data.csv").read_bytes() == TABLE
