"""Random models of sequences and images with run-time sizes.

A masked model gives each row what the row alone would get. Any other also has operations that read the padding.
"""

import math
from dataclasses import dataclass

import numpy as np
from graph.random_programs import BATCH, replaced

from pytorch.random_models import Model, truth

MOST_ELEMENTS = 1500  # of one row at the bounds


@dataclass
class Signal:
    """f32[batch, channels, sides...], with one side or two. Each is a formula in the declared sizes."""

    text: str
    channels: int
    sides: list[str]
    used: bool = False

    def __str__(self):
        self.used = True
        return self.text

    def changed(self, text, side=None, formula=None, channels=None):
        sides = self.sides if side is None else replaced(self.sides, side, f"({formula})")
        return Signal(text, channels or self.channels, sides)


def along(side, text):
    return f"[:, :, {':, ' * side}{text}]"


class SizedModel(Model):
    """Each method called any_* or padded_* makes a Signal from `x` and one of its sides, or gives None.

    The first kind suits a masked model too.
    """

    def __init__(self, seed, length, *, masked):
        self.masked = masked
        self.ranges, self.signals, self.sized_inputs = {}, [], {}
        super().__init__(seed, length)

    # ---- Sizes ----

    def declare_size(self):
        name, bound = f"n{len(self.ranges)}", self.pick(4, 7, 8, 11, 16, 19, 37)
        self.ranges[name] = range(self.between(1, min(bound // 2, 6)), bound + 1)  # of the rows' lengths
        self.lines.append(f"size {name} <= {bound}" + ", masked" * self.masked)
        return name

    def extents(self, formula):
        """Every value that a side may have."""
        return np.array(eval(formula, dict(zip(self.ranges, np.ix_(*self.ranges.values()), strict=True))))

    def least(self, x, side):
        return int(self.extents(x.sides[side]).min())

    def own(self, x, side):
        """Each row's own length along the side."""
        return f"(0 * own_n0 + {x.sides[side].replace('n', 'own_n')})"

    def visible(self, x, side):
        return f"(arange({x}.shape[{2 + side}]) < {self.own(x, side)}[:, none])"

    def clean(self, x, fill=0, text=None):
        """x, or `text` in its shape, with `fill` in the padding if the model needs that."""
        if not self.masked and self.chance(0.7):
            return text or str(x)
        spreads = ["[:, none]"] if len(x.sides) == 1 else ["[:, none, :, none]", "[:, none, none]"]
        mask = " & ".join(self.visible(x, side) + spread for side, spread in enumerate(spreads))
        return f"where({mask}, {text or x}, {fill})"

    # ---- The whole ----

    def sized_input(self, kind, shape, limit=0, name=None):
        name = name or f"s{len(self.sized_inputs)}"
        self.sized_inputs[name] = kind, shape, limit
        self.lines.append(f"input {name}: {kind}[batch, {', '.join(map(str, shape))}]")
        return name

    def read_signal(self, sides):
        channels = self.pick(1, 2, 3, 4, 8) if len(sides) == 1 else self.between(1, 2)
        if len(sides) == 2:
            text = name = self.sized_input("f32", shape := [channels, *sides])
        elif self.chance(0.5):
            name = self.sized_input("f32", shape := [*sides, channels])
            text = f"{name}.T"
        else:
            rows = self.pick(5, 300)
            name = self.sized_input("i32", shape := sides, rows)
            text = f"{self.layer(f'Embedding({rows}, {channels})')}({name}).T"
        self.lines += [f"own_{size} = lengths({name}, {1 + shape.index(size)})" for size in sides]
        self.keep(Signal(f"{text} + {self.weight([(channels, 0)] + [(1, 0)] * len(sides))}", channels, sides))

    def keep(self, signal):
        name = f"u{len(self.signals)}"
        self.lines.append(f"{name} = {signal}")
        self.signals.append(signal.changed(name))

    def try_operation(self, operation):
        before = len(self.lines), dict(self.weights), [signal.used for signal in self.signals]
        x = self.signals[-1] if self.chance(0.6) else self.random.choice(self.signals)
        made = operation(x, self.between(0, len(x.sides) - 1))
        extents = [self.extents(side) for side in made.sides] if made else []
        fits = made and made.channels * math.prod(extent.max() for extent in extents) <= MOST_ELEMENTS
        if fits and min(extent.min() for extent in extents) >= 1 and len(made.sides[0] + made.sides[-1]) < 300:
            self.keep(made)
            return
        del self.lines[before[0] :]
        self.weights = before[1]
        for signal, used in zip(self.signals, before[2], strict=True):
            signal.used = used

    def start(self):
        sizes = [self.declare_size() for _ in range(self.between(2, 3))]
        for sides in [sizes[:2], *([size] for size in sizes[2:])] if self.chance(0.4) else [[size] for size in sizes]:
            self.read_signal(sides)

    def grow(self, length):
        kinds = ("any_",) if self.masked else ("any_", "padded_")
        names = [name for name in dir(self) if name.startswith(kinds)] + ["any_convolution", "any_scan"] * 2
        wanted = len(self.signals) + length
        while len(self.signals) < wanted:
            self.try_operation(getattr(self, self.random.choice(names)))

    def summary(self, x):
        """[batch, channels]"""
        axes = [2, 3][: len(x.sides)]
        if self.chance(0.25):
            return f"max({self.clean(x, -2, f'sin({x})')}, {axes})"
        count = " * ".join(self.own(x, side) for side in range(len(x.sides)))
        return f"sum({self.clean(x, 0, f'sin({x})')}, {axes}) / ({count})[:, none]"

    def token_task(self):
        """A label for each position, whose padding the loss ignores."""
        x = [signal for signal in self.signals if signal.sides[-1] in self.ranges][-1]
        sequence = f"sum({self.clean(x)}, 2)" if len(x.sides) == 2 else x
        self.sized_input("i32", x.sides[-1:], 3, "tags")
        self.lines.append(f"output tagged = {self.layer(f'Linear({x.channels}, 3)')}(tanh({sequence}).T)")
        metrics = ["accuracy(argmax(tagged, 2), tags, tags >= 0)"]
        if self.masked:  # this one keeps every position, so evaluation pads all batches alike
            metrics.append("pearson(tagged[..., 0], f32(tags), tags >= 0)")
        return "cross_entropy(tagged.T, tags)", metrics

    def finish(self):
        ends, width = [signal for signal in self.signals if not signal.used], self.between(2, 5)
        self.lines += [f"output y{x.text} = {x}" for x in ends]
        head = self.layer(f"Linear({sum(x.channels for x in ends)}, {width})")
        noise = f"sin({self.input('f32', [BATCH, (width, 0)])} + {self.input('f32', [BATCH, (1, 0)])} / 7)"
        self.lines.append(f"output scores = {head}(cat([{', '.join(map(self.summary, ends))}], 1)) + {noise}")
        loss, metrics = self.pick(self.classification, self.distillation, self.tagging, self.regression)(width)
        if self.chance(0.5):
            token_loss, token_metrics = self.token_task()
            loss, metrics = f"{loss} + {token_loss}", metrics + token_metrics
        self.lines += [f"metric m{number} = {metric}" for number, metric in enumerate(metrics)]
        return "\n".join([*self.lines, f"loss = {loss}", f"train {{\n  optimizer = {self.settings()}\n}}\n"])

    def draw_rows(self, generator, rows):
        """A column with run-time sizes is a list of arrays."""
        lengths = [{name: generator.choice(choices) for name, choices in self.ranges.items()} for _ in range(rows)]

        def cell(kind, shape, limit, own):
            shape = [own.get(size, size) for size in shape]
            return generator.integers(0, limit, shape) if kind == "i32" else np.float32(generator.normal(size=shape))

        sized = {name: [cell(*declared, own) for own in lengths] for name, declared in self.sized_inputs.items()}
        return super().draw_rows(generator, rows) | sized

    # ---- Position by position ----

    def any_channels(self, x, _side):
        width, last = self.pick(1, 3, 4, 8, 17), 1 + len(x.sides)
        text, layer = f"{x}.transpose(1, {last})", self.layer(f"Linear({x.channels}, {width})")
        if self.chance(0.3):
            text = f"layer_norm({text}, [{x.channels}], eps = 0.1)"
        if len(x.sides) == 1 and self.chance(0.5):
            return x.changed(
                f"{layer}({text}.reshape([-1, {x.channels}])).reshape([batch, -1, {width}]).T", channels=width
            )
        return x.changed(f"gelu({layer}({text})).transpose(1, {last})", channels=width)

    def any_positions(self, x, side):
        size, spread = f"{x}.shape[{2 + side}]", "[..., none]" * (len(x.sides) - 1 - side)
        if self.chance(0.4):
            return x.changed(f"{x} * cos(arange(1, 2 * {size}, 2) / 5){spread}")
        table = self.weight([(2 * int(self.extents(x.sides[side]).max()), 0)])
        return x.changed(f"{x} + {table}[:{size}]{spread}")

    def any_pair(self, x, _side):
        y = self.random.choice([signal for signal in self.signals if signal.sides == x.sides])
        if y.channels == x.channels and self.chance(0.6):
            return x.changed(f"{x} * tanh({y}) - {y}")
        return x.changed(f"cat([{x}, sin({y})], 1)", channels=x.channels + y.channels)

    # ---- Moving positions ----

    def any_slice(self, x, side):
        start, dropped, step = self.between(0, 2), self.between(0, 2), self.pick(1, 1, 2, 3)
        if self.chance(0.15):
            count = self.between(1, self.least(x, side))
            return x.changed(f"{x}{along(side, f':{count}')}", side, count)
        text = f"{x}{along(side, f'{start}:{-dropped or str()}:{step}')}"
        return x.changed(text, side, f"({x.sides[side]} + {step - 1 - start - dropped}) // {step}")

    def any_padding(self, x, side):
        before, after, fill = self.between(-1, 2), self.between(0, 3), self.pick(0, 0.5)
        amounts = [0, 0] * (len(x.sides) - 1 - side) + [before, after]
        text = f"pad({self.clean(x, fill)}, {amounts}, value = {fill})"
        return x.changed(text, side, f"{x.sides[side]} + {before + after}")

    def any_prefix(self, x, side):
        return x.changed(f"cat([cos({x}{along(side, ':1')}), {x}], {2 + side})", side, f"{x.sides[side]} + 1")

    def any_repeat(self, x, side):
        factors = replaced([1] * len(x.sides), side, 2)
        text = self.pick(f"repeat_interleave({x}, 2, {2 + side})", f"interpolate({x}, scale_factor = {factors})")
        return x.changed(text, side, f"2 * {x.sides[side]}")

    def any_frames(self, x, side):
        if len(x.sides) == 2:
            return None
        count = self.between(2, 3)
        frames = f"{x}[..., :{x}.shape[2] // {count} * {count}].reshape([batch, {x.channels}, -1, {count}])"
        return x.changed(f"{frames}.T.flatten(1, 2)", side, f"{x.sides[side]} // {count}", count * x.channels)

    def any_reversal(self, x, side):
        if len(x.sides) == 2:
            return Signal(f"{x}.T", x.channels, x.sides[::-1])
        places = f"clamp({self.own(x, side)}[:, none] - 1 - arange({x}.shape[2]), min = 0)"
        return x.changed(f"gather({x}, 2, {places}[:, none].expand({x}.shape))")

    # ---- Along a side ----

    def any_along(self, x, side):
        axis, count = 2 + side, f"{self.own(x, side)}.reshape({[-1, 1] + [1] * len(x.sides)})"
        forms = [
            f"tanh(cumsum({x}, {axis}) / 3)",
            f"3 * softmax({self.clean(x, -1000)}, {axis})",
            f"{x} - sum({self.clean(x)}, {axis}, true) / {count}",
            f"sort({self.clean(x, -2, f'sin({x})')}, {axis}, true)[0]",
        ]
        return x.changed(self.random.choice(forms))

    def any_reduction(self, x, side):
        if len(x.sides) == 1:
            return None
        text = self.pick(
            f"sum({self.clean(x)}, {2 + side}) / 3", f"logsumexp({self.clean(x, -30, f'sin({x})')}, {2 + side})"
        )
        return Signal(text, x.channels, replaced(x.sides, side))

    def sequence_pair(self, x):
        """Another sequence with as many channels as the sequence x."""
        if len(x.sides) == 2:
            return None
        y = self.random.choice([signal for signal in self.signals if len(signal.sides) == 1])
        return y, f"{self.layer(f'Linear({y.channels}, {x.channels})')}({y}.T)"

    def any_attention(self, x, _side):
        if not (pair := self.sequence_pair(x)):
            return None
        y, keys = pair
        is_causal = y.sides == x.sides and self.chance(0.4)
        mask = "is_causal = true" if is_causal else f"{self.visible(y, 0)}[:, none]"
        return x.changed(f"scaled_dot_product_attention({x}.T, {keys}, tanh({keys}), {mask}).T")

    def any_table(self, x, _side):
        if not (pair := self.sequence_pair(x)):
            return None
        y, keys = pair
        if self.chance(0.5):
            return Signal(f"tanh({x}.T @ {keys}.T)[:, none]", 1, x.sides + y.sides)
        return Signal(f'einsum("bci,bjc->bcij", [tanh({x}), {keys}])', x.channels, x.sides + y.sides)

    def any_scan(self, x, _side):
        if len(x.sides) == 2:
            return None
        width, ys, last = self.loop(f"{x}.T", x.channels, self.visible(x, 0))
        return x.changed(f"{f'{ys}.T' if ys else f'{x}[:, :1]'} + {last}[..., none]", channels=width)

    def any_recurrent_layer(self, x, _side):
        if len(x.sides) == 2:
            return None
        kind, width, directions = self.pick("LSTM", "GRU"), self.pick(1, 3, 8), self.between(1, 2)
        options = f"{self.between(1, 2)}, bidirectional = {truth(directions == 2)}, batch_first = true"
        layer = self.layer(f"{kind}({x.channels}, {width}, {options})")
        lengths = f", lengths = {self.own(x, 0)}" if self.masked or self.chance(0.6) else ""
        self.lines.append(f"{layer}_results = {layer}({x}.T{lengths})")
        state = f"{layer}_results[1]" + f"[{self.between(0, 1)}]" * (kind == "LSTM")
        return x.changed(f"{layer}_results[0].T + mean({state}, [0, 2])[:, none, none]", channels=width * directions)

    # ---- Windows ----

    def any_convolution(self, x, _side):
        groups = self.pick(1, 1, x.channels)
        width = groups * (self.pick(1, 2, 3, 8, 16) if groups == 1 else 1)
        kernel, stride, padding, dilation = (
            [self.pick(*choices) for _ in x.sides] for choices in ([1, 2, 3, 3, 4], [1, 1, 2, 3], [0, 1, 2], [1, 1, 2])
        )
        geometry = list(zip(x.sides, kernel, stride, padding, dilation, strict=True))
        options = f"{x.channels}, {width}, {kernel}, {stride}, {padding}, dilation = {dilation}, groups = {groups}"
        if len(x.sides) == 2 and self.chance(0.3):
            layer = self.layer(f"ConvTranspose2d({options})")
            sides = [f"(({n} - 1) * {s} + {d * (k - 1) + 1 - 2 * p})" for n, k, s, p, d in geometry]
        else:
            layer = self.layer(f"Conv{len(x.sides)}d({options})")
            sides = [f"(({n} + {2 * p - d * (k - 1) - 1}) // {s} + 1)" for n, k, s, p, d in geometry]
        return Signal(f"tanh({layer}({self.clean(x)}))", width, sides)

    def any_pool(self, x, _side):
        sides, is_maximum = ["1", *x.sides][-2:], self.chance(0.5)
        kernel, stride = ([1 if side == "1" else self.between(1, 3) for side in sides] for _ in range(2))
        padding = [self.between(0, k // 2) for k in kernel]
        plain = self.masked and not is_maximum  # an average that leaves some of a window out depends on the padding
        ceil_mode = not plain and self.chance(0.5)
        image = self.clean(x, -2 if is_maximum else 0, f"sin({x})") + "[:, :, none]" * (len(x.sides) == 1)
        options = f"{kernel}, {stride}, {padding}, ceil_mode = {truth(ceil_mode)}"
        if not is_maximum and not plain:
            options += self.option("count_include_pad", "false")
        text = f"{'max' if is_maximum else 'avg'}_pool2d({image}, {options})" + "[:, :, 0]" * (len(x.sides) == 1)
        geometry = zip(sides, kernel, stride, padding, strict=True)
        sides = [f"(({n} + {2 * p - k + ceil_mode * min(s - 1, k - 1 - p)}) // {s} + 1)" for n, k, s, p in geometry]
        return Signal(text, x.channels, sides[-len(x.sides) :])

    # ---- What reads the padding ----

    def padded_edges(self, x, side):
        amounts = [self.between(0, min(2, self.least(x, side) - 1)) for _ in range(2)]
        every = [0, 0] * (len(x.sides) - 1 - side) + amounts + [0, 0] * side
        mode = self.pick("reflect", "replicate", "circular")
        return x.changed(f'pad({x}, {every}, "{mode}")', side, f"{x.sides[side]} + {sum(amounts)}")

    def padded_to_multiple(self, x, side):
        amounts = "0, 0, " * (len(x.sides) - 1 - side) + f"0, -{x}.shape[{2 + side}] % 4" + ", 0, 0" * side
        mode = self.pick("constant", "replicate")
        return x.changed(f'pad({x}, [{amounts}], "{mode}")', side, f"({x.sides[side]} + 3) // 4 * 4")

    def padded_reorder(self, x, side):
        axis = 2 + side
        forms = [f"flip({x}, [{axis}])", f"roll({x}, {self.between(-5, 5)}, {axis})", f"tril({x}, 1)"]
        return x.changed(self.pick(*forms, f"{x} + {x}{along(side, '-1:')}"))

    def padded_join(self, x, side):
        def others(signal):
            return signal.channels, len(signal.sides), replaced(signal.sides, side)

        y = self.random.choice([signal for signal in self.signals if others(signal) == others(x)])
        return x.changed(f"cat([{x}, 2 * {y}], {2 + side})", side, f"{x.sides[side]} + {y.sides[side]}")

    def padded_part(self, x, side):
        if len(x.sides) == 2 and self.chance(0.5):
            return Signal(f"{x}.flatten(2)", x.channels, [f"({x.sides[0]} * {x.sides[1]})"])
        if self.chance(0.5):
            return x.changed(f"chunk({x}, 2, {2 + side})[1]", side, f"{x.sides[side]} // 2")
        count = self.between(1, self.least(x, side))
        return x.changed(f"topk({x}, {count}, {2 + side}, true)[0]", side, count)

    def padded_resize(self, x, _side):
        smooth = ["linear", "bilinear"][len(x.sides) - 1]
        mode = self.pick('"nearest"', f'"{smooth}"', f'"{smooth}", align_corners = true')
        y = self.random.choice([signal for signal in self.signals if len(signal.sides) == len(x.sides)])
        return Signal(f"interpolate({x}, {y.text}.shape[2:], mode = {mode})", x.channels, y.sides)

    def padded_norm(self, x, side):
        if self.least(x, side) < 2:
            return None
        constructor = self.pick(f"BatchNorm{len(x.sides)}d({x.channels}, 0.1)", f"GroupNorm(1, {x.channels}, 0.1)")
        return x.changed(f"{self.layer(constructor)}({x})")
