"""The decorator for numba kernels, and the memory layout in which kernels take an image."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numpy.typing import NDArray

from cabinpose.geometry.kernel_cache import KernelCache

# All fast-math flags except nnan and ninf, which would remove the checks for non-finite values.
_FAST_MATH_FLAGS = {"nsz", "arcp", "contract", "afn", "reassoc"}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on first use and cache it on disk. The type checker still sees its signature."""
    dispatcher = numba.njit(nogil=True, fastmath=_FAST_MATH_FLAGS, error_model="numpy", no_cfunc_wrapper=True)(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def inline_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """For a private helper of a kernel. As a `kernel`, it would be compiled alone and again in each caller."""
    return cast(Function, numba.njit(inline="always")(function))


def ensure_c_layout(image: NDArray[np.uint16]) -> NDArray[np.uint16]:
    """Return a writable, aligned, C-contiguous array. Any other layout would compile a second kernel at run time."""
    return image if image.flags.carray else image.copy()
