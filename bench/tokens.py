"""Holds dlc's tokens and text to those of `tokenizers` on many strings, and times both on one thread.

    bench/tokens.py --text CORPUS.txt TOKENIZER.json...

Half of the strings are lines of the corpus, and half are made to be awkward. It needs a build with the tests' tools.
"""

import argparse
import os
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "tests"))
os.environ["TOKENIZERS_PARALLELISM"] = "false"

from text import cases  # type: ignore[import-not-found]  # noqa: E402
from tokenizers import Tokenizer  # noqa: E402


def compare(tool: Path, path: Path, lines: list[str], count: int) -> bool:
    added = [token.content for token in Tokenizer.from_file(str(path)).get_added_tokens_decoder().values()]
    strings = lines[: count // 2]
    strings += cases.awkward_strings(count - len(strings), added)
    wrong = cases.differences(tool, path, strings)
    print(f"{path}: {len(wrong)} differences on {len(strings)} strings")
    for given, ours, theirs in sorted(wrong, key=lambda case: len(case[0]))[:3]:
        print(f"  {given!a}: {ours!a}, not {theirs!a}")
    return not wrong


def measure(tool: Path, path: Path, lines: list[str]) -> None:
    texts = ["\n".join(lines[start : start + 20]) for start in range(0, len(lines), 20)]
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    start = time.perf_counter()
    tokenizer.encode_batch_fast(texts, add_special_tokens=False)
    theirs, ours = time.perf_counter() - start, cases.ask(tool, path, texts)[1]
    print(f"{path}: {megabytes / ours:.1f} MB/s, {theirs / ours:.1f} times tokenizers' {megabytes / theirs:.1f}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tokenizers", nargs="+", type=Path)
    parser.add_argument("--text", type=Path, required=True, help="real text, in lines")
    parser.add_argument("--strings", type=int, default=100_000)
    parser.add_argument("--speed", action="store_true", help="time the corpus instead, in texts of 20 lines")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    arguments = parser.parse_args()
    tool, lines = arguments.build / "tests/tokenize", arguments.text.read_text().splitlines()
    if not arguments.speed:
        return sum(not compare(tool, path, lines, arguments.strings) for path in arguments.tokenizers)
    for path in arguments.tokenizers:
        measure(tool, path, lines)
    return 0


if __name__ == "__main__":
    sys.exit(main())
