"""The library's page and the editors' grammar keep up with the language."""

import json
import re

from helpers import ROOT
from signatures import library_signatures


def test_the_page_gives_exactly_the_librarys_signatures():
    page = (ROOT / "docs/reference/library.md").read_text()
    rows = [line.split(" | ")[0] for line in page.splitlines() if line[:3] == "| `"]
    documented = {
        name + arguments
        for row in rows
        for names, arguments in re.findall(r"`((?:\w+`, `)*\w+)(\(.*?)`", row)
        for name in names.split("`, `")
    }
    assert len(documented) > 100
    assert documented == library_signatures()


def scopes_of(line):
    """Each piece of the line that the grammar colours. As in TextMate, the earliest match wins, and then the first."""
    patterns = json.loads((ROOT / "editors/syntaxes/dl.tmLanguage.json").read_text())["patterns"]
    found, position = {}, 0
    while matches := [
        (match, rule) for rule in patterns if (match := re.compile(rule["match"]).search(line, position))
    ]:
        match, rule = min(matches, key=lambda pair: pair[0].start())
        for group, capture in rule.get("captures", {0: rule}).items():
            found[match[int(group)]] = capture["name"].removesuffix(".dl")
        position = match.end()
    return found


def test_the_grammar_knows_every_reserved_word():
    words = re.findall(r"^([a-z]+) +return [A-Z]+;", (ROOT / "frontend/syntax/scanner.l").read_text(), re.MULTILINE)
    assert len(words) == 16
    assert all(word in scopes_of(word) for word in words)


def test_the_grammar_tells_statement_words_from_names():
    assert scopes_of('output y = relu(x2, 1e-3, "#") # fn') == {
        "output": "storage.modifier",
        "y": "variable.other.definition",
        "=": "keyword.operator",
        "relu": "entity.name.function.call",
        "1e-3": "constant.numeric",
        '"#"': "string.quoted.double",
        "# fn": "comment.line.number-sign",
    }
    assert "output" not in scopes_of("output = layer")
    assert scopes_of("layer Block(n) { fn forward(x) {")["forward"] == "entity.name.function"
