"""The workloads in plain JAX, as a practised user would write them. A twin's fields are its program's consts."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from anchors import SHAPES, anchors
from jax import Array, lax, nn

Tree = Any
RANDOM = np.random.default_rng(0)  # initial weights are drawn on the host, which compiles nothing


def normal(*shape: int, std: float) -> np.ndarray:
    return RANDOM.standard_normal(shape, np.float32) * np.float32(std)


def uniform(*shape: int, bound: float) -> np.ndarray:
    return RANDOM.uniform(-bound, bound, shape).astype(np.float32)


def full(*shape: int, value: float = 0) -> np.ndarray:
    return np.full(shape, value, np.float32)


def layer(*shape: int, std: float | None = None, bias: bool = True) -> Tree:
    """A linear layer's [in, out] or a convolution's [rows, columns, in, out] weight, started as PyTorch starts it."""
    bound = math.prod(shape[:-1]) ** -0.5
    weight = uniform(*shape, bound=bound) if std is None else normal(*shape, std=std)
    return {"weight": weight, "bias": uniform(shape[-1], bound=bound)} if bias else {"weight": weight}


def affine(width: int) -> Tree:
    return {"weight": full(width, value=1), "bias": full(width)}


def statistics(width: int) -> Tree:
    return full(width), full(width, value=1)


def linear(p: Tree, x: Array) -> Array:
    y = (x.reshape(-1, x.shape[-1]) @ p["weight"]).reshape(*x.shape[:-1], -1)
    return y + p["bias"] if "bias" in p else y


def conv(p: Tree, x: Array, stride: int = 1, padding: int = 0, dilation: int = 1) -> Array:
    options = {"rhs_dilation": [dilation] * 2, "dimension_numbers": ("NHWC", "HWIO", "NHWC")}
    y = lax.conv_general_dilated(x, p["weight"], [stride] * 2, [(padding, padding)] * 2, **options)
    return y + p["bias"] if "bias" in p else y


def batch_norm(p: Tree, running: Tree, x: Array) -> tuple[Array, Tree]:
    count, mean, variance = x.size // x.shape[-1], x.mean((0, 1, 2)), x.var((0, 1, 2))
    running = 0.9 * running[0] + 0.1 * mean, 0.9 * running[1] + 0.1 * count / (count - 1) * variance
    return (x - mean) * (lax.rsqrt(variance + 1e-5) * p["weight"]) + p["bias"], running


def layer_norm(x: Array, eps: float) -> Array:
    return (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + eps)


def halve(x: Array) -> Array:
    """2 x 2 max pooling of a square map, rounding up. Its gradient is much cheaper than reduce_window's."""
    side, odd = (x.shape[1] + 1) // 2, (0, x.shape[1] % 2)
    x = jnp.pad(x, [(0, 0), odd, odd, (0, 0)], constant_values=-jnp.inf)
    return x.reshape(len(x), side, 2, side, 2, -1).max((2, 4))


def dropout(key: Array, x: Array, drop: float) -> Array:
    return jnp.where(jax.random.bernoulli(key, 1 - drop, x.shape), x / (1 - drop), 0)


def cross_entropy(logits: Array, label: Array) -> Array:
    return nn.logsumexp(logits, -1) - jnp.take_along_axis(logits, label[..., None], -1)[..., 0]


def binary_cross_entropy(logit: Array, label: Array) -> Array:
    return nn.softplus(logit) - logit * label


def adam(params: Tree, grads: Tree, moments: Tree, step: Array, lr: Array | float, beta2: float = 0.999) -> Tree:
    first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, moments[0], grads)
    second = jax.tree.map(lambda v, g: beta2 * v + (1 - beta2) * g * g, moments[1], grads)
    size, scale = lr / (1 - 0.9 ** (step + 1)), lax.rsqrt(1 - beta2 ** (step + 1))
    params = jax.tree.map(lambda p, m, v: p - size * m / (jnp.sqrt(v) * scale + 1e-8), params, first, second)
    return params, [first, second]


class Twin:
    """loss takes the weights, the buffers, a key and a program's inputs by name, and gives the loss and new buffers."""

    loss: Callable[..., tuple[Array, Tree]]
    params: Callable[[], Tree]
    moments = 2

    def buffers(self) -> Tree:
        return None

    def update(self, params: Tree, grads: Tree, moments: Tree, step: Array) -> Tree:
        return adam(params, grads, moments, step, 1e-3)

    def trainer(self, data: dict[str, np.ndarray], size: int, device: str, compiled: bool) -> Callable[[int], float]:
        """Gives the function that takes step number `step`, on the next batch, and returns its loss."""
        jax.config.update("jax_platforms", device)
        jax.config.update("jax_default_matmul_precision", "highest")

        def advance(state: Tree, batch: dict[str, Array]) -> tuple[Tree, Array]:
            params, buffers, moments, step = state
            key = jax.random.fold_in(jax.random.key(0), step)
            (loss, buffers), grads = jax.value_and_grad(self.loss, has_aux=True)(params, buffers, key, **batch)
            params, moments = self.update(params, grads, moments, step)
            return (params, buffers, moments, step + 1), loss

        jitted, params = jax.jit(advance, donate_argnums=0) if compiled else advance, self.params()
        moments = [jax.tree.map(np.zeros_like, params) for _ in range(self.moments)]
        state = jax.device_put((params, self.buffers(), moments, np.int32(0)))
        starts = range(0, len(next(iter(data.values()))), size)
        batches = jax.device_put([{name: x[start : start + size] for name, x in data.items()} for start in starts])

        def train(step: int) -> float:
            nonlocal state
            state, loss = jitted(state, batches[step % len(batches)])
            return float(loss)

        return train


@dataclass
class Mlp(Twin):
    hidden: int = 512

    def params(self) -> Tree:
        hidden = self.hidden
        return {"fc1": layer(28 * 28, hidden), "fc2": layer(hidden, hidden), "head": layer(hidden, 10)}

    def loss(self, p: Tree, buffers: Tree, key: Array, image: Array, label: Array) -> tuple[Array, Tree]:
        x = nn.relu(linear(p["fc1"], image.reshape(len(image), -1) / 255))
        return cross_entropy(linear(p["head"], nn.relu(linear(p["fc2"], x))), label).mean(), None


@dataclass
class Cnn(Twin):
    width: int = 32
    drop: float = 0.25

    def params(self) -> Tree:
        w = self.width
        stages = [{"conv": layer(3, 3, c_in, c, bias=False), "norm": affine(c)} for c_in, c in ((1, w), (w, 2 * w))]
        return {"stages": stages, "fc": layer(7 * 7 * 2 * w, 4 * w), "head": layer(4 * w, 10)}

    def buffers(self) -> Tree:
        return [statistics(self.width), statistics(2 * self.width)]

    def loss(self, p: Tree, buffers: Tree, key: Array, image: Array, label: Array) -> tuple[Array, Tree]:
        x, updated = image[..., None] / 255, []
        for stage, running in zip(p["stages"], buffers):
            x, moved = batch_norm(stage["norm"], running, conv(stage["conv"], x, padding=1))
            x = nn.relu(halve(x))  # relu commutes with max
            updated.append(moved)
        x = dropout(key, nn.relu(linear(p["fc"], x.reshape(len(x), -1))), self.drop)
        return cross_entropy(linear(p["head"], x), label).mean(), updated

    def update(self, params: Tree, grads: Tree, moments: Tree, step: Array) -> Tree:
        return adam(params, grads, moments, step, 1e-3 * 0.6 ** (step / 469))


@dataclass
class Dkn(Twin):
    words: int = 8033
    entities: int = 3777
    dim: int = 50
    filters: int = 128

    def params(self) -> Tree:
        return {
            "word": normal(self.words, self.dim, std=0.1),
            "entity": normal(self.entities, self.dim, std=0.1),
            "project": layer(self.dim, self.dim),
            "convs": [layer(span * 2 * self.dim, self.filters) for span in (1, 2)],
        }

    def loss(self, p: Tree, buffers: Tree, key: Array, label: Array, **ids: Array) -> tuple[Array, Tree]:
        words, entities = (
            jnp.concatenate([ids[f"news_{kind}"][:, None], ids[f"clicked_{kind}"]], 1) for kind in ("words", "entities")
        )
        x = jnp.concatenate([p["word"][words], jnp.tanh(linear(p["project"], p["entity"]))[entities]], -1)
        windows = [x, jnp.concatenate([x[:, :, :-1], x[:, :, 1:]], -1)]
        titles = nn.relu(jnp.concatenate([linear(c, y).max(2) for c, y in zip(p["convs"], windows)], -1))
        affinity = (titles[:, 1:] * titles[:, :1]).sum(-1)
        logit = (nn.softmax(affinity) * affinity).sum(-1)
        decayed = [p["word"], p["entity"], p["project"]["weight"], *(c["weight"] for c in p["convs"])]
        return binary_cross_entropy(logit, label).mean() + 0.01 * sum(jnp.sum(w * w) for w in decayed) / 2, None


@dataclass
class Ade(Twin):
    words: int = 484016
    dim: int = 256
    hidden: int = 256

    def params(self) -> Tree:
        return {
            "embedding": normal(self.words, self.dim, std=0.1),
            "peephole": full(3, self.hidden),
            "from_input": layer(self.dim, 4 * self.hidden),
            "from_state": layer(self.hidden, 4 * self.hidden, bias=False),
            "bilinear": uniform(self.hidden, self.hidden, bound=(3 / self.hidden) ** 0.5),
            "bias": full(),
        }

    def loss(
        self, p: Tree, buffers: Tree, key: Array, context: Array, response: Array, label: Array
    ) -> tuple[Array, Tree]:
        def cell(state: Tree, inputs: Tree) -> Tree:
            (h, c), (x, live), peephole = state, inputs, p["peephole"]
            candidate, i, f, o = jnp.split(x + linear(p["from_state"], h), 4, -1)
            new = nn.sigmoid(f + peephole[1] * c) * c + nn.sigmoid(i + peephole[0] * c) * jnp.tanh(candidate)
            h = jnp.where(live, nn.sigmoid(o + peephole[2] * new) * jnp.tanh(new), h)
            return (h, jnp.where(live, new, c)), None

        ids = jnp.concatenate([context, response]).T  # both sides in one batch, time first
        start = jnp.zeros((ids.shape[1], self.hidden))
        (h, _), _ = lax.scan(cell, (start, start), (linear(p["from_input"], p["embedding"][ids]), ids[..., None] > 0))
        asked, answered = jnp.split(h, 2)
        logit = (asked @ p["bilinear"] * answered).sum(-1) + p["bias"]
        return jnp.minimum(binary_cross_entropy(logit, label), 10).mean(), None

    def update(self, params: Tree, grads: Tree, moments: Tree, step: Array) -> Tree:
        return adam(params, jax.tree.map(lambda g: g.clip(-1, 1), grads), moments, step, 1e-3)


def attention(q: Array, k: Array, v: Array, visible: Array) -> Array:
    """From [batch, tokens, heads, size] to [batch, tokens, heads * size]."""
    q, k, v = (x.swapaxes(1, 2) for x in (q, k, v))
    weights = nn.softmax(jnp.where(visible, q @ k.mT * q.shape[-1] ** -0.5, -jnp.inf))
    return lax.collapse((weights @ v).swapaxes(1, 2), 2)


@dataclass
class Matcher(Twin):
    """Query, key and value are one matrix, whose columns put each head's even features before its odd ones."""

    words: int
    depth: int
    width: int
    heads: int
    tokens: int
    steer: int = 128
    drop: float = 0.1

    def params(self) -> Tree:
        def norm() -> Tree:
            return {**affine(w), "scale": full(self.steer, w), "shift": full(self.steer, w)}

        def block() -> Tree:
            shapes = {"qkv": (w, 3 * w), "mix": (w, w), "up": (w, 4 * w), "down": (4 * w, w)}
            return {"norm1": norm(), "norm2": norm(), **{name: layer(*s, std=0.02) for name, s in shapes.items()}}

        w = self.width
        return {
            "word": normal(self.words, w, std=0.02),
            "segment": normal(2, w, std=0.02),
            "tasks": normal(6, self.steer, std=0.02),
            "norm": norm(),
            "blocks": [block() for _ in range(self.depth)],
            "head": layer(w, 2, std=0.02),
        }

    def loss(
        self, p: Tree, buffers: Tree, key: Array, ids: Array, segments: Array, task: Array, label: Array
    ) -> tuple[Array, Tree]:
        def norm(n: Tree, x: Array) -> Array:
            gain, offset = n["weight"] + condition @ n["scale"], n["bias"] + condition @ n["shift"]
            return layer_norm(x, 1e-12) * gain[:, None] + offset[:, None]

        def rotate(x: Array) -> Array:
            even, odd = jnp.split(x, 2, -1)
            return jnp.concatenate([even * cos - odd * sin, odd * cos + even * sin], -1)

        size = self.width // self.heads
        angle = np.arange(self.tokens)[:, None, None] * 10000 ** (-np.arange(0, size, 2) / size)
        cos, sin = np.cos(angle, dtype=np.float32), np.sin(angle, dtype=np.float32)
        visible, condition, keys = ids > 0, p["tasks"][task], iter(jax.random.split(key, 1 + 2 * self.depth))
        x = dropout(next(keys), norm(p["norm"], p["word"][ids] + p["segment"][segments]), self.drop)
        for block in p["blocks"]:
            q, k, v = jnp.split(linear(block["qkv"], x).reshape(*ids.shape, -1, size), 3, 2)
            y = linear(block["mix"], attention(rotate(q), rotate(k), v, visible[:, None, None]))
            x = norm(block["norm1"], x + dropout(next(keys), y, self.drop))
            y = linear(block["down"], nn.gelu(linear(block["up"], x), approximate=False))
            x = norm(block["norm2"], x + dropout(next(keys), y, self.drop))
        pooled = (x * visible[..., None]).sum(1) / visible.sum(1, keepdims=True)
        return cross_entropy(linear(p["head"], pooled), label).mean(), None

    def update(self, params: Tree, grads: Tree, moments: Tree, step: Array) -> Tree:
        return adam(params, grads, moments, step, 2e-5)


@dataclass
class Ssd(Twin):
    width: int = 64
    classes: int = 21
    drop: float = 0.5

    def params(self) -> Tree:
        def kaiming(size: int, c_in: int, c: int) -> Tree:
            return layer(size, size, c_in, c, std=(2 / (size * size * c_in)) ** 0.5)

        w = self.width
        sizes, channels = [3] + [w * n for n in (1, 2, 4, 8, 8)], [w * n for n in (8, 16, 8, 4, 4, 4)]
        stages = zip(sizes, sizes[1:], (2, 2, 3, 3, 3))
        return {
            "stages": [[kaiming(3, c if i else c_in, c) for i in range(count)] for c_in, c, count in stages],
            "fc6": kaiming(3, 8 * w, 16 * w),
            "fc7": kaiming(1, 16 * w, 16 * w),
            "gain": full(8 * w, value=20),
            "extras": [[kaiming(1, a, b // 2), kaiming(3, b // 2, b)] for a, b in zip(channels[1:], channels[2:])],
            "heads": [layer(3, 3, c, n * (4 + self.classes)) for c, n in zip(channels, SHAPES)],
        }

    def predict(self, p: Tree, key: Array, image: Array) -> Array:
        x, keys = (image.transpose(0, 2, 3, 1) - np.array([123, 117, 104], np.float32)) / 64, jax.random.split(key)
        stages: list[Array] = []
        for stage in p["stages"]:
            x = halve(x) if stages else x
            for c in stage:
                x = nn.relu(conv(c, x, padding=1))
            stages.append(x)
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 1, 1, 1), "SAME")
        x = dropout(keys[0], nn.relu(conv(p["fc6"], x, padding=6, dilation=6)), self.drop)
        unit = stages[3] * lax.rsqrt(jnp.maximum(jnp.square(stages[3]).sum(-1, keepdims=True), 1e-24))
        maps = [unit * p["gain"], dropout(keys[1], nn.relu(conv(p["fc7"], x)), self.drop)]
        for (narrow, wide), stride in zip(p["extras"], (2, 2, 1, 1)):
            maps.append(nn.relu(conv(wide, nn.relu(conv(narrow, maps[-1])), stride, stride - 1)))
        raw = [conv(head, x, padding=1).reshape(len(x), -1, 4 + self.classes) for head, x in zip(p["heads"], maps)]
        return jnp.concatenate(raw, 1)

    def match(self, boxes: Array, labels: Array) -> tuple[Array, Array, Array]:
        """Which anchors cover an object, and the offsets and class that each should predict."""
        centre, size, anchor_low, anchor_high = anchors()
        low, high = jnp.split(boxes[..., None], 2, 2)
        common = jnp.maximum(jnp.minimum(high, anchor_high.T) - jnp.maximum(low, anchor_low.T), 0).prod(2)
        iou = jnp.where(labels[..., None] > 0, common / (size.prod(-1) + (high - low).prod(2) - common), 0)
        positive, nearest = iou.max(1) > 0.5, iou.argmax(1)
        low, high = jnp.split(jnp.take_along_axis(boxes, nearest[..., None], 1), 2, -1)
        shift, extent = (low + high) / 2 - centre, jnp.maximum(high - low, 1e-6)
        wanted = jnp.concatenate([shift / size / 0.1, jnp.log(extent / size) / 0.2], -1)
        return positive, wanted, jnp.where(positive, jnp.take_along_axis(labels, nearest, 1), 0)

    def loss(self, p: Tree, buffers: Tree, key: Array, image: Array, boxes: Array, labels: Array) -> tuple[Array, Tree]:
        offsets, logits = jnp.split(self.predict(p, key, image), [4], -1)
        positive, wanted, wanted_class = self.match(boxes, labels)
        background = jnp.where(positive, 2, nn.softmax(lax.stop_gradient(logits))[..., 0])
        count = jnp.minimum(3 * positive.sum() + len(image), (~positive).sum() - 1)
        hard = background < jnp.sort(background.ravel(), stable=False)[count]
        error = jnp.abs(offsets - wanted)
        box_loss = jnp.where(error < 1, error * error / 2, error - 0.5).sum(-1)
        return (cross_entropy(logits, wanted_class) * (positive | hard) + box_loss * positive).sum() / len(image), None

    def update(self, params: Tree, grads: Tree, moments: Tree, step: Array) -> Tree:
        return adam(params, jax.tree.map(lambda g, p: g + 5e-4 * p, grads, params), moments, step, 1e-3)


@dataclass
class Resnet(Twin):
    width: int = 32
    depth: int = 2

    def units(self) -> dict[str, tuple[int, int, int]]:
        """The size, input channels and output channels of each convolution, which a batch norm follows."""
        sizes = [self.width] + [self.width * n for n in (1, 2, 4) for _ in range(self.depth)]
        units = {"stem": (3, 3, self.width)}
        for i, (a, b) in enumerate(zip(sizes, sizes[1:])):
            units |= {f"first{i}": (3, a, b), f"second{i}": (3, b, b)} | ({f"shortcut{i}": (1, a, b)} if a < b else {})
        return units

    def params(self) -> Tree:
        units = {name: (layer(k, k, a, b, bias=False), affine(b)) for name, (k, a, b) in self.units().items()}
        return {**units, "head": layer(4 * self.width, 10)}

    def buffers(self) -> Tree:
        return {name: statistics(channels) for name, (_, _, channels) in self.units().items()}

    def loss(self, p: Tree, buffers: Tree, key: Array, image: Array, label: Array) -> tuple[Array, Tree]:
        def unit(name: str, x: Array, stride: int = 1) -> Array:
            y = conv(p[name][0], x, stride, self.units()[name][0] // 2)
            y, updated[name] = batch_norm(p[name][1], buffers[name], y)
            return y

        updated: dict[str, Tree] = {}
        x = nn.relu(unit("stem", image.transpose(0, 2, 3, 1) / 255))
        for i in range(3 * self.depth):
            stride = 2 if f"shortcut{i}" in p else 1
            y = unit(f"second{i}", nn.relu(unit(f"first{i}", x, stride)))
            x = nn.relu(y + (unit(f"shortcut{i}", x, stride) if stride > 1 else x))
        return cross_entropy(linear(p["head"], x.mean((1, 2))), label).mean(), updated


@dataclass
class Gpt(Twin):
    words: int = 8000
    tokens: int = 128
    width: int = 256
    heads: int = 4
    depth: int = 4

    def params(self) -> Tree:
        def block() -> Tree:
            shapes = {"qkv": (w, 3 * w), "mix": (w, w), "up": (w, 4 * w), "down": (4 * w, w)}
            return {"norm1": affine(w), "norm2": affine(w), **{name: layer(*s) for name, s in shapes.items()}}

        w = self.width
        return {
            "word": normal(self.words, w, std=0.02),
            "position": normal(self.tokens, w, std=0.02),
            "blocks": [block() for _ in range(self.depth)],
            "norm": affine(w),
            "head": layer(w, self.words, bias=False),
        }

    def loss(self, p: Tree, buffers: Tree, key: Array, ids: Array) -> tuple[Array, Tree]:
        def norm(n: Tree, x: Array) -> Array:
            return layer_norm(x, 1e-5) * n["weight"] + n["bias"]

        x = p["word"][ids[:, :-1]] + p["position"]
        for block in p["blocks"]:
            qkv = linear(block["qkv"], norm(block["norm1"], x)).reshape(len(x), self.tokens, 3 * self.heads, -1)
            q, k, v = jnp.split(qkv, 3, 2)
            x += linear(block["mix"], attention(q, k, v, np.tri(self.tokens, dtype=bool)))
            x += linear(block["down"], nn.gelu(linear(block["up"], norm(block["norm2"], x)), approximate=False))
        return cross_entropy(linear(p["head"], norm(p["norm"], x)), ids[:, 1:]).mean(), None


def lstm_cell(state: Tree, from_input: Array, from_state: Array) -> Tree:
    i, f, candidate, o = jnp.split(from_input + from_state, 4, -1)
    c = nn.sigmoid(f) * state[1] + nn.sigmoid(i) * jnp.tanh(candidate)
    return [nn.sigmoid(o) * jnp.tanh(c), c]


def gru_cell(state: Tree, from_input: Array, from_state: Array) -> Tree:
    x, h = jnp.split(from_input, 3, -1), jnp.split(from_state, 3, -1)
    reset, keep = nn.sigmoid(x[0] + h[0]), nn.sigmoid(x[1] + h[1])
    return [(1 - keep) * jnp.tanh(x[2] + reset * h[2]) + keep * state[0]]


@dataclass
class Recurrent(Twin):
    gates: int
    words: int = 10000
    dim: int = 128
    hidden: int = 128
    depth: int = 2
    directions: int = 2

    def params(self) -> Tree:
        def direction(width: int) -> Tree:
            return {
                "input": layer(width, self.gates * self.hidden),
                "state": layer(self.hidden, self.gates * self.hidden),
            }

        outputs = self.directions * self.hidden
        widths = [self.dim] + [outputs] * (self.depth - 1)
        layers = [[direction(width) for _ in range(self.directions)] for width in widths]
        return {"embedding": normal(self.words, self.dim, std=1), "layers": layers, "head": layer(outputs, 2)}

    def sweep(self, p: Tree, x: Array, reverse: bool) -> Array:
        def advance(state: Tree, from_input: Array) -> Tree:
            state = cell(state, from_input, linear(p["state"], state[0]))
            return state, state[0]

        cell, parts = (lstm_cell, 2) if self.gates == 4 else (gru_cell, 1)
        start = [jnp.zeros((x.shape[1], self.hidden))] * parts
        return lax.scan(advance, start, linear(p["input"], x), reverse=reverse)[1]

    def loss(self, p: Tree, buffers: Tree, key: Array, ids: Array, label: Array) -> tuple[Array, Tree]:
        x = p["embedding"][ids.T]  # time first
        for directions in p["layers"]:
            x = jnp.concatenate([self.sweep(own, x, number == 1) for number, own in enumerate(directions)], -1)
        return cross_entropy(linear(p["head"], x.mean(0)), label).mean(), None


TWINS: dict[str, type[Twin]] = {
    "mlp": Mlp,
    "cnn": Cnn,
    "dkn": Dkn,
    "ade": Ade,
    "matcher": Matcher,
    "ssd": Ssd,
    "resnet": Resnet,
    "gpt": Gpt,
    "lstm": Recurrent,
    "lstm512": Recurrent,
    "lstm1024": Recurrent,
    "gru": Recurrent,
}
