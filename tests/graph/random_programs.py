"""Seeded random models over all the ops. A size is a pair (c, k), which stands for c * batch**k."""

import math
import random
from dataclasses import dataclass

import numpy as np

BATCH, ONE = (1, 1), (1, 0)
SIZES = [1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 16, 17, 24, 33, 48, 65, 130]
GUESSED_BATCH = 6
MOST_ELEMENTS = 6000
MOST_RANK = 5


def size_text(size):
    scale, power = size
    return " * ".join([str(scale)] * (scale != 1 or not power) + ["batch"] * power)


def shape_text(shape):
    return "[" + ", ".join(map(size_text, shape)) + "]"


def product(shape):
    return math.prod(scale for scale, _ in shape), sum(power for _, power in shape)


def elements(shape):
    scale, power = product(shape)
    return scale * GUESSED_BATCH**power


def replaced(shape, axis, *sizes):
    return [*shape[:axis], *sizes, *shape[axis + 1 :]]


def subscript(axis, text):
    return "[" + ":, " * axis + text + "]"


@dataclass
class Value:
    """An f32 tensor. It is `exact` if no rounding went into it, so that every implementation sees the same ties."""

    name: str
    shape: list
    exact: bool = False
    used: bool = False

    def __str__(self):
        self.used = True
        return self.name


class Program:
    """Each method called op_* makes an expression from `x`, and gives it with its shape, or None if it does not apply.

    Programs with one seed begin alike, so a failure shrinks with `length`.
    """

    def __init__(self, seed, length=14, *, mix_rows=True):
        self.random = random.Random(seed)
        self.mix_rows = mix_rows
        self.values: list[Value] = []
        self.lines, self.inputs, self.weights = [], {}, {}
        self.optimizer = self.pick(
            "sgd(0.25)", "sgd(0.25)", "sgd(0.25, momentum = 0.5)", "adam(0.25, eps = 0.5)\n  clip_norm = 2"
        )
        self.start()
        self.grow(length)
        self.text = self.finish()

    def grow(self, length):
        operations = [name for name in dir(self) if name.startswith("op_")]
        operations += ["op_unary", "op_binary", "op_binary", "op_reshape", "op_permute", "op_reduce", "op_matmul"] * 2
        operations.append("op_convolution")
        while len(self.values) <= length:
            self.attempt(getattr(self, self.random.choice(operations)))

    # ---- Choices ----

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def between(self, low, high):
        return self.random.randint(low, high)

    def size(self):
        return self.random.choice(SIZES), 0

    def axes(self, x, *, constant=False):
        return [axis for axis, size in enumerate(x.shape) if not size[1] or (self.mix_rows and not constant)]

    def axis(self, x, *, constant=False):
        return self.random.choice(self.axes(x, constant=constant) or [None])

    def some_axes(self, x):
        return [axis for axis in self.axes(x) if self.chance(0.45)]

    # ---- Declarations ----

    def input(self, kind, shape, limit=0):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = kind, [scale for scale, _ in shape[1:]], limit
        self.lines.append(f"input {name}: {kind}{shape_text(shape)}")
        return name

    def weight(self, shape):
        name = f"w{len(self.weights)}"
        self.weights[name] = [scale for scale, _ in shape]
        self.lines.append(f"param {name}: f32{shape_text(shape)} = 0")
        return name

    def like(self, shape):
        """A weight that broadcasts to the shape."""
        return self.weight([ONE if size[1] or self.chance(0.3) else size for size in shape])

    def indices(self, shape, limit):
        """Integers from 0 to limit - 1."""
        if shape and shape[0] == BATCH and product(shape)[1] == 1:
            return self.input("i32", shape, limit)
        count = f"arange({size_text(product(shape))})"
        return f"(({count} * {self.between(3, 40)} // {self.between(1, 5)}) % {limit}).reshape({shape_text(shape)})"

    def bind(self, text, shape, exact=False):
        value = Value(f"v{len(self.values)}", shape, exact)
        self.lines.append(f"{value.name} = {text}  # {shape_text(shape)}")
        self.values.append(value)

    def start(self):
        shape = [BATCH] + [self.size() for _ in range(self.between(1, 3))]
        while elements(shape) > MOST_ELEMENTS // 2:
            shape.pop()
        pixels = self.chance(0.25)
        x = f"{self.input('u8', shape, 256)} / 128" if pixels else self.input("f32", shape)
        self.bind(f"{x} + {self.like(shape)}", shape, exact=True)

    def attempt(self, operation):
        before = len(self.lines), dict(self.inputs), dict(self.weights), [value.used for value in self.values]
        x = self.values[-1] if self.chance(0.6) else self.random.choice(self.values)
        made = operation(x)
        if made and elements(made[1]) <= MOST_ELEMENTS and len(made[1]) <= MOST_RANK and product(made[1])[1] <= 2:
            self.bind(*made)
            return
        del self.lines[before[0] :]
        self.inputs, self.weights = before[1:3]
        for value, used in zip(self.values, before[3], strict=True):
            value.used = used

    def as_output(self, x):
        text, shape = x.name, x.shape
        power = product(shape)[1]
        if not power:
            return f"zeros([batch, 1]) + {text}.reshape([1, -1])"
        if power == 2:
            return f"sum({text}.reshape([batch, batch, -1]), 1)"
        return f"{text}.transpose(0, {next(i for i, size in enumerate(shape) if size[1])}).reshape([batch, -1])"

    def finish(self):
        ends = [value for number, value in enumerate(self.values) if not value.used or number % 7 == 6]
        outputs = [f"output y{value.name} = {self.as_output(value)}" for value in ends]
        terms = [f"sum(sin({x} + {i})) / {math.sqrt(elements(x.shape)):.1f}" for i, x in enumerate(ends)]
        loss = " + ".join([*terms, "mean(v0 * v0) / 8"])
        return "\n".join([*self.lines, *outputs, f"loss = {loss}", f"train {{\n  optimizer = {self.optimizer}\n}}\n"])

    # ---- Data ----

    def draw_rows(self, generator, rows):
        def column(kind, shape, limit):
            if kind == "f32":
                return (generator.integers(-24, 25, [rows, *shape]) / 16).astype(np.float32)
            return generator.integers(0, limit, [rows, *shape]).astype(np.uint8 if kind == "u8" else np.int32)

        return {name: column(*declaration) for name, declaration in self.inputs.items()}

    def draw_weights(self, generator):
        return {name: np.float32(generator.integers(-64, 65, shape) / 64) for name, shape in self.weights.items()}

    # ---- Elementwise ----

    def op_unary(self, x):
        form = self.pick(
            *[
                "tanh(@)",
                "sigmoid(@)",
                "erf(@)",
                "sin(@)",
                "cos(@)",
                "-@",
                "gelu(@)",
                "silu(@)",
                "softplus(@)",
                "elu(@)",
            ],
            *[
                "exp(-@ * @)",
                "expm1(tanh(@))",
                "log(@ * @ + 1)",
                "log1p(@ ** 2)",
                "sqrt(@ * @ + 1)",
                "rsqrt(@ ** 2 + 1)",
            ],
            *["relu(@)", "abs(@)", "leaky_relu(@)", "clamp(@, -0.7, 0.6)", "(@ * @ + 1) ** 0.3", "@ * 1 + 0", "@ / 4"],
            *["@ - detach(@) / 2", "@ / batch", "tanh(@) ** 3"],
        )
        return form.replace("@", str(x)), x.shape

    def op_stepped(self, x):
        form = self.pick(
            *["floor(@) + @", "ceil(@) - @", "round(@ * 2) - @", "sign(@) * @", "@ % 0.75", "@ // 0.5 - @"],
            *["@ + i32(@ * 4) % 3", "@ - i32(@ * 4) // 3", "@ + ((@ > 0) & (@ != 1) | ~(@ >= -1))"],
        )
        return (form.replace("@", str(x)), x.shape, True) if x.exact else None

    def partner(self, x):
        fitting = [y for y in self.values if len(y.shape) <= len(x.shape) and y is not x]
        fitting = [y for y in fitting if all(b in (a, ONE) for a, b in zip(x.shape[::-1], y.shape[::-1], strict=False))]
        if fitting and self.chance(0.7):
            return self.random.choice(fitting)
        if x.shape[:1] == [BATCH] and product(x.shape)[1] == 1 and self.chance(0.3):
            return Value(self.input("f32", x.shape), x.shape, exact=True)
        return Value(self.like(x.shape[self.between(0, len(x.shape)) :]), [], exact=True)

    def op_binary(self, x):
        y = self.partner(x)
        forms = ["{0} + {1}", "{1} - {0}", "{0} * tanh({1})", "{0} / ({1} * {1} + 1)", "(abs({0}) + 1) ** sin({1})"]
        if x.exact and y.exact:
            forms += ["maximum({0}, {1})", "minimum({1}, {0})", "where({0} <= {1}, {0}, 2 * {1})"]
        form = self.random.choice(forms)
        return form.format(x, y), x.shape, x.exact and y.exact and form not in forms[2:5]

    def op_random(self, x):
        shape = shape_text(x.shape)
        forms = [
            f"dropout({x}, 0.3)",
            f"{x} * rand({shape})",
            f"{x} + randn({shape})",
            f"{x} + randint(-2, 3, {shape})",
        ]
        return self.random.choice(forms), x.shape

    # ---- Views ----

    def op_reshape(self, x):
        factors = []
        for scale, power in x.shape:
            divisor = self.random.choice([d for d in range(1, scale + 1) if scale % d == 0])
            factors += [size for size in [(divisor, 0), *[BATCH] * power, (scale // divisor, 0)] if size != ONE]
        if self.mix_rows and self.chance(0.25):
            self.random.shuffle(factors)
        shape: list = []
        for factor in factors:
            merges = shape and self.chance(0.45) and not (shape[-1][1] and factor[1])
            shape = [*shape[:-1], product([shape[-1], factor])] if merges else [*shape, factor]
        if self.chance(0.25):
            shape.insert(self.between(0, len(shape)), ONE)
        return f"{x}.reshape({shape_text(shape)})", shape, x.exact

    def op_permute(self, x):
        order = self.random.sample(range(len(x.shape)), len(x.shape))
        return (f"{x}.permute({order})", [x.shape[axis] for axis in order], x.exact) if order else None

    def op_expand(self, x):
        axis = self.between(0, len(x.shape))
        shape = [*x.shape[:axis], self.size() if product(x.shape)[1] else BATCH, *x.shape[axis:]]
        return f"{x}.unsqueeze({axis}).expand({shape_text(shape)})", shape, x.exact

    def op_slice(self, x):
        if not x.shape:
            return None
        axis = self.between(0, len(x.shape) - 1)
        scale, power = x.shape[axis]
        start, step = self.between(0, scale - 1), 1 if power else self.pick(1, 1, 2, 3)
        stop = self.between(start + 1, scale)
        if not power and self.chance(0.3):
            return f"{x}{subscript(axis, str(start))}", replaced(x.shape, axis), x.exact
        text = f"{size_text((start, power if start else 0))}:{size_text((stop, power))}" + f":{step}" * (step > 1)
        return f"{x}{subscript(axis, text)}", replaced(x.shape, axis, (len(range(start, stop, step)), power)), x.exact

    def op_interleave(self, x):
        axis = self.axis(x, constant=True)
        if axis is None or x.shape[axis][0] % 2:
            return None
        half = x.shape[axis][0] // 2
        first, second = (subscript(axis, text) for text in self.pick(["0::2", "1::2"], [f":{half}", f"{half}:"]))
        return f"{x}{first} * sigmoid({x}{second})", replaced(x.shape, axis, (half, 0))

    def op_reorder(self, x):
        axis = self.axis(x)
        if axis is None:
            return None
        if x.shape[axis][1] or self.chance(0.5):
            return f"flip({x}, {sorted({axis, *self.some_axes(x)})})", x.shape, x.exact
        if len(x.shape) > 1 and self.chance(0.3):
            return f"{self.pick('tril', 'triu')}({x}, {self.between(-1, 1)})", x.shape, x.exact
        return f"roll({x}, {self.between(-3, 3)}, {axis})", x.shape, x.exact

    def op_repeat(self, x):
        axis = self.axis(x, constant=True)
        if axis is None:
            return None
        return f"repeat_interleave({x}, 2, {axis})", replaced(x.shape, axis, (2 * x.shape[axis][0], 0)), x.exact

    def op_pad(self, x):
        widths, shape = [], list(x.shape)
        for axis in reversed(range(len(shape))[-self.between(1, 2) :]):
            if shape[axis][1]:
                break
            widths += [self.between(0, 2), self.between(0, 3)]
            shape[axis] = shape[axis][0] + sum(widths[-2:]), 0
        return (f"pad({x}, {widths}, value = {self.pick(0, 0, 0.5)})", shape, x.exact) if widths else None

    def op_concat(self, x):
        if not x.shape:
            return None
        axis = self.between(0, len(x.shape) - 1)
        power = x.shape[axis][1]

        def off_axis(y):
            return len(y.shape) == len(x.shape) and y.shape[axis][1] == power and replaced(y.shape, axis, ONE)

        parts = [x, *self.random.choices([y for y in self.values if off_axis(y) == off_axis(x)], k=self.between(1, 2))]
        text = ", ".join(self.pick("{}", "{}", "2 * {}", "-{}").format(part) for part in parts)
        exact = all(part.exact for part in parts)
        if all(part.shape == x.shape for part in parts) and self.chance(0.4):
            axis += self.between(0, 1)
            return f"stack([{text}], {axis})", [*x.shape[:axis], (len(parts), 0), *x.shape[axis:]], exact
        length = sum(part.shape[axis][0] for part in parts), power
        return f"cat([{text}], {axis})", replaced(x.shape, axis, length), exact

    # ---- Along axes ----

    def op_reduce(self, x):
        axes, keep = self.some_axes(x), self.chance(0.5)
        if not axes:
            return None
        name = self.pick("sum", "mean", "max", "min", "logsumexp")
        count = elements([x.shape[axis] for axis in axes])
        scale = f" / {math.sqrt(count):.1f}" if name == "sum" else ""
        shape = [ONE if axis in axes else size for axis, size in enumerate(x.shape) if keep or axis not in axes]
        return f"{name}({x}, {axes}, keepdim = {str(keep).lower()}){scale}", shape, x.exact and name in ("max", "min")

    def op_along(self, x):
        axis = self.axis(x)
        if axis is None:
            return None
        forms = ["3 * softmax({0}, {1})", "log_softmax({0}, {1})", "tanh(cumsum({0}, {1}) / 4)"]
        forms += ["{0} - mean({0}, {1}, keepdim = true) / 2", "{0} * rsqrt(mean({0} ** 2, {1}, keepdim = true) + 1)"]
        if not x.shape[-1][1]:
            forms += [f"layer_norm({{0}}, [{x.shape[-1][0]}], eps = 0.1)"] * 2
        return self.random.choice(forms).format(x, axis), x.shape

    def op_order(self, x):
        axis = self.axis(x)
        if axis is None or not x.exact:
            return None
        forms = ["sort({0}, {1}, descending = {2})[0]", "{0} + argsort({0}, {1}, descending = {2}) % 4 / 4"]
        forms += [f"{{0}} + {name}({{0}}, {{1}}, keepdim = true) % 4 / 4" for name in ("argmax", "argmin")]
        return self.random.choice(forms).format(x, axis, self.pick("true", "false")), x.shape, True

    # ---- Computed places ----

    def op_gather(self, x):
        axis = self.axis(x, constant=True)
        if axis is None:
            return None
        shape = replaced(x.shape, axis, self.size())
        return f"gather({x}, {axis}, {self.indices(shape, x.shape[axis][0])})", shape, x.exact

    def op_scatter(self, x):
        axis = self.axis(x)
        if axis is None:
            return None
        shape = replaced(x.shape, axis, self.size())
        base = f"zeros({shape_text(shape)})" + (f" + {self.like(shape)}" if self.chance(0.5) else "")
        return f"tanh(scatter_add({base}, {axis}, {self.indices(x.shape, shape[axis][0])}, {x}) / 2)", shape

    def op_lookup(self, x):
        if not x.shape or x.shape[0][1] or self.chance(0.5):
            rows = self.pick(3, 10, 300), 0
            if not x.shape or x.shape[-1][1]:
                return None
            table = self.weight([rows, x.shape[-1]])
            terms = [f"{table}[{self.indices(x.shape[:-1], rows[0])}]" for _ in range(self.between(1, 2))]
            return f"{x} + " + " - ".join(terms), x.shape, x.exact
        shape = [self.size() if product(x.shape)[1] else BATCH, *[self.size()] * self.between(0, 1)]
        return f"{x}[{self.indices(shape, x.shape[0][0])}]", shape + x.shape[1:], x.exact

    # ---- Products ----

    def op_matmul(self, x):
        if len(x.shape) < 2:
            return None
        *lead, rows, depth = x.shape
        scale = f"{math.sqrt(elements([depth])):.1f}"
        if (depth[1] or self.chance(0.35)) and (self.mix_rows or not (rows[1] or depth[1])):
            y = self.random.choice([y for y in self.values if y.shape == x.shape])
            return f"{x} @ tanh({y}).T / {scale}", [*lead, rows, rows]
        if depth[1]:
            return None
        width = self.size()
        if self.chance(0.5):
            text = f"linear({x}, {self.weight([width, depth])}, {self.weight([width])})"
        else:
            text = (
                f"{x} @ {self.weight([*(ONE if size[1] or self.chance(0.7) else size for size in lead), depth, width])}"
            )
        return f"{self.pick('', 'relu', 'tanh')}({text} / {scale})", [*lead, rows, width]

    def op_recurrence(self, x):
        if len(x.shape) < 3 or x.shape[1][1] or x.shape[-1][1] or x.shape[1][0] > 6:
            return None
        matrix, text = self.weight([x.shape[-1]] * 2), f"{x}[:, 0]"
        for time in range(1, x.shape[1][0]):
            text = f"tanh({text} @ {matrix} / {math.sqrt(x.shape[-1][0]):.1f} + {x}[:, {time}])"
        return text, replaced(x.shape, 1)

    def as_images(self, x):
        """x as [n, c, h, w], with the four sizes."""
        if len(x.shape) == 4 and not product(x.shape[1:])[1] and self.chance(0.8):
            return str(x), x.shape[0], *(scale for scale, _ in x.shape[1:])
        rest, power = product(x.shape[1:])
        if power or rest < 6:
            return None
        sides = []
        for _ in range(2):
            sides.append(self.random.choice([d for d in range(1, min(rest, 12) + 1) if rest % d == 0][-3:]))
            rest //= sides[-1]
        return f"{x}.reshape([{size_text(x.shape[0])}, {rest}, {sides[0]}, {sides[1]}])", x.shape[0], rest, *sides

    def op_convolution(self, x):
        if not (images := self.as_images(x)):
            return None
        text, count, channels, *sides = images
        groups = self.pick(1, 1, self.random.choice([g for g in range(1, channels + 1) if channels % g == 0]))
        each = self.pick(1, 2, 3, 5, 8, 17) if groups == 1 else self.between(1, 3)
        kernel, stride, padding, dilation = (
            [self.pick(*choices) for _ in sides] for choices in ([1, 2, 3, 3], [1, 1, 2, 3], [0, 1, 2], [1, 1, 1, 2])
        )
        if self.chance(0.35):  # the commonest kind, which has paths of its own
            kernel, stride, dilation = [3, 3], [1, 1], [1, 1]
        geometry = list(zip(sides, kernel, stride, padding, dilation, strict=True))
        if self.chance(0.25):
            name, weight = "conv_transpose2d", [channels, each, *kernel]
            out = [(n - 1) * s - 2 * p + d * (k - 1) + 1 for n, k, s, p, d in geometry]
        else:
            name, weight = "conv2d", [each * groups, channels // groups, *kernel]
            out = [(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in geometry]
        if min(out) < 1:
            return None
        operands = [text, self.weight([(n, 0) for n in weight]), self.weight([(each * groups, 0)])]
        options = f"stride = {stride}, padding = {padding}, dilation = {dilation}, groups = {groups}"
        scale = math.sqrt(channels // groups * math.prod(kernel))
        return f"{name}({', '.join(operands)}, {options}) / {scale:.1f}", [
            count,
            *((n, 0) for n in [each * groups, *out]),
        ]

    def op_pool(self, x):
        if not (images := self.as_images(x)):
            return None
        text, count, channels, *sides = images
        kernel, stride = [self.between(1, 3) for _ in sides], [self.between(1, 3) for _ in sides]
        padding = [self.between(0, k // 2) for k in kernel]
        out = [(n + 2 * p - k) // s + 1 for n, k, s, p in zip(sides, kernel, stride, padding, strict=True)]
        name = self.pick("max_pool2d", "avg_pool2d")
        shape = [count, *((n, 0) for n in [channels, *out])]
        return (f"{name}({text}, {kernel}, {stride}, {padding})", shape) if min(out) > 0 else None
