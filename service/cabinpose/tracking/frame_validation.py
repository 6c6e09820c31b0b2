"""Detects sensor faults from the frames themselves, before tracking."""

from typing import NamedTuple

import numpy as np

from cabinpose.frame import NO_RETURN, Fault, Frame, Intrinsics
from cabinpose.message import Eyes
from cabinpose.tracking.frame_history import FrameHistory, SampleStatistics
from cabinpose.tracking.result import TrackResult

_MIN_VALID_FRACTION = 0.005
_COVER_DISTANCE_M = 0.10
_COVERED_FRACTION = 0.9
# A frame with few valid pixels is usable if they form a surface this large, as those of a head-only cloud do.
_MIN_SURFACE_AREA_M2 = 0.008
_MIN_SURFACE_PIXEL_COUNT = 100
_MAX_SURFACE_STEP_M = 0.03
_DEPTH_SAMPLE_COUNT = 4000
_AMPLITUDE_SAMPLE_COUNT = 2000
_MAX_CLOSED_HOLD_S = 10.0
_FROZEN_AMPLITUDE_REASON = "the amplitude image is frozen"


class FrameCheck(NamedTuple):
    fault: Fault | None = None
    amplitude_frozen_s: float | None = None
    """How long the amplitude image has been frozen beside live depth, or None if it is not."""


_PASSED = FrameCheck()


class FrameValidator:
    def __init__(self, *, requires_amplitude: bool = False) -> None:
        """With `requires_amplitude`, the pose depends on the amplitude image, so a frozen one is a fault."""
        self._requires_amplitude = requires_amplitude
        self._intrinsics: Intrinsics | None = None
        self._time_ns: int | None = None
        self._reset_histories((8, 8))
        self._depth_history.update(np.zeros((8, 8), np.uint16))  # loads the kernel before the first frame

    def check_frame(self, frame: Frame) -> FrameCheck:
        intrinsics, time_ns = frame.intrinsics, frame.time_ns
        previous_time_ns, self._time_ns = self._time_ns, time_ns
        fault = None if intrinsics is self._intrinsics else self._check_intrinsics(frame)
        if frame.depth.shape != self._depth_history.shape:
            reason = f"depth has shape {frame.depth.shape}; the intrinsics require {self._depth_history.shape}"
            return FrameCheck(Fault("corrupt", reason, time_ns))
        # The histories are updated on every frame, also on one that has another fault.
        statistics = self._depth_history.update(frame.depth, _COVER_DISTANCE_M / intrinsics.depth_scale_m)
        if frame.amplitude is not None and frame.amplitude.shape == frame.depth.shape:
            self._amplitude_history.update(frame.amplitude)
            if not self._amplitude_history.is_frozen:
                self._amplitude_live_time_ns = time_ns
        if not fault and previous_time_ns is not None and time_ns < previous_time_ns:
            fault = Fault("timestamp", "the frame's timestamp ran backwards", time_ns)
        if fault := fault or _check_visibility(frame, statistics):
            return FrameCheck(fault)
        if self._depth_history.is_frozen:
            return FrameCheck(Fault("frozen", "the image is frozen: frames repeat earlier ones", time_ns))
        if frame.amplitude is None or not self._amplitude_history.is_frozen:
            return _PASSED
        if self._requires_amplitude:
            return FrameCheck(Fault("frozen", _FROZEN_AMPLITUDE_REASON, time_ns))
        return FrameCheck(amplitude_frozen_s=(time_ns - self._amplitude_live_time_ns) / 1e9)

    def _reset_histories(self, shape: tuple[int, ...]) -> None:
        self._depth_history = FrameHistory(shape, _DEPTH_SAMPLE_COUNT)
        self._amplitude_history = FrameHistory(shape, _AMPLITUDE_SAMPLE_COUNT)
        self._amplitude_live_time_ns = 0

    def _check_intrinsics(self, frame: Frame) -> Fault | None:
        previous, current = self._intrinsics, frame.intrinsics
        self._intrinsics = current
        if previous == current:
            return None
        if previous and (previous.width, previous.height) == (current.width, current.height):
            return Fault("resolution", "the camera's intrinsics changed", frame.time_ns)
        self._reset_histories((current.height, current.width))
        if previous is None:
            return None
        reason = f"the resolution changed from {previous.width}x{previous.height} to {current.width}x{current.height}"
        return Fault("resolution", reason, frame.time_ns)


def discard_frozen_face(result: TrackResult, amplitude_frozen_s: float) -> TrackResult:
    """Remove the eye and mouth state that was read from a frozen amplitude image.

    Closed eyes are held for up to `_MAX_CLOSED_HOLD_S`, so that a freeze does not suppress a sleep alert.
    """
    eyes = result.eyes
    if eyes and not (eyes.state == "closed" and amplitude_frozen_s <= _MAX_CLOSED_HOLD_S):
        eyes = Eyes(state="unknown", reason=_FROZEN_AMPLITUDE_REASON, closed_probability=0.5)
    return result.replace_face(eyes, None)


def _check_visibility(frame: Frame, statistics: SampleStatistics) -> Fault | None:
    pixel_count, valid_count, near_count = statistics
    if valid_count < 3 * _MIN_VALID_FRACTION * pixel_count:  # too near the threshold for a sample to decide
        is_valid = (frame.depth != 0) & (frame.depth != NO_RETURN)
        pixel_count, valid_count = is_valid.size, int(np.count_nonzero(is_valid))
        near_count = int(np.count_nonzero(frame.depth[is_valid] < _COVER_DISTANCE_M / frame.intrinsics.depth_scale_m))
        if valid_count < _MIN_VALID_FRACTION * pixel_count and not _has_head_sized_surface(frame, is_valid):
            reason = (
                f"the frame is dark: under {_MIN_VALID_FRACTION:.1%} of pixels have a valid depth; is the lens covered?"
            )
            return Fault("dark", reason, frame.time_ns)
    if near_count >= _COVERED_FRACTION * valid_count:
        reason = (
            f"the lens is covered: nearly all pixels are nearer than {_COVER_DISTANCE_M * 100:.0f} cm; "
            "if it is clear, the depth unit is too small: set camera.depth_scale_m"
        )
        return Fault("covered", reason, frame.time_ns)
    return None


def _has_head_sized_surface(frame: Frame, is_valid: np.typing.NDArray[np.bool_]) -> bool:
    """Sum the area of the pixels that are continuous with their right and lower neighbours."""
    intrinsics, pixels = frame.intrinsics, frame.depth.ravel()
    index = np.flatnonzero(is_valid.ravel()[: -intrinsics.width])
    depth_m, right_m, below_m = (
        pixels[index + offset] * intrinsics.depth_scale_m for offset in (0, 1, intrinsics.width)
    )
    surface_m = depth_m[np.maximum(abs(right_m - depth_m), abs(below_m - depth_m)) < _MAX_SURFACE_STEP_M]
    area_m2 = float((surface_m**2).sum()) / (intrinsics.fx * intrinsics.fy)
    return surface_m.size >= _MIN_SURFACE_PIXEL_COUNT and area_m2 >= _MIN_SURFACE_AREA_M2
