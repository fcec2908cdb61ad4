"""Ctrl-C ends an operator that would take minutes or hours."""

import signal
import threading
import time

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import specconv
from graphs import Sketch
from modules import compiled


@pytest.fixture
def press_ctrl_c_soon():
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield timer.start
    timer.cancel()
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(
    ("algorithm", "image", "kernel"),
    [("direct", (2000, 2000), (300, 300)), ("winograd", (99, 99), (3, 3)), ("fft", (99,), (9,))],
)
def test_ctrl_c_ends_any_algorithm(press_ctrl_c_soon, algorithm, image, kernel):
    batch = 2**30 if algorithm == "fft" else 2**24
    x = np.broadcast_to(np.float32(0.5), (batch, 16, *image))
    outputs = (size - taps + 1 for size, taps in zip(image, kernel, strict=True))
    dy = np.broadcast_to(np.float32(0.5), (batch, 16, *outputs))
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        press_ctrl_c_soon()
        specconv.conv_weight_grad(dy, x, (16, 16, *kernel), algorithm=algorithm)
    assert specconv.conv([[1.0, 2.0]], [[[3.0]]]).tolist() == [[3, 6]]


def repeated(sketch, *shape):
    """A large tensor that takes no memory."""
    return sketch.add("Expand", "x", sketch.ints(*shape))


def pool(op):
    return lambda s: s.add(op, repeated(s, 1, 1, 2**21), kernel_shape=[2**20])


def powers(sketch):
    y = sketch.add("Add", sketch.add("Add", "x", np.ones((2**15, 1))), np.arange(2**16 - 1))
    for _ in range(8):
        y = sketch.add("Pow", sketch.add("Erf", y), 0.9)
    return sketch.add("ReduceSum", y)


def recurrent(steps, samples, units):
    def write(sketch):
        weights = sketch.add("Expand", [[[1]]], sketch.ints(1, 4 * units, 1))
        row = sketch.add("Tile", "x", sketch.ints(units))
        of_state = sketch.add("Expand", row, sketch.ints(1, 4 * units, units))
        return sketch.add("LSTM", repeated(sketch, steps, samples, 1), weights, of_state)

    return write


SLOW = {
    "MaxPool": pool("MaxPool"),
    "AveragePool": pool("AveragePool"),
    "MaxPool along rows": lambda s: s.add(
        "MaxPool", repeated(s, 1, 1, 2**15, 2**8), kernel_shape=[2**14, 1]
    ),
    "Conv": lambda s: s.add("Conv", repeated(s, 1, 1, 2**21), repeated(s, 1, 1, 2**20)),
    "MatMul": lambda s: s.add("MatMul", repeated(s, 1, 2**11, 2**19), repeated(s, 1, 2**19, 2**11)),
    "arithmetic": powers,
    "many steps": recurrent(2**15, 1, 2**9),
    "long steps": recurrent(1, 2**9, 2**14),
    "Resize": lambda s: s.add(
        "Resize", repeated(s, 1, 2**12, 2**18), "", [1, 1, 2**-10], mode="cubic", antialias=1
    ),
}


def expect_prompt_end(press_ctrl_c_soon, call):
    start = time.thread_time()  # which a busy machine does not lengthen
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        press_ctrl_c_soon()
        call()
    assert time.thread_time() - start < 1.3


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("op", SLOW)
def test_ctrl_c_ends_any_operator(press_ctrl_c_soon, tmp_path, op, threads):
    sketch = Sketch(x=(1,))
    path = sketch.save(tmp_path, SLOW[op](sketch))
    model = specconv.Model(path, threads=threads, algorithm="direct")
    expect_prompt_end(press_ctrl_c_soon, lambda: model([0.5]))


@pytest.mark.parametrize("is_backward", [False, True])
def test_ctrl_c_ends_a_compiled_step(press_ctrl_c_soon, is_backward):
    # The forward pass makes short work of a wide window, though not of a tall one.
    window = (1, 2**14) if is_backward else (2**14, 1)

    def pooled(x, w):
        return F.max_pool2d(F.conv2d(x, w), window, 1).sum()

    torch.compiler.reset()
    fast, w = compiled(pooled, dynamic=True), torch.ones(1, 1, 1, 1, requires_grad=True)
    fast(torch.ones(1, 1, window[0] + 9, window[1] + 9), w).backward()
    x = torch.ones((1, 1, 2, 2**15) if is_backward else (1, 1, 2**20, 2))
    expect_prompt_end(press_ctrl_c_soon, fast(x, w).backward if is_backward else lambda: fast(x, w))


def test_ctrl_c_reaches_a_caller_that_has_done_its_own_share(press_ctrl_c_soon, tmp_path):
    # The calling thread gets the first row of windows, which lie in the padding but for one row.
    sketch, side = Sketch(x=(1,)), 2**8
    window = {"kernel_shape": [side, 2**17], "strides": [side - 1, 1], "pads": [side - 1, 0, 0, 0]}
    y = sketch.add("MaxPool", repeated(sketch, 1, 1, side, 2**17 + 2**8), **window)
    model, start = specconv.Model(sketch.save(tmp_path, y), threads=2), time.process_time()
    expect_prompt_end(press_ctrl_c_soon, lambda: model([0.5]))
    assert time.process_time() - start < 2.6


def test_a_handler_that_raises_nothing_gets_the_whole_result(press_ctrl_c_soon):
    x, w = np.ones((1, 300_000), "f4"), np.ones((1, 1, 20_000), "f4")
    handled = []
    signal.signal(signal.SIGINT, lambda *_: handled.append(specconv.conv(w[0], w).item()))
    press_ctrl_c_soon()
    while not handled:
        assert np.all(specconv.conv(x, w, algorithm="direct") == 20_000)
    assert handled == [pytest.approx(20_000)]


def test_ctrl_c_ends_calibration_and_keeps_nothing(press_ctrl_c_soon, tmp_path, monkeypatch):
    monkeypatch.setenv("SPECCONV_TUNING_DIR", str(tmp_path))
    press_ctrl_c_soon()
    with pytest.raises(KeyboardInterrupt):
        specconv.tune(60)
    assert not list(tmp_path.iterdir())
    with pytest.raises(ValueError, match="seconds"):
        specconv.tune(-1)
