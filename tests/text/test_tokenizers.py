"""Tokens and text, held to the `tokenizers` package. bench/tokens.py does the same at length for published models."""

import json

import pytest
from helpers import run

from text import cases
from text.cases import SMALL


def test_each_component_gives_the_tokens_and_the_text_of_tokenizers(build, tmp_path):
    path, found = tmp_path / "tokenizer.json", {}
    for seed, (name, tokenizer) in enumerate(cases.families()):
        tokenizer.save(str(path))
        added = [token.content for token in tokenizer.get_added_tokens_decoder().values()]
        strings = [*cases.prose()[:40], *cases.awkward_strings(400, added, seed)]
        if wrong := cases.differences(build / "tests/tokenize", path, strings):
            found[name] = (len(wrong), min(wrong, key=lambda case: len(case[0])))
    assert not found, "\n".join(f"{name}: {case!a}" for name, case in found.items())


def model(**members):
    return {"model": SMALL["model"] | members}


def split(pattern):
    return {"pre_tokenizer": {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"}}


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (
            {"normalizer": {"type": "Sequence", "normalizers": [{"type": "New"}]}},
            'the normalizer "New" is not supported',
        ),
        ({"pre_tokenizer": {"type": "UnicodeScripts"}}, 'the pre_tokenizer "UnicodeScripts" is not supported'),
        ({"decoder": {"type": "CTC"}}, 'the decoder "CTC" is not supported'),
        ({"post_processor": {"type": "New"}}, 'the post_processor "New" is not supported'),
        (model(type="WordLevel"), 'the model "WordLevel" is not supported'),
        (model(dropout=0.1), 'model "BPE": dropout is not supported'),
        (model(merges=["a c"]), 'a part of a merge, "c", is not in vocab'),
        (model(merges=[["b", "a"]]), 'a merge\'s result, "ba", is not in vocab'),
        (model(merges=["ab"]), 'the merge "ab" must be two tokens'),
        (model(vocab={"a": 0, "b": 0}), '"a" and "b" both have the id 0'),
        (model(vocab={"a": -1}), "each id in vocab must be a whole number"),
        (model(unk_token="?"), 'unk_token, "?", is not in vocab'),
        (model(type="Unigram", vocab=[["a", 0]], unk_id=1), "unk_id is 1, but there are 1 tokens"),
        (
            {"added_tokens": [{"id": 9, "content": "<s>"}]},
            '"<s>" has the id 9, but its place in the vocabulary gives it 3',
        ),
        ({"normalizer": {"type": "Precompiled", "precompiled_charsmap": "/wAAAAAA"}}, "is damaged or cut short"),
        ({"post_processor": {"type": "BertProcessing", "cls": ["x", 7], "sep": ["a", 0]}}, "it has the id 7"),
        (split("(a"), 'the pattern "(a" cannot be used: missing closing parenthesis'),
        (split(r"\h"), r'"\h" is not supported in the pattern'),
        (split("a{1,2}+"), '"{1,2}+" is not supported in the pattern'),
        ({"model": None}, "it has no `model`"),
    ],
)
def test_a_faulty_or_unsupported_part_is_named(build, tmp_path, members, message):
    path = tmp_path / "tokenizer.json"
    path.write_text(json.dumps(SMALL | members))
    said = run(build / "tests/tokenize", path, input="", status=1).stderr
    assert said.startswith(f"{path}: ")
    assert message in said


def test_a_word_of_any_length_takes_little_time(build, tmp_path):
    path = tmp_path / "tokenizer.json"
    path.write_text(json.dumps(SMALL))
    assert (
        run(build / "tests/tokenize", path, input=json.dumps("ab" * 200_000), timeout=60).stdout.count("2") == 200_000
    )
