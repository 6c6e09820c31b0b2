"""Properties of the transforms, with SciPy as the reference."""

import itertools

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from cabinpose.geometry import transforms
from cabinpose.mount import Mount
from cabinpose.tracking.reporting import make_published_pose

HALF_TURNS = Rotation.from_rotvec(np.pi * np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0.6, 0.8, 0]]))
ROTATIONS = Rotation.concatenate([Rotation.random(300, rng=0), HALF_TURNS, Rotation.identity(1)])
TRANSFORMS = [
    transforms.make_transform(matrix, position)
    for matrix, position in zip(ROTATIONS.as_matrix(), np.random.default_rng(0).normal(size=(305, 3)), strict=True)
]


def test_compose_invert_and_transform_point_match_numpy():
    for a, b in itertools.pairwise(TRANSFORMS):
        np.testing.assert_allclose(transforms.compose(a, b), a @ b, atol=1e-12)
        np.testing.assert_allclose(transforms.invert(a), np.linalg.inv(a), atol=1e-12)
        np.testing.assert_allclose(transforms.transform_point(a, 1.0, 2.0, 3.0), (a @ (1, 2, 3, 1))[:3], atol=1e-12)


def test_pose_delta_maps_start_to_end():
    for a, b in itertools.pairwise(TRANSFORMS):
        np.testing.assert_allclose(
            a @ transforms.transform_from_delta(transforms.compute_pose_delta(a, b)), b, atol=1e-9
        )


def test_quaternions_and_angles_agree_with_scipy():
    for transform, rotation in zip(TRANSFORMS, ROTATIONS, strict=True):
        assert Rotation.from_quat(transforms.compute_quaternion_xyzw(transform)).approx_equal(rotation, atol=1e-7)
        angles = transforms.compute_euler_deg(transform)
        assert Rotation.from_euler("ZYX", angles, degrees=True).approx_equal(rotation, atol=1e-7)
        np.testing.assert_allclose(transforms.transform_from_euler_deg(*angles)[:3, :3], transform[:3, :3], atol=1e-7)


def test_6d_orthonormalisation_preserves_first_column():
    for vector in np.random.default_rng(1).normal(size=(200, 6)).astype(np.float32):
        rotation = transforms.transform_from_6d(vector, vector[:3])[:3, :3]
        np.testing.assert_allclose(rotation.T @ rotation, np.eye(3), atol=1e-4)
        np.testing.assert_allclose(rotation[:, 0], vector[:3] / np.linalg.norm(vector[:3]), atol=1e-5)
        assert np.linalg.det(rotation) > 0


@pytest.mark.parametrize(
    ("angles", "axis", "expected_direction"),
    [((20, 0, 0), 0, (0, 1, 0)), ((0, 20, 0), 0, (0, 0, -1)), ((0, 0, 20), 2, (0, -1, 0))],
    ids=["yaw turns the nose left", "pitch lowers the nose", "roll tips the crown right"],
)
def test_euler_angle_signs(angles, axis, expected_direction):
    assert transforms.transform_from_euler_deg(*map(float, angles))[:3, axis] @ expected_direction > 0.3


def test_published_deviations_match_sampled_ones():
    rng = np.random.default_rng(2)
    std = np.array((0.01, 0.03, 0.005, 0.002, 0.002, 0.002))
    for angles in rng.uniform(-40, 40, (10, 3)):
        pose = transforms.transform_from_euler_deg(*angles)
        samples = Rotation.from_matrix(pose[:3, :3]) * Rotation.from_rotvec(rng.normal(0, std[:3], (4000, 3)))
        published = make_published_pose(np.eye(4), pose, std)
        np.testing.assert_allclose(
            list(vars(published.euler_std_deg).values()), samples.as_euler("ZYX", degrees=True).std(0), rtol=0.06
        )
        np.testing.assert_allclose(published.rotation_6d, pose[:3, :2].T.ravel())


def test_mount_rejects_left_handed_matrix():
    with pytest.raises(ValueError, match="right-handed"):
        Mount(vehicle_from_camera=((1, 0, 0), (0, 1, 0), (0, 0, -1)))
