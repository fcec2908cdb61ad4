"""Times a forward and a backward pass under `torch.compile(backend="specconv")`.

The speed-up is over the best of eager PyTorch and Inductor, in either layout. Inductor takes a
minute or more to compile each network. A second table has networks with and without a feature that
could cost them their fusion. Exits with 1 if our result differs from eager PyTorch's.
"""

import argparse
import copy
import sys
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

import specconv
from bench.common import machine, models, output, runtimes, served
from bench.common.features import FEATURES, Trained
from bench.common.layer_contenders import LAYOUTS
from bench.common.timing import Contender, race

TOLERANCE = 1e-4
PEERS = ("eager", "Inductor")
BATCHES = {name: network.table_batches[0] for name, network in models.NETWORKS.items()} | {
    "resnet50": 16,
    "mobilenet_v3_large": 32,
    "unet": 4,
    "edsr": 2,
    **dict.fromkeys(served.TRAINED, 32),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--network", nargs="+", choices=BATCHES, default=[])
    parser.add_argument("--feature", nargs="+", choices=FEATURES, default=[])
    parser.add_argument("--peer", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--layout", nargs="+", choices=LAYOUTS, default=LAYOUTS, help="Inductor's")
    parser.add_argument("--algorithm", choices=specconv.ALGORITHMS, default="auto")
    parser.add_argument("--autocast", action="store_true", help="bfloat16 on every side")
    parser.add_argument("--int16", action="store_true", help="also time that precision")
    parser.add_argument("--batch", type=output.positive, help="in place of the usual sizes")
    parser.add_argument("--budget", type=float, default=15, help="seconds a row (default: 15)")
    parser.add_argument("--report", action="store_true", help="print each step's time")
    output.add_common_options(parser)
    options = parser.parse_args()
    if not options.network and not options.feature:
        options.network, options.feature = list(BATCHES), list(FEATURES)
    return options


def step(
    model: nn.Module, forward: Callable[[Tensor], Tensor], x: Tensor, autocast: bool
) -> Tensor:
    torch.manual_seed(0)  # the same dropout on each side
    model.zero_grad()
    with torch.autocast("cpu", enabled=autocast):
        y = forward(x).float()
    y.square().mean().backward()
    return y.detach()


def line_up(trained: Trained, options: argparse.Namespace) -> dict[tuple[str, str], Contender]:
    base, x, dynamic = trained
    compilers: dict[str, Callable[[nn.Module], Callable[[Tensor], Tensor]]] = {
        "specconv": partial(
            torch.compile,
            backend="specconv",
            dynamic=dynamic,
            options={"algorithm": options.algorithm},
        ),
        "int16": partial(
            torch.compile, backend="specconv", dynamic=dynamic, options={"precision": "int16"}
        ),
        "eager": lambda model: model,
        "Inductor": partial(torch.compile, dynamic=dynamic),
    }
    # Our activations are channels last whatever the caller's are.
    sides = [
        ("specconv", "nchw"),
        *([("int16", "nchw")] if options.int16 else []),
        *(("eager", layout) for layout in LAYOUTS),
        *(("Inductor", layout) for layout in options.layout if "Inductor" in options.peer),
    ]
    field = {}
    for side, layout in sides:
        model = models.in_layout(copy.deepcopy(base), layout)
        images = models.images_in_layout(x, layout)
        run = partial(step, model, compilers[side](model), images, options.autocast)
        field[side, layout] = Contender({"step": run})
    return field


def error_of(result: Tensor, expected: Tensor) -> float:
    return float((result - expected).norm() / expected.norm())


def measure(name: str, options: argparse.Namespace) -> output.Row:
    x = served.example(name, options.batch or BATCHES[name])
    torch.compiler.reset()
    field = line_up(Trained(served.build(name).train(), x), options)
    start = time.perf_counter()
    first, our_bytes = machine.with_peak_bytes(field["specconv", "nchw"].warm_up)
    ours, first_seconds = first["step"], time.perf_counter() - start
    eager_bytes = min(machine.with_peak_bytes(field["eager", each].warm_up)[1] for each in LAYOUTS)
    results = {key: contender.warm_up()["step"] for key, contender in field.items()}
    error, allowed = error_of(ours, results["eager", "nchw"]), TOLERANCE
    if options.autocast:  # both sides round, so each is held against float32
        model = served.build(name).train()
        exact = step(model, model, x, autocast=False)
        error, allowed = error_of(ours, exact), 2 * error_of(results["eager", "nchw"], exact)
    specconv.torch.reset_stats()
    race(field, options.budget)
    if options.report:
        print(specconv.torch.report(), file=sys.stderr)
    seconds = {key: contender.seconds() for key, contender in field.items()}
    row: output.Row = {"network": name, "batch": len(x), "first step s": first_seconds}
    row |= {f"{side} {layout} ms": 1e3 * value for (side, layout), value in seconds.items()}
    row |= {"specconv MB": our_bytes / 1e6, "eager MB": eager_bytes / 1e6}
    own, rounded = seconds.pop(("specconv", "nchw")), seconds.pop(("int16", "nchw"), None)
    if rounded is not None:
        int16_error = error_of(results["int16", "nchw"], results["eager", "nchw"])
        row |= runtimes.int16_columns(min(seconds.values()) / rounded, int16_error)
    row["over eager"] = min(seconds["eager", layout] for layout in LAYOUTS) / own
    row["speed-up"] = min(seconds.values()) / own
    return row | {"error": error, "correct": "yes" if error <= allowed else "no"}


def measure_feature(name: str, options: argparse.Namespace) -> output.Row:
    """Over eager PyTorch in float32. Both forms of the network take turns in one race."""
    torch.compiler.reset()
    options = argparse.Namespace(
        **vars(options) | {"peer": ["eager"], "autocast": False, "int16": False}
    )
    fields, errors = {}, []
    for form in ("without", "with"):
        torch.manual_seed(0)
        field = fields[form] = line_up(FEATURES[name](form == "with"), options)
        results = {key: contender.warm_up()["step"] for key, contender in field.items()}
        errors.append(error_of(results["specconv", "nchw"], results["eager", "nchw"]))
    specconv.torch.reset_stats()
    race(
        {(form, key): each for form in fields for key, each in fields[form].items()},
        2 * options.budget,
    )
    if options.report:
        print(specconv.torch.report(), file=sys.stderr)
    row: output.Row = {"feature": name}
    gains = []
    for form, field in fields.items():
        own = field["specconv", "nchw"].seconds()
        eager = min(field["eager", layout].seconds() for layout in LAYOUTS)
        gains.append(eager / own)
        row |= {f"eager {form} ms": 1e3 * eager, f"specconv {form} ms": 1e3 * own}
        row[f"speed-up {form}"] = gains[-1]
    row |= {"share kept": gains[1] / gains[0], "error": max(errors)}
    return row | {"correct": "yes" if all(each <= TOLERANCE for each in errors) else "no"}


def main() -> int:
    options = parse_arguments()
    torch.set_num_threads(options.threads)
    title = f"{machine.describe()}, algorithm {options.algorithm}."
    rows = []
    for name in options.network:
        rows.append(measure(name, options))
        print(f"{name}: {output.cell(rows[-1]['speed-up'])}x", file=sys.stderr)
    if rows:
        six = [row for row in rows if row["network"] in models.NETWORKS]
        ratios = ["speed-up", "int16 speed-up"] if options.int16 else ["speed-up"]
        means = [{"networks": "of the six", **output.geometric_means(six, ratios)}]
        output.publish(
            options.out / "training", rows, title, output.markdown(rows), output.markdown(means)
        )
    if features := [measure_feature(name, options) for name in options.feature]:
        output.publish(options.out / "features", features, title, output.markdown(features))
    return 0 if all(row["correct"] == "yes" for row in rows + features) else 1


if __name__ == "__main__":
    sys.exit(main())
