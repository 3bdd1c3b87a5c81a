"""Measures what --quantize int8 adds to the perplexity of language models, on sentences from all over a file."""

from __future__ import annotations

import argparse
import csv
import json
import math
import tempfile
from pathlib import Path

import harness
from page import print_table

SENTENCES_A_TEXT = 20


def write_texts(table: Path, count: int, path: Path) -> None:
    with table.open(newline="", encoding="utf-8") as file:
        sentences = [row[0] for row in csv.reader(file)]
    starts = [number * len(sentences) // count for number in range(count)]
    texts = [" ".join(sentences[start : start + SENTENCES_A_TEXT]) for start in starts]
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))


def table_row(folder: Path, args: argparse.Namespace) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        program, exe, data = (Path(scratch, file) for file in ("model.dl", "model", "texts.jsonl"))
        write_texts(args.sentences, args.texts, data)
        harness.timed(args.dlc, "import", folder, "-o", program)

        def perplexity(*flags: str) -> float:
            harness.compile_model(args.dlc, program, {}, exe, flags=["--weights", str(folder), *flags])
            scores = harness.timed(exe, "eval", "--data", data, "--batch-size", 1, "--json")[1]
            return math.exp(json.loads(scores)["loss"])

        whole, quantized = perplexity(), perplexity("--quantize", "int8")
    return [folder.name, f"{whole:.3f}", f"{quantized:.3f}", f"{quantized / whole - 1:.2%}"]


def main() -> None:
    parser = harness.make_parser(__doc__, has_rounds=False)
    parser.add_argument("sentences", type=Path, help="a CSV file whose first column has sentences, as STS-B's has")
    parser.add_argument("folders", nargs="+", type=Path, help="Hugging Face folders")
    parser.add_argument("--texts", type=harness.positive, default=12, help=f"of {SENTENCES_A_TEXT} sentences each")
    args = parser.parse_args()
    headings = ["Model", "Perplexity as published", "With int8 weights", "Rise"]
    print_table(headings, (table_row(folder, args) for folder in args.folders))


if __name__ == "__main__":
    main()
