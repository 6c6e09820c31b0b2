"""The eye: its shape across people, its lid positions, and its shader. Lengths are in millimeters."""

import math
from typing import NamedTuple

import numpy as np

from cabinpose.geometry.jit import kernel
from cabinpose.geometry.transforms import Floats32
from cabinpose_train.simulation.distributions import sample_log_uniform, sample_zero_inflated
from cabinpose_train.simulation.infrared.expression import FaceExpression
from cabinpose_train.simulation.infrared.primitives import (
    EDGE_MM,
    Vector,
    add_scaled,
    bell,
    dot,
    lerp,
    make_direction,
    normalize,
    read_noise,
    sample_uniform,
    smoothstep,
)

IRIS_DISTANCE_MM = 10.2
"""From the center of rotation to the entrance pupil, which refraction moves toward the cornea."""
_CORNEA_CENTER_MM, _CORNEA_RADIUS_MM = 5.5, 7.8


class EyeShape(NamedTuple):
    """Albedos are relative to skin, and a darkness is the fraction of light removed."""

    rest_aperture_mm: float
    lower_lid_z_mm: float
    corner_z_mm: float
    center_offset_mm: float
    half_width_mm: float
    canthal_slope: float
    arch_skew: float
    arch_roundness: float
    downgaze_narrowing: float
    closure_rise_mm: float
    margin_mm: float
    margin_darkness: float
    lash_taper: float
    lash_length_mm: float
    lash_darkness: float
    lash_angle: float
    lower_lash_darkness: float
    crease_height_mm: float
    crease_width_mm: float
    crease_darkness: float
    closed_crease_fraction: float
    bag_offset_mm: float
    bag_darkness: float
    wrinkle_contrast: float
    lid_albedo: float
    orbit_darkness: float
    corner_darkness: float
    sclera_albedo: float
    sclera_falloff: float
    lid_shadow: float
    iris_radius_mm: float
    iris_albedo: float
    limbus_darkness: float
    pupil_radius_mm: float
    pupil_albedo: float
    glint_intensity: float
    brow_z_mm: float
    brow_arch_mm: float
    brow_slope: float
    brow_half_height_mm: float
    brow_darkness: float


class EyePose(NamedTuple):
    aperture_mm: float
    lower_lid_z_mm: float
    closure: float
    gaze_x: float
    gaze_y: float
    gaze_z: float


def sample_eye_shape(rng: np.random.Generator, *, visible_light: bool = False) -> EyeShape:
    """In near infrared the iris is light and the sclera is no brighter than skin. Visible light reverses both."""
    has_epicanthic_fold = rng.random() < 0.45
    age, has_makeup = rng.random() ** 2, rng.random() < 0.2
    aperture_mm = sample_uniform(rng, 5.5, 9.5) if has_epicanthic_fold else sample_uniform(rng, 7, 12)
    lower_lid_z_mm = -aperture_mm * sample_uniform(rng, 0.5, 0.68)
    sclera_albedo = sample_uniform(rng, 0.8, 1.9) if visible_light else sample_log_uniform(rng, 0.38, 1.25)
    is_pupil_bright = not visible_light and rng.random() < 0.3
    return EyeShape(
        rest_aperture_mm=aperture_mm,
        lower_lid_z_mm=lower_lid_z_mm,
        corner_z_mm=lower_lid_z_mm * sample_uniform(rng, 0.25, 0.7),
        center_offset_mm=sample_uniform(rng, -1.5, 1.0),
        half_width_mm=sample_uniform(rng, 11.5, 15.5),
        canthal_slope=sample_uniform(rng, -0.08, 0.12) + 0.08 * has_epicanthic_fold,
        arch_skew=sample_uniform(rng, -0.35, 0.2),
        arch_roundness=sample_uniform(rng, 0.0, 0.8),
        downgaze_narrowing=sample_uniform(rng, 0.45, 0.9),
        closure_rise_mm=sample_uniform(rng, 0.0, 2.6),
        margin_mm=sample_uniform(rng, 0.3, 1.2) + 0.6 * has_makeup,
        margin_darkness=sample_uniform(rng, 0.7 if has_makeup else 0.25, 0.92),
        lash_taper=rng.random(),
        lash_length_mm=sample_uniform(rng, 2.5, 9 if has_makeup else 7),
        lash_darkness=sample_uniform(rng, 0.4, 0.92) if has_makeup else sample_uniform(rng, 0.05, 0.85),
        lash_angle=sample_uniform(rng, -0.35, 0.25) if has_epicanthic_fold else sample_uniform(rng, 0.0, 0.7),
        lower_lash_darkness=sample_uniform(rng, 0.0, 0.6 if has_makeup else 0.3),
        crease_height_mm=sample_uniform(rng, 1, 3.5) if has_epicanthic_fold else sample_uniform(rng, 2, 7),
        crease_width_mm=sample_uniform(rng, 0.5, 1.6),
        crease_darkness=sample_zero_inflated(rng, 0.6, 0, 0.3) if has_epicanthic_fold else sample_uniform(rng, 0, 0.55),
        closed_crease_fraction=sample_uniform(rng, 0.0, 0.6),
        bag_offset_mm=sample_uniform(rng, 3, 9),
        bag_darkness=sample_uniform(rng, 0, 0.15 + 0.25 * age),
        wrinkle_contrast=0.01 + 0.08 * age,
        lid_albedo=sample_uniform(rng, 0.6 if has_makeup else 0.85, 1.25),
        orbit_darkness=sample_uniform(rng, 0, 0.4),
        corner_darkness=sample_uniform(rng, 0, 0.45),
        sclera_albedo=sclera_albedo,
        sclera_falloff=sample_uniform(rng, 0.1, 0.65),
        lid_shadow=sample_uniform(rng, 0.1, 0.7),
        iris_radius_mm=sample_uniform(rng, 5.3, 6.4),
        iris_albedo=sclera_albedo
        * (sample_uniform(rng, 0.04, 0.4) if visible_light else sample_uniform(rng, 0.28, 0.9)),
        limbus_darkness=sample_uniform(rng, 0, 0.45),
        pupil_radius_mm=sample_uniform(rng, 1.2, 3.7),
        pupil_albedo=sample_log_uniform(rng, 0.2, 1.5) if is_pupil_bright else sample_uniform(rng, 0.02, 0.2),
        glint_intensity=sample_log_uniform(rng, 0.4, 9) if rng.random() < 0.7 else 0.0,
        brow_z_mm=sample_uniform(rng, 12, 22) + 3 * has_epicanthic_fold + sample_zero_inflated(rng, 0.15, 0, 6),
        brow_arch_mm=sample_uniform(rng, 1, 8),
        brow_slope=sample_uniform(rng, -0.12, 0.2),
        brow_half_height_mm=sample_uniform(rng, 1.8, 6),
        brow_darkness=sample_uniform(rng, 0.05, 0.88),
    )


def compute_eye_pose(shape: EyeShape, expression: FaceExpression) -> EyePose:
    """Both lids follow a downward gaze, so it narrows the aperture without closing it."""
    gaze = make_direction(expression.gaze_yaw_deg, expression.gaze_pitch_deg)
    downward = -gaze[2]
    open_mm = shape.rest_aperture_mm * (1 - downward * (shape.downgaze_narrowing if downward > 0 else 0.4))
    aperture_mm = open_mm * (1 - 0.35 * expression.squint) * (1 - expression.lid_closure)
    lower_lid_z_mm = shape.lower_lid_z_mm - 4.5 * downward * (1 - expression.lid_closure) + 2.2 * expression.squint
    lower_lid_z_mm += shape.closure_rise_mm * expression.lid_closure
    return EyePose(aperture_mm, lower_lid_z_mm, 1 - min(aperture_mm / shape.rest_aperture_mm, 1.0), *gaze)


@kernel
def shade_brow(shape: EyeShape, noise: Floats32, u: float, z: float, noise_offset: float) -> float:
    """The albedo factor at `u` millimeters from the eye's center toward the temple."""
    center_z = shape.brow_z_mm + shape.brow_slope * u - shape.brow_arch_mm * ((u - 3) / 24) ** 2
    half_height = shape.brow_half_height_mm * (1 - 0.55 * smoothstep(u, 2.0, 28.0))
    coverage = smoothstep(abs(z - center_z), half_height + 2, half_height - 1.5)
    if coverage == 0:
        return 1.0
    coverage *= smoothstep(u, -26.0, -15.0) * smoothstep(u, 31.0, 18.0)
    hairs = 1 + 0.16 * read_noise(noise, noise_offset + 0.7 * u - 0.7 * z, 1.5 * z)
    return 1 - min(shape.brow_darkness * coverage * hairs, 0.95)


@kernel
def _shade_eyeball(shape: EyeShape, gaze: Vector, point: Vector, view: Vector, t: float) -> float:
    """The albedo along the ray through `point`, which is relative to the eye's center."""
    sclera = shape.sclera_albedo * (1 - shape.sclera_falloff * t * t)
    facing = dot(gaze, view)
    if facing < 0.1:
        return sclera
    on_iris = add_scaled(point, view, (IRIS_DISTANCE_MM - dot(point, gaze)) / facing)
    radius = max(dot(on_iris, on_iris) - IRIS_DISTANCE_MM**2, 0.0) ** 0.5
    iris = shape.iris_albedo * (1 - shape.limbus_darkness * smoothstep(radius, 3.0, shape.iris_radius_mm))
    iris = lerp(shape.pupil_albedo, iris, smoothstep(radius - shape.pupil_radius_mm, -EDGE_MM, EDGE_MM))
    return lerp(iris, sclera, smoothstep(radius - shape.iris_radius_mm, -0.8, 0.8))


@kernel
def _compute_glint(gaze: Vector, point: Vector, view: Vector, light: Vector) -> float:
    half_vector = normalize(add_scaled(view, light, 1.0))
    offset = add_scaled(add_scaled(point, gaze, -_CORNEA_CENTER_MM), half_vector, -_CORNEA_RADIUS_MM)
    on_cornea = 0.25 + 0.75 * smoothstep(dot(half_vector, gaze), 0.6, 0.8)
    return on_cornea * bell((dot(offset, offset) - dot(offset, view) ** 2) / 0.36)


@kernel
def shade_eye(
    shape: EyeShape,
    pose: EyePose,
    noise: Floats32,
    noise_offset: float,
    point: Vector,
    side: float,
    view: Vector,
    light: Vector,
) -> tuple[float, float, float]:
    """The skin's albedo factor, the eyeball's coverage and its radiance at `point`, relative to the eye's center.

    `side` is 1 for the left eye and -1 for the right.
    """
    u = side * point[1] - shape.center_offset_mm
    v = point[2] - shape.canthal_slope * u
    t = u / shape.half_width_mm
    parabola = max(1 - t * t, 0.0)
    arch = parabola * (1 + shape.arch_roundness * t * t) * (1 + shape.arch_skew * t)
    lower = shape.corner_z_mm + (pose.lower_lid_z_mm - shape.corner_z_mm) * parabola * (1 + 0.2 * t)
    upper = lower + pose.aperture_mm * arch
    within_corners = smoothstep(abs(t), 1.15, 0.85)

    rest_upper_z = shape.lower_lid_z_mm + shape.rest_aperture_mm
    crease_rise = rest_upper_z - shape.corner_z_mm + 0.5 * shape.crease_height_mm - 1.5 * pose.closure
    crease = shape.corner_z_mm + 0.5 * shape.crease_height_mm + crease_rise * (1 - 0.8 * t * t)
    crease_darkness = shape.crease_darkness * lerp(1.0, shape.closed_crease_fraction, pose.closure)
    skin = 1 - crease_darkness * bell(((v - crease) / shape.crease_width_mm) ** 2) * smoothstep(abs(t), 1.3, 0.7)
    skin *= lerp(1.0, shape.lid_albedo, smoothstep(v - crease, 2.0, -3.0) * smoothstep(v - upper, -1.0, 1.0) * parabola)
    bag = shape.lower_lid_z_mm - shape.bag_offset_mm * (1 - 0.7 * t * t)
    skin *= 1 - shape.bag_darkness * bell(((v - bag) / 1.5) ** 2 + (1.6 * t) ** 2)
    orbit = bell((u / 13) ** 2 + ((v - 1) / 9) ** 2)
    skin *= 1 - shape.orbit_darkness * orbit
    skin *= 1 - shape.corner_darkness * bell(((u + shape.half_width_mm) / 4) ** 2 + ((v - 2) / 6) ** 2)
    skin *= 1 + shape.wrinkle_contrast * orbit**0.5 * read_noise(noise, noise_offset + u / 4, 1.3 * (v - lower))
    if within_corners == 0:
        return skin, 0.0, 0.0
    skin *= 1 - shape.lower_lash_darkness * within_corners * bell(((v - lower + 1.2) / 0.9) ** 2)

    # Lashes protrude, so their projected extent depends on the lid's rotation and on the camera's elevation.
    lash_angle = shape.lash_angle - pose.closure * (0.75 + 0.6 * shape.lash_angle)
    extent = (
        shape.lash_length_mm * (math.sin(lash_angle) - math.cos(lash_angle) * view[2]) * (1 - 0.5 * (t - 0.25) ** 2)
    )
    along_lash = (v - upper) / (extent + math.copysign(0.8, extent))
    lashes = smoothstep(along_lash, -0.25, 0.1) * smoothstep(along_lash, 1.2, 0.2) * smoothstep(t, -1.0, -0.4)
    if lashes > 0:
        lashes *= 1 + 0.25 * read_noise(noise, noise_offset + 1.6 * u, 0.2 * v)
    within_corners *= 1 - shape.lash_taper * smoothstep(abs(t - 0.1), 0.35, 1.05)  # lashes thin out at the corners
    transmission = 1 - min(shape.lash_darkness * lashes * within_corners, 0.95)
    transmission *= 1 - shape.margin_darkness * within_corners * bell(
        ((v - upper - 0.3) / (shape.margin_mm + 0.2)) ** 2
    )

    coverage = max(smoothstep(v - lower, -EDGE_MM, EDGE_MM) - smoothstep(v - upper, -EDGE_MM, EDGE_MM), 0.0)
    if coverage == 0:
        return skin * transmission, 0.0, 0.0
    gaze = (pose.gaze_x, pose.gaze_y, pose.gaze_z)
    eyeball = _shade_eyeball(shape, gaze, point, view, t) * (1 - shape.lid_shadow * smoothstep(upper - v, 3.0, 0.0))
    eyeball += shape.glint_intensity * _compute_glint(gaze, point, view, light)
    return skin * transmission, coverage, eyeball * transmission
