"""The back end of `torch.compile(model, backend="specconv")`."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from functorch.compile import make_boxed_func
from torch import fx
from torch._dynamo.backends.common import aot_autograd

from specconv._model import core_settings
from specconv._plans import Options
from specconv.torch import _hook, _ledger
from specconv.torch._call import DeclinedError
from specconv.torch._compile.partition import find_obstacles, hand_over
from specconv.torch._compile.resizing import keep_whole
from specconv.torch._compile.segment import Settings
from specconv.torch._compile.tracing import trace_forward

_OPTIONS = {"freezing": False, "algorithm": "auto", "prepared_cap_bytes": None}


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,  # Inductor's modes mean nothing here
) -> Any:
    chosen: dict[str, Any] = {**_OPTIONS, **(options or {})}
    if unknown := sorted(chosen.keys() - _OPTIONS.keys()):
        raise ValueError(f"specconv has no option {unknown[0]!r}: it has {', '.join(_OPTIONS)}")
    _, algorithm, cap = core_settings(None, chosen["algorithm"], chosen["prepared_cap_bytes"])
    hooked = Options(chosen["algorithm"])
    settings = Settings(algorithm, cap)
    keep_whole(module)
    why = ""
    if torch.is_grad_enabled() and any(
        getattr(value, "requires_grad", False) for value in example_inputs
    ):
        try:
            return _for_training(settings._replace(trains=True), module, example_inputs)
        except DeclinedError as reason:
            why = str(reason)
    return aot_autograd(
        fw_compiler=partial(_under_hook, "forward", hooked, why),
        bw_compiler=partial(_under_hook, "backward", hooked, why),
        inference_compiler=partial(_for_inference, settings, hooked, bool(chosen["freezing"])),
    )(module, example_inputs)


def _for_training(settings: Settings, module: fx.GraphModule, inputs: Sequence[Any]) -> Any:
    traced = trace_forward(module, inputs)
    # The hook could not be there for the backward pass of a convolution that is left.
    for node, why in find_obstacles(traced.graph, settings).items():
        if node.target is torch.ops.aten.convolution.default:
            raise DeclinedError(why)
    forward = hand_over(traced, (), settings).forward

    def run(*arguments: Any) -> Any:
        with torch._C._DisableAutocast():  # the trace has its casts
            return forward(*arguments)

    return run


def _for_inference(
    settings: Settings, hooked: Options, freezes: bool, module: fx.GraphModule, _: object
) -> Any:
    module = hand_over(module, _fixed_inputs() if freezes else set(), settings)
    is_left = any(node.meta.get("convolves") for node in module.graph.nodes)
    return make_boxed_func(_hook.pinned(hooked)(module.forward) if is_left else module.forward)


def _fixed_inputs() -> set[int]:
    """The parameters and buffers, but for those that the graph itself changes."""
    facts = torch._guards.TracingContext.get().fw_metadata
    assert facts is not None
    return set(facts.static_input_indices) - set(facts.mutated_inp_runtime_indices)


def _under_hook(
    passes: str, hooked: Options, why: str, module: fx.GraphModule, _: object
) -> Callable[[list[Any]], Any]:
    entry = _ledger.Entry("all but convolutions", passes, False, why)

    def run(arguments: list[Any]) -> Any:
        start = time.perf_counter() - _ledger.seconds()
        with _hook.pinned(hooked):
            # It drops each saved activation once that has been read.
            results = fx.Interpreter(module).boxed_run(arguments)
        _ledger.note(entry, time.perf_counter() - _ledger.seconds() - start)
        return results

    vars(run)["_boxed_call"] = True
    return run
