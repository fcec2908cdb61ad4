"""CNNs with fewer operations, for ONNX files, for NumPy and, in `specconv.torch`, for PyTorch."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from specconv import _core, signal
from specconv._core import UnsupportedError, release_workspace
from specconv._model import Model, TensorType
from specconv._numpy import PreparedConv, conv, conv_input_grad, conv_weight_grad
from specconv._plans import ALGORITHMS, Algorithm
from specconv._tuning import tune

if TYPE_CHECKING:
    from specconv import torch as torch

__version__ = _core.version
__all__ = [
    "ALGORITHMS",
    "Algorithm",
    "Model",
    "PreparedConv",
    "TensorType",
    "UnsupportedError",
    "conv",
    "conv_input_grad",
    "conv_weight_grad",
    "release_workspace",
    "signal",
    "tune",
]


def __getattr__(name: str) -> ModuleType:
    if name == "torch":  # PyTorch is optional, and slow to import
        return importlib.import_module("specconv.torch")
    raise AttributeError(f"module 'specconv' has no attribute {name!r}")
