"""Pose regression with the extractor network."""

import math
import statistics
from collections.abc import Sequence
from typing import override

import numpy as np

from cabinpose.geometry.transforms import (
    Floats,
    Floats32,
    compose,
    compute_pose_delta,
    rotation_angle_deg,
    transform_from_delta,
)
from cabinpose.inference.bundle import Preprocessing
from cabinpose.inference.session import OUTPUT_NAME, InferenceSession, Tensors
from cabinpose.tracking.crop import allocate_crop, crop_head
from cabinpose.tracking.grouping import CENTROID_FEATURES, NEIGHBOR_FEATURES, group_points
from cabinpose.tracking.interfaces import DepthFrame, PoseEstimate, PoseRegressor
from cabinpose.tracking.pose_correction import EMBEDDING, PRESENCE, SHIFT_M, apply_correction, decode_std

NEIGHBORS_INPUT, CENTROIDS_INPUT = "members", "anchors"  # fixed by bundle format 1

_MIN_POINT_COUNT = 40
_DEG_PER_M = 500
# For each iteration, the presence logit below which no later one is run. A real head's logit rises with each.
_EARLY_REJECT_LOGITS = (-3.0, -1.0, 1.0, 1.0)


class NetworkRegressor(PoseRegressor):
    def __init__(self, session: InferenceSession, preprocessing: Preprocessing) -> None:
        self._session = session
        self._preprocessing = preprocessing

    @override
    def estimate_pose(self, frame: DepthFrame, initial_pose: Floats) -> PoseEstimate:
        crop, point_count, inputs = preprocess_frame(frame, initial_pose, self._preprocessing)
        if point_count < _MIN_POINT_COUNT:
            return PoseEstimate(initial_pose, np.ones(6), -math.inf, np.empty(0, np.float32), crop, point_count, 0.0)
        output = self._session.run(inputs)[OUTPUT_NAME]
        if not math.isfinite(output.sum()):
            raise FloatingPointError("the extractor's output is not finite")
        camera_from_head = apply_correction(initial_pose, output)
        correction_deg = rotation_angle_deg(compute_pose_delta(initial_pose, camera_from_head))
        correction_deg += _DEG_PER_M * math.hypot(*output[SHIFT_M].tolist())
        presence_logit, embedding = float(output[PRESENCE]), output[EMBEDDING:]
        return PoseEstimate(
            camera_from_head, decode_std(output), presence_logit, embedding, crop, point_count, correction_deg
        )


def preprocess_frame(frame: DepthFrame, initial_pose: Floats, config: Preprocessing) -> tuple[Floats32, int, Tensors]:
    """Return the crop around `initial_pose`, its number of usable points, and the extractor's inputs."""
    crop = allocate_crop(config.crop_radius_m, config.cell_m)
    neighbors = np.empty((config.anchors, config.group_size, NEIGHBOR_FEATURES), dtype=np.float32)
    centroids = np.empty((config.anchors, CENTROID_FEATURES), dtype=np.float32)
    crop_head(frame.depth, frame.pinhole, initial_pose, config.crop_radius_m, config.cell_m, crop)
    point_count = group_points(crop, initial_pose, config.ball_m, neighbors, centroids)
    return crop, point_count, {NEIGHBORS_INPUT: neighbors, CENTROIDS_INPUT: centroids}


def iterate_until_converged(
    regressor: PoseRegressor, frame: DepthFrame, initial_pose: Floats, max_iterations: int, tolerance_deg: float
) -> PoseEstimate:
    """Use each estimate as the next initial pose, until the correction is below `tolerance_deg` or there is no head."""
    estimate = regressor.estimate_pose(frame, initial_pose)
    iteration = 0
    while should_iterate(estimate, iteration, max_iterations, tolerance_deg):
        estimate, iteration = regressor.estimate_pose(frame, estimate.camera_from_head), iteration + 1
    return estimate


def average_passes(
    regressor: PoseRegressor, frame: DepthFrame, estimates: Sequence[PoseEstimate], pass_count: int
) -> PoseEstimate:
    """Return the mean of `pass_count` passes: `estimates`, and further ones that each start from the previous.

    Passes over one frame sample different points, so their mean has less noise in pose and deviation.
    """
    passes = list(estimates)
    while len(passes) < pass_count:
        estimate = regressor.estimate_pose(frame, passes[-1].camera_from_head)
        if estimate.point_count < _MIN_POINT_COUNT:
            break
        passes.append(estimate)
    last_pose = passes[-1].camera_from_head
    mean_delta = np.mean([compute_pose_delta(last_pose, each.camera_from_head) for each in passes], 0)
    return passes[-1]._replace(
        camera_from_head=compose(last_pose, transform_from_delta(mean_delta)),
        std=np.exp(np.log([each.std for each in passes]).mean(0)),
        presence_logit=statistics.fmean(each.presence_logit for each in passes),
    )


def should_iterate(estimate: PoseEstimate, iteration: int, max_iterations: int, tolerance_deg: float) -> bool:
    """`iteration` counts from 0."""
    if iteration + 1 >= max_iterations or estimate.correction_deg < tolerance_deg:
        return False
    return estimate.presence_logit >= _EARLY_REJECT_LOGITS[iteration]
