"""The layout of the networks' output, and the initial pose that it corrects."""

import math

import numpy as np

from cabinpose.geometry.jit import inline_kernel, kernel
from cabinpose.geometry.transforms import Floats, Floats32, compose, rotate_vector, transform_from_6d, transform_point
from cabinpose.tracking.crop import HEAD_CENTRE_M

# One output row. The 6D rotation and the shift of the head's centre are in the frame of the pose that was given.
ROTATION_6D = slice(0, 6)
SHIFT_M = slice(6, 9)
LOG_STD = slice(9, 13)
"""Natural logarithms of the deviations: radians about the head's x, y and z, then metres along any axis."""
PRESENCE = 13
"""The logit that the crop is centred on a head."""
EMBEDDING = 14
"""The rest of the row, from here."""
_LOG_STD_INDICES = LOG_STD.start + np.array((0, 1, 2, 3, 3, 3))


@kernel
def get_head_centre(camera_from_head: Floats) -> tuple[float, float, float]:
    return transform_point(camera_from_head, *HEAD_CENTRE_M)


@kernel
def make_pose_from_centre(rotation: Floats, centre_m: Floats) -> Floats:
    """Return the pose with `rotation` whose head centre is at `centre_m`."""
    pose = rotation.copy()
    offset = rotate_vector(rotation, *HEAD_CENTRE_M)
    for axis in range(3):
        pose[axis, 3] = centre_m[axis] - offset[axis]
    return pose


@kernel
def apply_correction(initial_pose: Floats, output: Floats32) -> Floats:
    correction = transform_from_6d(output[:6], output[6:9])
    offset = rotate_vector(correction, *HEAD_CENTRE_M)
    for axis in range(3):
        correction[axis, 3] += HEAD_CENTRE_M[axis] - offset[axis]
    return compose(initial_pose, correction)


@kernel
def make_frontal_pose(centre_m: Floats, up_camera: Floats) -> Floats:
    """Return the initial pose for a head of which only the centre is known: upright, and facing the camera."""
    scale = -1 / math.sqrt(centre_m[0] ** 2 + centre_m[1] ** 2 + centre_m[2] ** 2)
    forward = centre_m[0] * scale, centre_m[1] * scale, centre_m[2] * scale
    x, y, z = _cross((up_camera[0], up_camera[1], up_camera[2]), forward)
    scale = 1 / (math.sqrt(x * x + y * y + z * z) + 1e-12)
    left = x * scale, y * scale, z * scale
    up, rotation = _cross(forward, left), np.zeros((4, 4))
    rotation[3, 3] = 1
    for axis in range(3):
        rotation[axis, 0], rotation[axis, 1], rotation[axis, 2] = forward[axis], left[axis], up[axis]
    return make_pose_from_centre(rotation, centre_m)


@inline_kernel
def _cross(a: tuple[float, float, float], b: tuple[float, float, float]) -> tuple[float, float, float]:
    """`np.cross` takes over a second to compile."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def decode_std(output: Floats32) -> Floats:
    """Return radians about the head's x, y and z, then metres along them."""
    std: Floats = np.exp(output[_LOG_STD_INDICES], dtype=np.float64)
    return std
