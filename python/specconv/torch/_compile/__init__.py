"""The back end of `torch.compile(model, backend="specconv")`. docs/architecture.md outlines it."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import fx

from specconv._model import checked_prepared_cap
from specconv._plans import Options, asks_for_int16, check_algorithm
from specconv.torch._compile.facts import UNKNOWN, facts_of
from specconv.torch._compile.memory import overlapping
from specconv.torch._compile.partition import hand_over
from specconv.torch._compile.segment import Settings
from specconv.torch._compile.tracing import trace

_OPTIONS = {
    "freezing": False,
    "algorithm": "auto",
    "prepared_cap_bytes": None,
    "precision": "float32",
}


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,  # Inductor's modes mean nothing here
) -> Callable[..., Any]:
    chosen: dict[str, Any] = {**_OPTIONS, **(options or {})}
    if unknown := sorted(chosen.keys() - _OPTIONS.keys()):
        raise ValueError(f"specconv has no option {unknown[0]!r}: it has {', '.join(_OPTIONS)}")
    check_algorithm(chosen["algorithm"])
    cap = checked_prepared_cap(chosen["prepared_cap_bytes"])
    products = Options(chosen["algorithm"], allows_int16=asks_for_int16(chosen["precision"]))
    settings = Settings(products, cap, bool(chosen["freezing"]))
    traced = trace(module, example_inputs)

    graph = traced.module.graph
    memories = [facts_of(node).memory for node in graph.find_nodes(op="placeholder")]
    writes = {memory for node in graph.nodes for memory in facts_of(node).writes}
    plain = [index for index, memory in enumerate(memories) if memory not in (None, UNKNOWN)]
    written = {index for index in plain if memories[index] in writes}

    @functools.lru_cache(maxsize=8)
    def divided(shared: frozenset[int]) -> Callable[..., Any]:
        return hand_over(traced, shared, settings).forward

    # Dynamo does not compile anew when inputs come to share memory, so each call checks for that.
    def run(*inputs: Any) -> Any:
        return divided(overlapping(inputs, plain, written) if written else frozenset())(*inputs)

    divided(frozenset())
    return run
