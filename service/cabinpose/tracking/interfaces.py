"""The replaceable stages of the tracker, and the data that they exchange."""

import math
from typing import NamedTuple, Protocol, runtime_checkable

from cabinpose.frame import AmplitudeImage, DepthImage
from cabinpose.geometry.projection import Pinhole
from cabinpose.geometry.transforms import Floats, Floats32
from cabinpose.tracking.result import TrackResult

_TYPICAL_STD_DEG, _SCORE_PER_LOG_STD = 3.0, 3.0


class DepthFrame(NamedTuple):
    """A `Frame` in the form that kernels take: validated, C-contiguous images and a `Pinhole`."""

    depth: DepthImage
    pinhole: Pinhole
    time_ns: int
    amplitude: AmplitudeImage | None = None


class PoseEstimate(NamedTuple):
    camera_from_head: Floats
    std: Floats
    """Radians about the head's x, y and z, then metres along them."""
    presence_logit: float
    embedding: Floats32
    crop: Floats32
    point_count: int
    correction_deg: float
    """The distance from the initial pose, with 2 mm of translation counted as one degree."""
    filter_lag_s: float = 0.0
    """The delay of the depth image by the camera's temporal filter."""
    is_inconsistent: bool = False
    """Set by a filter whose own measurement contradicts the estimate that it was given."""
    is_smeared: bool = False
    """The depth image is blended with earlier frames, or distorted."""

    @property
    def rotation_std_deg(self) -> float:
        return math.degrees(math.hypot(*self.std[:3].tolist()))

    @property
    def detection_score(self) -> float:
        """The presence logit, penalised by rotation uncertainty: a head-shaped object has no clear orientation."""
        return self.presence_logit - _SCORE_PER_LOG_STD * math.log(self.rotation_std_deg / _TYPICAL_STD_DEG)


class PoseRegressor(Protocol):
    def estimate_pose(self, frame: DepthFrame, initial_pose: Floats) -> PoseEstimate:
        """Estimate camera_from_head for the head near `initial_pose`."""


class PoseFilter(Protocol):
    """Filters run in sequence on each keyframe, `dt_s` after the previous one. Each takes the previous output."""

    def update(self, estimate: PoseEstimate, dt_s: float) -> PoseEstimate: ...

    def reset(self, *, same_driver: bool = False) -> None:
        """Start a new track. With `same_driver`, a model of the driver's head may be kept."""


@runtime_checkable
class PosePropagator(Protocol):
    """A filter that can also follow the head without the regressor, for a few frames."""

    def propagate(self, frame: DepthFrame, dt_s: float) -> Floats | None:
        """Return camera_from_head `dt_s` after the previous frame, or None if the regressor is needed."""


class HeadStage(Protocol):
    """Runs after the tracker on each frame that has a pose, and adds to or replaces parts of the result."""

    lookahead_ns: int = 0
    """How far past a frame the stage must have processed before `revise` gives that frame's final result."""

    def process(self, frame: DepthFrame, track: TrackResult) -> TrackResult: ...

    def revise(self, time_ns: int, track: TrackResult) -> TrackResult:
        """Return the final result for the frame at `time_ns`, for which `process` returned `track`."""
        return track

    def reset(self, *, same_driver: bool = False) -> None:
        """Start a new track. With `same_driver`, what was learned about the driver may be kept."""
