"""The sampling and grouping of a set-abstraction block: a crop in, a fixed number of local groups out."""

import math

import numpy as np
from numpy.typing import NDArray

from cabinpose.geometry.jit import kernel
from cabinpose.geometry.transforms import Floats, Floats32, invert, rotate_vector, transform_point
from cabinpose.tracking.crop import CURVATURE, HEAD_CENTRE_M, NX, NY, NZ, SUPPORT, X, Y, Z

NEIGHBOR_FEATURES = 8
"""The offset from the centroid, the normal, the curvature and the support."""
CENTROID_FEATURES = 9
"""The position, the normal and the direction to the camera."""
POSITION_UNIT_M = 0.05

MIN_SUPPORT = 0.3  # flying pixels have less
_OFFSET_UNIT_M, _CURVATURE_UNIT_M = 0.01, 0.002
_FACE_M, _FACE_RADIUS_M = (0.01, 0.0, -0.02), 0.1
_NEIGHBOR_OFFSETS = ((0, 0), (-1, -1), (1, 1), (-1, 1), (1, -1), (0, 1), (0, -1), (1, 0), (-1, 0))


@kernel
def farthest_point_sample(x: Floats32, y: Floats32, z: Floats32, weight: Floats32, count: int) -> NDArray[np.int64]:
    """Iterative farthest-point sampling, denser where the weight is higher."""
    sampled_indices = np.empty(count, dtype=np.int64)
    score = weight.copy()
    # A positive float orders like its bits. With the index in the low ones, the argmax is a max, which vectorises.
    bits = score.view(np.int32)
    last_index = int(np.argmax(weight))
    for index in range(count):
        sampled_indices[index] = last_index
        centroid_x, centroid_y, centroid_z = x[last_index], y[last_index], z[last_index]
        for i in range(len(x)):
            candidate = weight[i] * ((x[i] - centroid_x) ** 2 + (y[i] - centroid_y) ** 2 + (z[i] - centroid_z) ** 2)
            score[i] = candidate if candidate < score[i] else score[i]
        best = np.int32(0)
        for i in range(len(x)):
            best = max(best, np.int32((bits[i] & np.int32(-8192)) | np.int32(i)))
        last_index = int(best & 8191)
    return sampled_indices


@kernel
def group_points(
    crop: Floats32, camera_from_head: Floats, ball_radius_m: float, neighbors: Floats32, centroids: Floats32
) -> int:
    """Fill `neighbors` (centroid, neighbor, feature) and `centroids` (centroid, feature); return the point count.

    All features are in the given head frame, so the network regresses only the correction to that frame.
    """
    head_from_camera = invert(camera_from_head)
    side = crop.shape[1]
    planes = crop.reshape(8, side * side)
    points = np.empty((4, side * side), dtype=np.float32)
    cells = np.empty(side * side, dtype=np.int64)
    count = 0
    for cell in range(side * side):
        if planes[SUPPORT, cell] > MIN_SUPPORT:
            x, y, z = transform_point(head_from_camera, planes[X, cell], planes[Y, cell], planes[Z, cell])
            face_distance_squared = (
                (x - _FACE_M[0]) ** 2 + (y - _FACE_M[1]) ** 2 + (z - _FACE_M[2]) ** 2
            ) / _FACE_RADIUS_M**2
            points[0, count], points[1, count], points[2, count] = x, y, z
            points[3, count] = planes[SUPPORT, cell] / (1 + face_distance_squared * face_distance_squared)
            cells[count] = cell
            count += 1
    if count == 0:
        neighbors[:], centroids[:] = 0, 0
        return 0

    sampled_indices = farthest_point_sample(
        points[0, :count], points[1, :count], points[2, :count], points[3, :count], len(centroids)
    )
    for index in range(len(centroids)):
        cell = cells[sampled_indices[index]]
        centroid_x, centroid_y, centroid_z = planes[X, cell], planes[Y, cell], planes[Z, cell]
        neighbor_count = 0
        for down, right in _NEIGHBOR_OFFSETS:
            neighbor_cell = cell + down * side + right
            dx, dy, dz = (
                planes[X, neighbor_cell] - centroid_x,
                planes[Y, neighbor_cell] - centroid_y,
                planes[Z, neighbor_cell] - centroid_z,
            )
            if (
                neighbor_count < neighbors.shape[1]
                and planes[SUPPORT, neighbor_cell] > 0
                and dx * dx + dy * dy + dz * dz < ball_radius_m**2
            ):
                dx, dy, dz = rotate_vector(
                    head_from_camera, dx / _OFFSET_UNIT_M, dy / _OFFSET_UNIT_M, dz / _OFFSET_UNIT_M
                )
                nx, ny, nz = rotate_vector(
                    head_from_camera, planes[NX, neighbor_cell], planes[NY, neighbor_cell], planes[NZ, neighbor_cell]
                )
                curvature = min(max(planes[CURVATURE, neighbor_cell] / _CURVATURE_UNIT_M, -3.0), 3.0)
                for feature, value in enumerate(
                    (dx, dy, dz, nx, ny, nz, curvature, 2.0 * planes[SUPPORT, neighbor_cell] - 1)
                ):
                    neighbors[index, neighbor_count, feature] = value
                neighbor_count += 1
        # Padding with duplicates does not change a max-pool.
        for padding_index in range(neighbor_count, neighbors.shape[1]):
            for feature in range(NEIGHBOR_FEATURES):
                neighbors[index, padding_index, feature] = neighbors[index, 0, feature]
        scale = -1 / math.sqrt(centroid_x * centroid_x + centroid_y * centroid_y + centroid_z * centroid_z)
        to_camera = rotate_vector(head_from_camera, centroid_x * scale, centroid_y * scale, centroid_z * scale)
        for axis in range(3):
            centroids[index, axis] = (points[axis, sampled_indices[index]] - HEAD_CENTRE_M[axis]) / POSITION_UNIT_M
            centroids[index, 3 + axis] = neighbors[index, 0, 3 + axis]
            centroids[index, 6 + axis] = to_camera[axis]
    return count
