"""Export of PyTorch modules to ONNX."""

import io
import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import nn

from cabinpose_train.engine.checkpoint import StateDict

_OPSET_VERSION = 17
_MIN_HALF_PRECISION_ELEMENTS = 1024


@torch.no_grad()  # otherwise the training-only pooling and gathering kernels would be traced
def export_onnx(
    network: nn.Module,
    inputs: Mapping[str, NDArray[Any]],
    output_names: Sequence[str],
    dynamic_names: Collection[str] = (),
) -> bytes:
    """Trace `network` on `inputs`. The first axis of each input or output in `dynamic_names` may have any length."""
    file: Any = io.BytesIO()
    with warnings.catch_warnings():
        # The dynamo exporter cannot write opset 17. The TorchScript exporter warns of its deprecation and of tracing.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network.eval(), tuple(map(torch.from_numpy, inputs.values())), file,
            input_names=list(inputs), output_names=list(output_names), opset_version=_OPSET_VERSION, dynamo=False,
            dynamic_axes={name: {0: f"{name}_rows"} for name in dynamic_names},
        )  # fmt: skip
    return bytes(file.getvalue())


def run_module(network: nn.Module, *inputs: NDArray[Any]) -> NDArray[np.float32]:
    with torch.no_grad():
        return np.asarray(network(*map(torch.from_numpy, inputs)))


def convert_initializers_to_half(content: bytes) -> bytes:
    """Store large weights as float16. ONNX Runtime folds the casts at load time and computes in float32."""
    model = onnx.load_from_string(content)
    for tensor in model.graph.initializer:
        values, name = onnx.numpy_helper.to_array(tensor), tensor.name
        if values.dtype == np.float32 and values.size >= _MIN_HALF_PRECISION_ELEMENTS:
            tensor.CopyFrom(onnx.numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            model.graph.node.insert(0, onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
    return bytes(model.SerializeToString())


def convert_weights_to_half(weights: StateDict) -> StateDict:
    return {
        name: value.half() if value.numel() >= _MIN_HALF_PRECISION_ELEMENTS else value
        for name, value in weights.items()
    }
