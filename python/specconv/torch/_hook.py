"""Stands in for ATen's convolution kernels while specconv is switched on.

Every way to convolve ends in `aten::_convolution` or `aten::convolution_backward`, below
autograd, autocast and vmap, which therefore work as they always do.
"""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor

from specconv._forks import fork_safe_lock
from specconv._plans import (
    DEFAULT_WORKSPACE_CAP_BYTES,
    Algorithm,
    Options,
    ProductPrecision,
    checked_options,
)
from specconv.torch import _gpu, _routes
from specconv.torch._call import Call

_CUDNN_FLAG = 11  # the place of `cudnn_enabled` among the arguments of `aten::_convolution`
lock = fork_safe_lock()  # held to replace or restore PyTorch's convolutions


class _Pinned(threading.local):
    options: Options | None = None


class _Switch:
    """The process-wide setting: the latest request that is still active wins."""

    def __init__(self) -> None:
        self.options: Options | None = None
        self._requests: dict[object, Options | None] = {}
        self._library: torch.library.Library | None = None
        self._has_installed = False

    def request(self, owner: object, options: Options | None) -> None:
        """Without options, this installs our kernels but switches nothing on."""
        with lock:
            self._library = self._library or self._install()
            self._requests.pop(owner, None)
            self._requests[owner] = options
            self._settle()

    def withdraw(self, owner: object) -> None:
        with lock:
            self._requests.pop(owner, None)
            self._settle()
            # PyTorch's table of kernels has no lock, so ours stay, idle, while other threads live.
            if self._library and not self._requests and threading.active_count() == 1:
                self._library._destroy()
                self._library = None

    def _install(self) -> torch.library.Library:
        # PyTorch warns, once a process, of a kernel that hides another, as ours is meant to.
        # Filters are touched only then, since that makes Python repeat warnings it has shown.
        may_warn = not self._has_installed or torch.is_warn_always_enabled()
        self._has_installed = True
        library = torch.library.Library("aten", "IMPL")
        with warnings.catch_warnings() if may_warn else nullcontext():
            if may_warn:
                warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            for name, device, kernel in _KERNELS:
                library.impl(name, kernel, device, with_keyset=True)
        return library

    def _settle(self) -> None:
        self.options = next(filter(None, reversed(self._requests.values())), None)


_switch = _Switch()
_pinned = _Pinned()


@contextmanager
def accelerate(
    algorithm: Algorithm = "auto",
    *,
    workspace_cap_bytes: int = DEFAULT_WORKSPACE_CAP_BYTES,
    precision: ProductPrecision = "float32",
    tune: bool = False,
    cuda: bool = False,
) -> Iterator[None]:
    """Runs PyTorch's convolutions on specconv, in every thread, until the block ends.

    Args:
        algorithm: "auto" takes the calls that it expects to speed up. Any other takes all that
            it can run. The rest go to PyTorch, and `report` says why.
        workspace_cap_bytes: The most scratch memory that a call may use.
        precision: "int16" lets the products of float32 layers round their operands to 16-bit
            integers, on a CPU that gains by it.
        tune: Choose each new shape's schedule by timing. That takes seconds, once: the result
            is cached on disk. It applies to the CPU only.
        cuda: Let "fft" and "phasor" take CUDA tensors too. That back end has not been run on a
            GPU, so each new shape is first checked against PyTorch.
    """
    with requested(
        checked_options(algorithm, workspace_cap_bytes, precision, tune=tune, cuda=cuda)
    ):
        yield


def enable(
    algorithm: Algorithm = "auto",
    *,
    workspace_cap_bytes: int = DEFAULT_WORKSPACE_CAP_BYTES,
    precision: ProductPrecision = "float32",
    tune: bool = False,
    cuda: bool = False,
) -> None:
    """Like `accelerate`, until `disable`. A second call replaces the first."""
    _switch.request(
        enable, checked_options(algorithm, workspace_cap_bytes, precision, tune=tune, cuda=cuda)
    )


def disable() -> None:
    """Undoes `enable`. Any `accelerate` block that is still open stays in force."""
    _switch.withdraw(enable)


@contextmanager
def requested(options: Options | None) -> Iterator[None]:
    owner = object()
    _switch.request(owner, options)
    try:
        yield
    finally:
        _switch.withdraw(owner)


@contextmanager
def pinned(options: Options) -> Iterator[None]:
    """Sets the options of this thread alone, whatever the switch says."""
    with requested(None):
        outer, _pinned.options = _pinned.options, options
        try:
            yield
        finally:
            _pinned.options = outer


def _forward(original: Any, keys: torch.DispatchKeySet, *arguments: Any) -> Any:
    if not (options := _pinned.options or _switch.options):
        return original.call_boxed(keys, *arguments)
    call = Call._make(arguments[: len(Call._fields)])

    def stock(like: Call) -> Any:
        return original.call_boxed(keys, *like, *arguments[len(like) :])  # cuDNN's flags

    # A traced module has its own cuDNN flag, but our layouts follow the global one.
    if _gpu.holds(call.input) and arguments[_CUDNN_FLAG] != torch.backends.cudnn.enabled:
        route = _routes.declined(call, "forward", "the call overrides cudnn.enabled")
    else:
        route = _routes.forward_route(call, options, stock)
    return _routes.forward(call, route, lambda: original.call_boxed(keys, *arguments))


def _backward(original: Any, keys: torch.DispatchKeySet, *arguments: Any) -> Any:
    if not (options := _pinned.options or _switch.options):
        return original.call_boxed(keys, *arguments)
    output_grad, x, w, _bias_sizes, *geometry, wanted = arguments

    def stock(like: Call, gradient: Tensor) -> Any:
        return original.call_boxed(keys, gradient, like.input, like.weight, *arguments[3:])

    return _routes.backward(Call(x, w, None, *geometry), output_grad, wanted, options, stock)


# Made once and kept, so a call in flight never loses its kernel.
_KERNELS = [
    (name, device, partial(torch.compiler.disable(ours), torch.library.get_kernel(name, device)))
    for name, ours in (("aten::_convolution", _forward), ("aten::convolution_backward", _backward))
    for device in ("CPU", "CUDA")
]
