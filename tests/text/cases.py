"""Tokenizers of each family and awkward strings, for the tests and for bench/tokens.py."""

import json
import math
import random
import struct
from collections.abc import Iterator
from pydoc_data.topics import topics

from helpers import run
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

SMALL = {
    "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]},
    "added_tokens": [{"id": 3, "content": "<s>", "special": True}],
}
WORDS = (
    "I'm|DON'T|we'Ll|it\u2019s|'\u017f|naïve|nai\u0308ve|İSTANBUL|ΟΔΟΣ|Straße|ﬁn|Ａｂ|½|①|x²|٣٤|2024|3.14|1111111|......|"  # noqa: RUF001
    "你好|世界|ｶﾞ|こんにちは|한국어|\u1112\u1161\u11ab|สวัสดี|नमस्ते|مرحبا|Привет|👩\u200d👩\u200d👧|🇵🇪|👍🏽|❤\ufe0f|a_b|$5|##ing|▁|▁▁a|"
    "<0x41>|<unk>|<s>|</s>|[MASK]|<mask>|<|>|http://a.b/c?d=e|a\u0301\u0323|\U00011f02\U0001e4ec|\ua7cb|" + "z" * 101
).split("|")
GAPS = [
    *"   \t\n\r\0\x0b\x1c\x7f\x85\xa0\xad\u180e\u200b\u2028\u3000\ufeff\ufffd",
    "",
    "",
    "  ",
    "\r\n",
    "\n\n ",
    "    ",
]
LLAMA3_PATTERN = "|".join(
    [
        "(?i:'s|'t|'re|'ve|'m|'ll|'d)",
        r"[^\r\n\p{L}\p{N}]?\p{L}+",
        r"\p{N}{1,3}",
        r" ?[^\s\p{L}\p{N}]+[\r\n]*",
        r"\s*[\r\n]+",
        r"\s+(?!\S)",
        r"\s+",
    ]
)


def prose() -> list[str]:
    """Some of Python's manual, which comes with it."""
    return topics["formatstrings"].splitlines()


def awkward_strings(count: int, extra: list[str], seed: int = 0) -> Iterator[str]:
    """Mixes words of many scripts, every kind of space, the `extra` pieces, and characters from all of Unicode."""
    generator = random.Random(seed)
    words = " ".join(prose()).split()

    def character() -> str:
        code = generator.randrange(generator.choice([0x80, 0x800, 0x3400, 0x10000, 0x20000, 0x110000]))
        return "?" if 0xD800 <= code < 0xE000 else chr(code)

    def piece() -> str:
        source = generator.choice([WORDS, WORDS, GAPS, GAPS, GAPS, words, words, extra or GAPS, None, None])
        return generator.choice(source) if source else character()

    for _ in range(count):
        yield "".join(piece() for _ in range(generator.randrange(14)))


def charsmap(rules: dict[str, str]) -> bytes:
    """SentencePiece's table for some rules. Each node's children get a block of 256 units to themselves."""
    units, texts = [0] * 256, bytearray()

    def place(unit: int, entries: dict[bytes, str]) -> None:
        block = len(units)
        units.extend([0] * 256)
        units[unit] |= (unit ^ block) << 10
        if b"" in entries:
            units[unit] |= 0x100
            units[block] = 1 << 31 | len(texts)
            texts.extend(entries[b""].encode() + b"\0")
        for byte in sorted({key[0] for key in entries if key}):
            units[block + byte] = byte
            place(block + byte, {key[1:]: text for key, text in entries.items() if key[:1] == bytes([byte])})

    place(0, {key.encode(): text for key, text in rules.items()})
    return struct.pack(f"<I{len(units)}I", 4 * len(units), *units) + texts


def corpus() -> list[str]:
    return prose() + WORDS[::2] * 3


def with_affixes(specials: list[str], forms: list[str], normalizer=None) -> list[str]:
    """The special tokens, and then each character in each form. A trainer would number those in no fixed order, and it
    breaks ties by their numbers. `keeping_added` undoes their being special."""
    text = normalizer.normalize_str(" ".join(corpus())) if normalizer else " ".join(corpus())
    return specials + [form.format(character) for form in forms for character in sorted(set("".join(text.split())))]


def keeping_added(tokenizer: Tokenizer, count: int) -> Tokenizer:
    """Later added tokens become ordinary ones."""
    return edited(tokenizer, added_tokens=json.loads(tokenizer.to_str())["added_tokens"][:count])


def trained(model, trainer, normalizer=None, splitter=None, decoder=None, processor=None) -> Tokenizer:
    tokenizer = Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    tokenizer.train_from_iterator(corpus(), trainer)
    tokenizer.decoder, tokenizer.post_processor = decoder, processor
    return tokenizer


def edited(tokenizer: Tokenizer, **members) -> Tokenizer:
    """With members of its file replaced. Those of `model` are added to the model's."""
    description = json.loads(tokenizer.to_str())
    return Tokenizer.from_str(
        json.dumps(description | members | {"model": description["model"] | members.get("model", {})})
    )


def byte_level(specials=("<|endoftext|>", "<|im_start|>", "<|im_end|>"), **settings) -> Tokenizer:
    trainer = trainers.BpeTrainer(
        vocab_size=700, initial_alphabet=pre.ByteLevel.alphabet(), special_tokens=list(specials), show_progress=False
    )
    settings = {"splitter": pre.ByteLevel(add_prefix_space=False), "decoder": decoders.ByteLevel()} | settings
    return trained(models.BPE(), trainer, **settings)


def llama2() -> Tokenizer:
    specials = ["<unk>", "<s>", "</s>"]
    trainer = trainers.BpeTrainer(
        vocab_size=900, special_tokens=specials + [f"<0x{byte:02X}>" for byte in range(256)], show_progress=False
    )
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    processor = processors.TemplateProcessing("<s> $A", "<s> $A <s>:1 $B:1", [("<s>", 1)])
    model = models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    tokenizer = trained(model, trainer, None, pre.Metaspace(), decoders.Sequence(steps), processor)
    tokenizer = edited(keeping_added(tokenizer, 3), pre_tokenizer=None)
    tokenizer.normalizer = norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")])
    return tokenizer


def t5() -> Tokenizer:
    rules = {
        "\t": " ",
        "\n": " ",
        "\x7f": "",
        "ﬁ": "fi",
        "\uff21": "A",
        "i\u0308": "ï",
        "½": "1/2",
        "ｶ": "カ",
        "\u200b": " ",
    }
    normalizer = norm.Sequence([norm.Precompiled(charsmap(rules)), norm.Replace(Regex(" {2,}"), " ")])
    # Unigram's own trainer gives another result each time. So the pieces are BPE's, scored by how often they occur.
    pieces = trained(
        models.BPE(), trainers.BpeTrainer(vocab_size=500, show_progress=False), normalizer, pre.Metaspace()
    )
    text, specials = " ".join(corpus()).replace(" ", "▁"), ["<pad>", "</s>", "<unk>"]
    scores = {piece: math.log((1 + text.count(piece)) / len(text)) for piece in sorted(pieces.get_vocab())}
    tokenizer = Tokenizer(models.Unigram(list((dict.fromkeys(specials, 0.0) | scores).items()), unk_id=2))
    tokenizer.add_special_tokens(specials)
    tokenizer.normalizer, tokenizer.pre_tokenizer, tokenizer.decoder = normalizer, pre.Metaspace(), decoders.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", "$A </s> $B </s>", [("</s>", 1)])
    return tokenizer


def bert() -> Tokenizer:
    specials = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]"]
    first_tokens = with_affixes(specials, ["##{}"], norm.BertNormalizer())
    trainer = trainers.WordPieceTrainer(vocab_size=700, special_tokens=first_tokens, show_progress=False)
    processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    model = models.WordPiece(unk_token="[UNK]")
    tokenizer = trained(model, trainer, norm.BertNormalizer(), pre.BertPreTokenizer(), decoders.WordPiece(), processor)
    return keeping_added(tokenizer, len(specials))


def with_added_tokens(tokenizer: Tokenizer) -> Tokenizer:
    tokenizer.add_tokens(
        [
            AddedToken("Straße"),
            AddedToken("the", single_word=True),
            AddedToken("<mask>", lstrip=True, special=True),
            AddedToken("<|", rstrip=True, normalized=False),
            AddedToken("<|>", lstrip=True, rstrip=True, normalized=False),
            AddedToken("世界 ", normalized=False),
        ]
    )
    return tokenizer


def variant(base: Tokenizer, normalizer=None, splitter=None, **members) -> Tokenizer:
    tokenizer = edited(base, **members)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    return tokenizer


def families() -> Iterator[tuple[str, Tokenizer]]:
    """The published designs, and then each other component and setting that dlc supports."""
    gpt2, llama, unigram, wordpiece = byte_level(), llama2(), t5(), bert()
    raw_bytes = pre.ByteLevel(add_prefix_space=False, use_regex=False)

    def cut_by(*splitters) -> Tokenizer:
        return variant(gpt2, None, pre.Sequence([*splitters, pre.ByteLevel(add_prefix_space=True, use_regex=False)]))

    yield from {"gpt2": gpt2, "llama2": llama, "t5": unigram, "bert": wordpiece}.items()
    llama3 = pre.Sequence([pre.Split(Regex(LLAMA3_PATTERN), "isolated"), raw_bytes])
    yield "llama3", variant(gpt2, None, llama3, model={"ignore_merges": True})
    yield "qwen2", variant(gpt2, norm.NFC(), llama3)
    yield "smollm2", variant(gpt2, None, pre.Sequence([pre.Digits(True), pre.ByteLevel()]))
    yield "mistral", variant(llama, None, pre.Metaspace(prepend_scheme="first", split=False))
    for name, base in {"gpt2": gpt2, "llama2": llama, "t5": unigram, "bert": wordpiece}.items():
        yield f"{name} with added tokens", with_added_tokens(edited(base))
    yield "fused unknowns", edited(llama, model={"byte_fallback": False})
    yield "single unknowns", edited(llama, model={"byte_fallback": False, "fuse_unk": False}, decoder=None)
    scores = json.loads(unigram.to_str())["model"]["vocab"] + [[f"<0x{byte:02X}>", 0] for byte in range(256)]
    yield "unigram with bytes", edited(unigram, model={"byte_fallback": True, "vocab": scores})
    affixes = {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"}
    first_tokens = with_affixes([], ["##{}", "{}</w>", "##{}</w>"])
    trainer = trainers.BpeTrainer(vocab_size=1100, special_tokens=first_tokens, show_progress=False, **affixes)
    yield "affixes", keeping_added(trained(models.BPE(**affixes), trainer, None, pre.Whitespace()), 0)
    first = pre.Sequence([pre.Metaspace(prepend_scheme="first"), raw_bytes])
    for normalizer in [
        norm.NFD(),
        norm.NFKC(),
        norm.Sequence([norm.NFKD(), norm.StripAccents(), norm.Lowercase()]),
        norm.BertNormalizer(),
        norm.Strip(),
        norm.Nmt(),
        norm.Replace(Regex(r"\s+"), "-"),
        unigram.normalizer,
    ]:
        yield str(normalizer)[:50], variant(gpt2, normalizer, first)
    for behavior in ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]:
        yield behavior, cut_by(pre.Punctuation(behavior), pre.Split(Regex(r"\p{Lu}|\d*"), behavior))
        yield f"{behavior}, inverted", cut_by(pre.Split(" ", behavior, invert=True))
    yield "words and numbers", cut_by(pre.Whitespace(), pre.Digits(), pre.CharDelimiterSplit("e"))
    yield (
        "classes",
        cut_by(pre.Split(Regex(r"\p{Han}+|^\W|[^(\s|[.,\u4e16])]\p{M}+|\P{L}$|\w{2}|[\w-]{3}"), "isolated")),
    )


def tiny_descriptions() -> Iterator[bytes]:
    """Small files with most components, as seeds for fuzzing."""
    tokens = ["<unk>", "<s>", "a", "b", "ab", "▁", "▁a", "##b", "<0x41>", "<0xC3>", "Ġ"]
    ids = {token: number for number, token in enumerate(tokens)}
    bpe = Tokenizer(models.BPE(ids, [("a", "b"), ("▁", "a")], unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    bpe.normalizer = norm.Sequence([norm.NFKC(), norm.Strip(), norm.Prepend("▁"), norm.Replace(" ", "▁")])
    bpe.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)])
    bpe.post_processor = processors.TemplateProcessing("<s> $A", "$A <s>:1 $B:1", [("<s>", 1)])
    unigram = Tokenizer(models.Unigram([(token, -1.5 * number) for token, number in ids.items()], 0, True))
    unigram.normalizer, unigram.decoder = norm.Precompiled(charsmap({"A": "é"})), decoders.Metaspace()
    wordpiece = Tokenizer(models.WordPiece(ids, unk_token="<unk>"))
    wordpiece.normalizer, wordpiece.decoder = norm.BertNormalizer(), decoders.WordPiece()
    splitters = [pre.Split(Regex(LLAMA3_PATTERN), "contiguous"), pre.Digits(), pre.Whitespace(), pre.ByteLevel()]
    for tokenizer in [
        bpe,
        variant(
            bpe,
            None,
            pre.Sequence(splitters),
            decoder={"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True},
        ),
        variant(unigram, unigram.normalizer, pre.Metaspace(prepend_scheme="first")),
        variant(wordpiece, wordpiece.normalizer, pre.BertPreTokenizer()),
    ]:
        tokenizer.add_tokens(
            [AddedToken("<s>", lstrip=True, special=True), AddedToken("12", rstrip=True, single_word=True)]
        )
        yield tokenizer.to_str().encode()


def ask(tool, tokenizer_path, requests: list) -> tuple[list, float]:
    """The answers of tests/tools/tokenize.c, and the seconds in which it encoded."""
    done = run(tool, tokenizer_path, input="".join(json.dumps(request) + "\n" for request in requests))
    return [json.loads(line) for line in done.stdout.splitlines()], float(done.stderr)


def differences(tool, path, strings: list[str]) -> list[tuple]:
    """Where dlc and `tokenizers` disagree: on the strings' tokens, and on the text of those and of random tokens."""
    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    ids = [encoding.ids for encoding in tokenizer.encode_batch_fast(strings, add_special_tokens=False)]
    generator = random.Random(0)
    limits = [300, tokenizer.get_vocab_size() + 5] * (len(strings) // 10)
    lists = ids + [[generator.randrange(limit) for _ in range(6)] for limit in limits]
    answers, _ = ask(tool, path, strings + lists)
    expected = ids + tokenizer.decode_batch(lists)
    return [case for case in zip(strings + lists, answers, expected, strict=True) if case[1] != case[2]]
