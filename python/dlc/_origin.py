"""Where a model's weights came from. Training and export read those files again, since they say more than the values:
which labels a head had, and what the base of some adapters is."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dlc._options import spell_options

LOADING_OPTIONS = ("partial", "map_prefix", "words", "ema")


def _holds_only_adapters(checkpoint: Path) -> bool:
    try:
        with checkpoint.open("rb") as file:
            header = file.read(min(int.from_bytes(file.read(8), "little"), 16 << 20))
        return "dlc.base" in json.loads(header)["__metadata__"]
    except (OSError, ValueError, KeyError, TypeError):  # the library says what is wrong with it
        return False


def _stamp(path: Path) -> list[tuple[int, int, int]]:
    files = sorted(path.glob("*.safetensors")) if path.is_dir() else [path]
    statuses = [file.stat() for file in files if file.is_file()]
    return [(status.st_ino, status.st_size, status.st_mtime_ns) for status in statuses]


class _File:
    """One --weights FILE or NAME=FILE, with the options that qualify it."""

    def __init__(self, source: str, options: Mapping[str, Any]) -> None:
        named = None if os.path.exists(source) else re.match(r"[^/=]*=", source)
        table = named[0] if named else ""
        self.path = Path(source.removeprefix(table)).absolute()  # so that changing the current folder does no harm
        self.words = spell_options({"weights": f"{table}{self.path}"})
        if not table:
            self.words += spell_options({"map_prefix": options.get("map_prefix")})
        elif options.get("words") is not None:
            self.words += spell_options({"words": Path(options["words"]).absolute()})
        self.stamp = _stamp(self.path)
        self.holds_only_adapters = _holds_only_adapters(self.path)


@dataclass(frozen=True)
class Origin:
    files: Sequence[_File] = ()
    is_partial: bool = False
    is_averaged: bool = False
    folder: _File | None = None  # the Hugging Face folder that training began with

    @staticmethod
    def of(sources: Sequence[str], options: Mapping[str, Any]) -> "Origin":
        files = [_File(source, options) for source in sources]
        folder = next((file for file in files if file.path.is_dir()), None)
        return Origin(files, bool(options.get("partial")), bool(options.get("ema")), folder)

    def after_training(self, checkpoint: Path) -> "Origin":
        trained = _File(str(checkpoint), {})
        base = [file for file in self.files if trained.holds_only_adapters and not file.holds_only_adapters]
        return Origin([*base, trained], self.is_partial and bool(base), folder=self.folder)

    def words(self) -> list[str]:
        switches = spell_options({"partial": self.is_partial, "ema": self.is_averaged})
        return [word for file in self.files for word in file.words] + switches

    def export_words(self) -> list[str]:
        files = self.files if self.folder in (None, *self.files) else [self.folder, *self.files]
        return [word for file in files if file for word in file.words] + spell_options({"ema": self.is_averaged})

    def is_unchanged(self) -> bool:
        return all(_stamp(file.path) == file.stamp for file in self.files)

    def serves_training(self) -> bool:
        return not self.is_averaged and self.is_unchanged()
