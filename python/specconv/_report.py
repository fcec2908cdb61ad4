"""The tables of `report()`."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from specconv import _core

TIME_HEADER = ("      ms", " share")


class Timing(NamedTuple):
    seconds: float
    calls: int
    work: str
    method: str
    result: str
    layer: str
    is_backward: bool


def timings_of(model: _core.Model) -> list[Timing]:
    return [
        Timing(seconds, runs, work, method, shape_text(shape), name, is_backward)
        for runs, steps in model.profiles()
        for name, work, method, shape, seconds, is_backward in steps
        if runs > 0
    ]


def shape_text(shape: Iterable[object]) -> str:
    return "x".join(map(str, shape)) or "1"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def aligned(table: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


def time_cells(seconds: float, calls: int, total: float) -> tuple[str, str]:
    """The time of one call, and the share of all calls."""
    return f"{1e3 * seconds / calls:8.3f}", f"{seconds / (total or 1):6.1%}"
