import dataclasses

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from cabinpose import InputError, Mount, Tracker
from cabinpose.tracker import make_lstm_filter
from cabinpose.tracking.registration.filter import RegistrationFilter
from support.column_drive import CAMERA, FRAME_NS, IMAGES, LABELS, compute_errors_deg, remove_driver, track_images


def compute_aligned_error_deg(results):
    errors = Rotation.from_quat([result.pose.quaternion_xyzw for result in results]).inv() * Rotation.from_quat(
        LABELS[:, :4]
    )
    return np.degrees((errors.mean().inv() * errors).magnitude()).mean()


def test_tracks_driver_accurately(default_model):
    results = track_images(Tracker(CAMERA, default_model), IMAGES)
    assert {result.state for result in results} == {"tracking"}
    assert compute_errors_deg(results, LABELS).mean() < 2.5
    assert compute_aligned_error_deg(results) < 0.7
    assert np.linalg.norm([result.pose.position_m for result in results] - LABELS[:, 4:], axis=1).mean() < 0.008


def test_each_filter_reduces_error(default_model):
    unfiltered_deg, lstm_deg, default_deg = (
        compute_aligned_error_deg(track_images(Tracker(CAMERA, default_model, filters=filters), IMAGES))
        for filters in ([], [make_lstm_filter(default_model)], None)
    )
    assert lstm_deg < 0.9 * unfiltered_deg
    assert default_deg < 0.8 * lstm_deg


class CountingFilter(RegistrationFilter):
    update_count = 0

    def update(self, estimate, dt_s):
        self.update_count += 1
        return super().update(estimate, dt_s)


def test_keyframes_become_rare_once_the_views_are_known(default_model):
    registration, counts = CountingFilter(), []
    tracker = Tracker(CAMERA, default_model, filters=[make_lstm_filter(default_model), registration])
    for index in range(4):
        registration.update_count = 0
        track_images(tracker, IMAGES[:: -1 if index % 2 else 1], index * len(IMAGES))
        counts.append(registration.update_count)
    assert len(IMAGES) / 6 <= counts[-1] <= 0.3 * len(IMAGES) < counts[0] < len(IMAGES)


def test_reset_reproduces_poses(default_model):
    tracker = Tracker(CAMERA, default_model)
    expected = [result.pose for result in track_images(tracker, IMAGES[:60])]
    tracker.reset()
    assert [result.pose for result in track_images(tracker, IMAGES[:60])] == expected


@pytest.mark.parametrize("split_index", [0, 10, 61, 75, 130])
def test_restored_state_reproduces_poses(default_model, split_index):
    images = [*IMAGES[:70], *map(remove_driver, IMAGES[70:80]), *IMAGES[80:160]]
    original, restored = Tracker(CAMERA, default_model), Tracker(CAMERA, default_model)
    track_images(original, images[:split_index])
    snapshot = original.export_state()
    expected = [result.pose for result in track_images(original, images[split_index:], split_index)]
    restored.restore_state(snapshot)
    assert [result.pose for result in track_images(restored, images[split_index:], split_index)] == expected


def test_mismatched_state_is_rejected(default_model):
    tracker = Tracker(CAMERA, default_model)
    with pytest.raises(InputError, match="rows"):
        tracker.restore_state(tracker.export_state() | {"LstmFilter.rows": np.zeros((3, 3), np.float32)})


@pytest.mark.parametrize("last_index", [40, 41, 42, 43])
def test_pose_ends_on_first_frame_without_head(default_model, last_index):
    tracker = Tracker(CAMERA, default_model)
    track_images(tracker, IMAGES[:last_index])
    absent = track_images(tracker, map(remove_driver, IMAGES[last_index:100]), last_index)
    assert {(result.state, result.pose, result.reason) for result in absent} == {("no_head", None, "no head in view")}
    # After a second, an empty seat is searched ten times a second.
    returned = track_images(tracker, IMAGES[100:110], 100)
    assert compute_errors_deg(returned[4:], LABELS[104:110]).max() < 8


@pytest.mark.parametrize("jump_ns", [5_000_000_000, -5_000_000_000, -FRAME_NS], ids=["gap", "backwards", "repeated"])
def test_time_jump_starts_new_track(default_model, jump_ns):
    tracker = Tracker(CAMERA, default_model)
    track_images(tracker, IMAGES[:40])
    result = tracker.step(IMAGES[150], 40 * FRAME_NS + jump_ns)
    assert compute_errors_deg([result], LABELS[150:151]) < 5


@pytest.mark.parametrize("segment_length", [10, 33, 34])
def test_stream_discontinuity_gives_no_wrong_pose(default_model, segment_length):
    angles = (Rotation.from_quat(LABELS[:, :4]) * Rotation.from_quat(LABELS[0, :4]).inv()).magnitude()
    farthest_index = int(angles.argmax())
    assert np.degrees(angles[farthest_index]) > 25
    order = [*range(segment_length), *range(farthest_index, farthest_index + 10)] * 2
    results = track_images(Tracker(CAMERA, default_model), [IMAGES[index] for index in order])
    indices = [index for index, result in enumerate(results) if result.pose]
    assert len(indices) >= len(order) - 3, "at most one frame at each discontinuity has no pose"
    assert compute_errors_deg([results[index] for index in indices], LABELS[order][indices]).max() < 6


def test_occlusion_increases_deviations(default_model):
    tracker = Tracker(CAMERA, default_model)
    unoccluded = track_images(tracker, IMAGES[:20])[-1]
    x, y, z = unoccluded.head.camera_from_head[:3, 3]
    row, column = round(CAMERA.cy + CAMERA.fy * y / z), round(CAMERA.cx + CAMERA.fx * x / z)
    occluded = [image.copy() for image in IMAGES[20:30]]
    for image in occluded:
        image[row + 8 : row + 70, column - 12 : column + 14] = round(1000 * z) - 75
    results = track_images(tracker, occluded, 20)
    assert compute_errors_deg(results, LABELS[20:30]).max() < 6
    assert results[-1].pose.euler_std_deg.yaw > 1.05 * unoccluded.pose.euler_std_deg.yaw


def test_mount_compensates_sideways_camera(default_model):
    camera = dataclasses.replace(
        CAMERA, width=CAMERA.height, height=CAMERA.width, cx=CAMERA.cy, cy=CAMERA.width - 1 - CAMERA.cx
    )
    mount = Mount(vehicle_from_camera=((0, 0, -1), (0, -1, 0), (-1, 0, 0)), camera_position_m=(1, 2, 3))
    results = track_images(Tracker(camera, default_model, mount=mount), map(np.rot90, IMAGES[:20]))
    assert {result.state for result in results} == {"tracking"}
    assert compute_errors_deg(results, LABELS[:20]).mean() < 4
    np.testing.assert_allclose(results[-1].pose.position_m, LABELS[19, 4:] + (1, 2, 3), atol=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_noise_and_blank_frames_have_no_head(default_model, seed):
    rng, shape = np.random.default_rng(seed), IMAGES[0].shape
    images = [np.full(shape, 0), np.full(shape, 65535), rng.integers(0, 2**16, shape), rng.normal(600, 30, shape)]
    assert {result.state for result in track_images(Tracker(CAMERA, default_model), np.uint16(images))} == {"no_head"}


def test_float_metres_give_same_pose_as_uint16(default_model):
    expected = Tracker(CAMERA, default_model).step(IMAGES[0], 0).pose
    assert Tracker(CAMERA, default_model).step(IMAGES[0] * CAMERA.depth_scale_m, 0).pose == expected is not None


def test_invalid_image_error_names_dtype_and_shape(default_model):
    tracker = Tracker(CAMERA, default_model)
    with pytest.raises(InputError, match="int64"):
        tracker.step(IMAGES[0].astype(np.int64), 0)
    with pytest.raises(InputError, match=r"depth.*\(224, 171\)"):
        tracker.step(IMAGES[0].T, 0)
    with pytest.raises(InputError, match=r"amplitude.*\(224, 171\)"):
        tracker.step(IMAGES[0], 0, IMAGES[0].T)
