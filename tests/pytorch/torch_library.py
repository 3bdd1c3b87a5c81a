"""The library's names, each bound to its original in PyTorch, scikit-learn or SciPy.

It runs on Debian 12's PyTorch, 1.13, and on later ones.
"""

import functools
import math

import torch
import torch.nn.functional as F
from scipy import stats
from sklearn import metrics
from torch import nn
from torch.nn.utils import rnn

FUNCTIONS = """abs sign maximum minimum exp expm1 log log1p sqrt rsqrt sin cos tanh erf sigmoid floor ceil round clamp
    where detach cat stack chunk flip roll tril triu gather scatter_add repeat_interleave cumsum argmax argmin var std
    einsum zeros arange"""
FUNCTIONALS = """relu leaky_relu elu gelu silu softplus softmax log_softmax pad linear conv2d conv_transpose2d
    max_pool2d avg_pool2d interpolate layer_norm normalize cosine_similarity cross_entropy mse_loss l1_loss
    smooth_l1_loss binary_cross_entropy_with_logits"""
LAYERS = "Linear Embedding Conv1d Conv2d ConvTranspose2d BatchNorm1d BatchNorm2d LayerNorm GroupNorm"
OPTIMIZERS = "SGD Adam AdamW Adagrad RMSprop"
REDUCTIONS = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax, "min": torch.amin, "logsumexp": torch.logsumexp}


def reduce(function, x, dim=None, keepdim=False):
    return function(x) if dim is None else function(x, dim, keepdim)


def sort(x, dim, descending):
    return torch.sort(x, dim=dim, descending=descending, stable=True)


def topk(x, k, dim, largest):
    """PyTorch's own leaves the order of equals open."""
    return [part.narrow(dim, 0, k) for part in sort(x, dim, largest)]


def attention(query, key, value, attn_mask=None, is_causal=False):
    """PyTorch 1.13 lacks this, and RMSNorm."""
    scores = query @ key.mT / math.sqrt(query.shape[-1])
    if is_causal:
        attn_mask = torch.ones(scores.shape[-2:], dtype=torch.bool).tril()
    if attn_mask is not None:
        scores = scores.masked_fill(~attn_mask, -math.inf)
    return scores.softmax(-1) @ value


class RMSNorm(nn.Module):
    def __init__(self, width, eps):
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.ones(width)), eps

    def forward(self, x):
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + self.eps) * self.weight


def with_lengths(recurrent):
    """That kind of layer, taking `lengths` as packed sequences. It is for `batch_first`."""

    class Packing(recurrent):
        def forward(self, x, lengths=None):
            if lengths is None:
                return super().forward(x)
            packed = rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
            output, state = super().forward(packed)
            return rnn.pad_packed_sequence(output, batch_first=True, total_length=x.shape[1])[0], state

    return Packing


def scan(f, init, xs, dim=0, reverse=False):
    steps = list(zip(*(x.unbind(dim) for x in xs), strict=True)) if isinstance(xs, list) else xs.unbind(dim)
    order, carry, ys = -1 if reverse else 1, init, []
    for x in steps[::order]:
        carry, y = f(carry, x)
        ys.append(y)
    if isinstance(y, list):
        return carry, [torch.stack(parts[::order], dim) for parts in zip(*ys, strict=True)]
    return carry, None if y is None else torch.stack(ys[::order], dim)


def flat(x):
    return x.flatten().double().numpy()


def accuracy(predicted, label, mask=...):
    return metrics.accuracy_score(flat(label[mask]), flat(predicted[mask]))


def agreement(score, predicted, label, classes=None):
    return score(flat(label), flat(predicted), average="macro" if classes else "binary", zero_division=0)


def optimizer(kind, lr, **options):
    """A function from the weights to the optimiser."""
    return functools.partial(kind, lr=lr, **options)


NAMES = {
    "true": True,
    "false": False,
    "none": None,
    "f32": lambda x: x.to(torch.get_default_dtype()),
    "i32": lambda x: x.long(),
    "lengths": lambda x, dim: x.own_shapes[:, dim],
    "scan": scan,
    "LSTM": with_lengths(nn.LSTM),
    "GRU": with_lengths(nn.GRU),
    "sort": sort,
    "argsort": lambda x, dim, descending: sort(x, dim, descending).indices,
    "topk": topk,
    "scaled_dot_product_attention": getattr(F, "scaled_dot_product_attention", attention),
    "RMSNorm": getattr(nn, "RMSNorm", RMSNorm),
    "accuracy": accuracy,
    "precision": functools.partial(agreement, metrics.precision_score),
    "recall": functools.partial(agreement, metrics.recall_score),
    "f1": functools.partial(agreement, metrics.f1_score),
    "auc": lambda score, label: metrics.roc_auc_score(flat(label), flat(score)),
    "pearson": lambda x, y, mask=...: stats.pearsonr(flat(x[mask]), flat(y[mask]))[0],
    "spearman": lambda x, y: stats.spearmanr(flat(x), flat(y))[0],
    **{name: getattr(torch, name) for name in FUNCTIONS.split()},
    **{name: getattr(F, name) for name in FUNCTIONALS.split()},
    **{name: getattr(nn, name) for name in LAYERS.split()},
    **{name: functools.partial(reduce, function) for name, function in REDUCTIONS.items()},
    **{name.lower(): functools.partial(optimizer, getattr(torch.optim, name)) for name in OPTIMIZERS.split()},
}
