"""Times `dlc --check` and `dlc --no-cuda` on the examples at full size, and their growth with depth and length."""

from __future__ import annotations

import tempfile
from pathlib import Path

import harness
from workloads import HERE, WORKLOADS

EXAMPLES = {path.parent.name: path for path in sorted(HERE.parent.glob("examples/*/model.dl"))}
# Each is compiled with the constant at this value, and at ten times that.
GROWTH = {"gpt": ("depth", 4), "resnet": ("depth", 2), "lstm": ("tokens", 20)}


def main() -> None:
    args = harness.make_parser(__doc__, sorted({*EXAMPLES, *GROWTH})).parse_args()

    def best(model: Path, defines: dict[str, int]) -> float:
        with tempfile.TemporaryDirectory() as scratch:
            exe = Path(scratch, "model")
            return min(harness.compile_model(args.dlc, model, defines, exe) for _ in range(args.rounds))

    print(f"{'':<12}{'--check ms':>12}{'--no-cuda s':>13}")
    for name in filter(EXAMPLES.__contains__, args.only):
        check = min(harness.timed(args.dlc, EXAMPLES[name], "--check")[0] for _ in range(args.rounds))
        print(f"{name:<12}{1000 * check:12.0f}{best(EXAMPLES[name], {}):13.2f}", flush=True)
    for name in filter(GROWTH.__contains__, args.only):
        workload, (constant, size) = WORKLOADS[name], GROWTH[name]
        small, large = (best(workload.model, workload.defines | {constant: value}) for value in (size, 10 * size))
        print(
            f"{name}, {constant} {size} to {10 * size}: {small:.2f} s to {large:.2f} s, {large / small:.1f}x",
            flush=True,
        )


if __name__ == "__main__":
    main()
