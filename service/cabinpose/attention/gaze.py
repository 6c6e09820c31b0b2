"""Detects eye-only glances. Gaze can change a classification from road to away, but not from away to road."""

import math
from dataclasses import dataclass

from cabinpose.attention.vectors import Axes, compute_yaw_pitch_deg, make_direction
from cabinpose.message import Eyes

_MAX_YAW_STD_DEG, _MAX_PITCH_STD_DEG = 30.0, 15.0
_GAZE_SPREAD_DEG = 20.0
"""An estimate with deviation s, of an angle with this spread, is biased toward 0 by a factor of 1 + (s / spread)^2."""
_RESIDUAL_STD_FRACTION = 0.5
"""Most of a stated deviation is the driver's constant offset, which is removed."""
_SMOOTHING_TIME_CONSTANT_S = 0.15
_MAX_GAP_S = 0.7  # bridges a blink

# The zones are head angles. These factors convert gaze to the angle of a head-led glance at the same target.
_HEAD_YAW_PER_GAZE = 0.6
_HEAD_PITCH_PER_GAZE = 0.9

_OFFSET_GATE_DEG = 15.0
_MAX_OFFSET_DEG = 14.0
_INITIAL_OFFSET_RATE_DEG_S = 3.0
_OFFSET_RATE_DEG_S = 0.5
_INITIAL_PHASE_S = 8.0
_MIN_AGREEMENT_S = 2.0

_AWAY_SET_PROBABILITY = 0.6
_AWAY_CLEAR_PROBABILITY = 0.3


def _step_toward(value: float, error: float, step: float) -> float:
    return max(-_MAX_OFFSET_DEG, min(_MAX_OFFSET_DEG, value + max(-step, min(step, error))))


@dataclass(slots=True)
class GazeFilter:
    offset_deg: tuple[float, float] = (0.0, 0.0)
    """The running median of yaw and pitch while looking at the road: this driver's constant gaze error."""
    agreement_s: float = 0.0
    """Time with gaze near the road, less time elsewhere. Gaze is not used until it has reached `_MIN_AGREEMENT_S`."""
    smoothed_deg: tuple[float, float] | None = None
    std_deg: tuple[float, float] = (0.0, 0.0)
    gap_s: float = 0.0
    is_away: bool = False

    def update(
        self, eyes: Eyes | None, road_axes: Axes, elapsed_s: float, *, is_head_neutral: bool
    ) -> tuple[float, float, float, float] | None:
        """Returns the equivalent head yaw and pitch and their standard deviations, or None if gaze is unusable."""
        gaze, std = (eyes.gaze_deg, eyes.gaze_std_deg) if eyes and eyes.state != "closed" else (None, None)
        if gaze and std and std.yaw <= _MAX_YAW_STD_DEG and std.pitch <= _MAX_PITCH_STD_DEG:
            yaw_deg, pitch_deg = compute_yaw_pitch_deg(road_axes, make_direction(gaze.yaw, gaze.pitch))
            yaw_deg, pitch_deg = yaw_deg - self.offset_deg[0], pitch_deg - self.offset_deg[1]
            if is_head_neutral and eyes and eyes.state == "open":
                self._update_offset(yaw_deg, pitch_deg, elapsed_s)
            pitch_deg *= 1 + (std.pitch / _GAZE_SPREAD_DEG) ** 2
            last_yaw_deg, last_pitch_deg = self.smoothed_deg or (yaw_deg, pitch_deg)
            weight = 1 - math.exp(-elapsed_s / _SMOOTHING_TIME_CONSTANT_S)
            self.smoothed_deg = (
                last_yaw_deg + weight * (yaw_deg - last_yaw_deg),
                last_pitch_deg + weight * (pitch_deg - last_pitch_deg),
            )
            self.std_deg, self.gap_s = (_RESIDUAL_STD_FRACTION * std.yaw, _RESIDUAL_STD_FRACTION * std.pitch), 0.0
        else:
            self.record_gap(elapsed_s)

        if self.smoothed_deg is None or self.agreement_s < _MIN_AGREEMENT_S:
            return None
        return (
            self.smoothed_deg[0] * _HEAD_YAW_PER_GAZE,
            self.smoothed_deg[1] * _HEAD_PITCH_PER_GAZE,
            self.std_deg[0] * _HEAD_YAW_PER_GAZE,
            self.std_deg[1] * _HEAD_PITCH_PER_GAZE,
        )

    def record_gap(self, elapsed_s: float) -> None:
        """Count time with no usable gaze. After `_MAX_GAP_S`, the last estimate expires."""
        self.gap_s += elapsed_s
        if self.gap_s > _MAX_GAP_S:
            self.smoothed_deg, self.is_away = None, False

    def classify_away(self, away_probability: float) -> bool:
        """Threshold with hysteresis."""
        self.is_away = away_probability > (_AWAY_CLEAR_PROBABILITY if self.is_away else _AWAY_SET_PROBABILITY)
        return self.is_away

    def _update_offset(self, yaw_deg: float, pitch_deg: float, elapsed_s: float) -> None:
        if math.hypot(_HEAD_YAW_PER_GAZE * yaw_deg, pitch_deg) < _OFFSET_GATE_DEG:
            rate_deg_s = _INITIAL_OFFSET_RATE_DEG_S if self.agreement_s < _INITIAL_PHASE_S else _OFFSET_RATE_DEG_S
            self.offset_deg = (
                _step_toward(self.offset_deg[0], yaw_deg, rate_deg_s * elapsed_s),
                _step_toward(self.offset_deg[1], pitch_deg, rate_deg_s * elapsed_s),
            )
            self.agreement_s += elapsed_s
        elif self.agreement_s < _MIN_AGREEMENT_S:
            self.agreement_s = max(0.0, self.agreement_s - elapsed_s)
