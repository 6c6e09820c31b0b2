"""A recording with the tracker's poses, which initialise both labelling methods."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cabinpose.batch.replay import replay_recording
from cabinpose.config.loader import apply_calibration, load_settings
from cabinpose.config.settings import Settings
from cabinpose.evaluation.rotations import convert_quaternions_to_matrices
from cabinpose.evaluation.run_log import RunLog, build_run_log
from cabinpose.frame import Frame
from cabinpose.geometry.transforms import Floats, invert, make_transform
from cabinpose.sources import open_recording
from cabinpose.sources.recording import Recording


@dataclass(frozen=True)
class TrackedRecording:
    recording: Recording
    settings: Settings

    @classmethod
    def open(cls, source: str | Path, config: Path | None = None, model: str | None = None) -> TrackedRecording:
        recording = open_recording(source)
        settings = apply_calibration(load_settings(config, recording.get_recorded_settings(), model=model))
        return cls(recording.with_camera(settings.camera), settings)

    @cached_property
    def vehicle_from_camera(self) -> Floats:
        return make_transform(self.settings.mount.get_rotation(), self.settings.mount.camera_position_m)

    @cached_property
    def log(self) -> RunLog:
        return build_run_log(replay_recording(self.recording, self.settings))

    @cached_property
    def camera_from_head(self) -> Floats:
        """One transform for each frame; NaN where the tracker gave no pose."""
        return self.convert_to_camera_frame(self.log.poses.quaternion_xyzw, self.log.poses.position_m)

    def convert_to_camera_frame(self, quaternion_xyzw: Floats, position_m: Floats) -> Floats:
        """Convert rows of vehicle_from_head to camera_from_head. A NaN position does not affect the rotation."""
        camera_from_vehicle = invert(self.vehicle_from_camera)
        poses = np.tile(np.eye(4), (len(quaternion_xyzw), 1, 1))
        poses[:, :3, :3] = camera_from_vehicle[:3, :3] @ convert_quaternions_to_matrices(quaternion_xyzw)
        poses[:, :3, 3] = position_m @ camera_from_vehicle[:3, :3].T + camera_from_vehicle[:3, 3]
        return poses

    def iterate_frames(self, mask: NDArray[np.bool_]) -> Iterator[tuple[int, Frame]]:
        """Yield the frames that `mask` selects, with their indices. Only one frame is in memory at a time."""
        for index, (is_selected, item) in enumerate(zip(mask, self.recording, strict=False)):
            if is_selected and isinstance(item, Frame):
                yield index, item
