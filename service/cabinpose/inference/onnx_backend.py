"""`InferenceSession` on ONNX Runtime, and the choice of execution provider."""

import contextlib
import ctypes
import functools
import io
import os
import timeit
from collections.abc import Callable
from typing import override

from cabinpose.errors import InputError, format_error
from cabinpose.inference.session import InferenceSession, Tensors

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads it once, at import
import onnxruntime

PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider", "tensorrt": "TensorrtExecutionProvider"}
_LOG_SEVERITY_FATAL = 4


class OnnxSession(InferenceSession):
    def __init__(self, content: bytes, provider: str) -> None:
        """Raise InputError if `provider` cannot run the network. There is no fallback to the CPU, now or later."""
        if provider != "cpu":
            _require_gpu_provider(provider)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # a thread pool would spin between frames
        options.log_severity_level = _LOG_SEVERITY_FATAL
        try:
            self._session = onnxruntime.InferenceSession(content, options, [PROVIDERS[provider]], enable_fallback=False)
        except Exception as error:  # ONNX Runtime's errors share no narrower base class
            raise InputError(f"the network does not run with provider={provider}: {format_error(error)}") from None
        # A provider whose libraries fail to load is replaced by the CPU without an exception.
        if self._session.get_providers()[0] != PROVIDERS[provider]:
            raise InputError(
                f"provider {provider} is not available: its CUDA, cuDNN or TensorRT libraries did not load"
            )
        self._output_names = [output.name for output in self._session.get_outputs()]

    @override
    def run(self, inputs: Tensors) -> Tensors:
        return dict(zip(self._output_names, self._session.run(self._output_names, inputs), strict=True))

    def bind_inputs(self, inputs: Tensors) -> Callable[[], Tensors]:
        """Return a function that runs the network on the current contents of `inputs`, and may reuse its outputs.

        On the CPU the arrays are bound once, which saves a sixth of a small network's time when the caches are cold.
        """
        if self._session.get_providers()[0] != PROVIDERS["cpu"]:  # another provider would copy the inputs only now
            return functools.partial(self.run, inputs)
        outputs, binding = self.run(inputs), self._session.io_binding()
        for arrays, bind in ((inputs, binding.bind_ortvalue_input), (outputs, binding.bind_ortvalue_output)):
            for name, array in arrays.items():
                bind(name, onnxruntime.OrtValue.ortvalue_from_numpy(array))

        def run_bound(_referenced_inputs: Tensors = inputs) -> Tensors:  # the binding does not keep them alive
            self._session.run_with_iobinding(binding)
            return outputs

        return run_bound


def select_provider(requested: str, content: bytes, inputs: Tensors) -> str:
    """Resolve `auto` by timing the network on each provider: transfers to a GPU can cost more than a small network."""
    if requested in PROVIDERS:
        return requested
    if requested != "auto":
        raise InputError(f"provider {requested!r} is not one of: auto, {', '.join(PROVIDERS)}")
    durations_s = {}
    for provider in ("cuda", "cpu") if has_cuda_driver() else ():
        with contextlib.suppress(InputError):
            run_network = functools.partial(OnnxSession(content, provider).run, inputs)
            durations_s[provider] = min(timeit.repeat(run_network, number=1, repeat=20))
    return min(durations_s, key=durations_s.__getitem__, default="cpu")


def has_cuda_driver() -> bool:
    try:
        return bool(ctypes.CDLL("libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False


@functools.cache
def _require_gpu_provider(provider: str) -> None:
    if PROVIDERS[provider] not in onnxruntime.get_available_providers() or not has_cuda_driver():
        raise InputError(f"provider {provider} is not available: no CUDA driver, or a build of ONNX Runtime without it")
    # A library that fails to load is reported once, as an InputError, so ONNX Runtime's own output is suppressed.
    onnxruntime.set_default_logger_severity(_LOG_SEVERITY_FATAL)
    with contextlib.redirect_stdout(io.StringIO()):
        onnxruntime.preload_dlls()  # CUDA and cuDNN from pip are outside the loader's search path
