"""Helpers for interactive use: load a calibration as a Mount, and draw a pose on an image."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from cabinpose.calibration.file import read_calibration
from cabinpose.errors import InputError
from cabinpose.frame import NO_RETURN, Intrinsics
from cabinpose.message import Pose
from cabinpose.mount import Mount

_AXIS_LENGTH_M = 0.1
_AXIS_COLOURS = ((255, 60, 60), (60, 220, 60), (70, 130, 255))
_MIN_DRAWN_DEPTH_M = 0.01
_PIXELS_PER_LINE_WIDTH = 200


def load_calibration(path: str | Path, mount: Mount | None = None) -> Mount:
    """Return the Mount of a file from `cabinpose calibrate`. `mount` adds a camera position or a seat region."""
    return read_calibration(Path(path)).apply_to_mount(mount or Mount())


def draw_pose(
    image: NDArray[Any], pose: Pose | None, intrinsics: Intrinsics, mount: Mount | None = None
) -> Image.Image:
    """Return an RGB copy of `image` with the head's axes: x (forward) red, y (left) green and z (up) blue.

    `image` is a depth, amplitude or uint8 RGB image. `mount` must be the one with which `pose` was estimated.
    """
    size = intrinsics.height, intrinsics.width
    if image.shape != size and not (image.shape == (*size, 3) and image.dtype == np.uint8):
        raise InputError(f"image is {image.dtype} with shape {image.shape}; expected {size}, or uint8 {(*size, 3)}")
    canvas = Image.fromarray(image if image.ndim == 3 else _stretch_contrast(image)).convert("RGB")
    if pose is None:
        return canvas
    mount = mount or Mount()
    forward, left = np.reshape(pose.rotation_6d, (2, 3))
    offsets_m = _AXIS_LENGTH_M * np.array((np.zeros(3), forward, left, np.cross(forward, left)))
    x, y, z = ((offsets_m + pose.position_m - mount.camera_position_m) @ mount.get_rotation()).T
    if z.min() < _MIN_DRAWN_DEPTH_M:
        raise InputError(f"the pose is not in front of the camera (z = {z[0]:.2f} m); pass the tracker's mount")
    columns, rows = np.rint((intrinsics.fx * x / z + intrinsics.cx, intrinsics.fy * y / z + intrinsics.cy))
    origin, *tips = zip(columns, rows, strict=True)
    draw = ImageDraw.Draw(canvas)
    for axis in np.argsort(-z[1:]):  # the nearest axis is drawn last
        draw.line((origin, tips[axis]), _AXIS_COLOURS[axis], width=1 + intrinsics.width // _PIXELS_PER_LINE_WIDTH)
    return canvas


def _stretch_contrast(image: NDArray[Any]) -> NDArray[np.uint8]:
    """Map the 1st to 99th percentile of the valid pixels to 32 to 255. Invalid pixels become black."""
    is_valid = np.isfinite(image) & (image > 0) & (image != NO_RETURN)
    low, high = np.percentile(image[is_valid], (1, 99)) if is_valid.any() else (0, 1)
    return np.asarray(np.where(is_valid, np.interp(image, (low, high), (32, 255)), 0), np.uint8)
