"""The registration filter, with ground truth plus a known error in place of the network's estimates."""

import numpy as np
from scipy.spatial.transform import Rotation

from cabinpose.geometry.projection import make_pinhole
from cabinpose.geometry.transforms import (
    compute_pose_delta,
    invert,
    make_transform,
    rotation_angle_deg,
    transform_from_delta,
)
from cabinpose.mount import Mount
from cabinpose.tracking.crop import allocate_crop, crop_head
from cabinpose.tracking.interfaces import PoseEstimate
from cabinpose.tracking.registration.filter import RegistrationFilter
from support.column_drive import CAMERA, IMAGES, LABELS

STD = np.array((0.035, 0.035, 0.035, 0.003, 0.003, 0.003))


def run_filter(get_network_error, get_network_std=lambda _: STD):
    """Yield each frame's filtered estimate and its error in degrees."""
    registration, crop = RegistrationFilter(), allocate_crop(0.15, 0.0075)
    camera_from_vehicle = invert(make_transform(Mount().get_rotation(), (0, 0, 0)))
    for index, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        truth = camera_from_vehicle @ make_transform(Rotation.from_quat(label[:4]).as_matrix(), label[4:])
        crop_head(image, make_pinhole(CAMERA), truth, 0.15, 0.0075, crop)
        pose = truth @ transform_from_delta(get_network_error(index))
        filtered = registration.update(PoseEstimate(pose, get_network_std(index), 10.0, None, crop, 500, 0.0), 1 / 45)
        yield filtered, rotation_angle_deg(compute_pose_delta(filtered.camera_from_head, truth))


def test_three_degrees_of_noise_are_reduced_below_one():
    rng = np.random.default_rng(0)
    assert np.mean([error_deg for _, error_deg in run_filter(lambda _: rng.normal(0, STD))][45:]) < 1


def test_conflict_is_flagged_immediately_and_rebuilds_head_model():
    results = run_filter(lambda index: np.array((0, 0, 0.4 * (index >= 30), 0, 0, 0.0)))
    conflicts = [filtered.is_inconsistent for filtered, _ in results]
    assert not any(conflicts[:30])
    assert all(conflicts[30:40])
    assert not any(conflicts[60:])


def test_biased_uncertain_network_does_not_bias_pose():
    results = run_filter(
        lambda index: np.array((0.3 * (index >= 60), 0, 0, 0, 0, 0.0)), lambda index: STD * (3 if index >= 60 else 0.3)
    )
    assert max([error_deg for _, error_deg in results][60:105]) < 1.3
