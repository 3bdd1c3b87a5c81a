"""Runs tests/tools/copy_data, a stand-in for a program whose outputs are its inputs."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
from helpers import run


@dataclass
class Copied:
    arrays: dict
    notes: str
    report: dict

    def __getitem__(self, name):
        return self.arrays[name]

    def lists(self):
        return {name: array.tolist() for name, array in self.arrays.items()}


class Copier:
    """`inputs` reads like "x:f32:3 label:i32". `files` is one file's content, or a dictionary from --data's
    argument to the content of the file that it names."""

    def __init__(self, tool, folder):
        self.tool = tool
        self.folder = folder

    def run(self, inputs, files, *flags, launcher=(), **options):
        arguments = []
        for source, content in (files if isinstance(files, dict) else {"data": files}).items():
            if content is not None:
                path = self.folder / source.split("=")[-1]
                path.write_bytes(content.encode() if isinstance(content, str) else content)
            arguments += ["--data", source]
        return run(*launcher, self.tool, *inputs.split(), *arguments, *flags, cwd=self.folder, **options)

    def __call__(self, inputs, files, *flags, **options):
        done = self.run(inputs, files, *flags, "--out", "copy.npz", **options)
        with np.load(self.folder / "copy.npz") as arrays:
            return Copied(dict(arrays), done.stderr, json.loads(done.stdout))

    def report(self, inputs, files, *flags):
        """The tool's figures, without a copy. Its memory is measured without huge pages."""
        return json.loads(self.run(inputs, files, *flags, launcher=[self.tool.with_name("peak_memory")]).stdout)

    def refusal(self, inputs, files, *flags, status=1):
        return self.run(inputs, files, *flags, status=status).stderr

    def text(self, name, inputs, files, *flags):
        self.run(inputs, files, *flags, "--out", name)
        return (self.folder / name).read_bytes().decode()


@pytest.fixture(name="copy")
def copy_fixture(build, tmp_path):
    return Copier(build / "tests/copy_data", tmp_path)
