"""The functions and layers that the library offers, read from its source."""

import re

from helpers import ROOT


def library_signatures():
    """`Name = _named("Name", _factory(arguments))` is the layer or the function with which that factory begins."""
    source = "\n".join(path.read_text() for path in (ROOT / "frontend/std").glob("*.dl"))
    source = re.sub(r",\n +", ", ", source)
    signatures = set(re.findall(r"^(?:fn|layer) ([A-Za-z]\w*\(.*?\)) \{", source, re.MULTILINE))
    for name, factory, arguments in re.findall(r'^(\w+) = _named\("\1", (\w+)\((.*)\)\)$', source, re.MULTILINE):
        names, signature = re.findall(rf"^fn {factory}\((.*)\) \{{\n  \w+ \w+(\(.*?\)) \{{", source, re.MULTILINE)[0]
        for parameter, value in zip(names.split(", "), arguments.split(", "), strict=False):
            signature = re.sub(rf"= {parameter}\b", f"= {value}", signature)
        signatures.add(name + signature)
    return signatures
