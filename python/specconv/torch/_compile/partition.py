"""Divides a traced graph between specconv and PyTorch.

Our nodes wait until PyTorch needs one of their results. Those that it needs then become parts, and
each part one call of a Segment. A view belongs to neither side, but is repeated where it is read.

A part has at most one result with a gradient, and does not read that result itself. So autograd's
graph is eager PyTorch's with some of its nodes merged, and each tensor that anyone can reach has
its whole gradient, or none, just as it would there.
"""

import operator
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, fx

from specconv.torch import _ledger
from specconv.torch._compile import layers
from specconv.torch._compile.facts import UNKNOWN, Memory, facts_of
from specconv.torch._compile.in_pytorch import below_autocast, in_mode, watched
from specconv.torch._compile.labels import name_of
from specconv.torch._compile.obstacles import NO_WORK, find_obstacles, is_view
from specconv.torch._compile.precision import product_type_of, types_of
from specconv.torch._compile.segment import Part, Segment, Settings, memory_order
from specconv.torch._compile.substitutes import update_statistic
from specconv.torch._compile.tracing import Trace


def hand_over(traced: Trace, overlapping: Collection[int], settings: Settings) -> fx.GraphModule:
    """`overlapping` numbers the inputs that may lie in one another's memory."""
    partition = _Partition(traced, overlapping, settings)
    for node in traced.module.graph.nodes:
        partition.add(node)
    partition.make_segments()
    return fx.GraphModule(traced.module, partition.graph)


class _Partition:
    def __init__(self, traced: Trace, overlapping: Collection[int], settings: Settings) -> None:
        graph = traced.module.graph
        inputs = graph.find_nodes(op="placeholder")
        self.graph = fx.Graph()
        self._settings, self._saved = settings, traced.saved
        self._obstacles = find_obstacles(graph, settings.options.algorithm == "auto")
        self._dtype = types_of(graph)[0]
        self._positions = {node: position for position, node in enumerate(graph.nodes)}
        self._overlapping = {facts_of(inputs[index]).memory for index in overlapping}
        self._last_write = {m: node for node in graph.nodes for m in self._writes(node)}
        outside = [*inputs, *graph.output_node().all_input_nodes]
        # Autograd cannot save an inference tensor, so a part must copy those too.
        outside += (node for node in graph.nodes if facts_of(node).mode.is_inference)
        self._exposed = {facts_of(node).memory for node in outside}
        trains = any(_trains(node) for node in graph.nodes if node.op == "call_function")
        self._weights = {
            node
            for node in inputs
            if settings.freezes and not trains and node.meta["is_weight"]
            if facts_of(node).memory not in self._last_write
        }
        self._copies: dict[fx.Node, fx.Node] = {}
        self._parts: dict[fx.Node, Part] = {}  # by their calls
        self._images: set[Memory | None] = set()  # that parts have written
        self._waiting: set[fx.Node] = set()
        self._readers_of: defaultdict[Memory | None, list[fx.Node]] = defaultdict(list)
        self._updates: dict[fx.Node, None] = {}  # of running statistics, which wait too
        self._updated: set[Memory | None] = set()
        self._product_type: torch.dtype | None = None  # shared by all waiting products
        self._current = next(iter(graph.nodes))

    def add(self, node: fx.Node) -> None:
        self._current = node
        if node.target is update_statistic:
            self._updates[node] = None
            self._updated |= self._writes(node)
            return
        reads = {facts_of(source).memory for source in self._sources(node)}
        is_barrier = node.op == "output" or UNKNOWN in facts_of(node).writes
        if is_barrier or not self._updated.isdisjoint(reads):
            self._run_in_pytorch([*self._updates], also=self._sources(node))
            self._updates, self._updated = {}, set()
        if node in self._obstacles:
            self._run_in_pytorch([node])
        elif not is_view(node):
            if dtype := product_type_of(node):
                if self._product_type not in (None, dtype):
                    self._finish(self._waiting)
                self._product_type = dtype
            mode = facts_of(node).mode
            self._finish(each for each in self._sources(node) if facts_of(each).mode != mode)
            self._waiting.add(node)
            for memory in reads:
                self._readers_of[memory].append(node)

    def _writes(self, node: fx.Node) -> set[Any]:
        writes = set(facts_of(node).writes)
        return writes if writes.isdisjoint(self._overlapping) else writes | self._overlapping

    def _is_repeated(self, node: fx.Node) -> bool:
        return is_view(node) and node not in self._obstacles

    def _sources(self, node: fx.Node) -> Iterator[fx.Node]:
        """What the node reads, itself or through repeated views."""
        for source in node.all_input_nodes:
            yield from self._sources(source) if self._is_repeated(source) else [source]

    def _readers(self, node: fx.Node) -> Iterator[fx.Node]:
        for user in node.users:
            yield from self._readers(user) if self._is_repeated(user) else [user]

    def _run_in_pytorch(self, nodes: list[fx.Node], also: Iterable[fx.Node] = ()) -> None:
        """First finishes the waiting nodes that these read, or that read what these change."""
        needed = list(also)
        for node in nodes:
            needed += self._sources(node)
            for memory in self._writes(node):
                needed += self._waiting if memory == UNKNOWN else self._readers_of.pop(memory, [])
        self._finish(needed)
        for node in nodes:
            self._leave(node, self._obstacles[node])

    def _finish(self, needed: Iterable[fx.Node]) -> None:
        found, unvisited = set(), list(needed)
        while unvisited:
            if (node := unvisited.pop()) in self._waiting:
                self._waiting.remove(node)
                found.add(node)
                unvisited += self._sources(node)
                unvisited += (user for user in node.users if user.target is operator.getitem)
        for members in self._divide(sorted(found, key=self._positions.__getitem__)):
            self._add_part(members)

    def _divide(self, nodes: list[fx.Node]) -> list[list[fx.Node]]:
        """A node joins its readers' part if they all share one, and otherwise ends a new part."""
        keys: dict[fx.Node, Hashable] = {}
        for node in reversed(nodes):
            facts = facts_of(node)
            theirs = {keys.get(each) for each in self._readers(node) if not _is_statistic(each)}
            if len(theirs) == 1 and None not in theirs:
                keys[node] = theirs.pop()
            else:  # results without gradients can share a part
                keys[node] = node if _trains(node) else facts.mode
        parts: defaultdict[Hashable, list[fx.Node]] = defaultdict(list)
        for node in nodes:
            parts[keys[node.all_input_nodes[0] if _is_statistic(node) else node]].append(node)
        order = sorted(parts, key=lambda key: self._positions.get(key, -1))
        return [parts[key] for key in order]

    def _add_part(self, nodes: list[fx.Node]) -> None:
        own = set(nodes)
        inputs = dict.fromkeys(s for node in nodes for s in self._sources(node) if s not in own)
        weights = [node for node in inputs if node in self._weights]
        if not self._is_worthy(nodes, inputs, bool(weights)):
            for node in nodes:
                self._leave(node, "there is no convolution beside it")
            return
        ordered = [*weights, *(node for node in inputs if node not in self._weights)]
        outputs = [node for node in nodes if not own.issuperset(self._readers(node))]
        outputs.sort(key=_is_statistic)
        trains = _trains(outputs[0])
        call = self.graph.call_function(Segment, tuple(map(self._in_pytorch, ordered)))
        self._parts[call] = Part(
            module=self._extract(ordered, nodes, outputs),
            dtype=self._dtype,
            fixed=len(weights),
            trains=trains,
            copied=[trains and self._may_change(node) for node in ordered],
            input_orders=[memory_order(node.meta["val"]) for node in ordered],
            output_orders=[memory_order(node.meta["val"]) for node in outputs],
        )
        call.meta = {"modes": (facts_of(nodes[0]).mode, facts_of(self._current).mode)}
        for index, node in enumerate(outputs):
            self._copies[node] = self.graph.call_function(operator.getitem, (call, index))
            self._copies[node].meta["origin"] = node
            if node.meta["val"].ndim > 3 or _has_channels(node):
                self._images.add(facts_of(node).memory)

    def _is_worthy(self, nodes: list[fx.Node], inputs: Iterable[fx.Node], is_fixed: bool) -> bool:
        # PyTorch's own products are as good, unless ours can prepare their weights.
        worthy = {layers.CONVOLUTION, *(layers.PRODUCTS if is_fixed else ())}
        return any(node.target in worthy for node in nodes) or any(
            facts_of(node).memory in self._images for node in inputs
        )

    def _may_change(self, node: fx.Node) -> bool:
        """Whether eager PyTorch would let this tensor change before the backward pass."""
        facts, example = facts_of(node), node.meta["val"]
        if not isinstance(example, Tensor):
            return False
        is_exposed = facts.memory in self._exposed
        if writer := self._last_write.get(facts.memory):
            return is_exposed or self._positions[writer] >= self._positions[self._current]
        return is_exposed and facts.memory not in self._saved

    def _extract(
        self, inputs: list[fx.Node], nodes: list[fx.Node], outputs: list[fx.Node]
    ) -> fx.GraphModule:
        graph = fx.Graph()
        copies = {node: graph.placeholder(node.name) for node in inputs}
        for node, placeholder in copies.items():
            placeholder.meta["val"] = node.meta["val"]

        def copy(node: fx.Node) -> fx.Node:
            if node not in copies:
                copies[node] = graph.node_copy(node, copy)
            return copies[node]

        for node in nodes:
            copy(node)
        graph.output([copies[node] for node in outputs])
        return fx.GraphModule(torch.nn.Module(), graph)

    def _in_pytorch(self, node: fx.Node) -> fx.Node:
        if node not in self._copies:
            self._leave(node, NO_WORK)  # a repeated view
        return self._copies[node]

    def _leave(self, node: fx.Node, why: str) -> None:
        facts = facts_of(node)
        copy = self._copies[node] = self.graph.node_copy(node, self._in_pytorch)
        is_item = node.target is operator.getitem and not facts.why_whole
        if node.op != "call_function" or is_item:
            return
        function: Any = node.target
        if facts.why_whole is None and isinstance(node.meta["val"], Tensor | list | tuple):
            function = below_autocast(function)
        if why and not is_view(node):
            name = f"{facts.layer}: {name_of(node.target)}"
            entry = _ledger.Entry(name, "forward", False, why, facts.place)
            function = watched(function, entry, self._settings.options if facts.convolves else None)
        elif is_view(node) and facts.requires_grad:
            function = watched(function, _ledger.AROUND_PARTS, None)
        copy.target = in_mode(function, facts.mode, facts_of(self._current).mode)

    def make_segments(self) -> None:
        """An image that goes from part to part, and nowhere else, keeps its channels last."""
        for call, part in self._parts.items():
            for index, result in enumerate(call.users):
                origin = result.meta["origin"]
                if _has_channels(origin) and all(user in self._parts for user in result.users):
                    order = part.output_orders[index] = [0, *range(2, origin.meta["val"].ndim), 1]
                    for user in result.users:
                        self._parts[user].input_orders[user.args.index(result)] = order
        for call, part in self._parts.items():
            call.target = in_mode(Segment(part, self._settings), *call.meta["modes"])


def _trains(node: fx.Node) -> bool:
    return facts_of(node).requires_grad and facts_of(node).mode.has_grad


def _is_statistic(node: fx.Node) -> bool:
    """A layer's extra result, such as a batch's mean. It has no gradient, nor a part of its own."""
    is_later_item = node.target is operator.getitem and bool(node.args[1])
    return is_later_item and not is_view(node) and facts_of(node).why_whole is None


def _has_channels(node: fx.Node) -> bool:
    """Whether its axes are those of a convolution's result."""
    example, unvisited, seen = node.meta["val"], [node], set()
    while unvisited and isinstance(example, Tensor):
        if (latest := unvisited.pop()).target is layers.CONVOLUTION:
            return bool(latest.meta["val"].ndim == example.ndim)
        if latest not in seen and not is_view(latest):
            seen.add(latest)
            unvisited += reversed(latest.all_input_nodes)
    return False
