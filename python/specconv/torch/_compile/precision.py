"""Chooses the type that the core computes an ATen graph in, and how far it may round."""

import torch
from torch import Tensor, fx

from specconv._graph import Precision
from specconv.torch._compile import layers
from specconv.torch._precision import HALF_TYPES, allows_bfloat16


def product_type_of(node: fx.Node) -> torch.dtype | None:
    """None unless the node is a convolution or a matrix product."""
    is_product = node.target is layers.CONVOLUTION or node.target in layers.PRODUCTS
    return node.meta["val"].dtype if is_product else None


def types_of(graph: fx.Graph) -> list[torch.dtype]:
    """The type to compute in, then the 16-bit types to widen to it. Others stay with PyTorch."""
    products = [dtype for dtype in map(product_type_of, graph.nodes) if dtype is not None]
    convolutions = graph.find_nodes(op="call_function", target=layers.CONVOLUTION)
    if [*map(product_type_of, convolutions), *products][:1] == [torch.float64]:
        return [torch.float64]
    return [torch.float32, *(dtype for dtype in HALF_TYPES if dtype in products)]


class Rounding:
    """For a graph whose products all have one type."""

    def __init__(self, graph: fx.Graph) -> None:
        products = [node for node in graph.nodes if product_type_of(node) is not None]
        self._dtype = product_type_of(products[0]) if products else None
        self._operations = {
            "conv" if node.target is layers.CONVOLUTION else "matmul" for node in products
        }
        self._keeps_float32 = _has_float32_between(graph, products)

    def precision(self, allows_int16: bool) -> Precision:
        if self._dtype == torch.bfloat16:
            return Precision.BFLOAT16_PRODUCTS if self._keeps_float32 else Precision.BFLOAT16
        if self._dtype == torch.float32 and allows_int16:
            return Precision.INT16
        if self._dtype == torch.float32 and all(map(allows_bfloat16, self._operations)):
            return Precision.BFLOAT16_PRODUCTS
        return Precision.FULL


def _has_float32_between(graph: fx.Graph, products: list[fx.Node]) -> bool:
    """Whether a float32 value lies between two products, as a residual may. It must not round."""
    after, before = set(products), set(products)
    for node in graph.nodes:
        if not after.isdisjoint(node.all_input_nodes):
            after.add(node)
    for node in reversed(graph.nodes):
        if not before.isdisjoint(node.users):
            before.add(node)
    examples = (node.meta["val"] for node in after & before)
    return any(isinstance(each, Tensor) and each.dtype == torch.float32 for each in examples)
