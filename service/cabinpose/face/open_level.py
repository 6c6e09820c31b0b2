"""How one driver's eyes normally read while they are open."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_PRIOR_WEIGHT_S = 0.5
_SETTLING_TIME_S, _AVERAGING_TIME_S = 10.0, 30.0


class OpenEyeLevel:
    """A running mean, within limits, of a value that is larger the more open the eyes are.

    After `_SETTLING_TIME_S` of samples the level can only rise, so lids that droop later do not lower it.
    """

    def __init__(self, typical: float, minimum: float, maximum: float) -> None:
        self._minimum, self._maximum = minimum, maximum
        self.level = self._mean = typical
        self._open_time_s = 0.0

    def update(self, value: float, dt_s: float) -> None:
        self._open_time_s += dt_s
        self._mean += (value - self._mean) * dt_s / min(self._open_time_s + _PRIOR_WEIGHT_S, _AVERAGING_TIME_S)
        lower_bound = self._minimum if self._open_time_s < _SETTLING_TIME_S else self.level
        self.level = min(max(self._mean, lower_bound), self._maximum)

    def export_state(self) -> NDArray[np.float64]:
        return np.array((self.level, self._mean, self._open_time_s))

    def restore_state(self, state: NDArray[Any]) -> None:
        self.level, self._mean, self._open_time_s = state.tolist()
