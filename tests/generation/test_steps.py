"""The step that the compiler derives for `generate`, held to the whole model's logits as `predict` gives them."""

import json
import re

import numpy as np
import pytest
from gpusim.simulated import simulator
from helpers import run, write_npz

WORDS, BOUND = 23, 20

HEAD = f"""{{length}}
input ids: i32[batch, length]
word = Embedding({WORDS}, 16)
fn heads(x) {{{{ return x.reshape([batch, length, -1, 4]).transpose(1, 2) }}}}
fn joined(x) {{{{ return x.transpose(1, 2).flatten(2) }}}}
x = word(ids)
{{body}}
head = Linear(16, {WORDS})
output scores = head(x) * 4
loss = mean(scores)
train {{{{ optimizer = sgd(0.1) }}}}
generate {{{{
  tokens = ids
  logits = scores
}}}}
"""

BODIES = {
    "attention": f"""
place, norm, query, key, value = Embedding({BOUND}, 16), LayerNorm(16), Linear(16, 16), Linear(16, 8), Linear(16, 8)
x += place.weight[:length]
for _ in range(2) {{
  y = norm(x)
  x += 3 * joined(scaled_dot_product_attention(heads(query(y)), heads(key(y)), heads(value(y)), is_causal = true,
                                               enable_gqa = true))
}}
x = x.reshape([-1, 16])
x = tanh(query(x)).reshape([batch, length, 16])""",
    "window and biases": """
query, key, bias = Linear(16, 16), Linear(16, 16), Embedding(6, 4)
apart = arange(length)[:, none] - arange(length)
learned = bias(clamp(apart, 0, 5)).permute([2, 0, 1]) - 0.1 * apart
mask = where((apart >= 0) & (apart < 5) & (ids != 3)[:, none, none], learned, -1e9)
mask = where(apart == 0, 0.0, mask)
turned = key(x) * cos(arange(length)[:, none] * arange(16) / 9)
x += 3 * joined(scaled_dot_product_attention(heads(query(x)), heads(turned), heads(x), mask))""",
    "attention by hand": f"""
query, key = Linear(16, 16), Linear(16, 16)
buffer causal: f32[{BOUND}, {BOUND}] = tril(ones([{BOUND}, {BOUND}]))
scored = heads(query(x)) @ heads(key(x)).transpose(2, 3)
x += 2 * joined(softmax(where(causal[:length, :length] == 0, -1e30, scored), -1) @ heads(x))
x += tril(tanh(query(x)) @ x.transpose(1, 2)) @ x / sum(tril(ones([length, length])), 1)[:, none]""",
    "convolutions and shifts": """
first, second = Conv1d(16, 16, 3, dilation = 2), Conv1d(16, 16, 4, padding = 3, groups = 16)
y = first(pad(x.transpose(1, 2), [4, 0]))
x += 2 * second(tanh(y))[:, :, :length].transpose(1, 2)
x += cat([ones([batch, 1, 16]), tanh(x)], 1)[:, :length]""",
    "carries": """
rnn = LSTM(16, 16, num_layers = 2)
x += cumsum(tanh(x), 1) / (1 + arange(length))[:, none]
x = 6 * rnn(x)[0] + x / 3""",
}


def program(body, length=f"size length <= {BOUND}"):
    return HEAD.format(length=length, body=body)


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_ids(path):
    return [json.loads(line)["ids"] for line in path.read_text().splitlines()]


class Model:
    def __init__(self, executable, folder, **columns):
        self.executable, self.folder = executable, folder
        data = write_npz(folder / "zeros.npz", ids=np.zeros((1, BOUND), "i4"), **columns)
        run(executable, "fit", "--data", data, "--steps", 0, "--device", "cpu", "--out", folder / "run")
        self.weights = ["--weights", folder / "run/last.safetensors"]

    def generate(self, rows, *options, **settings):
        out = self.folder / "new.jsonl"
        data = write_rows(self.folder / "prompts.jsonl", rows)
        self.said = run(self.executable, "generate", "--data", data, *self.weights, "--out", out, *options, **settings)
        return read_ids(out) if out.exists() else None

    def ranks(self, rows, continuations):
        """Where each new token stands among the whole model's logits for its position: 0 for the likeliest."""
        texts = [row | {"ids": (row["ids"] + new + [0] * BOUND)[:BOUND]} for row, new in zip(rows, continuations)]
        data, out = write_rows(self.folder / "texts.jsonl", texts), self.folder / "scores.npz"
        run(self.executable, "predict", "--data", data, *self.weights, "--device", "cpu", "--out", out)
        scores = np.load(out)["scores"].reshape(len(rows), BOUND, WORDS)
        return [
            int((logits > logits[token] + 1e-4).sum())
            for row, new, own in zip(rows, continuations, scores)
            for token, logits in zip(new, own[len(row["ids"]) - 1 :])
        ]


def prompts(lengths):
    generator = np.random.default_rng(1)
    return [{"ids": generator.integers(0, WORDS, length).tolist()} for length in lengths]


def assert_follows_the_model(model, rows, *options, **settings):
    greedy = model.generate(rows, "--temperature", 0, "--max-tokens", 9, *options, **settings)
    assert [len(new) for new in greedy] == [min(9, BOUND + 1 - len(row["ids"])) for row in rows]
    assert set(model.ranks(rows, greedy)) == {0}
    drawn = model.generate(rows, "--temperature", 50, "--top-k", 2, *options, **settings)
    assert set(model.ranks(rows, drawn)) == {0, 1}


@pytest.mark.parametrize("case", BODIES)
@pytest.mark.parametrize(
    ("length", "flags"), [(f"size length <= {BOUND}", "--force-fast-paths"), (f"const length = {BOUND}", "-O0")]
)
def test_each_new_token_is_the_whole_models_choice(dlc, tmp_path, case, length, flags):
    model = Model(dlc.compile(program(BODIES[case], length), flags), tmp_path)
    assert_follows_the_model(model, prompts([8, 11, 8, 17, 1, 5, BOUND]), "--batch-size", 4)


def test_a_masked_length_with_more_prompts_than_a_batch_has(dlc, tmp_path):
    text = program(BODIES["attention"]).replace(f"<= {BOUND}", f"<= {BOUND}, masked")
    model = Model(dlc.compile(text.replace("loss = mean(scores)", "loss = mean(scores[:, 0])")), tmp_path)
    assert_follows_the_model(model, prompts([3, 7, 2, 5, 4]), "--batch-size", 2)


def test_on_a_gpu(dlc, build, tmp_path):
    body = BODIES["attention"] + BODIES["carries"]
    model = Model(dlc.compile(program(body), cuda=True), tmp_path)
    assert_follows_the_model(model, prompts([13, 15]), "--device", "cuda", "--batch-size", 2, env=simulator(build))


TRANSLATION = """
size source_length <= 12
input source: i32[batch, source_length]
encoder, key, value = Linear(16, 16), Linear(16, 16), Linear(16, 16)
encoded = tanh(encoder(word(source)))
given = arange(source_length) < lengths(source)[:, none]
x += 9 * scaled_dot_product_attention(x, key(encoded), value(encoded), given[:, none])"""


def test_what_does_not_depend_on_the_tokens_runs_once(dlc, tmp_path):
    model = Model(dlc.compile(program(TRANSLATION)), tmp_path, source=np.zeros((1, 3), "i4"))
    rows = [row | {"source": source["ids"]} for row, source in zip(prompts([1, 1, 4]), prompts([7, 12, 2]))]
    assert_follows_the_model(model, rows)
    entries = dict(
        re.findall(r"^== ([a-z ]+) ==\n(.*?)(?=^==|\Z)", dlc.dump(program(TRANSLATION), "generation"), re.S | re.M)
    )
    assert "encoder.weight" in entries["begin generation"]
    assert not re.search(r"(encoder|key|value)\.weight", entries["generate"])


def test_the_report_shows_both_entries_of_generation(dlc, tmp_path):
    dlc(dlc.source(program(TRANSLATION)), "--report", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert {"begin_generation", "generate"} <= set(re.findall(r"class='phase' id='(\w+)'", page))


@pytest.mark.parametrize(
    "line",
    [
        "x += scaled_dot_product_attention(x, x, x)",
        "x += scaled_dot_product_attention(x, x, x, tril(ones([length, length]), 1) > 0)",
        "x += tril(softmax(x @ x.transpose(1, 2), -1)) @ x",
        "x += max(x, 1, true)",
        "x += conv(x.transpose(1, 2)).transpose(1, 2)",
        "x += pad(x, [0, 0, 0, 1])[:, 1:]",
        "x += flip(cumsum(flip(x, [1]), 1), [1])",
        "x += rnn(x)[0]",
        "x += x[:, -1][:, none]",
    ],
)
@pytest.mark.parametrize("length", [f"size length <= {BOUND}", f"const length = {BOUND}"])
def test_looking_ahead_is_an_error_at_its_line(dlc, line, length):
    text = program("conv, rnn = Conv1d(16, 16, 3, padding = 1), GRU(16, 8, bidirectional = true)\n" + line, length)
    number = text.splitlines().index(line) + 1
    assert re.search(rf":{number}:\d+: error: cannot `generate`: .*looks? ahead", dlc.check(text, status=1))


@pytest.mark.parametrize("line", ["x = x / length", "x = x * lengths(ids)[:, none, none]"])
def test_the_whole_length_is_refused(dlc, line):
    assert "length of the whole text" in dlc.check(program(line), status=1)


@pytest.fixture
def carrying(dlc, tmp_path):
    stopping = program(BODIES["carries"]) + "generate { stop = [2, 7] }\n"
    return Model(dlc.compile(stopping), tmp_path)


def test_draws_follow_the_seed_and_not_the_batch(carrying):
    rows = prompts([3, 6, 2, 9, 3])
    alone, together, other = (
        carrying.generate(rows, "--batch-size", size, "--seed", seed) for size, seed in [(1, 4), (5, 4), (5, 5)]
    )
    assert alone == together != other
    assert any(new[-1] in (2, 7) for new in alone)
    assert not any({2, 7} & set(new[:-1]) for new in alone)


@pytest.mark.parametrize(("top_k", "top_p"), [(0, 1), (0, 0.6), (4, 0.8)])
def test_tokens_are_drawn_as_often_as_their_probability(carrying, top_k, top_p):
    count, rows = 3000, prompts([BOUND])
    options = ["--temperature", 1.5, "--top-k", top_k, "--top-p", top_p, "--batch-size", 500]
    drawn = np.bincount([new[0] for new in carrying.generate(rows * count, *options)], minlength=WORDS)
    carrying.ranks(rows, [[]])
    weights = np.exp(np.load(carrying.folder / "scores.npz")["scores"].reshape(BOUND, WORDS)[-1] / 1.5)
    order = np.argsort(-weights)[: top_k or WORDS]
    order = order[np.cumsum(weights[order]) - weights[order] < top_p * weights[order].sum()]
    expected = np.zeros(WORDS)
    expected[order] = count * weights[order] / weights[order].sum()
    assert np.all(np.abs(drawn - expected) <= 4.5 * np.sqrt(expected))


def test_the_plan_has_the_cache(dlc):
    plan = json.loads(run(dlc.compile(program(BODIES["attention"])), "plan", "--json", "--batch-size", 8).stdout)
    assert plan["generate"]["cache_bytes"] == 2 * 2 * 8 * BOUND * 8 * 4  # keys and values, in each of two layers


def test_a_shortage_of_memory_names_generation(carrying):
    carrying.generate(prompts([1]), "--memory-limit", "1K", status=1)
    assert "generation at batch size" in carrying.said.stderr
