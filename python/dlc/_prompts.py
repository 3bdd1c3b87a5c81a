"""What `Model.generate` may be given."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dlc._data import Table
from dlc._errors import Error
from dlc._library import Library

Messages: TypeAlias = Sequence[Mapping[str, Any]]


class Prompt(NamedTuple):
    options: dict[str, Any]
    table: Table | None
    is_text: bool  # its continuation is


def _one_row(columns: Mapping[str, Any], library: Library) -> Table:
    table = Table(columns, library.column_names)
    if table.struct.count and (rows := table.struct.columns[0].array.shape[0]) != 1:
        raise Error(f"generate takes one row, not {rows}; generate_all takes several")
    return table


def read_prompt(prompt: Any, library: Library) -> Prompt:
    if library.tokens is None:
        raise Error(f"{library.source} has no `generate` block")
    has_tokenizer = library.inputs[library.tokens].reader == "tokenizer"
    if isinstance(prompt, Mapping):
        return Prompt({}, _one_row(prompt, library), has_tokenizer)
    is_chat = isinstance(prompt, list | tuple) and bool(prompt) and all(isinstance(each, Mapping) for each in prompt)
    if (is_chat or isinstance(prompt, str)) and not has_tokenizer:
        raise Error(f"{library.source} has no tokenizer for {library.tokens}, so its prompt is a list of tokens")
    if is_chat:
        return Prompt({"messages": json.dumps([dict(message) for message in prompt])}, None, True)
    if isinstance(prompt, str):
        return Prompt({"prompt": prompt}, None, True)
    tokens = np.atleast_1d(prompt.tolist() if hasattr(prompt, "tolist") else prompt)
    if tokens.dtype.kind not in "iuf":
        raise TypeError("a prompt is a text, a list of messages or a list of tokens; generate_all takes several")
    return Prompt({}, _one_row({library.tokens: tokens[None] if tokens.ndim == 1 else tokens}, library), False)
