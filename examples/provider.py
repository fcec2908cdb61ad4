"""Runs an ONNX file of one float32 input under ONNX Runtime, with specconv's provider."""

import sys

import numpy as np
import onnxruntime

import onnxruntime_ep_specconv as ep

ep.register()
providers = ["SpecconvExecutionProvider", "CPUExecutionProvider"]
session = onnxruntime.InferenceSession(sys.argv[1], providers=providers)

(given,) = session.get_inputs()
shape = [size if isinstance(size, int) else 64 for size in given.shape]
session.run(None, {given.name: np.ones(shape, np.float32)})
print(ep.report())
