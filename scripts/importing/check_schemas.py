#!/usr/bin/env python3
"""Holds the rules of import/pt2/aten.dl to the schemas of the installed PyTorch.

A .pt2 file leaves out each argument that has its default, so a rule with another default would compute something else.
This lists those, which is a failure, and the overloads that a rule would refuse for want of a parameter.
"""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import Any

import torch

ROOT = Path(__file__).resolve().parents[2]
PASSED_OVER = "self device layout pin_memory memory_format non_blocking cudnn_enable cudnn_enabled implicit sparse"
PASSED_OVER += " sparse_grad generator dtype"
REQUIRED = object()


def read_functions() -> dict[str, dict[str, Any]]:
    """The parameters of each function and of each plain alias, with their defaults."""
    paths = [*ROOT.glob("frontend/std/*.dl"), *ROOT.glob("import/graph/*.dl"), ROOT / "import/pt2/aten.dl"]
    text = "\n".join(path.read_text() for path in paths)
    functions = {}
    for name, listed in re.findall(r"^fn (\w+)\(([^{]*?)\) \{", text, re.MULTILINE):
        pairs = [[part.strip() for part in item.split("=")] for item in listed.split(",")]
        functions[name] = {pair[0]: pair[1] if pair[1:] else REQUIRED for pair in pairs}
    for names, values in re.findall(r"^(aten_[\w, ]+) = ([\w, ]+)$", text, re.MULTILINE):
        functions |= {
            name: functions[value] for name, value in zip(names.split(", "), values.split(", ")) if value in functions
        }
    return functions


def agree(ours: Any, theirs: Any) -> bool:
    if ours is REQUIRED:
        return False
    value = eval(ours, {"none": None, "true": True, "false": False})
    theirs = 0 if theirs == "valid" or (theirs is None and value == 0) else theirs  # padding, and nan_to_num's `nan`
    return bool(value == theirs or (isinstance(theirs, list) and theirs == [value] * len(theirs)))


def main() -> int:
    functions, failures = read_functions(), 0
    for schema in torch._C._jit_get_all_schemas():
        name = re.sub(r"(?<!_)_$", "", schema.name.replace("::", "_"))
        rule = functions.get(f"{name}_{schema.overload_name or 'default'}", functions.get(name))
        takes_tensors = any("Tensor" in str(each.type) for each in [*schema.arguments, *schema.returns])
        if (
            not name.startswith("aten_")
            or rule is None
            or not takes_tensors
            or any(each.is_out for each in schema.arguments)
        ):
            continue
        arguments = [each for each in schema.arguments if each.name not in PASSED_OVER.split()]
        if lacking := [each.name for each in arguments if each.name not in rule]:
            print(f"{schema.name}.{schema.overload_name}: no rule for {', '.join(lacking)}")
        for each in arguments:
            if each.name in rule and each.has_default_value() and not agree(rule[each.name], each.default_value):
                failures += 1
                print(f"{schema.name}.{schema.overload_name}: WRONG: `{each.name}` is {each.default_value} by default")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
