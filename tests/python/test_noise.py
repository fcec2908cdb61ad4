"""Compiled dropout draws eager PyTorch's numbers, and leaves its generator as that would."""

import pytest
import torch
import torch.nn.functional as F

from specconv import _core
from specconv.torch._compile import noise


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_twister_is_pytorchs(dtype):
    """On any CPU, `rand` in float64 draws the fractions that the slower `bernoulli_` does."""
    generator = torch.Generator().manual_seed(3)
    state = generator.get_state()
    for count, chance in [(0, 0.5), (1, 0.9), (311, 0.25), (624, 1), (5001, 0.3), (700, 0)]:
        drawn = torch.full([count], torch.nan, dtype=dtype)
        _core.draw_noise(state.numpy(), chance, 2.0, drawn.numpy())
        fractions = torch.rand(count, dtype=torch.float64, generator=generator)
        assert torch.equal(drawn, 2 * (fractions < chance).to(dtype))
        assert count == 0 or torch.equal(state, generator.get_state())
        torch.rand(1, generator=generator)  # one word, so that a pair straddles two blocks
        state = generator.get_state()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize("rate", [0, 0.3, 1])
def test_noise_in_any_layout(dtype, rate):
    ones = torch.ones(9, 40, 50, dtype=dtype).permute(1, 2, 0)[:, ::2]
    results = []
    for draw in (F.dropout, noise.dropout_noise):
        torch.manual_seed(4)
        results.append((draw(ones, rate), torch.randn(3)))
    assert all(map(torch.equal, *results))


def test_numbers_that_another_thread_took_are_not_used_again(monkeypatch):
    draw = noise._drawn
    monkeypatch.setattr(noise, "draws_as_pytorch_does", lambda: True)
    monkeypatch.setattr(noise, "_drawn", lambda *given: (torch.rand(5), draw(*given))[1])
    ones = torch.ones(10_000)
    found = noise.dropout_noise(ones, 0.5)
    torch.manual_seed(0)
    torch.rand(5)
    assert torch.equal(found, F.dropout(ones, 0.5))


def test_a_state_of_another_kind_is_refused():
    with pytest.raises(ValueError, match="state of PyTorch's generator"):
        _core.draw_noise(
            torch.zeros(16, dtype=torch.uint8).numpy(), 0.5, 2.0, torch.ones(3).numpy()
        )
