"""The training targets and losses of the eye and mouth outputs."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from cabinpose.face import layout
from cabinpose.face.resolution import MAX_GAZE_PIXEL_MM
from cabinpose.face.sampling import encode_pixel_size
from cabinpose_train.simulation.infrared.expression import MOUTH_OPEN_GAP_M
from cabinpose_train.simulation.infrared.eye import IRIS_DISTANCE_MM

CLOSED_APERTURE_MM, OPEN_APERTURE_MM = 1.4, 3.0
"""The closure target falls linearly from 1 to 0 between these."""
_LABEL_SMOOTHING = 0.004
_CLOSED_WEIGHT = 2.8
"""Balances the classes: about a quarter of the samples are closed."""
_NARROW_APERTURE_MM, _COARSE_PIXEL_MM, _NARROW_WEIGHT = 5.5, 1.9, 0.35
"""Looks far down are oversampled for gaze. At coarse pixels they resemble closure, and would lower its recall."""
_MOUTH_TRANSITION_MM = 1.5
_GAZE_PIXEL_MARGIN = 1.15
"""Gaze is trained only at pixel sizes up to this multiple of the largest at which the service reports it."""

type Batch = Mapping[str, Tensor]
"""The fields of `EYE_SAMPLE` or `MOUTH_SAMPLE`."""


def compute_eye_loss(outputs: Tensor, batch: Batch) -> Tensor:
    aperture_mm, usable = batch["aperture_mm"], batch["usability"][:, 0]
    closed = ((OPEN_APERTURE_MM - aperture_mm) / (OPEN_APERTURE_MM - CLOSED_APERTURE_MM)).clamp(0, 1)
    # Unusable eyes keep their true label, so the logit learns to stay near 0 where the image cannot decide.
    is_fine = batch["conditions"][:, 0] < encode_pixel_size(_GAZE_PIXEL_MARGIN * MAX_GAZE_PIXEL_MM)
    is_narrow = (aperture_mm < _NARROW_APERTURE_MM) & (batch["conditions"][:, 0] > encode_pixel_size(_COARSE_PIXEL_MM))
    open_weight = 1 + (_NARROW_WEIGHT - 1) * is_narrow * usable
    closure_weight = (0.5 + 0.5 * usable) * torch.lerp(open_weight, 1 + (_CLOSED_WEIGHT - 1) * usable, closed)
    closure_loss = functional.binary_cross_entropy_with_logits(
        outputs[:, layout.CLOSED_LOGIT], closed.clamp(_LABEL_SMOOTHING, 1 - _LABEL_SMOOTHING), closure_weight
    )
    usability_loss = functional.cross_entropy(outputs[:, layout.USABILITY_LOGITS :], batch["usability"])
    aperture_error_cm = (outputs[:, layout.APERTURE_CM] - aperture_mm / 10).abs()
    offset_error_cm = outputs[:, layout.OFFSET_RIGHT_CM : layout.OFFSET_DOWN_CM + 1] - batch["offset_mm"] / 10

    # The negative log-likelihood of a Laplace distribution with the predicted standard deviation.
    gaze_rad = outputs[:, layout.GAZE_YAW : layout.GAZE_PITCH + 1]
    gaze_error_rad = gaze_rad - batch["gaze_rad"]
    log_std = outputs[:, layout.GAZE_YAW_LOG_STD : layout.GAZE_PITCH_LOG_STD + 1].clamp(-4, 1)
    gaze_loss = (2**0.5 * gaze_error_rad.abs() * torch.exp(-log_std) + log_std).mean(1)
    # Gaze is the small difference of two positions, the pupil's and the eye's. Each alone is easier to learn.
    pupil_error_cm = offset_error_cm + _project_pupil_cm(gaze_rad) - _project_pupil_cm(batch["gaze_rad"])
    regression_loss = 2 * aperture_error_cm + 2 * offset_error_cm.abs().mean(1)
    regression_loss += (1 - closed) * is_fine * (1.2 * gaze_loss + 6 * pupil_error_cm.abs().mean(1))
    return 3 * closure_loss + usability_loss + (usable * regression_loss).mean()


def _project_pupil_cm(gaze_rad: Tensor) -> Tensor:
    """The pupil from the eyeball's center, right and down."""
    yaw, pitch = gaze_rad.unbind(1)
    return IRIS_DISTANCE_MM / 10 * torch.stack([yaw.sin() * pitch.cos(), pitch.sin()], 1)


def compute_mouth_loss(outputs: Tensor, batch: Batch) -> Tensor:
    gap_mm, visibility = batch["gap_mm"], batch["visibility"]
    is_open = torch.sigmoid((gap_mm - 1000 * MOUTH_OPEN_GAP_M) / _MOUTH_TRANSITION_MM)
    open_loss = functional.binary_cross_entropy_with_logits(outputs[:, layout.MOUTH_OPEN_LOGIT], is_open, visibility)
    visible_loss = functional.binary_cross_entropy_with_logits(outputs[:, layout.MOUTH_VISIBLE_LOGIT], visibility)
    gap_loss = (visibility * (outputs[:, layout.MOUTH_GAP_CM] - gap_mm / 10).abs()).mean()
    return open_loss + 0.5 * visible_loss + 0.3 * gap_loss
