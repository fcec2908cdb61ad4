"""Decides once for each kind of call who runs it, and runs those that are ours."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor

from specconv import _core
from specconv._plans import MAX_PLANS, BoundedDict, Options
from specconv.torch import _gpu, _ledger
from specconv.torch._call import Call, DeclinedError, tensor_signature
from specconv.torch._planning import Route, name_of, plan_backward, plan_forward

Gradients = tuple[Tensor | None, Tensor | None, Tensor | None]
# PyTorch's own kernel. It takes a Call and, for a backward pass, the output's gradient.
Stock = Callable[..., Any]
Results = TypeVar("Results")

OUT_OF_MEMORY = (MemoryError, torch.OutOfMemoryError)  # ours, and that of PyTorch's allocator

_routes: BoundedDict[object, Route] = BoundedDict(MAX_PLANS)


def forward_route(call: Call, options: Options, stock: Stock | None = None) -> Route:
    key = _key(call, options)
    if route := _routes.get(key):
        return route

    def plan() -> Route:
        route = plan_forward(call, options, name)
        if stock and isinstance(route.plan, _gpu.Plan):
            _gpu.check(lambda like: [_run_forward(like, route)], lambda like: [stock(like)], call)
        return route

    name = "prepared forward" if options.prepared else "forward"
    return _decide(key, call, name, options, plan)


def forward(
    call: Call, route: Route, otherwise: Callable[[], Tensor], prepared: object = None
) -> Tensor:
    """`otherwise` gives the output if the call is PyTorch's."""
    return _follow(route, otherwise, _run_forward, call, route, prepared)


def backward(
    call: Call, output_grad: Tensor, wanted: Sequence[bool], options: Options, stock: Stock
) -> Gradients:
    """The wanted gradients of input, weight and bias."""
    key = (*_key(call, options), tensor_signature(output_grad), *wanted)

    def plan() -> Route:
        route = plan_backward(call, output_grad, wanted, options)
        if isinstance(route.plan, _gpu.Plan):
            _gpu.check(partial(_run_backward, wanted=wanted, route=route), stock, call, output_grad)
        return route

    route = _routes.get(key) or _decide(key, call, name_of(wanted), options, plan)
    return _follow(
        route, partial(stock, call, output_grad), _run_backward, call, output_grad, wanted, route
    )


def declined(call: Call, name: str, reason: str) -> Route:
    return Route(_ledger.Entry(str(call), name, False, reason))


def _key(call: Call, options: Options) -> tuple[object, ...]:
    """All that decides a route. It also gives this thread PyTorch's thread count."""
    threads = torch.get_num_threads()
    # Some of PyTorch's wheels rename their OpenMP library, and then ours has a count of its own.
    _core.set_thread_count(threads)
    return call.signature(), options, threads, options.cuda and _gpu.allows_tf32()


def _follow(
    route: Route, otherwise: Callable[[], Results], run: Callable[..., Results], *arguments: object
) -> Results:
    entry, start = route.entry, time.perf_counter()
    try:
        if route.plan is not None:
            try:
                return run(*arguments)
            except OUT_OF_MEMORY:  # PyTorch may manage with less
                entry = entry._replace(accelerated=False, how="out of memory")
        return otherwise()
    finally:
        _ledger.count_convolution(entry, time.perf_counter() - start)


# A route's key holds each tensor's type, shape and strides, so addresses are all that a plan needs.
def _run_forward(call: Call, route: Route, prepared: object = None) -> Tensor:
    assert route.plan is not None
    result = route.results[0].allocate(call.input)
    bias = None if call.bias is None else call.bias.contiguous()
    x, w, b, y = call.input.data_ptr(), call.weight.data_ptr(), _address(bias), result.data_ptr()
    if call.transposed:
        route.plan.run(prepared, output_grad=x, weight=w, input_grad_bias=b, input_grad=y)
    else:
        route.plan.run(prepared, input=x, weight=w, bias=b, output=y)
    return result


def _run_backward(call: Call, gradient: Tensor, wanted: Sequence[bool], route: Route) -> Gradients:
    assert route.plan is not None
    input_grad, weight_grad, bias_grad = (
        result.allocate(gradient) if is_wanted else None
        for result, is_wanted in zip(route.results, wanted, strict=True)
    )
    x, w, dy = call.input.data_ptr(), call.weight.data_ptr(), gradient.data_ptr()
    dx, dw, db = _address(input_grad), _address(weight_grad), _address(bias_grad)
    if call.transposed:
        route.plan.run(input=dy, weight=w, output_grad=x, output=dx, weight_grad=dw)
        if bias_grad is not None:
            torch.sum(gradient, (0, *range(2, gradient.ndim)), out=bias_grad)
    else:
        route.plan.run(
            input=x, weight=w, output_grad=dy, input_grad=dx, weight_grad=dw, bias_grad=db
        )
    return input_grad, weight_grad, bias_grad


def _address(tensor: Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()


def _decide(
    key: object, call: Call, name: str, options: Options, plan: Callable[[], Route]
) -> Route:
    """Plans and caches a route. Temporary refusals are not cached, so the next call tries again."""
    if options.cuda and _gpu.holds(call.input) and torch.cuda.is_current_stream_capturing():
        return declined(call, name, "first seen during graph capture")
    try:
        return _routes.add(key, plan())
    except OUT_OF_MEMORY:
        return declined(call, name, "out of memory")
    except (DeclinedError, ValueError) as reason:
        return _routes.add(key, declined(call, name, str(reason)))
