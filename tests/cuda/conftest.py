"""With a GPU, these tests use it. Otherwise the simulated one takes CPU tensors in its place."""

import importlib.util
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch._subclasses import FakeTensorMode

import specconv
from specconv.torch import _gpu, _routes, reset_stats
from specconv.torch._call import Call

SIMULATED = sorted(Path(specconv.__path__[0]).with_name("simulated_gpu").glob("_cuda.*"))


@pytest.fixture(scope="session")
def simulated_extension():
    if not SIMULATED:
        pytest.skip("there is no GPU, and this build has no simulated one")
    spec = importlib.util.spec_from_file_location("specconv._cuda", SIMULATED[0])
    return importlib.util.module_from_spec(spec)


@pytest.fixture(autouse=True)
def _fresh_state(monkeypatch):
    # Importing PyTorch's own test cases, as tests/python does, locks its flags.
    monkeypatch.setitem(
        torch.backends.ContextProp.__set__.__globals__, "flags_frozen", lambda: False
    )
    torch.manual_seed(0)
    reset_stats()
    precision = torch.backends.cudnn.conv.fp32_precision
    torch.backends.cudnn.conv.fp32_precision = "ieee"
    yield
    torch.backends.cudnn.conv.fp32_precision = precision
    _routes._routes.clear()


@pytest.fixture
def device(request, monkeypatch):
    if torch.cuda.is_available():
        return "cuda"
    extension = request.getfixturevalue("simulated_extension")
    if not hasattr(extension, "create_plan"):
        extension.__spec__.loader.exec_module(extension)
    monkeypatch.setitem(sys.modules, "specconv._cuda", extension)
    monkeypatch.setattr(_gpu, "holds", lambda tensor: True)
    stand_ins = {
        "current_stream": SimpleNamespace(cuda_stream=0),
        "device": nullcontext(),
        "empty_cache": None,
        "get_device_name": "simulated",
        "is_current_stream_capturing": False,
        "mem_get_info": (1 << 30, 1 << 30),
        "synchronize": None,
    }
    for name, value in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)
    return "cpu"


@pytest.fixture
def cuda_layouts(monkeypatch):
    """PyTorch picks a float32 back end for fake CUDA tensors as for real ones, with no GPU."""
    ask = Call.wants_channels_last

    def fake(tensor):
        return torch.empty_strided(tensor.shape, tensor.stride(), device="cuda")

    def ask_of_fakes(call):
        with FakeTensorMode():
            return ask(call._replace(input=fake(call.input), weight=fake(call.weight), bias=None))

    if not torch.backends.cudnn.is_available():
        pytest.skip("this PyTorch has no cuDNN")
    if not torch.cuda.is_available():
        monkeypatch.setattr(Call, "wants_channels_last", ask_of_fakes)
