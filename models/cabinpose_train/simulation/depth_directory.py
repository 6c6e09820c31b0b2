"""Writes a simulated drive as a labelled depth directory."""

import csv
import dataclasses
import json
from pathlib import Path

import numpy as np
from PIL import Image

from cabinpose.errors import InputError
from cabinpose.geometry.transforms import compose, compute_quaternion_xyzw, make_transform
from cabinpose.mount import Mount
from cabinpose_train.simulation.drive import Drive, LabelledFrame

_POSE_COLUMNS = ("qx", "qy", "qz", "qw", "x_m", "y_m", "z_m")
_FACE_COLUMNS = ("eyes_closed", "mouth_open")


def write_depth_directory(drive: Drive, output_directory: Path) -> None:
    """Write the labels for the assumed mount, so that they match a run with default settings."""
    if output_directory.exists() and any(output_directory.iterdir()):
        raise InputError(f"{output_directory} is not empty; expected a new or empty directory")
    (output_directory / "depth").mkdir(parents=True)
    columns = ("frame", "head", *_POSE_COLUMNS, *(_FACE_COLUMNS if drive.scenario.amplitude else ()))
    with (output_directory / "labels.csv").open("w", newline="") as file:
        labels = csv.DictWriter(file, columns, lineterminator="\n")
        labels.writeheader()
        for index, labelled in enumerate(drive):
            for name, image in (("depth", labelled.frame.depth), ("amplitude", labelled.frame.amplitude)):
                if image is not None:
                    (output_directory / name).mkdir(exist_ok=True)
                    Image.fromarray(image).save(output_directory / name / f"{index:06}.png")
            labels.writerow({"frame": index, **_make_label_row(labelled)})
    # camera.json is written last, so that an interrupted write leaves a directory that fails to open.
    camera = dataclasses.asdict(drive.scenario.intrinsics) | {"fps": drive.scenario.fps}
    (output_directory / "camera.json").write_text(json.dumps(camera, indent=2) + "\n")


def _make_label_row(labelled: LabelledFrame) -> dict[str, object]:
    if labelled.camera_from_head is None:
        return {"head": 0}
    vehicle_from_head = compose(make_transform(Mount().get_rotation(), (0, 0, 0)), labelled.camera_from_head)
    values = np.round((*compute_quaternion_xyzw(vehicle_from_head), *vehicle_from_head[:3, 3]), 6)
    row: dict[str, object] = {"head": 1, **dict(zip(_POSE_COLUMNS, values, strict=True))}
    if expression := labelled.expression:
        states = zip(_FACE_COLUMNS, (expression.eyes_closed, expression.mouth_open), strict=True)
        row |= {name: int(state) for name, state in states if state is not None}
    return row
