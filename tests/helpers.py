"""Running dlc and its executables, and reading and writing their files. conftest.py has the fixtures."""

import fcntl
import hashlib
import json
import os
import re
import shlex
import struct
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "examples"
SANITIZER_STATUS = 99  # apart from 1 and 2, so that a report never passes for an expected error
SANITIZER_OPTIONS = dict.fromkeys(("ASAN_OPTIONS", "LSAN_OPTIONS", "UBSAN_OPTIONS"), f"exitcode={SANITIZER_STATUS}")
SANITIZER_OPTIONS["ASAN_OPTIONS"] += ":quarantine_size_mb=32"  # the default of 256 costs a fifth more time
# The leak checker guesses the extent of a loaded library's thread-local data, such as NVRTC's, and can crash on it.
SANITIZER_OPTIONS["ASAN_OPTIONS"] += ":intercept_tls_get_addr=0"
SAFETENSORS_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "I64": "<i8", "I32": "<i4", "U8": "u1", "BOOL": "?"}


def run(*command, status=0, env=None, timeout=300, **options):
    """Runs a command and requires this exit status, or any if it is None. `env` adds to the environment."""
    words = [str(word) for word in command]
    environment = os.environ | {name: str(value) for name, value in (env or {}).items()}
    done = subprocess.run(
        words,
        capture_output=True,
        text=True,
        errors="replace",
        env=environment,
        timeout=timeout,
        check=False,
        **options,
    )
    expected = done.returncode != SANITIZER_STATUS if status is None else done.returncode == status
    assert expected, f"exit status {done.returncode}, not {status}: {shlex.join(words)}\n{done.stderr[-4000:]}"
    return done


def run_json(*command, **options):
    """What the command prints with --json, parsed."""
    return json.loads(run(*command, "--json", **options).stdout)


def cmake_settings(build):
    """The variables in the build's CMake cache."""
    return dict(re.findall(r"^([\w-]+):\w+=(.*)$", (build / "CMakeCache.txt").read_text(), re.MULTILINE))


def peak_bytes(build, *command, launcher=()):
    """The most memory that the command has resident; under a launcher, that of the rank with the most."""
    done = run(*launcher, build / "tests/peak_memory", *command)
    return max(map(int, re.findall(r"^peak: (\d+)$", done.stderr, re.MULTILINE)))


def slow_disk(build):
    """The environment in which each read of a row seems to take a second: see preload/slow_disk.c."""
    preloading = SANITIZER_OPTIONS["ASAN_OPTIONS"] + ":verify_asan_link_order=0"
    return {"LD_PRELOAD": build / "tests/libslow_disk.so", "ASAN_OPTIONS": preloading}


class Compiler:
    """One build's dlc. A `model` is the text of a program, or the Path of one."""

    def __init__(self, path, cache):
        self.path = path
        self.cache = cache

    def __call__(self, *arguments, **options):
        """Runs dlc with exactly these arguments."""
        return run(self.path, *arguments, **options)

    def source(self, model):
        """The path of a model. Text is written to a file called model.dl."""
        if isinstance(model, Path):
            return model
        return self._once([model], "model.dl", lambda path: path.write_text(model))

    def compile(self, model, *flags, cuda=False):
        """The path of the model's executable, which is built once in a session. Do not change that file."""
        source = self.source(model)
        arguments = [source, *flags, *([] if cuda else ["--no-cuda"])]
        return self._once([*arguments, source.read_text()], "model", lambda path: self(*arguments, "-o", path))

    def dump(self, model, stage, *flags, cuda=False):
        """What --dump prints."""
        return self(self.source(model), "--dump", stage, *flags, *([] if cuda else ["--no-cuda"])).stdout

    def check(self, model, *flags, status=0):
        """The diagnostics of --check."""
        return self(self.source(model), "--check", *flags, status=status).stderr

    def _once(self, key, name, make):
        """The file `name` in the key's folder, made by whichever of the session's processes asks first."""
        folder = self.cache / hashlib.sha256(repr([str(part) for part in key]).encode()).hexdigest()[:16]
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / name).exists():
                make(folder / name)
        return folder / name


def read_header(path):
    """The header of a safetensors file."""
    raw = Path(path).read_bytes()
    return json.loads(raw[8 : 8 + struct.unpack_from("<Q", raw)[0]])


def read_metadata(path):
    return read_header(path)["__metadata__"]


def read_safetensors(path):
    raw = Path(path).read_bytes()
    start = 8 + struct.unpack_from("<Q", raw)[0]
    tensors = {}
    for name, entry in json.loads(raw[8:start]).items():
        if name != "__metadata__":
            begin, end = entry["data_offsets"]
            values = np.frombuffer(raw[start + begin : start + end], SAFETENSORS_TYPES[entry["dtype"]])
            tensors[name] = values.reshape(entry["shape"])
    return tensors


def write_safetensors(path, tensors, metadata=None):
    """Writes a dictionary of arrays, each with its own type, and returns the path."""
    names = {np.dtype(code): name for name, code in SAFETENSORS_TYPES.items()}
    header, data = ({"__metadata__": metadata} if metadata else {}), bytearray()
    for name, tensor in tensors.items():
        array = np.asarray(tensor)
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": names[array.dtype], "shape": list(array.shape), "data_offsets": offsets}
        data += array.tobytes()
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


def write_npz(path, **columns):
    """Writes the arrays and returns the path, which must end in .npz."""
    np.savez(path, **columns)
    return path


def as_rows(columns):
    """A dictionary for each row of a dictionary of columns."""
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def write_jsonl(path, rows):
    """Writes a line for each row, which may hold arrays, and returns the path."""
    Path(path).write_text("".join(json.dumps(row, default=lambda array: array.tolist()) + "\n" for row in rows))
    return path


def read_jsonl(path):
    """Only a line feed ends a row: a string may hold Unicode's other line breaks."""
    with open(path, newline="\n") as file:
        return [json.loads(line) for line in file]


def read_log(folder):
    """The lines of a run's log.jsonl."""
    return read_jsonl(Path(folder) / "log.jsonl")


def assert_allclose_by_name(found, expected, **tolerances):
    """Compares two dictionaries of arrays, with NumPy's `rtol` and `atol`."""
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, err_msg=str(name), **tolerances)


def runnable(*processors):
    """Those of these `--cpu` names whose code this machine runs, given that it has AVX2."""
    has_avx512 = "avx512vl" in Path("/proc/cpuinfo").read_text()
    return [name for name in processors if has_avx512 or name not in ("znver5", "x86-64-v4")]
