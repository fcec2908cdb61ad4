"""Fits the prices by which `auto` chooses between specconv and PyTorch's own kernels.

`time` runs each call of a layer list on both sides, whatever the estimate says. `fit` reads what
`time` wrote, and prints one instruction set's entry for python/specconv/torch/peer.py.
"""

import argparse
import pickle
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from bench.common.layer_contenders import LAYOUTS, Operands, aten_steps
from bench.common.layer_list import Layer, read_layers
from bench.common.timing import Contender, race
from specconv.torch import accelerate, peer

HERTZ = 3.7e9  # only ratios matter, so any clock serves

Counts = list[tuple[float, ...]]


class Timing(NamedTuple):
    work: peer.Work
    estimate: float  # the planner's
    our_cycles: float
    their_cycles: float


def time_calls(layer: Layer, budget: float) -> Iterator[Timing]:
    for layout in LAYOUTS:
        operands = Operands.random(layer).in_layout(layout)
        for name, step in aten_steps(layer, operands, split=True).items():
            # Both pay for the hook. Another cap makes it decide again.
            passed_on = partial(accelerate, workspace_cap_bytes=1 << 30)
            sides = {
                "ours": Contender({name: step}, accelerate),
                "theirs": Contender({name: step}, passed_on),
            }
            with mock.patch.object(peer, "objection_to_plan", return_value="timed"):
                sides["theirs"].warm_up()
            with mock.patch.object(peer, "objection_to_plan", return_value=None) as asked:
                sides["ours"].warm_up()
            if asked.called:
                race(sides, budget)
                work, estimate = asked.call_args.args
                yield Timing(work, estimate, *(side.seconds() * HERTZ for side in sides.values()))


def time_layers(args: argparse.Namespace) -> None:
    timings = [each for layer in read_layers(args.list) for each in time_calls(layer, args.budget)]
    args.out.write_bytes(pickle.dumps(timings))


def fitted(counts: Counts, cycles: list[float], prior: peer.Prices) -> peer.Prices:
    """Least squares on the logarithm of the error, pulled gently towards the present prices."""
    if not counts:
        return prior
    shares = np.array(counts) / np.array(cycles)[:, None]
    start = np.log(np.maximum(prior, [0.1, 1, 1, 1, 1e4]))

    def errors(logarithms: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.concatenate([np.log(shares @ np.exp(logarithms)), 0.2 * (logarithms - start)])

    prices = np.exp(least_squares(errors, start, loss="soft_l1", f_scale=0.3).x)
    return peer.Prices(*(float(f"{price:.2g}") for price in prices))


def fit_prices(args: argparse.Namespace) -> None:
    timings: list[Timing] = [t for path in args.timings for t in pickle.loads(path.read_bytes())]
    present = peer.price_list(timings[0].work.isa)

    def theirs(kind: str, index: int) -> peer.Prices:
        one = peer.PRICED_PASSES[index]
        calls = [t for t in timings if peer.kernel_kind(t.work) == kind and t.work.passes == one]
        counts = [peer.count_work(t.work, one) for t in calls]
        return fitted(counts, [t.their_cycles for t in calls], present[kind][index])

    prices = {kind: [theirs(kind, i) for i in range(3)] for kind in present if kind != "specconv"}
    counts = [peer.count_our_work(t.work, t.estimate) for t in timings]
    ours = fitted(counts, [t.our_cycles for t in timings], present["specconv"][0])
    prices["specconv"] = [ours]
    for kind, entry in prices.items():
        print(f'"{kind}": {[tuple(each) for each in entry]},')
    report("present", timings)
    with mock.patch.object(peer, "price_list", return_value=prices):
        report("fitted", timings)


def report(label: str, timings: list[Timing]) -> None:
    gains = np.array([t.their_cycles / t.our_cycles for t in timings])
    taken = np.array([peer.objection_to_plan(t.work, t.estimate) is None for t in timings])
    lost, missed = taken & (gains < 0.95), ~taken & (gains > 1.3)
    print(
        f"# {label}: of {len(gains)} calls, {lost.sum()} lose and {missed.sum()} miss a 1.3x gain"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    timing = commands.add_parser("time")
    timing.set_defaults(run=time_layers)
    timing.add_argument("list", type=Path, help="a layer list")
    timing.add_argument("--out", type=Path, default=Path("build/peer.pickle"))
    timing.add_argument("--budget", type=float, default=0.08, help="seconds a call")
    fitting = commands.add_parser("fit")
    fitting.set_defaults(run=fit_prices)
    fitting.add_argument("timings", type=Path, nargs="+")
    args = parser.parse_args()
    args.run(args)


if __name__ == "__main__":
    main()
