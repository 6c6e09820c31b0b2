"""The file that `cabinpose calibrate` writes."""

import json
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from cabinpose.errors import InputError, wrap_input_errors
from cabinpose.io.atomic import atomic_write
from cabinpose.io.text_files import read_text
from cabinpose.mount import Mount, SeatRegion, Vector

VERSION = 1


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Quality(_Record):
    grade: Literal["good", "fair"]
    advice: tuple[str, ...] = ()
    turn_left_deg: float
    turn_right_deg: float
    wobble_deg: float
    """The RMS angle between the head's rotation axis and the estimated vertical."""
    road_hold_s: float
    road_spread_deg: float


class Calibration(_Record):
    version: Literal[1] = 1
    vehicle_from_camera: tuple[Vector, Vector, Vector]
    seat_centre_camera_m: Vector
    """In the camera frame, so that it is independent of `mount.camera_position_m`."""
    seat_radius_m: float
    quality: Quality | None = None

    @model_validator(mode="after")
    def _check_mount(self) -> Self:
        self.apply_to_mount(Mount())
        return self

    def apply_to_mount(self, mount: Mount) -> Mount:
        """Return `mount` with this rotation and, unless `mount.seat` is set, this seat region."""
        if mount.is_configured:
            raise InputError("settings: give `calibration` or `mount.vehicle_from_camera`, not both")
        rotation = Mount(vehicle_from_camera=self.vehicle_from_camera).get_rotation()
        x, y, z = (rotation @ self.seat_centre_camera_m + np.array(mount.camera_position_m)).tolist()
        return Mount(
            vehicle_from_camera=self.vehicle_from_camera,
            camera_position_m=mount.camera_position_m,
            seat=mount.seat or SeatRegion(centre_m=(x, y, z), radius_m=self.seat_radius_m),
        )


def read_calibration(path: Path) -> Calibration:
    with wrap_input_errors(path):
        values = json.loads(read_text(path))
        if not isinstance(values, dict) or not isinstance(values.get("version"), int):
            raise ValueError("not a file from `cabinpose calibrate`: it has no version")
        if values["version"] > VERSION:
            raise ValueError(
                f"version={values['version']} needs a newer cabinpose; this release reads version {VERSION}"
            )
        return Calibration.model_validate(values)


def write_calibration(calibration: Calibration, path: Path) -> None:
    with atomic_write(path) as file:
        file.write(calibration.model_dump_json(indent=2) + "\n")
