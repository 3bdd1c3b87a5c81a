"""Slips that compile get a warning at their place, with the cure. Correct programs get none."""

import re
import shutil

import pytest
from helpers import EXAMPLES, ROOT

PRELUDE = """\
input x: f32[batch, 4]
input y: f32[batch]
input k: i32[batch]
one, three = Linear(4, 1), Linear(4, 3)
output kept = one(x) + three(x)
loss = mean(kept)
"""
PAIRS = "pairs every row with every other"
COUNTER = (
    "layer Counter() {\n  buffer count: f32[] = 0\n  fn forward(v) {\n    %s\n    return v / (count + 1)\n  }\n}\n"
)
COUNTER += "counter = Counter()\noutput z = counter(counter(x))"

# The one warning is where the ▸ is.
SLIPS = [
    # A column against a row
    ("loss += mean((one(x) ▸- y) ** 2)", "f32[batch, 1] against f32[batch] makes [batch, batch]"),
    ("loss += mean(abs(y ▸- sigmoid(one(x))))", "drop the axis of size 1 with squeeze()"),
    ("loss += mean(▸maximum(one(x), y))", PAIRS),
    ("loss += mean(▸where(k > 0, one(x), 0))", PAIRS),
    ("loss += mean(y[:, none] ▸* one(x)[:, 0])", PAIRS),
    ("loss += mean(x[:, :1] ▸* y)", PAIRS),
    ("bias = Embedding(9, 1, padding_idx = 0)\nloss += mean(sum(x, 1) ▸+ bias(k))", PAIRS),
    ("metric m = mean((one(x) > 0) ▸== k)", PAIRS),
    ("metric m = mean(argmax(three(x), 1, keepdim = true) ▸== k)", PAIRS),
    ("metric m = mean((one(x) > 0) ▸& (k > 0))", PAIRS),
    ("input mask: f32[batch, 1, 4]\nloss += mean(mask ▸* x)", "makes [batch, batch, 4]"),
    ("fn error(a, b) { return mean(a ▸- b) }\nfor _ in range(3) { loss += error(one(x), y) }", PAIRS),
    ("if training { loss += mean(one(x) ▸- y) }", PAIRS),
    # An assignment to a subscript that was meant to reach the caller
    ("fn clear(v) { ▸v[:, 0] = 0 }\nclear(x)", "binds `v` to a changed copy, which nothing reads"),
    ("buffer seen: f32[4] = 0\n▸seen[0] += 1\nloss += sum(seen)", "the buffer keeps its value"),
    # An activation twice
    ("loss += ▸cross_entropy(softmax(three(x), -1), k)", "has been through softmax() already"),
    ("loss += ▸cross_entropy(dropout(three(x).softmax(1)).reshape([batch, 3, 1]), k[:, none])", "through softmax()"),
    ("loss += ▸cross_entropy(sigmoid(three(x)), k)", "has been through sigmoid() already"),
    ("loss += ▸binary_cross_entropy_with_logits(sigmoid(one(x))[:, 0], y)", "applies its own sigmoid"),
    ("p = clamp(sigmoid(one(x)), 1e-6, 1)\nloss += ▸binary_cross_entropy_with_logits(p[:, 0], y)", "through sigmoid()"),
    ("p = softmax(three(x), 1)\nmetric m = ▸cross_entropy(p, k)", "through softmax()"),
    ("p = sigmoid(one(x))\nloss += ▸cross_entropy(cat([1 - p, p], 1) + 1e-8, k)", "through sigmoid()"),
    ("output z = ▸softmax(softmax(x, 1), -1)", "through softmax()"),
    ("output z = ▸log_softmax(softmax(x, 1), 1)", "through softmax()"),
    ("output z = ▸log_softmax(log_softmax(x, 1), 1)", "through log_softmax()"),
    ("output z = ▸sigmoid(sigmoid(x))", "through sigmoid()"),
    # Other arguments
    ("loss += ▸binary_cross_entropy_with_logits(y, one(x)[:, 0])", "swap them"),
    ("loss += ▸cross_entropy(one(x), k)", "use binary_cross_entropy_with_logits()"),
    ("output z = ▸softmax(one(x), -1)", "use sigmoid()"),
    ("metric m = accuracy(▸argmax(one(x), 1), k)", "compare it with 0"),
    ("loss += ▸mean(max(1 - y * one(x)[:, 0], 0))", "maximum() compares element by element"),
    # PyTorch's pair of values and indices
    ("output z = x / x.max(-1, keepdim = true)▸[0]", "takes one row from the batch"),
    ("least = min(x, 1)\noutput z = y - least▸[0]", "use argmin() for the indices"),
    ("output z = x - max(x, 0)▸[0]", "drop it for the values"),
    # Numbers
    ("output z = k ▸+ 3000000000", "wraps to -1294967296"),
    ("output z = 2 ** 31 ▸* k", "convert the tensor with f32()"),
    ("output z = log(y ▸+ 1e-50)", "1e-50 is 0 in f32"),
    ("output z = ▸where(k > 0, y, -1e100)", "is infinite in f32"),
    # Assignments that change nothing
    ("buffer total: f32[1] = 0\n▸total += sum(x)", "set it with `total := ...`"),
    ("buffer m: f32[4] = 0\n▸m = 0.9 * m + 0.1 * mean(x, 0)\noutput z = x - m", "the buffer keeps its value"),
    ("buffer seen: i32[] = 0\nif training { ▸seen = 1 }", "the buffer keeps its value"),
    ("buffer rate: f32[] = 1\n▸rate = 5\noutput z = rate * x", "the buffer keeps its value"),
    (COUNTER % "▸count += 1", "set it with `count := ...`"),
    (COUNTER % "▸count = count + 1", "the buffer keeps its value"),
    (COUNTER % "if training { ▸count = count + batch }", "the buffer keeps its value"),
    ("param w: f32[4] = 1\nloss += mean(x * w)\n▸w = clamp(w, -1, 1)", "the param keeps its value"),
    ("param w: f32[4] = 1\n▸w -= 0.1\nloss += mean(x * w)", "the param keeps its value"),
    ("fn f(v) {\n  ▸loss += mean(v)\n  return v\n}\noutput z = f(x)", "the outer one keeps its value"),
    # Settings outside `train`
    ("optimizer = ▸sgd(0.5)", "write `train { optimizer = ... }`"),
    ("fn set_up() { optimizer = ▸sgd(0.5) }\nset_up()", "training takes the default"),
    ("▸optimizer = sgd(0.5)\ntrain { optimizer = adam() }", "only inside `train`"),
    ("▸clip_norm = 1.0\ntrain { optimizer = sgd(1) }", "write `train { clip_norm = ... }`"),
    ("if true { ▸freeze = one }", "write `train { freeze = ... }`"),
    ("▸keep_lowest = loss", "only inside `train`"),
    ("const ▸epochs = 10", "only inside `train`"),
    ("a, ▸ema = 1, 0.99", "only inside `train`"),
    ("▸batch_size = 64\ntrain { optimizer = sgd(cosine_decay(1, 6000 // batch_size)) }", "only inside `train`"),
    ("opt = [▸adamw(1e-4), sgd(1)]", "this optimiser is not used"),
    ("flag ▸lr = 0.1\ntrain { optimizer = sgd(0.01) }", "pass it to the optimiser"),
]

CORRECT = [
    "loss += mean((one(x)[:, 0] - y) ** 2) + mean(one(x) - y[:, none]) + mean(one(x).squeeze(1) * y)",
    "loss += mean(y[:, none] - y[none, :]) + mean(one(x) - one(x).T) + mean(one(x) - y[none])",
    "loss += mean(k[:, none] == k) + mean(2 * f32(k.unsqueeze(1)) < y) + mean(x[:, none] - x)",
    "s = one(x)[:, 0]\nloss += mean(relu(1 - s[:, none] + s))\nmetric m = mean(s.reshape([-1, 1]) > s)",
    "u = three(x)\nloss += mean(sum(u * u, 1, keepdim = true) + sum(u * u, 1) - 2 * u @ u.T)",
    "u = three(x)\nloss += mean(u @ u.T / (sum(u * u, 1, keepdim = true) * sum(u * u, 1)))",
    "loss += mean(where(y[:, none] <= y, one(x), y)) + cross_entropy(x @ x.T, arange(batch))",
    "loss += cross_entropy(x @ x.T, argmax(three(x) @ three(x).T, 1)) + mean(tril(x @ x.T))",
    "loss += cross_entropy(log_softmax(three(x), 1), k) + cross_entropy(three(x), softmax(x[:, :3], 1))",
    "loss += cross_entropy(log(softmax(three(x), 1)), k) + cross_entropy(silu(three(x)), k)",
    "loss += cross_entropy(30 * sigmoid(three(x)), k)",
    "loss += binary_cross_entropy_with_logits(three(x), sigmoid(x[:, :3]))",
    "output z = softmax(sigmoid(x), 1) + softmax(log_softmax(x, 1), 1) + softmax(softmax(x, 0), 1)",
    "for t in range(1, 4) { loss += mean(softmax(x[:, :t], 1)) }",
    "loss += mean(max(x, 1)) + max(y) + sum(maximum(y, 0))",
    "output z = x.max(1, keepdim = true)[:, 0] + sort(x, 1)[0][:, 0] + topk(x, 1)[1][:, 0]",
    "peaks = max(x, 0)\noutput z = x - peaks[0]",
    "output z = k + 2147483647 + y * 3000000000 + where(k > 0, y, -inf) + 1e-30",
    "param w: f32[4] = 1\nw = w / sum(w)\nloss += mean(x * w)",
    "param w: f32[4] = 1\nw = exp(w)\nif training { loss += mean(x * w) }",
    "param w: f32[4] = 1\nfor _ in range(2) { w -= 0.1 * mean(x, 0) }\nloss += mean(x * w)",
    "buffer table: f32[9, 4] = 1\ntable = table[k]\nloss += mean(table)",
    "buffer spread: f32[4] = 1\nspread = spread + 1e-5\noutput z = x / spread",
    "buffer scale: f32[] = 2\nfn f(v) {\n  scale = 0.5\n  return v * scale\n}\noutput z = f(x) * scale",
    COUNTER % "count := count + 1",
    COUNTER % "count := count + 1\n    count = count + mean(v)",
    "fn f(v) {\n  x += v\n  return x\n}\noutput z = f(x)",
    "optimizer, epochs = sgd(0.5), 3\ntrain {\n  optimizer = optimizer\n  epochs = epochs\n}",
    "const ema = 0.9\nconst average = false\ntrain { if average { ema = ema } }",
    "const epochs = 9\ntrain { optimizer = sgd(cosine_decay(1, 100 * epochs)) }",
    "batch_size, width = x.shape",
]


def warnings_of(dlc, model):
    return re.findall(r":(\d+):(\d+): warning: (.*)", dlc.check(model))


@pytest.mark.parametrize(("marked", "message"), SLIPS)
def test_a_slip_gets_one_warning_at_its_place(dlc, marked, message):
    before = (PRELUDE + marked).split("▸")[0].split("\n")
    ((line, column, text),) = warnings_of(dlc, PRELUDE + marked.replace("▸", ""))
    assert (int(line), int(column)) == (len(before), len(before[-1]) + 1)
    assert message in text


@pytest.mark.parametrize("text", CORRECT)
def test_a_correct_program_gets_no_warning(dlc, text):
    assert dlc.check(PRELUDE + text) == ""


@pytest.mark.parametrize("text", ["values, indices = x.max(1)", "z = max(x, 1).values", "z = max(x, 1)[1]"])
def test_the_error_for_pytorchs_pair_has_the_cure(dlc, text):
    assert "argmax()" in dlc.check(PRELUDE + text, status=1)


def test_the_examples_and_the_docs_programs_get_no_warning(dlc, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "bench/models", tmp_path / "bench")
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n")
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for name, text in re.findall(r"<!-- file: (\w+\.dl) -->\n```\w*\n(.*?)```", page.read_text(), re.DOTALL):
            (tmp_path / page.stem).mkdir(exist_ok=True)
            (tmp_path / page.stem / name).write_text(text)
    (tmp_path / "language/slip.dl").unlink()  # shows a warning
    checks = [dlc(model, "--check", cwd=tmp_path, status=None) for model in tmp_path.rglob("*.dl")]
    assert sum(check.returncode == 0 for check in checks) >= 15  # the rest are parts of models, or show errors
    assert [check.stderr for check in checks if "warning:" in check.stderr] == []
