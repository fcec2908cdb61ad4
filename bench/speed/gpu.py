"""Times a list's float32 layers on a GPU, in 32 and 16 bits, forward and both gradients.

PyTorch has cuDNN's benchmark mode, TF32 and its better layout, and on large kernels `torch.fft` if
that is faster. The paper's two formulations run in float32 on the layers that their rule takes,
where they fit in memory. Float32 comes first, and each row is saved once it is measured. Exits
with 1 if a result is wrong or missing.
"""

import argparse
import sys
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import product
from math import prod
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.common import output
from bench.common.layer_contenders import LAYOUTS, Operands
from bench.common.layer_list import Layer, read_layers
from bench.common.timing import Contender, race
from bench.paper.formulation import Phasor, Rectangular, is_eligible, paper_bytes
from specconv.torch import OverrideConv2d, accelerate, reset_stats, stats

DEVICE = "cuda"
# Against PyTorch in float32, whose TF32 keeps ten bits.
TOLERANCES = {"float32": 5e-3, "float16": 1e-2, "bfloat16": 3e-2}
LEAST_FFT_TAPS = 81  # under which `torch.fft` is no rival to cuDNN
QUEUED_STEPS = 5  # between two waits, as in training, where the host runs ahead of the GPU

Context = Callable[[], AbstractContextManager[object]]
OURS: dict[str, Context] = {
    "fft": partial(accelerate, "fft", cuda=True),
    "phasor": partial(accelerate, "phasor", cuda=True),
}
PAPERS: dict[str, Context] = {
    "paper-rectangular": partial(OverrideConv2d, Rectangular),
    "paper-phasor": partial(OverrideConv2d, Phasor),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "layers", nargs="?", type=Path, default=Path(__file__).with_name("layers.csv")
    )
    parser.add_argument("--batch", type=output.positive, default=64, help="(default: 64)")
    parser.add_argument(
        "--dtypes", nargs="+", choices=TOLERANCES, default=list(TOLERANCES), help="(default: all)"
    )
    parser.add_argument("--budget", type=float, default=0.3, help="seconds a layer (default: 0.3)")
    parser.add_argument("--out", type=Path, default=Path("build/bench"), help="(%(default)s)")
    return parser.parse_args()


def by_cudnn(layer: Layer, x: Tensor, w: Tensor) -> Tensor:
    """Or by whatever stands in for it."""
    convolve: Callable[..., Tensor] = getattr(F, f"conv{x.ndim - 2}d")
    return convolve(x, w, None, layer.stride, layer.padding, layer.dilation, layer.groups)


def by_torch_fft(layer: Layer, x: Tensor, w: Tensor) -> Tensor:
    """In float32, as cuFFT has 16 bits only for powers of two. Each axis wraps onto its padding."""
    axes = zip(layer.input[2:], layer.padding, layer.weight[2:], layer.output[2:], strict=True)
    sizes = [fast_size(max(size + padding, taps, results)) for size, padding, taps, results in axes]
    padded = F.pad(x.float(), [side for before in layer.padding[::-1] for side in (before, 0)])
    images = torch.fft.rfftn(padded, sizes).unflatten(1, (layer.groups, -1))
    kernels = torch.fft.rfftn(w.float(), sizes).conj().unflatten(0, (layer.groups, -1))
    if layer.weight[1] == 1:
        products = images * kernels.squeeze(2)
    else:
        products = torch.einsum("ngc...,gkc...->ngk...", images, kernels)
    y: Tensor = torch.fft.irfftn(products.flatten(1, 2), sizes)
    return y[tuple(slice(size) for size in layer.output)].to(x.dtype)


def fast_size(least: int) -> int:
    """4, 5, 6, 7 or 8 times a power of two."""
    unit = 1 << max(least.bit_length() - 3, 0)
    return -(-least // unit) * unit


def make_step(
    layer: Layer, operands: Operands, method: str, repeats: int
) -> Callable[[], list[Tensor]]:
    x, w = operands.x.detach().requires_grad_(), operands.w.detach().requires_grad_()
    convolve = by_torch_fft if method == "torch.fft" else by_cudnn

    def step() -> list[Tensor]:
        for _ in range(repeats):
            y = convolve(layer, x, w)
            gradients = torch.autograd.grad(y, (x, w), operands.dy)
        torch.cuda.synchronize()
        return [y.detach(), *gradients]

    return step


def paper_takes(layer: Layer) -> bool:
    geometry = layer.stride, layer.padding, layer.dilation, layer.groups
    return (
        is_eligible(layer.input, layer.weight, *geometry)
        and paper_bytes(layer, layer.input[0]) < 0.6 * torch.cuda.mem_get_info()[0]
    )


def rivals_of(layer: Layer) -> dict[str, Context]:
    is_plain = set(layer.stride + layer.dilation) == {1}
    takes_fft = is_plain and prod(layer.weight[2:]) >= LEAST_FFT_TAPS
    return dict.fromkeys(["cuDNN", "torch.fft"] if takes_fft else ["cuDNN"], nullcontext)


def measure(layer: Layer, dtype: str, budget_seconds: float) -> output.Row:
    shapes = layer.input, layer.weight, layer.output
    operands = Operands(
        *(torch.randn(shape, device=DEVICE, dtype=getattr(torch, dtype)) for shape in shapes)
    )
    rivals = rivals_of(layer)
    methods = rivals | OURS
    repeats = dict.fromkeys(methods, QUEUED_STEPS)
    if dtype == "float32" and paper_takes(layer):
        methods |= PAPERS
    expected = make_step(layer, Operands(*(each.float() for each in operands)), "cuDNN", 1)()
    field, errors = {}, []
    for layout in LAYOUTS:
        arranged = operands.in_layout(layout)
        for method, context in methods.items():
            if method in PAPERS and layout != "nchw":
                continue
            reset_stats()
            with context():
                results = make_step(layer, arranged, method, 1)()
            if method in OURS and stats()["fallback"] > 0:
                continue  # PyTorch's time would pass for ours
            pairs = zip(results, expected, strict=True)
            errors += [(got - want).norm() / want.norm() for got, want in pairs]
            steps = {"step": make_step(layer, arranged, method, repeats.get(method, 1))}
            field[method, layout] = Contender(steps, context)
    race(field, budget_seconds)
    seconds = {
        method: min(each.seconds() for key, each in field.items() if key[0] == method)
        / repeats.get(method, 1)
        for method, _ in field
    }
    row: output.Row = {"layer": layer.name, "dtype": dtype}
    for rival in ("cuDNN", "torch.fft"):
        row[f"{rival} ms"] = 1e3 * seconds[rival] if rival in rivals else None
    best = min(seconds[rival] for rival in rivals)
    for method in (*OURS, *PAPERS):
        row[method] = best / seconds[method] if method in seconds else None
    return row | {"error": torch.stack(errors).max().nan_to_num(torch.inf).item()}


def main() -> int:
    options = parse_arguments()
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU")
    try:
        layers = [layer for layer in read_layers(options.layers) if layer.dtype == "float32"]
    except (OSError, ValueError) as error:
        sys.exit(str(error))
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.conv.fp32_precision = "tf32"  # type: ignore[attr-defined]
    # A failed check would otherwise be timed as PyTorch against itself.
    warnings.filterwarnings("error", "specconv leaves")
    heading = (
        f"{torch.cuda.get_device_name()}; PyTorch {torch.__version__}; batch {options.batch}. "
        "Each method's column is its speed-up over the faster of cuDNN and torch.fft."
    )
    rows = []
    for dtype, layer in product(options.dtypes, layers):
        print(layer.name, dtype, file=sys.stderr)
        batched = replace(layer, input=(options.batch, *layer.input[1:]))
        try:
            rows.append(measure(batched, dtype, options.budget))
        except (UserWarning, torch.OutOfMemoryError) as failure:
            note = str(failure).splitlines()[0]
            rows.append({"layer": layer.name, "dtype": dtype, "error": torch.inf, "note": note})
        output.save(options.out / "gpu", rows, heading, output.markdown(rows))
        torch.cuda.empty_cache()
    print(heading, output.markdown(rows), sep="\n\n")
    errors = zip(rows, output.numbers(rows, "error"), strict=True)
    return 0 if all(error <= TOLERANCES[str(row["dtype"])] for row, error in errors) else 1


if __name__ == "__main__":
    sys.exit(main())
