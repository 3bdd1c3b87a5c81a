"""Lines that mean the same in the model language and in PyTorch. Each snippet gives a `y` that leads with the batch.

One that is a pair has the model's spelling first, and PyTorch's second. All may use the names in INPUTS.
"""

ROWS = 3
# The shape of each row, and the end of the range of those that are integers.
INPUTS = {"v": ([6], None), "s": ([5, 8], None), "x": ([4, 5, 6], None), "k": ([6], 4), "n": ([], 5)}

HALVES = """
angles = POSITIONS[..., none] / 100 ** (arange(0, 6, 2) / 6)
a, b = x[..., :3], x[..., 3:]
y = cat([a * cos(angles) - b * sin(angles), b * cos(angles) + a * sin(angles)], -1)
"""
NEIGHBOURS = """
turns = torch.polar(full([5, 2], 1.5), arange(5)[:, none] * tensor([1.0, 0.3]))
points = torch.view_as_complex(s[..., :4].reshape(batch, 5, 2, 2))
y = cat([torch.view_as_real(points * turns).flatten(2), s[..., 4:]], 2)
"""

SPELLINGS = [
    "y = x.permute(0, 2, 1, 3).contiguous().view(batch, 5, -1).clone().flip(1, 2)",
    "y = matmul(s, s.transpose(1, 2)) + bmm(s, s.pow(2).transpose(1, 2))",
    "y = v.masked_fill(k > 1, -2.5) + v[:, :1].expand_as(v) * full_like(v, 0.5) + linspace(-1, 2, 6) + eye(4, 6)[2]",
    "y = v.repeat(1, 2) + v.tile([2])",
    "a, b, c, d = x.unbind(1)\ny = a * d - b.narrow(2, -6, 6) * c.view_as(b)",
    'a, b = meshgrid(arange(6.0), v[0, :5], indexing = "xy")\ny = x * a + b',
    "y = x.index_select(2, k[0]).index_add(1, k[-1, :2], x[:, :2, [0, 1, 2, 3, 4, 4]], alpha = 2)",
    "y = v.scatter(1, argsort(v, 1)[:, :4], s[:, 0, :4]) + v.scatter(1, k[:, :2], 3.0)",
    "y = relu(x + 1).prod(2).prod(1, true)[:, 0] + v.prod(0) + x.norm(2, [1, 2])",
    "y = s.unfold(2, 3, 2).movedim([1, 3], [3, 2]) + s.diagonal(-2, 2, 1)[:, none, none]",
    "a = detach(v) / (k - 1)\ny = tanh(nan_to_num(a * (k < 3) / (k < 3), 0.5, none, -1)) + isfinite(a) + isinf(a) * v",
    "y = log2(square(x).amax([1, 2])) * log10(abs(v)).amin(0) + outer(v[0], v[-1]).flatten().unflatten(0, [6, 6])[1]",
    ("y = rotary(x, base = 100)", HALVES.replace("POSITIONS", "arange(5)")),
    ("y = rotary(x, k[:, :5], 100)", HALVES.replace("POSITIONS", "k[:, none, :5]")),
    ("y = rotary(s, interleaved = true, frequencies = [1, 0.3], scale = 1.5)", NEIGHBOURS),
]

SUBSCRIPTS = [
    "y = s[arange(batch), n]",
    "y = x[arange(batch)[:, none], :, k, k[:, :1]]",
    "y = x[:, k[0], none, k[-1, :2, none], 1::2].movedim(2, 0)",
    "y = x[:, 1, [0, 4], [5, 5]] + x[n % 3, n // 2, :2, 0]",
    "x[:, 1::2, -2, :3] = v[:, none, 3:]\nx[-1, ..., none, 4] = 7\ny = x",
    "x[:, 0] += 2 * x[:, 1]\nx[0] -= 1\ny = x",
    "s[arange(batch), n] = x[:, 0, 0, :1]\ns[:, [4, 1], [0, 7]] += v[:, :2]\ny = s",
    "x[:, [3, 0], 1:3, [5, 2]] = v.view(batch, 2, 3).permute(2, 0, 1)[:2]\nx[:, :, [1]] = 0.5\ny = x",
    "v[v < 0] *= 3\ns[s[:, :, 0] > 0] = arange(8.0)\nk[k == 1] = 2.7\ny = s[:, 0, :6] * v + k",
    "parts = [v, v]\nparts[-1] = v * v\ny = cat(parts, 1)",
]

LAYERS = [
    "m = Sequential(Linear(6, 8), PReLU(4), Dropout(0.0), Identity(), Sequential(GLU(), Flatten(), Linear(80, 3)))\n"
    "y = m(x) + m[0](v)[:, :3]",
    "m = Sequential(Hardswish(), Mish(), SELU(), Hardtanh(-1, 2), LogSigmoid(), ELU(0.5), GELU(), Hardsigmoid())\n"
    "y = m(3 * v) + ReLU6()(6 * v) + Softmax(1)(v)",
    "m = Conv3d(2, 4, [2, 3, 2], [2, 1, 1], [1, 1, 0], groups = 2)\ny = m(x.view(batch, 2, 2, 5, 6))",
    "m = ConvTranspose1d(5, 3, 3, 2, 1, 1)\ny = m(s)",
    "m = ConvTranspose2d(4, 2, 2, 1, 1, [2, 0], dilation = 3)\ny = m(x)",
    "m = InstanceNorm2d(4, affine = true, track_running_stats = true)\ny = m(x) + InstanceNorm1d(5)(x[:, 0])[:, none]",
    "m = BatchNorm3d(2, momentum = none)\ny = m(m(x.view(batch, 2, 2, 5, 6)) ** 2)",
    "y = MaxPool1d(3, 2, 1)(s) + avg_pool1d(s, 2) + AdaptiveMaxPool1d(4)(s[..., 1:]) + adaptive_avg_pool1d(s, 1)",
    "y = AdaptiveAvgPool2d([3, none])(x)[..., :4] + AdaptiveMaxPool2d([3, 4])(x)",
    "y = avg_pool3d(x[:, none], 2, 1)[:, :, 1, 1:, 1:] + max_pool3d(x[:, none], 2, 1)[:, :, 0, 1:, 1:]",
    'y = interpolate(x, [7, 4], mode = "bicubic") + interpolate(x, [7, 4], mode = "area")',
    'y = interpolate(x, [2, 9], mode = "bicubic", antialias = true) + Upsample([2, 9], none, "bicubic", true)(x)',
    "y = avg_pool2d(x, [5, 4], 3, 2, true)",
    "y = PixelShuffle(2)(x)",
    "grid = s.view(batch, 4, 5, 2)\ny = grid_sample(x, grid, align_corners = false) "
    '+ grid_sample(x, grid, "bicubic", "reflection", true) + grid_sample(x, grid, "nearest", "border", false)',
    'y = grid_sample(x, affine_grid(v.view(batch, 2, 3), [batch, 4, 3, 2], false), "bilinear", "reflection", false)',
    "m = LSTM(8, 4, 2, batch_first = true, bidirectional = true, proj_size = 3)\nsteps, last = m(s)\n"
    "y = steps + last[1][3][:, none, :1] + m(s[0])[0]",
    "m = LSTMCell(6, 3)\ny = cat(m(v, m(v)), 1)",
    "m = MultiheadAttention(8, 2, batch_first = true)\n"
    "a, weights = m(s, s, s, arange(5) > n[:, none], attn_mask = triu(ones(5, 5), 2) > 0)\ny = cat([a, weights], 2)",
    "m = MultiheadAttention(8, 4, 0.0, false, true, true, 6, 6)\nkeys = x[:, :, 0].transpose(0, 1)\n"
    "a, weights = m(s.transpose(0, 1), keys, -keys, attn_mask = x[0, :, :, 0].T, average_attn_weights = false)\n"
    "y = cat([a.transpose(0, 1), weights[:, 1]], 2)",
    'm = TransformerEncoder(TransformerEncoderLayer(8, 2, 4, 0.0, "gelu", 1e-3, true, true), 2, LayerNorm(8))\n'
    "y = m(s, src_key_padding_mask = arange(5) > n[:, none])",
    "m = Transformer(8, 2, 1, 1, 4, 0.0, batch_first = true)\n"
    "y = m(s, s[:, 1:4], tgt_mask = triu(full([3, 3], -1e9), 1))",
]

LOSSES = [
    'y = nll_loss(x, k[:, none].repeat(1, 5, 1), abs(v[0, :4]).detach(), ignore_index = 2, reduction = "none")',
    "y = v * nll_loss(log_softmax(v, 1), n, ignore_index = 4) + huber_loss(v, s[:, 0, :6], delta = 0.7)",
    'y = kl_div(v, softmax(s[:, 1, :6], 1), reduction = "none") '
    '+ kl_div(v, s[:, 0, :6], reduction = "batchmean", log_target = true)',
    'y = binary_cross_entropy(sigmoid(v), k / 3, reduction = "none")',
    "scores = log_softmax(s.permute(2, 0, 1), 2)\n"
    'y = ctc_loss(scores, k // 2 + 1, 8 - n // 2, n, reduction = "none", zero_infinity = true) '
    "+ ctc_loss(scores, k[:, :3], n + 4, n // 2, 4)",
]

SNIPPETS = SPELLINGS + SUBSCRIPTS + LAYERS + LOSSES


def spelling(snippet, side):
    """The model's lines for side 0, and PyTorch's for side 1."""
    return snippet if isinstance(snippet, str) else snippet[side]
