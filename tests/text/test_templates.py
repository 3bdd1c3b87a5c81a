"""The renderer of chat templates gives what Jinja gives, or else an error."""

import json
import random

import pytest

from text import cases
from text.cases import SMALL
from text.templates import FORMATS, conversation, render

VARIABLES = {
    "messages": conversation(" Hi ", '\n\u00e9"\x01 ', "Why?", system="No."),
    "bos_token": "<s>",
    "eos_token": "</s>",
    "tools": None,
    "n": 3,
    "d": {"a": [1, 2.5, None, True, {}], "b": "x\ty"},
}
OPERANDS = ["n", "0", "2", "-1", "true", "none", "missing", "'a'", "' Ab, é '", "''", "[]", "[1, 'a']", "d", "d.a"]
OPERANDS += ["d['b']", "messages", "messages[-1]", "{'a': n}", "range(n)|list", "'aB'"]
OPERATORS = ["+", "-", "*", "//", "%", "~", "==", "!=", "<", ">=", "in", "not in", "and", "or", "if n else", "if"]
SUFFIXES = [
    "|trim",
    "|length",
    "|list",
    "|first",
    "|last",
    "|string",
    "|tojson",
    "|tojson(indent=2)",
    "|join('-')",
    "|default(1)",
    "|upper",
    "|title",
    "|capitalize",
    "|items|list",
    "|select|list",
    "|reject('none')|first",
    "|selectattr('role','eq','user')|list",
    "|replace('a','bb')",
    ".strip()",
    ".lstrip('A\\x20')",
    ".rstrip()",
    ".split(',')",
    ".startswith('a')",
    ".endswith('')",
    ".get('a')",
    ".role",
    ".a",
    "[0]",
    "[-1]",
    "[1:]",
    "[::-1]",
    "[:-1]",
    "['content']",
]
SUFFIXES += [f" is {test}" for test in ["defined", "not none", "string", "mapping", "iterable", "sequence", "odd"]]
SUFFIXES += [" is number", " is true", " is eq 2"]


@pytest.fixture
def ask(build, tmp_path):
    (tmp_path / "tokenizer.json").write_text(json.dumps(SMALL))
    return lambda requests: cases.ask(build / "tests/tokenize", tmp_path / "tokenizer.json", requests)[0]


def test_the_formats_equal_jinjas(ask):
    requests = [
        VARIABLES | {"template": template, "messages": VARIABLES["messages"][start:end], "add_generation_prompt": adds}
        for template in FORMATS.values()
        for start, end, adds in [(0, 4, True), (1, 3, False), (1, 2, True), (0, 3, False)]
    ]
    assert ask(requests) == [render(**request) for request in requests]


def expression(generator, depth):
    choice = generator.random() if depth else 1
    if choice < 0.3:
        return f"{expression(generator, depth - 1)} {generator.choice(OPERATORS)} {expression(generator, depth - 1)}"
    if choice < 0.8:
        inner = generator.choice(["({})", "({})", "{}", "not {}"]).format(expression(generator, depth - 1))
        return inner + generator.choice(SUFFIXES)
    return generator.choice(OPERANDS)


def statements(generator, depth):
    def tag(content, marks="%%"):
        opening, closing = generator.choice(["", "", "-", "+"]), generator.choice(["", "", "-"])
        space = generator.choice(["", " ", "\n", "\n  ", "x \t", " \r\n\n"])
        return f"{space}{{{marks[0]}{opening} {content} {closing}{marks[1]}}}"

    choice = generator.randrange(7 if depth else 4)
    if choice < 4:
        printed = generator.choice(["n", "loop.index if loop is defined", "space.v"])
        return [tag(printed, "{}"), tag("set n = n + 1"), tag("c", "##"), tag("set space.v = space.v + n")][choice]
    first, second = statements(generator, depth - 1), statements(generator, depth - 1)
    if choice == 4:
        return tag("if n % 2") + first + tag(generator.choice(["else", "elif n > 3"])) + second + tag("endif")
    leave = tag("if i == 1") + tag(generator.choice(["break", "continue"])) + tag("endif")
    return (
        tag("for i in range(4) if i != 2") + first + leave + second + tag("endfor") if choice == 5 else first + second
    )


def test_random_templates_are_never_rendered_wrongly(ask):
    generator = random.Random(0)
    expressions = ["{{ " + expression(generator, 3) + " }}" for _ in range(1500)]
    start, end = "{% set space = namespace(v=0) %}", "\n{{ n }}\n"
    programs = [start + statements(generator, 3) + end for _ in range(300)]
    answers = ask([VARIABLES | {"template": template} for template in expressions + programs])
    rendered = [pair for pair in zip(expressions + programs, answers) if isinstance(pair[1], str)]
    assert len(rendered) > 700
    assert {template for template, _ in rendered} >= set(programs)
    for template, answer in rendered:
        assert answer == render(template, **VARIABLES), template


def test_what_cannot_be_rendered_is_named(ask):
    expected = {
        "a\n{% macro f() %}{% endmacro %}": 'line 2: this statement is not supported at "macro f()',
        "{% if n %}": "line 1: this is not supported at the end",
        "{{ n | round }}": "the filter `round` is not supported",
        "{% if [] | select %}{% endif %}": "without `list` after it, the filter `select` is not supported",
        "{{ raise_exception('No ' ~ n) }}": "it refuses these messages: No 3",
        "{{ d }}": "printing an object is not supported",
        "{% for i in range(99999999) %}{% endfor %}": "it takes too much work",
        "{{ " + "(" * 5000: "it is nested too deeply",
        "{{ 1" + " + 1" * 5000 + " }}": "it is nested too deeply",
    }
    for answer, message in zip(ask([VARIABLES | {"template": text} for text in expected]), expected.values()):
        assert message in answer["error"]
