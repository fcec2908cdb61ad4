"""Times the layers that the phasor paper's rule takes over, alone, in each of its networks.

A network's time is the sum over those layers, forward and backward; its extra memory is the
largest that one of them needs beyond its operands and results. Exits with 1 if a result is wrong.
"""

import argparse
import sys
from collections import Counter, defaultdict
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.common import models, output
from bench.common.layer_contenders import Operands
from bench.common.layer_list import Layer
from bench.common.timing import Contender, race
from bench.paper import methods
from bench.paper.formulation import paper_bytes
from bench.paper.methods import METHODS, Footprint

TOLERANCE = 1e-4
REFERENCE = "paper-phasor"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--batch", type=output.positive, help="in place of Table I's")
    parser.add_argument("--budget", type=float, default=0.1, help="seconds a layer (default: 0.1)")
    methods.add_options(parser, [name for name in METHODS if name not in methods.COMPILED])
    return parser.parse_args()


def measure_layer(layer: Layer, options: argparse.Namespace) -> dict[str, tuple[float, int, float]]:
    """Each method's seconds, extra bytes and error."""
    x, w, dy = (tensor.to(options.device) for tensor in Operands.random(layer))
    leaves = [t.requires_grad_() for t in ((x, w) if "input" in layer.passes else (w,))]

    def step() -> list[Tensor]:
        y = F.conv2d(x, w, None, layer.stride, layer.padding)
        return [y.detach(), *torch.autograd.grad(y, leaves, dy)]

    expected = step()
    steps = {"step": methods.finished(step, options.device)}
    field = {method: Contender(steps, METHODS[method]) for method in options.method}
    checks = {}
    for method, contender in field.items():
        results, peak_bytes = methods.with_peak_bytes(contender.warm_up, options.device)
        pairs = zip(results["step"], expected, strict=True)
        error = torch.stack([(got - want).norm() / want.norm() for got, want in pairs]).max()
        extra_bytes = peak_bytes - sum(tensor.nbytes for tensor in expected)
        checks[method] = extra_bytes, error.nan_to_num(torch.inf).item()
    race(field, options.budget)
    return {method: (field[method].seconds(), *checks[method]) for method in field}


def measure(name: str, options: argparse.Namespace) -> list[output.Row]:
    network = models.NETWORKS[name]
    eligible = Footprint.of(name, options.pixels or network.pixels).eligible
    batch, limit = options.batch or network.table_batches[0], methods.memory_limit_bytes(options)
    if set(options.method) & set(methods.PAPER_METHODS):
        while batch and any(paper_bytes(layer, batch) > limit for layer in eligible):
            batch //= 2
    if batch == 0:
        return [{"network": name, "note": "does not fit in memory"}]
    print(f"{name}, batch {batch}: {len(eligible)} layers", file=sys.stderr)
    seconds, extra_bytes, errors = (defaultdict[str, float](float) for _ in range(3))
    for layer, count in Counter(eligible).items():
        batched = replace(layer, input=(batch, *layer.input[1:]))
        for method, (taken, extra, error) in measure_layer(batched, options).items():
            seconds[method] += count * taken
            extra_bytes[method] = max(extra_bytes[method], extra)
            errors[method] = max(errors[method], error)
    compared = extra_bytes.get(REFERENCE, 0) > 0
    return [
        {
            "network": name,
            "layers": len(eligible),
            "batch": batch,
            "method": method,
            "s": seconds[method],
            f"speed-up over {REFERENCE}": seconds[REFERENCE] / seconds[method]
            if compared
            else None,
            "extra MB": extra_bytes[method] / 1e6,
            f"% of {REFERENCE}'s": 100 * extra_bytes[method] / extra_bytes[REFERENCE]
            if compared
            else None,
            "error": errors[method],
        }
        for method in options.method
    ]


def main() -> int:
    options = parse_arguments()
    torch.set_num_threads(options.threads)
    rows = [row for name in options.network for row in measure(name, options)]
    heading = f"{methods.describe(options)}."
    output.publish(options.out / "paper_layers", rows, heading, output.markdown(rows))
    return 0 if all(error <= TOLERANCE for error in output.numbers(rows, "error")) else 1


if __name__ == "__main__":
    sys.exit(main())
