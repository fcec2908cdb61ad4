"""Whole networks from files."""

import operator
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from specconv import _core, _report
from specconv._graph import BFLOAT16, DTYPES, FREE, Declaration, Graph, Notes, Precision
from specconv._plans import Algorithm, check_algorithm

_PRECISIONS = {"float32": Precision.FULL, "bfloat16": Precision.BFLOAT16, "int16": Precision.INT16}
_DTYPES = {number: np.dtype(dtype) for number, dtype in DTYPES.items()}
_DTYPES[BFLOAT16] = np.dtype(np.float32)


class TensorType(NamedTuple):
    """An input or output as its file declares it. What the file leaves out is None."""

    dtype: np.dtype[Any] | None
    shape: tuple[int | str | None, ...] | None  # a free size is its name, or None


class Model:
    """Runs an ONNX file, a checkpoint of the `specconv` command or a model.dat on NumPy arrays.

    Any number of threads may call one model at once. A pickle of it holds the whole network.

    Args:
        path: The file, or its contents as bytes.
        threads: For each call. The default is one for each core, within a container's CPU quota.
        algorithm: For every convolution. "auto" picks the fastest for each.
        prepared_cap_bytes: The most memory for transformed weights. Layers past it transform
            theirs in every call.
        precision: "bfloat16" rounds activations and the operands of products, on a CPU that gains
            by it. "int16" rounds only those operands, and by far less. Inputs, outputs and sums
            stay float32.

    Attributes:
        inputs: Each input's shape by its name, in order. A size that is free is None.
        outputs: The outputs' names, in order.
        input_types: Each input's TensorType by its name, in order.
        output_types: The same for the outputs.
        metadata: An ONNX file's metadata_props.
        origin: Those of its producer, producer_version, domain, model_version, description and
            graph_name that it gives.
        classes: A checkpoint's class names, or else an empty list.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | bytes | bytearray | memoryview,
        *,
        threads: int | None = None,
        algorithm: Algorithm = "auto",
        prepared_cap_bytes: int | None = None,
        precision: Literal["float32", "bfloat16", "int16"] = "float32",
    ) -> None:
        if precision not in _PRECISIONS:
            raise ValueError(f"unknown precision {precision!r}: choose float32, bfloat16 or int16")
        check_algorithm(algorithm)
        if threads is not None and not 1 <= operator.index(threads) <= _core.max_threads:
            raise ValueError(f"threads must be from 1 to {_core.max_threads}, not {threads}")
        cap = checked_prepared_cap(prepared_cap_bytes)
        self._options = (operator.index(threads or 0), algorithm, cap)
        if isinstance(path, bytes | bytearray | memoryview):
            source = self._name = "a model from bytes"
            graph, notes = _core.parse_graph(np.frombuffer(path, np.uint8))
        else:
            source, self._name = str(path), Path(path).name
            graph, notes = _core.read_graph(path)
        graph.precision = _PRECISIONS[precision]
        self._graph: Graph = graph  # its arrays are the ones that the core reads, and no copies
        try:
            self._start()
        except ValueError as error:
            raise type(error)(f"{source}: {error}") from None
        self.inputs = {given.name: _public_shape(given) for given in graph.inputs}
        self.outputs = list(graph.outputs)
        self.input_types = {name: _declared_type(name, notes) for name in self.inputs}
        self.output_types = {name: _declared_type(name, notes) for name in self.outputs}
        self.metadata, self.origin, self.classes = notes.metadata, notes.origin, notes.classes

    def _start(self) -> None:
        self._model = _core.Model(self._graph, *self._options)
        self._input_names = [given.name for given in self._graph.inputs]

    # Users may keep pickles, so a later release must still read this state.
    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_model"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start()

    def __call__(self, /, *arrays: ArrayLike | Mapping[str, ArrayLike], **named: ArrayLike) -> Any:
        """Takes the inputs in order, by name or in a dict. Returns an array, or a tuple of them."""
        if named or len(arrays) != len(self._input_names) or _is_one_mapping(arrays):
            arrays = self._in_order(arrays, named)
        return _core.call(self._model, arrays, _DTYPES, self._converted)

    def _in_order(self, arrays: tuple[Any, ...], named: Mapping[str, Any]) -> tuple[Any, ...]:
        if not named and _is_one_mapping(arrays):
            named, arrays = arrays[0], ()
        names = self._input_names
        if len(arrays) + len(named) == len(names):
            try:
                return (*arrays, *map(named.__getitem__, names[len(arrays) :]))
            except KeyError:
                pass
        unknown = "".join(f", and none is {name!r}" for name in named if name not in names)
        raise TypeError(
            f"the model's inputs are {', '.join(names) or 'none'}{unknown}; give each once"
        )

    def _converted(self, index: int, values: ArrayLike) -> NDArray[Any]:
        return _as_input(values, self._graph.inputs[index])

    def report(self) -> str:
        """A summary, then each step's time and share, the largest first."""
        timings = _report.timings_over_sizes(self._model)
        if not timings:
            return f"{self._name} has not run yet"
        profiles = self._model.profiles()
        calls = sum(runs for runs, _ in profiles)
        seconds = sum(timing.seconds for timing in timings)
        summary = (
            f"{self._name}: {_report.counted(calls, 'call')} at "
            f"{_report.counted(len(profiles), 'input size')}, {1e3 * seconds / calls:.3f} ms each, "
            f"with {self._model.prepared_bytes / 1e6:.1f} MB of prepared weights; "
            f"planning took {1e3 * self._model.planning_seconds:.3f} ms for "
            f"{_report.counted(self._model.plans_made, 'plan')}"
        )
        table = [(*_report.TIME_HEADER, "work", "method", "result", "layer")]
        for spent, _, work, method, result, layer, _ in sorted(timings, reverse=True):
            table.append((*_report.time_cells(spent, calls, seconds), work, method, result, layer))
        return "\n".join([summary, *_report.aligned(table)])


def checked_prepared_cap(prepared_cap_bytes: int | None) -> int:
    cap = sys.maxsize if prepared_cap_bytes is None else operator.index(prepared_cap_bytes)
    if cap < 0:
        raise ValueError(f"prepared_cap_bytes cannot be negative, but is {cap}")
    return min(cap, sys.maxsize)


def _public_shape(given: Declaration) -> tuple[int | None, ...] | None:
    return given.shape and tuple(None if size == FREE else size for size in given.shape)


def _declared_type(name: str, notes: Notes) -> TensorType:
    declared, size_names = notes.declarations[name]
    sizes = zip(declared.shape or (), size_names, strict=True)
    shape = tuple((size_name or None) if size == FREE else size for size, size_name in sizes)
    return TensorType(_DTYPES.get(declared.type), None if declared.shape is None else shape)


def _is_one_mapping(arrays: tuple[Any, ...]) -> bool:
    # To learn that an array is no Mapping takes a tenth of a small model's call.
    return len(arrays) == 1 and type(arrays[0]) is not np.ndarray and isinstance(arrays[0], Mapping)


def _as_input(values: ArrayLike, declared: Declaration) -> NDArray[Any]:
    """Real numbers may be rounded to a real type. Nothing else may change."""
    array, dtype = np.asarray(values), _DTYPES[declared.type]
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise TypeError(f'input "{declared.name}" is {array.dtype} but must be {dtype}')
    if declared.type == BFLOAT16:
        return _bfloat16_bits(array.astype(dtype))
    if dtype.kind == "f" and dtype.itemsize > 2:
        return np.require(array, dtype, ("C", "A"))
    with np.errstate(over="ignore", invalid="ignore"):
        converted = np.require(array, dtype, ("C", "A"))
    kept = (np.isinf(converted), np.isinf(array)) if dtype.kind == "f" else (converted, array)
    if array.dtype != dtype and not np.array_equal(*kept):
        raise ValueError(
            f'input "{declared.name}" has values that do not fit in {dtype}; '
            f"scale, round or clip its {array.dtype} as the model expects"
        )
    return converted


def _bfloat16_bits(values: NDArray[np.float32]) -> NDArray[np.uint16]:
    """Of the nearest numbers, or of the even one in a tie."""
    bits = np.where(np.isnan(values), np.float32("nan"), values).view(np.uint32).astype(np.int64)
    return np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) >> 16, np.uint16, "C")
