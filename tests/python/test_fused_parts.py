"""What specconv cannot fuse costs that operation alone, and `report` accounts for it."""

import inspect
import itertools
import math
import re
import time

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.parametrizations import spectral_norm, weight_norm

from bench.common import features
from modules import Pair, compiled, left_to_pytorch, only_counters_are_left
from specconv import _core
from specconv.torch import _routes, report, reset_stats, stats
from support import error
from training import expect_as_eager, images, trained
from twists import TWISTS


@pytest.fixture(autouse=True)
def parts(monkeypatch, forget_compiled_code):
    """Lists the fused parts that train. A convolution that is left to the hook fails the test."""
    monkeypatch.setattr(_routes, "_follow", lambda *_: pytest.fail("a convolution is not fused"))
    started, start = [], _core.Pending
    monkeypatch.setattr(_core, "Pending", lambda *given: started.append(0) or start(*given))
    return started


def expect_fused(convolutions):
    """Each has a forward and a backward pass."""
    assert stats() == {"accelerated": 2 * convolutions, "fallback": 0}, report()


@pytest.mark.parametrize("name", TWISTS)
def test_the_convolutions_around_a_twist_are_fused(name):
    trained(compiled(Pair(lambda m, x: m.second(TWISTS[name](torch.tanh, m.first(x))))), None)
    expect_fused(2)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_teacher_is_fused(mode):
    def body(m, x):
        with mode():
            target = m.second(x).relu()
        return m.first(x) - target

    trained(compiled(Pair(body)), None)
    assert stats() == {"accelerated": 3, "fallback": 0}
    assert left_to_pytorch() == []


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "between",
    [
        lambda x: x[..., : x.shape[2], : x.shape[3]],
        lambda x: F.dropout(x, 0.3),
        lambda x: F.dropout(x, 0.3, inplace=True),
        lambda x: F.dropout2d(x, 0.3),
        lambda x: x * x.new_empty(x.shape[0], 1, 1, 1).bernoulli_(0.7).div_(0.7),
        lambda x: x + torch.randn_like(x) * torch.linspace(0, 1, x.size(3), dtype=x.dtype),
    ],
)
def test_what_needs_only_a_shape_does_not_cut_the_network(parts, between, dynamic):
    model = Pair(lambda m, x: m.second(between(m.first(x)).relu()))
    expect_as_eager(model, trained, dynamic=dynamic)
    expect_fused(2)
    assert len(parts) == 1


@pytest.mark.parametrize("normalise", [spectral_norm, nn.utils.spectral_norm, weight_norm])
def test_computed_weights_do_not_cut_the_network(parts, normalise):
    def build():
        torch.manual_seed(0)
        first, second = (normalise(nn.Conv2d(4, 4, 3).double()) for _ in range(2))
        return nn.Sequential(first, nn.LeakyReLU(0.2), second)

    model, twin = build(), build()
    assert error(trained(compiled(model), None), trained(twin, None)) < 1e-12
    for own, other in zip(model.parameters(), twin.parameters(), strict=True):
        assert error(own.grad, other.grad) < 1e-10
    expect_fused(2)
    assert len(parts) == 1


def normalised():
    body = lambda m, x: m.second(m.bend(m.norm(m.first(x))))  # noqa: E731
    return Pair(body, norm=nn.BatchNorm2d(4), bend=nn.LeakyReLU(0.2))


@pytest.mark.parametrize("fullgraph", [False, True])
def test_batch_normalization_with_dynamic_shapes(parts, fullgraph):
    model, twin = normalised(), normalised()
    fast = torch.compile(model, backend="specconv", dynamic=True, fullgraph=fullgraph)
    for count in (3, 5):
        with torch.compiler.set_stance("default" if count == 3 else "fail_on_recompile"):
            for call in (fast, twin):
                call(images(count)).square().sum().backward()
    assert error(model.first.weight.grad, twin.first.weight.grad) < 1e-10
    assert error(model.norm.running_var, twin.norm.running_var) < 1e-10
    expect_fused(4)
    assert len(parts) == 2
    assert only_counters_are_left()


@pytest.mark.parametrize("dynamic", [None, True])
def test_floats_that_change_at_every_step(dynamic):
    def body(m, x):
        y = m.norm(m.first(x))
        return m.second(m.drop(y) * m.blend + math.cos(m.blend) * m.drop_planes(y))

    def measure(call, model):
        results = []
        for step in range(12):  # Dynamo gives up at the ninth compilation
            rate = step / 11
            model.blend, model.norm.momentum = 1 - rate / 3, rate / 2
            model.drop.p, model.drop_planes.p = rate, rate / 4
            results.append(trained(call, model))
        return results

    model = Pair(body, norm=nn.BatchNorm2d(4), drop=nn.Dropout(), drop_planes=nn.Dropout2d())
    expect_as_eager(model, measure, dynamic=dynamic)
    expect_fused(2 * 12)


class Tagged(torch.Tensor):
    pass


def joined():
    return Pair(lambda m, x: m.second(torch.cat((y := m.first(x), y.relu()), 2)))


def test_a_subclass_keeps_its_class(parts):
    model, x = joined(), images().as_subclass(Tagged)
    y = compiled(model)(x)
    y.sum().backward()
    assert type(y) is Tagged
    assert error(y, model(x)) < 1e-12
    expect_fused(2)
    assert len(parts) == 1


@pytest.mark.parametrize("is_batch", [False, True])
def test_a_metatensor_keeps_its_metadata(parts, is_batch):
    data = features.monai().data
    model = joined()
    fast = compiled(model)
    for step in range(3):
        notes = {"meta": {"file": f"scan {step}"}, "affine": (step + 1) * torch.eye(4)}
        x = data.MetaTensor(images(), **notes)
        if is_batch:
            x = data.list_data_collate([data.MetaTensor(each, **notes) for each in images()])
        # PyTorch 2.9 guards on each value of a dict that is copied, as a single image's is.
        is_known = step > 0 and (is_batch or torch.__version__ >= "2.10")
        with torch.compiler.set_stance("fail_on_recompile" if is_known else "default"):
            y, want = fast(x), model(x)
        y.sum().backward()
        assert (type(y), y.is_batch, y.meta["file"]) == (type(want), is_batch, want.meta["file"])
        assert torch.equal(y.affine, want.affine)
        assert error(y.as_tensor(), want.as_tensor()) < 1e-12
    expect_fused(6)
    assert len(parts) == 3


def test_the_report_has_pytorchs_backward_passes_and_totals_them_by_reason(monkeypatch):
    def body(m, x):
        y = m.first(x).sin()
        return m.second(y).sin().cos()

    fast = compiled(Pair(body))
    trained(fast, None)
    reset_stats()
    ticks = itertools.count()
    monkeypatch.setattr(time, "perf_counter", lambda: next(ticks))
    trained(fast, None)
    assert [" backward " in row for row in left_to_pytorch()].count(True) == 3
    line = inspect.getsourcelines(body)[1]
    totals = report().split("not fused, and where\n")[1].splitlines()
    found = [re.match(r" *([\d.]+) +\S+ +(.*)", row).groups() for row in totals]
    assert [(float(ms), what) for ms, what in found] == [
        (4000, "specconv lacks sin"),
        (2000, f"{__file__}:{line + 1}"),
        (2000, f"{__file__}:{line + 2}"),
        (2000, "specconv lacks cos"),
        (2000, f"{__file__}:{line + 2}"),
    ]


def test_a_product_of_another_type_costs_only_itself():
    model = Pair(lambda m, x: m.first((x @ x).float())).float()
    trained(compiled(model), None)
    expect_fused(1)


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_other_back_ends_still_follow_a_changing_rate(backend):
    compiled(torch.relu)(torch.ones(1))  # which mends Dynamo for the whole process
    drop = nn.Dropout()
    fast = torch.compile(lambda x: drop(x * 2), backend=backend)
    for drop.p in (0.5, 0.0, 0.75, 0.875, 0.5):
        assert fast(torch.ones(200)).max() == 2 / (1 - drop.p)
