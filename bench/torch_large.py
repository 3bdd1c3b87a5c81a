"""The large workloads in PyTorch, as a practised user would write them. Arguments are the programs' consts."""

from __future__ import annotations

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_models import CausalBlock, conv_norm, normal


class LargeTwin(nn.Module):
    """forward takes a program's inputs by name and gives its loss. The other methods are its train block."""

    rate: float

    def optimizer(self, **options: bool) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), self.rate, **options)

    def clip(self) -> None:
        nn.utils.clip_grad_norm_(self.parameters(), 1)


class Gpt2(LargeTwin):
    """The vocabulary is rounded up to a multiple of 64, as nanoGPT's is, so that its products are aligned."""

    rate = 6e-4

    def __init__(
        self, words: int = 50257, tokens: int = 1024, width: int = 768, heads: int = 12, depth: int = 12
    ) -> None:
        super().__init__()
        self.word, self.position = normal(words + -words % 64, width, std=0.02), normal(tokens, width, std=0.02)
        self.blocks = nn.Sequential(*(CausalBlock(width, heads, "tanh") for _ in range(depth)))
        self.norm = nn.LayerNorm(width)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.blocks(F.embedding(ids[:, :-1], self.word) + self.position)
        return F.cross_entropy(F.linear(self.norm(x), self.word).flatten(0, 1), ids[:, 1:].flatten())


class BertBlock(nn.Module):
    def __init__(self, width: int, heads: int, drop: float) -> None:
        super().__init__()
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.heads, self.drop = heads, drop

    def forward(self, x: Tensor, visible: Tensor) -> Tensor:
        q, k, v = (y.transpose(1, 2) for y in self.qkv(x).unflatten(-1, (3, self.heads, -1)).unbind(2))
        attended = F.scaled_dot_product_attention(q, k, v, visible[:, None, None], self.drop)
        x = self.norm1(x + F.dropout(self.mix(attended.transpose(1, 2).flatten(2)), self.drop))
        return self.norm2(x + F.dropout(self.down(F.gelu(self.up(x))), self.drop))


class Bert(LargeTwin):
    rate = 2e-5

    def __init__(
        self,
        words: int = 30522,
        tokens: int = 128,
        width: int = 768,
        heads: int = 12,
        depth: int = 12,
        drop: float = 0.1,
    ) -> None:
        super().__init__()
        self.word, self.position = nn.Embedding(words, width), normal(tokens, width, std=1)
        self.blocks = nn.ModuleList(BertBlock(width, heads, drop) for _ in range(depth))
        self.norm, self.head, self.drop = nn.LayerNorm(width), nn.Linear(width, 2), drop

    def forward(self, ids: Tensor, label: Tensor) -> Tensor:
        x, visible = F.dropout(self.norm(self.word(ids) + self.position), self.drop), ids != 0
        for block in self.blocks:
            x = block(x, visible)
        return F.cross_entropy(self.head(x[:, 0]), label)


class Bottleneck(nn.Module):
    def __init__(self, channels_in: int, narrow: int, stride: int) -> None:
        super().__init__()
        self.c1, self.c2 = conv_norm(channels_in, narrow, 1, 1), conv_norm(narrow, narrow, 3, stride)
        self.c3 = conv_norm(narrow, 4 * narrow, 1, 1)
        self.shortcut = conv_norm(channels_in, 4 * narrow, 1, stride) if channels_in != 4 * narrow else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.c3(self.c2(self.c1(x).relu_()).relu_()).add_(self.shortcut(x)).relu_()


class Resnet50(LargeTwin):
    def __init__(
        self, side: int = 224, width: int = 64, classes: int = 1000, depths: Sequence[int] = (3, 4, 6, 3)
    ) -> None:
        super().__init__()
        self.stem, self.blocks, channels = conv_norm(3, width, 7, 2), nn.Sequential(), width
        for stage, depth in enumerate(depths):
            for position in range(depth):
                self.blocks.append(Bottleneck(channels, width << stage, 2 if stage and not position else 1))
                channels = 4 * width << stage
        self.head = nn.Linear(channels, classes)

    def forward(self, image: Tensor, label: Tensor) -> Tensor:
        x = self.stem((image / 255).contiguous(memory_format=torch.channels_last)).relu_()
        return F.cross_entropy(self.head(self.blocks(F.max_pool2d(x, 3, 2, 1)).mean((2, 3))), label)

    def optimizer(self, **options: bool) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), 0.1, momentum=0.9, weight_decay=1e-4, **options)

    def clip(self) -> None:
        pass


LARGE_TWINS: dict[str, type[LargeTwin]] = {"gpt2": Gpt2, "bert": Bert, "resnet50": Resnet50}
