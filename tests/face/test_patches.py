"""Patch sampling and geometry, without a network."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cabinpose.face import layout
from cabinpose.face.open_level import OpenEyeLevel
from cabinpose.face.patches import LEFT_EYE, MOUTH, PATCH_VIEW, RIGHT_EYE, extract_patches
from cabinpose.face.resolution import assess_eye_resolution
from cabinpose.frame import Intrinsics
from cabinpose.geometry.projection import make_pinhole, project_point
from cabinpose.geometry.transforms import make_transform, transform_from_euler_deg, transform_point
from cabinpose.mount import LEVEL_AND_REARWARD

CAMERA = Intrinsics(width=320, height=240, fx=400, fy=400, cx=160, cy=120)
PINHOLE = make_pinhole(CAMERA)


def make_camera_from_head(angles_deg=(0, 0, 0), position_m=(0, 0, 0.6)):
    rotation = np.array(LEVEL_AND_REARWARD).T @ transform_from_euler_deg(*map(float, angles_deg))[:3, :3]
    return make_transform(rotation, np.array(position_m, dtype=float))


def extract(amplitude, camera_from_head, depth_mm=600):
    eyes = np.zeros((2, 1, layout.EYE_PATCH_PX, layout.EYE_PATCH_PX), np.float32)
    mouths = np.zeros((1, 1, layout.MOUTH_PATCH_PX, layout.MOUTH_PATCH_PX), np.float32)
    conditions, views = np.zeros((2, layout.CONDITION_COUNT), np.float32), np.zeros(3, PATCH_VIEW)
    depth = np.full(amplitude.shape, depth_mm, np.uint16)
    extract_patches(amplitude, depth, PINHOLE, camera_from_head, eyes, conditions, mouths, views)
    return eyes[:, 0], conditions, mouths[0, 0], views


def make_noise_image():
    return np.random.default_rng(0).integers(20, 250, (CAMERA.height, CAMERA.width), np.uint16)


@pytest.mark.parametrize("roll_deg", [0, 35])
@pytest.mark.parametrize(("eye", "side"), [(LEFT_EYE, 1), (RIGHT_EYE, -1)])
def test_point_above_the_outer_corner_is_at_the_top_right_of_either_patch(eye, side, roll_deg):
    camera_from_head = make_camera_from_head((0, 0, roll_deg), (0.02, -0.01, 0.6))
    column, row = project_point(PINHOLE, *transform_point(camera_from_head, 0.014, side * 0.0445, 0.012))
    rows, columns = np.indices((CAMERA.height, CAMERA.width))
    amplitude = (1000 + 1000 * np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / 8)).astype(np.uint16)
    patch = extract(amplitude, camera_from_head)[0][eye]
    assert np.unravel_index(patch.argmax(), patch.shape) == pytest.approx((7.5, 23.5), abs=0.6)  # 13 mm is 8 pixels


def test_patches_do_not_depend_on_the_amplitude_unit():
    amplitude, camera_from_head = make_noise_image(), make_camera_from_head()
    eight_bit, sixteen_bit = extract(amplitude, camera_from_head), extract(amplitude * 257, camera_from_head)
    for actual, expected in zip(sixteen_bit[:3], eight_bit[:3], strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("angles_deg", "position_m", "depth_mm", "expected_reason"),
    [
        ((0, 0, 0), (0, 0, 0.6), 600, None),
        ((0, 0, 0), (0, 0, 0.6), 0, None),
        ((0, 0, 0), (0, 0, 0.6), 565, None),  # the lenses of glasses
        ((0, 0, 0), (0, 0, 0.6), 500, "occlusion"),
        ((80, 0, 0), (0, 0, 0.6), 600, "head_turned"),
        ((0, 0, 0), (0, -0.2, 0.6), 600, "out_of_view"),
        ((0, 0, 0), (0, 0, -0.6), 600, "out_of_view"),
        ((0, 0, 0), (0, 0, 2.0), 2000, "low_resolution"),
    ],
)
def test_geometry_gives_the_reason(angles_deg, position_m, depth_mm, expected_reason):
    views = extract(make_noise_image(), make_camera_from_head(angles_deg, position_m), depth_mm)[3]
    assert [layout.REASONS[reason] for reason in views["reason"][:MOUTH]] == [expected_reason] * 2


@given(
    st.tuples(*[st.floats(-180, 180)] * 3),
    st.tuples(st.floats(-2, 2), st.floats(-2, 2), st.floats(-0.5, 3)),
    st.sampled_from([0, 1, 65535]),
)
def test_network_inputs_are_finite_for_any_pose_and_a_constant_image(angles_deg, position_m, value):
    amplitude = np.full((CAMERA.height, CAMERA.width), value, np.uint16)
    assert all(
        np.isfinite(each).all() for each in extract(amplitude, make_camera_from_head(angles_deg, position_m))[:3]
    )


def feed_apertures(level, aperture_mm, duration_s, fps=30):
    for _ in range(round(duration_s * fps)):
        level.update(aperture_mm, 1 / fps)
    return level.level


@pytest.mark.parametrize("fps", [10, 45])
@pytest.mark.parametrize(("aperture_mm", "expected_mm"), [(7, 7), (11, 11), (2, 6), (20, 12)])
def test_open_level_converges_within_its_bounds(aperture_mm, expected_mm, fps):
    assert feed_apertures(OpenEyeLevel(8.5, 6.0, 12.0), aperture_mm, 10, fps) == pytest.approx(expected_mm, abs=0.2)


def test_drooping_lids_do_not_lower_the_open_level():
    level = OpenEyeLevel(8.5, 6.0, 12.0)
    alert_level_mm = feed_apertures(level, 10, 12)
    assert feed_apertures(level, 4, 600) == alert_level_mm


@pytest.mark.parametrize(
    ("focal_px", "view_angle_deg", "expected"),
    [
        (570, 20, (True, True, False)),
        (210, 20, (True, False, False)),
        (150, 20, (True, False, True)),
        (100, 20, (False, False, True)),
        (570, 80, (False, False, True)),
    ],
)
def test_eye_resolution_assessment(focal_px, view_angle_deg, expected):
    result = assess_eye_resolution(Intrinsics(640, 480, focal_px, focal_px, 320, 240), 0.65, view_angle_deg)
    assert (result.resolves_closure, result.resolves_gaze, result.fix is not None) == expected
