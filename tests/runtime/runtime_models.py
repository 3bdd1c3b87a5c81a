"""The few programs that the runtime's tests share, with data for them and NumPy's answers."""

import numpy as np
from helpers import read_metadata, run_json, write_npz, write_safetensors

# Simple enough for NumPy to be its oracle.
PLAIN = """\
flag lr = 0.1
input x: f32[batch, 6]
input label: i32[batch]
fc = Linear(6, 3)
logits = fc(x)
output probs = softmax(logits, -1)
loss = cross_entropy(logits, label)
metric acc = accuracy(argmax(logits, -1), label)
metric f1 = f1(argmax(logits, -1) == 1, label == 1)
metric auc = auc(logits[:, 1], label == 1)
train {
  optimizer = sgd(lr)
  batch_size = 8
}
"""

# With every kind of state that resuming has to carry. The stored checkpoint is of this program.
STATEFUL = """\
flag lr = 0.05
input x: f32[batch, 6]
input label: i32[batch]
hidden = Linear(6, 8)
norm = BatchNorm1d(8)
head = Linear(8, 3)
logits = head(dropout(relu(norm(hidden(x))), 0.2))
output probs = softmax(logits, -1)
loss = cross_entropy(logits, label)
metric acc = accuracy(argmax(logits, -1), label)
train {
  optimizer = adam(cosine_decay(lr, 100, 0.01))
  ema = 0.9
  keep_best = acc
  batch_size = 8
}
"""

# Learns the mean of x, in steps that can be worked out by hand.
MEAN = """\
flag lr = 0.1
input x: f32[batch]
param w: f32[1] = 0
output o = w * x
loss = mean((w - x) ** 2)
metric shifted = mean(w + x) - 10
train { optimizer = sgd(lr) }
"""


def make_rows(count, seed=0):
    x = np.random.RandomState(seed).randn(count, 6).astype(np.float32)
    return {"x": x, "label": (x[:, :3] + 0.5 * x[:, 3:]).argmax(1).astype(np.int32)}


def write_rows(path, count, seed=0):
    return write_npz(path, **make_rows(count, seed))


def plain_weights(seed=0):
    random = np.random.RandomState(seed)
    return {"fc.weight": random.randn(3, 6).astype(np.float32), "fc.bias": random.randn(3).astype(np.float32)}


def plain_probs(weights, x):
    logits = x.astype(np.float64) @ weights["fc.weight"].T + weights["fc.bias"]
    return np.exp(logits) / np.exp(logits).sum(1, keepdims=True)


def plain_loss(weights, rows):
    return -np.log(plain_probs(weights, rows["x"])[np.arange(len(rows["x"])), rows["label"]]).mean()


def evaluate(exe, data, weights, *flags):
    return run_json(exe, "eval", "--data", data, "--weights", weights, *flags)


def stored_step(path):
    return int(read_metadata(path)["dlc.step"])


def write_plain_files(folder, rows=21):
    """Data and weights for PLAIN."""
    return write_rows(folder / "data.npz", rows), write_safetensors(folder / "w.safetensors", plain_weights())
