"""Divides an ATen graph between specconv and PyTorch."""

import operator
from collections.abc import Collection, Iterable
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from specconv._graph import Graph
from specconv._plans import ALGORITHMS
from specconv.torch import _ledger, _precision
from specconv.torch._call import DeclinedError
from specconv.torch._compile import layers, views
from specconv.torch._compile.backward import REAL_TYPES
from specconv.torch._compile.mutation import aliases_of, mutated_by
from specconv.torch._compile.precision import product_type_of, types_of
from specconv.torch._compile.segment import RULES, Segment, Settings
from specconv.torch._compile.writer import Symbol, Writer, layer_name

_CONVOLUTION = torch.ops.aten.convolution.default
_MAX_RANK = 8


def hand_over(module: fx.GraphModule, fixed: Collection[int], settings: Settings) -> fx.GraphModule:
    """A module that calls a Segment for each run of nodes that we can take.

    `fixed` numbers its inputs that are weights.
    """
    inputs = module.graph.find_nodes(op="placeholder")
    partition = _Partition(module, {inputs[i] for i in fixed}, settings)
    for node in module.graph.nodes:
        partition.add(node)
    return fx.GraphModule(module, partition.graph)


class _Partition:
    """Nodes of ours wait in a run, until PyTorch needs one of their results.

    A view belongs to neither side, but is repeated wherever it is read.
    """

    def __init__(self, module: fx.GraphModule, weights: set[fx.Node], settings: Settings) -> None:
        self.graph = fx.Graph()
        self._weights = {node for node in weights if isinstance(node.meta.get("val"), Tensor)}
        self._settings = settings
        self._obstacles = find_obstacles(module.graph, settings)
        self._copies: dict[fx.Node, fx.Node] = {}
        self._run: dict[fx.Node, None] = {}
        self._product_type: torch.dtype | None = None  # a run has only one

    def add(self, node: fx.Node) -> None:
        if node in self._obstacles:
            if self._would_disturb_run(node):
                self._finish_run()
            self._leave(node, self._obstacles[node])
        elif not self._is_repeated(node):
            if dtype := product_type_of(node):
                if self._product_type not in (None, dtype):
                    self._finish_run()
                self._product_type = dtype
            self._run[node] = None

    def _would_disturb_run(self, node: fx.Node) -> bool:
        """Whether it changes memory that the waiting nodes have yet to read."""
        shared = (alias for changed in mutated_by(node) for alias in aliases_of(changed))
        readers = (user for alias in shared for user in alias.users)
        return any(
            user in self._run or not self._run.keys().isdisjoint(user.users) for user in readers
        )

    def _is_repeated(self, node: fx.Node) -> bool:
        """A layer with several results is repeated too: it runs where its first one is taken."""
        if node in self._obstacles:
            return False
        if node.target is operator.getitem:
            return _source_of(node).target in views.RULES
        return node.target in views.RULES or isinstance(node.meta["val"], list | tuple)

    def _in_pytorch(self, node: fx.Node) -> fx.Node:
        if node in self._run:
            self._finish_run()
        if node not in self._copies:
            self._leave(node, "")
        return self._copies[node]

    def _leave(self, node: fx.Node, why: str) -> None:
        copy = self._copies[node] = self.graph.node_copy(node, self._in_pytorch)
        if node.target is _CONVOLUTION:
            copy.meta["convolves"] = True  # the hook takes it, and gives it a row
        elif why and isinstance(node.target, torch._ops.OpOverload) and not node.target.is_view:
            entry = _ledger.Entry(f"{layer_name(node)}: {node.target}", "forward", False, why)
            copy.target = _ledger.timed(entry, node.target)

    def _finish_run(self) -> None:
        run, self._run, self._product_type = self._run, {}, None
        members: dict[fx.Node, None] = {}
        inputs: dict[fx.Node, None] = {}

        def include(node: fx.Node) -> None:
            for source in node.all_input_nodes:
                if source not in members:
                    include(source) if self._is_repeated(source) else inputs.setdefault(source)
            members[node] = None

        def is_read_outside(node: fx.Node) -> bool:
            return any(
                is_read_outside(user) if self._is_repeated(user) else user not in run
                for user in node.users
            )

        for node in run:
            include(node)
        weights = [node for node in inputs if node in self._weights]
        # PyTorch's own products are as good, unless ours can prepare their weights.
        worthy = {_CONVOLUTION, *(layers.PRODUCTS if weights else ())}
        if not any(node.target in worthy for node in run):
            for node in members:
                if node not in self._copies:
                    self._leave(node, "there is no convolution beside it")
            return
        ordered = [*weights, *(node for node in inputs if node not in self._weights)]
        outputs = [node for node in run if is_read_outside(node)]
        segment = Segment(_extract(ordered, members, outputs), len(weights), self._settings)
        call = self.graph.call_function(segment, tuple(map(self._in_pytorch, ordered)))
        for index, node in enumerate(outputs):
            self._copies[node] = self.graph.call_function(operator.getitem, (call, index))


def _extract(
    inputs: Iterable[fx.Node], members: Iterable[fx.Node], outputs: Iterable[fx.Node]
) -> fx.GraphModule:
    graph = fx.Graph()
    copies = {}
    for node in inputs:
        copies[node] = graph.placeholder(node.name)
        copies[node].meta["val"] = node.meta["val"]
    for node in members:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output([copies[node] for node in outputs])
    return fx.GraphModule(torch.nn.Module(), graph)


def _source_of(item: fx.Node) -> fx.Node:
    return item.all_input_nodes[0]


def find_obstacles(graph: fx.Graph, settings: Settings) -> dict[fx.Node, str]:
    """Why each node that is not ours is not."""
    obstacles: dict[fx.Node, str] = {}
    dtypes = types_of(graph)
    for node in graph.nodes:
        try:
            if node.op != "call_function" or node.target not in RULES:
                raise DeclinedError("specconv lacks this operation")
            if ALGORITHMS[settings.algorithm] == "auto":
                _check_peer(node)
            if settings.trains and node.target in layers.ONLY_FORWARD:
                raise DeclinedError("specconv lacks its gradient")
            if node.target is not operator.getitem:
                _try_writing(node, dtypes)
            elif _source_of(node) in obstacles:
                raise DeclinedError(obstacles[_source_of(node)])
        except DeclinedError as reason:
            obstacles[node] = str(reason)
    return obstacles


def _check_peer(node: fx.Node) -> None:
    """A depthwise layer among such ones goes to the hook."""
    if (dtype := product_type_of(node)) and (objection := _precision.objection_to_dense(dtype)):
        raise DeclinedError(objection)


def _try_writing(node: fx.Node, dtypes: list[torch.dtype]) -> None:
    def symbol(source: fx.Node) -> Symbol:
        _check(source.meta.get("val"), dtypes)
        return Symbol(source.name, source.meta["val"])

    results = Writer(Graph()).write(RULES[node.target], node, symbol)
    if isinstance(results, Symbol):
        return _check(results.example, dtypes)
    if any(user.users and user.args[1] >= len(results) for user in node.users):  # type: ignore[operator]
        raise DeclinedError("its further results are read")


def _check(example: Any, dtypes: list[torch.dtype]) -> None:
    if not isinstance(example, Tensor | torch.SymInt):
        raise DeclinedError("an operand is neither a tensor nor a size")
    if free_unbacked_symbols(example):
        raise DeclinedError("a size depends on the data")
    if isinstance(example, torch.SymInt):
        return
    if example.dtype not in dtypes:
        beside = f" beside {dtypes[0]}" if example.dtype in REAL_TYPES else ""
        raise DeclinedError(f"{example.dtype} is not supported{beside}".replace("torch.", ""))
    if example.device.type != "cpu" or example.layout != torch.strided or example.ndim > _MAX_RANK:
        raise DeclinedError(
            f"only dense tensors of up to {_MAX_RANK} axes on the CPU are supported"
        )
