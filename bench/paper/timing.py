"""The phasor paper's Tables I and II: time and peak memory for one batch of each network.

Training is forward, backward and an Adam step. A network that would not fit in memory runs at a
smaller batch under every method; a method that would not fit even one image is marked so. Unless
--batch is given, one network also runs at a quarter and a sixteenth of its batch.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.common import models, output
from bench.common.timing import Contender, race
from bench.paper import methods
from bench.paper.methods import METHODS, Footprint
from specconv.torch import stats

CLASSES = {1: 10, 2: 100}  # by table
MODES = ("training", "inference")
LEGEND = (
    "MB is the peak above the model and Adam's state. The baseline is paper-rectangular. "
    "Error is that of the training logits, against stock."
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--table", type=int, choices=CLASSES, default=1, help="CIFAR-10 or -100")
    parser.add_argument("--batch", nargs="+", type=output.positive, help="in place of the paper's")
    parser.add_argument("--mode", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--sweep", choices=models.NETWORKS, default="alexnet", help="that network")
    parser.add_argument("--budget", type=float, default=5, help="seconds a race (default: 5)")
    methods.add_options(parser, list(METHODS))
    return parser.parse_args()


def cases(options: argparse.Namespace) -> Iterator[tuple[str, int, list[str]]]:
    """Each network, a batch size that fits, and the methods that fit at it."""
    limit = methods.memory_limit_bytes(options)
    for name in options.network:
        network = models.NETWORKS[name]
        footprint = Footprint.of(name, options.pixels or network.pixels)
        fitting = [each for each in options.method if footprint.training_bytes(each, 1) <= limit]
        batches = []
        for batch in options.batch or [network.table_batches[options.table - 1]]:
            while any(footprint.training_bytes(each, batch) > limit for each in fitting):
                batch //= 2
            batches.append(batch)
        if name == options.sweep and not options.batch:
            batches += [max(1, batches[0] // 4), max(1, batches[0] // 16)]
        yield from ((name, batch, fitting) for batch in sorted(set(batches)))


def make_steps(
    name: str, batch: int, options: argparse.Namespace
) -> dict[str, Callable[[str], Tensor]]:
    """Each takes a method, within whose context it is called."""
    torch.compiler.reset()
    torch.manual_seed(0)
    pixels, classes = options.pixels or models.NETWORKS[name].pixels, CLASSES[options.table]
    model = models.build(name, classes).to(options.device)
    images = torch.randn(batch, 3, pixels, pixels, device=options.device)
    labels = torch.randint(classes, (batch,), device=options.device)
    # At a rate of zero the step costs the same, and every method meets the same weights.
    optimiser = torch.optim.Adam(model.parameters(), lr=0)

    forward = {method: methods.forward_of(model, method) for method in ("stock", *options.method)}

    def training(method: str) -> Tensor:
        torch.manual_seed(0)
        model.train()
        logits = forward[method](images)
        F.cross_entropy(logits, labels).backward()
        optimiser.step()
        optimiser.zero_grad()
        return logits.detach()

    @torch.no_grad()
    def inference(method: str) -> Tensor:
        model.eval()
        return forward[method](images)

    return {step.__name__: step for step in (training, inference) if step.__name__ in options.mode}


def measure(
    name: str, batch: int, fitting: list[str], options: argparse.Namespace
) -> list[output.Row]:
    rows: dict[str, output.Row] = {
        method: {"network": name, "batch": batch, "method": method} for method in options.method
    }
    for mode, step in make_steps(name, batch, options).items() if fitting else ():
        expected = step("stock")  # this also allocates Adam's state
        field = {
            method: Contender(
                {mode: methods.finished(partial(step, method), options.device)}, METHODS[method]
            )
            for method in fitting
        }
        for method, contender in field.items():
            left_before = stats()["fallback"]
            results, peak_bytes = methods.with_peak_bytes(contender.warm_up, options.device)
            rows[method][f"{mode} MB"] = peak_bytes / 1e6
            if method in ("fft", "phasor") and (left := stats()["fallback"] - left_before):
                rows[method][f"{mode} calls left to PyTorch"] = left
            if mode == "training":
                rows[method]["error"] = ((results[mode] - expected).norm() / expected.norm()).item()
        race(field, options.budget)
        for method, contender in field.items():
            rows[method][f"{mode} s"] = contender.seconds()
            for label, base in (("baseline", "paper-rectangular"), ("stock", "stock")):
                if base in field:
                    rows[method][f"{mode} vs {label}"] = field[base].seconds() / contender.seconds()
    for method in set(rows) - set(fitting):
        rows[method]["note"] = "does not fit in memory"
    return list(rows.values())


def main() -> None:
    options = parse_arguments()
    torch.set_num_threads(options.threads)
    if options.device.type == "cuda":
        torch.backends.cudnn.benchmark = True
    stem, heading = options.out / f"paper_table{options.table}", f"{methods.describe(options)}."
    rows = []
    for name, batch, fitting in list(cases(options)):
        print(f"{name}, batch {batch}: {', '.join(fitting) or 'nothing fits'}", file=sys.stderr)
        rows += measure(name, batch, fitting, options)
        output.save(stem, rows, heading, output.markdown(rows), LEGEND)
    print(heading, output.markdown(rows), LEGEND, sep="\n\n")


if __name__ == "__main__":
    main()
