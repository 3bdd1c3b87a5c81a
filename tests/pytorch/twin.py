"""Runs random models on PyTorch. It is a process of its own, since PyTorch need not be in the tests' Python.

Each line of standard input is a request in JSON: {"folder": ..., "batch_size": ...}. The folder has model.dl,
params.npz, and data.npz or data.jsonl. The twin adds weights.npz, which has the layers' weights too, and its answers
from those in 32 and in 64 bits, single.npz and double.npz. Then it prints "done", or a traceback as a string in JSON.

The models' expressions are Python as they stand, so the twin needs no parser of the language.
"""

import ast
import functools
import json
import re
import sys
import traceback
from pathlib import Path

import numpy as np
import torch
from torch_library import NAMES


class Dialect(ast.NodeTransformer):
    """`.T` swaps just the last two axes, and `//` has a gradient, of zero."""

    def visit_Attribute(self, node):
        self.generic_visit(node)
        return ast.Attribute(node.value, "mT", node.ctx) if node.attr == "T" else node

    def visit_BinOp(self, node):
        self.generic_visit(node)
        if not isinstance(node.op, ast.FloorDiv):
            return node
        return ast.Call(ast.Name("floor_divide", ast.Load()), [node.left, node.right], [])


@functools.cache
def compiled(expression):
    return compile(ast.fix_missing_locations(Dialect().visit(ast.parse(expression, mode="eval"))), expression, "eval")


def evaluate(expression, names):
    return eval(compiled(expression), NAMES | {"floor_divide": floor_divide} | names)


def floor_divide(a, b):
    return torch.div(a, b, rounding_mode="floor") if torch.is_tensor(a) or torch.is_tensor(b) else a // b


def with_plain_gradient(value):
    """PyTorch's batch norm gives a wrong gradient if it is handed a permuted one with an axis of size 1."""
    if torch.is_tensor(value) and value.requires_grad:
        value.register_hook(lambda gradient: gradient.clone(memory_format=torch.contiguous_format))
    return value


def as_tensor(array):
    tensor = torch.tensor(array)
    return tensor.to(torch.get_default_dtype()) if tensor.is_floating_point() else tensor.long()


def joined(batches, fill=0):
    """Tensors as one, padded to the largest. It knows each row's own shape, as `lengths` needs."""
    shapes = torch.tensor([list(batch.shape) for batch in batches for _ in batch])
    whole = batches[0].new_full([len(shapes), *shapes.amax(0)[1:]], fill)
    for batch, rows in zip(batches, np.cumsum([len(batch) for batch in batches]), strict=True):
        whole[(slice(rows - len(batch), rows), *map(slice, batch.shape[1:]))] = batch
    whole.own_shapes = shapes
    return whole


def columns_of(rows):
    """Tags are padded with the label that losses ignore."""
    return {name: joined([row[name][None] for row in rows], -100 * (name == "tags")) for name in rows[0]}


def batches(rows, size):
    return [rows[at : at + size] for at in range(0, len(rows), size)]


class Twin(torch.nn.Module):
    """Its members have the names of the model's params and layers.

    With run-time sizes, the loss reads only inputs and outputs. If those sizes are masked, each row runs alone.
    """

    def __init__(self, text, params):
        super().__init__()
        self.statements, self.outputs, self.metrics, self.settings = [], [], {}, {}
        self.is_sized, self.is_masked = text.startswith("size "), ", masked" in text
        text = re.sub(r"^fn (\w+)\((.*)\) { return (.*) }$", r"\1 = lambda \2: (\3)", text, flags=re.MULTILINE)
        for name, array in params.items():
            self.register_parameter(name, torch.nn.Parameter(as_tensor(array)))
        for word, name, expression in re.findall(r"^(output |metric |  |)(\w+) = (.*)$", text, re.MULTILINE):
            if word == "metric ":
                self.metrics[name] = expression
            elif word == "  ":  # only the lines in `train` are indented
                self.settings[name] = evaluate(expression, {})
            elif name == "loss" and self.is_sized:
                self.loss = expression
            elif re.match(r"[A-Z]", expression):
                self.add_module(name, evaluate(expression, {}))
            else:
                self.statements.append((name, expression))
            if word == "output ":
                self.outputs.append(name)

    def weights(self):
        return {name: x.numpy().copy() for name, x in self.state_dict().items() if x.is_floating_point()}

    def run(self, rows):
        names = columns_of(rows) | dict(self.named_children()) | dict(self.named_parameters(recurse=False))
        names["batch"] = len(rows)
        for name, expression in self.statements:
            names[name] = with_plain_gradient(evaluate(expression, names))
        return names

    def gathered(self, rows, runs):
        """The inputs and the outputs of the runs, as one batch."""
        outputs = {name: joined([run[name] for run in runs]) for name in self.outputs}
        names = columns_of(rows) | outputs | {"batch": len(rows)}
        return names | ({"loss": evaluate(self.loss, names)} if self.is_sized else {})

    def forward(self, rows):
        if not self.is_sized:
            return self.run(rows)
        return self.gathered(rows, [self.run(part) for part in batches(rows, 1 if self.is_masked else len(rows))])

    def flat_outputs(self, rows, whole):
        """Each row's at its own size, end to end."""
        alone = [self.run([row]) if self.is_sized else whole for row in rows]
        return {
            name: np.concatenate(
                [x[tuple(map(slice, run[name].shape[1:]))].flatten() for x, run in zip(whole[name], alone, strict=True)]
            )
            for name in self.outputs
        }

    @torch.no_grad()
    def predict_and_score(self, rows, batch_size):
        """`loss` is that of all rows as one batch, and `mean_loss` the batches' mean."""
        self.eval()
        runs = [self(batch) for batch in batches(rows, batch_size)]
        whole = self.gathered(rows, runs)
        scores = {name: float(evaluate(metric, whole)) for name, metric in self.metrics.items()}
        scores["loss"] = float((whole if self.is_sized else self(rows))["loss"])
        scores["mean_loss"] = sum(float(run["loss"]) * run["batch"] for run in runs) / len(rows)
        return self.flat_outputs(rows, whole) | scores

    def fit(self, rows, batch_size):
        """One epoch, in the rows' order."""
        self.train()
        optimizer, losses = self.settings["optimizer"](self.parameters()), []
        for batch in batches(rows, batch_size):
            loss = self(batch)["loss"]
            optimizer.zero_grad()
            loss.backward()
            if "clip_value" in self.settings:
                torch.nn.utils.clip_grad_value_(self.parameters(), self.settings["clip_value"])
            if "clip_norm" in self.settings:
                torch.nn.utils.clip_grad_norm_(self.parameters(), self.settings["clip_norm"])
            optimizer.step()
            losses.append(loss.item())
        return self.weights() | {"losses": np.array(losses)}


def first_weights(text, params):
    """The layers' own first values, moved a little: ones and zeros would hide mistakes."""
    torch.set_default_dtype(torch.float32)
    torch.manual_seed(0)
    weights = Twin(text, params).weights()
    return {name: w * np.float32(1.125) + np.float32(1 / 64) for name, w in weights.items()} | params


def read_rows(folder):
    if (folder / "data.jsonl").exists():
        return [json.loads(line) for line in (folder / "data.jsonl").read_text().splitlines()]
    columns = dict(np.load(folder / "data.npz"))
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def answer(folder, batch_size):
    text, params = (folder / "model.dl").read_text(), dict(np.load(folder / "params.npz"))
    lines, weights = read_rows(folder), first_weights(text, params)
    np.savez(folder / "weights.npz", **weights)
    for precision, dtype in [("single", torch.float32), ("double", torch.float64)]:
        torch.set_default_dtype(dtype)
        rows = [{name: as_tensor(np.array(cell)) for name, cell in line.items()} for line in lines]
        twin = Twin(text, params)
        twin.load_state_dict(twin.state_dict() | {name: as_tensor(array) for name, array in weights.items()})
        np.savez(folder / precision, **twin.predict_and_score(rows, batch_size), **twin.fit(rows, batch_size))


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.backends.mkldnn.enabled = False  # in PyTorch 1.13, some of its convolutions give garbage for a gradient
    for line in sys.stdin:
        request = json.loads(line)
        try:
            answer(Path(request["folder"]), request["batch_size"])
            print("done", flush=True)
        except Exception:  # it fails one test, and the rest go on
            print(json.dumps(traceback.format_exc()), flush=True)
