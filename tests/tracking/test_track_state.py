"""State transitions of `HeadTracker`, driven by altering the real regressor's estimates."""

import itertools
import math

import numpy as np

from cabinpose import Mount
from cabinpose.geometry.projection import make_pinhole
from cabinpose.geometry.transforms import transform_from_euler_deg
from cabinpose.tracker import make_lstm_filter
from cabinpose.tracking.config import TrackerConfig
from cabinpose.tracking.head_tracker import HeadTracker
from cabinpose.tracking.interfaces import DepthFrame
from cabinpose.tracking.pose_correction import get_head_centre, make_pose_from_centre
from cabinpose.tracking.registration.filter import RegistrationFilter
from cabinpose.tracking.regressor import NetworkRegressor
from support.column_drive import CAMERA, FRAME_NS, LABELS, compute_errors_deg, get_calm_image

FAULT_INDEX = 45


def run_with_altered_estimates(model, alter_estimate, frame_count, filters=()):
    """Return the results from `FAULT_INDEX` on, where `alter_estimate(estimate, initial_pose)` starts to apply."""
    networks = model.tracking

    class AlteredRegressor(NetworkRegressor):
        def estimate_pose(self, frame, initial_pose):
            estimate = super().estimate_pose(frame, initial_pose)
            return alter_estimate(estimate, initial_pose) if frame.time_ns >= FAULT_INDEX * FRAME_NS else estimate

    regressor = AlteredRegressor(networks.extractor, networks.preprocessing)
    tracker = HeadTracker(regressor, filters, [], Mount(), TrackerConfig(networks.detection_threshold), 0.15)
    frames = (
        DepthFrame(get_calm_image(index), make_pinhole(CAMERA), index * FRAME_NS)
        for index in range(FAULT_INDEX + frame_count)
    )
    return [tracker.step(frame) for frame in frames][FAULT_INDEX:]


def set_rotation_std(estimate, std_deg):
    return estimate._replace(std=np.array([math.radians(std_deg) / math.sqrt(3)] * 3 + [0.003] * 3))


def test_uncertain_estimate_is_degraded(default_model):
    results = run_with_altered_estimates(default_model, lambda estimate, _: set_rotation_std(estimate, 7), 5)
    assert {(result.state, result.reason) for result in results} == {
        ("degraded", "too little of the face is seen clearly")
    }


def test_second_pass_with_no_points_keeps_first_estimate(default_model):
    pass_indices = itertools.count()

    def alter_estimate(estimate, _):
        if next(pass_indices) == 0:
            return set_rotation_std(estimate, 9)
        return estimate._replace(presence_logit=-math.inf, embedding=np.empty(0, np.float32), point_count=0)

    (result,) = run_with_altered_estimates(default_model, alter_estimate, 1, [make_lstm_filter(default_model)])
    assert result.state == "degraded"


def test_very_uncertain_estimate_gives_no_pose(default_model):
    result = run_with_altered_estimates(default_model, lambda estimate, _: set_rotation_std(estimate, 40), 1)[0]
    assert result.pose is None
    assert "which way it faces" in result.reason


def test_head_facing_away_from_camera_is_degraded(default_model):
    def rotate_estimate(estimate, _):
        rotation = estimate.camera_from_head @ transform_from_euler_deg(120.0, 0.0, 0.0)
        centre_m = np.array(get_head_centre(estimate.camera_from_head))
        return estimate._replace(camera_from_head=make_pose_from_centre(rotation, centre_m))

    result = run_with_altered_estimates(default_model, rotate_estimate, 1)[0]
    assert (result.state, result.reason) == ("degraded", "the head is turned more than 90 degrees from the camera")


def test_conflict_with_head_model_is_degraded(default_model):
    def rotate_estimate(estimate, _):
        return estimate._replace(camera_from_head=estimate.camera_from_head @ transform_from_euler_deg(0.0, 0.0, 30.0))

    results = run_with_altered_estimates(default_model, rotate_estimate, 8, [RegistrationFilter()])
    first_degraded = next(result for result in results if result.state == "degraded")
    assert first_degraded.reason == "the network and the driver's learned head shape disagree"


def test_low_score_drops_track_after_budget(default_model):
    results = run_with_altered_estimates(
        default_model, lambda estimate, _: set_rotation_std(estimate, 3)._replace(presence_logit=1.0), 60
    )
    # The budget is the one second of good frames before the fault.
    assert {result.state for result in results[:44]} == {"degraded"}
    assert {result.state for result in results[47:]} == {"no_head"}


def test_redetection_replaces_wrong_uncertain_pose(default_model):
    altered_estimates = []

    def alter_first_estimate(estimate, _):
        if altered_estimates:
            return estimate
        wrong_pose = estimate.camera_from_head @ transform_from_euler_deg(0.0, 0.0, 50.0)
        altered_estimates.append(
            set_rotation_std(estimate, 12)._replace(camera_from_head=wrong_pose, correction_deg=0.0)
        )
        return altered_estimates[0]

    results = run_with_altered_estimates(default_model, alter_first_estimate, 1)
    assert results[0].state == "tracking"
    assert compute_errors_deg(results, LABELS[FAULT_INDEX : FAULT_INDEX + 1]) < 5
