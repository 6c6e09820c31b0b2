"""The registration filter.

Point-to-plane ICP against the fused head model gives low-noise relative motion. The mean network estimate gives the
model-to-head transform.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from cabinpose.geometry.transforms import Floats, Floats32, compose, compute_pose_delta, invert, rotation_angle_deg
from cabinpose.inference.bundle import Preprocessing
from cabinpose.tracking.config import MAX_HEAD_SPEED_DEG_S, MAX_HEAD_SPEED_M_S
from cabinpose.tracking.crop import allocate_crop, crop_head
from cabinpose.tracking.interfaces import DepthFrame, PoseEstimate, PoseFilter
from cabinpose.tracking.registration import kalman
from cabinpose.tracking.registration.bias_estimator import ViewBins, allocate_view_bins, get_view_time_s, update_bias
from cabinpose.tracking.registration.head_model import allocate_head_model, integrate_points, select_rigid_points
from cabinpose.tracking.registration.icp import run_point_to_plane_icp
from cabinpose.tracking.registration.prior import compute_registration_prior
from cabinpose.tracking.registration.smear import SmearDetector
from cabinpose.tracking.registration.uncertainty import compute_total_std
from cabinpose.tracking.state import Snapshot, StatefulComponent, export_components, restore_components

_MAX_BEHIND_FRACTION = 0.2
_CONFLICT_DEG, _CONFLICT_STDS = 5.0, 2.5
_MAX_CONFLICT_S = 0.3

# Between keyframes: the prior around the predicted pose, and the limits within which ICP alone is trusted.
_PROPAGATION_STD = np.array((0.06, 0.06, 0.06, 0.0075, 0.0075, 0.0075))
_MAX_INNOVATION_DEG = 2.5
_MAX_PROPAGATED_STD_DEG = 3.0
_MIN_RELATIVE_INLIER_COUNT = 0.85
_MIN_VIEW_TIME_S = 0.25
"""At a newer viewing direction the head model is still growing, and warps unless the network anchors each frame."""


@dataclass
class _RegistrationState:
    head_model: Floats32 = field(default_factory=allocate_head_model)
    view_bins: ViewBins = field(default_factory=allocate_view_bins)
    model_from_head: Floats = field(default_factory=lambda: np.eye(4))
    conflict_s: float = 0.0
    noise_m: float = 0.002
    has_pose: bool = False
    camera_from_model: Floats = field(default_factory=lambda: np.eye(4))
    kalman_state: Floats = field(default_factory=kalman.make_initial_state)
    keyframe_inlier_count: int = 0
    propagated_s: float = 0.0
    """The time from the last keyframe to the last propagated frame."""


class RegistrationFilter(StatefulComponent[_RegistrationState], PoseFilter):
    """Implements `PosePropagator` as well."""

    def __init__(self, preprocessing: Preprocessing | None = None) -> None:
        self._preprocessing = preprocessing = preprocessing or Preprocessing()
        self._crop = allocate_crop(preprocessing.crop_radius_m, preprocessing.cell_m)
        self.reset()

    @override
    def export_state(self) -> Snapshot:
        return super().export_state() | export_components({"smear": self._smear_detector})

    @override
    def restore_state(self, snapshot: Mapping[str, NDArray[Any]]) -> None:
        super().restore_state(snapshot)
        restore_components({"smear": self._smear_detector}, snapshot)

    @override
    def reset(self, *, same_driver: bool = False) -> None:
        if same_driver:
            self._state.has_pose, self._state.propagated_s = False, 0.0
            self._state.kalman_state = kalman.make_initial_state()
        else:
            self._state, self._smear_detector = _RegistrationState(), SmearDetector()

    @override
    def update(self, estimate: PoseEstimate, dt_s: float) -> PoseEstimate:
        camera_from_head, std = estimate.camera_from_head, estimate.std
        frame_dt_s = max(dt_s - self._state.propagated_s, kalman.MIN_DT_S)
        if self._state.conflict_s > _MAX_CONFLICT_S or self._has_position_jumped(estimate, frame_dt_s):
            self._state = _RegistrationState(noise_m=self._state.noise_m)
        state = self._state
        state.propagated_s = 0.0

        expected = compose(camera_from_head, invert(state.model_from_head))
        points = select_rigid_points(estimate.crop, expected)
        predicted = (
            kalman.predict_pose(state.kalman_state, state.camera_from_model, frame_dt_s) if state.has_pose else expected
        )
        prior = compute_registration_prior(expected, std, predicted, frame_dt_s)
        measured, measured_std, state.noise_m, behind_fraction, state.keyframe_inlier_count = run_point_to_plane_icp(
            state.head_model, points, *prior, state.noise_m
        )

        disagreement = compute_pose_delta(measured, expected)
        max_disagreement_deg = _CONFLICT_DEG + _CONFLICT_STDS * estimate.rotation_std_deg
        is_mismatch = behind_fraction > _MAX_BEHIND_FRACTION or rotation_angle_deg(disagreement) > max_disagreement_deg
        if is_mismatch or self._has_rotation_jumped(expected, estimate.rotation_std_deg, frame_dt_s):
            state.conflict_s += dt_s
            self.reset(same_driver=True)
            return estimate._replace(std=np.hypot(std, disagreement / 2), is_inconsistent=True)
        state.conflict_s = max(state.conflict_s - dt_s, 0.0)

        predicted = predicted if state.has_pose else measured
        state.camera_from_model = kalman.update_pose(state.kalman_state, predicted, measured, measured_std, frame_dt_s)
        state.has_pose = True
        angular_velocity_rad_s = kalman.get_angular_velocity_rad_s(state.kalman_state)
        speed_rad_s = math.hypot(*angular_velocity_rad_s.tolist())
        is_smeared = self._smear_detector.update(estimate, state.noise_m, speed_rad_s, dt_s)
        integrate_points(state.head_model, points, measured, state.noise_m)
        state.model_from_head = update_bias(state.view_bins, measured, camera_from_head, std, dt_s)
        total_std = compute_total_std(std, measured_std, disagreement, state.view_bins)
        return estimate._replace(
            camera_from_head=compose(state.camera_from_model, state.model_from_head),
            std=self._smear_detector.add_lag_std(total_std, angular_velocity_rad_s) if is_smeared else total_std,
            is_smeared=is_smeared,
        )

    def propagate(self, frame: DepthFrame, dt_s: float) -> Floats | None:
        state, preprocessing = self._state, self._preprocessing
        if not state.has_pose or get_view_time_s(state.view_bins, state.camera_from_model) < _MIN_VIEW_TIME_S:
            return None
        predicted = kalman.predict_pose(state.kalman_state, state.camera_from_model, dt_s)
        crop_head(frame.depth, frame.pinhole, predicted, preprocessing.crop_radius_m, preprocessing.cell_m, self._crop)
        measured, measured_std, noise_m, _, inlier_count = run_point_to_plane_icp(
            state.head_model, select_rigid_points(self._crop, predicted), predicted, _PROPAGATION_STD, state.noise_m
        )
        speed_rad_s = math.hypot(*kalman.get_angular_velocity_rad_s(state.kalman_state).tolist())
        if (
            self._smear_detector.is_frame_smeared(noise_m, speed_rad_s)
            or inlier_count <= _MIN_RELATIVE_INLIER_COUNT * state.keyframe_inlier_count
            or rotation_angle_deg(measured_std) > _MAX_PROPAGATED_STD_DEG
            or rotation_angle_deg(compute_pose_delta(predicted, measured)) > _MAX_INNOVATION_DEG
        ):
            return None
        state.propagated_s += dt_s
        state.camera_from_model = kalman.update_pose(state.kalman_state, predicted, measured, measured_std, dt_s)
        return compose(state.camera_from_model, state.model_from_head)

    def _has_position_jumped(self, estimate: PoseEstimate, dt_s: float) -> bool:
        """Motion above the speed limit of a head means a discontinuity in the stream, and possibly another person."""
        previous_pose = compose(self._state.camera_from_model, self._state.model_from_head)
        distance_m = math.dist(previous_pose[:3, 3].tolist(), estimate.camera_from_head[:3, 3].tolist())
        return self._state.has_pose and bool(distance_m > MAX_HEAD_SPEED_M_S * dt_s + 5 * estimate.std[3])

    def _has_rotation_jumped(self, camera_from_model: Floats, std_deg: float, dt_s: float) -> bool:
        """True above `MAX_HEAD_SPEED_DEG_S`. The Kalman filter would extrapolate such a jump as a velocity."""
        angle_deg = rotation_angle_deg(compute_pose_delta(self._state.camera_from_model, camera_from_model))
        return self._state.has_pose and angle_deg > MAX_HEAD_SPEED_DEG_S * dt_s + _CONFLICT_STDS * std_deg
