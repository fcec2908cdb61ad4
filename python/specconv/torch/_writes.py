"""Tells, without reading a tensor, that nothing has written to it.

`_version` cannot: fused optimisers and `.data` leave it alone, and inference tensors have none.
But PyTorch takes the copy-on-write mark off a storage whenever it gives out a pointer for writing.
With no copy to share the memory, that mark is a free dirty bit.
"""

from weakref import WeakKeyDictionary

import torch
from torch import Tensor, UntypedStorage

from specconv._forks import fork_safe_lock

# For each storage that has the mark: the layout of the tensor that was stamped, and its stamp.
_stamps: WeakKeyDictionary[UntypedStorage, tuple[object, object]] = WeakKeyDictionary()
# Two threads must not set or clear one mark at once. Hold this around any operator that may clear
# a mark though it only reads, as `_weight_norm` does in PyTorch 2.9.
marks_lock = fork_safe_lock()


def stamp(tensor: Tensor) -> object:
    """Returns the same object as last time only if nothing has written to the tensor since."""
    storage = tensor.untyped_storage()
    version = 0 if tensor.is_inference() else tensor._version  # others may set the mark too
    view = (tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.dtype, version)
    with marks_lock:
        stamped_view, last = _stamps.get(storage, (None, None))
        if stamped_view == view and torch._C._is_cow_tensor(tensor):
            return last
        _stamps.pop(storage, None)
        new = object()
        if _mark(tensor, storage):
            _stamps[storage] = view, new
        return new


def _mark(tensor: Tensor, storage: UntypedStorage) -> bool:
    # Any holder but the tensor and `storage` itself may be a NumPy array or a DLPack capsule, which
    # has its pointer already.
    holders = torch._C._storage_Use_Count(storage._cdata) + tensor._use_count()
    if not tensor.is_cpu or holders > 3:
        return False
    try:
        torch._lazy_clone(tensor)
    except RuntimeError:  # memory that PyTorch does not own: shared, mapped or NumPy's
        return False
    return True
