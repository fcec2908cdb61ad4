"""Problems, options and the caches of plans, shared by the NumPy and PyTorch front ends."""

import enum
import functools
import operator
import sys
from collections import OrderedDict
from contextlib import suppress
from typing import Literal, NamedTuple, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from specconv import _core

Algorithm = Literal["auto", "direct", "winograd", "fft", "phasor"]
ProductPrecision = Literal["float32", "int16"]
ALGORITHMS: tuple[Algorithm, ...] = get_args(Algorithm)
Sizes = tuple[int, ...]

DEFAULT_WORKSPACE_CAP_BYTES = 256 << 20
# Room for every layer of a few large networks, forward and backward.
MAX_PLANS = 1024
# Each input shape needs prepared kernels of its own, and they can be large.
MAX_PREPARED_SHAPES = 4


class Passes(enum.IntFlag):
    FORWARD = 1
    INPUT_GRAD = 2
    WEIGHT_GRAD = 4
    BIAS_GRAD = 8

    def each(self) -> list["Passes"]:
        return [one for one in Passes if one & self]


class Problem(NamedTuple):
    item_bytes: int
    input_shape: Sizes
    weight_shape: Sizes
    stride: Sizes
    dilation: Sizes
    padding_before: Sizes
    padding_after: Sizes
    groups: int
    is_float16: bool = False  # or else items of 2 bytes are bfloat16

    @property
    def output_shape(self) -> Sizes:
        """Raises ValueError, with the cause, if the sizes do not fit together."""
        return _output_shape(self)


class Layouts(NamedTuple):
    """The strides, in elements, of each tensor that the passes use."""

    input: Sizes | None = None
    weight: Sizes | None = None
    output: Sizes | None = None
    input_grad: Sizes | None = None
    weight_grad: Sizes | None = None
    output_grad: Sizes | None = None


class Options(NamedTuple):
    algorithm: Algorithm
    workspace_cap_bytes: int = DEFAULT_WORKSPACE_CAP_BYTES
    prepared: bool = False
    tune: bool = False
    cuda: bool = False
    transposed: bool = False
    allows_bfloat16: bool = False
    allows_int16: bool = False
    allows_tf32: bool = False


def asks_for_int16(precision: ProductPrecision) -> bool:
    if precision not in get_args(ProductPrecision):
        raise ValueError(
            f"unknown precision {precision!r}: choose float32 or int16; autocast gives bfloat16"
        )
    return precision == "int16"


def checked_options(
    algorithm: Algorithm,
    workspace_cap_bytes: int,
    precision: ProductPrecision = "float32",
    **switches: bool,
) -> Options:
    check_algorithm(algorithm)
    switches["allows_int16"] = asks_for_int16(precision)
    if operator.index(workspace_cap_bytes) <= 0:
        raise ValueError(f"workspace_cap_bytes must be positive, not {workspace_cap_bytes}")
    cap = min(operator.index(workspace_cap_bytes), sys.maxsize)
    return Options(algorithm, cap, **switches)


def check_algorithm(algorithm: Algorithm) -> None:
    if algorithm not in ALGORITHMS:
        raise ValueError(f"unknown algorithm {algorithm!r}: choose from {', '.join(ALGORITHMS)}")


def plan_for(problem: Problem, layouts: Layouts, passes: Passes, options: Options) -> _core.Plan:
    return _plan_on(_core.machine(), problem, layouts, passes, options)


def prepare(plan: _core.Plan, weight: object) -> NDArray[np.uint8] | None:
    """The plan's transformed kernels, or None if it reads the weights as they are."""
    if plan.prepared_bytes == 0:
        return None
    prepared = np.empty(plan.prepared_bytes, np.uint8)
    plan.prepare(weight, prepared)
    return prepared


_output_shape = functools.lru_cache(MAX_PLANS)(_core.output_shape)


@functools.lru_cache(MAX_PLANS)
def _plan_on(
    machine_key: object, problem: Problem, layouts: Layouts, passes: Passes, options: Options
) -> _core.Plan:
    return _core.Plan(problem, layouts, int(passes), options)


def forget_plans() -> None:
    _plan_on.cache_clear()


Key = TypeVar("Key")
Value = TypeVar("Value")


class BoundedDict(OrderedDict[Key, Value]):
    """Forgets its oldest entry when full. A copy or a pickle of it starts empty."""

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.capacity = capacity

    def add(self, key: Key, value: Value) -> Value:
        self[key] = value
        if len(self) > self.capacity:
            with suppress(KeyError):  # another thread may have just cleared it
                self.popitem(last=False)
        return value

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return type(self), (self.capacity,)
