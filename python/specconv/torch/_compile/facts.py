"""What the trace learns about each node of its graph, beyond the example in `meta["val"]`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx
from torch.autograd import forward_ad

# Identifies a tensor's storage, which its views share. UNKNOWN may overlap any storage.
Memory = int
UNKNOWN: Memory = 0


class Mode(NamedTuple):
    has_grad: bool
    is_inference: bool

    @staticmethod
    def current() -> "Mode":
        return Mode(torch.is_grad_enabled(), torch.is_inference_mode_enabled())

    @contextmanager
    def entered(self) -> Iterator[None]:
        with torch.inference_mode(self.is_inference), torch.set_grad_enabled(self.has_grad):
            yield


@dataclass
class Facts:
    mode: Mode
    layer: str = ""  # the path of the innermost module
    place: str = ""  # the user's file and line
    requires_grad: bool = False
    memory: Memory | None = None  # of a tensor
    writes: frozenset[Memory] = frozenset()
    convolves: bool = False
    saves_result: bool = False  # eager PyTorch keeps the result for its backward pass
    # Why the user's call was kept whole. None for an ATen operation, which runs below autocast.
    why_whole: str | None = None
    is_understood: bool = True  # if not, the call may keep, hook or change any tensor it gets


def facts_of(node: fx.Node) -> Facts:
    facts: Facts = node.meta["facts"]
    return facts


def is_transformed() -> bool:
    """Whether `torch.func` or forward-mode differentiation is changing what operations mean."""
    return (
        torch._C._functorch.peek_interpreter_stack() is not None or forward_ad._current_level >= 0
    )


def is_plain(tensor: Tensor) -> bool:
    """Strided, and with no kernels of its own. A subclass that only has methods is plain."""
    has_kernels = not isinstance(tensor, torch._subclasses.FakeTensor) and (
        torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python)
    )
    is_exotic = has_kernels or tensor.is_quantized or tensor.is_nested
    return tensor.layout == torch.strided and not is_exotic and torch._C._has_storage(tensor)


def memory_of(tensor: Tensor) -> Memory:
    return tensor.untyped_storage()._cdata if is_plain(tensor) else UNKNOWN


def tensors_in(*values: Any) -> list[Tensor]:
    return [leaf for leaf in torch.utils._pytree.tree_leaves(values) if isinstance(leaf, Tensor)]
