"""The `tokenizer` reader in programs: its parts, conversations, packing, words, and generation from text."""

import csv
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import read_jsonl, run, run_json, write_jsonl
from tokenizers import pre_tokenizers, processors

from text import cases
from text.templates import CHATML, LLAMA2, LLAMA3, MISTRAL, conversation, render

IGNORED = -100


def save(tokenizer, folder, **config):
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder / "tokenizer.json"


def answers(executable, command, data, *options):
    out = data.with_name("out.jsonl")
    run(executable, command, "--data", data, "--out", out, *options)
    return read_jsonl(out)


def echo(readers, width=400):
    """A program whose output NAME_out is the input NAME, from its reader."""
    return "".join(
        f"size {name}_length <= {width}\ninput {name}: i32[batch, {name}_length] = {reader}\n"
        f"output {name}_out = {name}\n"
        for name, reader in readers.items()
    )


@pytest.fixture(scope="module")
def gpt2():
    return cases.byte_level()


@pytest.fixture(scope="module")
def bert():
    return cases.bert()


def test_pairs_are_cut_and_padded_as_by_tokenizers(dlc, tmp_path, gpt2, bert):
    roberta = cases.byte_level(
        ["<s>", "<pad>", "</s>", "<mask>"], processor=processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    )
    tokenizers = {"bert": cases.edited(bert), "roberta": roberta, "plain": cases.edited(gpt2)}
    files = {name: save(tokenizer, tmp_path / name) for name, tokenizer in tokenizers.items()}
    for name in ("bert", "roberta"):  # as folders from before tokenizer.json
        tokenizers[f"old_{name}"] = tokenizers[name]
        files[f"old_{name}"] = tokenizers[name].model.save(str(tmp_path / name))[0]
    parts = {"ids": "ids", "type_ids": "type_ids", "mask": "attention_mask"}
    program = "".join(
        f'input {name}_{part}: i32[batch, 21] = tokenizer("a", "b", file = "{file}", part = "{part}")\n'
        f"output {name}_{part}_out = {name}_{part}\n"
        for name, file in files.items()
        for part in parts
    )
    strings = [text.replace("<mask>", "")[:20] for text in cases.awkward_strings(600, [])]
    pairs = list(zip(strings[::2], strings[1::2]))
    rows = answers(
        dlc.compile(program), "predict", write_jsonl(tmp_path / "rows.jsonl", [{"a": a, "b": b} for a, b in pairs])
    )
    for name, tokenizer in tokenizers.items():
        tokenizer.enable_truncation(21)
        tokenizer.enable_padding(length=21, pad_id=0 if name == "plain" else 1)
        for part, member in parts.items():
            expected = [getattr(tokenizer.encode(*pair), member) for pair in pairs]
            assert [row[f"{name}_{part}_out"] for row in rows] == expected, (name, part)


def test_only_the_assistants_turns_have_labels(dlc, tmp_path, gpt2):
    llama2, marks = cases.llama2(), ["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]
    mistral = cases.variant(llama2, None, pre_tokenizers.Metaspace(prepend_scheme="first", split=False))
    formats = {  # with what each makes of an answer, up to the end of its turn
        "chatml": (gpt2, CHATML, "<|endoftext|>", lambda answer: f"{answer}<|im_end|>"),
        "llama2": (llama2, LLAMA2, "<s>", lambda answer: f"{answer.strip()} </s>"),
        "llama3": (cases.byte_level(marks), LLAMA3, marks[0], lambda answer: f"{answer.strip()}<|eot_id|>"),
        "mistral": (mistral, MISTRAL, "<s>", lambda answer: f"{answer.strip()}</s>"),
    }
    readers = {}
    for name, (tokenizer, template, bos, _) in formats.items():
        file = save(tokenizer, tmp_path / name, chat_template=template, bos_token={"content": bos})
        for part in ("ids", "labels"):
            readers[f"{name}_{part}"] = f'tokenizer("text", file = "{file}", messages = "messages", part = "{part}")'
    executable = dlc.compile(echo(readers))
    chats = [conversation("Hi", "The size"), conversation("One?", "Ünë 世界\n", "And two?", " Two ", system="Count.")]
    table = [{"messages": chat} for chat in chats]
    rows = answers(executable, "predict", write_jsonl(tmp_path / "chats.jsonl", table))
    for name, (tokenizer, template, bos, ending) in formats.items():
        for chat, row in zip(chats, rows, strict=True):
            text = render(template, messages=chat, bos_token=bos, eos_token="</s>", tools=None)
            turns = [ending(turn["content"]) for turn in chat if turn["role"] == "assistant"]
            spans = [(text.index(turn), text.index(turn) + len(turn)) for turn in turns]
            tokens = tokenizer.encode(text, add_special_tokens=False)
            inside = [any(a < end and start < b for a, b in spans) for start, end in tokens.offsets]
            assert row[f"{name}_ids_out"] == tokens.ids
            assert row[f"{name}_labels_out"] == [
                token if counts else IGNORED for token, counts in zip(tokens.ids, inside)
            ]

    pq.write_table(pa.Table.from_pylist(table), tmp_path / "chats.parquet")
    with (tmp_path / "chats.csv").open("w") as file:
        csv.writer(file).writerows([["id", "messages"]] + [[1, json.dumps(chat)] for chat in chats])
    assert answers(executable, "predict", tmp_path / "chats.parquet") == rows
    assert answers(executable, "predict", tmp_path / "chats.csv") == rows

    [row] = answers(executable, "predict", write_jsonl(tmp_path / "texts.jsonl", [{"text": "A text"}]))
    assert row["llama2_ids_out"] == row["llama2_labels_out"] == llama2.encode("A text").ids
    for messages, message in [
        ([{"from": "human", "value": "Hi"}], 'message 1 must have a "role" and a "content"'),
        (conversation("Hi", "Ho")[::-1], "it refuses these messages: the roles must alternate"),
        ([], "at least one message"),
    ]:
        data = write_jsonl(tmp_path / "bad.jsonl", [*table, {"messages": messages}])
        said = run(executable, "predict", "--data", data, "--out", tmp_path / "bad.csv", status=1).stderr
        assert 'bad.jsonl: line 3, row 3, column "messages"' in said
        assert message in said


def test_packed_rows_hold_every_token_once(dlc, tmp_path, gpt2):
    reader = f'tokenizer("text", file = "{save(gpt2, tmp_path)}", messages = "messages", pack = true, end_token = 2)'
    program = echo({"ids": reader}, 16) + "metric total = sum(sum(ids * (arange(ids_length) + 1), 1))\n"
    executable, texts = dlc.compile(program), [*cases.prose()[:9], "x" * 50]
    data = write_jsonl(tmp_path / "rows.jsonl", [{"text": text} for text in texts])
    stream = [token for text in texts for token in [*gpt2.encode(text).ids, 2]]
    stream = stream[:-1] if len(stream) % 16 == 1 else stream
    scores = run_json(executable, "eval", "--data", data)
    assert scores["total"] == sum(token * (i % 16 + 1) for i, token in enumerate(stream))
    assert [row["ids_out"] for row in answers(executable, "predict", data)] == [
        [*gpt2.encode(t).ids, 2][:16] for t in texts
    ]
    book = tmp_path / "book.txt"
    book.write_bytes(b"One, two\r\n\r\n  three\r\n" * 9000)
    stream = [*gpt2.encode(book.read_text()).ids, 2]
    assert f"packed into {(len(stream) + 14) // 16} rows" in run(executable, "eval", "--data", book).stderr
    lines = [[*gpt2.encode(line).ids, 2] for line in ("One, two", "  three")]
    assert [row["ids_out"] for row in answers(executable, "predict", book)] == lines * 9000
    data = write_jsonl(tmp_path / "chats.jsonl", [{"messages": conversation("Hi")}])
    assert "the tokenizer has no chat format" in run(executable, "eval", "--data", data, status=1).stderr


def entities(tags):
    """By the rules of the CoNLL shared tasks, which seqeval follows."""
    found, start = set(), 0
    for i, (before, tag) in enumerate(zip(["O", *tags], [*tags, "O"])):
        goes_on = before[0] in "BI" and tag[0] in "IE" and before[2:] == tag[2:]
        if before != "O" and not goes_on:
            found.add((start, i, before[2:]))
        start = start if goes_on else i
    return found


def test_words_labels_go_to_their_first_tokens_and_entities_are_scored(dlc, tmp_path, bert):
    names = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC", "E-LOC", "S-PER"]
    words = f'"tokens", file = "{save(bert, tmp_path)}", is_split_into_words = true'
    labels = f'{words}, part = "labels", label_names = names'
    executable = dlc.compile(f"""names = {json.dumps(names)}
size length <= 64
input ids: i32[batch, length] = tokenizer({words})
input tags: i32[batch, length] = tokenizer({labels}, word_labels = "ner_tags")
input guess: i32[batch, length] = tokenizer({labels}, word_labels = "guess")
input word: i32[batch, length] = tokenizer({words}, part = "word_ids")
output word_out = word
output ids_out = ids
output tags_out = tags
metric f1 = entity_f1(maximum(guess, 0), tags, names)
""")
    generator, table = random.Random(0), []
    for count in [generator.randint(1, 7) for _ in range(200)]:
        tags = generator.choices(range(len(names)), k=count)
        guess = [names[tag] if generator.random() < 0.8 else generator.choice(names) for tag in tags]
        table.append(
            {
                "tokens": generator.choices(["the", "unlikeliest", "U.S.", "Ünë"], k=count),
                "ner_tags": tags,
                "guess": guess,
            }
        )
    data = write_jsonl(tmp_path / "rows.jsonl", table)
    rows = answers(executable, "predict", data)
    for given, row in zip(table, rows, strict=True):
        tokens = bert.encode(given["tokens"], is_pretokenized=True)
        firsts = zip([None, *tokens.word_ids], tokens.word_ids)
        assert row["ids_out"] == tokens.ids
        assert row["word_out"] == [-1 if word is None else word for word in tokens.word_ids]
        assert row["tags_out"] == [
            IGNORED if word in (None, last) else given["ner_tags"][word] for last, word in firsts
        ]
    pq.write_table(pa.Table.from_pylist(table), tmp_path / "rows.parquet")
    assert answers(executable, "predict", tmp_path / "rows.parquet") == rows

    pairs = [(entities(row["guess"]), entities([names[tag] for tag in row["ner_tags"]])) for row in table]
    expected = 2 * sum(len(a & b) for a, b in pairs) / sum(len(a) + len(b) for a, b in pairs)
    assert run_json(executable, "eval", "--data", data)["f1"] == pytest.approx(expected, 1e-6)
    for tags, message in [
        ([0], "1 labels for 2 words"),
        ([0, 7], "the label 7 is neither"),
        (["O", "X"], '"X" is not'),
    ]:
        write_jsonl(data, [{"tokens": ["a", "b"], "ner_tags": tags}])
        assert message in run(executable, "predict", "--data", data, "--out", tmp_path / "x.csv", status=1).stderr


# ---- Generation, by models whose next token follows from the sum of all the tokens that they were given. ----


def summing(readers, vocabulary, bound, extra="0"):
    return f"""size length <= {bound}
{readers}
output logits = f32(one_hot((i32(cumsum(f32(ids + 1), 1)) + {extra} + 7) % {vocabulary}, {vocabulary}))
generate {{
  tokens = ids
  logits = logits
}}
"""


def continuation(prompt, vocabulary, stops, extra=0, count=12):
    new = []
    while len(new) < count and not set(new) & set(stops):
        new.append((sum(prompt + new) + len(prompt + new) + extra + 7) % vocabulary)
    return new


GREEDY = ["--temperature", 0, "--max-tokens", 12]


def test_prompts_and_conversations_are_continued(dlc, tmp_path, gpt2):
    file, size = (
        save(gpt2, tmp_path, chat_template=CHATML),
        gpt2.get_vocab_size() + 1,
    )  # a model may have more logits than tokens
    reader = f'input ids: i32[batch, length] = tokenizer("text", file = "{file}", messages = "messages")'
    executable = dlc.compile(summing(reader, size, 150))

    def said(*options, **settings):
        return run(executable, "generate", *GREEDY, *options, **settings)

    prompts = [text for text in cases.awkward_strings(300, []) if 0 < len(text.encode()) < 100]
    expected = [continuation(gpt2.encode(text).ids, size, [0]) for text in prompts]
    assert any(len(new) < 12 for new in expected), "the eos token ends a text"
    data = write_jsonl(tmp_path / "rows.jsonl", [{"text": text} for text in prompts])
    rows = answers(executable, "generate", data, *GREEDY)
    assert rows == [{"ids": new, "text": gpt2.decode(new)} for new in expected]
    said("--data", data, "--out", tmp_path / "new.parquet")
    assert pq.read_table(tmp_path / "new.parquet").to_pylist() == rows
    assert said("--prompt", "Ünë").stdout == gpt2.decode(continuation(gpt2.encode("Ünë").ids, size, [0]))

    def reply(messages):
        text = render(CHATML, messages=messages, add_generation_prompt=True)
        return gpt2.decode(continuation(gpt2.encode(text).ids, size, [0, 2]))

    def plain(text):  # as standard output is read here
        return text.replace("\r\n", "\n").replace("\r", "\n")

    first = reply(conversation("Hi", system="Rules"))
    second = reply(conversation("Hi", first, "Why?", system="Rules"))
    assert said("--chat", "--system", "Rules", input="Hi\n\nWhy?\r\n").stdout == plain(f"{first}\n{second}\n")
    assert said("--messages", json.dumps(conversation("Hi", system="Rules"))).stdout == plain(first)
    assert said("--chat", "--prompt", "Hi").stdout == plain(reply(conversation("Hi")))
    assert "early messages are left out" in said("--chat", input="Go on\n" * 9).stderr
    replies = [reply(conversation(text)) for text in prompts]
    assert [row["text"] for row in answers(executable, "generate", data, "--chat", *GREEDY)] == replies
    write_jsonl(data, [{"messages": conversation(text, "An old answer")} for text in prompts])
    assert [row["text"] for row in answers(executable, "generate", data, *GREEDY)] == replies

    assert "more than the 150 tokens" in said("--prompt", "\x01" * 151, status=1).stderr
    assert "row 1 has no tokens to continue" in said("--data", write_jsonl(data, [{"text": ""}]), status=1).stderr
    assert "needs --prompt TEXT, --chat or --data" in said(status=2).stderr


def test_an_encoder_takes_the_prompt(dlc, tmp_path):
    t5 = cases.t5()
    file, size = save(t5, tmp_path), t5.get_vocab_size()
    readers = f"""size source_length <= 50
input source: i32[batch, source_length] = tokenizer("text", file = "{file}")
input ids: i32[batch, length] = tokenizer("target", file = "{file}", start_token = 0)
output ids_out = ids"""
    executable, texts = dlc.compile(summing(readers, size, 30, "sum(source, 1, true)")), ["The size", "A longer text"]
    expected = [t5.decode(continuation([0], size, [1], sum(t5.encode(text).ids))) for text in texts]
    assert run(executable, "generate", "--prompt", texts[0], *GREEDY).stdout == expected[0]
    data = write_jsonl(tmp_path / "rows.jsonl", [{"question": text} for text in texts])
    rows = answers(executable, "generate", data, "--input", "source=question", *GREEDY)
    assert [row["text"] for row in rows] == expected
    [row] = answers(
        executable, "predict", write_jsonl(data, [{"text": "a", "target": "The end"}]), "--outputs", "ids_out"
    )
    assert row["ids_out"] == [0, *t5.encode("The end").ids]


def test_a_damaged_tokenizer_is_a_compile_error(dlc, tmp_path, gpt2):
    file = save(gpt2, tmp_path)
    program = echo({"ids": f'tokenizer("text", file = "{file}")'})
    whole = file.read_text()
    for text, message in [
        (whole[:300], "it is not valid JSON: line"),
        ("version https://git-lfs.github.com/spec/v1\n", "it is a Git LFS pointer"),
        (whole.replace("ByteLevel", "Other"), 'the pre_tokenizer "Other" is not supported'),
    ]:
        file.write_text(text)
        assert f"error: {file}: {message}" in dlc.check(program, status=1)
    file.write_text(whole)
    (tmp_path / "tokenizer_config.json").write_text("{")
    assert "tokenizer_config.json: it is not valid JSON" in dlc.check(program, status=1)
