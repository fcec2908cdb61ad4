"""`torch.compile(backend="specconv")` gives what eager PyTorch gives."""

import copy
import gc

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from bench.common import models, zoo
from modules import Between, compiled, every_kind_of_operation, left_to_pytorch, small
from specconv.torch import report, reset_stats, stats
from support import error, long_strides

each_mode = pytest.mark.parametrize("freezing", [False, True])


pytestmark = pytest.mark.usefixtures("forget_compiled_code")


@torch.no_grad()
def expect_as_eager(fast, model, *inputs):
    results, expected = (f(*map(torch.clone, inputs)) for f in (fast, model))
    for got, want in zip(
        *(r if isinstance(r, tuple) else [r] for r in (results, expected)), strict=True
    ):
        assert error(got, want) < 2e-5
        assert (got.dtype, long_strides(got)) == (want.dtype, long_strides(want))


@each_mode
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_every_kind_of_operation_is_ours(freezing, layout):
    model = models.in_layout(every_kind_of_operation(), layout)
    x = models.images_in_layout(torch.randn(2, 3, 6, 12), layout)
    expect_as_eager(compiled(model, freezing=freezing), model, x)
    assert left_to_pytorch() == []


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (lambda: models.build("mobilenet_v3_small"), (1, 3, 64, 64)),
        (lambda: zoo.UNet(3, (4, 8)), (1, 1, 8, 8, 8)),
        (
            lambda: Between(nn.Sequential(nn.MaxPool1d(2), nn.ConvTranspose1d(8, 2, 4, 2)), 1),
            (2, 3, 30),
        ),
    ],
)
def test_a_whole_network_is_ours(build, shape):
    model, x = build(), torch.randn(shape)
    models.calibrate(model, torch.cat([x, -x]))
    expect_as_eager(compiled(model.eval(), freezing=True), model, x)
    assert left_to_pytorch() == []
    assert stats()["accelerated"] > 1


@each_mode
def test_what_we_lack_stays_with_pytorch_and_is_named(freezing):
    model = nn.Sequential(
        small(), Between(torch.sin).requires_grad_(False), nn.Conv2d(8, 2, 1)
    ).eval()
    model[1].conv = nn.Conv2d(8, 8, 1)
    expect_as_eager(compiled(model, freezing=freezing), model, torch.randn(2, 3, 9, 9))
    (row,) = left_to_pytorch()
    assert "specconv lacks sin" in row
    assert stats() == {"accelerated": 4, "fallback": 0}
    assert "BatchNormalization+Relu" in report()
    reset_stats()
    assert report() == "specconv has seen no convolution"


@each_mode
def test_float64(freezing):
    model, x = small().double(), torch.randn(2, 3, 9, 9).double()
    with torch.no_grad():
        assert error(compiled(model, freezing=freezing)(x), model(x)) < 1e-13
    assert left_to_pytorch() == []


def test_other_types_stay_with_pytorch():
    model = Between(lambda x: x.half().exp().float())
    expect_as_eager(compiled(model), model, torch.randn(2, 3, 9, 9))
    assert any("float16 is not supported" in row for row in left_to_pytorch())


@each_mode
def test_graph_breaks_hooks_and_in_place_operations(freezing):
    class Awkward(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = small(), nn.Conv2d(8, 4, 1)
            self.register_buffer("calls", torch.zeros(1))

        def forward(self, x):
            x.mul_(2)
            self.calls += 1
            y = self.first(x) + self.calls
            y[:, :2] = 0
            if y.sum().item() > 0:
                y = -y
            z = self.second(y)
            return z, z[:, 1], x

    model, seen = Awkward().eval(), []
    twin = copy.deepcopy(model)
    for each in (model, twin):
        each.second.register_forward_hook(lambda module, inputs, y: seen.append(y.mean()) or y + 1)
    fast = compiled(twin, freezing=freezing)
    for _ in range(3):
        expect_as_eager(fast, model, torch.randn(2, 3, 9, 9))
    assert twin.calls == 3
    assert error(torch.stack(seen[::2]), torch.stack(seen[1::2])) < 1e-5
    assert stats() == {"accelerated": 9, "fallback": 0}


@each_mode
def test_dynamic_shapes_compile_once(freezing):
    def head(x):
        x = F.interpolate(F.max_pool2d(x, 2), size=(x.shape[2] + 1, x.shape[3] // 2))
        return x.view(x.size(0), 4, -1).mean(2) / x.shape[3]

    model = nn.Sequential(small(), Between(head))
    model[1].conv = nn.Conv2d(8, 8, 1)
    fast = compiled(model.eval(), dynamic=True, freezing=freezing)
    expect_as_eager(fast, model, torch.randn(2, 3, 21, 24))
    with torch.compiler.set_stance("fail_on_recompile"):
        for shape in ((4, 3, 17, 30), (5, 3, 40, 19)):
            expect_as_eager(fast, model, torch.randn(shape))
    assert left_to_pytorch() == []


def test_without_freezing_weights_may_change_at_any_time():
    model, x = small(), torch.randn(2, 3, 9, 9)
    fast = compiled(model)
    expect_as_eager(fast, model, x)
    model[0].weight.data.neg_()
    model[1].running_mean.data.add_(1)
    expect_as_eager(fast, model, x)


def test_frozen_models_of_one_class_keep_their_own_weights():
    x = torch.randn(2, 3, 9, 9)
    pairs = [(compiled(model, freezing=True), model) for model in (small(), small())]
    for fast, model in 2 * pairs:
        expect_as_eager(fast, model, x)
    del fast, model
    pairs.pop()
    gc.collect()
    model = small()
    expect_as_eager(compiled(model, freezing=True), model, x)


def test_an_unknown_option_is_named():
    with pytest.raises(Exception, match="no option 'freeze'"):
        compiled(small(), freeze=True)(torch.randn(1, 3, 9, 9))


def test_freezing_leaves_other_tensors_of_a_module_free():
    class Shifted(nn.Conv2d):
        def forward(self, x):
            return super().forward(x) + self.shift

    model, x = Shifted(3, 8, 3), torch.randn(2, 3, 9, 9)
    model.shift = torch.zeros(8, 1, 1)
    fast = compiled(model, freezing=True)
    for _ in range(2):
        expect_as_eager(fast, model, x)
        model.shift += 1


def test_a_cast_that_only_rounds_is_kept():
    weight, x = torch.ones(1, 1, 1, 1), torch.full((1, 1, 4, 4), 1 + 2**-12)

    def both(x):
        return F.conv2d(x.half(), weight.half()), F.conv2d(x, weight).half().float()

    assert torch.equal(compiled(both)(x)[1], torch.ones_like(x))


def test_strides_may_reach_outside_an_input():
    def layer(x):
        return F.conv1d(x.as_strided(x.shape, x.stride(), 0), torch.ones(1, 1, 1))

    x = torch.arange(8.0).view(2, 1, 4)[1:]
    assert torch.equal(compiled(layer)(x), layer(x))
