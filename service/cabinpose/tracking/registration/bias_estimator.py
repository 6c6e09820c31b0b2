"""The model-to-head transform: the mean offset of the network's estimates, balanced over viewing directions.

The network's errors are correlated within a viewing direction, so each direction's weight saturates.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cabinpose.geometry.jit import kernel
from cabinpose.geometry.transforms import Floats, compute_pose_delta, invert, transform_from_delta

ViewBins = NDArray[np.void]

_VIEW_BIN = np.dtype([("offset", "f8", 6), ("precision", "f8", 6), ("frame_count", "f8")])
_BINS_PER_AXIS = 9
_AZIMUTH_BIN_RAD, _ELEVATION_BIN_RAD = 0.3, 0.25
_REFERENCE_RATE_HZ, _MAX_SAMPLE_S = 30.0, 0.1  # frame counts are in frames of this rate
_MAX_FRAME_COUNT = 200.0
_CORRELATED_FRAME_COUNT = 20.0
_DECAY_TIME_S = 120.0


def allocate_view_bins() -> ViewBins:
    return np.zeros(_BINS_PER_AXIS**2, _VIEW_BIN)


@kernel
def get_residual_variance_fraction(view_bins: ViewBins) -> float:
    """Return the fraction of the network's variance that averaging has not yet removed."""
    frame_count = 0.0
    for index in range(len(view_bins)):
        frame_count += view_bins[index]["frame_count"]
    return 1 / (1 + frame_count / _CORRELATED_FRAME_COUNT)


@kernel
def _compute_view_index(camera_from_model: Floats) -> int:
    camera_m = invert(camera_from_model)[:3, 3]
    azimuth = math.atan2(camera_m[1], camera_m[0])
    elevation = math.atan2(camera_m[2], math.hypot(camera_m[0], camera_m[1]))
    column = min(max(int(azimuth / _AZIMUTH_BIN_RAD + _BINS_PER_AXIS / 2), 0), _BINS_PER_AXIS - 1)
    row = min(max(int(elevation / _ELEVATION_BIN_RAD + _BINS_PER_AXIS / 2), 0), _BINS_PER_AXIS - 1)
    return row * _BINS_PER_AXIS + column


@kernel
def get_view_time_s(view_bins: ViewBins, camera_from_model: Floats) -> float:
    """Return the time for which the head has been seen from this direction."""
    return float(view_bins[_compute_view_index(camera_from_model)]["frame_count"] / _REFERENCE_RATE_HZ)


@kernel
def update_bias(
    view_bins: ViewBins, camera_from_model: Floats, camera_from_head: Floats, std: Floats, dt_s: float
) -> Floats:
    """Add one estimate of the network, and return model_from_head."""
    view: Any = view_bins[_compute_view_index(camera_from_model)]
    offset = compute_pose_delta(camera_from_model, camera_from_head)
    # An estimate is weighted by the time that it covers, since keyframes are not evenly spaced.
    sample_weight = min(dt_s, _MAX_SAMPLE_S) * _REFERENCE_RATE_HZ
    view.frame_count = min(view.frame_count + sample_weight, _MAX_FRAME_COUNT)
    sample_fraction = sample_weight / view.frame_count
    for axis in range(6):
        precision = 1 / std[axis] ** 2
        view.precision[axis] += (precision - view.precision[axis]) * sample_fraction
        gain = sample_fraction * precision / view.precision[axis]
        view.offset[axis] += (offset[axis] - view.offset[axis]) * gain

    weighted_sum, total_weight = np.zeros(6), np.zeros(6)
    decay = math.exp(-dt_s / _DECAY_TIME_S)
    for index in range(len(view_bins)):
        view_bin: Any = view_bins[index]
        if view_bin.frame_count > 0:
            for axis in range(6):
                weight = view_bin.precision[axis] * view_bin.frame_count / (view_bin.frame_count + _MAX_FRAME_COUNT)
                weighted_sum[axis] += weight * view_bin.offset[axis]
                total_weight[axis] += weight
            view_bin.frame_count *= decay
    return transform_from_delta(weighted_sum / total_weight)
