"""Runs random models on PyTorch. It is a process of its own, since PyTorch need not be in the tests' Python.

Each line of standard input is a request in JSON: {"folder": ..., "batch_size": ...}. The folder has model.dl, data.npz
and params.npz. The twin adds weights.npz, which has the layers' weights too, and its answers from those in 32 and in 64
bits, single.npz and double.npz. Then it prints "done", or a traceback as a string in JSON.

The models' expressions are Python as they stand, so the twin needs no parser of the language.
"""

import ast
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


def evaluate(expression, names):
    tree = ast.fix_missing_locations(Dialect().visit(ast.parse(expression, mode="eval")))
    return eval(compile(tree, expression, "eval"), NAMES | {"floor_divide": floor_divide} | names)


def floor_divide(a, b):
    return torch.div(a, b, rounding_mode="floor")


def with_plain_gradient(value):
    """PyTorch's batch norm gives a wrong gradient if it is handed a permuted one with an axis of size 1."""
    if torch.is_tensor(value) and value.requires_grad:
        value.register_hook(lambda gradient: gradient.clone(memory_format=torch.contiguous_format))
    return value


def as_tensor(array):
    tensor = torch.tensor(array)
    return tensor.to(torch.get_default_dtype()) if tensor.is_floating_point() else tensor.long()


class Twin(torch.nn.Module):
    """Its members have the names of the model's params and layers."""

    def __init__(self, text, params):
        super().__init__()
        self.statements, self.outputs, self.metrics, self.settings = [], [], {}, {}
        for name, array in params.items():
            self.register_parameter(name, torch.nn.Parameter(as_tensor(array)))
        for word, name, expression in re.findall(r"^(output |metric |  |)(\w+) = (.*)$", text, re.MULTILINE):
            if word == "metric ":
                self.metrics[name] = expression
            elif word == "  ":  # only the lines in `train` are indented
                self.settings[name] = evaluate(expression, {})
            elif re.match(r"[A-Z]", expression):
                self.add_module(name, evaluate(expression, {}))
            else:
                self.statements.append((name, expression))
            if word == "output ":
                self.outputs.append(name)

    def weights(self):
        return {name: x.numpy().copy() for name, x in self.state_dict().items() if x.is_floating_point()}

    def forward(self, columns):
        names = columns | dict(self.named_children()) | dict(self.named_parameters(recurse=False))
        names["batch"] = row_count(columns)
        for name, expression in self.statements:
            names[name] = with_plain_gradient(evaluate(expression, names))
        return names

    @torch.no_grad()
    def predict_and_score(self, columns, batch_size):
        self.eval()
        runs = [self(batch) for batch in batches(columns, batch_size)]
        outputs = {name: torch.cat([run[name] for run in runs]) for name in self.outputs}
        scores = {name: float(evaluate(metric, columns | outputs)) for name, metric in self.metrics.items()}
        return {name: output.numpy() for name, output in outputs.items()} | scores

    def fit(self, columns, batch_size):
        """One epoch, in the rows' order."""
        self.train()
        optimizer, losses = self.settings["optimizer"](self.parameters()), []
        for batch in batches(columns, batch_size):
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


def row_count(columns):
    return len(next(iter(columns.values())))


def batches(columns, size):
    return [{name: x[at : at + size] for name, x in columns.items()} for at in range(0, row_count(columns), size)]


def first_weights(text, params):
    """The layers' own first values, moved a little: ones and zeros would hide mistakes."""
    torch.set_default_dtype(torch.float32)
    torch.manual_seed(0)
    weights = Twin(text, params).weights()
    return {name: w * np.float32(1.125) + np.float32(1 / 64) for name, w in weights.items()} | params


def answer(folder, batch_size):
    text, params = (folder / "model.dl").read_text(), dict(np.load(folder / "params.npz"))
    weights = first_weights(text, params)
    np.savez(folder / "weights.npz", **weights)
    for precision, dtype in [("single", torch.float32), ("double", torch.float64)]:
        torch.set_default_dtype(dtype)
        columns = {name: as_tensor(array) for name, array in np.load(folder / "data.npz").items()}
        twin = Twin(text, params)
        twin.load_state_dict(twin.state_dict() | {name: as_tensor(array) for name, array in weights.items()})
        np.savez(folder / precision, **twin.predict_and_score(columns, batch_size), **twin.fit(columns, batch_size))


if __name__ == "__main__":
    torch.set_num_threads(1)
    for line in sys.stdin:
        request = json.loads(line)
        try:
            answer(Path(request["folder"]), request["batch_size"])
            print("done", flush=True)
        except Exception:  # it fails one test, and the rest go on
            print(json.dumps(traceback.format_exc()), flush=True)
