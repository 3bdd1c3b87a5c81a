"""The models of tests/precision/models.py on PyTorch, in 64 bits and under bf16 autocast.

Each argument is a folder that is named for a kind of model, and has weights.npz and data.npz. It gets exact.npz and
autocast.npz, with the output and each weight's gradient.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional


class Twin:
    def __init__(self, weights):
        self.weights = weights

    def affine(self, name):
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def linear(self, name, x):
        return functional.linear(x, *self.affine(name))

    def norm(self, name, x):
        return functional.layer_norm(x, x.shape[-1:], *self.affine(name))

    def mlp(self, x):
        return self.linear("head", functional.silu(self.linear("second", torch.tanh(self.linear("first", x)))))

    def unit(self, name, x, *, training):
        x = functional.conv2d(x, self.weights[f"{name}.conv.weight"], padding=1)
        statistics = [self.weights[f"{name}.norm.running_{kind}"].detach().clone() for kind in ("mean", "var")]
        return functional.batch_norm(x, *statistics, *self.affine(f"{name}.norm"), training)

    def cnn(self, x):
        training = torch.is_grad_enabled()
        h = functional.max_pool2d(self.unit("stem", x, training=training).relu(), 2)
        h = (h + self.unit("outer", self.unit("inner", h, training=training).relu(), training=training)).relu()
        return self.linear("head", h.mean([2, 3]))

    def attend(self, block, x):
        parts = [y.unflatten(2, (2, 16)).transpose(1, 2) for y in self.linear(f"{block}.qkv", x).chunk(3, -1)]
        attended = causal_attention(*parts)
        return self.linear(f"{block}.mix", attended.transpose(1, 2).flatten(2))

    def feed_forward(self, block, x, approximate):
        return self.linear(f"{block}.down", functional.gelu(self.linear(f"{block}.up", x), approximate=approximate))

    def transformer(self, ids, *, post_norm):
        h = self.weights["word.weight"][ids] + self.weights["position.weight"]
        for block in [f"blocks.{i}" for i in range(sum(name.endswith("qkv.bias") for name in self.weights))]:
            if post_norm:
                h = self.norm(f"{block}.norm1", h + self.attend(block, h))
                h = self.norm(f"{block}.norm2", h + self.feed_forward(block, h, "none"))
            else:
                h = h + self.attend(block, self.norm(f"{block}.norm1", h))
                h = h + self.feed_forward(block, self.norm(f"{block}.norm2", h), "tanh")
        return self.linear("head", self.norm("norm", h))

    def steps(self, name, x, cell):
        """By single steps, since PyTorch's own layers need bf16 instructions or leave autocast out."""
        states, outputs = [x.new_zeros(len(x), 32)] * 2, []
        for step in x.unbind(1):
            from_input, from_hidden = (
                functional.linear(
                    given, self.weights[f"{name}.weight_{side}_l0"], self.weights[f"{name}.bias_{side}_l0"]
                )
                for given, side in [(step, "ih"), (states[0], "hh")]
            )
            states = cell(from_input, from_hidden, states)
            outputs.append(states[0])
        return torch.stack(outputs, 1)

    def recurrent(self, ids):
        return self.linear("head", self.steps("gru", self.steps("lstm", self.weights["word.weight"][ids], lstm), gru))

    def output(self, kind, data):
        if kind in ("mlp", "cnn"):
            return getattr(self, kind)(data["x"])
        ids = data["ids"][:, :-1]
        return self.recurrent(ids) if kind == "recurrent" else self.transformer(ids, post_norm=kind.endswith("bert"))


def causal_attention(query, key, value):
    if hasattr(functional, "scaled_dot_product_attention"):  # from PyTorch 2.0 on
        return functional.scaled_dot_product_attention(query, key, value, is_causal=True)
    scores = (query @ key.mT).to(torch.promote_types(query.dtype, torch.float32)) / query.shape[-1] ** 0.5
    is_later = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
    return scores.masked_fill(is_later, -torch.inf).softmax(-1) @ value


def lstm(from_input, from_hidden, states):
    i, f, g, o = (from_input + from_hidden).chunk(4, 1)
    c = f.sigmoid() * states[1] + i.sigmoid() * g.tanh()
    return [o.sigmoid() * c.tanh(), c]


def gru(from_input, from_hidden, states):
    (input_r, input_z, input_n), (hidden_r, hidden_z, hidden_n) = from_input.chunk(3, 1), from_hidden.chunk(3, 1)
    candidate = (input_n + (input_r + hidden_r).sigmoid() * hidden_n).tanh()
    return [candidate + (input_z + hidden_z).sigmoid() * (states[0] - candidate)]


def load(path, dtype):
    with np.load(path) as arrays:
        return {name: torch.tensor(a).to(dtype if a.dtype.kind == "f" else torch.long) for name, a in arrays.items()}


def answer(folder, name, dtype):
    weights = {name: weight.requires_grad_() for name, weight in load(folder / "weights.npz", dtype).items()}
    data = load(folder / "data.npz", dtype)
    target = data["label"] if "label" in data else data["ids"][:, 1:].flatten()
    with torch.autocast("cpu", torch.bfloat16, enabled=name == "autocast", cache_enabled=False):
        with torch.no_grad():
            y = Twin(weights).output(folder.name, data)
        loss = functional.cross_entropy(Twin(weights).output(folder.name, data).flatten(0, -2), target)
    loss.backward()
    gradients = {name: weight.grad.numpy() for name, weight in weights.items() if weight.grad is not None}
    np.savez(folder / f"{name}.npz", y=y.double().numpy(), **gradients)


if __name__ == "__main__":
    torch.set_num_threads(1)
    for path in sys.argv[1:]:
        answer(Path(path), "exact", torch.float64)
        answer(Path(path), "autocast", torch.float32)
