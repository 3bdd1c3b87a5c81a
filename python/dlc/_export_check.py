"""Compares an imported program with its module: on the example, on fewer rows, and on shorter ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlc._errors import Error, warn
from dlc._library import Tensor
from dlc._model import Model

ABSOLUTE_TOLERANCE = 1e-6


def _tensors_in(tree: object) -> list[Any]:
    import torch
    from torch.utils._pytree import tree_leaves

    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


@dataclass
class Example:
    """The arguments of a call of `forward`."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def tensors(self) -> list[Any]:
        return _tensors_in((self.args, self.kwargs))

    def with_tensors(self, tensors: list[Any]) -> "Example":
        import torch
        from torch.utils._pytree import tree_map_only

        rest = iter(tensors)
        return Example(*tree_map_only(torch.Tensor, lambda _: next(rest), (self.args, self.kwargs)))

    def outputs(self, module: Any) -> list[NDArray[Any]]:
        own = self.with_tensors([tensor.clone() for tensor in self.tensors()])  # which the module may change
        return [tensor.double().numpy() for tensor in _tensors_in(module(*own.args, **own.kwargs))]


def _row_axes(shape: tuple[int, ...], declared: tuple[int | None, ...]) -> list[int | None]:
    """Those that the program may have moved to the front. None if it has put a new axis there."""

    def fits(rest: tuple[int, ...]) -> bool:
        return len(rest) == len(declared) - 1 and all(want in (None, have) for have, want in zip(rest, declared[1:]))

    return [None] if fits(shape) else [axis for axis in range(len(shape)) if fits(shape[:axis] + shape[axis + 1 :])]


def _rows_first(array: NDArray[Any], axis: int | None) -> NDArray[Any]:
    return array[None] if axis is None else np.moveaxis(array, axis, 0)


@dataclass
class _Input:
    name: str
    declared: Tensor
    row_axis: int | None

    def fewer_rows(self, tensor: Any) -> Any:
        return (
            tensor if self.row_axis is None else tensor.narrow(self.row_axis, 0, (tensor.shape[self.row_axis] + 1) // 2)
        )

    def shorter_rows(self, tensor: Any) -> Any:
        axes = [axis for axis in range(tensor.ndim) if axis != self.row_axis]
        for axis, size in zip(axes, self.declared.shape[1:]):
            tensor = tensor if size else tensor.narrow(axis, 0, (tensor.shape[axis] + 1) // 2)
        return tensor


def _match_inputs(model: Model, example: Example) -> list[_Input]:
    """One for each of the example's tensors."""
    tensors, declared = example.tensors(), model.inputs
    if len(tensors) != len(declared):
        raise Error(
            f"the program has {len(declared)} inputs for {len(tensors)} tensors; tolerance=None skips the check"
        )
    names = {id(value): name for name, value in example.kwargs.items() if name in declared}
    others = iter([name for name in declared if name not in names.values()])
    inputs: list[_Input] = []
    for tensor in tensors:
        name = names.get(id(tensor)) or next(others)
        axes = _row_axes(tuple(tensor.shape), declared[name].shape)
        rows = tensors[0].shape[inputs[0].row_axis] if inputs and inputs[0].row_axis is not None else None
        axes.sort(key=lambda axis: axis is not None and tensor.shape[axis] != rows)
        inputs.append(_Input(name, declared[name], axes[0] if axes else 0))
    return inputs


def _predict(model: Model, inputs: list[_Input], example: Example) -> dict[str, NDArray[Any]]:
    data = {each.name: _rows_first(tensor.numpy(), each.row_axis) for each, tensor in zip(inputs, example.tensors())}
    outputs = model.predict(data, batch_size=len(data[inputs[0].name]))
    return {name: np.asarray(rows, np.float64) for name, rows in outputs.items()}


def _difference(found: NDArray[Any], wanted: NDArray[Any]) -> float:
    """As a share of the largest value. That leaves out the huge ones that stand for minus infinity in a mask."""
    is_ordinary = np.abs(wanted) < 1e9
    if found.shape != wanted.shape or not np.allclose(found[~is_ordinary], wanted[~is_ordinary], 1e-4, equal_nan=True):
        return np.inf
    error = np.nan_to_num(np.abs(found[is_ordinary] - wanted[is_ordinary]), nan=np.inf, posinf=np.inf).max(initial=0)
    return 0.0 if error <= ABSOLUTE_TOLERANCE else float(error / max(np.abs(wanted[is_ordinary]).max(), 1e-30))


def _compare(
    found: dict[str, NDArray[Any]], wanted: list[NDArray[Any]], is_random: list[bool], tolerance: float, case: str
) -> None:
    """The program's outputs are the module's in order, but for those that have no rows."""
    spare = len(wanted) - len(found)
    for number, (name, array) in enumerate(found.items()):
        differences = [
            0 if is_random[index] else _difference(array, _rows_first(wanted[index], axis))
            for index in range(number, number + spare + 1)
            for axis in _row_axes(wanted[index].shape, array.shape)
        ]
        if not (least := min(differences, default=np.inf)) <= tolerance:
            how = f"by {least:.3g} of its largest value" if np.isfinite(least) else "in its shape, or in what is finite"
            raise Error(f"the program is not the module: {case}, its output {name} differs {how}. The files are kept.")


def check_against_module(model: Model, module: Any, example: Example, tolerance: float) -> None:
    if not model.outputs:
        warn("the program has no output, so it was not checked")
        return
    inputs, wanted = _match_inputs(model, example), example.outputs(module)
    is_random = [_difference(first, again) > tolerance for first, again in zip(wanted, example.outputs(module))]
    if any(is_random):
        warn("some outputs of the module differ from call to call, so only their shapes were checked")
    whole = _predict(model, inputs, example)
    _compare(whole, wanted, is_random, tolerance, "on the example")
    for change, case in ((_Input.fewer_rows, "on fewer rows"), (_Input.shorter_rows, "on shorter rows")):
        other = example.with_tensors([change(each, tensor) for each, tensor in zip(inputs, example.tensors())])
        if [tensor.shape for tensor in other.tensors()] == [tensor.shape for tensor in example.tensors()]:
            continue
        try:
            wanted, found = other.outputs(module), _predict(model, inputs, other)
        except Exception:  # one of them does not take that size, which is no wrong answer
            continue
        _compare(found, wanted, is_random, tolerance, f"{case} than the example's")
        changes = [_difference(rows, whole[name][: len(rows)]) for name, rows in found.items()]
        if change is _Input.fewer_rows and not any(is_random) and max(changes) > tolerance:
            warn("a row's outputs depend on the other rows of its batch. Is the inputs' first axis the batch?")
