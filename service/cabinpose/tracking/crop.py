"""The points around a head, resampled to a uniform grid for any camera resolution and distance.

Training and tracking share this code, so a change to its output needs a new bundle format.
"""

import math

import numpy as np
from numpy.typing import NDArray

from cabinpose.frame import NO_RETURN, DepthImage
from cabinpose.geometry.jit import inline_kernel, kernel
from cabinpose.geometry.projection import Pinhole, project_point
from cabinpose.geometry.transforms import Floats, Floats32, transform_point

HEAD_CENTRE_M = (-0.055, 0.0, -0.015)
"""The crop's centre in the head frame: inside the skull, a little toward the face."""

MIN_DISTANCE_M = 0.2

# The planes of a crop: a point and its unit normal in the camera frame, its offset from its neighbours along that
# normal, and the fraction of those neighbours on the same surface. Empty cells have Z = 0.
X, Y, Z, NX, NY, NZ, CURVATURE, SUPPORT = range(8)

_MAX_TAPS = 4
_MAX_DEPTH_STEP_M = 0.028
_PixelIndices = NDArray[np.uint32]


def allocate_crop(radius_m: float, cell_m: float) -> Floats32:
    side = 2 * math.ceil(radius_m / cell_m) + 3
    return np.zeros((8, side, side), dtype=np.float32)


@inline_kernel
def _compute_taps(centre_px: float, cell_px: float, side: int, limit_px: int) -> tuple[_PixelIndices, int]:
    """Return the pixels that each cell samples along one axis, with `limit_px` for none, and their stride."""
    taps = np.empty((side, _MAX_TAPS), dtype=np.uint32)
    stride = math.ceil(cell_px / _MAX_TAPS)
    for cell in range(side):
        start_px = centre_px + (cell - side / 2) * cell_px
        first = math.ceil(start_px)
        end = min(max(math.ceil(start_px + cell_px), first + 1), limit_px)
        for tap in range(_MAX_TAPS):
            pixel = max(first, 0) + tap * stride
            taps[cell, tap] = pixel if pixel < end else limit_px
    return taps, stride


@inline_kernel
def _sum_cells(
    depth: DepthImage, rows: _PixelIndices, columns: _PixelIndices, min_depth: int, max_depth: int
) -> NDArray[np.int32]:
    """Return planes of each cell's count of in-range pixels, and the sums of their depths, row taps and column taps.

    Three sums are packed into one integer, so that each image row is added in one vectorised pass.
    """
    side, (height, width) = len(rows), depth.shape
    sums = np.zeros((4, side, side), dtype=np.int32)
    first, end = width, 0
    for cell in range(side):
        for tap in range(_MAX_TAPS):
            if columns[cell, tap] < width:
                first, end = min(first, int(columns[cell, tap])), max(end, int(columns[cell, tap]) + 1)
    packed = np.zeros(width + 1, dtype=np.int32)
    span, low, high = packed[first:end], np.uint16(min_depth), np.uint16(max_depth)
    for i in range(1, side - 1):
        span[:] = 0
        for tap in range(_MAX_TAPS):
            if rows[i, tap] < height:
                image_row = depth[rows[i, tap], first:end]
                for k in range(len(image_row)):
                    span[k] += (int(image_row[k]) << 10 | tap << 5 | 1) * (
                        (image_row[k] >= low) & (image_row[k] <= high)
                    )
        for j in range(1, side - 1):
            total = column_taps = 0
            for tap in range(_MAX_TAPS):
                total += packed[columns[j, tap]]
                column_taps += tap * (packed[columns[j, tap]] & 31)
            sums[0, i, j], sums[1, i, j] = total & 31, total >> 10
            sums[2, i, j], sums[3, i, j] = total >> 5 & 31, column_taps
    return sums


@inline_kernel
def _average_cells(
    depth: DepthImage, pinhole: Pinhole, centre: Floats, radius_m: float, cell_m: float, crop: Floats32
) -> None:
    fx, fy, cx, cy, scale_m = pinhole
    side, centre_x, centre_y, centre_z = crop.shape[1], centre[0], centre[1], centre[2]
    min_depth = max(int((centre_z - radius_m) / scale_m), 1)
    max_depth = min(int((centre_z + radius_m) / scale_m), NO_RETURN - 1)
    if min_depth > max_depth:
        return
    centre_column, centre_row = project_point(pinhole, centre_x, centre_y, centre_z)
    rows, row_stride = _compute_taps(centre_row, fy * cell_m / centre_z, side, depth.shape[0])
    columns, column_stride = _compute_taps(centre_column, fx * cell_m / centre_z, side, depth.shape[1])
    sums = _sum_cells(depth, rows, columns, min_depth, max_depth)
    first_columns = np.empty(side)
    for j in range(side):
        first_columns[j] = columns[j, 0] - cx
    for i in range(1, side - 1):
        first_row, max_offset_squared = rows[i, 0] - cy, (side - 1) ** 2 / 4 - (i - side // 2) ** 2
        for j in range(side):
            inverse_count = 1 / max(sums[0, i, j], 1)
            z = sums[1, i, j] * inverse_count * scale_m
            x = (first_columns[j] + column_stride * inverse_count * sums[3, i, j]) * z / fx
            y = (first_row + row_stride * inverse_count * sums[2, i, j]) * z / fy
            is_near = (x - centre_x) ** 2 + (y - centre_y) ** 2 + (z - centre_z) ** 2 < radius_m**2
            keep = is_near & (float(j - side // 2) ** 2 <= max_offset_squared)
            crop[X, i, j], crop[Y, i, j], crop[Z, i, j] = keep * x, keep * y, keep * z


@inline_kernel
def _sum_neighbors(planes: Floats32, side: int) -> Floats32:
    """Sum over the neighbours on the same surface: two Sobel tangents, their offsets, and their count.

    The first and last `side + 1` cells are omitted. The loops are separate because a fused one does not vectorise.
    """
    start, end = side + 1, side * side - side - 1
    sums, is_connected = np.zeros((10, end - start), dtype=np.float32), np.empty(end - start, dtype=np.float32)
    for down in range(-1, 2):
        for right in range(-1, 2, 1 if down else 2):
            shift = down * side + right
            column_weight, row_weight = np.float32(right * (2 - abs(down))), np.float32(down * (2 - abs(right)))
            centre_values, neighbor_values = planes[Z, start:end], planes[Z, start + shift : end + shift]
            for i in range(len(is_connected)):
                is_connected[i] = abs(neighbor_values[i] - centre_values[i]) < np.float32(_MAX_DEPTH_STEP_M)
                sums[9, i] += is_connected[i]
            for axis in range(3):
                centre_values, neighbor_values = planes[axis, start:end], planes[axis, start + shift : end + shift]
                for i in range(len(is_connected)):
                    offset = is_connected[i] * (neighbor_values[i] - centre_values[i])
                    sums[axis, i] += column_weight * offset
                    sums[3 + axis, i] += row_weight * offset
                    sums[6 + axis, i] += offset
    return sums


@inline_kernel
def _fit_normals(crop: Floats32) -> None:
    side = crop.shape[1]
    planes = crop.reshape(8, side * side)
    sums, one = _sum_neighbors(planes, side), np.float32(1)
    count, z, curvature, support = (
        sums[9],
        planes[Z, side + 1 :],
        planes[CURVATURE, side + 1 :],
        planes[SUPPORT, side + 1 :],
    )
    scale = np.full(len(count), 1e-20, dtype=np.float32)
    for axis in range(3):
        normal, a, b = planes[NX + axis, side + 1 :], (axis + 1) % 3, (axis + 2) % 3
        for i in range(len(count)):
            normal[i] = sums[3 + a, i] * sums[b, i] - sums[3 + b, i] * sums[a, i]
            scale[i] += normal[i] * normal[i]
    for i in range(len(count)):
        scale[i] = one / np.sqrt(scale[i])
        support[i] = count[i] * np.float32(z[i] > 0) / np.float32(8)
    for axis in range(3):
        normal = planes[NX + axis, side + 1 :]
        for i in range(len(count)):
            normal[i] *= scale[i]
            curvature[i] -= sums[6 + axis, i] * normal[i] / (count[i] + one)


@kernel
def crop_head(
    depth: DepthImage, pinhole: Pinhole, camera_from_head: Floats, radius_m: float, cell_m: float, crop: Floats32
) -> None:
    """Fill `crop` with the points within `radius_m` of the head's centre."""
    centre = np.array(transform_point(camera_from_head, *HEAD_CENTRE_M))
    crop[:] = 0
    if centre[2] > MIN_DISTANCE_M:
        _average_cells(depth, pinhole, centre, radius_m, cell_m, crop)
        _fit_normals(crop)
