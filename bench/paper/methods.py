"""The ways to convolve that the experiments compare, and the memory that they need."""

import argparse
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from bench.common import machine, models, output
from bench.common.layer_list import PASSES, Layer
from bench.paper.formulation import Phasor, Rectangular, is_eligible, paper_bytes
from specconv.torch import OverrideConv2d, accelerate

METHODS: dict[str, Callable[[], AbstractContextManager[object]]] = {
    "stock": nullcontext,
    "paper-rectangular": partial(OverrideConv2d, Rectangular),
    "paper-phasor": partial(OverrideConv2d, Phasor),
    "fft": partial(accelerate, "fft", cuda=True),
    "phasor": partial(accelerate, "phasor", cuda=True),
    "auto": partial(accelerate, "auto"),
}
PAPER_METHODS = ("paper-rectangular", "paper-phasor")
# These run the whole network as one graph, with that algorithm for every convolution.
COMPILED = {f"compiled-{algorithm}": algorithm for algorithm in ("fft", "phasor", "auto")}
METHODS |= dict.fromkeys(COMPILED, nullcontext)


def forward_of(model: nn.Module, method: str) -> Callable[[Tensor], Tensor]:
    """To be called within the method's context."""
    if method not in COMPILED:
        return model
    return torch.compile(
        model, backend="specconv", dynamic=False, options={"algorithm": COMPILED[method]}
    )


class Footprint(NamedTuple):
    """What one image does in a network, found without allocating anything."""

    eligible: list[Layer]
    activation_bytes: int
    parameter_bytes: int

    @classmethod
    def of(cls, network: str, pixels: int) -> "Footprint":
        eligible: list[Layer] = []
        activations: list[int] = []

        def note_convolution(conv: Any, inputs: tuple[Tensor, ...]) -> None:
            shapes = tuple(inputs[0].shape), tuple(conv.weight.shape)
            geometry = conv.stride, conv.padding, conv.dilation, conv.groups
            if is_eligible(*shapes, *geometry):
                passes = PASSES if inputs[0].requires_grad else ("forward", "weight")
                eligible.append(Layer("", network, "float32", *shapes, *geometry, passes))

        with torch.device("meta"):
            model = models.build(network).eval()
            for module in model.modules():
                if isinstance(module, nn.Conv2d):
                    module.register_forward_pre_hook(note_convolution)
                if not any(module.children()):
                    module.register_forward_hook(lambda _, __, y: activations.append(y.nbytes))
            model(torch.empty(1, 3, pixels, pixels))
        return cls(eligible, sum(activations), sum(p.nbytes for p in model.parameters()))

    def training_bytes(self, method: str, batch: int) -> int:
        """An upper estimate, with gradients and Adam's state."""
        needed = 2 * batch * self.activation_bytes + 5 * self.parameter_bytes
        if method in PAPER_METHODS:
            needed += max((paper_bytes(layer, batch) for layer in self.eligible), default=0)
        return needed


def add_options(parser: argparse.ArgumentParser, methods: list[str]) -> None:
    networks = list(models.NETWORKS)
    parser.add_argument("--network", nargs="+", choices=networks, default=networks)
    parser.add_argument("--method", nargs="+", choices=methods, default=methods)
    parser.add_argument("--pixels", type=output.positive, help="in place of each network's own")
    parser.add_argument("--device", type=torch.device, default="cpu", help="cpu or cuda")
    parser.add_argument(
        "--memory-gb", type=float, help="to use at most (default: 80%% of what is free)"
    )
    output.add_common_options(parser)


def memory_limit_bytes(options: argparse.Namespace) -> float:
    if options.memory_gb is not None:
        return float(options.memory_gb * 1e9)
    if options.device.type == "cuda":
        return 0.8 * torch.cuda.mem_get_info(options.device)[0]
    return 0.8 * machine.proc_bytes("/proc/meminfo", "MemAvailable")


def describe(options: argparse.Namespace) -> str:
    device, size = options.device, f", {options.pixels} pixels" if options.pixels else ""
    gpu = f"{torch.cuda.get_device_name(device)}; " if device.type == "cuda" else ""
    return gpu + machine.describe() + size


def finished(step: Callable[[], Any], device: torch.device) -> Callable[[], Any]:
    """The step, made to wait for the device."""

    def wait() -> Any:
        result = step()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return result

    return wait


def with_peak_bytes(action: Callable[[], Any], device: torch.device) -> tuple[Any, int]:
    """The action's result, and how far memory rose while it ran, our workspace included."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        return action(), torch.cuda.max_memory_allocated(device) - before
    return machine.with_peak_bytes(action)
