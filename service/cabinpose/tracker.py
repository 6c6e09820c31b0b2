"""The public tracker: it validates images, and composes the stages that a model calls for."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from cabinpose.baselines.stage import RotationStage
from cabinpose.errors import InputError, format_error
from cabinpose.face.stage import FaceStage
from cabinpose.frame import DepthImage, Intrinsics
from cabinpose.geometry.depth_conversion import convert_to_amplitude_image, convert_to_depth_image
from cabinpose.geometry.jit import ensure_c_layout
from cabinpose.geometry.projection import make_pinhole
from cabinpose.geometry.transforms import Floats, make_transform
from cabinpose.model import Model
from cabinpose.mount import Mount
from cabinpose.tracking.config import TrackerConfig
from cabinpose.tracking.head_tracker import HeadTracker
from cabinpose.tracking.interfaces import DepthFrame, HeadStage, PoseFilter
from cabinpose.tracking.registration.filter import RegistrationFilter
from cabinpose.tracking.regressor import NetworkRegressor
from cabinpose.tracking.result import TrackResult
from cabinpose.tracking.state import Snapshot
from cabinpose.tracking.temporal import LstmFilter

_warm_models: WeakSet[Model] = WeakSet()


def make_lstm_filter(model: Model) -> LstmFilter:
    return LstmFilter(
        model.tracking.temporal, model.tracking.preprocessing.history_frames, model.tracking.embedding_size
    )


class Tracker:
    """Depth images in, the driver's head pose out. The same frames always give the same results."""

    def __init__(
        self,
        intrinsics: Intrinsics,
        model: str | Path | Model = "default",
        *,
        mount: Mount | None = None,
        provider: str = "auto",
        filters: Sequence[PoseFilter] | None = None,
    ) -> None:
        """`filters` replaces the LSTM and the registration, for ablations and for training."""
        model = model if isinstance(model, Model) else Model(model, provider)
        mount = mount or Mount()
        self._intrinsics = intrinsics
        self._pinhole, self._shape = make_pinhole(intrinsics), (intrinsics.height, intrinsics.width)
        self._stages: list[HeadStage] = []
        vehicle_from_camera = make_transform(mount.get_rotation(), mount.camera_position_m)
        if model.face:
            self._stages.append(FaceStage(model.face, vehicle_from_camera))
        if model.rotation:
            self._stages.append(RotationStage(model.rotation, vehicle_from_camera))
        self.lookahead_ns = max((stage.lookahead_ns for stage in self._stages), default=0)
        """Above 0 for a model that uses future frames; see `revise`."""
        networks = model.tracking
        self._head_tracker = HeadTracker(
            NetworkRegressor(networks.extractor, networks.preprocessing),
            (make_lstm_filter(model), RegistrationFilter(networks.preprocessing)) if filters is None else filters,
            self._stages,
            mount,
            TrackerConfig(networks.detection_threshold),
            networks.preprocessing.crop_radius_m,
        )
        if filters is None and model not in _warm_models:
            self._warm_up(model)
            _warm_models.add(model)

    def step(self, depth: NDArray[Any], time_ns: int, amplitude: NDArray[Any] | None = None) -> TrackResult:
        """`depth` is uint16 z-depth in the camera's units, float z-depth in metres, or XYZ points in metres."""
        return self._head_tracker.step(self._make_frame(depth, time_ns, amplitude))

    def initialize_track(self, depth: DepthImage, time_ns: int, camera_from_head: Floats) -> TrackResult:
        """Start a track on the head near `camera_from_head`, without detection."""
        return self._head_tracker.initialize_track(self._make_frame(depth, time_ns, None), camera_from_head)

    def revise(self, time_ns: int, track: TrackResult) -> TrackResult:
        """Return the final result of the step at `time_ns`. Call it once `lookahead_ns` more has been stepped."""
        for stage in self._stages:
            track = stage.revise(time_ns, track)
        return track

    def drop_track(self) -> None:
        """Detect the head again in the next frame. What is known of the driver's seat is kept."""
        self._head_tracker.drop_track()

    def reset(self) -> None:
        """Discard all state, as if the next frame were the first."""
        self._head_tracker.reset()

    def export_state(self) -> Snapshot:
        """Return copies of all state that affects later poses. They include the shape of the driver's head."""
        return self._head_tracker.export_state()

    def restore_state(self, snapshot: Mapping[str, NDArray[Any]]) -> None:
        """If `snapshot` is from another model or release and does not fit, reset the tracker and raise InputError."""
        try:
            self._head_tracker.restore_state(snapshot)
        except (InputError, KeyError) as error:
            self.reset()
            raise InputError(f"the tracker state does not fit this model: {format_error(error)}") from None

    def _make_frame(self, depth: NDArray[Any], time_ns: int, amplitude: NDArray[Any] | None) -> DepthFrame:
        if not self._is_uint16_image(depth):
            depth = convert_to_depth_image(depth, self._intrinsics)
        if amplitude is not None:
            is_ready = self._is_uint16_image(amplitude)
            amplitude = ensure_c_layout(amplitude if is_ready else convert_to_amplitude_image(amplitude, self._shape))
        return DepthFrame(ensure_c_layout(depth), self._pinhole, int(time_ns), amplitude)

    def _is_uint16_image(self, image: object) -> bool:
        return isinstance(image, np.ndarray) and image.dtype == np.uint16 and image.shape == self._shape

    def _warm_up(self, model: Model) -> None:
        """Track the bundle's golden frame, so that no real frame waits for a kernel to load."""
        frame = model.tracking.golden_frame
        frame = frame._replace(amplitude=frame.depth)
        self._head_tracker.step(frame)
        self._head_tracker.initialize_track(frame, model.tracking.golden_camera_from_head)
        self._head_tracker.step(frame._replace(time_ns=1))
        self.reset()
