"""Resampling and normalization of one square patch, which training and the service share."""

import math

import numpy as np
from numpy.typing import NDArray

from cabinpose.geometry.jit import inline_kernel, kernel
from cabinpose.geometry.transforms import Floats32

Pixel = tuple[float, float]
"""Column and row."""

_MAX_SUBSAMPLES = 4
_HIGHLIGHT_RATIO = 2.5
"""Values are clipped at this multiple of the patch's mean, so that glare does not set the contrast."""
_MIN_CONTRAST = 0.015
_TYPICAL_CONTRAST, _TYPICAL_PIXEL_MM = 0.15, 2.3


@kernel
def sample_patch(image: NDArray[np.uint16], center: Pixel, right: Pixel, down: Pixel, patch: Floats32) -> float:
    """Fill `patch` with standardized square roots of `image`, and return their contrast (deviation over mean).

    `right` and `down` are the image displacements of one patch pixel. Samples outside the image are 0.
    """
    side = len(patch)
    height, width = image.shape
    subsample_count = min(int(math.hypot(right[0], right[1]) + 0.5), _MAX_SUBSAMPLES)
    middle = (side - 1) / 2
    total, inside_count = 0.0, 0
    for row in range(side):
        for column in range(side):
            x = center[0] + (column - middle) * right[0] + (row - middle) * down[0]
            y = center[1] + (column - middle) * right[1] + (row - middle) * down[1]
            if not (0 <= x < width - 1 and 0 <= y < height - 1):
                patch[row, column] = -1.0
                continue
            if subsample_count <= 1:
                left, top = np.uint32(x), np.uint32(y)
                dx, dy = x - left, y - top
                upper = image[top, left] * (1 - dx) + image[top, left + 1] * dx
                lower = image[top + 1, left] * (1 - dx) + image[top + 1, left + 1] * dx
                value = upper * (1 - dy) + lower * dy
            else:
                left = np.uint32(min(max(int(x + 1 - subsample_count / 2), 0), width - subsample_count))
                top = np.uint32(min(max(int(y + 1 - subsample_count / 2), 0), height - subsample_count))
                value = 0.0
                for box_row in range(top, top + subsample_count):
                    for box_column in range(left, left + subsample_count):
                        value += image[box_row, box_column]
            patch[row, column] = value
            total += value
            inside_count += 1
    return _standardize(patch.reshape(-1), total / max(inside_count, 1), max(inside_count, 1))


@inline_kernel
def _standardize(values: Floats32, mean: float, inside_count: int) -> float:
    """Negative entries of `values` mark samples outside the image."""
    scale, zero = np.float32(1 / max(mean, 1e-6)), np.float32(0)
    total, total_squared = zero, zero
    for index in range(len(values)):
        ratio = min(max(values[index], zero) * scale, np.float32(_HIGHLIGHT_RATIO))
        root = np.sqrt(ratio)
        values[index] = root if values[index] >= 0 else np.float32(-1)
        total += root
        total_squared += ratio
    root_mean = np.float32(total / inside_count)
    contrast = math.sqrt(max(float(total_squared / inside_count - root_mean * root_mean), 0.0) + _MIN_CONTRAST**2)
    gain = np.float32(1 / contrast)
    for index in range(len(values)):
        values[index] = (values[index] - root_mean) * gain if values[index] >= 0 else zero
    return contrast


@kernel
def encode_pixel_size(pixel_mm: float) -> float:
    return 2 * math.log(pixel_mm / _TYPICAL_PIXEL_MM)


@kernel
def write_conditions(
    pixel_mm: float, forward_y: float, forward_z: float, contrast: float, conditions: Floats32
) -> None:
    """Scale the scalar inputs of one eye to about unit variance."""
    conditions[0] = encode_pixel_size(pixel_mm)
    conditions[1], conditions[2] = 2 * forward_y, 3 * forward_z
    conditions[3] = 2 * math.log(contrast / _TYPICAL_CONTRAST)
