"""Whole networks from files."""

import operator
import os
import sys
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from specconv import _core, _report
from specconv._graph import DTYPES, FREE, Declaration, Precision
from specconv._plans import Algorithm, check_algorithm

_PRECISIONS = {"float32": Precision.FULL, "bfloat16": Precision.BFLOAT16}


class Model:
    """Runs an ONNX file, a checkpoint of the `specconv` command or a model.dat on NumPy arrays.

    Any number of threads may call one model at once.

    Args:
        threads: For each call. The default is one for each core, within a container's CPU quota.
        algorithm: For every convolution. "auto" picks the fastest for each.
        prepared_cap_bytes: The most memory for transformed weights. Layers past it transform
            theirs in every call.
        precision: "bfloat16" rounds activations and the operands of products, on a CPU that gains
            by it. Inputs, outputs and sums stay float32.

    Attributes:
        inputs: Each input's shape by its name, in order. A size that is free is None.
        outputs: The outputs' names, in order.
        classes: A checkpoint's class names, or else an empty list.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        threads: int | None = None,
        algorithm: Algorithm = "auto",
        prepared_cap_bytes: int | None = None,
        precision: Literal["float32", "bfloat16"] = "float32",
    ) -> None:
        if precision not in _PRECISIONS:
            raise ValueError(f"unknown precision {precision!r}: choose float32 or bfloat16")
        check_algorithm(algorithm)
        if threads is not None and not 1 <= operator.index(threads) <= _core.max_threads:
            raise ValueError(f"threads must be from 1 to {_core.max_threads}, not {threads}")
        cap = checked_prepared_cap(prepared_cap_bytes)
        self._path = Path(path)
        graph, self.classes = _core.read_graph(path)
        graph.precision = _PRECISIONS[precision]
        try:
            self._model = _core.Model(graph, operator.index(threads or 0), algorithm, cap)
        except ValueError as error:
            raise type(error)(f"{path}: {error}") from None
        self._declarations = graph.inputs
        self.inputs = {given.name: _public_shape(given) for given in graph.inputs}
        self.outputs = list(graph.outputs)

    def __call__(self, /, *arrays: ArrayLike, **named: ArrayLike) -> Any:
        """Takes the inputs in order or by name. Returns an array, or a tuple of several."""
        names = [given.name for given in self._declarations]
        if len(arrays) > len(names) or named.keys() != set(names[len(arrays) :]):
            raise TypeError(f"the model's inputs are {', '.join(names) or 'none'}; give each once")
        ordered = (*arrays, *(named[name] for name in names[len(arrays) :]))
        results = self._model.run(list(map(_as_input, ordered, self._declarations)), _allocate)
        return results[0] if len(results) == 1 else tuple(results)

    def report(self) -> str:
        """A summary, then each step's time and share, the largest first."""
        timings = _report.timings_of(self._model)
        if not timings:
            return f"{self._path.name} has not run yet"
        profiles = self._model.profiles()
        calls = sum(runs for runs, _ in profiles)
        seconds = sum(timing.seconds for timing in timings)
        summary = (
            f"{self._path.name}: {_report.counted(calls, 'call')} at "
            f"{_report.counted(len(profiles), 'input size')}, {1e3 * seconds / calls:.3f} ms each, "
            f"with {self._model.prepared_bytes / 1e6:.1f} MB of prepared weights"
        )
        table = [(*_report.TIME_HEADER, "work", "method", "result", "layer")]
        for spent, runs, work, method, result, layer, _ in sorted(timings, reverse=True):
            table.append((*_report.time_cells(spent, runs, seconds), work, method, result, layer))
        return "\n".join([summary, *_report.aligned(table)])


def checked_prepared_cap(prepared_cap_bytes: int | None) -> int:
    cap = sys.maxsize if prepared_cap_bytes is None else operator.index(prepared_cap_bytes)
    if cap < 0:
        raise ValueError(f"prepared_cap_bytes cannot be negative, but is {cap}")
    return min(cap, sys.maxsize)


def _public_shape(given: Declaration) -> tuple[int | None, ...] | None:
    return given.shape and tuple(None if size == FREE else size for size in given.shape)


def _as_input(values: ArrayLike, declared: Declaration) -> NDArray[Any]:
    array, dtype = np.asarray(values), np.dtype(DTYPES[declared.type])
    if not np.can_cast(array.dtype, dtype, "same_kind"):
        raise TypeError(f'input "{declared.name}" is {array.dtype} but must be {dtype}')
    converted = np.require(array, dtype, ("C", "A"))
    if dtype.kind == "i" and array.dtype != dtype and not np.array_equal(converted, array):
        raise ValueError(f'input "{declared.name}" has values that do not fit in {dtype}')
    return converted


def _allocate(element_type: int, shape: tuple[int, ...]) -> NDArray[Any]:
    return np.empty(shape, DTYPES[element_type])
