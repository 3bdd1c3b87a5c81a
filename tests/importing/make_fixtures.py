"""Writes fixtures/, or those named, with PyTorch 2.9 or later, onnx and onnxscript. CI's PyTorch cannot export."""

import io
import lzma
import re
import sys
import warnings
import zipfile
from pathlib import Path

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

FIXTURES = Path(__file__).parent / "fixtures"
STEPS, RATE = 2, 0.1  # as in test_torch_export.py


class DropPath(nn.Module):
    def __init__(self, rate):
        super().__init__()
        self.rate = rate

    def forward(self, x):
        if not self.training or self.rate == 0:
            return x
        return x * x.new_empty(x.shape[0], 1, 1).bernoulli_(1 - self.rate).div_(1 - self.rate)


class Block(nn.Module):
    def __init__(self, hidden):
        super().__init__()
        self.norm = nn.LayerNorm(8)
        self.qkv = nn.Linear(8, 24)
        self.mlp = nn.Sequential(nn.Linear(8, hidden), nn.GELU(), nn.Dropout(0.25), nn.Linear(hidden, 8))
        self.drop_path = DropPath(0.5)

    def forward(self, x, visible):
        q, k, v = [part.unflatten(2, (2, 4)).transpose(1, 2) for part in self.qkv(self.norm(x)).chunk(3, 2)]
        attended = F.scaled_dot_product_attention(q, k, v, visible)
        x = x + attended.transpose(1, 2).reshape(x.shape)
        return x + self.drop_path(self.mlp(x))


class Tagger(nn.Module):
    """Repeated blocks, a dynamic length, batch norm, tied weights, and a buffer that is not saved."""

    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(11, 8, padding_idx=0)
        self.register_buffer("places", torch.randn(12, 8), persistent=False)
        self.stem = nn.Sequential(nn.Conv1d(8, 8, 3, padding=1, bias=False), nn.BatchNorm1d(8), nn.ReLU(inplace=True))
        self.blocks = nn.ModuleList([Block(hidden) for hidden in (6, 6, 10)])
        self.head = nn.Linear(8, 11, bias=False)
        self.head.weight = self.words.weight

    def forward(self, ids):
        x = self.stem((self.words(ids) + self.places[: ids.shape[1]]).transpose(1, 2)).transpose(1, 2)
        visible = (ids != 0)[:, None, None]
        for block in self.blocks:
            x = block(x, visible)
        return {"logits": self.head(x)}


class Oddities(nn.Module):
    """Names that no binding can have, a frozen weight, and a buffer that training changes. It is given one row."""

    def __init__(self):
        super().__init__()
        self.token = nn.Parameter(torch.randn(1, 1, 4))
        self.relu = nn.Linear(4, 4).requires_grad_(False)
        self.scales = nn.ParameterList([torch.randn(4)])
        self.heads = nn.ModuleDict({"a-b": nn.MultiheadAttention(4, 2, batch_first=True), "if": nn.LSTM(4, 3)})
        self.register_buffer("level", torch.ones(4))

    def forward(self, input):
        x = torch.cat([self.token.expand(len(input), -1, -1), F.relu(self.relu(input))], 1) * self.scales[0]
        result = self.heads["if"](self.heads["a-b"](x, x, x)[0].transpose(0, 1) + self.level)[0][-1]
        if self.training:
            self.level.lerp_(x.detach().mean((0, 1)), 0.5)
            return 2 * result
        return result


def written(x, ids):
    y = x.clone()
    row = y[:, 0]
    y[:, :, 1:3] *= 2
    y[:, -1, ::2] = 7
    y.transpose(1, 2)[:, 0] += 1
    y[y > 3] = 0
    y[torch.arange(x.shape[0]), ids[:, 0]] = -1.0
    return y + row[:, None]


def drawn_out(x, ids):
    scores = x @ x.transpose(1, 2) / 2 + torch.where(ids[:, None] > 0, 0.0, -9.0)
    return scores.softmax(-1) @ x


class Operators(nn.Module):
    def forward(self, x, ids, image):
        given = globals() | {"x": x, "ids": ids, "image": image}
        lines = (FIXTURES.parent / "expressions.txt").read_text().splitlines()
        return [eval(line, given) for line in lines if not line.startswith("#")]


def without_folders(text):
    """Stack traces name the files of the machine that exported."""
    return re.sub(r'(File \\?")[^"]*/', r"\1", text)


def write(name, content):
    (FIXTURES / f"{name}.xz").write_bytes(lzma.compress(content))


def export(name, module, inputs, shapes):
    program = torch.export.export(module, inputs, dynamic_shapes=shapes)
    saved, cleaned = io.BytesIO(), io.BytesIO()
    torch.export.save(program, saved)
    with zipfile.ZipFile(saved) as archive, zipfile.ZipFile(cleaned, "w") as copy:
        for member in archive.namelist():
            content = archive.read(member)
            copy.writestr(zipfile.ZipInfo(member), without_folders(content.decode()) if "json" in member else content)
    write(f"{name}.pt2", cleaned.getvalue())
    return program


def record(name, **tensors):
    stream = io.BytesIO()
    np.savez(stream, **{key: tensor.detach().numpy() for key, tensor in tensors.items()})
    write(f"{name}.npz", stream.getvalue())


def trained(module, inputs):
    for part in module.train().modules():
        part.p = part.rate = 0.0
    optimizer = torch.optim.SGD(module.parameters(), RATE)
    for _ in range(STEPS):
        optimizer.zero_grad()
        result = module(inputs)
        (result["logits"] if isinstance(result, dict) else result).sin().mean().backward()
        optimizer.step()
    return {f"trained/{key}": tensor for key, tensor in module.state_dict().items()}


def make_tagger():
    tagger, ids = Tagger(), torch.tensor([[3, 1, 4, 1, 5, 9], [2, 6, 5, 0, 0, 0], [10, 8, 7, 9, 3, 0]])
    for key, tensor in tagger.state_dict().items():
        if "norm" in key or "running" in key:
            tensor.add_(0.2 * torch.rand_like(tensor))
    example, shapes = (ids[:2, :4].clone(),), [{0: Dim.DYNAMIC, 1: Dim.DYNAMIC}]
    export("tagger.train", tagger.train(), example, shapes)
    program = export("tagger", tagger.eval(), example, shapes)
    model = torch.onnx.export(program, output_names=["logits"], verbose=False).model_proto
    for entry in [entry for node in model.graph.node for entry in node.metadata_props]:
        entry.value = without_folders(entry.value)
    write("tagger.onnx", onnx.ModelProto.SerializeToString(model))
    record("tagger", ids=ids, logits=tagger(ids)["logits"], **trained(tagger, ids))


def make_oddities():
    oddities, rows = Oddities(), torch.randn(3, 2, 4)
    export("oddities.train", oddities.train(), (rows[:1],), None)
    export("oddities", oddities.eval(), (rows[:1],), None)
    record("oddities", input=rows, output=oddities(rows), **trained(oddities, rows))


def make_operators():
    def inputs(count):
        return {
            "x": torch.randn(count, 3, 4),
            "ids": torch.randint(3, (count, 3)),
            "image": torch.randn(count, 4, 4, 6),
        }

    export("operators", Operators(), tuple(inputs(5).values()), None)
    given = inputs(2)
    record("operators", **given, **{f"output_{i}": result for i, result in enumerate(Operators()(**given))})


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for make in (make_tagger, make_oddities, make_operators):
        if make.__name__.removeprefix("make_") in sys.argv[1:] or not sys.argv[1:]:
            torch.manual_seed(0)
            make()
