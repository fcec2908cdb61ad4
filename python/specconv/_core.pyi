from collections.abc import Callable
from os import PathLike
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from specconv._graph import Graph, Notes
from specconv._plans import Algorithm, Layouts, Options, Problem

_Array = TypeVar("_Array")
_Step = tuple[str, str, str, list[int], float, bool]  # name, work, method, shape, time, backward

version: str
max_threads: int

class UnsupportedError(ValueError): ...

def machine() -> tuple[str, int, bool]:
    """For plans made on this thread: the instruction set, the threads, and SC_FEATURE_BFLOAT16."""

def set_thread_count(count: int, /) -> None:
    """For the plans and runs of the calling thread."""

def calibrate(seconds: float, /) -> tuple[int, float, float, bytes]:
    """The results of sc_host_calibrate()."""

def output_shape(problem: Problem, /) -> tuple[int, ...]: ...
def release_workspace() -> None: ...
def draw_noise(state: object, chance: float, kept: float, noise: object, /) -> None:
    """Sets each element to `kept`, by that chance, or else 0. Advances PyTorch's RNG `state`."""

def read_graph(path: str | PathLike[str], /) -> tuple[Graph, Notes]:
    """Any model's file, for inference."""

def parse_graph(contents: NDArray[np.uint8], /) -> tuple[Graph, Notes]: ...
def call(
    model: Model,
    arrays: tuple[Any, ...],
    dtypes: dict[int, np.dtype[Any]],
    convert: Callable[[int, Any], NDArray[Any]],
    /,
) -> Any:
    """Returns an array, or a tuple of several. `dtypes` has NumPy's type for each of ONNX's.

    An input that is no aligned and dense array of its type goes through `convert`, with its index.
    So does any of bfloat16, whose bits `convert` returns. Such an output needs float32 in `dtypes`.
    """

def read_checkpoint(
    path: str | PathLike[str], /
) -> tuple[str, list[str], dict[str, NDArray[Any]], dict[str, tuple[Graph, tuple[int, ...]]]]:
    """Its description as JSON, classes, weights, and each graph layer's graph and output shape."""

class Plan:
    def __init__(
        self,
        problem: Problem,
        layouts: Layouts,
        passes: int,
        options: Options,
        create_on_gpu: object = None,
    ) -> None:
        """With `_cuda.create_plan`, it is for the current CUDA device."""

    @property
    def workspace_bytes(self) -> int: ...
    @property
    def prepared_bytes(self) -> int: ...
    def describe(self, one_pass: int, /) -> tuple[str, tuple[int, ...], float, bool]:
        """The algorithm, the tile, the estimated cycles, and whether it multiplies in int16."""

    def prepare(self, weight: object, prepared: object) -> None: ...
    def run(self, prepared: object = None, **tensors: object) -> None:
        """Runs all passes. Tensors have their names in sc_conv_tensors.

        Each is an array or a DLPack capsule with the planned type, shape and strides, or an
        address, which is not checked. A GPU also needs `gpu_workspace` and `gpu_stream`.
        """

class Model:
    def __init__(
        self,
        graph: Graph,
        threads: int,
        algorithm: Algorithm,
        prepared_cap_bytes: int,
        /,
        wants_gradient: list[bool] = ...,
    ) -> None:
        """0 threads means the default. To train, give `wants_gradient` a flag for each input."""

    def run(
        self, inputs: list[Any], allocate: Callable[[int, tuple[int, ...]], _Array], /
    ) -> list[_Array]:
        """Arrays are dense, in C's order. `allocate` makes one from a type and a shape."""

    def profiles(self) -> list[tuple[int, list[_Step]]]:
        """The number of runs and the steps, for each input size that it remembers."""

    def reset_profiles(self) -> None: ...
    @property
    def plans_made(self) -> int: ...
    @property
    def planning_seconds(self) -> float: ...
    @property
    def prepared_bytes(self) -> int: ...

class Pending:
    """Runs the forward pass of a model that trains, and keeps what the backward one needs."""

    def __init__(
        self, model: Model, inputs: list[Any], allocate: Callable[..., Any], /
    ) -> None: ...
    def take_results(self) -> list[Any]: ...
    def reads(self) -> list[bool]:
        """Whether the backward pass needs each input, then each output's gradient."""

    def backward(
        self, arrays: list[Any], retains: bool, allocate: Callable[..., Any], /
    ) -> list[Any]:
        """The wanted gradients. `arrays` is in the order of `reads`. `retains` allows a rerun."""
