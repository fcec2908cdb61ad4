"""ONNX's Protobuf messages, without the rest of its package, which takes a second to import."""

from importlib import machinery, util
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnx import onnx_ml_pb2 as schema
else:
    _package = util.find_spec("onnx")
    if _package is None:
        raise ModuleNotFoundError(name="onnx")
    _spec = machinery.PathFinder.find_spec("onnx_ml_pb2", _package.submodule_search_locations)
    schema = util.module_from_spec(_spec)
    _spec.loader.exec_module(schema)

__all__ = ["schema"]
