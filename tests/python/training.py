"""Sets a step of compiled training beside eager PyTorch's."""

import copy

import torch

from modules import compiled
from support import long_strides


def weighted_sum(outputs):
    seeded = torch.Generator().manual_seed(1)
    outputs = outputs if isinstance(outputs, tuple) else [outputs]
    return sum((y * torch.randn(y.shape, generator=seeded).to(y.dtype)).sum() for y in outputs)


def one_step(model, x):
    weighted_sum(model(x)).backward()


def expect_trains_alike(model, x, step=one_step, exact=torch.float64, bound=2e-5, **options):
    """Within the bound of the exact gradients or, where their sums cancel, of eager's own error."""
    eager, twin, results = copy.deepcopy(model), copy.deepcopy(model).to(exact), []
    sides = (
        (model, compiled(model, **options), x.dtype),
        (eager, eager, x.dtype),
        (twin, twin, exact),
    )
    for module, call, dtype in sides:
        leaf = x.to(dtype, copy=True).requires_grad_()
        torch.manual_seed(2)
        step(call, leaf)
        results.append({"x": leaf.grad, **{name: p.grad for name, p in module.named_parameters()}})
    largest = max(gradient.norm() for gradient in results[2].values() if gradient is not None)
    for name, want in results[2].items():
        got, stock = results[0][name], results[1][name]
        assert (got is None) == (want is None), name
        if want is not None:
            allowed = max(bound * want.norm(), bound * largest / 50, 3 * (stock - want).norm())
            assert (got - want).norm() <= allowed, name
            assert long_strides(got) == long_strides(want)
    for got, want in zip(model.buffers(), twin.buffers(), strict=True):
        assert (got - want).double().norm() <= bound * max(
            want.double().norm(), 1e-6
        )  # a mean may be 0


def images(count=2):
    seeded = torch.Generator().manual_seed(1)
    return torch.randn(count, 4, 8, 8, generator=seeded, dtype=torch.float64)


def expect_as_eager(model, measure, bound=1e-10, **options):
    """Compares what `measure(call, model)` returns, and the gradients and buffers it leaves."""
    sides = []
    for wrap in (lambda plain: plain, lambda plain: compiled(plain, **options)):
        own = copy.deepcopy(model)
        torch.manual_seed(2)
        results = measure(wrap(own), own)
        results = results if isinstance(results, list | tuple) else [results]
        sides.append([*results, *(each.grad for each in own.parameters()), *own.buffers()])
    floor = max(each.norm() for each in sides[0] if each is not None and each.is_floating_point())
    for want, got in zip(*sides, strict=True):
        assert (got is None) == (want is None)
        if want is not None:
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            assert (got - want).double().norm() <= bound * max(want.double().norm(), floor / 1000)


def trained(call, _):
    y = call(images())
    weighted_sum(y).backward()
    return y
