"""Holds dlc's ids and decoded text to those of `tokenizers` on many strings, or with --speed times both on one thread.

Half of the strings are lines of the text, and half are made to be awkward. It needs a build with the tests' tools.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path

import costs
import harness
from page import print_table
from workloads import HERE

sys.path.append(str(HERE.parent / "tests"))
os.environ["TOKENIZERS_PARALLELISM"] = "false"

from text import cases  # type: ignore[import-not-found]
from tokenizers import Tokenizer

LINES_A_TEXT = 20  # for --speed


def count_differences(tool: Path, path: Path, lines: list[str], count: int) -> int:
    """Reports the shortest few."""
    added = [token.content for token in Tokenizer.from_file(str(path)).get_added_tokens_decoder().values()]
    strings = lines[: count // 2]
    strings += cases.awkward_strings(count - len(strings), added)
    wrong = cases.differences(tool, path, strings)
    for given, ours, theirs in sorted(wrong, key=lambda case: len(case[0]))[:3]:
        print(f"{path}: {given!a} gives {ours!a}, not {theirs!a}", file=sys.stderr)
    return len(wrong)


def speed_row(tool: Path, path: Path, lines: list[str], rounds: int) -> list[str]:
    texts = ["\n".join(lines[start : start + LINES_A_TEXT]) for start in range(0, len(lines), LINES_A_TEXT)]
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    peer = costs.least_cpu_seconds(lambda: tokenizer.encode_batch_fast(texts, add_special_tokens=False), rounds)
    ours = min(cases.ask(tool, path, texts)[1] for _ in range(rounds))
    return [path.parent.name, type(tokenizer.model).__name__, f"{megabytes / ours:.1f}", f"{peer / ours:.1f}"]


def main() -> None:
    parser = harness.make_parser(__doc__)
    parser.add_argument("text", type=Path, help="real text, in lines")
    parser.add_argument("folders", nargs="+", type=Path, help="each with a tokenizer.json")
    parser.add_argument("--strings", type=harness.positive, default=100_000)
    parser.add_argument("--speed", action="store_true", help="time the text instead")
    args = parser.parse_args()
    tool, lines = Path(args.dlc).parent / "tests/tokenize", args.text.read_text().splitlines()
    paths = [folder / "tokenizer.json" for folder in args.folders]
    if args.speed:
        headings = ["Tokenizer", "Kind", "MB/s", "Times as fast as `tokenizers`"]
        print_table(headings, (speed_row(tool, path, lines, args.rounds) for path in paths))
        return
    differences = sum(count_differences(tool, path, lines, args.strings) for path in paths)
    compared = ", ".join(folder.name for folder in args.folders)
    print_table(["Tokenizers", "Strings for each", "Differences"], [[compared, f"{args.strings:,}", differences]])
    sys.exit(differences != 0)


if __name__ == "__main__":
    main()
