"""PyTorch's settings for reduced precision, and whether it has AMX for that on this CPU."""

import functools

import torch

HALF_TYPES = (torch.bfloat16, torch.float16)


def allows_bfloat16(operation: str = "conv") -> bool:
    """Whether the user lets float32 products round: `torch.backends.mkldnn.conv.fp32_precision`."""
    return bool(torch._C._get_fp32_precision_getter("mkldnn", operation) == "bf16")


@functools.cache
def has_matrix_unit(dtype: torch.dtype) -> bool:
    """Whether oneDNN multiplies this type with AMX, which no vector instruction comes near."""
    if dtype == torch.float16:
        return bool(torch.cpu._is_amx_fp16_supported())
    return dtype == torch.bfloat16 and bool(torch.cpu._is_amx_tile_supported())


def product_type(dtype: torch.dtype) -> torch.dtype:
    return torch.bfloat16 if dtype == torch.float32 and allows_bfloat16() else dtype


def objection_to_dense(dtype: torch.dtype) -> str | None:
    """Why `auto` leaves a layer with matrix products to PyTorch, or None."""
    return "PyTorch has AMX for this type" if has_matrix_unit(product_type(dtype)) else None
