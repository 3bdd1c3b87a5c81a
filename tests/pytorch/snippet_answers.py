"""Runs the snippets in PyTorch: snippet_answers.py FOLDER.

The folder has data.npz. This adds first.npz with the weights, outputs.npz with each `y` in evaluation, and last.npz
with the weights after a step of SGD. Snippet 3 is named `c3`, and its weight `dv` is a zero that it adds to `v`.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from snippets import ROWS, SNIPPETS, spelling

NAMES = vars(torch.nn) | vars(torch) | vars(torch.nn.functional)
NAMES |= {"torch": torch, "nn": torch.nn, "F": torch.nn.functional, "batch": ROWS, "range": range}
NAMES |= {"true": True, "false": False, "none": None}


class Snippet(torch.nn.Module):
    """Its lines that start with `m = ` run once."""

    def __init__(self, text, data):
        super().__init__()
        lines = text.splitlines()
        self.code = "\n".join(line for line in lines if not line.startswith("m = "))
        self.data = data
        for name, column in data.items():
            if column.is_floating_point():
                self.register_parameter(f"d{name}", torch.nn.Parameter(torch.zeros_like(column)))
        made = dict(NAMES)
        exec("\n".join(line for line in lines if line.startswith("m = ")), made)
        self.m = made.get("m")
        for state in self.m.state_dict().values() if self.m else []:
            if state.is_floating_point():  # first values such as 0 and 1 would hide mistakes
                state.add_(torch.rand_like(state) / 4)

    def forward(self):
        names = NAMES | {name: column + getattr(self, f"d{name}", 0) for name, column in self.data.items()}
        names |= {"m": self.m, "training": self.training}
        exec(compile(self.code, self.code, "exec"), names)  # a traceback then shows the snippet
        return names["y"]


def save(path, tensors):
    np.savez(path, **{name: x.detach().numpy() for name, x in tensors.items()})


def main(folder):
    torch.manual_seed(0)
    data = {name: torch.tensor(array) for name, array in np.load(folder / "data.npz").items()}
    model = torch.nn.ModuleDict({f"c{i}": Snippet(spelling(each, 1), data) for i, each in enumerate(SNIPPETS)})
    save(folder / "first.npz", model.state_dict())
    save(folder / "outputs.npz", {f"y{name}": snippet() * 1.0 for name, snippet in model.eval().items()})
    results = [snippet().flatten() for snippet in model.train().values()]
    sum(torch.sin(y + torch.arange(len(y)) % 7).sum() for y in results).backward()
    torch.optim.SGD(model.parameters(), 1).step()
    save(folder / "last.npz", model.state_dict())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
