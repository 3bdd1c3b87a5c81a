"""`dlc import` on folders of all kinds, and --weights on the forms in which they are published."""

import json

import numpy as np
import pytest
from helpers import read_safetensors, run, write_safetensors

from pretrained.tiny_folders import (
    ANSWERS,
    import_program,
    loss_of,
    read_column,
    rows_for,
    seeded_weights,
    write_folder,
    write_rows,
)

CASES = json.loads(ANSWERS.read_text())
GPT2, BERT, LLAMA = (CASES[f"{name}-language-model"] for name in ("gpt2", "bert", "llama"))


def imported(dlc, folder, config, *options, status=0):
    """The messages, and the program's text if there is one."""
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(config if isinstance(config, str) else json.dumps(config))
    program = folder / "model.dl"
    messages = dlc("import", folder, "-o", program, *options, status=status).stderr
    assert program.exists() == (status == 0)
    return messages, program.read_text() if status == 0 else None


@pytest.mark.parametrize("name", ["llama", "gpt2", "bert", "roberta", "distilbert", "t5"])
def test_every_task_compiles_without_a_warning(dlc, tmp_path, name):
    config = next(case["config"] for case in CASES.values() if case["config"]["model_type"] == name)
    for task in ["language-model", "embedding"] + ["classification", "tagging"] * (name != "t5"):
        imported(dlc, tmp_path / task, config, "--task", task)
        assert dlc(tmp_path / task / "model.dl", "--summary", "-D", "lora=2").stderr == ""


def test_older_and_newer_spellings_give_one_program(dlc, tmp_path):
    scaling = dict(LLAMA["config"]["rope_parameters"])
    older = {key: value for key, value in LLAMA["config"].items() if key != "rope_parameters"}
    older |= {"rope_theta": scaling.pop("rope_theta"), "rope_scaling": scaling, "_name_or_path": "x", "unset": None}
    texts = [imported(dlc, tmp_path, config)[1] for config in (LLAMA["config"], older)]
    assert sorted(texts[0].splitlines()) == sorted(texts[1].splitlines())
    assert (tmp_path / "model.dl.~1~").read_text() == texts[0]


@pytest.mark.parametrize(
    ("config", "causes"),
    [
        ('{"model_type": "llama",', ["config.json: line 1 is not JSON"]),
        ("[]", ["is not a JSON object"]),
        ({"model_type": "mamba"}, ['model_type is "mamba"', "llama, mistral"]),
        (LLAMA["config"] | {"rope_parameters": {"rope_type": "yarn"}}, ["yarn", "default, linear and llama3"]),
        (LLAMA["config"] | {"rope_parameters": {"rope_type": "linear"}}, ["factor is missing"]),
        (LLAMA["config"] | {"rope_parameters": {"partial_rotary_factor": 0.5}}, ["partial_rotary_factor is 0.5"]),
        (
            LLAMA["config"] | {"hidden_act": "relu2", "hidden_size": 1.5},
            ['hidden_act is "relu2"', "hidden_size is 1.5"],
        ),
        (LLAMA["config"] | {"num_key_value_heads": 3}, ["does not divide num_attention_heads"]),
        (LLAMA["config"] | {"sliding_window": 4}, ["does not know this setting", "--ignore"]),
        (LLAMA["config"] | {"quantization_config": {"bits": 4}}, ["only weights in floating point"]),
        (CASES["qwen2-language-model"]["config"] | {"max_window_layers": 0}, ["layer_types is"]),
        (BERT["config"] | {"position_embedding_type": "relative_key"}, ['only "absolute" is supported']),
        (BERT["config"] | {"is_decoder": True}, ["is_decoder is true"]),
        (BERT["config"] | {"architectures": ["BertForQuestionAnswering"]}, ["--task puts another"]),
        (CASES["distilbert-tagging"]["config"] | {"id2label": {"1": "a"}}, ["without gaps"]),
        (CASES["distilbert-tagging"]["config"] | {"id2label": {"0": '"\nx = 1'}}, ["cannot name the tag"]),
    ],
)
def test_what_is_not_supported_is_refused(dlc, tmp_path, config, causes):
    messages = imported(dlc, tmp_path, config, status=1)[0]
    assert [cause for cause in causes if cause not in messages] == [], messages


def test_a_setting_can_be_left_out_and_a_name_stays_text(dlc, tmp_path):
    folder = tmp_path / "a\nassert false"
    imported(dlc, folder, LLAMA["config"] | {"trained_by": "x"}, "--ignore", "trained_by")
    dlc(folder / "model.dl", "--summary")


def test_the_pooling_of_sentence_transformers_is_followed(dlc, tmp_path):
    def modules(*kinds):
        return json.dumps([{"path": "pool", "type": f"sentence_transformers.models.{kind}"} for kind in kinds])

    (tmp_path / "pool").mkdir()
    (tmp_path / "pool/config.json").write_text('{"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false}')
    (tmp_path / "modules.json").write_text(modules("Transformer", "Pooling", "Dense"))
    assert "models.Dense" in imported(dlc, tmp_path, BERT["config"], status=1)[0]
    (tmp_path / "modules.json").write_text(modules("Transformer", "Pooling", "Normalize"))
    assert "normalize(first_token(bert(" in imported(dlc, tmp_path, BERT["config"])[1]


def test_the_tokenizer_is_found_from_the_programs_folder(dlc, tmp_path):
    (tmp_path / "programs").mkdir()
    (tmp_path / "link").symlink_to(write_folder(tmp_path / "store/bert", BERT["config"], {}))
    (tmp_path / "link/vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n")
    dlc("import", "link/", "-o", "programs/bert.dl", cwd=tmp_path)
    assert '"../link/vocab.txt"' in (tmp_path / "programs/bert.dl").read_text()
    dlc(tmp_path / "programs/bert.dl", "--summary")


def test_a_programs_names_do_not_reach_an_architecture(dlc):
    program = 'dropout, LayerNorm = 1, 2\nimport "dlc/gpt2"\ninput ids: i32[batch, 4]\n'
    program += "net = GPT2Model(GPT2Config(8, 4, 4, 1, 2))\noutput states = net(ids)"
    assert dlc.check(program) == ""
    assert "it has dlc/bert, " in dlc.check('import "dlc/lama"', status=1)


def test_tokens_are_hidden_as_bert_hides_them(dlc, tmp_path):
    program = 'import "dlc/transformer"\nsize n <= 300\ninput ids: i32[batch, n]\n'
    program += "a, b = hide_tokens(ids, 1, 1000)\noutput shown = a\noutput labels = b"
    data = write_rows(tmp_path / "rows.jsonl", {"ids": [[7] * 300, [7] * 3] * 100})
    run(dlc.compile(program), "predict", "--data", data, "--out", tmp_path / "out.npz")
    shown, labels = (np.load(tmp_path / "out.npz")[name] for name in ("shown", "labels"))
    assert (labels[:, [0, -1]] != 7).all() and (labels[1::2, 2] != 7).all()
    shown, chosen = shown[::2], labels[::2] == 7
    assert (shown[~chosen] == 7).all()
    shares = [chosen.mean(), (shown[chosen] == 1).mean(), (shown[chosen] == 7).mean()]
    np.testing.assert_allclose(shares, [0.15, 0.8, 0.1], atol=0.02)


# ---- Weights ----


@pytest.fixture(scope="module")
def gpt2(dlc, tmp_path_factory):
    work = tmp_path_factory.mktemp("gpt2")
    folder = write_folder(work / "folder", GPT2["config"], seeded_weights(GPT2["shapes"]))
    program = import_program(dlc.path, folder)
    return program, dlc.compile(program), write_rows(work / "rows.jsonl", rows_for("language-model"))


def write_shards(folder, weights):
    folder.mkdir()
    places = {name: f"part-{number % 2}.safetensors" for number, name in enumerate(weights)}
    for part in set(places.values()):
        write_safetensors(folder / part, {name: weights[name] for name in weights if places[name] == part})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    return folder


def test_older_forms_of_a_folder_need_no_flags(dlc, gpt2, tmp_path):
    program, executable, data = gpt2
    weights = {name.removeprefix("transformer."): value for name, value in seeded_weights(GPT2["shapes"]).items()}
    weights = {name.replace("ln_f.weight", "ln_f.gamma"): value for name, value in weights.items()}
    weights |= {"h.0.attn.bias": np.ones((1, 1, 16, 16), "?"), "h.1.attn.masked_bias": np.float32(-1e4)}
    weights |= {"lm_head.weight": weights["wte.weight"], "score.weight": np.ones((2, 16), "f4")}
    folder = write_shards(tmp_path / "shards", weights)
    assert loss_of(executable, data, folder) == pytest.approx(GPT2["loss"], 1e-5)
    built = dlc(program, "--weights", folder, "--no-cuda", "-o", tmp_path / "whole")
    assert built.stderr == "not used from the folder: score\n"
    assert loss_of(tmp_path / "whole", data) == pytest.approx(GPT2["loss"], 1e-5)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"transformer.h.1.mlp.c_fc.bias": None}, "missing: transformer.h.1.mlp.c_fc.bias"),
        ({"transformer.ln_f.weight": None, "transformer.ln_f.bias": None}, "missing: transformer.ln_f.weight"),
        ({"transformer.h.2.ln_1.bias": np.ones(16, "f4")}, "not in the program: transformer.h.2.ln_1.bias"),
        ({"transformer.wpe.weight": np.ones((8, 16), "f4")}, "misshapen: transformer.wpe.weight"),
        ({"lm_head.weight": np.ones((24, 16), "f4")}, "they are one weight in the program, but their values differ"),
    ],
)
def test_the_backbone_must_match(gpt2, tmp_path, changes, cause):
    weights = {name: value for name, value in (seeded_weights(GPT2["shapes"]) | changes).items() if value is not None}
    folder = write_folder(tmp_path / "folder", GPT2["config"], weights)
    assert (
        cause in run(gpt2[1], "fit", "--data", gpt2[2], "--weights", folder, "--out", tmp_path / "run", status=1).stderr
    )


def test_damaged_folders_get_their_cause(dlc, gpt2, tmp_path):
    def refusal():
        return run(gpt2[1], "eval", "--data", gpt2[2], "--weights", folder, status=1).stderr

    folder = write_shards(tmp_path / "shards", seeded_weights(GPT2["shapes"]))
    shard = folder / "part-1.safetensors"
    shard.write_bytes(shard.read_bytes()[:-9])
    assert "part-1.safetensors" in refusal()
    shard.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n")
    assert "git lfs pull" in refusal()
    shard.unlink()
    assert "model.safetensors.index.json names: cannot open" in refusal()
    (folder / "model.safetensors.index.json").rename(folder / "pytorch_model.bin")
    assert "save_pretrained" in refusal()
    assert "warning: --weights will not take this folder" in imported(dlc, folder, GPT2["config"])[0]


def test_berts_head_for_sentence_pairs_is_left_out(dlc, tmp_path):
    weights = seeded_weights(BERT["shapes"] | {"cls.seq_relationship.bias": [2], "bert.pooler.dense.bias": [16]})
    folder = write_folder(tmp_path / "folder", BERT["config"], weights)
    messages = dlc.check(import_program(dlc.path, folder), "--weights", folder)
    assert messages == "not used from the folder: cls.seq_relationship, bert.pooler\n"


def test_a_model_without_a_head_is_exported_as_bert_model(dlc, tmp_path):
    weights = seeded_weights(BERT["shapes"])
    folder = write_folder(tmp_path / "folder", BERT["config"], weights)
    executable = dlc.compile(import_program(dlc.path, folder, "--task", "embedding"))
    run(executable, "export", "--weights", folder, "--out", tmp_path / "bare")
    wanted = {name.removeprefix("bert."): value for name, value in weights.items() if name.startswith("bert.")}
    wanted |= {"pooler.dense.weight": np.eye(16), "pooler.dense.bias": np.zeros(16)}
    np.testing.assert_equal(read_safetensors(tmp_path / "bare/model.safetensors"), wanted)


def test_a_new_head_trains_and_is_exported_with_its_labels(dlc, tmp_path):
    folder = write_folder(tmp_path / "folder", BERT["config"], seeded_weights(BERT["shapes"]))
    (folder / "vocab.txt").write_text("kept as it is")
    program = import_program(dlc.path, folder, "--task", "classification", "--no-tokenizer")
    executable, trained = dlc.compile(program, "-D", "classes=3", "-D", "lora=2"), tmp_path / "run/last.safetensors"
    data = write_rows(tmp_path / "rows.jsonl", rows_for("classification") | {"label": ["b", "c", "a"]})
    assert "is new, and means nothing" in run(executable, "eval", "--data", data, "--weights", folder, status=1).stderr
    training = ["--data", data, "--steps", 30, "--set", "lr=0.05", "--out", trained.parent]
    messages = run(executable, "fit", "--weights", folder, *training).stderr
    assert "not used from the folder: cls\nnew, and so at first values: bert.pooler, classifier\n" in messages
    assert "bert.pooler.dense.weight" in read_safetensors(trained)  # frozen, but in no other file

    tuned = tmp_path / "tuned"
    run(executable, "export", "--weights", folder, "--weights", trained, "--out", tuned)
    config = json.loads((tuned / "config.json").read_text())
    assert config["architectures"] == ["BertForSequenceClassification"]
    assert config["id2label"] == {"0": "a", "1": "b", "2": "c"}
    assert repr([config["hidden_size"], config["layer_norm_eps"]]) == "[16, 1e-12]"
    assert (tuned / "vocab.txt").read_text() == "kept as it is"
    assert {name.split(".")[0] for name in read_safetensors(tuned / "model.safetensors")} == {"bert", "classifier"}
    assert loss_of(executable, data, tuned) == pytest.approx(loss_of(executable, data, folder, trained), 1e-4)
    run(
        executable,
        "predict",
        "--data",
        data,
        "--weights",
        tuned,
        "--decode",
        "label=label",
        "--out",
        tmp_path / "out.jsonl",
    )
    assert read_column(tmp_path / "out.jsonl", "label") == ["b", "c", "a"]

    weights = read_safetensors(tuned / "model.safetensors")
    weights |= {name: weights[name][:2] for name in ("classifier.weight", "classifier.bias")}
    fewer = write_folder(tmp_path / "fewer", BERT["config"], weights)
    assert "first values: classifier" in run(executable, "fit", "--weights", fewer, *training, "--overwrite").stderr
