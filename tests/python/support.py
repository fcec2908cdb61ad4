"""What the tests share."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import specconv
from specconv.torch import accelerate, report, reset_stats, stats

ROOT = Path(__file__).resolve().parents[2]
FORCED = [name for name in specconv.ALGORITHMS if name != "auto"]
FLOAT32_BOUNDS = {"fft": 3e-6, "phasor": 3e-6, "direct": 1e-5, "winograd": 3e-5, "auto": 3e-5}
CONV = {3: F.conv1d, 4: F.conv2d, 5: F.conv3d}  # by the weight's axes

each_algorithm = pytest.mark.parametrize("algorithm", specconv.ALGORITHMS)
each_forced = pytest.mark.parametrize("algorithm", FORCED)


def bound(algorithm, dtype):
    return 1e-12 if dtype == torch.float64 else FLOAT32_BOUNDS[algorithm]


def error(actual, expected):
    """Relative, in the l2 norm. NaN if either holds one, which fails every comparison."""
    actual, expected = (torch.as_tensor(each).detach().double() for each in (actual, expected))
    assert actual.shape == expected.shape
    return ((actual - expected).norm() / expected.norm().clamp(min=1e-300)).item()


def accepts(algorithm, kernel, stride=1):
    """Winograd alone has a limit: 7 taps along an axis, in each phase of the stride."""
    strides = (stride,) * len(kernel) if isinstance(stride, int) else stride
    taps = (-(-size // step) for size, step in zip(kernel, strides, strict=True))
    return algorithm != "winograd" or max(taps) <= 7


@contextmanager
def accelerated(algorithm, required=True, **options):
    """`accelerate`, and a check that a forced algorithm ran every call."""
    reset_stats()
    with accelerate(algorithm, **options):
        yield
    assert sum(stats().values()) > 0
    if required and algorithm != "auto":
        assert stats()["fallback"] == 0, report()
        assert all(algorithm in line for line in report().splitlines()[2:]), report()


def with_gradients(function, *tensors):
    """The output, then each tensor's gradient for a fixed random output gradient."""
    leaves = [tensor.detach().requires_grad_() for tensor in tensors]
    output = function(*leaves)
    seeded = torch.Generator().manual_seed(1)
    output_grad = torch.randn(output.shape, generator=seeded).to(output.dtype)
    return [output, *torch.autograd.grad(output, leaves, output_grad)]


def expect_matches_pytorch(algorithm, function, *tensors, required=True):
    """Values against PyTorch in float64, and types and layouts against it in the same type."""
    exact = with_gradients(function, *(tensor.double() for tensor in tensors))
    stock = with_gradients(function, *tensors)
    with accelerated(algorithm, required):
        ours = with_gradients(function, *tensors)
    for got, want, like in zip(ours, exact, stock, strict=True):
        # A bias gradient is a plain sum, whatever the algorithm.
        assert error(got, want) <= bound(algorithm if got.ndim > 1 else "direct", got.dtype)
        assert got.dtype == like.dtype
        assert long_strides(got) == long_strides(like)


def long_strides(tensor):
    return [stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]


def run_python(*arguments, status=0, cwd=None, **environment):
    # PYTHONPATH may be relative to the folder that the tests started in.
    path = str(Path(specconv.__file__).parents[1])
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=600,
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": path, **environment},
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done
