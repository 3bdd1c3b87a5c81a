"""One executable with its data, run on the CPU and on the simulated GPU."""

import json
import tempfile
from pathlib import Path

import numpy as np
from gpusim.simulated import read_report, simulator
from helpers import read_log, read_safetensors, run, write_npz

CLASSIFIER = """flag lr = 0.01
input x: f32[batch, 24]
input label: i32[batch]
fc = Linear(24, 64)
norm = LayerNorm(64)
head = Linear(64, 10)
logits = head(dropout(relu(norm(fc(x))), 0.3))
output probs = softmax(logits, -1)
loss = cross_entropy(logits, label)
metric acc = accuracy(argmax(logits, -1), label)
train {
  optimizer = adam(lr, eps = 1e-3)
  batch_size = 8
}
"""


def classifier_rows(count):
    generator = np.random.default_rng(count)
    return {"x": generator.normal(size=(count, 24)).astype("f4"), "label": generator.integers(0, 10, count, "i4")}


def assert_close(found, expected, tolerance=2e-5):
    """The tolerance is a share of each tensor's largest element. Integers must be equal."""
    assert found.keys() == expected.keys()
    for name, wanted in expected.items():
        margin = tolerance * np.abs(wanted[np.isfinite(wanted)]).max(initial=0) if wanted.dtype.kind == "f" else 0
        np.testing.assert_allclose(found[name], wanted, rtol=0, atol=margin, err_msg=name)


class Rig:
    def __init__(self, dlc, build, folder, model, columns, *flags):
        simulator(build)
        self.build, self.folder = build, folder
        self.executable = dlc.compile(model, *flags, cuda=True)
        self.data = write_npz(self.new_path("data.npz"), **columns)
        self.report_path = self.new_path("report.jsonl")

    def new_path(self, name):
        return Path(tempfile.mkdtemp(dir=self.folder), name)

    def run(self, command, device, *options, status=0, env=None, **settings):
        """`settings` are the simulator's."""
        self.report_path.unlink(missing_ok=True)
        data = [] if command == "plan" else ["--data", self.data]
        environment = simulator(self.build, report=self.report_path, **settings) | (env or {})
        return run(self.executable, command, *data, "--device", device, *options, status=status, env=environment)

    def plan(self, *options, env=None):
        return json.loads(self.run("plan", "cuda", "--json", *options, env=env).stdout)

    def counts(self, kind):
        """What the simulator counted in the latest run."""
        return read_report(self.report_path, kind)

    def fit(self, device, steps, *options, out=None):
        """Gives the run's folder."""
        out = out or self.new_path("run")
        self.run("fit", device, "--steps", steps, "--log-every", 1, "--out", out, *options)
        return out

    def predict(self, device, folder, *options):
        out = self.new_path("outputs.npz")
        self.run("predict", device, "--weights", folder / "last.safetensors", "--out", out, *options)
        with np.load(out) as outputs:
            return dict(outputs)


def outcome(folder):
    """A run's checkpoint and its losses."""
    losses = [line["loss"] for line in read_log(folder) if "loss" in line]
    return read_safetensors(folder / "last.safetensors") | {"losses": np.array(losses)}
