"""The tracker stage that adds eye state, gaze and mouth opening to a frame with an amplitude image."""

import math
from collections.abc import Mapping
from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from cabinpose.face import layout
from cabinpose.face.fusion import MIN_USABLE_PROBABILITY, FusedEyes, fuse_eyes
from cabinpose.face.model import FaceModel
from cabinpose.face.open_level import OpenEyeLevel
from cabinpose.face.patches import MOUTH, PATCH_VIEW, extract_patches
from cabinpose.geometry.transforms import Floats
from cabinpose.message import Eyes, Mouth
from cabinpose.tracking.interfaces import DepthFrame, HeadStage
from cabinpose.tracking.result import TrackResult

DECISION_LOGIT = 1.1
"""The eyes are `closed` above this logit and `open` below its negative: a probability of 0.75 either way."""
_APERTURE_LEVELS_MM = 8.5, 6.0, 12.0
_OPEN_LOGIT_LEVELS = 4.0, 0.0, 5.5
"""The typical, smallest and largest of a driver's mean aperture, and of the mean negated closure logit."""
_SHIFT_PER_OPEN_LOGIT = 0.4
"""The largest shift toward `closed` is below `DECISION_LOGIT`."""
_MAX_GAZE_STD_DEG = 30.0
_MAX_DT_S = 0.1


class FaceStage(HeadStage):
    def __init__(self, model: FaceModel, vehicle_from_camera: Floats) -> None:
        self._vehicle_from_camera = vehicle_from_camera
        self._inputs = {
            "eye_patches": np.zeros((2, 1, layout.EYE_PATCH_PX, layout.EYE_PATCH_PX), dtype=np.float32),
            "eye_conditions": np.zeros((2, layout.CONDITION_COUNT), dtype=np.float32),
            "mouth_patches": np.zeros((1, 1, layout.MOUTH_PATCH_PX, layout.MOUTH_PATCH_PX), dtype=np.float32),
        }
        self._run_network = model.session.bind_inputs(self._inputs)
        self._views = np.zeros(3, dtype=PATCH_VIEW)
        self._mouth_reason = self._views["reason"][MOUTH:]
        self._previous_time_ns: int | None = None
        self.reset()

    @override
    def process(self, frame: DepthFrame, track: TrackResult) -> TrackResult:
        if frame.amplitude is None or track.head is None:
            return track
        pose, views = track.head.camera_from_head, self._views
        eye_patches, conditions, mouth_patches = self._inputs.values()
        extract_patches(
            frame.amplitude, frame.depth, frame.pinhole, pose, eye_patches, conditions, mouth_patches, views
        )
        outputs = self._run_network()
        fused = FusedEyes._make(fuse_eyes(outputs["eyes"], views, self._vehicle_from_camera))
        eyes = _make_eyes(fused, self._aperture_level.level, self._open_logit_level.level)

        if fused.reason == layout.USABLE and self._previous_time_ns is not None:
            dt_s = min(max((frame.time_ns - self._previous_time_ns) / 1e9, 0.0), _MAX_DT_S)
            if eyes.state == "open":
                self._aperture_level.update(fused.aperture_mm, dt_s)
            if eyes.state != "closed" and fused.closed_logit < DECISION_LOGIT:
                self._open_logit_level.update(-fused.closed_logit, dt_s)
        self._previous_time_ns = frame.time_ns

        mouth = outputs["mouths"][0].tolist()
        open_probability = _sigmoid(mouth[layout.MOUTH_OPEN_LOGIT]) * _sigmoid(mouth[layout.MOUTH_VISIBLE_LOGIT])
        is_mouth_in_view = self._mouth_reason.item() == layout.USABLE
        return track.replace_face(eyes, Mouth(open_probability=open_probability * is_mouth_in_view))

    @override
    def reset(self, *, same_driver: bool = False) -> None:
        self._previous_time_ns = None
        if not same_driver:
            self._aperture_level = OpenEyeLevel(*_APERTURE_LEVELS_MM)
            self._open_logit_level = OpenEyeLevel(*_OPEN_LOGIT_LEVELS)

    def export_state(self) -> dict[str, NDArray[Any]]:
        times_ns = [] if self._previous_time_ns is None else [self._previous_time_ns]
        return {
            "open_level": self._aperture_level.export_state(),
            "open_logit_level": self._open_logit_level.export_state(),
            "previous_time_ns": np.array(times_ns, dtype=np.int64),
        }

    def restore_state(self, state: Mapping[str, NDArray[Any]]) -> None:
        self._aperture_level.restore_state(state["open_level"])
        if "open_logit_level" in state:  # earlier recordings lack it
            self._open_logit_level.restore_state(state["open_logit_level"])
        self._previous_time_ns = next(iter(state["previous_time_ns"].tolist()), None)


def adapt_closed_logit(closed_logit: float, open_logit_level: float) -> float:
    """Need less evidence of closure from a driver whose open eyes read clearly, and more from one whose do not.

    A shift toward `open` stops at 0, so that it makes a reading `unknown` and never `open`.
    """
    shifted = closed_logit + _SHIFT_PER_OPEN_LOGIT * (open_logit_level - _OPEN_LOGIT_LEVELS[0])
    return max(shifted, min(closed_logit, 0.0))


def _make_eyes(fused: FusedEyes, level_mm: float, open_logit_level: float) -> Eyes:
    fields: dict[str, Any] = {
        "left": _describe_eye(fused.left_usable_probability, fused.left_aperture_mm / level_mm),
        "right": _describe_eye(fused.right_usable_probability, fused.right_aperture_mm / level_mm),
    }
    if fused.reason != layout.USABLE:
        fields.update(state="unknown", reason=layout.REASONS[fused.reason], closed_probability=0.5)
        return Eyes.model_validate(fields)
    logit = adapt_closed_logit(fused.closed_logit, open_logit_level)
    fields["closed_probability"] = _sigmoid(logit)
    if logit > DECISION_LOGIT:
        fields["state"] = "closed"
        return Eyes.model_validate(fields)
    if logit > -DECISION_LOGIT:
        fields.update(state="unknown", reason=layout.REASONS[layout.AMBIGUOUS])
    else:
        fields["state"] = "open"
    # A look far down lowers the lids until the state is ambiguous, so gaze is given then too.
    if max(fused.gaze_yaw_std_deg, fused.gaze_pitch_std_deg) <= _MAX_GAZE_STD_DEG:
        fields["gaze_deg"] = {"yaw": fused.gaze_yaw_deg, "pitch": fused.gaze_pitch_deg}
        fields["gaze_std_deg"] = {"yaw": fused.gaze_yaw_std_deg, "pitch": fused.gaze_pitch_std_deg}
    return Eyes.model_validate(fields)


def _describe_eye(usable_probability: float, openness: float) -> dict[str, float | None]:
    is_usable = usable_probability >= MIN_USABLE_PROBABILITY
    return {"openness": openness if is_usable else None, "visible_probability": usable_probability}


def _sigmoid(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)
