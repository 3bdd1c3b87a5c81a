"""The workloads in PyTorch, as a practised user would write them. Constructor arguments are the programs' consts."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from anchors import SHAPES, anchors
from torch import Tensor, nn


def as_batches(data: dict[str, np.ndarray], size: int, device: str) -> list[dict[str, Tensor]]:
    columns = [torch.tensor(x, dtype=torch.long if x.dtype == np.int32 else None) for x in data.values()]
    return [dict(zip(data, parts)) for parts in zip(*(x.to(device).split(size) for x in columns))]


class Twin(nn.Module):
    """forward takes a program's inputs by name and gives its loss. The other methods are its train block."""

    layout = torch.channels_last

    def rate(self, step: int) -> float:
        return 1e-3

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), fused=True)

    def clip(self) -> None:
        pass

    def accelerate(self) -> None:
        self.compile(dynamic=False, options={"layout_optimization": self.layout == torch.channels_last})

    def share(self, sharing: str) -> nn.Module:
        """By "ddp", by "fsdp", or by "fsdp-kept", which keeps the gathered weights until the backward pass."""
        if sharing == "ddp":
            return nn.parallel.DistributedDataParallel(self, broadcast_buffers=False, gradient_as_bucket_view=True)
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.fsdp import fully_shard

        mesh = init_device_mesh("cpu", (torch.distributed.get_world_size(),))
        stacks = [child for child in self.children() if isinstance(child, (nn.Sequential, nn.ModuleList))]
        for module in [*(block for stack in stacks for block in stack), self]:
            fully_shard(module, mesh=mesh, reshard_after_forward=sharing == "fsdp")
        return self

    def trainer(
        self, data: dict[str, np.ndarray], size: int, device: str, compiled: bool, sharing: str = "ddp"
    ) -> Callable[[int], float]:
        """Gives the function that takes step number `step`, on the next batch, and returns its loss."""
        torch.set_flush_denormal(True)
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = False
        self.to(device, memory_format=self.layout)
        if compiled:
            self.accelerate()
        model = self.share(sharing) if torch.distributed.is_initialized() else self
        optimizer = self.optimizer()
        batches = as_batches(data, size, device)

        def train(step: int) -> float:
            loss = model(**batches[step % len(batches)])
            loss.backward()
            self.clip()
            optimizer.param_groups[0]["lr"] = self.rate(step)
            optimizer.step()
            optimizer.zero_grad()
            return loss.item()

        return train


def normal(*shape: int, std: float) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).normal_(0, std))


class Mlp(Twin):
    def __init__(self, hidden: int = 512) -> None:
        super().__init__()
        self.fc1, self.fc2, self.head = nn.Linear(28 * 28, hidden), nn.Linear(hidden, hidden), nn.Linear(hidden, 10)

    def logits(self, image: Tensor) -> Tensor:
        return self.head(self.fc2(self.fc1(image.flatten(1) / 255).relu_()).relu_())

    def forward(self, image: Tensor, label: Tensor) -> Tensor:
        return F.cross_entropy(self.logits(image), label)


class Stage(nn.Module):
    def __init__(self, channels_in: int, channels: int) -> None:
        super().__init__()
        self.conv, self.norm = nn.Conv2d(channels_in, channels, 3, padding=1, bias=False), nn.BatchNorm2d(channels)

    def forward(self, x: Tensor) -> Tensor:
        return F.max_pool2d(self.norm(self.conv(x)), 2).relu_()  # relu commutes with max


class Cnn(Twin):
    def __init__(self, width: int = 32, drop: float = 0.25) -> None:
        super().__init__()
        self.stages = nn.Sequential(Stage(1, width), Stage(width, 2 * width))
        self.fc, self.head, self.drop = nn.Linear(2 * width * 7 * 7, 4 * width), nn.Linear(4 * width, 10), drop

    def forward(self, image: Tensor, label: Tensor) -> Tensor:
        x = self.stages((image[..., None] / 255).permute(0, 3, 1, 2))
        return F.cross_entropy(self.head(F.dropout(self.fc(x.flatten(1)).relu_(), self.drop)), label)

    def rate(self, step: int) -> float:
        return 1e-3 * 0.6 ** (step / 469)


class Dkn(Twin):
    def __init__(self, words: int = 8033, entities: int = 3777, dim: int = 50, filters: int = 128) -> None:
        super().__init__()
        self.word, self.entity = normal(words, dim, std=0.1), normal(entities, dim, std=0.1)
        self.project = nn.Linear(dim, dim)
        self.convs = nn.ModuleList(nn.Conv2d(2 * dim, filters, (1, span)) for span in (1, 2))  # 2d for channels_last

    def forward(
        self, clicked_words: Tensor, clicked_entities: Tensor, news_words: Tensor, news_entities: Tensor, label: Tensor
    ) -> Tensor:
        words = F.embedding(torch.cat([news_words[:, None], clicked_words], 1), self.word)
        entity_ids = torch.cat([news_entities[:, None], clicked_entities], 1)
        x = torch.cat([words, F.embedding(entity_ids, self.project(self.entity).tanh())], -1).permute(0, 3, 1, 2)
        maps = [conv(x) for conv in self.convs]
        titles = torch.cat([F.max_pool2d(y, (1, y.shape[-1])).permute(0, 2, 3, 1).flatten(2) for y in maps], -1).relu_()
        news, clicked = titles.split([1, titles.shape[1] - 1], 1)
        affinity = (clicked * news).sum(-1)
        logit = (affinity.softmax(-1) * affinity).sum(-1)
        decayed = [self.word, self.entity, self.project.weight, *(conv.weight for conv in self.convs)]
        penalty = sum(w.square().sum() for w in decayed) / 2
        return F.binary_cross_entropy_with_logits(logit, label.float()) + 0.01 * penalty


def peephole_cell(gates: Tensor, h: Tensor, c: Tensor, live: Tensor, *peephole: Tensor) -> tuple[Tensor, Tensor]:
    candidate, i, f, o = gates.chunk(4, -1)
    cell = f.addcmul(peephole[1], c).sigmoid() * c + i.addcmul(peephole[0], c).sigmoid() * candidate.tanh()
    return torch.where(live, o.addcmul(peephole[2], cell).sigmoid() * cell.tanh(), h), torch.where(live, cell, c)


class Ade(Twin):
    def __init__(self, words: int = 484016, dim: int = 256, hidden: int = 256) -> None:
        super().__init__()
        self.embedding, self.peephole = normal(words, dim, std=0.1), nn.Parameter(torch.zeros(3, hidden))
        self.from_input, self.from_state = nn.Linear(dim, 4 * hidden), nn.Linear(hidden, 4 * hidden, bias=False)
        self.bilinear = nn.Parameter(nn.init.xavier_uniform_(torch.empty(hidden, hidden)))
        self.bias = nn.Parameter(torch.zeros(()))
        self.cell = peephole_cell

    def forward(self, context: Tensor, response: Tensor, label: Tensor) -> Tensor:
        ids = torch.cat([context.T, response.T], 1)  # both sides in one batch, time first
        h = c = self.bias.new_zeros(ids.shape[1], len(self.bilinear))
        weight, peephole = self.from_state.weight.T, self.peephole.unbind()
        for x, live in zip(self.from_input(F.embedding(ids, self.embedding)).unbind(), (ids[..., None] > 0).unbind()):
            h, c = self.cell(x.addmm(h, weight), h, c, live, *peephole)
        asked, answered = h.chunk(2)
        logit = (asked @ self.bilinear * answered).sum(-1) + self.bias
        return F.binary_cross_entropy_with_logits(logit, label, reduction="none").clamp(max=10).mean()

    def clip(self) -> None:
        nn.utils.clip_grad_value_(self.parameters(), 1, foreach=True)

    def accelerate(self) -> None:
        self.cell = torch.compile(peephole_cell, dynamic=False)  # unrolled, the loop takes minutes to compile


def dense(width_in: int, width: int) -> nn.Linear:
    layer = nn.Linear(width_in, width)
    nn.init.normal_(layer.weight, 0, 0.02)
    return layer


class ConditionalNorm(nn.Module):
    def __init__(self, width: int, steer: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))
        self.scale, self.shift = nn.Parameter(torch.zeros(width, steer)), nn.Parameter(torch.zeros(width, steer))

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        gain, offset = F.linear(condition, self.scale, self.weight), F.linear(condition, self.shift, self.bias)
        return offset[:, None].addcmul(F.layer_norm(x, x.shape[-1:], eps=1e-12), gain[:, None])


class Block(nn.Module):
    """Query, key and value are one matrix, whose rows put each head's even features before its odd ones."""

    def __init__(self, width: int, heads: int, steer: int, drop: float) -> None:
        super().__init__()
        self.qkv, self.mix = dense(width, 3 * width), dense(width, width)
        self.up, self.down = dense(width, 4 * width), dense(4 * width, width)
        self.norm1, self.norm2 = ConditionalNorm(width, steer), ConditionalNorm(width, steer)
        self.heads, self.dropout = heads, nn.Dropout(drop)

    def forward(self, x: Tensor, visible: Tensor, condition: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).unbind(2)
        q, k = ((y * cos).addcmul(torch.cat(y.chunk(2, -1)[::-1], -1), sin) for y in (q, k))
        attended = F.scaled_dot_product_attention(*(y.transpose(1, 2) for y in (q, k, v)), visible[:, None, None])
        x = self.norm1(x + self.dropout(self.mix(attended.transpose(1, 2).flatten(2))), condition)
        return self.norm2(x + self.dropout(self.down(F.gelu(self.up(x)))), condition)


class Matcher(Twin):
    def __init__(
        self, words: int, depth: int, width: int, heads: int, tokens: int, steer: int = 128, drop: float = 0.1
    ) -> None:
        super().__init__()
        self.word, self.segment = normal(words, width, std=0.02), normal(2, width, std=0.02)
        self.tasks, self.norm = normal(6, steer, std=0.02), ConditionalNorm(width, steer)
        self.blocks = nn.ModuleList(Block(width, heads, steer, drop) for _ in range(depth))
        self.head, self.drop = dense(width, 2), drop
        size = width // heads
        angle = torch.arange(tokens)[:, None, None] * 10000 ** (-torch.arange(0, size, 2) / size)
        self.cos = nn.Buffer(torch.cat([angle.cos(), angle.cos()], -1), persistent=False)
        self.sin = nn.Buffer(torch.cat([-angle.sin(), angle.sin()], -1), persistent=False)

    def logits(self, ids: Tensor, segments: Tensor, task: Tensor) -> Tensor:
        visible, condition = ids > 0, F.embedding(task, self.tasks)
        x = self.norm(F.embedding(ids, self.word) + F.embedding(segments, self.segment), condition)
        x = F.dropout(x, self.drop, self.training)
        for block in self.blocks:
            x = block(x, visible, condition, self.cos, self.sin)
        return self.head((x * visible[..., None]).sum(1) / visible.sum(1, keepdim=True))

    def forward(self, ids: Tensor, segments: Tensor, task: Tensor, label: Tensor) -> Tensor:
        return F.cross_entropy(self.logits(ids, segments, task), label)

    def rate(self, step: int) -> float:
        return 2e-5


class ConvRelu(nn.Conv2d):
    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.kaiming_normal_(self.weight)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).relu_()


class Ssd(Twin):
    layout = torch.contiguous_format  # a fifth faster than channels_last with AVX2

    def __init__(self, width: int = 64, classes: int = 21, drop: float = 0.5) -> None:
        super().__init__()
        sizes = [3] + [width * n for n in (1, 2, 4, 8, 8)]
        channels = [width * n for n in (8, 16, 8, 4, 4, 4)]
        self.stages = nn.ModuleList(
            nn.Sequential(*(ConvRelu(c if i else c_in, c, 3, padding=1) for i in range(count)))
            for c_in, c, count in zip(sizes, sizes[1:], (2, 2, 3, 3, 3))
        )
        self.fc6, self.fc7 = ConvRelu(8 * width, 16 * width, 3, 1, 6, 6), ConvRelu(16 * width, 16 * width, 1)
        self.gain = nn.Parameter(torch.full([8 * width], 20.0))
        self.extras = nn.ModuleList(
            nn.Sequential(ConvRelu(c_in, c // 2, 1), ConvRelu(c // 2, c, 3, stride, stride - 1))
            for c_in, c, stride in zip(channels[1:], channels[2:], (2, 2, 1, 1))
        )
        self.heads = nn.ModuleList(nn.Conv2d(c, n * (4 + classes), 3, padding=1) for c, n in zip(channels, SHAPES))
        self.mean = nn.Buffer(torch.tensor([123.0, 117.0, 104.0])[:, None, None], persistent=False)
        self.centre, self.size, self.low, self.high = (nn.Buffer(torch.tensor(x), persistent=False) for x in anchors())
        self.classes, self.drop = classes, drop

    def predict(self, image: Tensor) -> Tensor:
        stages = [self.stages[0]((image - self.mean) / 64)]
        for stage in self.stages[1:]:
            stages.append(stage(F.max_pool2d(stages[-1], 2, ceil_mode=True)))
        x = F.dropout(self.fc6(F.max_pool2d(stages[4], 3, 1, 1)), self.drop)
        maps = [F.normalize(stages[3], dim=1) * self.gain[:, None, None], F.dropout(self.fc7(x), self.drop)]
        for extra in self.extras:
            maps.append(extra(maps[-1]))
        raw = torch.cat([head(x).permute(0, 2, 3, 1).flatten(1) for head, x in zip(self.heads, maps)], 1)
        return raw.unflatten(1, (-1, 4 + self.classes))

    def match(self, boxes: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Which anchors cover an object, and the offsets and class that each should predict."""
        low, high = boxes[..., None].split(2, 2)
        side = (torch.minimum(high, self.high.T) - torch.maximum(low, self.low.T)).clamp(min=0)
        common = side[:, :, 0] * side[:, :, 1]
        iou = common / (self.size.prod(-1) + (high - low).prod(2) - common)
        best, nearest = torch.where(labels[..., None] > 0, iou, 0).max(1)
        low, high = boxes.take_along_dim(nearest[..., None], 1).split(2, -1)
        shift, extent = (low + high) / 2 - self.centre, (high - low).clamp(min=1e-6)
        wanted = torch.cat([shift / self.size / 0.1, (extent / self.size).log() / 0.2], -1)
        return best > 0.5, wanted, torch.where(best > 0.5, labels.gather(1, nearest), 0)

    def forward(self, image: Tensor, boxes: Tensor, labels: Tensor) -> Tensor:
        offsets, logits = self.predict(image).split([4, self.classes], -1)
        positive, wanted, wanted_class = self.match(boxes, labels)
        scores = logits.log_softmax(-1)
        background = torch.where(positive, 2, scores[..., 0].detach().exp())
        count = torch.minimum(3 * positive.sum() + len(image), (~positive).sum() - 1)
        hard = background < background.flatten().sort().values[count[None]]
        class_loss = -scores.gather(2, wanted_class[..., None])[..., 0]
        box_loss = F.smooth_l1_loss(offsets, wanted, reduction="none").sum(-1)
        return (class_loss * (positive | hard) + box_loss * positive).sum() / len(image)

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), weight_decay=5e-4, fused=True)


def conv_norm(channels_in: int, channels: int, size: int, stride: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(channels_in, channels, size, stride, size // 2, bias=False), nn.BatchNorm2d(channels)
    )


class Residual(nn.Module):
    def __init__(self, channels_in: int, channels: int) -> None:
        super().__init__()
        stride = channels // channels_in
        self.first, self.second = conv_norm(channels_in, channels, 3, stride), conv_norm(channels, channels, 3, 1)
        self.shortcut = conv_norm(channels_in, channels, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()


class Resnet(Twin):
    def __init__(self, width: int = 32, depth: int = 2) -> None:
        super().__init__()
        sizes = [width] + [width * n for n in (1, 2, 4) for _ in range(depth)]
        self.stem = conv_norm(3, width, 3, 1)
        self.blocks = nn.Sequential(*(Residual(a, b) for a, b in zip(sizes, sizes[1:])))
        self.head = nn.Linear(4 * width, 10)

    def forward(self, image: Tensor, label: Tensor) -> Tensor:
        x = self.blocks(self.stem((image / 255).contiguous(memory_format=self.layout)).relu_())
        return F.cross_entropy(self.head(x.mean((2, 3))), label)


class CausalBlock(nn.Module):
    def __init__(self, width: int, heads: int, approximate: str = "none") -> None:
        super().__init__()
        self.norm1, self.qkv, self.mix = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.norm2, self.up, self.down = nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.heads, self.gelu = heads, nn.GELU(approximate)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(self.norm1(x)).unflatten(-1, (3, self.heads, -1)).unbind(2)
        attended = F.scaled_dot_product_attention(*(y.transpose(1, 2) for y in (q, k, v)), is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        return x + self.down(self.gelu(self.up(self.norm2(x))))


class Gpt(Twin):
    def __init__(self, words: int = 8000, tokens: int = 128, width: int = 256, heads: int = 4, depth: int = 4) -> None:
        super().__init__()
        self.word, self.position = normal(words, width, std=0.02), normal(tokens, width, std=0.02)
        self.blocks = nn.Sequential(*(CausalBlock(width, heads) for _ in range(depth)))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, words, bias=False)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.blocks(F.embedding(ids[:, :-1], self.word) + self.position)
        return F.cross_entropy(self.head(self.norm(x)).flatten(0, 1), ids[:, 1:].flatten())


class Recurrent(Twin):
    def __init__(
        self, gates: int, words: int = 10000, dim: int = 128, hidden: int = 128, depth: int = 2, directions: int = 2
    ) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, dim)
        self.rnn = (nn.LSTM if gates == 4 else nn.GRU)(
            dim, hidden, depth, batch_first=True, bidirectional=directions == 2
        )
        self.head = nn.Linear(directions * hidden, 2)

    def forward(self, ids: Tensor, label: Tensor) -> Tensor:
        return F.cross_entropy(self.head(self.rnn(self.embedding(ids))[0].mean(1)), label)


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
