"""Estimates the mount from a driver who faces the road and turns the head to both sides.

The rotation axis of the turns is the vehicle's vertical, and the direction held between them is forward. The estimate
does not depend on the order or timing of the movements, so a recording needs no markers.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cabinpose.calibration.file import Calibration, Quality
from cabinpose.errors import InputError
from cabinpose.geometry.transforms import Floats, invert, make_transform
from cabinpose.message import Message
from cabinpose.mount import Mount

_SEAT_RADIUS_M = 0.35  # includes other drivers and a lean, and excludes the passenger at about 0.7 m
_MIN_TRACKED_S = 3.0
_MAX_FRAME_PERIOD_S = 1.0
_MIN_TURN_DEG, _GOOD_TURN_DEG = 15.0, 30.0
_MIN_HOLD_S, _GOOD_HOLD_S = 1.0, 2.0
_GOOD_WOBBLE_DEG, _MAX_WOBBLE_DEG = 2.5, 6.0
_GOOD_SPREAD_DEG = 2.5
_MAX_HEAD_TILT_DEG = 25.0
_HOLD_RADIUS_DEG = 4.0
_INITIAL_INLIER_RADIUS_DEG = 10.0
_YAW_BIN_DEG = 5.0
_MODE_CANDIDATE_COUNT = 50
_MIN_REPORTED_UNTRACKED_FRACTION = 0.1


@dataclass(frozen=True)
class Observations:
    """The `tracking` frames of a routine, and why the others were unusable."""

    times_s: Floats
    camera_from_head: Floats
    """N x 4 x 4."""
    untracked_reasons: Counter[str | None]


def collect_observations(messages: Iterable[Message], mount: Mount) -> Observations:
    """`mount` is the mount with which `messages` were produced."""
    camera_from_vehicle = invert(make_transform(mount.get_rotation(), mount.camera_position_m))
    times_s, camera_from_head = [], []
    untracked_reasons: Counter[str | None] = Counter()
    for message in messages:
        if message.state == "tracking" and message.pose:
            forward, left = np.reshape(message.pose.rotation_6d, (2, 3))
            rotation = np.column_stack((forward, left, np.cross(forward, left)))
            camera_from_head.append(camera_from_vehicle @ make_transform(rotation, message.pose.position_m))
            times_s.append(message.publish_time_ns * 1e-9)
        else:
            untracked_reasons[message.reason] += 1
    return Observations(np.array(times_s), np.reshape(camera_from_head, (-1, 4, 4)), untracked_reasons)


def estimate_calibration(observations: Observations) -> Calibration:
    """`find_calibration`, whose error also gives the main reason for any unusable frames."""
    try:
        return find_calibration(observations.times_s, observations.camera_from_head)
    except InputError as error:
        untracked_count = observations.untracked_reasons.total()
        untracked_fraction = untracked_count / max(1, untracked_count + len(observations.times_s))
        if untracked_fraction < _MIN_REPORTED_UNTRACKED_FRACTION:
            raise
        reason = observations.untracked_reasons.most_common(1)[0][0]
        raise InputError(f"{error} ({untracked_fraction:.0%} of the frames were unusable: {reason})") from None


def find_calibration(times_s: Floats, camera_from_head: Floats) -> Calibration:
    """Estimate from the N x 4 x 4 poses of the `tracking` frames. Raises InputError, with a hint, if degenerate."""
    intervals_s = np.diff(times_s)
    frame_period_s = float(np.median(intervals_s).clip(0, _MAX_FRAME_PERIOD_S)) if len(intervals_s) else 0.0
    if (tracked_s := len(times_s) * frame_period_s) < _MIN_TRACKED_S:
        raise InputError(
            f"the head was tracked for only {tracked_s:.1f} s, expected at least {_MIN_TRACKED_S:g} s; "
            "aim the camera at the driver's face and complete the routine"
        )
    rotations = camera_from_head[:, :3, :3]
    forwards = rotations[:, :, 0]
    up, off_axis_deg, is_level = _estimate_rotation_axis(rotations)

    mean_forward = _normalize_vector(forwards[is_level].mean(axis=0))
    yaws_deg = _compute_yaws_deg(forwards, mean_forward, up)
    sorted_yaws_deg = np.sort(yaws_deg[is_level])
    trim_count = min(2, len(sorted_yaws_deg) - 1)  # excludes isolated outliers from the extremes
    right_deg, left_deg = sorted_yaws_deg[trim_count], sorted_yaws_deg[-1 - trim_count]
    is_between_turns = is_level & (yaws_deg > right_deg + _MIN_TURN_DEG) & (yaws_deg < left_deg - _MIN_TURN_DEG)
    if not is_between_turns.any():
        raise InputError(
            f"the head turned through only {left_deg - right_deg:.0f} degrees; turn it 45 to the left and to the right"
        )

    road_direction = _find_mode_direction(forwards[is_between_turns], _HOLD_RADIUS_DEG)
    for _ in range(5):  # mean shift
        is_held = _compute_angles_deg(forwards, road_direction) < _HOLD_RADIUS_DEG
        road_direction = _normalize_vector(forwards[is_held].mean(axis=0))
    road_yaw_deg = float(_compute_yaws_deg(road_direction, mean_forward, up))
    hold_s = _count_longest_run(is_held) * frame_period_s
    if hold_s < _MIN_HOLD_S:
        raise InputError(
            f"the head rested for only {hold_s:.1f} s between the left and right turns, expected at least "
            f"{_MIN_HOLD_S:g} s; face the road for 3 s"
        )

    wobble_deg = float(np.sqrt(np.mean(off_axis_deg[is_level & ~is_held] ** 2)))
    head_tilt_deg = float(_compute_angles_deg(_normalize_vector(rotations[is_held, :, 2].mean(axis=0)), up))
    if wobble_deg > _MAX_WOBBLE_DEG or head_tilt_deg > _MAX_HEAD_TILT_DEG:
        raise InputError(
            f"the head did not turn about one upright axis (wobble {wobble_deg:.1f} degrees, limit "
            f"{_MAX_WOBBLE_DEG:g}; tilt {head_tilt_deg:.0f}, limit {_MAX_HEAD_TILT_DEG:g}); "
            "turn it left and right, along the horizon"
        )

    left = _normalize_vector(np.cross(up, road_direction))
    return Calibration(
        vehicle_from_camera=np.round((np.cross(left, up), left, up), 6).tolist(),
        seat_centre_camera_m=np.median(camera_from_head[is_held, :3, 3], axis=0).round(4).tolist(),
        seat_radius_m=_SEAT_RADIUS_M,
        quality=_grade_quality(
            turn_left_deg=float(left_deg) - road_yaw_deg,
            turn_right_deg=road_yaw_deg - float(right_deg),
            wobble_deg=wobble_deg,
            road_hold_s=hold_s,
            road_spread_deg=float(np.sqrt(np.mean(_compute_angles_deg(forwards[is_held], road_direction) ** 2))),
        ),
    )


def is_right_turn_first(observations: Observations, calibration: Calibration, start_time_s: float = -np.inf) -> bool:
    """Whether, from `start_time_s`, the right turn precedes the left, as it does in a mirrored image of the routine."""
    forwards_camera = observations.camera_from_head[observations.times_s >= start_time_s, :3, 0]
    x, y, z = np.array(calibration.vehicle_from_camera) @ forwards_camera.T
    yaws_deg = np.degrees(np.arctan2(y, x))
    is_level = abs(z) < np.sin(np.radians(_MAX_HEAD_TILT_DEG))
    left_indices = np.flatnonzero(is_level & (yaws_deg > _MIN_TURN_DEG))
    right_indices = np.flatnonzero(is_level & (yaws_deg < -_MIN_TURN_DEG))
    return bool(len(left_indices) and len(right_indices) and np.median(right_indices) < np.median(left_indices))


def _estimate_rotation_axis(rotations: Floats) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """Return the axis in the camera frame, each frame's deviation from it, and the inlier mask, which excludes nods."""
    head_up_axes = rotations[:, :, 2]
    up = _find_mode_direction(head_up_axes, _INITIAL_INLIER_RADIUS_DEG)
    off_axis_deg, threshold_deg = _compute_angles_deg(head_up_axes, up), 2 * _INITIAL_INLIER_RADIUS_DEG
    # Each yaw bin gets the same total weight, so that a long hold does not dominate the turns.
    yaws_deg = _compute_yaws_deg(rotations[:, :, 0], rotations[off_axis_deg.argmin(), :, 0], up)
    bins = ((yaws_deg + 180) / _YAW_BIN_DEG).astype(int)
    for _ in range(10):
        is_inlier = off_axis_deg <= threshold_deg
        weights = 1 / np.maximum(np.bincount(bins[is_inlier])[bins[is_inlier]], 3)
        # The unit vectors u and h that minimise the sum of |R h - u|^2 are the first singular pair of the mean R.
        camera_vectors, _, head_vectors = np.linalg.svd(np.average(rotations[is_inlier], axis=0, weights=weights))
        sign = np.sign(head_vectors[0, 2]) or 1.0
        up = sign * camera_vectors[:, 0]
        off_axis_deg = _compute_angles_deg(rotations @ (sign * head_vectors[0]), up)
        threshold_deg = max(3.0, 3 * float(np.average(off_axis_deg[is_inlier], weights=weights)))
    return up, off_axis_deg, is_inlier


def _find_mode_direction(directions: Floats, radius_deg: float) -> Floats:
    """Return the unit vector, from a subsample of `directions`, with the most neighbours within `radius_deg`."""
    candidates = directions[:: 1 + len(directions) // _MODE_CANDIDATE_COUNT]
    neighbour_counts = np.count_nonzero(candidates @ directions.T > np.cos(np.radians(radius_deg)), axis=1)
    return np.asarray(candidates[neighbour_counts.argmax()])


def _compute_angles_deg(directions: Floats, direction: Floats) -> Floats:
    return np.asarray(np.degrees(np.arccos(np.clip(directions @ direction, -1, 1))))


def _normalize_vector(vector: Floats) -> Floats:
    return np.asarray(vector / np.linalg.norm(vector))


def _compute_yaws_deg(forwards: Floats, reference_forward: Floats, up: Floats) -> Floats:
    left = _normalize_vector(np.cross(up, reference_forward))
    return np.asarray(np.degrees(np.arctan2(forwards @ left, forwards @ np.cross(left, up))))


def _count_longest_run(mask: NDArray[np.bool_]) -> int:
    """Return the length of the longest run of True, after a 3-sample median filter."""
    filtered = np.convolve(mask, np.ones(3), "same") >= 2
    return int(np.diff(np.flatnonzero(np.diff(filtered, prepend=False, append=False)))[::2].max(initial=0))


def _grade_quality(**metrics: float) -> Quality:
    conditions = {
        "Turn further to the left.": metrics["turn_left_deg"] < _GOOD_TURN_DEG,
        "Turn further to the right.": metrics["turn_right_deg"] < _GOOD_TURN_DEG,
        "Keep the eyes on the horizon while turning.": metrics["wobble_deg"] > _GOOD_WOBBLE_DEG,
        "Face the road for longer.": metrics["road_hold_s"] < _GOOD_HOLD_S,
        "Keep the head still while facing the road.": metrics["road_spread_deg"] > _GOOD_SPREAD_DEG,
    }
    advice = [text for text, applies in conditions.items() if applies]
    rounded = {name: round(value, 1) for name, value in metrics.items()}
    return Quality.model_validate({"grade": "fair" if advice else "good", "advice": advice, **rounded})
