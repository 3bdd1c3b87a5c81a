"""Lines that mean the same in the model language and in PyTorch. Each snippet ends with a `y` that leads with the batch.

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
y = cat([torch.view_as_real(torch.view_as_complex(s[..., :4].reshape(batch, 5, 2, 2)) * turns).flatten(2), s[..., 4:]], 2)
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
    "a = detach(v) / (k - 1)\ny = tanh(nan_to_num(a * (k != 2) / (k != 2), 0.5, none, -1)) + isfinite(a) + isinf(a) * v",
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

SNIPPETS = SPELLINGS + SUBSCRIPTS


def spelling(snippet, side):
    """The model's lines for side 0, and PyTorch's for side 1."""
    return snippet if isinstance(snippet, str) else snippet[side]
