"""Dropout's noise: the very numbers that eager PyTorch draws on a CPU."""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor

from specconv import _core

_LEAST_ELEMENTS = 8192  # fewer do not pay for copying the generator's state


def dropout_noise(like: Tensor, rate: float) -> Tensor:
    if not 0 < rate < 1:
        return F.dropout(torch.ones_like(like), rate)
    if like.numel() >= _LEAST_ELEMENTS and draws_as_pytorch_does():
        before = torch.get_rng_state()
        noise = _drawn(after := before.clone(), like, 1 - rate)
        if torch.equal(before, torch.get_rng_state()):  # or another thread has used these numbers
            torch.set_rng_state(after)
            return noise
    return torch.empty_like(like).bernoulli_(1 - rate).div_(1 - rate)


@functools.cache
def draws_as_pytorch_does() -> bool:
    """False on Intel's CPUs, where PyTorch uses MKL's generator, which is quick already."""
    generator = torch.Generator().manual_seed(1)
    like = torch.empty(1000, dtype=torch.float32, device="cpu")
    ours = _drawn(state := generator.get_state(), like, 0.5)
    theirs = like.bernoulli_(0.5, generator=generator).div_(0.5)
    return torch.equal(ours, theirs) and torch.equal(state, generator.get_state())


def _drawn(state: Tensor, like: Tensor, chance: float) -> Tensor:
    """Noise from the generator whose `state` is given, which this advances."""
    noise = torch.empty_like(like, dtype=torch.promote_types(like.dtype, torch.float32))
    kept = like.new_ones(()).div_(chance).item()
    _core.draw_noise(state.numpy(), chance, kept, noise.as_strided([noise.numel()], [1]).numpy())
    return noise.to(like.dtype)
