"""`torch.compile(backend="specconv")` trains as eager PyTorch does."""

import copy
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint, set_checkpoint_early_stop
from torchvision.models.densenet import _DenseBlock

from bench.common import models, zoo
from modules import (
    FAMILIES,
    Between,
    Pair,
    RandomNetwork,
    compiled,
    every_kind_of_operation,
    left_to_pytorch,
    only_counters_are_left,
    small,
)
from specconv._graph import FLOAT32
from specconv.torch import report, stats
from specconv.torch._compile.backward import ReusedMemory
from support import ROOT, error, run_python
from training import expect_trains_alike, one_step, weighted_sum

pytestmark = pytest.mark.usefixtures("forget_compiled_code")


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_every_kind_of_operation(layout):
    model = models.in_layout(every_kind_of_operation(), layout)
    expect_trains_alike(
        model, models.images_in_layout(torch.randn(2, 3, 6, 12), layout), exact=torch.float32
    )
    assert ["clamp" in row for row in left_to_pytorch()] == [True, True]


FUNCTIONS = {
    "abs": torch.abs,
    "amax": lambda x: x.relu().amax((2, 3)),
    "divide": lambda x: x / (x.mean(1, True).exp() + 1),
    "erf": torch.erf,
    "gelu by tanh": lambda x: F.gelu(x, approximate="tanh"),
    "log": lambda x: (x * x + 2).log().sqrt(),
    "max pool with ties": lambda x: F.max_pool2d(x.relu(), 3, 2, 1),
    "minimum": lambda x: torch.minimum(x.relu(), (-x).relu()),
    "power": lambda x: (x * x + 1) ** 1.5,
    "strided slice": lambda x: x[:, 1::3, :, 2:-1].tanh(),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function(name):
    expect_trains_alike(Between(FUNCTIONS[name]), torch.randn(2, 3, 7, 9))
    assert left_to_pytorch() == []


def test_gelu_and_its_slope_over_their_whole_range():
    specials = torch.tensor([0, 1e-30, 1e30, torch.inf, torch.nan])
    x = torch.cat([torch.linspace(-9, 9, 100_001), specials, -specials]).view(1, 1, -1)
    results = []
    for dtype, wrap in ((torch.float32, compiled), (torch.float64, lambda plain: plain)):
        leaf, one = x.to(dtype, copy=True).requires_grad_(), torch.ones(1, 1, 1, dtype=dtype)
        y = wrap(lambda x, one: F.gelu(F.conv1d(x, one)))(leaf, one)
        y.backward(torch.ones_like(y))
        results.append((y.double()[x != torch.inf], leaf.grad.double()))
    assert left_to_pytorch() == []
    torch.testing.assert_close(*results, rtol=2e-7, atol=3e-7, equal_nan=True)


def randomized(module):
    for parameter in module.parameters():
        nn.init.normal_(parameter)
    return module


class ChannelNorm(nn.Module):
    def __init__(self, channels, ending, **options):
        super().__init__()
        self.conv, self.ending = nn.Conv2d(3, channels, 1), ending
        self.norm = randomized(nn.LayerNorm(channels, **options))

    def forward(self, x):
        return self.ending(self.norm(self.conv(x).permute(0, 2, 3, 1)))


@pytest.mark.parametrize(("dtype", "bound"), [(torch.float32, 2e-5), (torch.float64, 1e-10)])
@pytest.mark.parametrize(
    ("channels", "ending", "options"),
    [
        (5, torch.tanh, {}),
        (40, lambda y: y.mean((1, 3)), {}),  # its gradient repeats along a row
        (64, lambda y: y.permute(0, 3, 1, 2).contiguous(), {"bias": False}),
        (300, torch.tanh, {"elementwise_affine": False}),
        (1100, torch.tanh, {}),
    ],
)
def test_layer_normalization_is_one_step_in_each_pass(channels, ending, options, dtype, bound):
    model = ChannelNorm(channels, ending, **options).to(dtype)
    expect_trains_alike(model, torch.randn(3, 3, 9, 11).to(dtype), bound=bound)
    assert len([row for row in report().splitlines() if row.endswith(" LayerNormalization")]) == 2


@pytest.mark.parametrize("groups", [1, 6, 24])
@pytest.mark.parametrize("side", [5, 130])  # the larger one has its moments taken in one pass
def test_group_normalization_of_an_image_with_a_bright_border(groups, side):
    model = nn.Sequential(nn.Conv2d(3, 24, 1), randomized(nn.GroupNorm(groups, 24)), nn.SiLU())
    x = torch.randn(4, 3, side, side) + 3
    x[:, :, : side // 4] += 10
    expect_trains_alike(model, x)
    assert left_to_pytorch() == []


@pytest.mark.parametrize("counts_padding", [False, True])
def test_a_mean_goes_behind_a_pointwise_layer_to_fewer_channels(counts_padding):
    pool = nn.AvgPool2d(3, 1, 1, count_include_pad=counts_padding)
    expect_trains_alike(Between(nn.Sequential(pool, nn.Conv2d(8, 4, 1))), torch.randn(2, 3, 7, 9))
    rows = [row for row in report().splitlines() if "AveragePool" in row]
    assert [" 2x4x7x9 " in row for row in rows] == [True, True]


def test_normalized_branches_are_written_into_their_concatenation():
    def body(self, x):
        parts = [self.norm(conv(x)).relu() for conv in (self.left, self.right)]
        return self.last(torch.cat(parts, 1))

    branches = {name: nn.Conv2d(3, 8, 1) for name in ("left", "right")}
    model = Pair(body, **branches, norm=nn.BatchNorm2d(8), last=nn.Conv2d(16, 4, 1))
    expect_trains_alike(model, torch.randn(2, 3, 7, 9).double())
    assert "Concat" not in report()


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (lambda: zoo.UNet(2, (4, 8)), (3, 1, 8, 12)),
        (lambda: zoo.UNet(3, (4, 8)), (2, 1, 8, 8, 8)),
        (
            lambda: nn.Sequential(
                nn.Conv1d(3, 8, 5, 2), nn.BatchNorm1d(8), nn.ConvTranspose1d(8, 2, 4, 2)
            ),
            (40, 3, 30),
        ),
    ],
)
@pytest.mark.parametrize("algorithm", ["auto", "fft", "phasor"])
def test_a_whole_network(build, shape, algorithm):
    expect_trains_alike(build(), torch.randn(shape) + 1, algorithm=algorithm)
    assert only_counters_are_left()
    assert algorithm == "auto" or f"backward  {algorithm} " in report()


@pytest.mark.parametrize(("dtype", "bound"), [(torch.float32, 2e-5), (torch.float64, 1e-10)])
@pytest.mark.parametrize("seed", range(12))
def test_random_network(seed, dtype, bound):
    model, x = RandomNetwork(seed).to(dtype), torch.randn(3, 3, 17, 20).to(dtype)
    expect_trains_alike(model, x, bound=bound)
    assert only_counters_are_left()


def test_an_almost_constant_channel_is_no_noisier_than_in_eager_pytorch():
    """Either side's error varies tenfold from input to input, so this takes many."""
    model = nn.Sequential(nn.Conv2d(3, 3, 1, groups=3), nn.GELU(), nn.BatchNorm2d(3), nn.SiLU())
    nn.init.constant_(model[0].weight, 0.007)
    twin, squares = copy.deepcopy(model).double(), torch.zeros(2)
    sides = compiled(model), model
    for x in torch.randn(20, 3, 3, 17, 20):
        exact = torch.autograd.grad(weighted_sum(twin(x.double())), twin[0].bias)[0]
        for i, side in enumerate(sides):
            found = torch.autograd.grad(weighted_sum(side(x)), model[0].bias)[0]
            squares[i] += (found - exact).square().sum()
    ours, eager = squares.sqrt()
    assert ours <= 3 * eager


def twice_then_backward(model, x):
    (weighted_sum(model(x)) + weighted_sum(model(2 * x[:, :, 1:]))).backward()


def accumulate(model, x):
    for part in x.chunk(2):
        one_step(model, part)


def backward_twice(model, x):
    loss = weighted_sum(model(x))
    loss.backward(retain_graph=True)
    loss.backward()


def switch_modes(model, x):
    for mode in (model.train, model.eval, model.train):
        one_step(mode(), x)


def checkpointed(model, x):
    # How far a recomputation gets decides which running statistics it updates again.
    with set_checkpoint_early_stop(False):
        weighted_sum(checkpoint(model, x, use_reentrant=False)).backward()


def optimize(model, x):
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.5, fused=True)
    for _ in range(3):
        optimizer.zero_grad()
        one_step(model, x)
        optimizer.step()


@pytest.mark.parametrize(
    "step", [twice_then_backward, accumulate, backward_twice, switch_modes, checkpointed, optimize]
)
def test_a_users_own_loop(step):
    expect_trains_alike(small().train(), torch.randn(4, 3, 12, 12), step)
    assert only_counters_are_left()


def test_frozen_parameters_get_no_gradient():
    model = small().train()
    model[0].requires_grad_(False)
    model[3].weight.requires_grad_(False)
    expect_trains_alike(model, torch.randn(4, 3, 12, 12))


def test_dropout_draws_eager_pytorchs_numbers():
    model = nn.Sequential(
        small(), nn.Dropout(0.3), nn.Conv2d(8, 8, 1), nn.Dropout2d(0.5), nn.Conv2d(8, 2, 1)
    )
    expect_trains_alike(model.train(), torch.randn(4, 3, 12, 12), exact=torch.float32)
    assert stats() == {"accelerated": 8, "fallback": 0}


def test_a_change_to_what_backward_reads_is_caught():
    model = small().train()
    loss = compiled(model)(torch.randn(4, 3, 12, 12)).sum()
    with torch.no_grad():
        model[3].weight.mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("name", FAMILIES)
def test_torchvision_family_in_float64(monkeypatch, name):
    # Even in float64, PyTorch's own gradient of this function has float32's 1/6, which is 3e-8 off.
    def exact(_, x):
        return F.hardsigmoid(x) if torch.compiler.is_compiling() else F.relu6(x + 3) / 6

    monkeypatch.setattr(nn.Hardsigmoid, "forward", exact)
    pixels = {"alexnet": 63, "inception_v3": 107}.get(name, 40)
    model, x = models.build(name, 5).double(), torch.randn(3, 3, pixels, pixels).double()
    expect_trains_alike(model, x, bound=1e-8)
    assert stats()["fallback"] == 0
    assert " backward " in report()


@pytest.mark.parametrize("name", ["every kind", *FUNCTIONS])
def test_finite_differences(name):
    model = Between(FUNCTIONS[name]) if name in FUNCTIONS else every_kind_of_operation()
    fast, x = compiled(model.double()), torch.randn(2, 3, 6, 12).double().requires_grad_()
    leaves = [x, *model.parameters()]

    # One output at a time, so that a wrong gradient cannot hide behind a large one.
    def sums():
        outputs = fast(x)
        return torch.stack(
            list(map(weighted_sum, outputs if isinstance(outputs, tuple) else [outputs]))
        )

    directions = [torch.randn_like(leaf) for leaf in leaves]

    def moved(distance):
        for leaf, direction in zip(leaves, directions, strict=True):
            leaf.data += distance * direction
        return sums().detach()

    slopes = (moved(1e-7) - moved(-2e-7)) / 2e-7
    moved(1e-7)
    for total, slope in zip(sums(), slopes, strict=True):
        gradients = torch.autograd.grad(total, leaves, retain_graph=True)
        found = sum(
            (g * direction).sum() for g, direction in zip(gradients, directions, strict=True)
        )
        assert found.item() == pytest.approx(slope.item(), rel=1e-6, abs=1e-5)
    assert all("clamp" in row for row in left_to_pytorch())


def test_two_ranks_end_with_equal_weights(tmp_path):
    script = ROOT / "tests/python/two_ranks.py"
    run_python(
        "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2", script, tmp_path
    )
    (first, eager), (second, _) = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    assert torch.equal(first, second)
    assert error(first, eager) < 1e-5


class Excited(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.gate = nn.Conv2d(channels, channels, 1)

    def forward(self, x):
        return x * self.gate(x.mean((2, 3), True)).sigmoid()


def unit(inputs, outputs, taps, activation, **options):
    conv = nn.Conv2d(inputs, outputs, taps, padding=taps // 2, **options)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), activation())


# Images this large go through a convolution and its neighbours a few samples at a time.
LARGE_IMAGES = {
    "mobile": lambda: nn.Sequential(
        unit(3, 24, 3, nn.Hardswish, stride=2),
        unit(24, 72, 1, nn.SiLU),
        unit(72, 72, 3, nn.SiLU, groups=72),
        Excited(72),
        unit(72, 6, 1, nn.Identity),  # as many filters as samples
    ),
    "pooled": lambda: nn.Sequential(
        unit(3, 70, 3, nn.Tanh),
        nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(70, 20, 1),
        nn.AvgPool2d(2),
        nn.Flatten(),
        nn.Linear(20 * 32 * 32, 50),
    ),
    "dense": lambda: nn.Sequential(nn.Conv2d(3, 8, 1), _DenseBlock(3, 8, 2, 4, 0)),
    "u-net": lambda: nn.Sequential(nn.Conv2d(3, 1, 1), zoo.UNet(2, (16, 8))),
    **{f"random {seed}": partial(RandomNetwork, seed) for seed in range(12, 18)},
}


@pytest.mark.parametrize("name", LARGE_IMAGES)
def test_samples_that_take_turns(name):
    x = torch.randn(6, 3, 128, 128).double() + torch.arange(6).view(6, 1, 1, 1)
    expect_trains_alike(LARGE_IMAGES[name]().double(), x, bound=1e-10)
    assert only_counters_are_left()


# With 16 turns or more, each thread takes turns of its own.
@pytest.mark.parametrize(
    ("name", "samples", "threads"),
    [("mobile", 16, 2), ("mobile", 19, 3), ("dense", 16, 2), ("random 12", 16, 16)],
)
def test_threads_that_take_turns_side_by_side(name, samples, threads):
    torch.set_num_threads(threads)
    x = torch.randn(samples, 3, 128, 128).double() + torch.arange(samples).view(-1, 1, 1, 1)
    expect_trains_alike(LARGE_IMAGES[name]().double(), x, bound=1e-10)


def test_turns_side_by_side_give_the_same_bits_each_time():
    torch.set_num_threads(2)
    model, x = LARGE_IMAGES["mobile"](), torch.randn(16, 3, 128, 128)
    fast = compiled(model)
    first, *others = (
        torch.autograd.grad(weighted_sum(fast(x)), list(model.parameters())) for _ in range(4)
    )
    assert all(all(map(torch.equal, first, other)) for other in others)


@pytest.mark.parametrize("activation", [nn.ReLU, nn.SiLU, nn.Hardswish])
def test_batch_normalization_in_float32(activation):
    model = nn.Sequential(
        unit(3, 40, 1, activation), unit(40, 24, 1, activation), Excited(24), nn.Conv2d(24, 2, 1)
    )
    expect_trains_alike(model, torch.randn(3, 3, 9, 7))


def test_a_concatenation_with_repeated_constant_and_empty_parts_is_normalised():
    def joined(x):
        return torch.cat([x, x[:, :0], F.pad(x[:, :2], (0, 0, 0, 0, 1, 0)), x], 1)

    model = nn.Sequential(Between(joined), nn.BatchNorm2d(19), nn.Tanh()).double()
    expect_trains_alike(model, torch.randn(3, 3, 7, 9).double(), bound=1e-10)


def test_gradients_of_changing_sizes_do_not_pile_up():
    memory = ReusedMemory()
    for extra in range(5):
        memory.allocate(FLOAT32, (ReusedMemory.LEAST_BYTES + extra,))
    assert sum(map(len, memory._idle.values())) == 1


def test_a_gradient_that_is_kept_is_not_overwritten():
    model = nn.Sequential(nn.Conv2d(3, 8, 1), nn.Flatten(), nn.Linear(2048, 1024))
    fast, weight = compiled(model), model[2].weight

    def gradient():
        model.zero_grad()
        one_step(fast, torch.randn(2, 3, 16, 16))
        return weight.grad

    part = gradient()[1:]
    before, dropped = part.clone(), gradient().data_ptr()
    model.zero_grad()
    decoy = torch.empty_like(weight)  # takes that memory, had it gone back to the C library
    assert gradient().data_ptr() == dropped != decoy.data_ptr()
    assert torch.equal(part, before)
