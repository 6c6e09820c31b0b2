"""Running a tracker over simulated frames, and scoring it as `cabinpose eval` would under the assumed mount."""

from collections.abc import Iterable

import numpy as np

from cabinpose.evaluation.metrics import Poses, Truth
from cabinpose.geometry.transforms import compose, compute_quaternion_xyzw, make_transform
from cabinpose.mount import Mount
from cabinpose.tracker import Tracker
from cabinpose_train.simulation.drive import LabelledFrame

_VEHICLE_FROM_CAMERA = make_transform(Mount().get_rotation(), (0, 0, 0))


def track_drive(tracker: Tracker, frames: Iterable[LabelledFrame]) -> tuple[Poses, Truth]:
    rows = []
    for labelled in frames:
        result = tracker.step(labelled.frame.depth, labelled.frame.time_ns)
        estimate, label = [np.nan] * 10, [np.nan] * 7
        if pose := result.pose:
            estimate = [*pose.quaternion_xyzw, *pose.position_m, *vars(pose.euler_std_deg).values()]
        if labelled.camera_from_head is not None:
            vehicle_from_head = compose(_VEHICLE_FROM_CAMERA, labelled.camera_from_head)
            label = [*compute_quaternion_xyzw(vehicle_from_head), *vehicle_from_head[:3, 3]]
        rows.append([labelled.frame.time_ns / 1e9, result.state == "tracking", *estimate, *label])
    table = np.array(rows)
    poses = Poses(table[:, 0], table[:, 2:6], table[:, 6:9], table[:, 9:12], table[:, 1] == 1)
    return poses, Truth(table[:, 12:16], table[:, 16:], np.isnan(table[:, 12]))


def print_row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)
