"""Eye and mouth samples from procedural close-ups, with every nuisance drawn at random."""

import math

import numpy as np
from numpy.typing import NDArray

from cabinpose.face import layout
from cabinpose.face.sampling import sample_patch, write_conditions
from cabinpose.geometry.jit import kernel
from cabinpose.geometry.transforms import Floats32
from cabinpose_train.simulation.distributions import sample_log_uniform, sample_zero_inflated
from cabinpose_train.simulation.infrared import occluders
from cabinpose_train.simulation.infrared.close_up import CloseUpView, get_image_axes, render_close_up
from cabinpose_train.simulation.infrared.expression import FaceExpression
from cabinpose_train.simulation.infrared.eye import sample_eye_shape
from cabinpose_train.simulation.infrared.eyewear import Eyewear, sample_eyewear
from cabinpose_train.simulation.infrared.mouth import sample_mouth_shape
from cabinpose_train.simulation.infrared.primitives import (
    Vector,
    add_scaled,
    dot,
    get_noise_texture,
    lerp,
    make_direction,
    sample_uniform,
    smoothstep,
)
from cabinpose_train.simulation.infrared.samples import (
    EYE_SAMPLE,
    LID_X_MM,
    LID_Z_MM,
    MOUTH_SAMPLE,
    Obstructions,
    compute_degradation,
    compute_glare_fraction,
    sample_eye_expression,
    sample_view_angles_deg,
    write_usability,
)
from cabinpose_train.simulation.infrared.sensor import (
    add_projector_dots,
    apply_blur,
    sample_infrared_sensor,
    sample_projector_pattern,
)
from cabinpose_train.simulation.infrared.shading import Appearance, sample_lighting, sample_skin
from cabinpose_train.simulation.infrared.surface import sample_height_map, sample_landmarks

CAPTURES_PER_RENDER = 4
"""Consecutive samples share a rendered face, and differ in the camera."""
_CLEAR_FRACTION = 0.3
"""Sharp, nearly frontal views of open eyes. The pupil is hidden in too many of the others to learn gaze from them."""
_RENDERS_PER_HEIGHT_MAP = 8
_EYE_RENDER_PX, _EYE_RENDER_PIXEL_MM = 58, 1.1
_MOUTH_RENDER_PX, _MOUTH_RENDER_PIXEL_MM = 48, 1.9


def generate_eye_samples(rng: np.random.Generator, count: int) -> NDArray[np.void]:
    """`count` records of `EYE_SAMPLE`, each a left eye or a mirrored right eye."""
    samples = np.zeros(count, dtype=EYE_SAMPLE)
    for render_index, start in enumerate(range(0, count, CAPTURES_PER_RENDER)):
        if render_index % _RENDERS_PER_HEIGHT_MAP == 0:
            landmarks = sample_landmarks(rng)
            height_map = sample_height_map(rng, landmarks)
        is_clear = rng.random() < _CLEAR_FRACTION
        visible_light = rng.random() < (0.4 if is_clear else 0.12)
        lighting = sample_lighting(rng, sun_probability=0.9 if visible_light else 0.2)
        eye_shape = sample_eye_shape(rng, visible_light=visible_light)
        appearance = Appearance(landmarks, eye_shape, sample_mouth_shape(rng), sample_skin(rng), lighting)
        _render_eye(
            rng,
            appearance,
            height_map,
            samples[start : start + CAPTURES_PER_RENDER],
            visible_light=visible_light,
            is_clear=is_clear,
        )
    return samples


def generate_mouth_samples(rng: np.random.Generator, count: int) -> NDArray[np.void]:
    """`count` records of `MOUTH_SAMPLE`."""
    samples = np.zeros(count, dtype=MOUTH_SAMPLE)
    for render_index, start in enumerate(range(0, count, CAPTURES_PER_RENDER)):
        if render_index % _RENDERS_PER_HEIGHT_MAP == 0:
            landmarks, eye_shape = sample_landmarks(rng), sample_eye_shape(rng)
            height_map = sample_height_map(rng, landmarks)
        lighting = sample_lighting(rng, sun_probability=0.2)
        appearance = Appearance(landmarks, eye_shape, sample_mouth_shape(rng), sample_skin(rng), lighting)
        _render_mouth(rng, appearance, height_map, samples[start : start + CAPTURES_PER_RENDER])
    return samples


def _sample_optional_eyewear(rng: np.random.Generator) -> Eyewear:
    kind = rng.random()
    return sample_eyewear(rng, is_opaque=kind < 0.04, lens_radius_mm=0.0) if kind < 0.36 else Eyewear()


def _compute_view_angles(vector: Vector, view: Vector) -> tuple[float, float]:
    """The yaw and pitch of `vector` in the view frame, in radians."""
    right, up = get_image_axes(view)
    return math.atan2(dot(vector, right), dot(vector, view)), -math.asin(dot(vector, up))


def _render_eye(
    rng: np.random.Generator,
    appearance: Appearance,
    height_map: Floats32,
    samples: NDArray[np.void],
    *,
    visible_light: bool,
    is_clear: bool,
) -> None:
    view_angles_deg = sample_view_angles_deg(rng)
    expression = sample_eye_expression(rng, *view_angles_deg)
    if is_clear:
        view_angles_deg = rng.normal(0, 15), rng.normal(5, 11)
        expression = FaceExpression(rng.normal(0, 0.08), rng.normal(0, 18), rng.normal(4, 12))
    direction, state = make_direction(*view_angles_deg), appearance.resolve_expression(expression)
    eyewear = Eyewear() if is_clear and rng.random() < 0.7 else _sample_optional_eyewear(rng)
    # A tenth show the other eye, so that a patch of unknown side is still read correctly.
    side = 1.0 if rng.random() < 0.9 else -1.0
    is_tight_crop = visible_light and rng.random() < 0.6
    is_off_target = rng.random() < 0.015
    offset_std_mm = 1.5 if is_tight_crop else 28 if is_off_target else 2.5 if rng.random() < 0.65 else 5.5
    offset_mm = rng.normal(0, offset_std_mm, 2)  # of the eye from the center, right and down
    right, up = get_image_axes(direction)
    eye_mm = (LID_X_MM, side * appearance.landmarks.eye_y_mm, LID_Z_MM)
    center_mm = add_scaled(add_scaled(eye_mm, right, -offset_mm[0]), up, offset_mm[1])
    view = CloseUpView(center_mm, direction, _EYE_RENDER_PX, _EYE_RENDER_PIXEL_MM, sample_log_uniform(rng, 0.02, 0.8))
    radiance, coverage, glare = render_close_up(appearance, state, height_map, eyewear, view, get_noise_texture())

    if not is_clear:
        _draw_eye_occluders(rng, radiance, coverage, offset_mm[1])
    if rng.random() < 0.3:
        occluders.draw_shadow(rng, radiance, view.pixel_mm)

    eye_px = (_EYE_RENDER_PX - 1) / 2 + offset_mm / view.pixel_mm
    glare_fraction = _average_window(compute_glare_fraction(glare, eyewear), *eye_px)
    obstructions = Obstructions(eyewear, _average_window(coverage, *eye_px), glare_fraction, abs(offset_mm).max())
    samples["aperture_mm"] = state.eye.aperture_mm
    samples["gaze_rad"] = _compute_view_angles((state.eye.gaze_x, state.eye.gaze_y, state.eye.gaze_z), direction)
    from_opening_mm = (-LID_X_MM, 0.0, -LID_Z_MM)
    samples["offset_mm"] = offset_mm + (dot(from_opening_mm, right), -dot(from_opening_mm, up))

    patch = np.empty((layout.EYE_PATCH_PX, layout.EYE_PATCH_PX), dtype=np.float32)
    for sample in samples:
        pixel_mm = sample_uniform(rng, 1.0, 1.9) if is_tight_crop or is_clear else sample_log_uniform(rng, 1.0, 4.9)
        has_dots = not is_tight_crop and rng.random() < 0.06
        contrast, degradation = _capture_patch(
            rng,
            radiance,
            view.pixel_mm,
            pixel_mm,
            layout.EYE_PATCH_MM,
            patch,
            has_dots=has_dots,
            is_tight_crop=is_tight_crop,
            is_sharp=is_clear,
        )
        sample["patch"] = patch
        # The head pose is an estimate. Without a depth image, as in visible light, it is a poor one.
        forward_std = 0.25 if visible_light or rng.random() < 0.1 else 0.06
        forward_y, forward_z = (right[0], up[0]) + rng.normal(0, forward_std, 2)
        write_conditions(pixel_mm * math.exp(rng.normal(0, 0.06)), forward_y, forward_z, contrast, sample["conditions"])
        write_usability(sample, obstructions, degradation, has_dots=has_dots)


def _draw_eye_occluders(rng: np.random.Generator, radiance: Floats32, coverage: Floats32, eye_down_mm: float) -> None:
    if rng.random() < 0.16:
        occluders.draw_hair(rng, radiance, coverage, _EYE_RENDER_PIXEL_MM)
    if rng.random() < 0.07:
        occluders.draw_hand(rng, radiance, coverage, _EYE_RENDER_PIXEL_MM)
    if rng.random() < 0.11:  # below the eye, or over the whole face
        top_mm = eye_down_mm + sample_uniform(rng, 9, 25) if rng.random() < 0.5 else sample_uniform(rng, -180, -15)
        occluders.draw_face_mask(rng, radiance, coverage, _EYE_RENDER_PIXEL_MM, top_mm)


def _render_mouth(
    rng: np.random.Generator, appearance: Appearance, height_map: Floats32, samples: NDArray[np.void]
) -> None:
    direction = make_direction(*sample_view_angles_deg(rng))
    kind = rng.random()
    gap_mm = 0.0 if kind < 0.42 else sample_uniform(rng, 0, 14) if kind < 0.68 else sample_uniform(rng, 10, 45)
    expression = FaceExpression(mouth_gap_m=gap_mm / 1000, smile=sample_zero_inflated(rng, 0.3, -0.3, 1))
    center_mm = (rng.normal(26, 4), rng.normal(0, 6), rng.normal(-72, 6.5))
    view = CloseUpView(center_mm, direction, _MOUTH_RENDER_PX, _MOUTH_RENDER_PIXEL_MM, sample_log_uniform(rng, 0.02, 1))
    state = appearance.resolve_expression(expression)
    radiance, coverage, _ = render_close_up(appearance, state, height_map, Eyewear(), view, get_noise_texture())
    coverage[:] = 0
    if rng.random() < 0.1:
        occluders.draw_hand(rng, radiance, coverage, view.pixel_mm)
    if rng.random() < 0.05:
        occluders.draw_face_mask(rng, radiance, coverage, view.pixel_mm, sample_uniform(rng, -70, -30))
    if rng.random() < 0.25:
        occluders.draw_shadow(rng, radiance, view.pixel_mm)
    middle_px = (_MOUTH_RENDER_PX - 1) / 2
    samples["gap_mm"] = gap_mm
    samples["visibility"] = smoothstep(_average_window(coverage, middle_px, middle_px), 0.8, 0.45)
    patch = np.empty((layout.MOUTH_PATCH_PX, layout.MOUTH_PATCH_PX), dtype=np.float32)
    for sample in samples:
        pixel_mm, has_dots = sample_log_uniform(rng, 1.5, 5), rng.random() < 0.04
        _capture_patch(rng, radiance, view.pixel_mm, pixel_mm, layout.MOUTH_PATCH_MM, patch, has_dots=has_dots)
        sample["patch"] = patch


def _capture_patch(
    rng: np.random.Generator,
    radiance: Floats32,
    render_pixel_mm: float,
    pixel_mm: float,
    patch_mm: float,
    patch: Floats32,
    *,
    has_dots: bool,
    is_tight_crop: bool = False,
    is_sharp: bool = False,
) -> tuple[float, float]:
    """Image `radiance` with a random camera and extract `patch` as the service does.

    Returns the patch's contrast and its degradation, which is 1 at the limit of usability.
    """
    if has_dots:
        radiance = add_projector_dots(radiance, sample_projector_pattern(rng, render_pixel_mm))
    defocus_mm, motion_px = pixel_mm * sample_uniform(rng, 0.25, 0.7), 1
    noise_std = sample_log_uniform(rng, 0.004, 0.08)
    kind = 1.0 if is_sharp else rng.random()
    if kind < 0.2:
        defocus_mm = math.hypot(defocus_mm, sample_log_uniform(rng, 0.8, 2.5 if has_dots else 9))
    elif kind < 0.25 and not has_dots:
        motion_px = 2 * int(rng.integers(1, 9)) + 1
    if rng.random() < (0.35 if kind < 0.25 else 0.06):
        noise_std = sample_log_uniform(rng, 0.06, 0.7)
    blurred = apply_blur(radiance, defocus_mm / render_pixel_mm, motion_px, int(rng.integers(2)))

    # The face's size is known only roughly, and the pose's roll has an error.
    zoom = sample_log_uniform(rng, 0.88, 1.4) if rng.random() < 0.25 else math.exp(rng.normal(0, 0.04))
    roll = 0.0 if is_tight_crop else rng.normal(0, 0.25)
    roll_error = rng.normal(0, 0.05 if rng.random() < 0.8 else 0.17)
    width_px = height_px = math.ceil(1.25 * patch_mm / pixel_mm) + 2
    if is_tight_crop:
        width_px, height_px = (round(sample_uniform(rng, *range_mm) / pixel_mm) for range_mm in ((30, 50), (18, 32)))
    phase = (rng.random() - 0.5, rng.random() - 0.5)
    image = _resample(blurred, height_px, width_px, pixel_mm / (render_pixel_mm * zoom), roll + roll_error, phase)
    sensor = sample_infrared_sensor(rng, noise_std)
    response = sensor.capture(rng, image)
    if is_tight_crop and rng.random() < 0.7:  # histogram equalization
        response = (response.ravel().argsort().argsort().reshape(response.shape) / response.size).astype(np.float32)
    level_count = 255 if rng.random() < 0.3 else 65535
    center = ((width_px - 1) / 2 + phase[0], (height_px - 1) / 2 + phase[1])
    step_px = patch_mm / len(patch) / pixel_mm
    cosine, sine = step_px * math.cos(roll), step_px * math.sin(roll)
    contrast = sample_patch((response * level_count).astype(np.uint16), center, (cosine, -sine), (sine, cosine), patch)

    blur_mm = math.hypot(defocus_mm, pixel_mm / math.sqrt(12), motion_px * render_pixel_mm / math.sqrt(24))
    return contrast, compute_degradation(blur_mm / zoom, pixel_mm, sensor)


@kernel
def _resample(
    source: Floats32, height: int, width: int, step: float, angle: float, phase: tuple[float, float]
) -> Floats32:
    """Sample `source` on a centered grid of spacing `step`, rotated by `angle` and shifted by `phase`."""
    image = np.empty((height, width), dtype=np.float32)
    last = len(source) - 1
    cosine, sine = step * math.cos(angle), step * math.sin(angle)
    for row in range(height):
        for column in range(width):
            right, down = column - (width - 1) / 2 - phase[0], row - (height - 1) / 2 - phase[1]
            x = min(max(last / 2 + cosine * right - sine * down, 0.0), last - 1e-3)
            y = min(max(last / 2 + sine * right + cosine * down, 0.0), last - 1e-3)
            left, top = int(x), int(y)
            upper = lerp(source[top, left], source[top, left + 1], x - left)
            image[row, column] = lerp(upper, lerp(source[top + 1, left], source[top + 1, left + 1], x - left), y - top)
    return image


@kernel
def _average_window(image: Floats32, column: float, row: float) -> float:
    """The mean over a window of 13 by 5 pixels at (`column`, `row`), clamped to the image."""
    last, total = len(image) - 1, 0.0
    for down in range(-2, 3):
        for right in range(-6, 7):
            total += image[min(max(round(row) + down, 0), last), min(max(round(column) + right, 0), last)]
    return total / 65
