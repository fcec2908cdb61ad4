"""Interleaved timing: whatever else slows the machine slows every contender alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, TypeVar

MIN_ROUNDS = 3
MAX_ROUNDS = 15
# A turn is at least this long, so that a quick step is not timed only on cold caches.
TURN_SECONDS = 0.01

Key = TypeVar("Key")


@dataclass
class Contender:
    """Steps that are timed one by one. Entering the context is not timed."""

    steps: Mapping[str, Callable[[], Any]]
    context: Callable[[], AbstractContextManager[object]] = nullcontext
    turn_seconds: float = TURN_SECONDS
    samples: list[dict[str, float]] = field(default_factory=list)

    def warm_up(self) -> dict[str, Any]:
        """Runs each step once and returns the results."""
        with self.context():
            return {name: step() for name, step in self.steps.items()}

    def take_turn(self) -> None:
        with self.context():
            end = time.perf_counter() + self.turn_seconds
            while True:
                self.samples.append({name: _seconds(step) for name, step in self.steps.items()})
                if time.perf_counter() > end:
                    return

    def spent_seconds(self) -> float:
        return sum(sum(sample.values()) for sample in self.samples)

    def seconds(self, step: str | None = None) -> float:
        """The median of one step, or the sum of each step's."""
        if step is None:
            return sum(map(self.seconds, self.steps))
        return statistics.median(sample[step] for sample in self.samples)


def race(contenders: Mapping[Key, Contender], budget_seconds: float) -> None:
    """Gives the warmed-up contenders turns, until each has used its share of the budget.

    Each has MIN_ROUNDS turns at least, or fewer if it alone has by then spent twice the budget.
    """
    share = budget_seconds / len(contenders)
    for round_index in range(MAX_ROUNDS):
        limit = 2 * budget_seconds if round_index < MIN_ROUNDS else share
        running = [each for each in contenders.values() if each.spent_seconds() <= limit]
        for contender in running[:: -1 if round_index % 2 else 1]:
            contender.take_turn()


def _seconds(step: Callable[[], object]) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start
