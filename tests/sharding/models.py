"""Programs that have, between them, all that sharding could get wrong; and running them on three ranks."""

import json

import numpy as np
from gpusim.simulated import require_nccl, simulator
from helpers import run, write_jsonl
from mpi.launcher import mpirun

MODES = ["optimizer", "weights"]
RANKS = 3

# Enough activations in a row for micro-batches to save memory.
WIDE = "fn wide(h) { return h + mean(softmax(h[:, :, none] * arange(600) / 600, 1), 2) }\n"

# A tied table, frozen layers with trained adapters, a weight in slices, one with fewer elements than there are ranks, a
# penalty on a weight, a schedule that reads one, clipping and moving averages. Three divides hardly any size.
ADAPTED = """
input ids: i32[batch, 5]
input label: i32[batch]
layer Adapted(width) {
  base = Linear(width, width)
  param down: f32[width, 2] = normal([width, 2], 0, 0.3)
  param up: f32[2, width] = normal([2, width], 0, 0.3)
  fn forward(x) { return linear(x, base.weight + down @ up, base.bias) }
}
table = Embedding(257, 14)
blocks = [Adapted(14) for _ in range(2)]
param halves: f32[2, 14] = normal([2, 14])
param gains: f32[2] = 1
h = mean(table(ids), 1) * halves[0] + halves[1]
for i in range(2) { h = h + gains[i] * dropout(tanh(blocks[i](h)), 0.1) }
output logits = linear(wide(h), table.weight) / 4
loss = cross_entropy(logits, label, ignore_index = 0) + 0.01 * sum(halves ** 2)
metric acc = accuracy(argmax(logits, -1), label)
train {
  optimizer = adamw(0.01 / (1 + detach(max(abs(gains)))), eps = 1e-3, amsgrad = true)
  freeze = [block.base for block in blocks]
  clip_norm = 0.3
  ema = 0.9
  batch_size = 8
}
"""

# Tables of which a step changes only a few rows, one of them on the host, at a masked run-time size; and a loop.
SPARSE = """
size length <= 6, masked
input ids: i32[batch, length]
input label: i32[batch]
words = Embedding(3001, 8)
on cpu {
  others = Embedding(1000, 8)
}
rnn = GRU(8, 8, batch_first = true)
head = Linear(8, 5)
present = f32(arange(length) < lengths(ids)[:, none])[:, :, none]
h = rnn(words(ids) + others(ids % 1000))[0]
output logits = head(wide(sum(h * present, 1)))
loss = cross_entropy(logits, label % 5)
train {
  optimizer = [adagrad(0.1, params = [others], eps = 1e-2), adam(0.01, eps = 1e-3, lazy = true)]
  clip_norm = 0.5
  batch_size = 8
}
"""

# Updates that see a weight whole, state with shapes of its own, the run's length, and subscripts that keep rows apart.
MATRICES = """
input ids: i32[batch, 5]
input label: i32[batch]
table, fc = Embedding(257, 14), Linear(14, 257)
h = table(ids)
h[arange(batch), label % 5] *= 2
output logits = fc(wide(h[arange(batch), ids[:, 0] % 5] + mean(h, 1)))
loss = cross_entropy(logits, label)
train {
  optimizer = [muon(linear_decay(0.02), fc.weight), adafactor(one_cycle(0.05), eps = [1e-4, 1e-3])]
  batch_size = 8
}
"""

MODELS = {"adapted": WIDE + ADAPTED, "matrices": WIDE + MATRICES, "sparse": WIDE + SPARSE}


def write_rows(path, name, count=12):
    """With batches of 11, the last leaves two ranks without a row."""
    generator = np.random.default_rng(0)
    rows = []
    for _ in range(count):
        ids = generator.integers(0, 257, 5) if name != "sparse" else generator.integers(0, 31, generator.integers(1, 6))
        rows.append({"ids": (ids * (100 if name == "sparse" else 1)).tolist(), "label": int(generator.integers(9))})
    return write_jsonl(path, rows)


class Ranks:
    """Three MPI ranks on the CPU, or three simulated GPUs."""

    def __init__(self, build, kind, count=RANKS):
        self.on_gpus, self.count = kind == "cuda", count
        if self.on_gpus:
            require_nccl(build)
        self.env = simulator(build, devices=count) if self.on_gpus else {}
        self.launcher = [] if self.on_gpus or count == 1 else mpirun(build, count)
        self.device = "cuda:all" if self.on_gpus else "cpu"

    def run(self, exe, *words, **options):
        return run(*self.launcher, exe, *words, "--device", self.device, "--threads", 1, env=self.env, **options)

    def plan(self, exe, *options):
        device = "cuda:0" if self.on_gpus else "cpu"
        words = ["plan", "--json", "--ranks", self.count, "--device", device, "--threads", 1, *options]
        return json.loads(run(exe, *words, env=self.env).stdout)
