"""Combination of the network's two per-eye outputs into one closure logit and one gaze direction."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cabinpose.face import layout
from cabinpose.face.resolution import MAX_GAZE_PIXEL_MM
from cabinpose.geometry.jit import inline_kernel, kernel
from cabinpose.geometry.transforms import Floats, Floats32, rotate_vector

MIN_USABLE_PROBABILITY = 0.5
_MAX_SHARED_CAUSE_PROBABILITY = 0.4
"""Sunglasses and projector dots affect both eyes, so their mean probability rules out both."""
_PAIR_REDUNDANCY = 0.25
"""The two eyes' errors are correlated, so their sum overstates the evidence."""
_PAIR_STD_SCALE = 0.9
_FAR_EYE_START, _FAR_EYE_END, _FAR_EYE_WEIGHT = math.sin(math.radians(15)), math.sin(math.radians(40)), 0.3
"""Over this range of head yaw, the farther eye's weight falls from 1: it is foreshortened and lies beside the nose."""
_REASON_COUNT = len(layout.REASONS)


class FusedEyes(NamedTuple):
    """With no usable eye, `reason` is not `layout.USABLE` and `closed_logit` is 0."""

    reason: int
    closed_logit: float
    left_usable_probability: float
    right_usable_probability: float
    left_aperture_mm: float
    right_aperture_mm: float
    aperture_mm: float
    gaze_yaw_deg: float
    gaze_pitch_deg: float
    gaze_yaw_std_deg: float
    gaze_pitch_std_deg: float
    """The deviations are infinite where the pixels are too coarse for gaze."""


@kernel
def fuse_eyes(outputs: Floats32, views: NDArray[np.void], vehicle_from_camera: Floats) -> tuple[float, ...]:
    """Return the fields of `FusedEyes`. `outputs` and `views` have the left eye first."""
    probabilities = _compute_reason_probabilities(outputs, views)
    left, right = probabilities[0, layout.USABLE], probabilities[1, layout.USABLE]
    eye_count, closed_logit, aperture_mm, min_view_weight = 0, 0.0, 0.0, 1.0
    gaze_x, gaze_y, gaze_z, total_weight, yaw_std, pitch_std = 0.0, 0.0, 0.0, 1e-9, 0.0, 0.0
    for eye in range(2):
        if probabilities[eye, layout.USABLE] < MIN_USABLE_PROBABILITY:
            continue
        eye_count += 1
        turn = (views[eye]["forward_y"] - _FAR_EYE_START) / (_FAR_EYE_END - _FAR_EYE_START)
        view_weight = 1 - (1 - _FAR_EYE_WEIGHT) * min(max(turn, 0.0), 1.0)
        min_view_weight = min(min_view_weight, view_weight)
        closed_logit += outputs[eye, layout.CLOSED_LOGIT] * probabilities[eye, layout.USABLE] * view_weight
        aperture_mm += 10 * outputs[eye, layout.APERTURE_CM]
        if views[eye]["pixel_mm"] > MAX_GAZE_PIXEL_MM:
            continue
        yaw, pitch = float(outputs[eye, layout.GAZE_YAW]), float(outputs[eye, layout.GAZE_PITCH])
        eye_yaw_std = math.exp(outputs[eye, layout.GAZE_YAW_LOG_STD])
        eye_pitch_std = math.exp(outputs[eye, layout.GAZE_PITCH_LOG_STD])
        weight = 1 / (eye_yaw_std * eye_pitch_std)
        forward, left_of_view = math.cos(pitch) * math.cos(yaw), math.cos(pitch) * math.sin(yaw)
        x, y, z = rotate_vector(views[eye]["camera_from_view"], forward, left_of_view, -math.sin(pitch))
        gaze_x, gaze_y, gaze_z = gaze_x + weight * x, gaze_y + weight * y, gaze_z + weight * z
        yaw_std, pitch_std = yaw_std + weight * eye_yaw_std, pitch_std + weight * eye_pitch_std
        total_weight += weight

    reason, largest = layout.USABLE, 0.0
    if eye_count == 0:
        for candidate in range(1, _REASON_COUNT):
            if probabilities[0, candidate] + probabilities[1, candidate] > largest:
                reason, largest = candidate, probabilities[0, candidate] + probabilities[1, candidate]
    std_scale = math.degrees(_PAIR_STD_SCALE if eye_count == 2 else 1.0) / total_weight
    gaze_x, gaze_y, gaze_z = rotate_vector(vehicle_from_camera, gaze_x, gaze_y, gaze_z)
    return (
        reason,
        closed_logit * (1 - _PAIR_REDUNDANCY * min_view_weight if eye_count == 2 else 1.0),
        left,
        right,
        10.0 * max(outputs[0, layout.APERTURE_CM], 0.0),
        10.0 * max(outputs[1, layout.APERTURE_CM], 0.0),
        aperture_mm / max(eye_count, 1),
        math.degrees(math.atan2(gaze_y, gaze_x)),
        -math.degrees(math.atan2(gaze_z, math.hypot(gaze_x, gaze_y))),
        yaw_std * std_scale if yaw_std else math.inf,
        pitch_std * std_scale if pitch_std else math.inf,
    )


@inline_kernel
def _compute_reason_probabilities(outputs: Floats32, views: NDArray[np.void]) -> Floats:
    """Shape (2, len(layout.REASONS)). A reason that geometry gave is certain."""
    probabilities = np.zeros((2, _REASON_COUNT))
    shared_probability, judged_count = 0.0, 0
    for eye in range(2):
        if views[eye]["reason"] != layout.USABLE:
            probabilities[eye, views[eye]["reason"]] = 1.0
            continue
        total = 0.0
        for index in range(layout.USABILITY_CLASS_COUNT):
            probabilities[eye, index] = math.exp(min(max(outputs[eye, layout.USABILITY_LOGITS + index], -300.0), 300.0))
            total += probabilities[eye, index]
        for index in range(layout.USABILITY_CLASS_COUNT):
            probabilities[eye, index] /= total
        shared_probability += probabilities[eye, layout.SUNGLASSES] + probabilities[eye, layout.PROJECTOR_DOTS]
        judged_count += 1
    if shared_probability > _MAX_SHARED_CAUSE_PROBABILITY * judged_count:
        probabilities[0, layout.USABLE] = probabilities[1, layout.USABLE] = 0.0
    return probabilities
