"""A procedural face as a height map: x as a function of y and z, in millimeters in the head frame."""

from typing import NamedTuple

import numpy as np

from cabinpose.geometry.jit import kernel
from cabinpose.geometry.transforms import Floats32
from cabinpose_train.simulation.infrared.primitives import (
    Vector,
    add_scaled,
    bell,
    get_noise_texture,
    lerp,
    normalize,
    read_noise,
    sample_uniform,
    smoothstep,
)

BACKGROUND_X_MM = -75.0
_CELL_MM, _MIN_Y_MM, _MIN_Z_MM = 2.0, -90.0, -150.0
_ROW_COUNT, _COLUMN_COUNT = 121, 91
_FRONT_X_MM = 60.0
_EYE_HALF_WIDTH_MM = 14.0


class Landmarks(NamedTuple):
    """Positions in the head frame that the textures are aligned to."""

    eye_y_mm: float
    nose_z_mm: float
    mouth_x_mm: float
    mouth_z_mm: float


class _Relief(NamedTuple):
    half_width_mm: float
    jaw_taper: float
    chin_length_mm: float
    socket_mm: float
    brow_ridge_mm: float
    nose_bridge_mm: float
    nose_tip_mm: float
    nose_width_mm: float
    cheek_mm: float
    lid_x_mm: float
    lid_radius_mm: float
    inner_corner_recess_mm: float
    outer_corner_recess_mm: float
    lumps_mm: float
    noise_offset: float


def sample_landmarks(rng: np.random.Generator) -> Landmarks:
    mouth_z_mm = sample_uniform(rng, -80, -60)
    nose_z_mm = mouth_z_mm * sample_uniform(rng, 0.5, 0.62)
    return Landmarks(sample_uniform(rng, 28, 35), nose_z_mm, sample_uniform(rng, 24, 36), mouth_z_mm)


def sample_height_map(rng: np.random.Generator, landmarks: Landmarks) -> Floats32:
    """Shape (rows along z, columns along y, 3): the height, and its slopes along y and z."""
    depth = rng.random()  # 0 is a flat midface with shallow sockets, and 1 is deep-set eyes under a high bridge
    relief = _Relief(
        half_width_mm=landmarks.eye_y_mm + sample_uniform(rng, 36, 50),
        jaw_taper=sample_uniform(rng, 0.1, 0.4),
        chin_length_mm=sample_uniform(rng, 38, 54),
        socket_mm=2 + 9 * depth + sample_uniform(rng, 0, 4),
        brow_ridge_mm=sample_uniform(rng, 0, 2 + 4 * depth),
        nose_bridge_mm=-3 + 6 * depth + sample_uniform(rng, 0, 3),
        nose_tip_mm=sample_uniform(rng, 13, 19 + 7 * depth),
        nose_width_mm=sample_uniform(rng, 8, 12),
        cheek_mm=sample_uniform(rng, 0, 7),
        lid_x_mm=sample_uniform(rng, 13, 15.5),
        lid_radius_mm=sample_uniform(rng, 12, 30 - 12 * depth),
        inner_corner_recess_mm=sample_uniform(rng, 2, 7),
        outer_corner_recess_mm=sample_uniform(rng, 6, 11),
        lumps_mm=sample_uniform(rng, 0, 0.7),
        noise_offset=sample_uniform(rng, 0, 128),
    )
    return _build_height_map(landmarks, relief, get_noise_texture())


@kernel
def _compute_height(landmarks: Landmarks, relief: _Relief, y: float, z: float) -> float:
    half_width = relief.half_width_mm * (1 - relief.jaw_taper * smoothstep(z, -35.0, -120.0))
    vertical = (z / 115) ** 3 if z > 0 else (z / (landmarks.mouth_z_mm - relief.chin_length_mm)) ** 8
    lateral = y / half_width
    height = BACKGROUND_X_MM + 99 * max(1 - lateral * lateral * lateral**0.5 - vertical, 0.0) ** 0.5
    if z < -40:
        height = max(height, BACKGROUND_X_MM + 50 * max(1 - (y / 56) ** 2, 0.0) ** 0.5)

    from_eye = y - landmarks.eye_y_mm
    height -= relief.socket_mm * bell(((from_eye + 3) / 14) ** 2 + ((z - 1) / 11) ** 2)
    height += relief.brow_ridge_mm * bell((y / 40) ** 2 + ((z - 19) / 6) ** 2)
    height += relief.cheek_mm * bell(((from_eye - 10) / 15) ** 2 + ((z + 30) / 15) ** 2)
    along_nose = min(max(z / landmarks.nose_z_mm, 0.0), 1.0)
    nose = lerp(relief.nose_bridge_mm, relief.nose_tip_mm, along_nose) * smoothstep(z, 22.0, 4.0)
    nose *= smoothstep(z - landmarks.nose_z_mm, -13.0, 1.0)
    height += nose * bell((y / lerp(6.5, relief.nose_width_mm, along_nose)) ** 2)
    height += 5 * bell(((y - 1.4 * relief.nose_width_mm) / 4) ** 2 + ((z - landmarks.nose_z_mm + 3) / 5) ** 2)
    from_mouth = z - landmarks.mouth_z_mm
    height += (landmarks.mouth_x_mm - 23) * bell((y / 22) ** 2 + (from_mouth / 17) ** 2)
    height -= 3 * bell((y / 16) ** 2 + ((from_mouth + 17) / 4.5) ** 2)

    # The lids wrap around the eyeball, so the corners lie behind the pupil. That sets the iris's parallax.
    lateral_squared = (from_eye / _EYE_HALF_WIDTH_MM) ** 2
    recess = relief.outer_corner_recess_mm if from_eye > 0 else relief.inner_corner_recess_mm
    lid = relief.lid_x_mm - recess * min(lateral_squared, 1.4) - z * z / (2 * relief.lid_radius_mm)
    return float(lerp(height, lid, smoothstep((lateral_squared + (z / 10) ** 2) ** 0.5, 1.8, 0.7)))


@kernel
def _build_height_map(landmarks: Landmarks, relief: _Relief, noise: Floats32) -> Floats32:
    height_map = np.zeros((_ROW_COUNT, _COLUMN_COUNT, 3), dtype=np.float32)
    middle = _COLUMN_COUNT // 2
    for row in range(_ROW_COUNT):
        z = _MIN_Z_MM + _CELL_MM * row
        for step in range(middle + 1):
            height = _compute_height(landmarks, relief, _CELL_MM * step, z)
            for column in (middle - step, middle + step):
                lump = read_noise(noise, relief.noise_offset + column / 3, 3 * relief.noise_offset + row / 3)
                height_map[row, column, 0] = height + relief.lumps_mm * lump * (height > BACKGROUND_X_MM)
    for row in range(1, _ROW_COUNT - 1):
        for column in range(1, _COLUMN_COUNT - 1):
            along_y = height_map[row, column + 1, 0] - height_map[row, column - 1, 0]
            along_z = height_map[row + 1, column, 0] - height_map[row - 1, column, 0]
            height_map[row, column, 1], height_map[row, column, 2] = along_y / (2 * _CELL_MM), along_z / (2 * _CELL_MM)
    return height_map


@kernel
def _read_height_map(height_map: Floats32, y: float, z: float, channel: int) -> float:
    u = min(max((y - _MIN_Y_MM) / _CELL_MM, 0.0), _COLUMN_COUNT - 1.001)
    v = min(max((z - _MIN_Z_MM) / _CELL_MM, 0.0), _ROW_COUNT - 1.001)
    column, row = int(u), int(v)
    lower = lerp(height_map[row, column, channel], height_map[row, column + 1, channel], u - column)
    upper = lerp(height_map[row + 1, column, channel], height_map[row + 1, column + 1, channel], u - column)
    return lerp(lower, upper, v - row)


@kernel
def remove_jaw_drop(landmarks: Landmarks, mouth_gap_mm: float, z: float) -> float:
    """The z that a point of skin has with the mouth closed."""
    return z + min(max(landmarks.mouth_z_mm - z, 0.0), 0.9 * mouth_gap_mm)


@kernel
def get_surface_normal(height_map: Floats32, y: float, z: float) -> Vector:
    return normalize((1.0, -_read_height_map(height_map, y, z, 1), -_read_height_map(height_map, y, z, 2)))


@kernel
def cast_ray(height_map: Floats32, landmarks: Landmarks, mouth_gap_mm: float, origin: Vector, view: Vector) -> Vector:
    """The first surface point on the line through `origin`, seen from the direction `view` (with view x > 0)."""
    point = add_scaled(origin, view, (_FRONT_X_MM - origin[0]) / view[0])
    descent_bound = view[0] + 1.2 * (1 - view[0] * view[0]) ** 0.5
    previous_clearance, step = 1.0, 0.0
    for _ in range(60):
        z = remove_jaw_drop(landmarks, mouth_gap_mm, point[2])
        clearance = point[0] - _read_height_map(height_map, point[1], z, 0)
        if clearance < 0.1:
            return add_scaled(point, view, step * clearance / (clearance - previous_clearance))
        previous_clearance, step = clearance, min(max(clearance / descent_bound, 1.5), 25.0)
        point = add_scaled(point, view, -step)
    return point
