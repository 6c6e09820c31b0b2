import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from cabinpose import Tracker
from cabinpose.geometry.projection import make_pinhole
from cabinpose.geometry.transforms import make_transform
from cabinpose.tracking.filter_lag import FilterLagEstimator
from cabinpose.tracking.interfaces import DepthFrame
from cabinpose_train.simulation.bodies import load_test_bodies
from cabinpose_train.simulation.distortion import TemporalFilter
from cabinpose_train.simulation.drive import Drive, Scenario
from cabinpose_train.simulation.motion import make_minimum_jerk_motion
from support.column_drive import CAMERA, FRAME_NS, IMAGES, LABELS, compute_errors_deg, track_images


def filter_images(images, temporal_filter):
    filtered_m = images[0] / 1000
    for image in images:
        filtered_m = temporal_filter.blend_frames(filtered_m, image / 1000)
        yield np.rint(filtered_m * 1000).astype(np.uint16)


def render_swaying_surface(noise_mm, frame_count=200):
    rng, (rows, columns) = np.random.default_rng(0), np.indices(IMAGES[0].shape)
    for index in range(frame_count):
        surface_mm = 700 + 15 * np.sin((columns + 0.5 * np.sin(index / 15)) / 8) + 5 * np.cos(rows / 9)
        yield np.rint(surface_mm + rng.normal(0, noise_mm, rows.shape)).astype(np.uint16)


def estimate_lag_frames(images, position_m=(0, 0, 0.7)):
    estimator, pose = FilterLagEstimator(max_frame_gap_s=0.35), make_transform(np.eye(3), position_m)
    for index, image in enumerate(images):
        estimator.update(DepthFrame(image, make_pinhole(CAMERA), index * FRAME_NS), pose)
    return estimator.lag_s * 1e9 / FRAME_NS


@pytest.mark.parametrize("alpha", [0.15, 0.25, 0.4])
def test_estimates_lag_of_moving_average(alpha):
    images = filter_images(list(render_swaying_surface(2.0)), TemporalFilter(alpha))
    assert 0.4 < estimate_lag_frames(images) / (1 / alpha - 1) < 1.5


@pytest.mark.parametrize("noise_mm", [0.3, 2.0, 10.0])
def test_unfiltered_stream_has_no_lag(noise_mm):
    assert estimate_lag_frames(render_swaying_surface(noise_mm)) == 0


def test_filter_that_starts_later_is_found():
    images = list(render_swaying_surface(2.0, 600))
    assert estimate_lag_frames([*images[:300], *filter_images(images[300:], TemporalFilter(0.2))]) > 1.5


def test_repeated_frames_have_no_lag():
    assert estimate_lag_frames(image for image in render_swaying_surface(2.0) for _ in range(2)) == 0


@pytest.mark.parametrize("position_m", [(0, 0, 1.2), (5, -5, 0.3), (0, 0, 0)])
def test_pixels_off_the_head_are_ignored(position_m):
    images = filter_images(list(render_swaying_surface(2.0, 30)), TemporalFilter(0.2))
    assert estimate_lag_frames(images, position_m) == 0


@pytest.mark.parametrize("temporal_filter", [TemporalFilter(0.15), TemporalFilter(0.1, 0.03, fills_holes=True)])
def test_lagging_poses_are_degraded(default_model, temporal_filter):
    results = track_images(Tracker(CAMERA, default_model), filter_images(IMAGES, temporal_filter))
    indices = [index for index, result in enumerate(results) if result.pose]
    results = [results[index] for index in indices]
    errors_deg, states = compute_errors_deg(results, LABELS[indices]), np.array([result.state for result in results])
    assert set(states[errors_deg > 12]) == {"degraded"}
    assert "temporal filter" in results[errors_deg.argmax()].reason
    assert (states == "tracking").mean() > 0.1


@pytest.mark.parametrize("turn_deg", [(70, 0, 0), (-60, 5, 0), (0, 40, 0)])
def test_onset_of_abrupt_turn_from_rest_is_degraded(default_model, turn_deg):
    motion = make_minimum_jerk_motion([1.5, 1.9], [(0, 0, 0), turn_deg])
    temporal_filter = TemporalFilter(0.1, 0.03, fills_holes=True)
    scenario = Scenario(
        duration_s=2, mount="mirror", talking=False, head_motion=motion, temporal_filter=temporal_filter
    )
    tracker, tracking_errors_deg = Tracker(scenario.intrinsics, default_model), []
    for labelled in Drive(scenario, load_test_bodies(), 954):
        result = tracker.step(labelled.frame.depth, labelled.frame.time_ns)
        if result.state == "tracking":
            error = Rotation.from_matrix(result.head.camera_from_head[:3, :3].T @ labelled.camera_from_head[:3, :3])
            tracking_errors_deg.append(np.degrees(error.magnitude()))
    assert len(tracking_errors_deg) > 45
    assert max(tracking_errors_deg) < 15
