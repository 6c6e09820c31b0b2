"""Point-to-plane ICP of a depth crop against the head model."""

import math

import numpy as np

from cabinpose.geometry.jit import inline_kernel, kernel
from cabinpose.geometry.transforms import (
    Floats,
    Floats32,
    compose,
    compute_pose_delta,
    invert,
    transform_from_delta,
    transform_point,
)
from cabinpose.tracking.registration.head_model import CELL_VARIANCE, CELL_WEIGHT, compute_cell_index

# The planes of a correspondence: the point in the model frame, its cell's columns 3 to 7, and then these.
_RESIDUAL, _POINT_WEIGHT = 8, 9
_INLIER_SCALES = 2.464  # beyond this, a point has under 2% of its weight
_ITERATION_COUNT = 3
_MIN_NOISE_M = 0.0005
_SETTLED_CELL_WEIGHT = 5.0
"""A cell of this weight counts half. Newer cells hold the errors of the poses that added them, and cause drift."""
# Neighbouring points have correlated errors. This is the effective number of independent samples for each point.
_INDEPENDENT_FRACTION = 0.15


@inline_kernel
def _invert_symmetric(matrix: Floats) -> Floats:
    """Gauss-Jordan, which needs no pivoting on a positive definite matrix. numba's own needs SciPy."""
    inverse = matrix.copy()
    for k in range(len(matrix)):
        pivot = 1 / inverse[k, k]
        inverse[k, k] = 1
        for column in range(len(matrix)):
            inverse[k, column] *= pivot
        for row in range(len(matrix)):
            if row != k:
                factor, inverse[row, k] = inverse[row, k], 0
                for column in range(len(matrix)):
                    inverse[row, column] -= factor * inverse[k, column]
    return inverse


@inline_kernel
def _find_correspondences(head_model: Floats32, planes: Floats32, model_from_camera: Floats, matches: Floats32) -> int:
    """Fill `matches` for the points that have a correspondence, and return their count."""
    transform, cells = model_from_camera.astype(np.float32), np.empty(planes.shape[1], dtype=np.uint32)
    for i in range(len(cells)):
        x, y, z = transform_point(transform, planes[0, i], planes[1, i], planes[2, i])
        matches[0, i], matches[1, i], matches[2, i], cells[i] = x, y, z, compute_cell_index(x, y, z)
    count = np.uint64(0)
    for i in range(len(cells)):
        cell, x, y, z = cells[i], matches[0, i], matches[1, i], matches[2, i]
        nx, ny, nz = head_model[cell, 3], head_model[cell, 4], head_model[cell, 5]
        residual_m = nx * (x - head_model[cell, 0]) + ny * (y - head_model[cell, 1]) + nz * (z - head_model[cell, 2])
        matches[0, count], matches[1, count], matches[2, count] = x, y, z
        matches[3, count], matches[4, count], matches[5, count] = nx, ny, nz
        matches[CELL_WEIGHT, count], matches[CELL_VARIANCE, count] = (
            head_model[cell, CELL_WEIGHT],
            head_model[cell, CELL_VARIANCE],
        )
        matches[_RESIDUAL, count], matches[_POINT_WEIGHT, count] = residual_m, planes[6, i]
        count += np.uint64(head_model[cell, CELL_WEIGHT] > 0)
    return int(count)


@inline_kernel
def _build_weighted_system(
    matches: Floats32, count: int, noise_m: float, robust_scale_m: float, rows: Floats32
) -> None:
    """Fill `rows` with the weighted point-to-plane system: six Jacobian columns, then the residual."""
    sqrt_weights = rows[6]
    for i in range(count):
        variance = 0.5 * (noise_m**2 + matches[CELL_VARIANCE, i]) * (1 + _SETTLED_CELL_WEIGHT / matches[CELL_WEIGHT, i])
        robust_factor = 1 + (matches[_RESIDUAL, i] / robust_scale_m) ** 2
        sqrt_weights[i] = math.sqrt(
            np.float32(matches[_POINT_WEIGHT, i] * _INDEPENDENT_FRACTION / (variance * robust_factor**2))
        )
    for axis in range(3):
        a, b = (axis + 1) % 3, (axis + 2) % 3
        for i in range(count):
            rows[axis, i] = sqrt_weights[i] * (matches[a, i] * matches[3 + b, i] - matches[b, i] * matches[3 + a, i])
            rows[3 + axis, i] = sqrt_weights[i] * matches[3 + axis, i]
    for i in range(count):
        sqrt_weights[i] *= matches[_RESIDUAL, i]


@kernel
def run_point_to_plane_icp(
    head_model: Floats32, points: Floats32, prior_pose: Floats, prior_std: Floats, noise_m: float
) -> tuple[Floats, Floats, float, float, int]:
    """Run robust Gauss-Newton iterations from `prior_pose`, which also regularises the unconstrained directions.

    Return camera_from_model, its six deviations, the updated point noise, the fraction of points well behind the
    model's surface, which occlusion cannot explain, and the inlier count.
    """
    camera_from_model = prior_pose.copy()
    planes = points.T.copy()
    matches, rows = np.empty((10, len(points)), dtype=np.float32), np.empty((7, len(points)), dtype=np.float32)
    system, std = np.zeros((6, 7)), np.ones(6)
    count = 0
    for iteration in range(_ITERATION_COUNT):
        count = _find_correspondences(head_model, planes, invert(camera_from_model), matches)
        robust_scale_m = 2.0 * noise_m + 0.004 / (iteration + 1) ** 2
        _build_weighted_system(matches, count, noise_m, robust_scale_m, rows)
        prior_residual = compute_pose_delta(camera_from_model, prior_pose)
        for j in range(6):
            for k in range(j, 7):
                total = np.float32(0)
                for i in range(count):
                    total += rows[j, i] * rows[k, i]
                system[j, k] = total
                if k < 6:
                    system[k, j] = total
            system[j, j] += 1 / prior_std[j] ** 2
            system[j, 6] += prior_residual[j] / prior_std[j] ** 2
        covariance = _invert_symmetric(system[:, :6])
        delta = np.zeros(6)
        for j in range(6):
            std[j] = math.sqrt(covariance[j, j])
            for k in range(6):
                delta[j] += covariance[j, k] * system[k, 6]
        camera_from_model = compose(camera_from_model, transform_from_delta(delta))
    behind_count = inlier_count = inlier_residual_sum_m = 0.0
    for i in range(count):
        residual_m = matches[_RESIDUAL, i]
        behind_count += residual_m < -0.003 - 3 * noise_m
        inlier_count += abs(residual_m) < _INLIER_SCALES * robust_scale_m
        inlier_residual_sum_m += min(abs(residual_m), 3 * noise_m) * (abs(residual_m) < _INLIER_SCALES * robust_scale_m)
    if inlier_count > 30:
        noise_m = max(0.5 * noise_m + 0.5 * 1.25 * inlier_residual_sum_m / inlier_count, _MIN_NOISE_M)
    return camera_from_model, std, noise_m, behind_count / max(count, 1), int(inlier_count)
