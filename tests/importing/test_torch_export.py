"""`dlc import` of what torch.export saved, against PyTorch's recorded answers. make_fixtures.py has the models."""

import re
import zipfile

import numpy as np
import pytest
from helpers import read_safetensors, run, write_safetensors
from imported import FIXTURES, assert_close, import_file, predict, recorded, unpack
from model_files import pt2_bytes, pt2_members

WITHOUT_DROPOUT = """
fn dropout(x, p) { return x }
fn drop_path(x, drop_prob) { return x }
"""
TRAINER = """
import "model.dl"
loss = mean(sin({}))
train {{ optimizer = sgd(0.1) }}
"""


def check_predictions_and_training(dlc, folder, name, input_name, output_name):
    answers = recorded(name)
    (folder / "trainer.dl").write_text(WITHOUT_DROPOUT + TRAINER.format(output_name))
    executable = dlc.compile(folder / "trainer.dl")
    assert_close(predict(executable, folder, **{input_name: answers[input_name]})[output_name], answers[output_name])

    given = ["--data", folder / "data.npz", "--weights", folder / "model.safetensors"]
    run(executable, "fit", *given, "--val", folder / "data.npz", "--epochs", 2, "--out", folder / "run")
    found = read_safetensors(folder / "run/last.safetensors")
    wanted = {
        key.removeprefix("trained/"): tensor
        for key, tensor in answers.items()
        if key.startswith("trained/") and not key.endswith("num_batches_tracked")  # which PyTorch fills in
    }
    assert set(read_safetensors(folder / "run/best.safetensors")) == set(wanted)
    for key, tensor in wanted.items():
        assert_close(found[key], tensor, key)
    run(executable, "fit", *given[:2], "--epochs", 3, "--out", folder / "run", "--resume")


def test_a_model_becomes_layers_that_predict_and_train_as_it_does(dlc, tmp_path):
    training = unpack("tagger.train.pt2", tmp_path)
    assert import_file(dlc, unpack("tagger.pt2", tmp_path), "--training-graph", training) == ""
    source = (tmp_path / "model.dl").read_text()
    assert re.findall(r"^layer (.*) {", source, re.MULTILINE) == ["Block(out_features)"]
    for expected in (
        "input ids: i32[batch, length]",
        "blocks = [Block(6), Block(6), Block(10)]",
        "for block in blocks { x = block(x, visible) }",
        "scaled_dot_product_attention(",
        "BatchNorm1d(8)",
        "drop_prob = 0.5",
        "p = 0.25",
    ):
        assert expected in source
    check_predictions_and_training(dlc, tmp_path, "tagger", "ids", "logits")

    assert "[batch, length]" in dlc.dump(tmp_path / "model.dl", "graph", "-D", "max_length=5")
    assert "exported for a length of at most 12" in dlc.check(tmp_path / "model.dl", "-D", "max_length=13", status=1)

    # A file that calls the model itself needs none of the model's inputs, and may withdraw an output.
    own = "input own: i32[batch, length]\noutput logits = forward(own)\nloss = mean(logits)\n"
    (tmp_path / "own.dl").write_text(f'const has_outputs = false\nimport "model.dl"\n{own}output logits = none\n')
    graphs = dlc.dump(tmp_path / "own.dl", "graph")
    assert "= input own" in graphs
    assert not re.search("= input ids|output logits", graphs)

    # Either graph alone gives the same program, but for the drop path that only the one for training has.
    import_file(dlc, training)
    assert (tmp_path / "model.dl").read_text().replace("tagger.train", "tagger") == source
    import_file(dlc, tmp_path / "tagger.pt2")
    alone = (tmp_path / "model.dl").read_text()
    assert "p = 0.25" in alone
    assert "drop_path" not in alone
    assert "swap them" in import_file(dlc, training, "--training-graph", tmp_path / "tagger.pt2", status=2)


def test_odd_names_one_row_and_two_modes(dlc, tmp_path):
    training = unpack("oddities.train.pt2", tmp_path)
    assert import_file(dlc, unpack("oddities.pt2", tmp_path), "--training-graph", training) == ""
    source = (tmp_path / "model.dl").read_text()
    assert "LSTM(4, 3" in source
    assert "scan" not in source
    check_predictions_and_training(dlc, tmp_path, "oddities", "input", "output")
    assert "give both graphs" in import_file(dlc, training)


def test_operators(dlc, tmp_path):
    import_file(dlc, unpack("operators.pt2", tmp_path))
    answers = recorded("operators")
    inputs = {name: answers.pop(name) for name in ("x", "ids", "image")}
    found = predict(dlc.compile(tmp_path / "model.dl"), tmp_path, **inputs)
    expressions = [line for line in (FIXTURES.parent / "expressions.txt").read_text().splitlines() if line[0] != "#"]
    assert len(found) == len(answers) == len(expressions)
    for number, expression in enumerate(expressions):
        assert_close(found[f"output_{number}"], answers[f"output_{number}"], expression)


LINEAR = ("aten.linear.default", "y", "fc", {"input": "x", "weight": "w"})


def saved(folder, content):
    (folder / "m.pt2").write_bytes(content)
    return folder / "m.pt2"


def test_strides_are_followed_and_no_file_is_lost(dlc, tmp_path):
    write_safetensors(tmp_path / "model.safetensors", {"mine": np.ones(1)})
    path = saved(tmp_path, pt2_bytes(pt2_members([LINEAR])))
    assert "is kept as" in import_file(dlc, path)
    assert list(read_safetensors(tmp_path / "model.safetensors.~1~")) == ["mine"]
    assert read_safetensors(tmp_path / "model.safetensors")["fc.weight"].tolist() == [[1, 3], [2, 4]]
    assert import_file(dlc, path) == ""


def test_every_unsupported_operator_is_listed_with_its_module(dlc, tmp_path):
    nodes = [
        ("aten.fft_rfft.default", "a", "front", {"self": "x"}),
        ("aten.softmax.int", "b", "middle", {"self": "x", "dim": 1, "sharply": True}),
        ("aten.add.Tensor", "c", "middle", {"self": "a", "other": "b"}),
        ("my.kernel.default", "d", "back", {"self": "c"}),
        ("aten.fft_rfft.default", "y", "back", {"self": "d"}),
    ]
    message = import_file(dlc, saved(tmp_path, pt2_bytes(pt2_members(nodes))), status=1)
    assert message.splitlines()[1:] == [
        "  aten.fft_rfft.default",
        "    in front (Part), back (Part)",
        "  aten.softmax.int: there is no rule for its argument `sharply`",
        "    in middle (Part)",
        "  my.kernel.default",
        "    in back (Part)",
    ]
    assert [path.name for path in tmp_path.iterdir()] == ["m.pt2"]


def test_a_write_that_cannot_be_followed_is_refused_only_if_it_matters(dlc, tmp_path):
    nodes = [
        ("aten.relu.default", "a", "part", {"self": "x"}),
        ("aten.expand.default", "b", "part", {"self": "a", "size": [-1, 2]}),
        ("aten.add_.Tensor", "c", "part", {"self": "b", "other": 1}),
    ]
    assert import_file(dlc, saved(tmp_path, pt2_bytes(pt2_members(nodes, "c")))) == ""
    assert "writes through" in import_file(dlc, saved(tmp_path, pt2_bytes(pt2_members(nodes, "a"))), status=1)


def changed(member, old, new):
    members = pt2_members([LINEAR])
    text = str(members[member])
    assert old in text
    return pt2_bytes(members | {member: eval(text.replace(old, new))})


MODEL, WEIGHTS = "models/model.json", "data/weights/model_weights_config.json"
WHOLE = pt2_bytes(pt2_members([LINEAR]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (WHOLE[:-40], "cut short"),
        (WHOLE.replace(b"\0\0\x80\x40", b"\0\0\x80\x41"), "the checksum of data/weights/weight_0 does not match"),
        (pt2_bytes({"data.pkl": b"."}), "write the model with torch.export.save"),
        (pt2_bytes({MODEL: b"{}", "data/weights/model.pt": b"."}), "PyTorch 2.9 or later"),
        (pt2_bytes(pt2_members([LINEAR]), zipfile.ZIP_DEFLATED), "is compressed"),
        (pt2_bytes(pt2_members([LINEAR]) | {MODEL: b"{"}), "models/model.json is not JSON"),
        (changed(MODEL, "'major': 8", "'major': 9"), "version 9 of torch.export's schema"),
        (changed(MODEL, "'target'", "'aim'"), 'the field "target" is missing'),
        (
            changed(
                MODEL,
                "'name': 'input', 'arg': {'as_tensor': {'name': 'x'",
                "'name': 'input', 'arg': {'as_tensor': {'name': 'z'",
            ),
            "z is read before",
        ),
        (changed(WEIGHTS, "{'as_int': 1}, {'as_int': 2}", "{'as_int': 1}, {'as_int': 3}"), "does not fit its 16 bytes"),
        (changed(WEIGHTS, "'is_param'", "'use_pickle'"), "dlc runs no pickle"),
        (changed(WEIGHTS, "weight_0", "../../x"), "../../x is missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_files(dlc, tmp_path, content, message):
    said = import_file(dlc, saved(tmp_path, content), status=1)
    assert "m.pt2: " in said
    assert message in said
