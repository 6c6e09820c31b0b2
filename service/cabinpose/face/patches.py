"""Extraction of the two eye patches and the mouth patch at the positions that the head pose gives.

Each patch has a view frame: x toward the camera, z the head's up with its x component removed, and y = z cross x.
"""

import math

import numpy as np
from numpy.typing import NDArray

from cabinpose.face import layout
from cabinpose.face.resolution import MAX_PIXEL_MM, MAX_VIEW_ANGLE_DEG
from cabinpose.face.sampling import Pixel, sample_patch, write_conditions
from cabinpose.frame import AmplitudeImage, DepthImage
from cabinpose.geometry.jit import inline_kernel, kernel
from cabinpose.geometry.projection import Pinhole, project_point
from cabinpose.geometry.transforms import Floats, Floats32, transform_point

LEFT_EYE, RIGHT_EYE, MOUTH = 0, 1, 2

PATCH_VIEW = np.dtype(
    [
        ("camera_from_view", np.float64, (3, 3)),
        ("pixel_mm", np.float64),
        ("forward_y", np.float64),
        ("reason", np.int64),
    ]
)
"""`camera_from_view` has its y axis negated for the right eye, whose patch is mirrored. `reason` indexes
`layout.REASONS`, and is `layout.USABLE` unless geometry alone rules the patch out. `forward_y` is the y of the head's
forward axis in that view frame, which is positive for the eye that is farther from the camera."""

CENTERS_HEAD_M = ((0.014, 0.0315, -0.001), (0.014, -0.0315, -0.001), (0.026, 0.0, -0.073))
_MIN_VIEW_COSINE = math.cos(math.radians(MAX_VIEW_ANGLE_DEG))
_MIN_DISTANCE_M = 0.1
_PROBE_SPACING_M = 0.008
_OCCLUDER_CLEARANCE_M = 0.045
"""A surface this far in front of the skin is an occluder. The lenses of glasses are nearer than that."""


@kernel
def extract_patches(
    amplitude: AmplitudeImage,
    depth: DepthImage,
    pinhole: Pinhole,
    camera_from_head: Floats,
    eye_patches: Floats32,
    eye_conditions: Floats32,
    mouth_patches: Floats32,
    views: NDArray[np.void],
) -> None:
    """Fill the network's three inputs, and one `PATCH_VIEW` each for `LEFT_EYE`, `RIGHT_EYE` and `MOUTH`."""
    for index in range(3):
        head_x, head_y, head_z = CENTERS_HEAD_M[index]
        x, y, z = transform_point(camera_from_head, head_x, head_y, head_z)
        view = views[index]
        if z < _MIN_DISTANCE_M:
            view["reason"] = layout.OUT_OF_VIEW
            continue
        axes = view["camera_from_view"]
        _write_view_axes(camera_from_head, x, y, z, -1.0 if index == RIGHT_EYE else 1.0, axes)
        patch = mouth_patches[0, 0] if index == MOUTH else eye_patches[index, 0]
        step_m = (layout.MOUTH_PATCH_MM if index == MOUTH else layout.EYE_PATCH_MM) / 1000 / len(patch)
        center = project_point(pinhole, x, y, z)
        right = _project_step(pinhole, x, y, z, axes, 1, step_m)
        contrast = sample_patch(amplitude, center, right, _project_step(pinhole, x, y, z, axes, 2, -step_m), patch)

        pixel_mm = view["pixel_mm"] = 1000 * z / min(pinhole.fx, pinhole.fy)
        if index != MOUTH:
            forward_y, forward_z = (
                _dot_columns(camera_from_head, 0, axes, 1),
                _dot_columns(camera_from_head, 0, axes, 2),
            )
            view["forward_y"] = forward_y
            write_conditions(pixel_mm, forward_y, forward_z, contrast, eye_conditions[index])
        if _dot_columns(camera_from_head, 0, axes, 0) < _MIN_VIEW_COSINE:
            view["reason"] = layout.HEAD_TURNED
        elif pixel_mm > MAX_PIXEL_MM and index != MOUTH:
            view["reason"] = layout.LOW_RESOLUTION
        else:
            view["reason"] = _probe_depth(depth, pinhole, center, z)


@inline_kernel
def _write_view_axes(camera_from_head: Floats, x: float, y: float, z: float, y_sign: float, axes: Floats) -> None:
    scale = -1 / math.sqrt(x * x + y * y + z * z)
    axes[0, 0], axes[1, 0], axes[2, 0] = scale * x, scale * y, scale * z
    up_along_x = _dot_columns(camera_from_head, 2, axes, 0)
    for row in range(3):
        axes[row, 2] = (camera_from_head[row, 2] - up_along_x * axes[row, 0]) / math.sqrt(1 + 1e-9 - up_along_x**2)
    for row in range(3):
        second, third = (row + 1) % 3, (row + 2) % 3
        axes[row, 1] = y_sign * (axes[second, 2] * axes[third, 0] - axes[third, 2] * axes[second, 0])


@inline_kernel
def _dot_columns(first: Floats, first_column: int, second: Floats, second_column: int) -> float:
    total = 0.0
    for row in range(3):
        total += first[row, first_column] * second[row, second_column]
    return total


@inline_kernel
def _project_step(pinhole: Pinhole, x: float, y: float, z: float, axes: Floats, axis: int, step_m: float) -> Pixel:
    """The image displacement of a step along one of `axes`, to first order."""
    scale = step_m / z
    column = pinhole.fx * scale * (axes[0, axis] - axes[2, axis] * x / z)
    return column, pinhole.fy * scale * (axes[1, axis] - axes[2, axis] * y / z)


@inline_kernel
def _probe_depth(depth: DepthImage, pinhole: Pinhole, center: Pixel, z_m: float) -> int:
    """Test a 3x3 grid around `center` for the image border, and for a surface in front of the face."""
    spacing_px = _PROBE_SPACING_M * pinhole.fx / z_m
    occluded_count = 0
    for down in range(-1, 2):
        for right in range(-1, 2):
            column, row = center[0] + right * spacing_px + 0.5, center[1] + down * spacing_px + 0.5
            if not (0 <= column < depth.shape[1] and 0 <= row < depth.shape[0]):
                return layout.OUT_OF_VIEW
            occluded_count += 0 < depth[int(row), int(column)] * pinhole.depth_scale_m < z_m - _OCCLUDER_CLEARANCE_M
    return layout.OCCLUSION if occluded_count >= 6 else layout.USABLE
