"""The tracking loop: detect, regress, filter, report. It does no I/O and reads no clock."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from cabinpose.geometry.transforms import (
    Floats,
    compose,
    compute_pose_delta,
    invert,
    make_transform,
    rotation_angle_deg,
)
from cabinpose.mount import Mount
from cabinpose.tracking.confidence import TrackConfidence
from cabinpose.tracking.config import MAX_HEAD_SPEED_M_S, TrackerConfig
from cabinpose.tracking.detector import HeadDetector
from cabinpose.tracking.filter_lag import FilterLagEstimator
from cabinpose.tracking.identity.driver_finder import DriverFinder
from cabinpose.tracking.interfaces import DepthFrame, HeadStage, PoseEstimate, PoseFilter, PosePropagator, PoseRegressor
from cabinpose.tracking.pose_correction import get_head_centre
from cabinpose.tracking.registration.uncertainty import add_person_offset_std
from cabinpose.tracking.regressor import average_passes, iterate_until_converged
from cabinpose.tracking.reporting import make_published_pose
from cabinpose.tracking.result import NO_HEAD_REASON, HeadView, SetupFault, TrackResult
from cabinpose.tracking.setup_diagnosis import SetupDiagnoser
from cabinpose.tracking.state import Snapshot, StatefulComponent, export_components, restore_components


@dataclass
class _TrackState:
    has_seen_driver: bool = False
    is_active: bool = False
    start_ns: int = 0
    last_seen_ns: int = 0
    # The rest describes the last keyframe: a frame on which the regressor ran.
    keyframe_ns: int = 0
    is_reliable: bool = False
    regressed_pose: Floats = field(default_factory=lambda: np.eye(4))
    filtered_pose: Floats = field(default_factory=lambda: np.eye(4))
    std: Floats = field(default_factory=lambda: np.ones(6))
    point_count: int = 0
    latest_pose: Floats = field(default_factory=lambda: np.eye(4))
    """The pose of the last frame, keyframe or not."""


class HeadTracker(StatefulComponent[_TrackState]):
    def __init__(
        self,
        regressor: PoseRegressor,
        filters: Sequence[PoseFilter],
        stages: Sequence[HeadStage],
        mount: Mount,
        config: TrackerConfig,
        crop_radius_m: float,
    ) -> None:
        """If the last filter is a `PosePropagator`, it alone carries the pose between keyframes."""
        self._regressor, self._filters, self._stages = regressor, filters, stages
        self._propagator = filters[-1] if filters and isinstance(filters[-1], PosePropagator) else None
        self._mount, self._config, self._crop_radius_m = mount, config, crop_radius_m
        self._vehicle_from_camera = make_transform(mount.get_rotation(), mount.camera_position_m)
        self._detector = HeadDetector(regressor, self._vehicle_from_camera[2, :3].copy(), config)
        self._confidence = TrackConfidence(config)
        self.reset()

    def reset(self) -> None:
        self._state = _TrackState()
        self._driver_finder = DriverFinder(self._detector, self._mount, self._config)
        self._diagnoser = SetupDiagnoser(self._detector, self._config)
        self._lag_estimator = FilterLagEstimator(self._config.max_frame_gap_s)
        self._reset_stages(same_driver=False)

    def drop_track(self) -> None:
        self._state.is_active = False

    def step(self, frame: DepthFrame) -> TrackResult:
        state, config = self._state, self._config
        if state.has_seen_driver:
            self._lag_estimator.update(frame, state.latest_pose)
        if not (state.is_active and 0 < frame.time_ns - state.last_seen_ns <= config.max_frame_gap_s * 1e9):
            return self._detect(frame)

        camera_from_head = self._propagate(frame)
        # The scan for other heads avoids keyframes, so that no frame has two regressor passes.
        may_scan = camera_from_head is not None or state.keyframe_ns == state.last_seen_ns
        if head := self._driver_finder.find_replacement(frame, get_head_centre(state.latest_pose), may_scan=may_scan):
            return self._start_track(frame, head.estimate.camera_from_head, head.estimate, same_driver=False)
        if camera_from_head is not None:
            return self._report(frame, camera_from_head, None)

        estimate = self._regress(frame)
        if estimate is None:
            return self._detect(frame)
        if estimate.rotation_std_deg > config.redetection_std_deg:
            # A regressor that starts from its own output can stay in a wrong pose, so detect again with no prior.
            head = self._detector.detect_head_near(frame, get_head_centre(estimate.camera_from_head))
            if head and head.is_trackable and _should_replace_track(head.estimate, estimate):
                return self._start_track(frame, head.estimate.camera_from_head, head.estimate, same_driver=True)
            refined = self._regressor.estimate_pose(frame, estimate.camera_from_head)
            estimate = refined if refined.presence_logit >= config.min_presence_logit else estimate
        return self._filter_and_report(frame, estimate, max((frame.time_ns - state.keyframe_ns) / 1e9, config.min_dt_s))

    def initialize_track(
        self, frame: DepthFrame, initial_pose: Floats, detection: PoseEstimate | None = None
    ) -> TrackResult:
        state = self._state
        is_brief_absence = 0 < frame.time_ns - state.last_seen_ns <= self._config.same_driver_timeout_s * 1e9
        is_continuous = is_brief_absence and not self._has_jumped(frame, state.latest_pose, initial_pose)
        return self._start_track(frame, initial_pose, detection, same_driver=state.has_seen_driver and is_continuous)

    @override
    def export_state(self) -> Snapshot:
        return super().export_state() | export_components(self._get_components())

    @override
    def restore_state(self, snapshot: Mapping[str, NDArray[Any]]) -> None:
        super().restore_state(snapshot)
        restore_components(self._get_components(), snapshot)

    def _get_components(self) -> dict[str, object]:
        stages = {type(stage).__name__: stage for stage in (*self._filters, *self._stages)}
        return {
            "confidence": self._confidence,
            "driver_finder": self._driver_finder,
            "filter_lag": self._lag_estimator,
            **stages,
        }

    def _detect(self, frame: DepthFrame) -> TrackResult:
        self.drop_track()
        driver, reason, setup_fault = self._driver_finder.find_driver(frame)
        if driver:
            return self.initialize_track(frame, driver.estimate.camera_from_head, driver.estimate)
        if not setup_fault and (diagnosis := self._diagnoser.diagnose(frame)):
            setup_fault, reason = diagnosis
        return TrackResult(
            "no_head",
            reason,
            ignored_heads_camera_m=self._driver_finder.get_ignored_heads(frame.time_ns),
            seat_region=self._driver_finder.selector.get_seat_region(),
            setup_fault=setup_fault,
        )

    def _start_track(
        self, frame: DepthFrame, initial_pose: Floats, detection: PoseEstimate | None, *, same_driver: bool
    ) -> TrackResult:
        self.drop_track()
        self._reset_stages(same_driver=same_driver)
        estimate = self._regressor.estimate_pose(frame, initial_pose)
        if estimate.presence_logit < self._config.min_presence_logit:
            return TrackResult("no_head", NO_HEAD_REASON)
        if detection:
            estimate = average_passes(
                self._regressor, frame, [detection, estimate], self._config.first_frame_pass_count
            )
        self._state.start_ns = frame.time_ns
        return self._filter_and_report(frame, estimate, self._config.default_dt_s)

    def _reset_stages(self, *, same_driver: bool) -> None:
        self._confidence.reset()
        for pose_filter in self._filters:
            pose_filter.reset(same_driver=same_driver)
        for stage in self._stages:
            stage.reset(same_driver=same_driver)

    def _propagate(self, frame: DepthFrame) -> Floats | None:
        """Return the pose from registration alone, or None if this frame must be a keyframe."""
        state, config = self._state, self._config
        is_keyframe_due = frame.time_ns - state.keyframe_ns >= config.keyframe_interval_s * 1e9
        is_new_track = frame.time_ns - state.start_ns < config.min_track_age_s * 1e9
        is_reliable = state.is_reliable and not self._lag_estimator.is_settling
        if self._propagator is None or is_keyframe_due or is_new_track or not is_reliable:
            return None
        return self._propagator.propagate(frame, max((frame.time_ns - state.last_seen_ns) / 1e9, config.min_dt_s))

    def _regress(self, frame: DepthFrame) -> PoseEstimate | None:
        """Return the tracked head's estimate, or None if it is gone or the regressor has jumped to another head."""
        state, config = self._state, self._config
        # The regressor starts from its own last output, so that it remains an independent check on the filters.
        initial_pose = state.regressed_pose
        if state.last_seen_ns != state.keyframe_ns:
            initial_pose = compose(compose(state.latest_pose, invert(state.filtered_pose)), initial_pose)
        estimate = iterate_until_converged(
            self._regressor, frame, initial_pose, config.tracking_max_iterations, config.tracking_tolerance_deg
        )
        has_jumped = self._has_jumped(frame, initial_pose, estimate.camera_from_head)
        return None if has_jumped or estimate.presence_logit < config.min_presence_logit else estimate

    def _has_jumped(self, frame: DepthFrame, previous_pose: Floats, pose: Floats) -> bool:
        """True if no head can have moved from `previous_pose` to `pose` since the driver was last seen."""
        config, dt_s = self._config, (frame.time_ns - self._state.last_seen_ns) / 1e9
        shift_m = math.dist(get_head_centre(previous_pose), get_head_centre(pose))
        return shift_m > config.jump_margin_m + MAX_HEAD_SPEED_M_S * dt_s

    def _filter_and_report(self, frame: DepthFrame, estimate: PoseEstimate, dt_s: float) -> TrackResult:
        filtered = estimate._replace(filter_lag_s=self._lag_estimator.lag_s, is_smeared=self._lag_estimator.is_settling)
        for pose_filter in self._filters:
            filtered = pose_filter.update(filtered, dt_s)
        self._confidence.update(estimate, filtered, dt_s)
        if lost_reason := self._confidence.get_lost_reason():
            self.drop_track()
            return TrackResult("no_head", lost_reason)

        state, camera_from_head = self._state, filtered.camera_from_head
        reason = self._confidence.get_degraded_reason(filtered)
        diagnosis = self._diagnoser.check_tracked_head(camera_from_head, is_reliable=not reason)
        state.is_reliable = not (reason or diagnosis)
        state.keyframe_ns, state.point_count = frame.time_ns, estimate.point_count
        state.std = add_person_offset_std(filtered.std)
        state.regressed_pose, state.filtered_pose = estimate.camera_from_head, camera_from_head
        centre_m = get_head_centre(camera_from_head)
        self._driver_finder.observe_driver(frame.time_ns, centre_m, dt_s, is_reliable=state.is_reliable)
        if diagnosis:
            return self._report(frame, camera_from_head, diagnosis.reason, diagnosis.fault)
        return self._report(frame, camera_from_head, reason)

    def _report(
        self, frame: DepthFrame, camera_from_head: Floats, reason: str | None, setup_fault: SetupFault | None = None
    ) -> TrackResult:
        state = self._state
        state.has_seen_driver = state.is_active = True
        state.last_seen_ns, state.latest_pose = frame.time_ns, camera_from_head
        result = TrackResult(
            "degraded" if reason else "tracking",
            reason,
            make_published_pose(self._vehicle_from_camera, camera_from_head, state.std),
            HeadView(camera_from_head, self._crop_radius_m, state.point_count),
            ignored_heads_camera_m=self._driver_finder.get_ignored_heads(frame.time_ns),
            seat_region=self._driver_finder.selector.get_seat_region(),
            setup_fault=setup_fault,
        )
        for stage in self._stages:
            result = stage.process(frame, result)
        return result


def _should_replace_track(detected: PoseEstimate, tracked: PoseEstimate) -> bool:
    """True if the detection is both more certain than the track and a different pose."""
    distance_deg = rotation_angle_deg(compute_pose_delta(detected.camera_from_head, tracked.camera_from_head))
    return detected.rotation_std_deg < 0.75 * tracked.rotation_std_deg and distance_deg > 2 * tracked.rotation_std_deg
