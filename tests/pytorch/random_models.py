"""Random programs with the library's layers, losses, metrics and optimisers, and without random numbers."""

import math

from graph.random_programs import BATCH, Program, product, replaced


def truth(value):
    return "true" if value else "false"


def constant_sizes(*sizes):
    return [(size, 0) for size in sizes]


class Model(Program):
    """Each line is also Python, once twin.py has taken its first word off."""

    def option(self, name, *values):
        """A keyword argument, or half of the time nothing, which tests the default."""
        return f", {name} = {self.pick(*values)}" if self.chance(0.5) else ""

    def layer(self, constructor):
        name = f"layer{len(self.lines)}"
        self.lines.append(f"{name} = {constructor}")
        return name

    def as_sequences(self, x):
        """x as [batch, steps, features], with the last two sizes."""
        rest, power = product(x.shape[1:])
        if x.shape[:1] != [BATCH] or power:
            return None
        steps = self.random.choice([d for d in range(1, 6) if rest % d == 0][-2:])
        return f"{x}.reshape([batch, {steps}, {rest // steps}])", steps, rest // steps

    def op_random(self, x):
        return None  # PyTorch draws other numbers

    # ---- Layers ----

    def op_linear_layer(self, x):
        if not x.shape or x.shape[-1][1]:
            return None
        width = self.size()
        layer = self.layer(f"Linear({x.shape[-1][0]}, {width[0]}{self.option('bias', 'false')})")
        activation = self.pick("tanh({})", 'gelu({}, approximate = "tanh")', "softplus({}, 2, 3)", "elu({}, 0.5)")
        return activation.format(f"{layer}({x})"), [*x.shape[:-1], width]

    def op_embedding_layer(self, x):
        if len(x.shape) < 2 or x.shape[-1][1]:
            return None
        rows = self.pick(3, 10, 300)
        layer = self.layer(f"Embedding({rows}, {x.shape[-1][0]}{self.option('padding_idx', 0, -1)})")
        return f"{x} + {layer}({self.indices(x.shape[:-1], rows)})", x.shape

    def op_norm_layer(self, x):
        if not (sequences := self.as_sequences(x)):
            return None
        text, channels, length = sequences
        groups = self.random.choice([g for g in range(1, channels + 1) if channels % g == 0])
        constructors = [
            f"LayerNorm({self.pick(length, [channels, length])}, 0.1{self.option('elementwise_affine', 'false')})",
            f"RMSNorm({length}, 0.1)",
            f"GroupNorm({groups}, {channels}, 0.1{self.option('affine', 'false')})",
            f"BatchNorm1d({channels}, 0.1{self.option('momentum', 0.5)}{self.option('affine', 'false')})",
        ]
        return f"{self.layer(self.random.choice(constructors))}({text})", [BATCH, *constant_sizes(channels, length)]

    def op_conv1d_layer(self, x):
        if not (sequences := self.as_sequences(x)) or sequences[2] < 4:
            return None
        text, channels, length = sequences
        width, kernel = self.between(1, 6), self.between(1, 4)
        mode = self.option("padding_mode", '"reflect"', '"replicate"', '"circular"')
        layer = self.layer(f'Conv1d({channels}, {width}, {kernel}, padding = "same"{mode})')
        return f"{layer}({text})", [BATCH, *constant_sizes(width, length)]

    def op_conv2d_layer(self, x):
        if not (images := self.as_images(x)) or images[1] != BATCH:
            return None
        text, _, channels, *sides = images
        width, stride = self.pick(2, 5, 8, 16), self.between(1, 2)
        if self.chance(0.3):
            extra = self.between(0, stride - 1)
            layer = self.layer(f"ConvTranspose2d({channels}, {width}, 3, {stride}, 1, {extra})")
            sides = [(side - 1) * stride + 1 + extra for side in sides]
        else:
            layer = self.layer(f"Conv2d({channels}, {width}, 3, {stride}, 1{self.option('bias', 'false')})")
            sides = [(side - 1) // stride + 1 for side in sides]
        norm = self.layer(f"BatchNorm2d({width}, 0.1{self.option('track_running_stats', 'false')})")
        return f"silu({norm}({layer}({text})))", [BATCH, *constant_sizes(width, *sides)]

    def op_recurrent_layer(self, x):
        if not (sequences := self.as_sequences(x)):
            return None
        text, steps, features = sequences
        kind, width = self.pick("LSTM", "GRU"), self.pick(1, 3, 8)
        depth, directions = self.between(1, 2), self.between(1, 2)
        options = f"num_layers = {depth}, bidirectional = {truth(directions == 2)}, batch_first = true"
        call = f"{self.layer(f'{kind}({features}, {width}, {options})')}({text})"
        if self.chance(0.6):
            return f"{call}[0]", [BATCH, *constant_sizes(steps, width * directions)]
        state = f"[{self.between(0, 1)}]" if kind == "LSTM" else ""
        return f"{call}[1]{state}.transpose(0, 1)", [BATCH, *constant_sizes(depth * directions, width)]

    # ---- Functions ----

    def loop(self, steps, features, live):
        """A scan over `steps`, [batch, steps, features], whose carry moves only where `live` [batch, steps] is true.

        Gives its width, what it stacks, which is [batch, steps, width] or None, and its last state.
        """
        name, width = f"loop{len(self.lines)}", self.pick(1, 3, 8, 17)
        mixed = f"{self.layer(f'Linear({features}, {width})')}(x[0]) + {self.layer(f'Linear({width}, {width})')}(c[0])"
        change = self.pick(f"tanh({mixed})", f"layer_norm({mixed}, [{width}], eps = 0.5)")
        cell = f"c[1] * {self.weight([(width, 0)])} / 2 + {change}"
        carry = f"[where(x[1][:, none], sin({cell}), c[0]), where(x[1][:, none], {cell}, c[1])]"
        y, stacked = self.pick((cell, "[1]"), ("c[0]", "[1]"), (f"[{mixed}, c[1]]", "[1][0]"), ("none", None))
        first = f"[zeros([batch, {width}]), zeros([batch, 1]) + {self.weight([(width, 0)])}]"
        along_first = self.chance(0.3)
        xs = f"[{steps}.transpose(0, 1), {live}.T]" if along_first else f"[{steps}, {live}], 1"
        self.lines.append(f"fn {name}_step(c, x) {{ return {carry}, {y} }}")
        self.lines.append(f"{name} = scan({name}_step, {first}, {xs}{self.option('reverse', 'true')})")
        ys = stacked and name + stacked + ".transpose(0, 1)" * along_first
        return width, ys, f"{name}[0][{self.between(0, 1)}]"

    def op_scan(self, x):
        if not (sequences := self.as_sequences(x)):
            return None
        text, steps, features = sequences
        width, ys, last = self.loop(text, features, f"({self.input('i32', [BATCH, (steps, 0)], 4)} > 0)")
        if ys:
            return f"{ys} + {last}[:, none]", [BATCH, *constant_sizes(steps, width)]
        return last, [BATCH, (width, 0)]

    def op_attention(self, x):
        if not (sequences := self.as_sequences(x)):
            return None
        text, steps, features = sequences
        heads, width = self.between(1, 3), self.pick(2, 4, 8)
        layer = self.layer(f"Linear({features}, {3 * heads * width})")
        by_head = f"{layer}({text}).reshape([batch, {steps}, {heads}, {3 * width}]).transpose(1, 2)"
        split = f"{layer}_parts"
        self.lines.append(f"{split} = chunk({by_head}, 3, -1)")
        first_or_some = f"({self.input('i32', [BATCH, (steps, 0)], 2)} * arange({steps}) == 0)"
        mask = self.pick("", ", is_causal = true", f", attn_mask = {first_or_some}[:, none, none]")
        call = f"scaled_dot_product_attention({split}[0], {split}[1], {split}[2]{mask})"
        return call, [BATCH, *constant_sizes(heads, steps, width)]

    def op_resize(self, x):
        if not (images := self.as_images(x)):
            return None
        text, count, channels, *_ = images
        size = [self.between(2, 9), self.between(2, 9)]
        mode = self.pick('"nearest"', '"bilinear"', '"bilinear", align_corners = true')
        return f"interpolate({text}, {size}, mode = {mode})", [count, *constant_sizes(channels, *size)]

    def op_statistics(self, x):
        axis = self.axis(x, constant=True)
        if axis is None or x.shape[axis][0] < 3:
            return None
        forms = ["var({0}, {1}, unbiased = false)", "sqrt(var({0}, {1}) + 1)", "cosine_similarity({0}, cos({0}), {1})"]
        forms += ["sum(normalize({0} + 3, 2, {1}), {1})", "std({0} + {2}, {1})"]
        return self.random.choice(forms).format(x, axis, self.ramp(x, axis)), replaced(x.shape, axis)

    def ramp(self, x, axis):
        """Numbers that grow along the axis, and keep a deviation from being 0."""
        return f"arange({x.shape[axis][0]}).reshape({[-1] + [1] * (len(x.shape) - axis - 1)})"

    def op_einsum(self, x):
        if not (sequences := self.as_sequences(x)):
            return None
        text, steps, features = sequences
        width = self.size()
        operands = [text, self.weight([(features, 0), width]), self.weight([(steps, 0), width])]
        call = f'einsum("btf,fw,tw->bw", [{", ".join(operands)}])'
        return f"{call} / {math.sqrt(steps * features):.1f}", [BATCH, width]

    def op_topk(self, x):
        axis = self.axis(x, constant=True)
        if axis is None or not x.exact:
            return None
        k = self.between(1, x.shape[axis][0])
        return f"topk({x}, {k}, {axis}, {self.pick('true', 'false')})[0]", replaced(x.shape, axis, (k, 0)), True

    # ---- Tasks: each gives a loss and metrics for `scores`, which is f32[batch, width] ----

    def classification(self, width):
        label = self.input("i32", [BATCH], width)
        options = self.option("weight", f"1 + arange({width}) / 2") + self.option("label_smoothing", 0.2)
        ignoring = f"where(arange(batch) % 3 == 1, -100, {label})" if self.chance(0.3) else label
        metrics = [f"{name}(argmax(scores, 1), {label}, classes = {width})" for name in ("precision", "recall", "f1")]
        metrics += [f"accuracy(argmax(scores, 1), {label})", f"cross_entropy(scores, {label}{options})"]
        return f"cross_entropy(scores, {ignoring}{options})", metrics

    def distillation(self, width):
        target = f"softmax({self.input('f32', [BATCH, (width, 0)])}, 1)"
        loss = f"cross_entropy(scores, {target}{self.option('label_smoothing', 0.1)})"
        return loss, [loss, f"accuracy(argmax(scores, 1), argmax({target}, 1))"]

    def tagging(self, width):
        label = self.input("i32", [BATCH, (width, 0)], 2)
        options = self.option("pos_weight", f"1 + arange({width}) / 2") + self.option("weight", f"2 - {label} / 2")
        loss = f"binary_cross_entropy_with_logits(scores, f32({label}){options})"
        metrics = [f"{name}(scores > 0, {label})" for name in ("accuracy", "precision", "recall", "f1")]
        return loss, [*metrics, f"auc(scores, {label})", loss]

    def regression(self, width):
        target = self.input("f32", [BATCH, (width, 0)])
        loss = self.pick("mse_loss(scores, {})", "l1_loss(scores, {})", "smooth_l1_loss(scores, {}, beta = 0.5)")
        r_squared = f"1 - sum((scores - {target}) ** 2) / sum(({target} - mean({target})) ** 2)"
        metrics = [f"pearson(scores, {target})", f"spearman(scores, {target})", r_squared, loss.format(target)]
        return loss.format(target), metrics

    # ---- Training ----

    def settings(self):
        """A large `eps` keeps the adaptive optimisers' steps proportional to small gradients, and so comparable."""
        decay = self.option("weight_decay", 0.125)
        optimizer = self.pick(
            f"sgd(0.25{decay})",
            f"sgd(0.125, momentum = 0.5{self.option('nesterov', 'true')}{decay})",
            f"sgd(0.125, momentum = 0.5, dampening = 0.25{decay})",
            f"adam(0.125, eps = 0.25{self.option('betas', [0.5, 0.75])}{self.option('amsgrad', 'true')}{decay})",
            f"adamw(0.125, eps = 0.25{decay})",
            f"adagrad(0.125, eps = 0.25{self.option('lr_decay', 0.5)}{decay})",
            f"rmsprop(0.0625, eps = 0.25{self.option('momentum', 0.5)}{self.option('centered', 'true')}{decay})",
        )
        return optimizer + self.pick("", "", "\n  clip_norm = 1", "\n  clip_value = 0.125")

    def finish(self):
        last, width = self.values[-1], self.between(2, 7)
        head = self.layer(f"Linear({product(last.shape)[0]}, {width})")
        # The noise keeps scores from tying, which the metrics would notice.
        noise = f"sin({self.input('f32', [BATCH, (width, 0)])} + {self.input('f32', [BATCH, (1, 0)])} / 7)"
        self.lines.append(f"output scores = {head}(tanh({self.as_output(last)})) + {noise}")
        task = self.pick(self.classification, self.classification, self.distillation, self.tagging, self.regression)
        loss, metrics = task(width)
        self.lines += [f"metric m{number} = {metric}" for number, metric in enumerate(metrics)]
        self.optimizer = self.settings()
        return super().finish() + f"loss = loss + {loss}\n"
