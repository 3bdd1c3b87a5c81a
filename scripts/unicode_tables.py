"""Writes the tables of characters that make dlc's tokens those of the `tokenizers` package.

That package's parts follow several versions of Unicode, and none of them follows the one in PCRE2 or utf8proc. So this
asks it about every character. Run it from the root, with `tokenizers` and `unicodedata2` installed, on Python 3.11,
whose Unicode 14 is PCRE2 10.42's.
"""

import unicodedata
from collections.abc import Callable
from itertools import groupby
from pathlib import Path

import tokenizers
import unicodedata2
from tokenizers import Regex, normalizers, pre_tokenizers

ASSIGNED = [chr(code) for code in range(0x110000) if unicodedata2.category(chr(code)) not in ("Cn", "Cs")]
HEADING = f"// Written by scripts/unicode_tables.py, from tokenizers {tokenizers.__version__}.\n"


def splits(splitter: pre_tokenizers.PreTokenizer, pieces: int) -> Callable[[str], bool]:
    return lambda character: len(splitter.pre_tokenize_str(f"a{character}a")) == pieces


def drops(normalizer: normalizers.Normalizer) -> Callable[[str], bool]:
    return lambda character: not normalizer.normalize_str(character)


def bert(clean_text: bool = False, strip_accents: bool = False) -> normalizers.Normalizer:
    return normalizers.BertNormalizer(clean_text, False, strip_accents, False)


def unknown_to_normal_forms() -> set[str]:
    decompose = normalizers.NFKD().normalize_str
    unknown = set()
    for character in ASSIGNED:
        wanted = unicodedata2.normalize("NFKD", character)
        probe = f"\u0345{character}\u0334"  # the marks that are sorted last and first
        if decompose(character) != wanted:
            unknown.add(character)
            unknown |= {part for part in unicodedata2.normalize("NFD", character) if part > "\uffff"}
        elif unicodedata2.combining(character) and decompose(probe) != unicodedata2.normalize("NFKD", probe):
            unknown.add(character)
    return unknown


def property_runs() -> list[str]:
    tests = [  # in the order of CharacterProperty's bits
        splits(pre_tokenizers.Punctuation(), 3),
        splits(pre_tokenizers.Digits(), 3),
        splits(pre_tokenizers.Whitespace(), 1),
        drops(bert(clean_text=True)),
        drops(bert(strip_accents=True)),
        drops(normalizers.StripAccents()),
        unknown_to_normal_forms().__contains__,
    ]
    bits = {ord(character): sum(test(character) << bit for bit, test in enumerate(tests)) for character in ASSIGNED}
    runs = groupby(range(0x110000), lambda code: bits.get(code, 0))
    return [f"0x{next(codes) << 8 | value:X}," for value, codes in runs]


def new_lower_cases() -> list[str]:
    lower = normalizers.Lowercase().normalize_str
    return [f"{{0x{ord(c):X}, 0x{ord(lower(c)):X}}}," for c in ASSIGNED if lower(c) != c.lower()]


def new_categories() -> list[str]:
    new = {ord(c): unicodedata2.category(c) for c in ASSIGNED if unicodedata.category(c) == "Cn"}
    remove_unassigned = normalizers.Replace(Regex(r"\p{Cn}"), "").normalize_str
    known = [(code, category) for code, category in new.items() if remove_unassigned(chr(code))]
    runs = [list(run) for _, run in groupby(enumerate(known), lambda item: (item[1][0] - item[0], item[1][1]))]
    return [f'{{0x{run[0][1][0]:X}, 0x{run[-1][1][0]:X}, "{run[0][1][1]}"}},' for run in runs]


def write(path: str, meaning: str, items: list[str]) -> None:
    lines = [""]
    for item in items:
        if len(lines[-1]) + len(item) >= 120:
            lines.append("")
        lines[-1] = f"{lines[-1]} {item}".lstrip()
    Path(path).write_text(f"// {meaning}\n{HEADING}" + "\n".join(lines) + "\n")


if __name__ == "__main__":
    write("runtime/text/properties.def", "Runs of characters: 256 * the first + their properties.", property_runs())
    write("runtime/text/lower_cases.def", "The capitals since Unicode 14, and their lower case.", new_lower_cases())
    write("frontend/tokenizer/categories.def", "Characters since Unicode 14: first, last, category.", new_categories())
