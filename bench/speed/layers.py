"""Times a list of layers under specconv beside stock PyTorch, and checks each result.

A layer's time is the sum of its passes' medians, allocation and kernel transforms included. Each
side gets its better layout. The family batch1 runs through `freeze`, against the better of
PyTorch with and without prepacked weights. Exits with 1 if a result is wrong.
"""

import argparse
import dataclasses
import fnmatch
import sys
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import specconv
from bench.common import machine, output
from bench.common.layer_contenders import (
    LAYOUTS,
    Operands,
    as_module,
    aten_steps,
    other_libraries,
    prepacked_steps,
)
from bench.common.layer_list import ITEM_BYTES, Layer, read_layers
from bench.common.timing import Contender, race
from specconv.torch import _ledger, accelerate, freeze, reset_stats

# Against PyTorch's result, whose own error in a long float32 sum is the larger part.
TOLERANCE = {"float32": 1e-4, "float64": 1e-11, "bfloat16": 1e-2}
LIBRARIES = ("fft-conv-pytorch", "scipy")
RATIOS = ("speed-up", "nchw", "nhwc", "forward", "backward", "input", "weight", "unprepared")
INT16_GAIN = "int16 over float32"
SHOWN = ("layer", "PyTorch ms", "specconv ms", *RATIOS, *LIBRARIES, "layouts", INT16_GAIN)
SHOWN_LAST = ("PyTorch % FMA", "% FMA", "% memory", "error", "plan")

Field = dict[tuple[str, str], Contender]  # by side and layout


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    own_list = Path(__file__).with_name("layers.csv")
    parser.add_argument("list", nargs="?", type=Path, default=own_list, help="a CSV of layers")
    parser.add_argument("--family", nargs="+", default=["*"], help="families, or patterns")
    parser.add_argument("--name", nargs="+", default=["*"], help="names, or patterns: 'vgg*'")
    parser.add_argument("--algorithm", choices=specconv.ALGORITHMS, default="auto")
    parser.add_argument("--layout", choices=LAYOUTS, help="time this layout alone")
    parser.add_argument("--dtype", choices=ITEM_BYTES, help="in place of each layer's own")
    parser.add_argument("--int16", action="store_true", help="also time it, against our float32")
    parser.add_argument("--budget", type=float, default=2, help="seconds a layer (default: 2)")
    parser.add_argument("--split", action="store_true", help="one call for each gradient")
    parser.add_argument(
        "--libraries",
        nargs="*",
        default=["signal"],
        metavar="FAMILY",
        help="families on which to time fft-conv-pytorch and SciPy (default: signal)",
    )
    parser.add_argument("--dry-run", action="store_true", help="print the chosen layers and stop")
    output.add_common_options(parser)
    options = parser.parse_args()
    try:
        layers = read_layers(options.list)
    except (OSError, ValueError) as error:
        parser.exit(1, f"{error}\n")
    options.layers = [
        dataclasses.replace(layer, dtype=options.dtype or layer.dtype)
        for layer in layers
        if matches(layer.family, options.family) and matches(layer.name, options.name)
    ]
    if not options.layers:
        parser.error(f"no layer of {options.list} has such a family and name")
    if not options.budget > 0:
        parser.error("--budget must be positive")
    return options


def matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatch.fnmatch(name, pattern) for pattern in patterns)


def line_up(layer: Layer, options: argparse.Namespace) -> Field:
    field: Field = {}
    drawn = Operands.random(layer)
    for layout in [options.layout] if options.layout else LAYOUTS:
        operands = drawn.in_layout(layout)
        steps = aten_steps(layer, operands, options.split)
        field["PyTorch", layout] = Contender(steps)
        ours = Contender(steps, partial(accelerate, options.algorithm))
        if layer.family == "batch1" and layer.passes == ("forward",):
            field["unprepared", layout] = ours
            frozen = freeze(as_module(layer, operands.w), options.algorithm)
            ours = Contender({"forward": partial(frozen, operands.x)})
            if prepacked := prepacked_steps(layer, operands, layout):
                field["prepacked", layout] = Contender(prepacked)
        field["specconv", layout] = ours
        if options.int16:
            rounding = partial(accelerate, options.algorithm, precision="int16")
            field["int16", layout] = Contender(steps, rounding)
    if matches(layer.family, options.libraries):
        for name, steps in other_libraries(layer, drawn):
            field[name, "nchw"] = Contender(steps)
    return field


def tensors_in(results: Any) -> Iterator[Tensor]:
    if isinstance(results, Tensor):
        yield results
    elif results is not None:
        for result in results:
            yield from tensors_in(result)


def warm_up(field: Field) -> tuple[float, dict[str, str]]:
    """Our largest error against PyTorch's first result, and our plan for each layout."""
    expected: list[Tensor] = []
    errors, plans = [], {}
    for (side, layout), contender in field.items():
        reset_stats()
        results = [each.double() for each in tensors_in(contender.warm_up().values())]
        expected = expected or results
        pairs = zip(results, expected, strict=True)
        error = torch.stack([(got - want).norm() / want.norm() for got, want in pairs]).max()
        if side in ("specconv", "unprepared"):
            errors.append(error)
        elif not error < 1e-2:
            raise RuntimeError(f"{side} ({layout}) computes something else: error {error:.2g}")
        if side == "specconv":
            hows = (e.how if e.accelerated else f"PyTorch: {e.how}" for e in _ledger.rows())
            plans[layout] = "; ".join(dict.fromkeys(hows))
    return torch.stack(errors).max().item(), plans


def measure(layer: Layer, options: argparse.Namespace, peak: machine.Peak) -> output.Row:
    field = line_up(layer, options)
    error, plans = warm_up(field)
    race(field, options.budget)

    def best(*sides: str, layouts: tuple[str, ...] = LAYOUTS) -> tuple[str, str]:
        keys = [key for key in field if key[0] in sides and key[1] in layouts]
        return min(keys, key=lambda key: field[key].seconds())

    def fastest(*sides: str, step: str | None = None) -> float:
        return min(each.seconds(step) for (side, _), each in field.items() if side in sides)

    their_key, our_key = best("PyTorch", "prepacked"), best("specconv")
    theirs, ours = field[their_key].seconds(), field[our_key].seconds()
    row: output.Row = {"layer": layer.name, "family": layer.family}
    row |= {"PyTorch ms": theirs * 1e3, "specconv ms": ours * 1e3, "speed-up": theirs / ours}
    for layout in plans:
        peer = field[best("PyTorch", "prepacked", layouts=(layout,))]
        row[layout] = peer.seconds() / field["specconv", layout].seconds()
    for step in field[our_key].steps:
        row[step] = fastest("PyTorch", "prepacked", step=step) / fastest("specconv", step=step)
    if ("unprepared", our_key[1]) in field:
        row["unprepared"] = fastest("PyTorch") / fastest("unprepared")
    row |= {name: fastest(name) / ours for name in LIBRARIES if (name, "nchw") in field}
    if options.int16:
        row[INT16_GAIN] = fastest("specconv") / fastest("int16")
    row["layouts"] = f"{their_key[1]}/{our_key[1]}"
    if peak.float32_flops:
        at_peak = layer.flops / peak.float32_flops * ITEM_BYTES[layer.dtype] / 4
        row |= {"PyTorch % FMA": 100 * at_peak / theirs, "% FMA": 100 * at_peak / ours}
    row["% memory"] = 100 * layer.traffic_bytes / peak.bytes_per_second / ours
    row |= {"error": error, "plan": plans[our_key[1]]}
    row["correct"] = "yes" if error <= TOLERANCE[layer.dtype] else "no"
    slow = (layout for layout in plans if is_slower(field, layout))
    row["slower in"] = " ".join(slow) or None
    for (side, layout), contender in field.items():
        row |= {f"{side} {layout} {s} ms": contender.seconds(s) * 1e3 for s in contender.steps}
    return row | {f"{layout} plan": plan for layout, plan in plans.items()}


def is_slower(field: Field, layout: str) -> bool:
    """By more than 5% and 50 microseconds a call, than stock PyTorch in the same layout."""
    stock = field["PyTorch", layout]
    allowed = 1.05 * stock.seconds() + 50e-6 * len(stock.steps)
    ours = (field.get((side, layout)) for side in ("specconv", "unprepared"))
    return any(each.seconds() > allowed for each in ours if each)


def main() -> int:
    options = parse_arguments()
    if options.dry_run:
        print(*options.layers, sep="\n")
        return 0
    warnings.filterwarnings("ignore", module="fft_conv_pytorch")
    torch.set_num_threads(options.threads)
    peak = machine.measure_peak()
    rows: list[output.Row] = []
    families: dict[str, list[output.Row]] = {}
    for layer in options.layers:
        row = measure(layer, options, peak)
        print(f"{layer.name}: {output.cell(row['speed-up'])}x, {row['plan']}", file=sys.stderr)
        rows.append(row)
        families.setdefault(layer.family, []).append(row)

    title = f"{machine.describe()}, algorithm {options.algorithm}"
    slower = [f"{row['layer']} ({row['slower in']})" for row in rows if row["slower in"]]
    wrong = [str(row["layer"]) for row in rows if row["correct"] == "no"]
    means: list[output.Row] = [
        {
            "family": family,
            "layers": len(members),
            **output.geometric_means(members, (*RATIOS, *LIBRARIES, INT16_GAIN)),
        }
        for family, members in families.items()
    ]
    stem = options.out / options.list.stem
    output.publish(
        stem,
        rows,
        f"{title}; {peak}.",
        output.markdown([{name: row.get(name) for name in SHOWN + SHOWN_LAST} for row in rows]),
        "Ratios are the other side's time over specconv's: overall, in one layout, for one call "
        "and for each library.\nLayouts are PyTorch's better one, then specconv's. % FMA counts "
        "the direct method's operations, so it can pass 100.",
        output.markdown(means),
        f"Slower than 1.05 times PyTorch plus 50 µs a call: {', '.join(slower) or 'none'}.",
        f"Wrong results: {', '.join(wrong) or 'none'}.",
    )
    output.speed_up_chart(Path(f"{stem}.png"), title, families, "layer")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
