"""Holds tiny models to a live transformers, which CI lacks: `cd tests; python -m pretrained.check_with_transformers`.

bench/published.py does so for published ones.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import transformers
from helpers import ROOT, run

from pretrained.record_answers import MODELS, forward, load, make_case
from pretrained.tiny_folders import assert_agrees, import_program, loss_of, observe, rows_for, write_rows

TASKS = ["language-model", "classification", "tagging", "embedding"]


def compiled(dlc, program, *flags):
    run(dlc, program, "--no-cuda", *flags, "-o", program.with_suffix(".exe"))
    return program.with_suffix(".exe")


def check_export(executable, folder, task, columns):
    """What was trained must load without a warning, and give the same loss there."""
    work = folder.parent
    trained = work / "run/last.safetensors"
    run(executable, "export", "--weights", folder, "--weights", trained, "--out", work / "tuned", "--overwrite")
    model, problems = load(work / "tuned", task)
    assert not problems, problems
    assert type(model).__name__ == model.config.architectures[0]
    if model.config.pad_token_id is None:  # a decoder's classifier finds each row's end by it
        model.config.pad_token_id = 1
    found = loss_of(executable, work / "rows.jsonl", folder, trained)
    np.testing.assert_allclose(found, forward(model, task, columns)[1].item(), rtol=1e-4, atol=1e-5)


def check_tiny(dlc, work, name):
    """Each task from a folder of its own, and with adapters and a new head from the language model's."""
    for task in TASKS if "t5" not in name else ["language-model", "embedding"]:
        folder, columns = work / task / "folder", rows_for(task, "t5" in name)
        case = make_case(name, task, folder)
        executable = compiled(dlc, import_program(dlc, folder))
        assert_agrees(observe(executable, folder, task, columns, "greedy" in case), case)
        check_export(executable, folder, task, columns)

        folder = work / "language-model/folder"
        sizes = {"classification": ["-D", "classes=3"], "tagging": ["-D", 'tags=["O", "B-X", "I-X"]']}.get(task, [])
        executable = compiled(dlc, import_program(dlc, folder, "--task", task), "-D", "lora=2", *sizes)
        data = write_rows(folder.with_name("rows.jsonl"), columns)
        training = ["--steps", 3, "--set", "lr=0.02", "--out", folder.with_name("run"), "--overwrite"]
        run(executable, "fit", "--data", data, "--weights", folder, *training)
        check_export(executable, folder, task, columns)
    return "every task agrees, and exports"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of these, all by default: {', '.join(MODELS)}")
    parser.add_argument("--dlc", type=Path, default=ROOT / "build/dlc")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for name in options.names or MODELS:
        with tempfile.TemporaryDirectory() as work:
            print(f"{name}: {check_tiny(options.dlc, Path(work), name)}", flush=True)


if __name__ == "__main__":
    main()
