"""Under `torch.compile`, all that a program tells autograd keeps its meaning."""

import gc
import weakref

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

from modules import Pair, RandomNetwork, compiled
from specconv.torch import reset_stats, stats
from support import error
from training import expect_as_eager, expect_trains_alike, images, one_step, trained, weighted_sum
from twists import TWISTS

pytestmark = pytest.mark.usefixtures("forget_compiled_code")


def some_outputs(call, x):
    outputs = call(x)
    weighted_sum(tuple(y for y in (outputs[0], outputs[-2]) if y.requires_grad)).backward()


def penalised(call, x):
    score = weighted_sum(call(x))
    (slope,) = torch.autograd.grad(score, x, create_graph=True)
    (score + slope.square().mean()).backward()


@pytest.mark.parametrize("step", [one_step, penalised])
@pytest.mark.parametrize("name", TWISTS)
def test_twist(name, step):
    model = Pair(lambda m, x: m.second(TWISTS[name](m.first, x)).tanh())
    expect_as_eager(model, lambda call, _: step(call, images().requires_grad_()))


@pytest.mark.parametrize("seed", range(24))
def test_random_network_with_twists(seed):
    model, x = RandomNetwork(seed, list(TWISTS.values())).double(), images(3)[:, :3]
    step = (one_step, some_outputs, penalised)[seed % 3]
    expect_trains_alike(model, x, step, bound=1e-9, dynamic=seed % 8 == 0)


@pytest.mark.parametrize("seed", range(4))
def test_every_output_of_a_random_network_has_its_whole_gradient(seed):
    def measure(call, _):
        outputs = call(images()[:, :3].requires_grad_())
        return torch.autograd.grad(weighted_sum(outputs), outputs)

    expect_as_eager(RandomNetwork(seed).double(), measure)


def test_a_function_lets_go_of_what_it_saved():
    class Exponential(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(y := x.exp())
            return y

        @staticmethod
        def backward(ctx, gradient):
            return gradient * ctx.saved_tensors[0]

    fast = compiled(Pair(lambda m, x: Exponential.apply(m.first(x))))
    trained(fast, None)
    gc.disable()
    try:
        result = weakref.ref(trained(fast, None))
        assert result() is None
    finally:
        gc.enable()


def test_a_teacher_in_inference_mode_is_not_trained():
    def body(m, x):
        with torch.inference_mode():
            target = m.second(x)
        return m.first(x) - target - target.detach()

    expect_as_eager(Pair(body), trained)


def test_a_checkpoint_around_layers_draws_the_same_numbers_again():
    def body(m, x):
        return m.second(checkpoint(lambda t: F.dropout(m.first(t), 0.5), x, use_reentrant=False))

    expect_as_eager(Pair(body), trained)


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_a_checkpoint_updates_running_statistics_as_in_eager_pytorch(is_reentrant):
    def body(m, x):
        block = lambda t: m.norm(m.second(t)).relu()  # noqa: E731
        return checkpoint(block, m.first(x), use_reentrant=is_reentrant)

    expect_as_eager(Pair(body, norm=nn.BatchNorm2d(4)), trained)


def test_a_failed_backward_pass_leaves_the_hook_off():
    fast = compiled(Pair(lambda m, x: checkpoint(m.first, x, use_reentrant=False)))
    y = fast(x := images())
    x.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.sum().backward()
    reset_stats()
    F.conv2d(x, x)
    assert stats() == {"accelerated": 0, "fallback": 0}


@pytest.mark.parametrize("makes_graph", [False, True])
@pytest.mark.parametrize("was_frozen", [False, True])
def test_a_layer_may_be_frozen_or_thawed_between_the_passes(was_frozen, makes_graph):
    def measure(call, model):
        model.first.requires_grad_(not was_frozen)
        y = call(x := images().requires_grad_())
        model.first.requires_grad_(was_frozen)
        wanted = [x, model.second.weight]
        return torch.autograd.grad(y.square().sum(), wanted, create_graph=makes_graph)

    expect_as_eager(Pair(lambda m, x: m.second(m.first(x).tanh())), measure)


@pytest.mark.parametrize("outputs", [4, 30_000])  # the larger is copied to memory that is reused
def test_a_weight_that_is_scaled_may_be_stepped_before_the_backward_pass(outputs):
    def measure(call, model):
        y = call(images(1)[..., :3, :3].requires_grad_())
        with torch.no_grad():
            model.wide.weight.mul_(2)
        y.square().sum().backward()

    body = lambda m, x: F.conv2d(m.first(x), m.wide.weight * 0.1)  # noqa: E731
    expect_as_eager(Pair(body, wide=nn.Conv2d(4, outputs, 3)), measure)


def test_grad_cam_gets_the_whole_gradient_of_a_hooked_activation():
    def body(m, x):
        skip = m.first(x)
        tokens = m.second(skip).flatten(2).transpose(1, 2)[:, None]
        mixed = F.scaled_dot_product_attention(tokens, tokens, tokens)
        return m.second(skip + mixed[:, 0].transpose(1, 2).reshape(skip.shape))

    def measure(call, model):
        seen = []
        model.first.register_forward_hook(lambda module, given, result: seen.append(result))
        return torch.autograd.grad(call(images())[:, 0].sum(), seen[0])

    expect_as_eager(Pair(body), measure)


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.transpose(2, 3)])
def test_returned_features_retain_their_whole_gradient(view):
    def body(m, x):
        features = view(m.first(x))
        return m.second(features.relu()), features

    def measure(call, _):
        logits, features = call(images())
        features.retain_grad()
        (logits.sum() + 0.01 * features.square().sum()).backward()
        return features.grad

    expect_as_eager(Pair(body), measure)


def test_an_unused_output_sends_nothing_back():
    def body(m, x):
        logits = 4000 * m.first(x)
        return logits, logits.softmax(1).log(), m.second(logits)

    expect_as_eager(Pair(body), lambda call, _: call(images())[0].square().sum().backward())


def test_separate_outputs_go_backward_one_after_the_other():
    def measure(call, _):
        for y in call(images()):
            y.sum().backward()

    expect_as_eager(Pair(lambda m, x: (m.first(x), m.second(x))), measure)


def test_an_empty_batch_gives_zeros():
    model = Pair(lambda m, x: m.first(x).mean((2, 3)))
    compiled(model)(images(0)).sum().backward()
    assert torch.equal(model.first.weight.grad, torch.zeros_like(model.first.weight))


def critic():
    return Pair(
        lambda m, x: m.second(F.interpolate(m.norm(m.first(x)), scale_factor=2).tanh()),
        norm=nn.BatchNorm2d(4),
    )


def test_a_gradient_penalty_trains():
    expect_as_eager(critic(), lambda call, _: penalised(call, images().requires_grad_()))


def test_a_hessian_product():
    def measure(call, _):
        return torch.autograd.functional.hvp(lambda x: call(x).square().sum(), images(), images())

    expect_as_eager(critic(), measure)


def test_double_backward_where_one_input_of_a_part_comes_from_another():
    model = Pair(lambda m, x: m.second((y := m.first(x)) * y.sin()))
    expect_as_eager(model, lambda call, _: penalised(call, images().requires_grad_()))


def test_batched_gradients():
    def measure(call, _):
        return torch.autograd.functional.jacobian(call, images(1)[..., :2, :3], vectorize=True)

    expect_as_eager(Pair(lambda m, x: m.second(m.first(x).tanh())), measure)


def tangent_of(function, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x.cos()))).tangent


@pytest.mark.parametrize(
    "transform",
    [
        lambda f, x: torch.func.grad(lambda t: f(t).tanh().sum())(x),
        lambda f, x: torch.vmap(f)(x[:, None])[:, 0],
        tangent_of,
    ],
)
def test_a_transform_inside(transform):
    expect_as_eager(Pair(lambda m, x: m.first(transform(m.second, m.first(x)))), trained)


def test_a_step_that_is_compiled_with_its_backward_pass():
    expect_as_eager(
        Pair(lambda m, x: m.second(m.first(x).sin()).sum().backward()),
        lambda call, _: call(images()),
    )


def test_a_loader_may_refill_an_array_that_eager_pytorch_does_not_save():
    def measure(call, _):
        staging = images().numpy()
        y = call(torch.from_numpy(staging))
        staging[:] = 0
        y.square().sum().backward()

    expect_as_eager(Pair(lambda m, x: m.first((x - 0.5) / 0.2)), measure)


def test_returned_features_may_change_before_the_backward_pass():
    def measure(call, _):
        y, features = call(images())
        features.detach_().zero_()
        y.square().sum().backward()

    expect_as_eager(Pair(lambda m, x: (m.second((y := m.first(x)) * 2), y)), measure)


def test_a_state_may_be_updated_once_it_is_cloned():
    def body(m, x):
        y = m.first(x) - m.first(m.previous.clone())
        m.previous.copy_(x)
        return y

    model = Pair(body)
    model.register_buffer("previous", images().cos())
    expect_as_eager(model, trained)


@pytest.mark.parametrize("has_grad", [False, True])
def test_a_write_waits_for_the_readers_of_an_input_that_it_overlaps(has_grad):
    layer, fresh = nn.Conv1d(3, 4, 3), torch.randn(2, 3, 4)

    def step(window, tail):
        y = layer(F.pad(window, (2, 0)))
        tail.copy_(fresh)
        return y

    fast, signal = compiled(step), np.random.default_rng(0).random((2, 3, 16), np.float32)

    def result(call, overlaps):
        window, other = signal.copy(), signal.copy()
        tail = (window if overlaps else other)[..., -4:]
        with torch.set_grad_enabled(has_grad):
            return call(torch.from_numpy(window), torch.from_numpy(tail))

    for overlaps in (False, True):
        assert error(result(fast, overlaps), result(step, overlaps)) < 1e-5


def test_running_statistics_that_are_shared_or_read_are_updated_in_order():
    def body(m, x):
        early, late = m.norm(m.first(x)), m.norm(m.second(x))
        centred = m.first(late.sin() - m.norm.running_mean.view(4, 1, 1))
        m.norm(x)
        return centred + early

    expect_as_eager(Pair(body, norm=nn.BatchNorm2d(4)), trained)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16])
def test_a_change_in_place_keeps_the_type(dtype):
    def body(m, x):
        y = x.float() / 255
        y -= m.mean
        return m.first(y)

    model = Pair(body).float()
    model.mean = torch.tensor([0.4, 0.5, 0.6, 0.7], dtype=dtype).view(4, 1, 1)
    expect_as_eager(model, trained, bound=1e-5)
