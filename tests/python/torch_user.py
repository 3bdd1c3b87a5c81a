"""Uses the package with PyTorch, in the Python that --pytorch names. dlc.export needs version 2."""

import warnings
from pathlib import Path

import dlc
import numpy as np
import torch
from torch import nn


def tensors():
    Path("double.dl").write_text("input x: f32[batch, 2, 3]\noutput y = 2 * x\n")
    model = dlc.compile("double.dl", device="cpu")
    x = torch.arange(24.0, requires_grad=True).reshape(3, 2, 4).permute(2, 1, 0)
    for given in (x, x.bfloat16(), x.half(), x.double(), x.long(), list(x)):
        np.testing.assert_equal(model.predict({"x": given})["y"], 2 * x.detach().numpy())


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.norm, self.head = nn.Embedding(20, 8), nn.BatchNorm1d(8), nn.Linear(8, 3)

    def forward(self, ids, mask, scale=1.0):
        pooled = (self.words(ids) * mask[..., None]).sum(1)
        pooled = nn.functional.dropout(self.norm(pooled), 0.25, self.training)
        return {"logits": self.head(pooled) * (scale * 2 if self.training else scale), "pooled": pooled}


def export():
    from safetensors.torch import load_file

    module, ids = Classifier().eval(), torch.randint(20, (4, 6))
    axes = {"mask": {0: "batch", 1: "length"}, "ids": {0: "batch", 1: "length"}, "scale": None}
    dlc.export(module, {"mask": ids > 3, "ids": ids, "scale": 0.5}, "net.dl", axes)
    assert not module.training and "training" in Path("net.dl").read_text()
    Path("train.dl").write_text('import "net.dl"\ninput label: i32[batch]\nloss = cross_entropy(logits, label)\n')
    model = dlc.compile("train.dl", weights="net.safetensors", device="cpu")
    ids = torch.randint(20, (64, 9))
    data = {"ids": ids, "mask": ids > 3, "label": ids[:, 0] % 3}
    before = model.evaluate(data)["loss"]
    model.fit(data, epochs=50, verbose=False)
    assert model.evaluate(data)["loss"] < before
    model.save("trained.safetensors")
    module.load_state_dict(load_file("trained.safetensors"), strict=True)
    np.testing.assert_allclose(model.predict(data)["logits"], module(ids, ids > 3, 0.5)["logits"].detach(), atol=1e-5)


class TwoFaced(nn.Module):
    """Its exported graph is not what it computes."""

    def __init__(self, differs):
        super().__init__()
        self.differs = differs

    def forward(self, x):
        return x * (1.01 if not torch.compiler.is_exporting() and self.differs(x) else 1)


def export_check():
    cases = {"the example": lambda x: True, "fewer rows": lambda x: len(x) < 4, "shorter": lambda x: x.shape[1] < 6}
    for case, differs in cases.items():
        try:
            dlc.export(TwoFaced(differs), torch.ones(4, 6), "faced.dl", [{0: "batch", 1: "length"}])
        except dlc.Error as problem:
            assert case in str(problem) and "differs by 0.0099" in str(problem), problem
        else:
            raise AssertionError(case)
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1).bfloat16()
    padding = torch.arange(5) > torch.arange(3)[:, None]
    dlc.export(encoder, {"src": torch.randn(3, 5, 8), "src_key_padding_mask": padding}, "encoder.dl")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        dlc.export(nn.Softmax(0), torch.randn(4, 6), "mixing.dl")
    assert any("depend on the other rows" in str(warning.message) for warning in caught)


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    warnings.simplefilter("error", dlc.DlcWarning)
    tensors()
    if hasattr(torch, "export"):
        export()
        export_check()
