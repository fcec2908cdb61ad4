"""Calls that PyTorch runs, and their backward passes: timed, and with convolutions hooked."""

import time
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch

from specconv._plans import Options
from specconv.torch import _hook, _ledger
from specconv.torch._compile.facts import Mode, is_transformed, tensors_in


class _Watch:
    """Times a call, less any time within it that the report lists in other rows."""

    def __init__(self, entry: _ledger.Entry, hooked: Options | None, calls: int = 1) -> None:
        self._entry, self._hooked, self._calls = entry, hooked, calls

    def start(self, *_: object) -> None:
        self._pinned = ExitStack()
        if self._hooked:
            self._pinned.enter_context(_hook.pinned(self._hooked))
            if torch._C._current_graph_task_id() >= 0:
                self._unpin_after_backward()
        self._start = time.perf_counter() - _ledger.seconds()

    def _unpin_after_backward(self) -> None:
        """A failed backward pass never calls `stop`, but it frees its callbacks, so unpin then."""

        def callback() -> None: ...

        weakref.finalize(callback, self._pinned.close)
        torch.autograd.Variable._execution_engine.queue_callback(callback)

    def stop(self, *_: object) -> None:
        seconds = time.perf_counter() - _ledger.seconds() - self._start
        _ledger.note(self._entry, max(seconds, 0), self._calls)
        self._pinned.close()


# Compiled code may call `backward`, and Dynamo would then trace these hooks.
_start, _stop = map(torch.compiler.disable, (_Watch.start, _Watch.stop))


def watched(
    function: Callable[..., Any], entry: _ledger.Entry, hooked: Options | None
) -> Callable[..., Any]:
    def in_pytorch(*arguments: Any, **keywords: Any) -> Any:
        first, watch = torch.autograd._get_sequence_nr(), _Watch(entry, hooked)
        watch.start()
        try:
            results = function(*arguments, **keywords)
        finally:
            watch.stop()
        made = range(first, torch.autograd._get_sequence_nr())
        if made and not is_transformed():
            # `x[i] = y` returns None, and its backward pass hangs on x.
            _watch_backward(arguments[:1] if results is None else results, made, entry, hooked)
        return results

    return in_pytorch


def _watch_backward(
    results: Any, made: range, entry: _ledger.Entry, hooked: Options | None
) -> None:
    """`made` has the numbers that autograd gave to the nodes of this call."""
    entry = entry._replace(passes="backward") if entry.passes == "forward" else entry
    waiting = [tensor.grad_fn for tensor in tensors_in(results)]
    seen: set[object] = set()
    while waiting:
        node: Any = waiting.pop()
        if node is None or node in seen or node._sequence_nr() not in made:
            continue
        watch = _Watch(entry, hooked, calls=0 if seen else 1)
        node.register_prehook(_start.__get__(watch))
        node.register_hook(_stop.__get__(watch))
        seen.add(node)
        waiting += (following for following, _ in node.next_functions)


def below_autocast(function: Callable[..., Any]) -> Callable[..., Any]:
    def in_pytorch(*arguments: Any, **keywords: Any) -> Any:
        with torch._C._DisableAutocast():  # autocast's casts are nodes of the trace already
            return function(*arguments, **keywords)

    return in_pytorch


def in_mode(function: Callable[..., Any], own: Mode, current: Mode) -> Callable[..., Any]:
    """Runs `function` in its own mode, since partitioning may move it into or out of `no_grad`."""

    def in_own_mode(*arguments: Any, **keywords: Any) -> Any:
        with own.entered():
            return function(*arguments, **keywords)

    return function if own == current else in_own_mode
