"""How the report names a call of Dynamo's graph."""

import re
from pathlib import Path
from typing import Any

import torch
from torch import fx

_TORCH_FOLDER = str(Path(torch.__file__).parent) + "/"


def name_of(target: Any) -> str:
    """Such as "add" for `aten.add.Tensor`."""
    return str(getattr(target, "__name__", target)).lstrip("_").partition(".")[0]


def layer_of(node: fx.Node) -> str:
    """The path of the innermost module, or else the node's own name."""
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()] or [""]
    path = re.sub(
        r"^\w\['\w+'\]|__closure__\[\d+\]\.cell_contents|__dict__|\b_modules\b", "", paths[-1]
    )
    return ".".join(re.findall(r"\w+", path)) or node.name


def place_of(node: fx.Node) -> str:
    """The innermost line that is not PyTorch's own, if there is one."""
    frames = re.findall(
        r'File "(.*)", line (\d+), in (?!__torch_function__)', node.meta.get("stack_trace") or ""
    )
    own = [frame for frame in frames if not frame[0].startswith(_TORCH_FOLDER)] or frames
    return ":".join(own[-1]) if own else ""
