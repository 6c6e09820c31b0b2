"""Detection of motion smear from a camera's temporal filter, and of other distortions of the depth image.

A filtered image of a turning head is a blend of earlier poses, so its pose lags by up to tens of degrees: the filter's
delay times the head's speed. Glare, and a blend whose delay was not measured, do not fit the rigid head model, so the
ICP residual rises to several times its level at rest.
"""

from dataclasses import dataclass

import numpy as np

from cabinpose.geometry.transforms import Floats
from cabinpose.tracking.interfaces import PoseEstimate
from cabinpose.tracking.state import StatefulComponent

_WARM_UP_S = 0.45  # the residual estimate converges from its initial value in this time
_FLOOR_TIME_CONSTANT_S = 5.0
_MAX_LAG_RAD = 0.09
_MAX_RESIDUAL_RATIO = 2.4  # quantised depth alone can double the residual
_HOLD_S = 0.1
_MIN_SMEAR_STD_RAD = 0.05


@dataclass
class _SmearState:
    age_s: float = 0.0
    residual_floor_m: float = 1.0
    filter_lag_s: float = 0.0
    hold_s: float = 0.0


class SmearDetector(StatefulComponent[_SmearState]):
    def __init__(self) -> None:
        self._state = _SmearState()

    def is_frame_smeared(self, residual_m: float, speed_rad_s: float) -> bool:
        """Test one frame without changing the state."""
        state = self._state
        is_lagging = speed_rad_s * state.filter_lag_s > _MAX_LAG_RAD
        return is_lagging or residual_m > _MAX_RESIDUAL_RATIO * state.residual_floor_m

    def update(self, estimate: PoseEstimate, residual_m: float, speed_rad_s: float, dt_s: float) -> bool:
        """Add a keyframe. Return True if it is smeared, or follows a smeared one within `_HOLD_S`."""
        state = self._state
        state.age_s, state.hold_s, state.filter_lag_s = state.age_s + dt_s, state.hold_s - dt_s, estimate.filter_lag_s
        if state.age_s < _WARM_UP_S:
            state.residual_floor_m = residual_m
        if estimate.is_smeared or self.is_frame_smeared(residual_m, speed_rad_s):
            state.hold_s = _HOLD_S
        rise_m = (residual_m - state.residual_floor_m) * dt_s / _FLOOR_TIME_CONSTANT_S
        state.residual_floor_m = min(residual_m, state.residual_floor_m + rise_m)
        return state.hold_s > 0

    def add_lag_std(self, std: Floats, angular_velocity_rad_s: Floats) -> Floats:
        """Widen the three rotation deviations of a smeared frame by the rotation during the filter's lag."""
        lag_std = np.maximum(abs(angular_velocity_rad_s) * self._state.filter_lag_s, _MIN_SMEAR_STD_RAD)
        return np.concatenate([np.hypot(std[:3], lag_std), std[3:]])
