"""A checkpoint's layer that is a whole ONNX graph, as a module that runs on the core."""

import copy
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.dlpack import to_dlpack

from specconv import _core
from specconv._graph import FLOAT32, FLOAT64, FREE, Graph
from specconv._plans import BoundedDict, Sizes
from specconv.torch._layers import holder_of

MOMENTUM = 0.1  # of running statistics, as in the command and in nn.BatchNorm2d
MAX_MODELS = 4  # one for each type, mode and choice of tensors that need gradients


class GraphLayer(nn.Module):
    """The graph's first input takes the images, and the others are this module's tensors."""

    def __init__(self, graph: Graph, output_shape: Sizes, tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        self._graph, self._output_shape = graph, output_shape
        self._models: BoundedDict[object, _core.Model] = BoundedDict(MAX_MODELS)
        self._statistics = {  # by the node's index: the names of its running mean and variance
            index: node.inputs[3:]
            for index, node in enumerate(graph.nodes)
            if node.op == "BatchNormalization" and tensors.keys() >= set(node.inputs[3:])
        }
        buffers = {name for names in self._statistics.values() for name in names}
        for name, tensor in tensors.items():
            holder, last = holder_of(self, name)
            if name in buffers:
                holder._buffers[last] = tensor
            else:
                holder._parameters[last] = nn.Parameter(tensor)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(self, images: Tensor) -> Tensor:
        if images.is_meta or len(images) == 0:
            return images.new_empty(len(images), *self._output_shape)
        batch, own = (self._graph.inputs[0].shape or [FREE])[0], self.state_dict(keep_vars=True)
        if batch == FREE:
            output, *moments = self._run(images, own, self.training)
            running = (own[name] for names in self._statistics.values() for name in names)
            for measured, statistic in zip(moments, running, strict=False):
                statistic.data.lerp_(measured.to(statistic), MOMENTUM)
        else:  # the graph takes only so many, so the last group is filled up with repeats
            filled = torch.arange(len(images) + -len(images) % batch) % len(images)
            output = torch.cat([self._run(x, own, False)[0] for x in images[filled].split(batch)])
        return output[: len(images)].view(len(images), *self._output_shape).to(images)

    def _run(self, images: Tensor, own: Mapping[str, Tensor], measures: bool) -> Sequence[Tensor]:
        dtype = torch.promote_types(images.dtype, torch.float32)
        weights = (own[given.name].reshape(given.shape or ()) for given in self._graph.inputs[1:])
        tensors = [tensor.to("cpu", dtype) for tensor in (images, *weights)]
        wanted = [tensor.requires_grad and torch.is_grad_enabled() for tensor in tensors]
        key = dtype, measures, *wanted
        if (model := self._models.get(key)) is None:
            graph = self._graph_for(dtype, measures)
            model = _core.Model(graph, 0, "auto", sys.maxsize, wanted if any(wanted) else [])
            self._models.add(key, model)
        if any(wanted):
            return _BothPasses.apply(model, *tensors)  # type: ignore[no-any-return]
        return model.run(*_arguments(tensors))

    def _graph_for(self, dtype: torch.dtype, measures: bool) -> Graph:
        """If it measures, the batch's means and variances follow the layer's output."""
        graph = copy.deepcopy(self._graph)
        if dtype == torch.float64:
            _widen(graph)
        del graph.outputs[1:]
        for index in self._statistics if measures else ():
            node, mean, variance = graph.nodes[index], f"#mean{index}", f"#variance{index}"
            node.attributes.update(training_mode=[1], momentum=[0.0])
            node.outputs[1:] = mean, variance
            count = graph.add("Div", graph.add("Size", node.inputs[0]), graph.add("Size", mean))
            count, one = graph.add("Cast", count, to=graph.real), graph.constant(1)
            unbiasing = graph.add("Div", count, graph.add("Max", graph.add("Sub", count, one), one))
            graph.outputs += [mean, graph.add("Mul", variance, unbiasing)]
        return graph


def _widen(graph: Graph) -> None:
    graph.real = FLOAT64
    graph.inputs = [given._replace(type=FLOAT64) for given in graph.inputs]
    for name, constant in graph.constants.items():
        if isinstance(constant, np.ndarray) and constant.dtype == np.float32:
            graph.constants[name] = constant.astype(np.float64)
    for node in graph.nodes:
        if node.op == "Cast" and node.attributes["to"] == [FLOAT32]:
            node.attributes["to"] = [FLOAT64]


class _BothPasses(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, model: _core.Model, *tensors: Tensor) -> Any:
        ctx.save_for_backward(*tensors)
        ctx.pending = _core.Pending(model, *_arguments(tensors))
        results = ctx.pending.take_results()
        ctx.mark_non_differentiable(*results[1:])
        return tuple(results)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor, *_: Tensor) -> Any:
        arrays, allocate = _arguments([*ctx.saved_tensors, gradient])
        retains = torch._C._autograd._get_current_graph_task_keep_graph()
        found = iter(ctx.pending.backward(arrays, retains, allocate))
        gradients = (next(found) if flag else None for flag in ctx.needs_input_grad)
        # The core gives an empty gradient for an input that the output does not depend on.
        return tuple(each if each is not None and each.numel() else None for each in gradients)


def _arguments(tensors: Sequence[Tensor]) -> tuple[list[Any], Any]:
    """The arrays and the allocator for a call of the core, which takes PyTorch's thread count."""
    _core.set_thread_count(torch.get_num_threads())
    arrays = [to_dlpack(tensor.detach().contiguous()) for tensor in tensors]
    return arrays, lambda _, shape: tensors[0].new_empty(shape)
