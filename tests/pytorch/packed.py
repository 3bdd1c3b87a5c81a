"""PyTorch's answers for a recurrent layer on packed sequences: packed.py KIND FOLDER.

The folder has data.npz and weights.npz. This adds answers.npz, with the results and the weights' gradients.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch.nn.utils import rnn


def main(kind, folder):
    data, weights = (
        {name: torch.tensor(array) for name, array in np.load(folder / file).items()}
        for file in ("data.npz", "weights.npz")
    )
    layer = getattr(torch.nn, kind)(3, 4, num_layers=2, bidirectional=True, batch_first=True)
    layer.load_state_dict({name.removeprefix("rnn."): weight for name, weight in weights.items()})
    first = data["first"].transpose(0, 1).contiguous()
    packed = rnn.pack_padded_sequence(data["x"], data["own"], batch_first=True, enforce_sorted=False)
    steps, last = layer(packed, (first, -first) if kind == "LSTM" else first)
    steps = rnn.pad_packed_sequence(steps, batch_first=True, total_length=data["x"].shape[1])[0]
    last = (torch.cat(last) if kind == "LSTM" else last).transpose(0, 1)
    (steps.cos().sum() + last.sin().sum()).backward()
    gradients = {f"rnn.{name}": weight.grad.numpy() for name, weight in layer.named_parameters()}
    np.savez(folder / "answers.npz", steps=steps.detach().numpy(), last=last.detach().numpy(), **gradients)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
