"""Times `specconv.Model` beside ONNX Runtime, OpenVINO and ncnn on published ONNX files.

Each call has other values than the last. Every output is checked against ONNX Runtime's, and a peer
whose result differs, or that cannot run the file, is left out. Exits with 1 if ours differs.
"""

import argparse
import itertools
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from bench.common import machine, output, runtimes
from bench.common.published import PUBLISHED, Shape, fetch
from bench.common.timing import Contender, race

TOLERANCE = 1e-3
INPUT_SETS = 4  # which the calls take in turn


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    names, peers = list(PUBLISHED), list(runtimes.PEERS)
    parser.add_argument("--network", nargs="+", choices=names, default=names)
    parser.add_argument("--peer", nargs="*", choices=peers, default=peers)
    parser.add_argument("--files", type=Path, help="a folder of the files that are in no wheel")
    parser.add_argument("--budget", type=float, default=6, help="seconds a row (default: 6)")
    parser.add_argument("--report", action="store_true", help="print each step's time")
    output.add_common_options(parser)
    return parser.parse_args()


def with_fixed_sizes(path: Path, shapes: Sequence[Shape], folder: Path) -> Path:
    """A copy that declares the inputs' sizes and no weight as an input, so peers can fold more."""
    model = onnx.load(path)
    weights = {weight.name for weight in model.graph.initializer}
    inputs = [given for given in model.graph.input if given.name not in weights]
    for given, shape in zip(inputs, shapes, strict=True):
        for axis, size in zip(given.type.tensor_type.shape.dim, shape, strict=True):
            axis.dim_value = size
    model.graph.ClearField("input")
    model.graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, 4)  # until then, weights had to be inputs
    folder.mkdir(parents=True, exist_ok=True)
    copy = folder / f"{path.stem}_{shapes[0][0]}.onnx"
    onnx.save(model, copy)
    return copy


def line_up(name: str, path: Path, options: argparse.Namespace) -> dict[str, runtimes.Runner]:
    entry = PUBLISHED[name]
    runners = {
        "specconv": runtimes.with_specconv(path, options.threads),
        "int16": runtimes.with_specconv(path, options.threads, "int16"),
    }
    for peer in dict.fromkeys(["ONNX Runtime", *options.peer]):
        if peer == "ncnn" and entry.kind != "cnn":
            continue
        shapes = [(1, *shape[1:]) if peer == "ncnn" else shape for shape in entry.shapes]
        try:
            fixed = with_fixed_sizes(path, shapes, options.out / "models")
            runners[peer] = runtimes.PEERS[peer](fixed, options.threads)
        except (RuntimeError, subprocess.CalledProcessError) as error:
            print(f"{name}: {peer} is left out: {error}", file=sys.stderr)
    return runners


def contender(run: runtimes.Runner, input_sets: Sequence[Sequence[Any]]) -> Contender:
    turns = itertools.cycle(input_sets)
    return Contender({"run": lambda: run(*next(turns))}, runtimes.after_a_pause, turn_seconds=0.1)


def measure(name: str, path: Path, options: argparse.Namespace) -> output.Row:
    entry, rng = PUBLISHED[name], np.random.default_rng(0)
    runners = line_up(name, path, options)
    input_sets = [entry.inputs(rng) for _ in range(INPUT_SETS)]
    cases = [(inputs, runners["ONNX Runtime"](*inputs)) for inputs in input_sets]
    errors = {
        side: float(np.max([runtimes.error_of(run(*inputs), wanted) for inputs, wanted in cases]))
        for side, run in runners.items()
    }
    field = {}
    for side, run in runners.items():
        if side in runtimes.PEERS and not errors[side] <= TOLERANCE:
            print(f"{name}: {side} is left out: its error is {errors[side]:.2g}", file=sys.stderr)
        else:
            field[side] = contender(run, input_sets)
    race(field, options.budget)
    if options.report:
        print(runners["specconv"].report(), file=sys.stderr)  # type: ignore[attr-defined]
    seconds = {side: each.seconds() for side, each in field.items()}
    best_peer = min(value for side, value in seconds.items() if side in runtimes.PEERS)
    sizes = ", ".join("x".join(map(str, shape)) for shape in entry.shapes)
    row: output.Row = {"network": name, "kind": entry.kind, "inputs": sizes}
    row |= {f"{side} ms": 1e3 * value for side, value in seconds.items()}
    row |= {"speed-up": best_peer / seconds["specconv"], "error": errors["specconv"]}
    row |= runtimes.int16_columns(best_peer / seconds["int16"], errors["int16"])
    return row | {"correct": "yes" if errors["specconv"] <= TOLERANCE else "no"}


def main() -> int:
    options = parse_arguments()
    torch.set_num_threads(options.threads)
    try:
        paths = {name: fetch(name, options.files) for name in options.network}
    except (FileNotFoundError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
    kinds: dict[str, list[output.Row]] = {}
    for name, path in paths.items():
        kinds.setdefault(PUBLISHED[name].kind, []).append(measure(name, path, options))
    return output.publish_groups(options.out / "published", machine.describe(), "kind", kinds)


if __name__ == "__main__":
    sys.exit(main())
