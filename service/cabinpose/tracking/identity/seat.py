"""Geometric tests on the driver's seat. All positions are in the camera frame."""

import math
from collections.abc import Sequence

import numpy as np

from cabinpose.frame import NO_RETURN
from cabinpose.geometry.projection import project_point
from cabinpose.mount import Mount, Vector
from cabinpose.tracking.config import TrackerConfig
from cabinpose.tracking.crop import MIN_DISTANCE_M
from cabinpose.tracking.interfaces import DepthFrame
from cabinpose.tracking.result import Sphere

_PROBE_OFFSETS_M = (-0.04, 0.0, 0.04)
_FREE_SPACE_MARGIN_M = 0.03
_AXIS_OFFSET_SCALE_M = 0.2
_DISTANCE_MARGIN_M, _DISTANCE_SCALE_M = 0.1, 0.15


def get_configured_seat(mount: Mount) -> Sphere | None:
    if mount.seat is None:
        return None
    x, y, z = (mount.get_rotation().T @ np.subtract(mount.seat.centre_m, mount.camera_position_m)).tolist()
    return Sphere((x, y, z), mount.seat.radius_m)


def is_free_space(frame: DepthFrame, centre_m: Vector) -> bool:
    """True if the camera measures surfaces behind `centre_m`. Pixels with no return are no evidence of free space."""
    x, y, z = centre_m
    if z < MIN_DISTANCE_M:
        return False
    height, width = frame.depth.shape
    min_depth = (z + _FREE_SPACE_MARGIN_M) / frame.pinhole.depth_scale_m
    pixels = [project_point(frame.pinhole, x + dx, y + dy, z) for dx in _PROBE_OFFSETS_M for dy in _PROBE_OFFSETS_M]
    depths = [frame.depth[int(row), int(column)] for column, row in pixels if 0 <= row < height and 0 <= column < width]
    return sum(min_depth < int(depth) < NO_RETURN for depth in depths) > len(pixels) / 2


def is_plausible_driver(centre_m: Vector, config: TrackerConfig) -> bool:
    """Whether a camera that is aimed roughly at the driver's seat could see the driver at `centre_m`."""
    x, y, z = centre_m
    is_near = math.hypot(x, y, z) <= config.near_distance_m
    return math.degrees(math.atan2(math.hypot(x, y), z)) <= (config.near_cone_deg if is_near else config.axis_cone_deg)


def compute_driver_costs(centres_m: Sequence[Vector]) -> list[float]:
    """Return a cost for each head. The driver is near the optical axis, and no other head is much nearer the camera."""
    distances_m = [math.hypot(*centre_m) for centre_m in centres_m]
    free_distance_m = min(distances_m) + _DISTANCE_MARGIN_M
    return [
        (math.hypot(x, y) / _AXIS_OFFSET_SCALE_M) ** 2 + (max(distance_m - free_distance_m, 0) / _DISTANCE_SCALE_M) ** 2
        for (x, y, _), distance_m in zip(centres_m, distances_m, strict=True)
    ]
