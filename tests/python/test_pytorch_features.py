"""The rest of PyTorch works as it did."""

import itertools
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader

from specconv.torch import accelerate, stats
from support import (
    CONV,
    accelerated,
    each_algorithm,
    each_forced,
    error,
    expect_matches_pytorch,
    with_gradients,
)


def channels_last(tensor):
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


def small_model():
    return nn.Sequential(nn.Conv2d(4, 8, 5), nn.Tanh(), nn.ConvTranspose2d(8, 4, 3, 2, 1, 1))


@each_algorithm
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("kind", ["conv", "conv_transpose"])
def test_results_have_pytorchs_layout(algorithm, rank, dtype, kind):
    x, w, bias = (
        torch.randn(shape, dtype=dtype) for shape in ((2, 6, *[9] * rank), (6, 6, *[3] * rank), 6)
    )
    function = partial(getattr(F, f"{kind}{rank}d"), stride=2, padding=1)
    for tensors in itertools.product((x, channels_last(x)), (w, channels_last(w))):
        expect_matches_pytorch(algorithm, function, *tensors, bias)


def test_the_layout_follows_pytorchs_choice_of_back_end():
    x, w = channels_last(torch.randn(16, 4, 9, 9)), torch.randn(4, 4, 3, 3)
    for enabled in (True, False):  # NNPACK's results are always channels first
        with (
            torch.backends.mkldnn.flags(False, allow_tf32=None),
            torch.backends.nnpack.flags(enabled),
        ):
            with accelerated("fft"):
                y = F.conv2d(x, w)
            assert y.stride() == F.conv2d(x, w).stride()


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(("kernel", "groups"), [(3, 1), (3, 8), (1, 1)])
def test_a_weight_gradient_has_its_parameters_strides(layout, kernel, groups):
    layer, x = (
        nn.Conv2d(8, 8, kernel, groups=groups).to(memory_format=layout),
        torch.randn(2, 8, 9, 9),
    )
    for images in (x, channels_last(x)):
        layer.zero_grad()
        with accelerated("direct"):
            layer(images).sum().backward()
        assert layer.weight.grad.stride() == layer.weight.stride()


@each_forced
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("mode", ["zeros", "reflect", "replicate", "circular"])
def test_padding_modes(algorithm, rank, mode):
    layer = getattr(nn, f"Conv{rank}d")(3, 4, 3, padding=2, padding_mode=mode).double()
    expect_matches_pytorch(algorithm, layer, torch.randn(2, 3, *[7] * rank).double())


VIEWS = {
    "unbatched": lambda x, w, b: (x[0], w, b),
    "sliced": lambda x, w, b: (x[:, :, 1::2, 2:], w[::2, :, 1:], b[::2]),
    "transposed": lambda x, w, b: (x.mT, w.transpose(0, 1), b),
    "expanded": lambda x, w, b: (x[:1].expand_as(x), w[:, :1].expand_as(w), b[:1].expand_as(b)),
    "overlapping": lambda x, w, b: (x[..., 0].unfold(2, 6, 1), w, b),
    "negated": lambda x, w, b: (torch.complex(x, x).conj().imag, w, b),
}


@each_forced
@pytest.mark.parametrize("view", VIEWS)
def test_views(algorithm, view):
    tensors = torch.randn(2, 4, 14, 11), torch.randn(4, 4, 3, 3), torch.randn(4)
    expect_matches_pytorch(algorithm, lambda *given: F.conv2d(*VIEWS[view](*given)), *tensors)


@each_forced
def test_an_expanded_output_gradient(algorithm):
    x, w = torch.randn(2, 4, 14, 11).double(), torch.randn(4, 4, 3, 3).double()
    expect_matches_pytorch(algorithm, lambda x, w: F.conv2d(x, w).sum(), x, w)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_an_empty_batch(rank):
    x, w = torch.randn(0, 3, *[8] * rank), torch.randn(4, 3, *[3] * rank)
    with accelerate("fft"):
        y, dx, dw = with_gradients(CONV[w.ndim], x, w)
    assert (y.shape, dx.shape) == ((0, 4, *[6] * rank), x.shape)
    assert torch.equal(dw, torch.zeros_like(w))


@pytest.mark.parametrize("padding", [0, 2])
def test_output_padding_of_a_whole_stride(padding):
    function = partial(F.conv_transpose1d, padding=padding, output_padding=2, dilation=3)
    tensors = torch.randn(2, 3, 9), torch.randn(3, 4, 3), torch.randn(4)
    expect_matches_pytorch("direct", function, *tensors, required=padding > 0)


def loss(w, x):
    return F.conv2d(x, w, padding=1).tanh().square().sum()


TRANSFORMS = {
    "per-sample gradients": lambda w, x: torch.vmap(torch.func.grad(loss), (None, 0))(w, x),
    "vmap over weights": lambda w, x: torch.vmap(loss, (0, None))(torch.stack([w, 2 * w]), x),
    "jvp": lambda w, x: torch.func.jvp(loss, (w, x), (w.cos(), x.sin()))[1],
    "hessian": lambda w, x: torch.func.hessian(loss)(w, x),
}


@each_forced
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_torch_func(algorithm, transform):
    w, x = torch.randn(3, 2, 3, 3).double() / 4, torch.randn(4, 2, 6, 6).double()
    with accelerated(algorithm):
        actual = TRANSFORMS[transform](w, x)
    assert error(actual, TRANSFORMS[transform](w, x)) < 1e-12


@pytest.mark.parametrize("how", ["compile", "compile with a graph break", "export"])
def test_compiled_models(how):
    model, x = small_model(), torch.randn(2, 4, 12, 12)

    def broken(images):
        hidden = model[0](images)
        torch._dynamo.graph_break()
        return torch.compiler.disable(model[1:].forward, recursive=False)(hidden)

    compiled = {
        "compile": lambda: torch.compile(model, fullgraph=True),
        "compile with a graph break": lambda: torch.compile(broken, backend="aot_eager"),
        "export": lambda: torch.export.export(model, (x,)).module(),
    }[how]()
    with accelerated("fft"):
        results = with_gradients(compiled, x)
    assert stats()["accelerated"] == 4
    for actual, expected in zip(results, with_gradients(model, x), strict=True):
        assert error(actual, expected) < 1e-5


def test_the_operator_that_traced_modules_call():
    def traced(x, w):
        flags = (False, False, True, True)
        return torch._convolution(x, w, None, [1], [0], [1], False, [0], 1, *flags)

    expect_matches_pytorch("fft", traced, torch.randn(2, 4, 12, 12), torch.randn(4, 4, 3, 3))


def test_inference_mode():
    model, x = small_model(), torch.randn(2, 4, 12, 12)
    with torch.inference_mode(), accelerated("fft"):
        y = model(x)
    assert y.is_inference()
    assert error(y, model(x)) < 1e-5


def test_another_default_device():
    x, w = torch.randn(2, 4, 12, 12), torch.randn(4, 4, 3, 3)
    with torch.device("meta"), accelerated("fft"):
        y = F.conv2d(x, w)
        assert F.conv2d(torch.ones(x.shape), torch.ones(w.shape)).is_meta
    assert error(y, F.conv2d(x, w)) < 1e-5


def test_autocast():
    model, x = small_model(), torch.randn(2, 4, 12, 12)
    with torch.autocast("cpu"), accelerate("fft"):
        y = model(x)
    assert stats() == {"accelerated": 2, "fallback": 0}
    assert y.dtype == torch.bfloat16
    assert error(y, model(x)) < 1e-2


@each_algorithm
def test_deterministic_mode_repeats_every_bit(algorithm):
    tensors = torch.randn(9, 16, 20, 20), torch.randn(16, 16, 5, 5), torch.randn(16)
    torch.use_deterministic_algorithms(True)  # which also fills new tensors with NaN
    try:
        with accelerated(algorithm):
            first, second = (with_gradients(F.conv2d, *tensors) for _ in range(2))
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(map(torch.equal, first, second))


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_forked_workers_convolve_after_their_parent_has():
    images, w = torch.randn(4, 8, 40, 40), torch.randn(8, 8, 5, 5)

    def blur(samples):
        before = stats()["accelerated"]
        return F.conv2d(torch.stack(samples), w), stats()["accelerated"] - before

    with accelerated("fft"):
        expected = F.conv2d(images, w)
        loader = DataLoader(
            images, 2, num_workers=2, collate_fn=blur, multiprocessing_context="fork", timeout=120
        )
        batches, calls = zip(*loader, strict=True)
    assert calls == (1, 1)
    assert error(torch.cat(batches), expected) < 1e-5
