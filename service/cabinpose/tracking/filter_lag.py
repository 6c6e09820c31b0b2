"""Measures the lag of a camera's temporal filter from the autocorrelation of the depth noise on the head.

Unfiltered noise changes as much in one frame as in many. After an exponential moving average that gives the newest
frame the weight w, the squared ratio of those changes is w, and the image lags by 1 / w - 1 frames. Changes are mean
absolute values, which depth quantisation biases less than variances. They are taken between the two pixels of a pair,
which cancels most of the head's motion.
"""

import statistics
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from cabinpose.geometry.jit import kernel
from cabinpose.geometry.projection import Pinhole, project_point
from cabinpose.geometry.transforms import Floats
from cabinpose.tracking.crop import MIN_DISTANCE_M
from cabinpose.tracking.interfaces import DepthFrame
from cabinpose.tracking.state import StatefulComponent

_GRID_SIDE, _GRID_STEP_M, _PAIR_SPACING_M = 16, 0.008, 0.006
_PAIR_COUNT, _MIN_PAIR_COUNT = _GRID_SIDE**2, 40
_MAX_DEPTH_OFFSET_M, _MAX_CHANGE_M = 0.15, 0.02
_WINDOW_STEPS = 8
_INTERVALS = 1, 2, _WINDOW_STEPS
"""The frame intervals over which changes are measured."""
_WINDOW_COUNT = 64
_STILL_WINDOW_DIVISOR = 4
"""Motion resembles a filter, so only the stillest quarter of the recent windows is used."""
_MOTION_BIAS_FRAMES = 0.5
"""The sway of a head at rest adds about this much to the estimate."""
_MAX_LAG_FRAMES = 10.0
_FILTERED_RATIO, _UNFILTERED_RATIO = 0.8, 0.87
"""Of the change in one frame to that in two. On a low-noise camera, sway affects it least, so it gates the estimate."""
_MAX_PENDING_CHANGE = 3.0
"""The change that the filter still holds back, in units of one frame's change at rest."""
_IDLE_NS, _MIN_IDLE_WINDOW_COUNT = 1_000_000_000, 6
"""Once this many windows show no filter, a pause follows each one, which saves time on most frames."""


@dataclass
class _FilterLagState:
    lag_frames: float = 0.0
    frame_period_s: float = 0.0
    rest_change_m: float = 1.0
    is_settling: bool = False
    is_idle: bool = False
    pixel_indices: NDArray[np.int64] = field(default_factory=lambda: np.zeros((_PAIR_COUNT, 2), np.int64))
    depths: NDArray[np.uint16] = field(default_factory=lambda: np.zeros((_WINDOW_STEPS + 1, _PAIR_COUNT, 2), np.uint16))
    """The values at `pixel_indices` in each frame of the current window."""
    step_count: int = 0
    start_ns: int = 0
    last_ns: int = 0
    changes_m: Floats = field(default_factory=lambda: np.zeros((_WINDOW_COUNT, len(_INTERVALS) + 1)))
    """A ring buffer of each window's `_measure_changes`."""
    window_count: int = 0


class FilterLagEstimator(StatefulComponent[_FilterLagState]):
    def __init__(self, max_frame_gap_s: float) -> None:
        self._max_frame_gap_ns, self._state = max_frame_gap_s * 1e9, _FilterLagState()

    @property
    def lag_s(self) -> float:
        """0 until the first window is complete."""
        return self._state.lag_frames * self._state.frame_period_s

    @property
    def is_settling(self) -> bool:
        """True while the filtered image is far behind the scene, as at the onset of a turn."""
        return self._state.is_settling

    def update(self, frame: DepthFrame, camera_from_head: Floats) -> None:
        state, gap_ns = self._state, frame.time_ns - self._state.last_ns
        if state.is_idle and 0 < gap_ns < _IDLE_NS:
            return
        state.is_idle, state.last_ns = False, frame.time_ns
        scale_m, distance_m = frame.pinhole.depth_scale_m, camera_from_head[2, 3]
        if 0 < gap_ns <= self._max_frame_gap_ns:
            last_depths = state.depths[state.step_count : state.step_count + 2]
            frame.depth.take(state.pixel_indices, out=last_depths[1], mode="clip")
            change_m = float(_measure_changes(last_depths, scale_m, distance_m)[-1])
            if change_m == 0:  # a repeated frame
                return
            state.is_settling = (change_m / state.rest_change_m - 1) * state.lag_frames > _MAX_PENDING_CHANGE
            state.step_count += 1
            if change_m > 0 and state.step_count < _WINDOW_STEPS:
                return
            if change_m > 0:
                self._add_window(_measure_changes(state.depths, scale_m, distance_m))
        height, width = frame.depth.shape
        _select_pixel_pairs(height, width, frame.pinhole, camera_from_head, state.pixel_indices)
        frame.depth.take(state.pixel_indices, out=state.depths[0], mode="clip")
        state.step_count, state.start_ns = 0, frame.time_ns

    def _add_window(self, changes_m: Floats) -> None:
        state = self._state
        if min(changes_m.tolist()) <= 0:
            return
        state.changes_m[state.window_count % _WINDOW_COUNT] = changes_m
        state.window_count += 1
        windows_m = sorted(state.changes_m[: state.window_count].tolist())
        still_windows_m = windows_m[: -(-len(windows_m) // _STILL_WINDOW_DIVISOR)]
        *pair_changes_m, state.rest_change_m = map(statistics.fmean, zip(*still_windows_m, strict=True))
        state.lag_frames = _compute_lag_frames(*pair_changes_m)
        state.frame_period_s = (state.last_ns - state.start_ns) / 1e9 / _WINDOW_STEPS
        state.is_idle = state.lag_frames == 0 and state.window_count >= _MIN_IDLE_WINDOW_COUNT


def _compute_lag_frames(one_frame_change_m: float, two_frame_change_m: float, window_change_m: float) -> float:
    gate = (_UNFILTERED_RATIO - one_frame_change_m / two_frame_change_m) / (_UNFILTERED_RATIO - _FILTERED_RATIO)
    lag_frames = (window_change_m / one_frame_change_m) ** 2 - 1 - _MOTION_BIAS_FRAMES
    return min(max(gate, 0.0), 1.0) * min(max(lag_frames, 0.0), _MAX_LAG_FRAMES)


@kernel
def _select_pixel_pairs(
    height: int, width: int, pinhole: Pinhole, camera_from_head: Floats, pixel_indices: NDArray[np.int64]
) -> None:
    """Fill `pixel_indices` with a grid of horizontal pixel pairs around the head frame's origin."""
    z_m = max(camera_from_head[2, 3], MIN_DISTANCE_M)
    spacing_px = max(int(pinhole.fx * _PAIR_SPACING_M / z_m), 2)
    for pair in range(_PAIR_COUNT):
        x_m = camera_from_head[0, 3] + (pair % _GRID_SIDE - _GRID_SIDE / 2) * _GRID_STEP_M
        y_m = camera_from_head[1, 3] + (pair // _GRID_SIDE - _GRID_SIDE / 2) * _GRID_STEP_M
        column, row = project_point(pinhole, x_m, y_m, z_m)
        index = min(max(int(row), 0), height - 1) * width + min(max(int(column), 0), width - 1 - spacing_px)
        pixel_indices[pair, 0], pixel_indices[pair, 1] = index, index + spacing_px


@kernel
def _measure_changes(depths: NDArray[np.uint16], depth_scale_m: float, distance_m: float) -> Floats:
    """Return the mean change of a pair's depth difference in each of `_INTERVALS`, then that of a pixel in one frame.

    A value is -1 if too few pairs are on the head.
    """
    changes_m = np.empty(len(_INTERVALS) + 1)
    for index, interval in enumerate(_INTERVALS):
        pair_total_m, pixel_total_m, count = 0.0, 0.0, 0
        for step in range(interval, len(depths)):
            for pair in range(_PAIR_COUNT):
                left_m, right_m = depths[step, pair, 0] * depth_scale_m, depths[step, pair, 1] * depth_scale_m
                old_left_m = depths[step - interval, pair, 0] * depth_scale_m
                old_right_m = depths[step - interval, pair, 1] * depth_scale_m
                offset_m = max(abs(left_m - distance_m), abs(right_m - distance_m))
                if max(offset_m, abs(old_left_m - distance_m), abs(old_right_m - distance_m)) < _MAX_DEPTH_OFFSET_M:
                    left_change_m, right_change_m = left_m - old_left_m, right_m - old_right_m
                    pair_total_m += min(abs(left_change_m - right_change_m), _MAX_CHANGE_M)
                    pixel_total_m += min((abs(left_change_m) + abs(right_change_m)) / 2, _MAX_CHANGE_M)
                    count += 1
        changes_m[index] = pair_total_m / count if count >= _MIN_PAIR_COUNT else -1.0
        if interval == 1:
            changes_m[-1] = pixel_total_m / count if count >= _MIN_PAIR_COUNT else -1.0
    return changes_m
