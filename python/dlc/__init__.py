"""Compiles models that are written in dlc's language, and trains and runs them. docs/reference/python.md is the manual.

model = dlc.compile("model.dl", consts={"width": 64})
model.fit(frame, val="20%", epochs=3)
model.predict({"x": array})
"""

from dlc._errors import CompileError, DlcWarning, Error
from dlc._export import export
from dlc._library import Tensor
from dlc._model import Model, compile, load

__all__ = ["CompileError", "DlcWarning", "Error", "Model", "Tensor", "compile", "export", "load"]
