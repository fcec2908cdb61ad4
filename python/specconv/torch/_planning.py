"""Plans one kind of call, or raises DeclinedError or ValueError with the reason not to."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from specconv import _core
from specconv._plans import Layouts, Options, Passes, Sizes, plan_for
from specconv._report import shape_text
from specconv.torch import _gpu, _ledger, _precision, peer
from specconv.torch._call import Call, DeclinedError

Plan = _core.Plan | _gpu.Plan
CPU_DTYPES = (torch.float32, torch.float64, *_precision.HALF_TYPES)


class Result(NamedTuple):
    shape: Sizes
    strides: Sizes

    def allocate(self, like: Tensor) -> Tensor:
        return torch.empty_strided(self.shape, self.strides, dtype=like.dtype, device=like.device)


class Route(NamedTuple):
    entry: _ledger.Entry
    plan: Plan | None = None  # None leaves the call to PyTorch
    results: tuple[Result, ...] = ()


def name_of(wanted: Sequence[bool]) -> str:
    names = [name for name, on in zip(("input", "weight", "bias"), wanted, strict=True) if on]
    return f"{'+'.join(names) or 'no'} grad"


def _dtypes(call: Call, options: Options) -> Collection[torch.dtype]:
    if _gpu.holds(call.input):
        if not options.cuda:
            raise DeclinedError("CUDA tensors stay with PyTorch without cuda=True")
        return _gpu.DTYPES
    if not call.input.is_cpu:
        raise DeclinedError(f"tensors on {call.input.device.type} are not supported")
    return CPU_DTYPES


def plan_forward(call: Call, options: Options, name: str) -> Route:
    call.check_tensors(_dtypes(call, options))
    channels_last = call.wants_channels_last()
    output = _dense(_output_shape(call), channels_last)
    x, w, y = call.input.stride(), call.weight.stride(), output.strides
    if call.transposed:
        passes, layouts = Passes.INPUT_GRAD, Layouts(output_grad=x, weight=w, input_grad=y)
    else:
        passes, layouts = Passes.FORWARD, Layouts(input=x, weight=w, output=y)
    plan, how = _plan(call, layouts, passes, options, channels_last)
    return Route(_ledger.Entry(str(call), name, True, how), plan, (output,))


def plan_backward(
    call: Call, output_grad: Tensor, wanted: Sequence[bool], options: Options
) -> Route:
    call.check_tensors(_dtypes(call, options), output_grad)
    channels_last = call.wants_channels_last()
    if output_grad.shape != _output_shape(call):
        raise DeclinedError("the gradient's shape is not the output's")
    if not (wanted[0] or wanted[1]):
        raise DeclinedError("a bias gradient alone is only a sum")
    results = (
        _dense(call.input.shape, channels_last),
        _weight_grad(call.weight, channels_last),
        Result((output_grad.shape[1],), (1,)),
    )
    x, w, dy = call.input.stride(), call.weight.stride(), output_grad.stride()
    dx, dw = results[0].strides, results[1].strides
    if call.transposed:
        gradients = [Passes.FORWARD, Passes.WEIGHT_GRAD, Passes(0)]
        layouts = Layouts(input=dy, weight=w, output_grad=x, output=dx, weight_grad=dw)
    else:
        gradients = [Passes.INPUT_GRAD, Passes.WEIGHT_GRAD, Passes.BIAS_GRAD]
        layouts = Layouts(input=x, weight=w, output_grad=dy, input_grad=dx, weight_grad=dw)
    passes = Passes(sum(one for one, on in zip(gradients, wanted, strict=True) if on))
    plan, how = _plan(call, layouts, passes, options, channels_last)
    return Route(_ledger.Entry(str(call), name_of(wanted), True, how), plan, results)


def _plan(
    call: Call, layouts: Layouts, passes: Passes, options: Options, channels_last: bool
) -> tuple[Plan, str]:
    """The plan and its description."""
    plan = (
        _gpu.Plan(call, layouts, passes, options)
        if _gpu.holds(call.input)
        else _plan_for_cpu(call, layouts, passes, options, channels_last)
    )
    steps = (plan.describe(one) for one in (passes & ~Passes.BIAS_GRAD).each())
    methods = (
        (name if name == "direct" else f"{name} {shape_text(tile)}") + (" int16" if rounds else "")
        for name, tile, _, rounds in steps
    )
    return plan, " + ".join(dict.fromkeys(methods))


def _plan_for_cpu(
    call: Call, layouts: Layouts, passes: Passes, options: Options, channels_last: bool
) -> _core.Plan:
    problem = call.problem()
    dtype = call.input.dtype
    rounds = _precision.product_type(dtype) != dtype and not options.allows_int16
    options = options._replace(transposed=call.transposed, allows_bfloat16=rounds)
    work = peer.Work(problem, passes, channels_last, call.runs_on_onednn(), *_core.machine())
    is_automatic = options.algorithm == "auto"
    is_dense = not peer.is_depthwise(problem)
    if is_automatic and is_dense and (objection := _precision.objection_to_dense(dtype)):
        raise DeclinedError(objection)
    plan = plan_for(problem, layouts, passes, options._replace(tune=False))
    cycles = sum(plan.describe(one)[2] for one in passes.each())
    if is_automatic and (objection := peer.objection_to_plan(work, cycles)):
        raise DeclinedError(objection)
    return plan_for(problem, layouts, passes, options) if options.tune else plan


def _output_shape(call: Call) -> Sizes:
    problem = call.problem()
    return problem.input_shape if call.transposed else problem.output_shape


def _dense(shape: Sequence[int], channels_last: bool) -> Result:
    strides, step = [0] * len(shape), 1
    image_axes = range(len(shape) - 1, 1, -1)
    for axis in (1, *image_axes, 0) if channels_last else (*image_axes, 1, 0):
        strides[axis] = step
        step *= shape[axis]
    return Result(tuple(shape), tuple(strides))


def _weight_grad(weight: Tensor, channels_last: bool) -> Result:
    """Takes the weight's strides if they differ only on axes of length 1, or DDP would warn."""
    dense = _dense(weight.shape, channels_last)
    axes = zip(weight.shape, weight.stride(), dense.strides, strict=True)
    if all(size == 1 or its == ours for size, its, ours in axes):
        return Result(dense.shape, weight.stride())
    return dense
