"""From a PyTorch module to a program, by way of torch.export and `dlc import`."""

import contextlib
import copy
import itertools
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dlc._compiler import run_compiler
from dlc._errors import CompileError, Error, warn
from dlc._export_check import Example, check_against_module
from dlc._model import Model, StrPath, compile


def _in_f32_on_cpu(module: Any) -> Any:
    import torch

    tensors = itertools.chain(module.parameters(), module.buffers())
    if all(t.device.type == "cpu" and (t.dtype == torch.float32 or not t.is_floating_point()) for t in tensors):
        return module
    return copy.deepcopy(module).cpu().float()


def _example_of(inputs: Any) -> Example:
    import torch

    if isinstance(inputs, Mapping):
        example = Example((), dict(inputs))
    else:
        example = Example(tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,), {})
    if not example.tensors():
        raise TypeError("inputs are a tensor, a tuple of the arguments of `forward`, or a dict of them by name")
    tensors = [tensor.detach().cpu() for tensor in example.tensors()]
    # Copies, since torch.export takes one tensor that is given twice for one input.
    return example.with_tensors(
        [t.to(torch.float32 if t.is_floating_point() else t.dtype, copy=True).contiguous() for t in tensors]
    )


def _torch_shapes(module: Any, example: Example, given: Any) -> Any:
    """The first axis varies unless something else is given. An axis may be given by a name, as torch.onnx takes it."""
    from torch.export import Dim, ShapesCollection
    from torch.utils._pytree import tree_map_only

    if isinstance(given, ShapesCollection):
        raise TypeError("give dynamic_shapes as a dict or a tuple, with an item for each input")
    if given is not None:
        return tree_map_only(str, lambda _: Dim.DYNAMIC, given)
    tensors, shapes = example.tensors(), ShapesCollection()
    rows = {tensor.shape[:1] for tensor in tensors}
    if len(rows) > 1 or rows & {(), (1,)}:
        return None
    for tensor in tensors:
        shapes[tensor] = {0: Dim.AUTO}
    return shapes.dynamic_shapes(module, example.args, example.kwargs)


@contextlib.contextmanager
def _in_mode(module: Any, training: bool) -> Iterator[None]:
    """A module that is training already keeps any parts that were set to evaluate, such as frozen batch norms."""
    modes = [(part, part.training) for part in module.modules()]
    try:
        if not (training and module.training):
            module.train(training)
        yield
    finally:
        for part, mode in modes:
            part.training = mode


@contextlib.contextmanager
def _without_fast_path() -> Iterator[None]:
    """That of nn.TransformerEncoder gives zeros for padding, unlike the module's own code, which is exported."""
    import torch

    was_enabled = torch.backends.mha.get_fastpath_enabled()
    try:
        torch.backends.mha.set_fastpath_enabled(False)
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_enabled)


def _save_graph(module: Any, example: Example, shapes: Any, training: bool, path: Path) -> None:
    import torch

    with _in_mode(module, training), torch.enable_grad():
        torch.export.save(torch.export.export(module, example.args, example.kwargs, dynamic_shapes=shapes), path)


def _first_lines(problem: Exception) -> str:
    return " ".join(str(problem).strip().splitlines()[:3])[:400]


def _import(module: Any, example: Example, shapes: Any, path: Path) -> str:
    """Gives the importer's messages."""
    with tempfile.TemporaryDirectory(prefix="dlc-") as folder:
        graph, training_graph = Path(folder, f"{type(module).__name__}.pt2"), Path(folder, "training.pt2")
        try:
            _save_graph(module, example, shapes, False, graph)
        except Exception as problem:
            raise Error(f"torch.export cannot export the module: {_first_lines(problem)}") from problem
        words: list[str | Path] = ["import", graph, f"-o{path}"]
        try:
            _save_graph(module, example, shapes, True, training_graph)
            return run_compiler(*words, "--training-graph", training_graph).stderr
        except Exception as problem:  # the exporter raises many kinds
            reason = str(problem) if isinstance(problem, CompileError) else _first_lines(problem)
        messages = run_compiler(*words).stderr
        warn(f"the program has only the evaluation graph, so its training may differ from the module's: {reason}")
        return messages


def export(
    module: Any, inputs: Any, path: StrPath, dynamic_shapes: Any = None, *, tolerance: float | None = 1e-3
) -> Model:
    """Writes a program for a `torch.nn.Module` to `path`, and its weights beside that. Gives it, compiled for the CPU.

    `inputs` are an example: a tensor, a tuple of the arguments of `forward`, or a dict of them by name.
    `dynamic_shapes` is as for `torch.export.export`, but an axis may be a name: {"ids": {0: "batch", 1: "length"}}.
    It is an error if an output differs from the module's by more than `tolerance` times its largest value.
    """
    import torch

    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"dlc.export takes a torch.nn.Module, not an object of type {type(module).__name__}")
    if not hasattr(torch, "export"):
        raise Error(f"dlc.export needs torch.export, which PyTorch {torch.__version__} lacks")
    path = Path(path)
    if path.suffix != ".dl":
        raise Error(f"the program's name must end in .dl, and {path} does not")
    module, example = _in_f32_on_cpu(module), _example_of(inputs)
    with torch.random.fork_rng(devices=[]), _without_fast_path():
        for line in _import(module, example, _torch_shapes(module, example, dynamic_shapes), path).splitlines():
            warn(line.removeprefix("warning: "))
        model = compile(path, weights=path.with_suffix(".safetensors"), device="cpu")
        if tolerance is not None:
            with _in_mode(module, False), torch.no_grad():
                check_against_module(model, module, example, tolerance)
    return model
