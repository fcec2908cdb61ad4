"""Records the ATen operations that one of the user's calls runs."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from specconv.torch._compile.facts import is_plain, is_transformed, tensors_in

aten = torch.ops.aten


class Step(NamedTuple):
    target: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    result: Any
    example: Any  # the result's shape and strides, before any later change
    written: list[Tensor]


class Recorder(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.steps: list[Step] = []

    def __torch_dispatch__(
        self, target: Any, _: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        result = target(*arguments, **keywords)
        # PyTorch detaches a new tensor before Python gets it, since the recorder holds it too.
        if target is aten.detach.default and self._is_new(arguments[0]):
            target = aten.alias.default
        if getattr(target, "namespace", None) != "prim":  # those only ask for a device or layout
            written = _written_by(target, arguments, keywords)
            self.steps.append(Step(target, arguments, keywords, result, snapshot(result), written))
        return result

    def _is_new(self, tensor: Tensor) -> bool:
        return bool(self.steps) and self.steps[-1].result is tensor and not tensor.requires_grad

    def add(self, target: Any, *arguments: Any, result: Any = None, changes: bool = False) -> Any:
        """Records a step without running it. With `changes`, it writes to its first argument."""
        written = list(arguments[:1]) if changes else []
        self.steps.append(Step(target, arguments, {}, result, snapshot(result), written))
        return result

    def steps_behind(self, result: Any) -> list[Step]:
        """The steps that `result` needs, or that write. The rest only serve autograd."""
        needed, kept = set(map(id, tensors_in(result))), []
        for step in reversed(self.steps):
            if step.written or not needed.isdisjoint(map(id, tensors_in(step.result))):
                needed.update(map(id, tensors_in(step.arguments, step.keywords)))
                kept.append(step)
        return kept[::-1]


def snapshot(value: Any) -> Any:
    """An alias whose shape a later `unsqueeze_` or the like cannot change."""
    if is_transformed():
        return value
    return tree_map_only(Tensor, lambda each: each.detach() if is_plain(each) else each, value)


def _written_by(target: Any, arguments: Any, keywords: Any) -> list[Tensor]:
    if not isinstance(target, torch._ops.OpOverload):
        return tensors_in(arguments, keywords)
    formals = target._schema.arguments
    given = dict(zip((formal.name for formal in formals), arguments, strict=False)) | keywords
    return tensors_in(
        *(
            given.get(formal.name)
            for formal in formals
            # The schemas of the older batch normalisations hide that they update these.
            if formal.is_write or formal.name in ("running_mean", "running_var")
            if target is not aten._native_batch_norm_legit_no_training.default
        )
    )
