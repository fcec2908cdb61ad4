import os

import pytest
import torch
from hypothesis import settings

import specconv.torch

pytest.register_assert_rewrite("support", "training")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _children_allocate_as_usual():
    """Tests measure the memory of the processes that they start, which huge pages would blur."""
    os.environ.pop("GLIBC_TUNABLES", None)


@pytest.fixture(autouse=True)
def _fresh_state():
    torch.manual_seed(0)
    specconv.torch.reset_stats()
    threads = torch.get_num_threads()
    yield
    specconv.torch.disable()
    torch.set_num_threads(threads)


@pytest.fixture
def forget_compiled_code():
    torch.compiler.reset()
