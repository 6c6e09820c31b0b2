"""Where the camera sits in the vehicle, and where it looks for the driver."""

from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

Vector = tuple[float, float, float]

LEVEL_AND_REARWARD = ((0.0, 0.0, -1.0), (1.0, 0.0, 0.0), (0.0, -1.0, 0.0))
_TYPED_ROTATION_TOLERANCE = 0.02  # passes a matrix typed to two decimals


class SeatRegion(BaseModel):
    """The ball, in the vehicle frame, in which the driver's eyes are looked for."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    centre_m: Vector
    radius_m: Annotated[float, Field(ge=0.05, le=1.0)] = 0.35


class Mount(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    vehicle_from_camera: tuple[Vector, Vector, Vector] | None = None
    camera_position_m: Vector = (0.0, 0.0, 0.0)
    seat: SeatRegion | None = None

    @model_validator(mode="after")
    def _check_rotation(self) -> Self:
        matrix = np.array(self.vehicle_from_camera or LEVEL_AND_REARWARD)
        if abs(matrix @ matrix.T - np.eye(3)).max() > _TYPED_ROTATION_TOLERANCE or np.linalg.det(matrix) < 0:
            raise ValueError("vehicle_from_camera is not a right-handed rotation matrix")
        return self

    @property
    def is_configured(self) -> bool:
        return self.vehicle_from_camera is not None

    def get_rotation(self) -> np.ndarray:
        """The exact rotation nearest to `vehicle_from_camera`, or the assumed one."""
        left, _, right = np.linalg.svd(np.array(self.vehicle_from_camera or LEVEL_AND_REARWARD))
        return np.asarray(left @ right)
