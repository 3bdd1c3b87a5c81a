"""--id with several columns."""

import numpy as np
from copying import copy_fixture  # noqa: F401
from data_files import npz_bytes

TABLE = "user,x,item\n7,1,a\n8,2,=b\n"


def test_several_ids_in_each_format(copy):
    assert copy.text("out.csv", "x:i32", TABLE, "--id", "item, user") == "item,user,x\na,7,1\n'=b,8,2\n"
    lines = copy.text("out.jsonl", "x:i32", TABLE, "--id", "user", "--id", "item").splitlines()
    assert lines == ['{"user": 7, "item": "a", "x": 1}', '{"user": 8, "item": "=b", "x": 2}']
    assert copy("x:i32", TABLE, "--id", "user,item").lists() == {"user": [7, 8], "item": ["a", "=b"], "x": [1, 2]}


def test_ids_may_come_from_different_files_which_must_agree(copy):
    files = {"a.npz": npz_bytes(x=np.array([1, 2]), user=np.array([7, 8])), "b.csv": "user,y,item\n7,3,a\n8,4,b\n"}
    assert copy.text("out.csv", "x:i32 y:i32", files, "--id", "user,item") == "user,item,x,y\n7,a,1,3\n8,b,2,4\n"
    files["b.csv"] = "user,y,item\n7,3,a\n9,4,b\n"
    assert 'the id is "9", but an earlier file has "8"' in copy.refusal("x:i32 y:i32", files, "--id", "item,user")


def test_a_column_whose_name_has_a_comma(copy):
    assert copy.text("out.csv", "x:i32", '"last,first",x\nq,1\n', "--id", "last,first") == '"last,first",x\nq,1\n'


def test_wrong_ids(copy):
    assert "the id column shop is missing" in copy.refusal("x:i32", TABLE, "--id", "user,shop")
    assert '--id names "user" twice' in copy.refusal("x:i32", TABLE, "--id", "user,user", status=2)
    assert "an output has the same name" in copy.refusal("x:i32", TABLE, "--id", "user,x", "--out", "o.csv", status=2)
