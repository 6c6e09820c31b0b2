"""The face network's training samples: their fields, and the distributions and labels that both generators share."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cabinpose.face import layout
from cabinpose.face.patches import CENTERS_HEAD_M, LEFT_EYE
from cabinpose_train.simulation.distributions import sample_zero_inflated
from cabinpose_train.simulation.infrared.expression import FaceExpression
from cabinpose_train.simulation.infrared.eyewear import Eyewear
from cabinpose_train.simulation.infrared.primitives import sample_uniform, smoothstep
from cabinpose_train.simulation.infrared.sensor import InfraredSensor

EYE_SAMPLE = np.dtype(
    [
        ("patch", np.float16, (layout.EYE_PATCH_PX, layout.EYE_PATCH_PX)),
        ("conditions", np.float32, layout.CONDITION_COUNT),
        ("aperture_mm", np.float32),
        ("gaze_rad", np.float32, 2),
        ("offset_mm", np.float32, 2),
        ("usability", np.float32, layout.USABILITY_CLASS_COUNT),
    ]
)
"""`offset_mm` is the eyeball's center of rotation from the patch's center, right and down."""
MOUTH_SAMPLE = np.dtype(
    [
        ("patch", np.float16, (layout.MOUTH_PATCH_PX, layout.MOUTH_PATCH_PX)),
        ("gap_mm", np.float32),
        ("visibility", np.float32),
    ]
)

LID_X_MM, _, LID_Z_MM = (1000 * coordinate_m for coordinate_m in CENTERS_HEAD_M[LEFT_EYE])
"""The center of the eye opening in the head frame."""

# An eye is unusable where (blur / limit)^2 + (noise / limit)^2 passes 1. Noise is averaged over a 4 mm square.
_BLUR_LIMIT_MM, _NOISE_LIMIT = 3.15, 0.155
_MAX_SUNGLASSES_TRANSMISSION = 0.1


class Obstructions(NamedTuple):
    """What hides one eye. `coverage` and `glare` are fractions of the eye opening."""

    eyewear: Eyewear
    coverage: float
    glare: float
    off_center_mm: float
    """The larger coordinate of the eye opening, from the patch's center."""


def sample_view_angles_deg(rng: np.random.Generator) -> tuple[float, float]:
    """The yaw and pitch of the camera as seen from the head: near the front, or from a pillar or the mirror."""
    yaw_deg = rng.normal(0, 22) if rng.random() < 0.65 else rng.normal(35, 12) * (1 if rng.random() < 0.5 else -1)
    return min(max(yaw_deg, -68), 68), min(max(rng.normal(6, 17), -45), 50)


def sample_eye_expression(rng: np.random.Generator, view_yaw_deg: float, view_pitch_deg: float) -> FaceExpression:
    """Gaze is spread far more widely than a driver's, so that the network has no prior toward the head's direction."""
    kind = rng.random()
    if kind < 0.3:
        lid_closure = 1 - sample_zero_inflated(rng, 0.25, 0, 0.15)
    elif kind < 0.37:
        lid_closure = rng.random()
    else:
        lid_closure = sample_zero_inflated(rng, 0.3, -0.15, 0.2)
    yaw_deg, pitch_deg = rng.normal(0, 20), rng.normal(0, 11)
    kind = rng.random()
    if kind < 0.3:  # a target near the camera, whatever the head does
        yaw_deg, pitch_deg = rng.normal(view_yaw_deg, 11), rng.normal(view_pitch_deg, 10)
    elif kind < 0.55:
        pitch_deg = sample_uniform(rng, 18, 42)
    squint = sample_zero_inflated(rng, 0.15, 0, 1) if pitch_deg < 18 else 0.0
    return FaceExpression(lid_closure, min(max(yaw_deg, -45), 45), min(max(pitch_deg, -28), 42), 0.0, squint)


def compute_degradation(blur_mm: float, pixel_mm: float, sensor: InfraredSensor) -> float:
    """1 at the limit of usability. `blur_mm` is the deviation of the point spread function, pixel area included."""
    mean_noise = sensor.noise_std * min(pixel_mm * (1 + 2 * sensor.noise_correlation_px) / 4, 1.2)
    return (blur_mm / _BLUR_LIMIT_MM) ** 2 + (mean_noise / _NOISE_LIMIT) ** 2


def compute_glare_fraction(glare: NDArray[np.floating], eyewear: Eyewear) -> NDArray[np.floating]:
    """1 where the radiance that a lens reflects hides what is behind it."""
    return np.minimum(glare / (1.5 * eyewear.transmission), 1)


def write_usability(sample: np.void, obstructions: Obstructions, degradation: float, *, has_dots: bool) -> None:
    """Each cause takes its share of the probability that the causes before it leave."""
    off_target = smoothstep(obstructions.off_center_mm, 18.0, 24.0)
    remaining, usability = 1.0, sample["usability"]
    for cause, probability in (
        (layout.SUNGLASSES, float(obstructions.eyewear.transmission < _MAX_SUNGLASSES_TRANSMISSION)),
        (layout.PROJECTOR_DOTS, float(has_dots)),
        (layout.OCCLUSION, max(smoothstep(obstructions.coverage, 0.45, 0.75), off_target)),
        (layout.GLARE, smoothstep(obstructions.glare, 0.5, 0.8)),
        (layout.BLUR, smoothstep(degradation, 0.7, 1.3)),
    ):
        usability[cause] = remaining * probability
        remaining *= 1 - probability
    usability[layout.USABLE] = remaining
