"""Stages of fine-tuning that can be stopped at any moment, and go on to the same result."""

import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.paper.cifar import Images

SAVE_SECONDS = 60.0
PROGRESS_SECONDS = 10.0


@dataclass
class History:
    """One entry for each training step, then the test set's figures."""

    losses: list[float] = field(default_factory=list)
    correct: list[int] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    test: dict[str, float] = field(default_factory=dict)


@dataclass
class Trainer:
    model: nn.Module
    forward: Callable[[Tensor], Tensor]  # the model, perhaps compiled
    train: Images
    test: Images
    prepare: Callable[[Tensor], Tensor]  # from stored pixels to the model's input
    batch: int
    seed: int

    def run(self, path: Path, rate: float, epochs: range) -> History:
        """Trains the parameters that require gradients, from `path` if it exists, then tests."""
        optimiser = torch.optim.Adam([p for p in self.model.parameters() if p.requires_grad], rate)
        history = History()
        if path.exists():
            saved = torch.load(path, map_location="cpu", weights_only=True)
            self.model.load_state_dict(saved["model"])
            history = History(**saved["history"])
            if history.test:
                return history
            optimiser.load_state_dict(saved["optimiser"])

        def save() -> None:
            state = {"model": self.model.state_dict(), "history": asdict(history)}
            if not history.test:
                state["optimiser"] = optimiser.state_dict()
            torch.save(state, path.with_suffix(".part"))
            path.with_suffix(".part").replace(path)

        steps = [step for epoch in epochs for step in self._steps(epoch)]
        saved_at = shown_at = time.monotonic()
        self.model.train()
        for seed, indices in steps[len(history.losses) :]:
            self._step(optimiser, seed, indices, history)
            if time.monotonic() - saved_at >= SAVE_SECONDS:
                save()
                saved_at = time.monotonic()
            if time.monotonic() - shown_at >= PROGRESS_SECONDS:
                done, shown_at = len(history.losses), time.monotonic()
                left = sum(history.seconds) / done * (len(steps) - done)
                progress = f"step {done} of {len(steps)}, loss {history.losses[-1]:.3f}"
                print(f"{path.stem}: {progress}, {left:.0f} s left", file=sys.stderr)
        history.test = self._test()
        save()
        print(f"{path.stem}: test accuracy {history.test['accuracy']:.2%}", file=sys.stderr)
        return history

    def _steps(self, epoch: int) -> list[tuple[int, Tensor]]:
        """Each step's dropout seed and images. A last single image would break batch norm."""
        generator = torch.Generator().manual_seed(self.seed * 1000 + epoch)
        batches = list(
            torch.randperm(len(self.train.labels), generator=generator).split(self.batch)
        )
        if len(batches) > 1 and len(batches[-1]) == 1 < self.batch:
            batches[-2:] = [torch.cat(batches[-2:])]
        seeds = torch.randint(1 << 31, (len(batches),), generator=generator).tolist()
        return list(zip(seeds, batches, strict=True))

    def _step(
        self, optimiser: torch.optim.Optimizer, seed: int, indices: Tensor, history: History
    ) -> None:
        images = self.prepare(self.train.pixels[indices])
        labels = self.train.labels[indices].to(images.device)
        torch.manual_seed(seed)
        start = time.perf_counter()
        logits = self.forward(images)
        loss = F.cross_entropy(logits, labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        history.losses.append(loss.item())
        history.seconds.append(time.perf_counter() - start)
        history.correct.append(int((logits.argmax(1) == labels).sum()))

    @torch.no_grad()
    def _test(self) -> dict[str, float]:
        self.model.eval()
        logits, seconds = [], 0.0
        for pixels in self.test.pixels.split(self.batch):
            images = self.prepare(pixels)
            start = time.perf_counter()
            logits.append(self.forward(images).cpu())
            seconds += time.perf_counter() - start
        joined = torch.cat(logits)
        return {
            "loss": F.cross_entropy(joined, self.test.labels).item(),
            "accuracy": (joined.argmax(1) == self.test.labels).float().mean().item(),
            "seconds": seconds,
        }
