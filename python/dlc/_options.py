"""From keywords to the options of a command line."""

import os
from collections.abc import Mapping
from typing import Any

from dlc._errors import Error

_LISTS = {"outputs", "id", "columns", "no_fast_path", "gpu_arch"}  # one word, rather than the option repeated


def _spell(value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        items = [_spell(item) for item in value]
        if any("," in item for item in items):
            raise Error(f"no item of an option's list can have a comma: {value!r}")
        return ",".join(items)
    if isinstance(value, int | float):
        return repr(int(value) if isinstance(value, bool) else value)
    raise TypeError(f"an option cannot have the value {value!r}")


def _spell_option(key: str, value: Any) -> list[str]:
    if key == "shuffle" and value is not None:
        key, value = "no_shuffle", not value
    name = "--" + ("set" if key == "flags" else key.replace("_", "-"))
    if value is None or isinstance(value, bool):
        return [name] if value else []
    if isinstance(value, Mapping):
        return [f"{name}={item}={_spell(setting)}" for item, setting in value.items()]
    items = value if isinstance(value, list | tuple) and key not in _LISTS else [value]
    return [f"{name}={_spell(item)}" for item in items]


def spell_options(options: Mapping[str, Any]) -> list[str]:
    """{"batch_size": 8, "resume": True, "decode": {"a": "b"}} gives --batch-size=8 --resume --decode=a=b."""
    words = [word for key, value in options.items() for word in _spell_option(key, value)]
    if any("\0" in word for word in words):
        raise Error("an option cannot have a NUL in it")
    return words
