"""Generating from Python, and training adapters."""

import json
from pathlib import Path

import dlc as package
import numpy as np
import pytest
from background import leaving_no_thread
from helpers import read_safetensors, write_safetensors
from tokenizers import Tokenizer, decoders, models

# A ResourceWarning may come from the garbage of any earlier test.
pytestmark = [pytest.mark.unsanitized, pytest.mark.filterwarnings("error", "ignore::ResourceWarning")]

# Each token is followed by the next, and two of them are the halves of one character.
TOKENS = ["a", "b", "<0xC3>", "<0xA9>", "c", "d", "e", "."]
MODEL = """\
size length <= 100000
flag period = 8
const effort = 1
input ids: i32[batch, length] = tokenizer("text")
logits = 100 * f32((ids[:, :, none] + 1) % i32(period) == arange(8))
logits += 0 * sum(sin(ids[:, :, none] * arange(effort)), 2, true)
generate {
  tokens = ids
  logits = logits
  stop = 7
}
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alphabet")
    tokenizer = Tokenizer(models.BPE({token: number for number, token in enumerate(TOKENS)}, [], byte_fallback=True))
    tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    tokenizer.save(str(folder / "tokenizer.json"))
    template = "{% for message in messages %}{{ message['content'] }}.{% endfor %}"
    template += "{% if add_generation_prompt %}c{% endif %}"
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": template}))
    (folder / "model.dl").write_text(MODEL)
    return folder / "model.dl"


@pytest.fixture(scope="module")
def model(source):
    return package.compile(source, device="cpu", threads=1, batch_size=2)


def test_prompts_of_each_kind(model):
    assert list(model.generate("a", max_tokens=5)) == ["b", "\N{LATIN SMALL LETTER E WITH ACUTE}c", "d"]
    assert "".join(model.generate([{"role": "user", "content": "a"}], max_tokens=2)) == "de"
    assert "".join(model.generate("a", chat=True, max_tokens=2)) == "de"
    assert "".join(model.generate({"text": "c"}, max_tokens=2)) == "de"
    for tokens in ([0, 4], np.array([4], "u1"), [[4]]):
        assert list(model.generate(tokens)) == [5, 6, 7]
    found = model.generate_all({"text": ["c", "ad", "b"]}, max_tokens=2)
    np.testing.assert_equal(
        found, {"ids": [[5, 6], [6, 7], [2, 3]], "text": ["de", "e.", "\N{LATIN SMALL LETTER E WITH ACUTE}"]}
    )


def test_bad_prompts(model):
    with pytest.raises(TypeError, match="generate_all"):
        model.generate(["a", "b"])
    with pytest.raises(package.Error, match="one row, not 2"):
        model.generate([[1], [2]])
    with pytest.raises(package.Error, match="no tokens"):
        next(model.generate([]))
    with pytest.raises(package.Error, match="top-p"):
        next(model.generate("a", top_p=2))


def test_tokens_come_before_the_end_and_closing_stops_it(source):
    """A token takes milliseconds, so a stream that went on would outlast the test's patience."""
    model = package.compile(source, {"effort": 3_000_000}, device="cpu", threads=1, batch_size=1)
    with leaving_no_thread():
        streams = [model.generate([0], max_tokens=99999, flags={"period": period}) for period in (2, 3)]
        assert [[next(stream) for stream in streams] for _ in range(3)] == [[1, 1], [0, 2], [1, 0]]
        for stream in streams:
            stream.close()
    assert list(model.generate([5])) == [6, 7]


def test_adapters_keep_their_base_from_run_to_run():
    Path("model.dl").write_text(
        "input x: f32[batch, 2]\nfc = Linear(2, 2, bias = false)\nadd_lora(fc, 1)\noutput y = fc(x)\n"
        "loss = mean(y)\ntrain { optimizer = sgd(0.1) }\n"
    )
    base = np.array([[1, 2], [3, 4]], "f4")
    write_safetensors("base.safetensors", {"module.fc.weight": base})
    data = {"x": np.eye(2)}
    model = package.compile("model.dl", weights="base.safetensors", map_prefix={"module.": ""}, device="cpu")
    np.testing.assert_equal(model.predict(data)["y"], base.T)
    for _ in range(3):
        before = model.evaluate(data)["loss"]
        model.fit(data, steps=1)
        trained = read_safetensors(model.run / "last.safetensors")
        assert "fc.weight" not in trained and model.evaluate(data)["loss"] < before
        change = 2 * trained["fc.lora_B.weight"] @ trained["fc.lora_A.weight"]
        np.testing.assert_allclose(model.predict(data)["y"], (base + change).T, rtol=1e-6)


def test_weights_that_only_training_can_start_from():
    Path("model.dl").write_text(
        "input id: i32[batch]\ntable, fc = Embedding(2, 2), Linear(2, 1)\noutput row = table(id)\n"
        "loss = mean(fc(row))\ntrain { freeze = [table] }\n"
    )
    np.save("table.npy", np.eye(2))
    model = package.compile("model.dl", weights="table.weight=table.npy", device="cpu")
    with pytest.raises(package.Error, match=r"missing: fc\.weight"):
        model.predict({"id": [0, 1]})
    model.fit({"id": [0, 1]})
    np.testing.assert_equal(model.predict({"id": [0, 1]})["row"], np.eye(2))
