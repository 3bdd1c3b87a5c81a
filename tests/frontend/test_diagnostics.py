"""Programs that must be refused, each with its place and its cause."""

import re

import pytest

PRELUDE = "input x: f32[batch, 4]\ninput k: i32[batch]\noutput kept = x\n"
TRAINED = "fc = Linear(4, 2)\nloss = mean(fc(x))\n"

# The error is where the ▸ is.
REFUSED = [
    # Spelling and grammar
    ("y = x * ▸* 2", "unexpected `*`; expected an expression"),
    ("y = 1 < 2 ▸< 3", "comparisons do not chain"),
    ("y = (1▸, 2)", "there are no tuples"),
    ("y = relu▸(x\n", "this bracket is never closed"),
    ("if true {\ny = 1\n▸", "expected `}`"),
    ("if true { y = 1 }\n▸else { y = 2 }", "on the line of the `}`"),
    ("x.T ▸= 1", "only a name or its subscript can be assigned"),
    ("▸x.T[0] = 1", "a name must stand before the brackets"),
    ("fn f(*a, *▸b) { return a }", "only one parameter may have a `*`"),
    ("▸while true { }", "it is reserved"),
    ('y = ▸"open', "this string does not end"),
    ("y = ▸'a'", "double quotes"),
    ("y = ▸012", "`012` is not a number"),
    ("y = ▸9223372036854775808", "does not fit in 64 bits"),
    ("y = x ▸\u2212 1", "unexpected byte 0xE2"),
    ("▸def f(a) { return a }", "`def` does not start a statement"),
    ("▸param w: f32[4]", "param name: f32[...] = value"),
    ("fn f(a, ▸a) { return a }", "`a` appears twice"),
    ("y = sum(dim = 1, ▸x)", "cannot follow"),
    # Names and calls
    ("y = ▸rleu(x)", "unknown name `rleu`; did you mean `relu`?"),
    ("y = ▸True", "did you mean `true`?"),
    ("y = ▸_take(x, 0, k)", "unknown name `_take`"),
    ("y = x.▸clip(0, 1)", "write `clamp()`"),
    ("y = x.▸size(0)", "sizes are in the list `x.shape`"),
    ("y = x.▸relu_()", "nothing changes in place, so bind the result of `relu()`"),
    ("fc = ▸nn.Linear(4, 1)", "the library's names need no prefix"),
    ("blocks = ▸ModuleList([])", "write a plain list"),
    ("net = Sequential(Tanh(), ReLU)\ny = ▸net(x)", "was given the layer `ReLU`; add `()`"),
    ("param ▸w: f32[] = total_steps", "nor on `total_steps`"),
    ("y = x.▸float()", "f32() converts a tensor"),
    ("s = x[:, none]\nm = MultiheadAttention(4, 2)\ny = ▸m(s, s, s)", "without `batch_first = true`"),
    ("fc = Linear(4, 1)\ny = fc.▸wieght", "`Linear` has no member `wieght`; did you mean `weight`?"),
    ("fc = Linear(4, 1, ▸bais = false)", "has no argument `bais`; did you mean `bias`?"),
    ("fc = ▸Linear(4)", "needs a value for `out_features`"),
    ("y = relu(x, ▸1)", "too many arguments for relu(input)"),
    ("y = ▸sum(x, 1, dim = 1)", "is given `dim` twice"),
    ("y = ▸x(1)", "`x` must be a function"),
    ("x.▸relu()", "this value is not used"),
    ("▸a, b = [1, 2, 3]", "2 names need a list of 2 items"),
    ("▸return x", "belongs in a function"),
    ('▸assert 1 > 2, "needs ", 3, " of ", x', "needs 3 of f32[batch, 4]"),
    ('import ▸"nowhere.dl"', "nowhere.dl: No such file"),
    ('import ▸"."', "not an ordinary file"),
    # Compile time and run time
    ("if sum(x) ▸> 0 { y = x }", "a condition must be known at compile time"),
    ("if ▸1 { y = x }", "must be true or false, not 1"),
    ("y = ▸range(batch)", "must be an integer at compile time, not batch"),
    ("y = ▸int(step)", "at compile time, not i32[]"),
    ("y = 1 ▸// 0", "division by zero"),
    ("y = 2 ▸** 63", "does not fit in 64 bits"),
    ("y = k ▸< 2 ** 31", "does not fit in i32"),
    # Shapes and types
    ("y = x ▸+ zeros([8, 4])", "f32[batch, 4] and f32[8, 4] do not broadcast"),
    ("y = x ▸@ x", "the inner sizes differ in f32[batch, 4] @ f32[batch, 4]"),
    ("y = x.▸reshape([batch, 3, -1])", "4*batch elements"),
    ("y = ▸zeros([batch // 2])", "or a size such as"),
    ("y = ▸zeros([0])", "at least 1"),
    ("y = x▸[:, 4]", "index 4 is out of range for axis 1 of f32[batch, 4]"),
    ("y = x▸[:, 2:2]", "cannot be empty"),
    ("y = x▸[1:]", "only at multiples of `batch`"),
    ("y = x▸[::2]", "only at multiples of `batch`"),
    ("y = x▸[1]", "a batch may have one row"),
    ("y = x▸[:, ::-1]", "flip()"),
    ("y = x▸[k > 0]", "a bool tensor cannot index"),
    ("y = x▸[x]", "must be an i32 tensor"),
    ("y = x▸[k, [0, 1]]", "i32[batch] and i32[2] do not broadcast"),
    ("▸x[:, :2] = x", "f32[batch, 4] does not broadcast to the [batch, 2] that the subscripts select"),
    ("▸x[x > 0] = x[0]", "how many elements a mask chooses is unknown"),
    ("▸x[x[0] > 0] = 1", "the mask, bool[4], must have the shape [batch]"),
    ("▸x[k > 0, k] = 1", "the only tensor among the subscripts"),
    ("y = k ▸& k", "takes bool tensors"),
    ("y = ▸cat([x, zeros([1, 4])])", "cannot be joined along axis 0"),
    ("y = ▸sum(x, 2)", "sum: axis 2 is out of range for f32[batch, 4]"),
    ("y = ▸tensor([[1, 2], [3]])", "ragged"),
    ('y = ▸einsum("bi,ij", [x, ones([3, 2])])', "axis 0 of f32[3, 2] does not match the size 4"),
    ('y = ▸gelu(x, approximate = "fast")', '`approximate` must be "none" or "tanh", not "fast"'),
    ("y = ▸mse_loss(x[:, :1], f32(k))", "f32[batch, 1] and f32[batch]"),
    ("y = ▸cross_entropy(x, k[:, none])", "the target must have the shape [batch]"),
    ("y = ▸conv2d(x[:, none, none], ones([1, 1, 2, 2]))", "the kernel, [2, 2], does not fit"),
    # Declarations
    ("input ▸z: f32[4, batch]", "must be `batch` and then sizes"),
    ("input z: ▸f64[batch]", "`f64` is not a type; there are bool, u8, i32 and f32"),
    ("input ▸x: f32[batch]", "already an input"),
    ('input z: i32[batch, 8] = ▸wordpiece("text", vocab = "absent.txt")', "cannot find absent.txt"),
    ('input z: i32[batch, 8] = ▸wordpiece("text", vocab = "model.dl")', "has no line [CLS]"),
    ("input ▸z: i32[batch, 8] = x", "must be a reader"),
    ("output ▸y = sum(x)", "must be `batch` and then sizes"),
    ("param ▸w: f32[batch] = 0", "cannot depend on `batch`"),
    ("param ▸w: f32[4] = mean(x, 0)", "cannot depend on an input"),
    ("param ▸w: f32[4] = ones([3])", "does not broadcast"),
    ("fn f() { param ▸w: f32[] = 0 }\nf()", "top level or in a layer"),
    ("y = ▸Linear(4, 1)(x)", "never gets a name"),
    ("for i in range(2) { fc = ▸Linear(4, 1) }", "two weights are named `fc.weight`"),
    ("if training { param ▸w: f32[] = 0 }", "exists only when `training` is true"),
    ("param ▸w: f32[1 + training] = 0", "depends on `training`"),
    ("param w: f32[] = 0\n▸w := 1", "sets a buffer"),
    ("flag ▸lr = x", "must be a number at compile time"),
    ("on ▸tpu { }", "`cpu` or `gpu`"),
    # Losses, metrics and settings
    ("▸loss = x", "the loss must be a scalar"),
    ("fc = Linear(4, 2)\n▸loss = mean(detach(fc(x)))", "reaches no trained weight"),
    ("fc = Linear(4, 2)\n▸loss = mean(fc(x))\ntrain { freeze = fc }", "reaches no trained weight"),
    ("n = ▸BatchNorm1d(4) if training else BatchNorm1d(4)\ntrain { freeze = n }", "the same call must make it"),
    ("metric ▸m = x", "must be a scalar"),
    ("metric m = mean(x)\ny = ▸m", "known only inside `train`"),
    ("peaks = [max(x, 0)]\nmetric m = max(▸peaks[0])", "does not lead with `batch`"),
    (TRAINED + "train { ▸optimiser = sgd(1) }", "did you mean `optimizer`?"),
    (TRAINED + "train { ▸optimizer = sgd }", "must be an optimiser"),
    (TRAINED + "train { optimizer = ▸sgd(-1) }", "`lr` must be a number of at least 0"),
    (TRAINED + "train { optimizer = ▸adam(params = [x]) }", "`params` must be an instance, a weight"),
    (TRAINED + "train { ▸ema = 1 }", "less than 1"),
    (TRAINED + "train { ▸keep_best = x }", "the name of a metric"),
    (TRAINED + "train { ▸batch_size = 0 }", "from 1 to"),
    # Limits
    ("fn f(v) { return ▸f(v) + 1 }\ny = f(x)", "does the recursion end?"),
    ("for i in ▸range(2000000000) { x = x + 1 }", "a list may have"),
    ("y = []\nfor i in range(99) { y = ▸[y] }", "nested more than 64"),
    ('y = "ab"\nfor i in range(99) { y ▸+= y }', "a string may have"),
    ("y = " + "(" * 200 + "▸(1" + ")" * 201, "nested more than 200"),
    ("param w: ▸f32[2000000000, 2000000000] = 0", "too large"),
    ("y = ▸ones([1] * 9)", "may have 8 axes"),
    ("y = k[:, none, none] * k[:, none] ▸* k", "at most twice"),
]
COSTLY = [
    ("▸for i in range(999999) {\n  x = x + 1\n}", "unrolls to more than 300000"),
    ("few = range(9999)\n▸for i in few {\n  for j in few { }\n}", "steps at compile time"),
]


def assert_refused(dlc, marked, cause):
    text = PRELUDE + marked
    before = text[: text.index("▸")].split("\n")
    first = dlc.check(text.replace("▸", ""), status=1).splitlines()[0]
    assert f"model.dl:{len(before)}:{len(before[-1]) + 1}: error: " in first
    assert cause in first


@pytest.mark.parametrize(("marked", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_refused(dlc, marked, cause):
    assert_refused(dlc, marked, cause)


@pytest.mark.unsanitized
@pytest.mark.parametrize(("marked", "cause"), COSTLY, ids=["nodes", "steps"])
def test_too_much_work_is_refused_at_its_loop(dlc, marked, cause):
    assert_refused(dlc, marked, cause)


@pytest.mark.parametrize(
    "text",
    [
        "y = " + "-" * 20000 + "1",
        "y = 1" + " + 1" * 5000,
        "if true {\n" * 5000,
        "fn f(v) { return " + "-" * 900 + "f(v) }\ny = f(1)",
        "y = [1 " + "for a in [1] " * 5000 + "]",
    ],
    ids=["unary", "sum", "blocks", "calls", "clauses"],
)
def test_deep_nesting_is_refused(dlc, text):
    assert "nested more than" in dlc.check(text, status=1)


def test_an_error_shows_its_line_and_the_calls_that_led_there(dlc):
    text = PRELUDE + "fc = Linear(5, 1)\nfn head(v) {\n  return fc(v)\n}\ny = head(x)\n"
    assert re.sub(r"\S*model.dl", "model.dl", dlc.check(text, status=1)).splitlines() == [
        "model.dl:6:10: error: Linear: the input's last axis must have 5 features, but it is f32[batch, 4]",
        "    6 |   return fc(v)",
        "      |          ^",
        "model.dl:8:5: note: in this call of `head`",
        "    8 | y = head(x)",
        "      |     ^",
    ]


def test_each_weight_that_is_not_trained_gets_one_warning(dlc):
    text = PRELUDE + (
        "used, unused, frozen = Linear(4, 1), Linear(4, 1, bias = false), Linear(4, 1)\n"
        "loss = mean(used(x) + detach(unused(x)))\n"
        "train {\n  optimizer = sgd(1, params = used.weight)\n  freeze = frozen\n}\n"
    )
    assert re.findall("warning: (.*), so", dlc.check(text)) == [
        "no optimiser takes `used.bias`",
        "the loss does not reach `unused.weight`",
    ]


def test_a_loss_for_training_alone_cannot_choose_the_best_weights(dlc):
    text = PRELUDE + "fc = Linear(4, 1)\nif training { loss = mean(fc(x)) }\nmetric m = mean(fc(x))\n"
    assert "model.dl:5:15: warning: the loss exists only in training" in dlc.check(text)
    assert dlc.check(text + "train { keep_lowest = m }") == ""


def test_an_empty_program_is_refused(dlc):
    assert "nothing to compile" in dlc.check("", status=1)
