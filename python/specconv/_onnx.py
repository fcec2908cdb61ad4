"""Reads an ONNX file, which is not trusted."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from specconv._graph import DTYPES, FREE, Attribute, Constant, Declaration, Graph, Node
from specconv._onnx_schema import schema

OWN_DOMAINS = ("", "ai.onnx")
MAX_FILE_BYTES = 2**31 - 1  # Protobuf's own limit


def read_onnx(path: Path) -> Graph:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError("it is over 2 GiB, which no ONNX file can be")
    try:
        model = schema.ModelProto.FromString(path.read_bytes())
    except DecodeError:
        model = schema.ModelProto()
    if not model.HasField("graph"):
        raise ValueError("it is neither an ONNX file nor a checkpoint, or it is cut short")

    tensors = _TensorReader(path)
    opsets = [entry.version for entry in model.opset_import if entry.domain in OWN_DOMAINS]
    graph = Graph(max(opsets, default=0))  # the core refuses 0
    graph.nodes = [_read_node(node, tensors) for node in model.graph.node]
    graph.outputs = [str(output.name) for output in model.graph.output]
    read = {name for node in graph.nodes for name in node.inputs}.union(graph.outputs)
    for tensor in model.graph.initializer:
        if str(tensor.name) in graph.constants:
            raise ValueError(f'two tensors are named "{tensor.name}"')
        if str(tensor.name) in read:
            graph.constants[str(tensor.name)] = tensors.read(tensor)
    sparse = {str(tensor.values.name) for tensor in model.graph.sparse_initializer}
    if needed := sparse & read:
        raise ValueError(f'tensor "{min(needed)}" is a sparse initializer; save it as a dense one')
    # Older files list their weights among the inputs too.
    weights = sparse.union(tensor.name for tensor in model.graph.initializer)
    graph.inputs = [_declare(value) for value in model.graph.input if value.name not in weights]
    return graph


class _TensorReader:
    def __init__(self, model: Path) -> None:
        self._folder = model.parent.resolve()
        # In Hugging Face's cache, the model and its data are both links into another folder.
        self._allowed = self._folder, model.resolve().parent
        self._unread_bytes: dict[Path, int] = {}

    def read(self, tensor: schema.TensorProto) -> Constant:
        shape = tuple(tensor.dims)
        if tensor.data_type not in DTYPES:
            return Declaration(str(tensor.name), tensor.data_type, shape)
        try:
            if min(shape, default=0) < 0:
                raise ValueError(f"its shape is {shape}")
            if tensor.data_location == schema.TensorProto.EXTERNAL:
                return self._read_external(tensor).reshape(shape)
            return _stored_values(tensor).reshape(shape)
        except (ValueError, OverflowError) as error:
            raise ValueError(f'tensor "{tensor.name}" cannot be read: {error}') from None

    def _read_external(self, tensor: schema.TensorProto) -> NDArray[Any]:
        entries = {entry.key: str(entry.value) for entry in tensor.external_data}
        location = entries.get("location", "")
        file = (self._folder / location).resolve()
        if not any(map(file.is_relative_to, self._allowed)):
            raise ValueError(f'its data, "{location}", lies outside the model\'s folder')
        if not file.is_file():
            raise ValueError(f'its data, "{location}", is missing; keep that beside the model')
        dtype = np.dtype(DTYPES[tensor.data_type])
        count, offset = math.prod(tensor.dims), int(entries.get("offset", 0))
        length, size = count * dtype.itemsize, file.stat().st_size
        if int(entries.get("length", length)) != length or not 0 <= offset <= size - length:
            raise ValueError(f'"{location}" does not hold its {length} bytes at {offset}')
        # Or a small file could be read into memory any number of times.
        self._unread_bytes[file] = self._unread_bytes.get(file, 2 * size) - length
        if self._unread_bytes[file] < 0:
            raise ValueError(f'the tensors in "{location}" overlap')
        return np.fromfile(file, dtype, count, offset=offset)


def _stored_values(tensor: schema.TensorProto) -> NDArray[Any]:
    dtype = np.dtype(DTYPES[tensor.data_type])
    if tensor.HasField("raw_data"):
        return np.frombuffer(tensor.raw_data, dtype)
    fields = {"float32": "float_data", "float64": "double_data", "int64": "int64_data"}
    return np.array(getattr(tensor, fields.get(dtype.name, "int32_data")), dtype)


def _declare(value: schema.ValueInfoProto) -> Declaration:
    tensor = value.type.tensor_type
    sizes = (size.dim_value if size.dim_value > 0 else FREE for size in tensor.shape.dim)
    shape = tuple(sizes) if tensor.HasField("shape") else None
    return Declaration(str(value.name), tensor.elem_type, shape)


def _read_node(node: schema.NodeProto, tensors: _TensorReader) -> Node:
    op = node.op_type if node.domain in OWN_DOMAINS else f"{node.domain}.{node.op_type}"
    attributes = {str(each.name): _read_attribute(each, tensors) for each in node.attribute}
    inputs, outputs = list(map(str, node.input)), list(map(str, node.output))
    return Node(str(op), str(node.name), inputs, outputs, attributes)


def _read_attribute(attribute: schema.AttributeProto, tensors: _TensorReader) -> Attribute:
    match attribute.type:
        case schema.AttributeProto.INT:
            return [attribute.i]
        case schema.AttributeProto.FLOAT:
            return [attribute.f]
        case schema.AttributeProto.INTS:
            return list(attribute.ints)
        case schema.AttributeProto.FLOATS:
            return list(attribute.floats)
        case schema.AttributeProto.TENSOR:
            return tensors.read(attribute.t)
    return attribute.s.decode(errors="replace")  # empty for a kind that no operator of ours takes
