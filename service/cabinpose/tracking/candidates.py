"""Head proposals: image locations with a solid centre and free space above and to the sides."""

import math

import numpy as np

from cabinpose.frame import NO_RETURN, DepthImage
from cabinpose.geometry.jit import inline_kernel, kernel
from cabinpose.geometry.projection import Pinhole, deproject_pixel
from cabinpose.geometry.transforms import Floats
from cabinpose.tracking.crop import MIN_DISTANCE_M

_GRID_RAD, _MAX_GRID_SIDE = 0.02, 120
_INNER_M, _OUTER_M = 0.045, 0.14
_SURFACE_TO_CENTRE_M = 0.07
_SUPPRESSION_RADIUS_M = 0.11
_MIN_SCORE = 0.7
_MAX_CANDIDATES = 24


@kernel
def _read_depth_m(depth: DepthImage, scale_m: float, row: float, column: float) -> float:
    if not (0 <= row < depth.shape[0] and 0 <= column < depth.shape[1]):
        return 0.0
    value = depth[int(row), int(column)]
    return 0.0 if value == NO_RETURN else float(value * scale_m)


@kernel
def find_head_candidates(depth: DepthImage, pinhole: Pinhole, up_camera: Floats, max_distance_m: float) -> Floats:
    """Return head centres in the camera frame, by descending score."""
    fx, fy, scale_m = pinhole.fx, pinhole.fy, pinhole.depth_scale_m
    stride = max(round(fx * _GRID_RAD), max(depth.shape[0], depth.shape[1]) // _MAX_GRID_SIDE, 1)
    rows, columns = range(stride // 2, depth.shape[0], stride), range(stride // 2, depth.shape[1], stride)
    column_steps, row_steps = np.empty(8), np.empty(8)
    for k in range(8):
        angle = math.atan2(up_camera[1], up_camera[0]) + (k - 3) * (math.pi / 4)
        column_steps[k], row_steps[k] = fx * math.cos(angle), fy * math.sin(angle)
    # Clearance below the centre has little weight, because the shoulders are there.
    clearance_weights = (0.05, 0.15, 0.2, 0.2, 0.2, 0.15, 0.05, 0.0)
    detections = np.empty((len(rows) * len(columns), 4))
    count = 0
    for row in rows:
        for column in columns:
            z = _read_depth_m(depth, scale_m, float(row), float(column))
            if not MIN_DISTANCE_M < z < max_distance_m - _SURFACE_TO_CENTRE_M:
                continue
            score = 0.0
            for k in range(8):
                right, down = column_steps[k] / z, row_steps[k] / z
                inner = _read_depth_m(depth, scale_m, row + _INNER_M * down, column + _INNER_M * right)
                outer = _read_depth_m(depth, scale_m, row + _OUTER_M * down, column + _OUTER_M * right)
                # Missing pixels and occluders, such as the steering wheel, get a neutral score.
                if inner == 0 or inner < z - 0.08:
                    score += 0.05
                else:
                    score += 0.125 if -0.035 < inner - z < 0.06 else -0.06 * (inner > z + 0.12)
                if outer == 0 or outer < z - 0.12:
                    score += clearance_weights[k] * (1.0 if outer == 0 else 0.5)
                else:
                    score += clearance_weights[k] * min(max((outer - z - 0.03) / 0.1, 0.0), 1.0)
                score -= 0.06 * (abs(outer - z) < 0.03)
            if score > _MIN_SCORE:
                x, y, z = deproject_pixel(pinhole, float(column), float(row), z)
                range_scale = 1 + _SURFACE_TO_CENTRE_M / math.sqrt(x * x + y * y + z * z)
                detections[count, 0], detections[count, 1], detections[count, 2] = (
                    x * range_scale,
                    y * range_scale,
                    z * range_scale,
                )
                detections[count, 3] = score
                count += 1
    return _suppress_non_maxima(detections[:count])


@inline_kernel
def _suppress_non_maxima(detections: Floats) -> Floats:
    """Non-maximum suppression. Each peak is the weighted mean of the nearby detections with a similar score."""
    peaks = np.zeros((_MAX_CANDIDATES, 3))
    for count in range(_MAX_CANDIDATES):
        x = y = z = best_score = 0.0
        for i in range(len(detections)):
            if detections[i, 3] > best_score:
                x, y, z, best_score = detections[i, 0], detections[i, 1], detections[i, 2], detections[i, 3]
        if best_score == 0:
            return peaks[:count]
        total = 0.0
        for i in range(len(detections)):
            distance_m2 = (detections[i, 0] - x) ** 2 + (detections[i, 1] - y) ** 2 + (detections[i, 2] - z) ** 2
            if distance_m2 < _SUPPRESSION_RADIUS_M**2:
                weight = max(detections[i, 3] - best_score + 0.25, 0.0) * (distance_m2 < 0.06**2)
                for axis in range(3):
                    peaks[count, axis] += weight * detections[i, axis]
                total += weight
                detections[i, 3] = 0
        for axis in range(3):
            peaks[count, axis] /= total
    return peaks
