"""`import ... as` keeps files' names apart, and new library names leave a program's own alone."""

import numpy as np
import pytest
from helpers import read_safetensors, run, write_npz

NET = """
import "parts.dl"
const width = 2
flag gain = 1
size length <= 4
input x: f32[batch, length, 3]
block = Block(width)
output y = gain * sum(block(x), [1, 2])
loss = mean(y)
metric spread = std(y)
train { optimizer = sgd(100) }
"""
PARTS = """
layer Block(width) {
  fc = Linear(3, width, bias = false, init = ones)
  fn forward(x) { return dropout(fc(x), 1) }
}
"""
BOTH = """
const width = 7
layer Block() { }
import "net.dl" as teacher(width = width - 2, gain = 2)
import "net.dl" as student
input x: f32[batch, student.length, 3]
output difference = teacher.y - student.y
loss = teacher.loss + sum(student.block.fc.weight) * mean(teacher.y)
train {
  optimizer = sgd(1)
  freeze = teacher
}
"""


@pytest.fixture
def main(tmp_path):
    """Where the importing file goes."""
    (tmp_path / "net.dl").write_text(NET)
    (tmp_path / "parts.dl").write_text(PARTS)
    return tmp_path / "main.dl"


def test_one_file_twice(dlc, main, tmp_path):
    main.write_text(BOTH)
    model = dlc.compile(main, "-D", "student.width=4")
    data = ["--data", write_npz(tmp_path / "data.npz", x=np.ones((2, 1, 3), "f4"))]
    run(model, "fit", *data, "--steps", 1, "--out", tmp_path / "run")
    weights = read_safetensors(tmp_path / "run/last.safetensors")
    # Frozen, the teacher has no dropout, so its y is 2 * 5 * 3.
    assert {name: weight.tolist() for name, weight in weights.items() if "/" not in name} == {
        "teacher.block.fc.weight": [[1] * 3] * 5,
        "student.block.fc.weight": [[1 - 30] * 3] * 4,
    }
    given = ["--weights", tmp_path / "run/last.safetensors", "--set", "student.gain=0", "--set", "teacher.gain=3"]
    run(model, "predict", *data, *given, "--out", tmp_path / "out.npz")
    assert {name: y.tolist() for name, y in np.load(tmp_path / "out.npz").items()} == {"difference": [45, 45]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('import "net.dl" as a(widht = 3)', "net.dl has no `const` or `flag` named `widht`; did you mean `width`?"),
        ('import "net.dl" as a(3)', "sets constants by their names"),
        ('import "net.dl" like a', "this statement is written"),
        ('import "net.dl" as a\nimport "parts.dl" as a', "a file is already imported as `a`"),
        ('import "net.dl" as a\ninput x: f32[batch, 3]', "must be declared alike"),
        ('import "net.dl" as a\nsize length <= 5', "must be declared alike"),
        ('import "net.dl" as a\ny = block', "unknown name `block`"),
        ('import "main.dl" as a', "nested more than"),
        ('fn f() { import "parts.dl" as a }\nf()', "belongs at the top level"),
    ],
)
def test_refused(dlc, main, text, cause):
    main.write_text(text)
    assert cause in dlc.check(main, status=1)


def test_a_program_keeps_the_names_that_the_library_has_gained(dlc):
    program = """
const file = "a.txt"
const pooling = none
const total_steps = 3
as, view = 1, 2
fn repeat(n) { return [as] * n }
layer Sequential(n) { width = n }
input x: f32[batch, 2]
assert [file, pooling, repeat(view), Sequential(total_steps).width] == ["eye/norm.txt", "prod", [1, 1], 3]
output y = x.repeat(1, 2)
assert y.shape == [batch, 4]
assert [flip(x, none).shape, reshape(x, shape = [-1]).shape, zeros(size = []).shape] == [[batch, 2], [2 * batch], []]
"""
    assert dlc.check(program, "-D", "file=eye/norm.txt", "-D", "pooling=prod") == ""


def test_a_stack_copies_a_programs_own_layer_with_its_parts(dlc):
    program = """
layer Block(inner) {
  fn forward(x, mask, padding, is_causal) { return x + inner(x) }
}
input x: f32[batch, 3, 2]
first = Block(Sequential(Linear(2, 2, bias = false)))
encoder = TransformerEncoder(first, 2)
output y = encoder(x)
"""
    names = [line.split()[0] for line in dlc(dlc.source(program), "--summary").stdout.splitlines() if "Linear" in line]
    assert names == ["encoder.layers.0.inner.0", "encoder.layers.1.inner.0"]


def test_words_after_d_stay_strings_when_the_library_gains_their_names(dlc):
    words = ["category", "window", "tokenizer", "view", "total_steps", "Sequential", "scan"]
    constants = [f"column_{number}" for number in range(len(words))]
    program = "".join(f"const {name} = none\n" for name in constants)
    program += f"""columns = [{", ".join(constants)}]
input x: f32[batch, {len(words)}] = numbers(columns)
assert column_3 == "view"
assert false, [column + "." for column in columns]
"""
    options = [f"-D{name}={word}" for name, word in zip(constants, words)]
    assert "error: [" + ", ".join(f'"{word}."' for word in words) + "]" in dlc.check(program, *options, status=1)


def test_a_word_after_d_serves_as_the_function_that_it_names(dlc):
    program = """const act = none
const init = none
const Norm = none
const step_of = relu
const limit = none
input x: f32[batch, 3, 4]
assert act == mish and act != relu and limit == inf
encoder = TransformerEncoderLayer(4, 1, 8, activation = act, batch_first = true)
blocks = Sequential(Linear(4, 4, init = init), Norm(4), act, encoder)
output y = step_of(blocks(x))
"""
    options = ["-Dinit=zeros", "-DNorm=RMSNorm", "-Dstep_of=tanh", "-Dlimit=inf"]
    assert dlc.check(program, *options, "-Dact=mish") == ""
    named = 'const act = "tanh"\nassert act == "relu" and act != relu\ninput x: f32[batch]\noutput y = x'
    assert dlc.check(named, "-Dact=relu") == ""
    called = 'const act = none\ninput x: f32[batch]\noutput y = act(x)\noutput z = "relu"(x)'
    assert 'be called, not "gelo"' in dlc.check(called, "-Dact=gelo", status=1)
    assert 'be called, not "_root"' in dlc.check(called, "-Dact=_root", status=1)
    assert 'be called, not "relu"' in dlc.check(called, "-Dact=relu", status=1)  # only that word of -D can be
