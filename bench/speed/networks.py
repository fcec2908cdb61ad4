"""Times whole networks under specconv beside stock PyTorch, and checks their logits.

Training is one forward and backward pass at the phasor paper's batch size; inference is at
batch 16, under `accelerate` and through `freeze`, with ONNX Runtime beside it. Each side gets its
better layout. Exits with 1 if logits differ.
"""

import argparse
import copy
import importlib.util
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import specconv
from bench.common import machine, models, output, runtimes, served
from bench.common.layer_contenders import LAYOUTS
from bench.common.timing import Contender, race
from specconv.torch import accelerate, freeze

NETWORKS = models.NETWORKS | models.PLAIN_NETWORKS
MODES = ("training", "inference")
INFERENCE_BATCH = 16
TOLERANCE = 1e-4
RATIOS = ("speed-up", "nchw", "nhwc", "frozen", "ONNX Runtime")
CONVOLUTIONS = ("aten::convolution", "aten::convolution_backward")

Field = dict[tuple[str, str], Contender]  # by side and layout


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    names = list(NETWORKS)
    parser.add_argument("--network", nargs="+", choices=names, default=names)
    parser.add_argument("--mode", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--algorithm", choices=specconv.ALGORITHMS, default="auto")
    parser.add_argument("--layout", choices=LAYOUTS, help="time this layout alone")
    parser.add_argument("--batch", type=output.positive, help="in place of the usual sizes")
    parser.add_argument("--pixels", type=output.positive, help="in place of each network's own")
    parser.add_argument("--budget", type=float, default=5, help="seconds a row (default: 5)")
    parser.add_argument("--report", action="store_true", help="print who ran each layer")
    output.add_common_options(parser)
    return parser.parse_args()


def train_step(model: nn.Module, images: Tensor) -> Tensor:
    torch.manual_seed(0)  # the same dropout on each side
    model.zero_grad()
    logits: Tensor = model(images)
    F.cross_entropy(logits, torch.arange(len(images)) % logits.shape[1]).backward()
    return logits.detach()


@torch.inference_mode()
def inference_step(model: nn.Module, images: Tensor) -> Tensor:
    logits: Tensor = model(images)
    return logits


def onnx_step(model: nn.Module, images: Tensor) -> Callable[[], Tensor]:
    with tempfile.TemporaryDirectory() as folder:
        path = served.export(model, images, Path(folder) / "model.onnx")
        run = runtimes.with_onnx_runtime(path, torch.get_num_threads())
    return lambda: torch.from_numpy(run(images.numpy()))


def line_up(name: str, mode: str, batch: int, options: argparse.Namespace) -> Field:
    torch.manual_seed(0)
    pixels = options.pixels or NETWORKS[name].pixels
    base, images = models.build(name), torch.randn(batch, 3, pixels, pixels)
    models.calibrate(base, images[:4])
    base.train(mode == "training")
    run = train_step if mode == "training" else inference_step
    field: Field = {}
    for layout in [options.layout] if options.layout else LAYOUTS:
        model = models.in_layout(copy.deepcopy(base), layout)
        x = models.images_in_layout(images, layout)
        steps = {"step": partial(run, model, x)}
        field["PyTorch", layout] = Contender(steps)
        field["specconv", layout] = Contender(steps, partial(accelerate, options.algorithm))
        if mode == "inference":
            frozen = freeze(model, options.algorithm)
            field["frozen", layout] = Contender({"step": partial(run, frozen, x)})
    if mode == "inference" and importlib.util.find_spec("onnxruntime"):
        field["ONNX Runtime", "nchw"] = Contender({"step": onnx_step(base, images)})
    return field


def warm_up(field: Field) -> float:
    """The largest error of our logits against PyTorch's in the same layout."""
    logits = {key: contender.warm_up()["step"] for key, contender in field.items()}
    errors = [
        (ours - logits["PyTorch", layout]).norm() / logits["PyTorch", layout].norm()
        for (side, layout), ours in logits.items()
        if side in ("specconv", "frozen")
    ]
    return torch.stack(errors).max().item()


def convolution_share(stock: Contender) -> float:
    """Of the time inside PyTorch's operators, by its profiler."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
        stock.warm_up()
    events = profiler.key_averages()
    inside = sum(event.cpu_time_total for event in events if event.key in CONVOLUTIONS)
    return float(inside / sum(event.self_cpu_time_total for event in events))


def measure(name: str, mode: str, options: argparse.Namespace) -> output.Row:
    usual = NETWORKS[name].table_batches[0] if mode == "training" else INFERENCE_BATCH
    batch = options.batch or usual
    field = line_up(name, mode, batch, options)
    specconv.torch.reset_stats()
    error = warm_up(field)
    if options.report:
        print(specconv.torch.report(), file=sys.stderr)
    race(field, options.budget)
    seconds = {key: contender.seconds() for key, contender in field.items()}
    best = {
        side: min((key for key in field if key[0] == side), key=seconds.__getitem__)
        for side, _ in field
    }
    theirs, ours = seconds[best["PyTorch"]], seconds[best["specconv"]]
    row: output.Row = {"network": name, "mode": mode, "batch": batch}
    row |= {"PyTorch ms": theirs * 1e3, "specconv ms": ours * 1e3, "speed-up": theirs / ours}
    for layout in LAYOUTS:
        if ("specconv", layout) in field:
            row[layout] = seconds["PyTorch", layout] / seconds["specconv", layout]
    row |= {side: theirs / seconds[best[side]] for side in RATIOS if side in best}
    row["layouts"] = f"{best['PyTorch'][1]}/{best['specconv'][1]}"
    row["convolution %"] = 100 * convolution_share(field[best["PyTorch"]])
    return row | {"error": error, "correct": "yes" if error <= TOLERANCE else "no"}


def main() -> int:
    options = parse_arguments()
    torch.set_num_threads(options.threads)
    rows: list[output.Row] = []
    means: list[output.Row] = []
    bars = {}
    for mode in options.mode:
        members = []
        for name in options.network:
            members.append(measure(name, mode, options))
            print(f"{name}, {mode}: {output.cell(members[-1]['speed-up'])}x", file=sys.stderr)
        rows += members
        means.append({"mode": mode, **output.geometric_means(members, RATIOS)})
        bars[mode] = members
    title = f"{machine.describe()}, algorithm {options.algorithm}"
    output.publish(
        options.out / "networks",
        rows,
        f"{title}.",
        output.markdown(rows),
        "Each ratio is stock PyTorch's time over another's: `accelerate` (overall and in one "
        "layout), `freeze` and ONNX Runtime.\nLayouts are PyTorch's better one, then specconv's. "
        "The convolutions' share is of stock PyTorch's time.",
        output.markdown(means),
    )
    output.speed_up_chart(options.out / "networks.png", title, bars, "network")
    return 0 if all(row["correct"] == "yes" for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
