"""Who ran what, and for how long: `report` and `stats`."""

import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from specconv import _core, _report

MAX_ROWS = 1000


class Entry(NamedTuple):
    layer: str
    passes: str
    accelerated: bool
    how: str  # the algorithm and tile, or why PyTorch has the call


class Tally(NamedTuple):
    seconds: float = 0
    calls: int = 0


_UNLISTED = Entry("", "", False, "")
_rows: dict[Entry, Tally] = {}
_totals = {"accelerated": 0, "fallback": 0}
_models: weakref.WeakSet[_core.Model] = weakref.WeakSet()


def note(entry: Entry, seconds: float, times: int = 1) -> None:
    if len(_rows) >= MAX_ROWS and entry not in _rows:
        entry = _UNLISTED
    spent, calls = _rows.get(entry, (0, 0))
    _rows[entry] = Tally(spent + seconds, calls + times)


def count(entry: Entry, seconds: float) -> None:
    """For a convolution."""
    _totals["accelerated" if entry.accelerated else "fallback"] += 1
    note(entry, seconds)


def count_compiled(convolutions: int) -> None:
    _totals["accelerated"] += convolutions


def watch(model: _core.Model) -> None:
    """Gives rows to its steps. Retire it before it goes."""
    _models.add(model)


def retire(model: _core.Model) -> None:
    _models.discard(model)
    for tally, entry in _rows_of(model):
        note(entry, *tally)


def _rows_of(model: _core.Model) -> Iterator[tuple[Tally, Entry]]:
    for step in _report.timings_of(model):
        passes, how = "backward" if step.is_backward else "forward", f"{step.method} {step.work}"
        yield (
            Tally(step.seconds, step.calls),
            Entry(f"{step.layer}: {step.result}", passes, True, how.strip()),
        )


def timed(entry: Entry, function: Callable[..., Any]) -> Callable[..., Any]:
    def in_pytorch(*arguments: Any, **keywords: Any) -> Any:
        start = time.perf_counter()
        results = function(*arguments, **keywords)
        note(entry, time.perf_counter() - start)
        return results

    return in_pytorch


def rows() -> dict[Entry, Tally]:
    return dict(_rows)


def seconds() -> float:
    return sum(tally.seconds for tally in rows().values())


def stats() -> dict[str, int]:
    """Calls since `reset_stats`: {"accelerated": by specconv, "fallback": left to PyTorch}.

    A convolution's forward pass is one call, and its backward pass another.
    """
    return dict(_totals)


def reset_stats() -> None:
    """Empties `stats` and `report`."""
    _rows.clear()
    _totals.update(accelerated=0, fallback=0)
    for model in list(_models):
        model.reset_profiles()


def report() -> str:
    """A summary, then what ran since `reset_stats`, the longest first: on whom, and how or why."""
    seen = rows()
    unlisted = seen.pop(_UNLISTED, Tally())
    listed = [(tally, entry) for entry, tally in seen.items()]
    listed += (row for model in list(_models) for row in _rows_of(model))
    if not listed:
        return "specconv has seen no convolution"
    total = unlisted.seconds + sum(tally.seconds for tally, _ in listed)
    ours = sum(tally.seconds for tally, entry in listed if entry.accelerated)
    table = [(*_report.TIME_HEADER, "calls", "ran on", "layer", "passes", "how or why")]
    for tally, (layer, passes, accelerated, how) in sorted(listed, reverse=True):
        runner = "specconv" if accelerated else "PyTorch"
        table.append(
            (*_report.time_cells(*tally, total), str(tally.calls), runner, layer, passes, how)
        )
    summary = (
        f"calls: {_totals['accelerated']} accelerated, {_totals['fallback']} fallback; "
        f"time: {1e3 * ours:.1f} ms on specconv, of the {1e3 * total:.1f} ms below"
    )
    rest = [f"and {unlisted.calls} calls past the first {MAX_ROWS} rows"] if unlisted.calls else []
    return "\n".join([summary, *_report.aligned(table), *rest])
