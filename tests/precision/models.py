"""Small models of several kinds, and data that each can learn. tests/pytorch/autocast.py has their twins."""

import numpy as np

ENDING = """flag lr = 1.0
const use_adam = false
train { optimizer = adam(lr) if use_adam else sgd(lr) }
"""

MLP = """input x: f32[batch, 48]
input label: i32[batch]
first, second, head = Linear(48, 96), Linear(96, 96), Linear(96, 8)
output y = head(silu(second(tanh(first(x)))))
loss = cross_entropy(y, label)
"""

CNN = """input x: f32[batch, 3, 12, 12]
input label: i32[batch]
layer Unit(a, b) {
  conv = Conv2d(a, b, 3, padding = 1, bias = false)
  norm = BatchNorm2d(b)
  fn forward(x) { return norm(conv(x)) }
}
stem, inner, outer, head = Unit(3, 16), Unit(16, 16), Unit(16, 16), Linear(16, 8)
h = max_pool2d(relu(stem(x)), 2)
h = relu(h + outer(relu(inner(h))))
output y = head(mean(h, [2, 3]))
loss = cross_entropy(y, label)
"""

# With `post_norm` it is BERT's kind, and otherwise GPT's.
TRANSFORMER = """const depth = 2
const post_norm = false
input ids: i32[batch, 17]
layer Block() {
  norm1, norm2 = LayerNorm(32), LayerNorm(32)
  qkv, mix, up, down = Linear(32, 96), Linear(32, 32), Linear(32, 128), Linear(128, 32)
  fn attend(x) {
    q, k, v = [y.reshape([batch, 16, 2, 16]).transpose(1, 2) for y in qkv(x).chunk(3, -1)]
    return mix(scaled_dot_product_attention(q, k, v, is_causal = true).transpose(1, 2).flatten(2))
  }
  fn forward(x) {
    if post_norm {
      x = norm1(x + attend(x))
      return norm2(x + down(gelu(up(x))))
    }
    x += attend(norm1(x))
    return x + down(gelu(up(norm2(x)), approximate = "tanh"))
  }
}
word, position, norm, head = Embedding(40, 32), Embedding(16, 32), LayerNorm(32), Linear(32, 40)
blocks = [Block() for _ in range(depth)]
h = word(ids[:, :-1]) + position.weight
for block in blocks { h = block(h) }
output y = head(norm(h))
loss = cross_entropy(y.reshape([-1, 40]), ids[:, 1:].flatten())
"""

RECURRENT = """input ids: i32[batch, 17]
word, lstm, gru, head = Embedding(40, 32), LSTM(32, 32), GRU(32, 32), Linear(32, 40)
output y = head(gru(lstm(word(ids[:, :-1]))[0])[0])
loss = cross_entropy(y.reshape([-1, 40]), ids[:, 1:].flatten())
"""

# By kind: the text, and dlc's flags.
MODELS = {
    "mlp": (MLP + ENDING, []),
    "cnn": (CNN + ENDING, []),
    "gpt": (TRANSFORMER + ENDING, []),
    "deep_gpt": (TRANSFORMER + ENDING, ["-Ddepth=12"]),
    "deep_bert": (TRANSFORMER + ENDING, ["-Ddepth=12", "-Dpost_norm=true"]),
    "recurrent": (RECURRENT + ENDING, []),
}


def draw_rows(kind, count, seed=0):
    """Each class has a pattern that noise hides. In a sequence, each id mostly follows from the one before the last."""
    generator = np.random.default_rng(seed)
    if kind in ("mlp", "cnn"):
        shape = (48,) if kind == "mlp" else (3, 12, 12)
        patterns = np.random.default_rng(99).normal(size=(8, 48) if kind == "mlp" else (8, 3, 2, 2))
        patterns = patterns if kind == "mlp" else np.tile(patterns, (1, 1, 6, 6))
        label = generator.integers(0, 8, count, "i4")
        return {"x": (0.3 * patterns[label] + generator.normal(size=(count, *shape))).astype("f4"), "label": label}
    ids = generator.integers(0, 40, (count, 17), "i4")
    for place in range(2, 17):
        follows = generator.random(count) < 0.8
        ids[:, place] = np.where(follows, (7 * ids[:, place - 2] + 3) % 40, ids[:, place])
    return {"ids": ids}
