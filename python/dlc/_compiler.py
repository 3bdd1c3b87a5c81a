"""Runs the dlc command, and keeps the libraries that it writes."""

import contextlib
import functools
import hashlib
import math
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dlc._errors import CompileError, Error, warn

UNUSED_SECONDS = 30 * 24 * 60 * 60  # after which a library leaves the cache


@functools.cache
def _installed_compiler() -> Path | None:
    import importlib.metadata

    site = Path(__file__).parent.parent
    distributions = importlib.metadata.distributions(name="dlc", path=[str(site)])
    files = [file for distribution in distributions for file in distribution.files or []]
    places = [site / file for file in files if file.parts[-2:] == ("bin", "dlc")]
    places += [site / "bin/dlc"] if places else []  # where `pip install --target` moves it
    return next((place for place in places if place.is_file()), None)


def find_compiler() -> Path:
    """$DLC_COMPILER, or the one that was installed with this package, or the one on PATH."""
    found = os.environ.get("DLC_COMPILER") or _installed_compiler() or shutil.which("dlc")
    if not found or not os.path.isfile(found):
        raise Error(f"cannot find the compiler{f' {found}' if found else ''}; put dlc on PATH, or set DLC_COMPILER")
    return Path(found).resolve()


def run_compiler(*words: str | Path) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        [find_compiler(), *words],
        capture_output=True,
        text=True,
        errors="replace",
        stdin=subprocess.DEVNULL,
        check=False,
    )
    if done.returncode:
        raise CompileError(done.stderr.strip() or f"dlc ended with status {done.returncode}")
    return done


def _spell_constant(value: Any) -> str:
    value = value.tolist() if hasattr(value, "tolist") else value
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return repr(value)
    if isinstance(value, float) and math.isinf(value):
        return str(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_spell_constant, value))}]"
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"a constant is a number, a truth value, a string, None or a list of those, not {value!r}")
    text = os.fsdecode(value)
    if set(text) & set('"\n\0'):
        raise Error(f"a string in the language cannot hold a quotation mark or a line break: {text!r}")
    return f'"{text}"'


def spell_constants(consts: Mapping[str, Any]) -> list[str]:
    return [f"-D{name}={_spell_constant(value)}" for name, value in sorted(consts.items())]


@functools.cache
def _temporary_cache() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="dlc-")


def _cache_folder() -> Path:
    with contextlib.suppress(OSError, RuntimeError):
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "dlc/libraries-v1").absolute()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    return Path(_temporary_cache().name)


def _remove_unused(cache: Path) -> None:
    for entry in cache.iterdir():
        with contextlib.suppress(OSError):
            if time.time() - entry.stat().st_mtime > UNUSED_SECONDS:
                shutil.rmtree(entry)


def compile_cached(source: Path, flags: Sequence[str]) -> Path:
    """The path of the shared library. Only the front end runs if the cache has it, to find what the program reads."""
    status = find_compiler().stat()
    words = [*flags, "--emit=library", "--fingerprint"]
    cache = _cache_folder()

    def entry_for(fingerprint: str) -> Path:
        key = repr((status.st_ino, status.st_size, status.st_mtime_ns, words, fingerprint.strip()))
        return cache / hashlib.sha256(key.encode()).hexdigest()[:32]

    entry = entry_for(run_compiler(*words, "--", source).stdout)
    if not (entry / "libmodel.so").exists():
        _remove_unused(cache)
        with tempfile.TemporaryDirectory(dir=cache) as draft:
            done = run_compiler(*words, "-o", Path(draft, "model"), "--", source)
            entry = entry_for(done.stdout)  # a file may have changed meanwhile
            Path(draft, "messages").write_text(done.stderr, encoding="utf-8")
            entry.mkdir(exist_ok=True)
            for name in ("messages", "libmodel.so"):
                Path(draft, name).replace(entry / name)
    entry.touch()
    if messages := (entry / "messages").read_text(encoding="utf-8").strip():
        warn(messages)
    return entry / "libmodel.so"
