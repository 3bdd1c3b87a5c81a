"""Each architecture against transformers' recorded answers: outputs, losses, two steps of training and greedy text."""

import json

import pytest

from pretrained.tiny_folders import (
    ANSWERS,
    assert_agrees,
    import_program,
    observe,
    rows_for,
    seeded_weights,
    write_folder,
)

CASES = json.loads(ANSWERS.read_text())


@pytest.mark.parametrize("name", CASES)
def test_an_imported_folder_gives_transformers_answers(dlc, tmp_path, name):
    case = CASES[name]
    folder = write_folder(tmp_path / name, case["config"], seeded_weights(case["shapes"]))
    executable = dlc.compile(import_program(dlc.path, folder))
    columns = rows_for(case["task"], case["config"]["model_type"] == "t5")
    assert_agrees(observe(executable, folder, case["task"], columns, "greedy" in case), case)
