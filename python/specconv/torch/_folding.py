"""Weights that are computed from others, by parametrisation, normalisation or pruning.

Folding computes such a weight once, and again only when what it comes from has changed. PyTorch's
own removal would rename the layer's state, so that the model's `state_dict` no longer loaded.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize
from torch.nn.utils.prune import BasePruningMethod
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

from specconv.torch._call import is_plain_inference
from specconv.torch._writes import marks_lock, stamp

# The method with which each of PyTorch's forward hooks computes its tensor.
_HOOK_METHODS = {
    WeightNorm: "compute_weight",
    SpectralNorm: "compute_weight",
    BasePruningMethod: "apply_mask",
}


def fold(layer: nn.Module) -> None:
    for hook in layer._forward_pre_hooks.values():
        for kind, method in _HOOK_METHODS.items():
            if isinstance(hook, kind):
                setattr(hook, method, _FoldedMethod(hook, method))
    for module in layer.modules():
        if type(module) is parametrize.ParametrizationList:
            module.__class__ = FoldedParametrizationList
            vars(module)["_memo"] = _Memo()


class _Memo:
    """The latest tensor computed. A copy or a pickle of it starts empty."""

    def __init__(self) -> None:
        self._result: Tensor | None = None
        self._state: list[object] = []

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Memo, ()

    def get(self, sources: Sequence[object], compute: Callable[[], Tensor]) -> Tensor:
        with marks_lock:
            if not is_plain_inference(*(each for each in sources if isinstance(each, Tensor))):
                return compute()
            if self._result is None or not _are_same(self._state, _state_of(sources, self._result)):
                result = compute()
                if not is_plain_inference(result):
                    return result
                # Copied, since `stamp` cannot track a view, nor autograd save an inference tensor.
                with torch.inference_mode(False):
                    self._result = result.clone()
                self._state = _state_of(sources, self._result)
            return self._result


def _state_of(sources: Sequence[object], result: Tensor) -> list[object]:
    return [stamp(each) if isinstance(each, Tensor) else each for each in (*sources, result)]


def _are_same(first: Sequence[object], second: Sequence[object]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))


class _FoldedMethod:
    def __init__(self, hook: object, method: str) -> None:
        self._hook, self._method, self._memo = hook, method, _Memo()

    def __call__(self, layer: nn.Module, *arguments: Any, **keywords: Any) -> Tensor:
        method = getattr(type(self._hook), self._method)
        compute: Callable[[], Tensor] = partial(method, self._hook, layer, *arguments, **keywords)
        if layer.training or torch.compiler.is_compiling():
            return compute()
        return self._memo.get([*_tensors_of(layer)], compute)


class FoldedParametrizationList(parametrize.ParametrizationList):
    _memo: _Memo

    def forward(self) -> Tensor:
        if self.training or torch.compiler.is_compiling():
            return super().forward()
        sources: list[object] = []
        for module in self.modules():
            sources += [*_tensors_of(module), *vars(module).values()]
        return self._memo.get(sources, super().forward)


def _tensors_of(module: nn.Module) -> Iterable[Tensor | None]:
    return (*module._parameters.values(), *module._buffers.values())
