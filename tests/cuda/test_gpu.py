"""`accelerate(cuda=True)`. scripts/gpu.sh runs this where only PyTorch and pytest are installed."""

import csv
import sys
from functools import partial

import pytest
import torch
import torch.nn.functional as F

import specconv
from bench.speed import gpu as benchmark
from specconv.torch import _gpu, _routes, accelerate, report, reset_stats, stats
from specconv.torch._call import Call

# Beside the design's bound, a 16-bit result is rounded once to its type.
BOUNDS = {torch.float32: 3e-6, torch.float16: 2**-11, torch.bfloat16: 2**-8}
LAYERS = {
    "fused": (partial(F.conv2d, padding=6, groups=10), (9, 10, 14, 14), (10, 1, 13, 13), 10),
    "fused tiles": (partial(F.conv2d, groups=2), (1, 2, 150, 131), (2, 1, 11, 9), 2),
    "cublas": (partial(F.conv2d, padding=1), (8, 16, 15, 15), (24, 16, 9, 9), 24),
    "thin": (partial(F.conv2d, stride=2, dilation=(1, 3)), (2, 3, 20, 23), (5, 3, 4, 5), 5),
    "cufft": (partial(F.conv1d, padding=100), (2, 1, 3000), (2, 1, 1024), 2),
    "volume": (partial(F.conv3d, padding=2), (2, 2, 7, 8, 9), (3, 2, 5, 3, 4), 3),
    "transposed": (partial(F.conv_transpose2d, stride=2), (2, 4, 9, 9), (4, 6, 5, 5), 6),
}

each_layer = pytest.mark.parametrize("layer", LAYERS)
needs_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a real GPU")
pytestmark = pytest.mark.filterwarnings("error:specconv leaves")


def operands(layer, device, dtype=torch.float32):
    return [torch.randn(shape).to(device, dtype) for shape in LAYERS[layer][1:]]


def with_gradients(layer, tensors):
    leaves = [tensor.detach().requires_grad_() for tensor in tensors]
    output = LAYERS[layer][0](*leaves)
    # Whole numbers, which every type holds exactly.
    gradient = torch.randint(-9, 10, output.shape, generator=torch.Generator().manual_seed(1))
    return [output, *torch.autograd.grad(output, leaves, gradient.to(output))]


def exact(layer, tensors):
    return with_gradients(layer, [tensor.cpu().double() for tensor in tensors])


def accelerated(layer, tensors, algorithm="fft"):
    reset_stats()
    with accelerate(algorithm, cuda=True):
        results = with_gradients(layer, tensors)
    assert stats() == {"accelerated": 2, "fallback": 0}, report()
    return results


def error(actual, expected):
    return ((actual.cpu().double() - expected).norm() / expected.norm()).item()


@each_layer
@pytest.mark.parametrize("algorithm", ["fft", "phasor"])
@pytest.mark.parametrize("dtype", BOUNDS, ids=lambda dtype: str(dtype).removeprefix("torch."))
def test_each_method_keeps_its_bound(device, layer, algorithm, dtype):
    tensors = operands(layer, device, dtype)
    if algorithm == "phasor":
        tensors[0] = tensors[0].movedim(1, -1).contiguous().movedim(-1, 1)
    ours, stock = accelerated(layer, tensors, algorithm), with_gradients(layer, tensors)
    for got, want, like in zip(ours, exact(layer, tensors), stock, strict=True):
        assert error(got, want) < BOUNDS[dtype]
        assert (got.dtype, got.device) == (like.dtype, like.device)
    assert ours[0].stride() == stock[0].stride()


@each_layer
def test_nan_stays_local_zeros_stay_zero_and_runs_repeat(device, layer):
    x, w, bias = tensors = operands(layer, device)
    x[..., : x.shape[-1] * 3 // 4] = 0
    x.view(-1)[-1] = torch.nan
    ours, again = accelerated(layer, tensors), accelerated(layer, tensors)
    convolve = LAYERS[layer][0]
    terms = partial(convolve, weight=torch.ones(w.shape, dtype=torch.double))
    output = ours[0].detach().cpu()
    assert torch.equal(output.isnan(), terms(x.isnan().cpu().double()) > 0.5)
    empty = terms((x != 0).cpu().double()) < 0.5
    assert empty.any()
    assert torch.equal(
        output[empty], bias.cpu().expand_as(output.movedim(1, -1)).movedim(-1, 1)[empty]
    )
    for first, second in zip(ours, again, strict=True):
        assert torch.equal(first.nan_to_num(), second.nan_to_num())


def test_tf32_follows_pytorchs_setting(device):
    tensors = operands("cublas", device)
    expected = exact("cublas", tensors)[0]
    assert error(accelerated("cublas", tensors)[0], expected) < 3e-6
    torch.backends.cudnn.conv.fp32_precision = "tf32"
    loose = error(accelerated("cublas", tensors)[0], expected)
    # On a GPU, cuBLAS need not take up the offer.
    assert (0 if device == "cuda" else 3e-6) < loose < 2e-3


def test_cuda_tensors_stay_with_pytorch_unless_asked(device):
    with accelerate("fft"):
        with_gradients("fused", operands("fused", device))
    assert stats() == {"accelerated": 0, "fallback": 2}
    assert "without cuda=True" in report()


def test_without_the_back_end_pytorch_runs_and_the_report_says_why(device, monkeypatch):
    monkeypatch.setitem(sys.modules, "specconv._cuda", None)
    monkeypatch.delattr(specconv, "_cuda", raising=False)
    with accelerate("fft", cuda=True):
        with_gradients("fused", operands("fused", device))
    assert stats() == {"accelerated": 0, "fallback": 2}
    assert "not installed" in report()


@pytest.mark.parametrize("spoilt", ["output", "input_grad", "weight_grad", "bias_grad"])
def test_a_wrong_result_warns_once_and_falls_back(device, monkeypatch, spoilt):
    name = "_run_forward" if spoilt == "output" else "_run_backward"
    run = getattr(_routes, name)

    def spoil(*arguments, **keywords):
        results = run(*arguments, **keywords)
        gradients = ["input_grad", "weight_grad", "bias_grad"]
        (results if spoilt == "output" else results[gradients.index(spoilt)]).mul_(1.02)
        return results

    monkeypatch.setattr(_routes, name, spoil)
    tensors = operands("fused", device)
    zeros = [torch.zeros_like(tensor) for tensor in tensors]
    with accelerate("fft", cuda=True):
        with pytest.warns(UserWarning, match="differs from PyTorch's"):
            with_gradients("fused", zeros)
        results = with_gradients("fused", tensors)
    assert stats() == {"accelerated": 2, "fallback": 2}
    assert max(map(error, results, exact("fused", tensors))) < 1e-4


def test_a_shape_is_checked_once_without_touching_the_random_state(device, monkeypatch):
    checks, check = [], _gpu.check
    monkeypatch.setattr(_gpu, "check", lambda *given: checks.append(check(*given)))
    tensors = operands("thin", device)
    torch.manual_seed(5)
    for _ in range(3):
        accelerated("thin", tensors)
    drawn = torch.rand(3, device=device)
    torch.manual_seed(5)
    assert torch.equal(drawn, torch.rand(3, device=device))
    assert len(checks) == 2


def test_a_shape_first_seen_during_capture_waits_until_after_it(device, monkeypatch):
    tensors = operands("fused", device)
    with monkeypatch.context() as patch, accelerate("fft", cuda=True):
        patch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
        with_gradients("fused", tensors)
    assert stats() == {"accelerated": 0, "fallback": 2}
    assert "graph capture" in report()
    accelerated("fused", tensors)


@pytest.mark.parametrize("tune", [False, True])
def test_auto_gives_pytorchs_answers_and_says_why(device, tune):
    mask = (torch.rand(16, 1, 56, 56, device=device) < 0.5).float().requires_grad_()
    box = mask.new_ones(1, 1, 31, 31)
    with accelerate(cuda=True, tune=tune):
        counts = F.conv2d(mask, box, padding=15)
        counts.sum().backward()
    assert torch.equal(counts, F.conv2d(mask, box, padding=15))
    assert stats() == {"accelerated": 0, "fallback": 2}
    assert report().count("do not keep whole numbers exact") == 2


def test_the_layout_follows_cudnns_switch(device, cuda_layouts, monkeypatch):
    x, w, bias = operands("fused", device)
    x = x.contiguous(memory_format=torch.channels_last)
    for enabled in (True, False, True):  # without cuDNN, PyTorch's results are channels first
        monkeypatch.setattr(torch.backends.cudnn, "enabled", enabled)
        output, input_grad, *_ = accelerated("fused", (x, w, bias))
        assert (output.is_contiguous(), input_grad.is_contiguous()) == (not enabled, not enabled)


@pytest.mark.skipif(
    not hasattr(torch.backends.cudnn, "depthwise_kernel"), reason="this PyTorch has no such setting"
)
def test_the_layout_is_asked_again_for_another_depthwise_kernel(device, monkeypatch):
    asked, ask = [], Call.wants_channels_last
    monkeypatch.setattr(Call, "wants_channels_last", lambda call: asked.append(1) or ask(call))
    for kernel, expected in (("auto", 2), ("native", 4), ("auto", 4)):
        monkeypatch.setattr(torch.backends.cudnn, "depthwise_kernel", kernel)
        accelerated("fused", operands("fused", device))
        assert len(asked) == expected


def test_a_traced_call_that_switches_cudnn_off_stays_with_pytorch(device):
    x, w, _ = operands("thin", device)
    with accelerate("fft", cuda=True):
        for cudnn_enabled in (True, False):
            flags = (False, False, cudnn_enabled, False)
            torch._convolution(x, w, None, [1, 1], [0, 0], [1, 1], False, [0, 0], 1, *flags)
    assert stats() == {"accelerated": 1, "fallback": 1}
    assert "overrides cudnn.enabled" in report()


def raising(failure):
    def fail(*_, **__):
        raise failure("out of memory")

    return fail


SHORTAGES = {
    "cuFFT's tables": (_gpu.Plan, "__init__", MemoryError),
    "random operands": (_gpu, "random_like", torch.OutOfMemoryError),
    "the workspace": (_gpu.Plan, "run", torch.OutOfMemoryError),
    "the comparison": (torch.Tensor, "norm", torch.OutOfMemoryError),
}


@pytest.mark.parametrize(
    ("shortage", "is_first"), [*((name, True) for name in SHORTAGES), ("the workspace", False)]
)
def test_without_memory_pytorch_runs_and_the_next_call_tries_again(
    device, monkeypatch, shortage, is_first
):
    tensors, (owner, name, failure) = operands("thin", device), SHORTAGES[shortage]
    if not is_first:
        accelerated("thin", tensors)
        reset_stats()
    with monkeypatch.context() as patch, accelerate("fft", cuda=True):
        patch.setattr(owner, name, raising(failure))
        results = with_gradients("thin", tensors)
    assert stats() == {"accelerated": 0, "fallback": 2}
    assert "out of memory" in report()
    assert max(map(error, results, exact("thin", tensors))) < 1e-4
    accelerated("thin", tensors)


@needs_a_gpu
@each_layer
def test_a_graph_replays_a_checked_shape(device, layer):
    tensors, graph = operands(layer, device), torch.cuda.CUDAGraph()
    with accelerate("fft", cuda=True):
        LAYERS[layer][0](*tensors)
        with torch.cuda.graph(graph):
            output = LAYERS[layer][0](*tensors)
    assert stats() == {"accelerated": 2, "fallback": 0}
    tensors[0].normal_()
    graph.replay()
    assert error(output, exact(layer, tensors)[0]) < 3e-6


@pytest.fixture
def benchmark_rows(device, monkeypatch, tmp_path):
    """Gives the benchmark three layers. The result reads the rows that it has saved."""
    layers = tmp_path / "layers.csv"
    layers.write_text(
        "name,family,dtype,input,weight,stride,padding,dilation,groups,passes\n"
        "dense,a,float32,1x3x10x10,4x3x5x5,1,0,1,1,all\n"
        "long,a,float32,1x2x300,2x1x90,1,31,1,2,forward\n"
        "wide,a,float32,1x4x12x11,6x2x9x10,1,4x2,1,2,all\n"
    )
    monkeypatch.setattr(benchmark, "DEVICE", device)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    # On some CPUs, oneDNN never returns from compiling the long depthwise filter.
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    words = [layers, "--batch", 2, "--budget", 0.01, "--out", tmp_path]
    monkeypatch.setattr(sys, "argv", ["gpu.py", *map(str, words)])
    return lambda: list(csv.DictReader((tmp_path / "gpu.csv").read_text().splitlines()))


def test_the_benchmark_runs_every_contender(benchmark_rows):
    assert benchmark.main() == 0
    rows = benchmark_rows()
    timed = {(row["layer"], row["dtype"]): {name for name in row if row[name]} for row in rows}
    assert len(timed) == 3 * 3
    for (layer, dtype), columns in timed.items():
        assert {"cuDNN ms", *benchmark.OURS} <= columns
        assert ("torch.fft ms" in columns) == (layer != "dense")
        assert (benchmark.PAPERS.keys() <= columns) == ((layer, dtype) == ("dense", "float32"))


def test_a_benchmark_that_is_cut_short_keeps_its_rows(benchmark_rows, monkeypatch):
    def measure(layer, dtype, _):
        if dtype != "float32":
            raise KeyboardInterrupt
        if layer.name == "long":
            raise torch.OutOfMemoryError("no room")
        return {"layer": layer.name, "dtype": dtype, "error": 0.0}

    monkeypatch.setattr(benchmark, "measure", measure)
    with pytest.raises(KeyboardInterrupt):
        benchmark.main()
    notes = {row["layer"]: row["note"] for row in benchmark_rows()}
    assert notes == {"dense": "", "long": "no room", "wide": ""}
