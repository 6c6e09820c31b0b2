"""The result of one tracker step."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from cabinpose.geometry.transforms import Floats
from cabinpose.message import Eyes, Mouth, Pose
from cabinpose.mount import Vector
from cabinpose.tracking.pose_correction import get_head_centre

NO_HEAD_REASON = "no head in view"

SetupFault = Literal["depth_scale", "focal_length", "camera_roll", "distance", "seat_region"]


class Sphere(NamedTuple):
    centre_camera_m: Vector
    radius_m: float


@dataclass(frozen=True, slots=True)
class HeadView:
    """The tracked head in the camera frame, for later stages and for drawing."""

    camera_from_head: Floats
    radius_m: float
    point_count: int

    @property
    def centre_camera_m(self) -> tuple[float, float, float]:
        return get_head_centre(self.camera_from_head)


@dataclass(frozen=True, slots=True)
class TrackResult:
    state: Literal["tracking", "degraded", "no_head"]
    reason: str | None = None
    pose: Pose | None = None
    head: HeadView | None = None
    eyes: Eyes | None = None
    mouth: Mouth | None = None
    ignored_heads_camera_m: tuple[Vector, ...] = ()
    """The centres of recently seen heads that are not the driver's."""
    seat_region: Sphere | None = None
    """The configured or learned region of the driver's head."""
    setup_fault: SetupFault | None = None
    """The kind of installation mistake that `reason` describes, if any."""

    def replace_face(self, eyes: Eyes | None, mouth: Mouth | None) -> TrackResult:
        """Runs in every frame, where `dataclasses.replace` takes several times as long."""
        return TrackResult(
            self.state, self.reason, self.pose, self.head, eyes, mouth, self.ignored_heads_camera_m, self.seat_region,
            self.setup_fault,
        )  # fmt: skip
