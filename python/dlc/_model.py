"""The package's interface."""

import contextlib
import itertools
import json
import os
import tempfile
import threading
from collections.abc import Generator, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, overload

from dlc._abi import Ability, Status
from dlc._calls import Call
from dlc._compiler import compile_cached, spell_constants
from dlc._data import Table, is_path, list_paths
from dlc._errors import Error, warn
from dlc._library import Library, Tensor, open_library
from dlc._options import spell_options
from dlc._origin import LOADING_OPTIONS, Origin
from dlc._progress import finish, finish_here, follow
from dlc._prompts import Messages, read_prompt
from dlc._weights import Weights

StrPath: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = StrPath | Sequence[StrPath]
Data: TypeAlias = Paths | Mapping[str, Any] | Sequence[Mapping[str, Any]] | Any  # the last for data frames

_COMPILER_OPTIONS = ("precision", "quantize", "cpu", "no_cuda", "gpu_arch")


def _first_free_folder() -> Path:
    folder, numbers = Path("run"), itertools.count(2)
    while True:
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            return folder
        folder = Path(f"run-{next(numbers)}")


def _remove_if_unused(folder: Path) -> None:
    with contextlib.suppress(OSError):
        if [(file.name, file.stat().st_size) for file in folder.iterdir()] == [("log.jsonl", 0)]:
            (folder / "log.jsonl").unlink()
        folder.rmdir()


class Model:
    """A compiled program with its weights. `dlc.compile` and `dlc.load` make one. Threads may share it.

    Every method takes the options of the executable's command as keywords, such as `batch_size=64` for --batch-size.
    """

    def __init__(self, library: Library, weights: Paths | None, options: Mapping[str, Any]) -> None:
        self._library = library
        self._defaults = spell_options({key: value for key, value in options.items() if key not in LOADING_OPTIONS})
        self._lock = threading.RLock()  # over replacing the next two
        self._origin = Origin()
        self._weights: Weights | None = None  # until they are needed, if there are only first values
        self.run: Path | None = None
        """The folder of the latest `fit`."""
        loading = {key: options[key] for key in LOADING_OPTIONS if key in options}
        if weights is not None or Ability.HAS_WEIGHTS in library.abilities:
            self.load_weights(weights or [], **loading)
        elif any(loading.values()):
            raise Error(f"{', '.join(loading)} must go with weights")

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(f"{k}: {v}" for k, v in side.items()) for side in (self.inputs, self.outputs))
        return f"<dlc.Model {self._library.source}: ({inputs}) -> ({outputs})>"

    @property
    def inputs(self) -> dict[str, Tensor]:
        return dict(self._library.inputs)

    @property
    def outputs(self) -> dict[str, Tensor]:
        return dict(self._library.outputs)

    @property
    def weights(self) -> dict[str, Tensor]:
        """The types and shapes of the weights and buffers. `save` writes their values."""
        return dict(self._library.weights)

    @property
    def metrics(self) -> dict[str, Tensor]:
        return dict(self._library.metrics)

    @property
    def flags(self) -> dict[str, float]:
        """The program's own values. `flags={"lr": 0.1}` replaces one for a call."""
        return dict(self._library.flags)

    @property
    def labels(self) -> dict[str, list[str]]:
        """For each input with text labels: those of the weights, in the order of their numbers."""
        return {name: list(names) for name, names in self._held().labels.items()}

    @property
    def device(self) -> str:
        return self._held().device

    @property
    def licenses(self) -> str:
        """The notices of the libraries that the compiled model contains, which must go wherever that does."""
        return self._library.licenses

    def _held(self) -> Weights:
        with self._lock:
            self._weights = self._weights or Weights(self._library, self._defaults)
            return self._weights

    def _trained(self) -> Weights:
        if self._library.weights and not self._origin.files and Ability.HAS_WEIGHTS not in self._library.abilities:
            warn("the model's weights have only their first values: call fit, or give it weights")
        return self._held()

    def _hold(self, origin: Origin) -> None:
        weights = Weights(self._library, self._defaults + origin.words())
        with self._lock:
            self._origin, self._weights = origin, weights

    def load_weights(self, weights: Paths, **options: Any) -> None:
        """Replaces the weights by those of safetensors files or a Hugging Face folder. An error changes nothing.

        The options are `partial`, `map_prefix`, `words` and `ema`. Calls that are running keep the old weights.
        """
        sources = [] if isinstance(weights, list | tuple) and not weights else list_paths(weights)
        if sources is None:
            raise TypeError(f"weights are a path or a list of paths, not an object of type {type(weights).__name__}")
        if unknown := options.keys() - set(LOADING_OPTIONS):
            raise TypeError(f"load_weights does not take {', '.join(sorted(unknown))}")
        self._hold(Origin.of(sources, options))

    def save(self, path: StrPath) -> None:
        """Writes the weights with their labels as a safetensors file, which PyTorch loads with `strict=True`."""
        self._held().save(Path(path))

    def save_pretrained(self, folder: StrPath, **options: Any) -> None:
        """Writes a Hugging Face folder, with any adapters merged. The model's first weights must have come from one."""
        origin = self._origin
        if not origin.is_unchanged():
            raise Error("the files of the model's weights have changed since it loaded them; `save` writes what it has")
        finish(Call(self._library.api.export_folder, origin.export_words() + spell_options({"out": folder, **options})))

    def _give(self, option: str, data: Data) -> tuple[list[str], Table | None]:
        """The words for files, or else a table."""
        paths = list_paths(data)
        if paths is not None:
            return spell_options({option: paths}), None
        return [], Table(data, self._library.column_names)

    @contextlib.contextmanager
    def _starting_weights(self) -> Iterator[Origin]:
        with self._lock:
            origin, weights = self._origin, self._weights
        if weights is None or origin.serves_training():
            yield origin
            return
        with tempfile.TemporaryDirectory(prefix="dlc-") as folder:
            weights.save(Path(folder, "weights.safetensors"))
            yield Origin.of([f"{folder}/weights.safetensors"], {})

    def fit(
        self,
        data: Data,
        val: Data | float | None = None,
        epochs: int | None = None,
        out: StrPath | None = None,
        *,
        verbose: bool = True,
        **options: Any,
    ) -> list[dict[str, Any]]:
        """Trains from the model's weights, and gives the lines of the run's log.

        `val` may also be a share of `data`, as 0.2 or "20%". The model then has the best weights, or without `val` the
        last. `out` is by default the first free name among "run", "run-2", ... Ctrl-C saves a checkpoint, which the
        model takes, and from which `resume=True` goes on.
        """
        data_words, table = self._give("data", data)
        val = f"{100 * val:.8g}%" if isinstance(val, float) else val
        val_words, val_table = ([], None) if val is None else self._give("val", val)
        if "weights" in options:
            raise TypeError("fit starts from the model's weights, which load_weights replaces")
        words = data_words + val_words + spell_options({"epochs": epochs, **options})
        reuses = options.get("resume") or options.get("overwrite")
        if out is not None:
            folder = Path(out)
        elif reuses:
            folder = self.run or Path("run")
        else:
            folder = _first_free_folder()
        with self._starting_weights() as start:
            words += spell_options({"out": folder})
            folder = folder.absolute()
            call = Call(self._library.api.fit, self._defaults + start.words() + words, table, val_table)
            try:
                finish(call, verbose)
            finally:
                if call.status in (Status.OK, Status.STOPPED):
                    self._take_run(start, folder, takes_best=val is not None and call.status == Status.OK)
                elif out is None and not reuses:
                    _remove_if_unused(folder)
        return [json.loads(line) for line in (folder / "log.jsonl").read_bytes().splitlines()]

    def _take_run(self, start: Origin, folder: Path, takes_best: bool) -> None:
        self.run = folder
        best = folder / "best.safetensors"
        self._hold(start.after_training(best if takes_best and best.exists() else folder / "last.safetensors"))

    def _run(self, command: str, data: Data, options: Mapping[str, Any]) -> dict[str, Any]:
        words, table = self._give("data", data)
        result: dict[str, Any] = {}
        call = self._trained().prepare(command, words + spell_options(options), table, result)
        if table:
            finish_here(call)
        else:
            finish(call)
        return result

    def evaluate(self, data: Data, **options: Any) -> dict[str, Any]:
        """The loss and each metric over all rows: a float, or an array for a metric with axes. NaN is undefined."""
        scores = self._run("evaluate", data, options)
        return {name: score if score.ndim else float(score) for name, score in scores.items()}

    def predict(self, data: Data, **options: Any) -> dict[str, Any]:
        """An array for each output. One with run-time sizes is a list, with an array for each row.

        `decode={"guess": "label"}` gives an output as an input's text labels.
        """
        return self._run("predict", data, options)

    @overload
    def generate(self, prompt: str | Messages, **options: Any) -> Generator[str, None, None]: ...
    @overload
    def generate(self, prompt: Any, **options: Any) -> Generator[Any, None, None]: ...
    def generate(self, prompt: Any, **options: Any) -> Generator[Any, None, None]:
        """Yields the continuation as it comes: pieces of text for a text or for messages, and tokens for tokens.

        The options include `max_tokens`, `temperature`, `top_k`, `top_p`, `seed`, `chat` and `system`. Closing the
        iterator stops the generation. A model with further inputs takes a dict of columns with one row.
        """
        given = read_prompt(prompt, self._library)
        call = self._trained().prepare("generate", spell_options(given.options | options), given.table, None)

        def stream() -> Generator[Any, None, None]:
            with contextlib.closing(follow(call, False)) as events:
                for event in events:
                    if event.text if given.is_text else event.token >= 0:
                        yield event.text if given.is_text else event.token

        return stream()

    def generate_all(self, data: Data, **options: Any) -> dict[str, Any]:
        """Continues many rows together. Gives each one's new `ids`, and its `text` if the model has a tokenizer."""
        return self._run("generate", data, options)


def load(path: StrPath, weights: Paths | None = None, **options: Any) -> Model:
    """Opens the `.so` that `dlc --emit library` wrote, which runs its code. It needs no compiler.

    `options` are the defaults of every call, such as `device`, `threads` and `batch_size`, and those of `load_weights`.
    """
    if not is_path(path):
        raise TypeError(f"a library is given by its path, not by {path!r}")
    return Model(open_library(Path(path)), weights, options)


def compile(
    path: StrPath,
    consts: Mapping[str, Any] | None = None,
    weights: Paths | None = None,
    *,
    compiler_flags: Sequence[str] = (),
    **options: Any,
) -> Model:
    """Compiles a `.dl` file, unless the cache has the result, and opens that as `load` does.

    `consts` replace the program's constants. `precision`, `quantize`, `cpu`, `no_cuda`, `gpu_arch` and `memory_limit`
    go to the compiler, as do the words of `compiler_flags`.
    """
    flags = {key: options.pop(key, None) for key in _COMPILER_OPTIONS} | {"memory_limit": options.get("memory_limit")}
    if options.get("device") == "cpu" and not flags["gpu_arch"]:
        flags["no_cuda"] = True
    words = [*spell_constants(consts or {}), *spell_options(flags), *compiler_flags]
    return load(compile_cached(Path(path), words), weights, **options)
