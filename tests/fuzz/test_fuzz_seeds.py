"""Replays each fuzz target on its seeds and on damaged copies of them, which counts most under the sanitizers."""

import random

import pytest
from fuzz_seeds import SEEDS, write_seeds
from helpers import run


def damage(seed, generator):
    """Leaves the start alone, so that the copy keeps its format."""
    data = bytearray(seed)
    for _ in range(generator.randint(1, 3)):
        at = generator.randrange(min(14, len(data) - 1), len(data))
        data[at : at + generator.choice([0, 1, 1, 1, 9])] = bytes([generator.choice([*b'\0\xff",[\n9', *seed])])
    return bytes(data)


@pytest.mark.parametrize("target", SEEDS)
def test_seeds_are_read_and_damage_is_survived(build, tmp_path, target):
    fuzzer, seeds = build / f"tests/fuzz/{target}_fuzzer", write_seeds(target, tmp_path)
    assert run(fuzzer, *seeds).stdout.splitlines() == ["read"] * len(seeds) + [f"{len(seeds)} replayed"]

    generator = random.Random(1)
    copies = [tmp_path / f"copy-{number}" for number in range({"language": 30, "onnx": 100}.get(target, 300))]
    for copy in copies:
        copy.write_bytes(damage(generator.choice(seeds).read_bytes(), generator))
    lines = run(fuzzer, *copies).stdout.splitlines()
    assert lines[-1] == f"{len(copies)} replayed"
    assert set(lines[:-1]) != {"read"}
