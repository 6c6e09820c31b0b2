"""Rotations and rigid transforms, callable from Python and from kernels.

A transform is a 4x4 matrix named for both ends, such as `camera_from_head`. Rotation functions read the top-left 3x3.
"""

import math

import numpy as np
from numpy.typing import NDArray

from cabinpose.geometry.jit import kernel

Floats = NDArray[np.float64]
Floats32 = NDArray[np.float32]


@kernel
def compose(a_from_b: Floats, b_from_c: Floats) -> Floats:
    """An explicit loop, because numba's `@` requires SciPy."""
    a_from_c = np.zeros((4, 4))
    for row in range(4):
        for column in range(4):
            for k in range(4):
                a_from_c[row, column] += a_from_b[row, k] * b_from_c[k, column]
    return a_from_c


@kernel
def invert(a_from_b: Floats) -> Floats:
    b_from_a = np.zeros((4, 4))
    b_from_a[3, 3] = 1.0
    for row in range(3):
        for column in range(3):
            b_from_a[row, column] = a_from_b[column, row]
            b_from_a[row, 3] -= a_from_b[column, row] * a_from_b[column, 3]
    return b_from_a


@kernel
def rotate_vector(a_from_b: Floats | Floats32, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        a_from_b[0, 0] * x + a_from_b[0, 1] * y + a_from_b[0, 2] * z,
        a_from_b[1, 0] * x + a_from_b[1, 1] * y + a_from_b[1, 2] * z,
        a_from_b[2, 0] * x + a_from_b[2, 1] * y + a_from_b[2, 2] * z,
    )


@kernel
def transform_point(a_from_b: Floats | Floats32, x: float, y: float, z: float) -> tuple[float, float, float]:
    x, y, z = rotate_vector(a_from_b, x, y, z)
    return x + a_from_b[0, 3], y + a_from_b[1, 3], z + a_from_b[2, 3]


@kernel
def transform_from_delta(delta: Floats) -> Floats:
    """`delta` is a rotation vector in radians, then a translation in metres."""
    x, y, z = delta[0], delta[1], delta[2]
    angle = math.sqrt(x * x + y * y + z * z) + 1e-30
    x, y, z = x / angle, y / angle, z / angle
    sine, cosine = math.sin(angle), math.cos(angle)
    versine = 1.0 - cosine
    return np.array((
        (cosine + x * x * versine, x * y * versine - z * sine, x * z * versine + y * sine, delta[3]),
        (x * y * versine + z * sine, cosine + y * y * versine, y * z * versine - x * sine, delta[4]),
        (x * z * versine - y * sine, y * z * versine + x * sine, cosine + z * z * versine, delta[5]),
        (0.0, 0.0, 0.0, 1.0),
    ))  # fmt: skip


@kernel
def compute_quaternion_xyzw(rotation: Floats) -> tuple[float, float, float, float]:
    """Return the unit quaternion with w >= 0. Starting from its largest component keeps precision at every angle."""
    r = rotation
    trace = r[0, 0] + r[1, 1] + r[2, 2]
    max_diagonal = max(trace, r[0, 0], r[1, 1], r[2, 2])
    if max_diagonal == trace:
        x, y, z, w = r[2, 1] - r[1, 2], r[0, 2] - r[2, 0], r[1, 0] - r[0, 1], 1 + trace
    elif max_diagonal == r[0, 0]:
        x, y, z, w = 1 + 2 * r[0, 0] - trace, r[0, 1] + r[1, 0], r[0, 2] + r[2, 0], r[2, 1] - r[1, 2]
    elif max_diagonal == r[1, 1]:
        x, y, z, w = r[0, 1] + r[1, 0], 1 + 2 * r[1, 1] - trace, r[1, 2] + r[2, 1], r[0, 2] - r[2, 0]
    else:
        x, y, z, w = r[0, 2] + r[2, 0], r[1, 2] + r[2, 1], 1 + 2 * r[2, 2] - trace, r[1, 0] - r[0, 1]
    scale = math.copysign(1.0, w) / math.sqrt(x * x + y * y + z * z + w * w)
    return x * scale, y * scale, z * scale, w * scale


@kernel
def compute_pose_delta(a_from_start: Floats, a_from_end: Floats) -> Floats:
    """Return the delta for which `compose(a_from_start, transform_from_delta(delta))` equals `a_from_end`."""
    start_from_end = compose(invert(a_from_start), a_from_end)
    x, y, z, w = compute_quaternion_xyzw(start_from_end)
    half_sine = math.sqrt(x * x + y * y + z * z) + 1e-30
    scale = 2 * math.atan2(half_sine, w) / half_sine
    return np.array((x * scale, y * scale, z * scale, start_from_end[0, 3], start_from_end[1, 3], start_from_end[2, 3]))


@kernel
def rotation_angle_deg(delta: Floats) -> float:
    return math.degrees(math.sqrt(delta[0] ** 2 + delta[1] ** 2 + delta[2] ** 2))


@kernel
def transform_from_6d(rotation_6d: Floats32, offset_m: Floats32) -> Floats:
    """Gram-Schmidt: the transform whose first two columns are nearest to the two halves of `rotation_6d`."""
    ax, ay, az = float(rotation_6d[0]) * 1.0, float(rotation_6d[1]) * 1.0, float(rotation_6d[2]) * 1.0
    scale = 1 / math.sqrt(ax * ax + ay * ay + az * az)
    ax, ay, az = ax * scale, ay * scale, az * scale
    projection = ax * rotation_6d[3] + ay * rotation_6d[4] + az * rotation_6d[5]
    bx, by, bz = rotation_6d[3] - projection * ax, rotation_6d[4] - projection * ay, rotation_6d[5] - projection * az
    scale = 1 / math.sqrt(bx * bx + by * by + bz * bz)
    bx, by, bz = bx * scale, by * scale, bz * scale
    return np.array((
        (ax, bx, ay * bz - az * by, offset_m[0] * 1.0),
        (ay, by, az * bx - ax * bz, offset_m[1] * 1.0),
        (az, bz, ax * by - ay * bx, offset_m[2] * 1.0),
        (0.0, 0.0, 0.0, 1.0),
    ))  # fmt: skip


@kernel
def compute_euler_deg(rotation: Floats) -> tuple[float, float, float]:
    """Intrinsic Z-Y-X angles."""
    return (
        math.degrees(math.atan2(rotation[1, 0], rotation[0, 0])),
        math.degrees(math.atan2(-rotation[2, 0], math.hypot(rotation[0, 0], rotation[1, 0]))),
        math.degrees(math.atan2(rotation[2, 1], rotation[2, 2])),
    )


@kernel
def transform_from_euler_deg(yaw: float, pitch: float, roll: float) -> Floats:
    about_z = transform_from_delta(np.array((0.0, 0.0, math.radians(yaw), 0.0, 0.0, 0.0)))
    about_y = transform_from_delta(np.array((0.0, math.radians(pitch), 0.0, 0.0, 0.0, 0.0)))
    about_x = transform_from_delta(np.array((math.radians(roll), 0.0, 0.0, 0.0, 0.0, 0.0)))
    return compose(compose(about_z, about_y), about_x)


def make_transform(rotation: Floats, position_m: Floats | tuple[float, float, float]) -> Floats:
    transform = np.eye(4)
    transform[:3, :3] = rotation[:3, :3]
    transform[:3, 3] = position_m
    return transform
