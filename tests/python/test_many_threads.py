"""Networks give the same answers on any number of threads, however few cores run those."""

import numpy as np
import pytest
import torch

from bench.common import served
from graphs import by_onnx_runtime, expect_same_results
from modules import small
from test_fusion import RandomNetwork
from training import expect_trains_alike

pytestmark = pytest.mark.parametrize("threads", [3, 16, 64])


def test_random_networks(tmp_path, threads):
    for seed in range(1000 + threads, 1030 + threads):
        print("seed", seed)
        network = RandomNetwork(seed)
        path = network.sketch.save(tmp_path, *network.outputs)
        expect_same_results(path, *network.sketch.examples(), threads=threads)


@pytest.fixture(scope="module", params=["resnet18", "mobilenet_v3_large", "detector"])
def any_size(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("many_threads") / "model.onnx"
    example = served.example(request.param, 1)
    return served.export(served.build(request.param), example, path, free_axes=[2, 3])


def test_whole_networks_at_changing_sizes_and_bit_for_bit_again(any_size, threads):
    random = np.random.default_rng(threads)
    first, near = (random.standard_normal((1, 3, 96, side), np.float32) for side in (128, 160))
    model = expect_same_results(any_size, first, threads=threads)
    result, (expected,) = model(near), by_onnx_runtime(any_size, near)
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-4 * np.abs(expected).max())
    assert np.array_equal(model(near), result)


@pytest.mark.usefixtures("forget_compiled_code")
@pytest.mark.parametrize("batch", [1, 7])
def test_training_under_torch_compile(threads, batch):
    torch.set_num_threads(threads)
    expect_trains_alike(small().train(), torch.randn(batch, 3, 40, 40))


@pytest.mark.usefixtures("forget_compiled_code")
def test_training_where_one_thread_has_a_sample_less(threads):
    torch.set_num_threads(threads)
    x = torch.randn(3 * threads - 1, 3, 26, 26).double()
    expect_trains_alike(small().train().double(), x, bound=1e-10)
