"""Writing labels in the format of a depth directory's labels.csv."""

import csv
from dataclasses import dataclass
from typing import TextIO

import numpy as np

from cabinpose.geometry.transforms import Floats, compose, compute_quaternion_xyzw


@dataclass(frozen=True)
class LabellingResult:
    camera_from_head: Floats
    """One for each frame. A rotation may come with a position of NaN."""
    rejection_reasons: list[str]
    """For each frame, why it has no label, or an empty string."""


def write_labels(file: TextIO, labelling: LabellingResult, vehicle_from_camera: Floats) -> None:
    """A rejected frame has empty fields, which excludes it from training and scoring."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(("frame", "head", "qx", "qy", "qz", "qw", "x_m", "y_m", "z_m", "unsure"))
    for index, (camera_from_head, reason) in enumerate(
        zip(labelling.camera_from_head, labelling.rejection_reasons, strict=True)
    ):
        if not reason and not np.isfinite(camera_from_head[:3, :3]).all():
            raise FloatingPointError(f"the rotation of accepted frame {index} is not finite")
        if reason:
            writer.writerow((index, *[""] * 8, reason))
        else:
            pose = compose(vehicle_from_camera, np.nan_to_num(camera_from_head))
            position = ("", "", "") if np.isnan(camera_from_head).any() else pose[:3, 3].round(6)
            writer.writerow((index, 1, *np.round(compute_quaternion_xyzw(pose), 6), *position, ""))
