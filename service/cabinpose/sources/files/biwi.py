"""One sequence of the BIWI Kinect Head Pose database, in its own format."""

import struct
from pathlib import Path
from typing import override

import numpy as np

from cabinpose.errors import InputError, wrap_input_errors
from cabinpose.frame import DepthImage, Distortion, Frame, Intrinsics
from cabinpose.geometry.transforms import Floats, compute_quaternion_xyzw, make_transform, transform_from_euler_deg
from cabinpose.io.text_files import read_text
from cabinpose.mount import LEVEL_AND_REARWARD
from cabinpose.sources.files.file_sequence import FileSequence
from cabinpose.sources.files.formats import BIWI_DEPTH_SUFFIX
from cabinpose.sources.files.labels import Label
from cabinpose.sources.files.listing import list_files
from cabinpose.sources.frame_conversion import check_intrinsics_in_pixels, make_frame

_FPS = 30
_INT32_PAIR = struct.Struct("<ii")


class BiwiDirectory(FileSequence):
    def __init__(self, path: Path) -> None:
        super().__init__(path, list_files(path, BIWI_DEPTH_SUFFIX), _FPS)
        with wrap_input_errors(path / "depth.cal"):
            values = _read_numbers(path / "depth.cal", 27)
            fx, _, cx, _, fy, cy = values[:6]
            self.intrinsics = Intrinsics(int(values[25]), int(values[26]), fx, fy, cx, cy)
            self._distortion = Distortion(tuple(values[9:13]))
            check_intrinsics_in_pixels(self.intrinsics)

    @override
    def decode_file(self, file: Path, time_ns: int) -> Frame:
        width, height = self.intrinsics.width, self.intrinsics.height
        with file.open("rb") as stream:
            depth = decode_depth(stream.read(10 * width * height + 16), width, height)
        depth_scale_m = self.camera.depth_scale_m
        return make_frame(depth, self.intrinsics, time_ns, distortion=self._distortion, depth_scale_m=depth_scale_m)

    @override
    def read_labels(self) -> dict[int, Label] | None:
        """Return rotations under the assumed mount, with no position: BIWI's head point is not between the eyes."""
        vehicle_from_camera = np.array(LEVEL_AND_REARWARD)
        labels = {}
        for index, file in enumerate(self.files):
            if (rotation_in_camera_axes := _read_rotation(file)) is not None:
                rotation = vehicle_from_camera @ rotation_in_camera_axes @ vehicle_from_camera.T
                labels[index] = Label(True, compute_quaternion_xyzw(make_transform(rotation, (0.0, 0.0, 0.0))))
        return labels or None


def decode_depth(content: bytes, width: int, height: int) -> DepthImage:
    """Decode the run-length encoding, in which runs of empty pixels alternate with runs of millimetres."""
    depth = np.zeros(width * height, np.uint16)
    try:
        if (size := _INT32_PAIR.unpack_from(content)) != (width, height):
            raise InputError(f"the image's size is {size[0]}x{size[1]}, but depth.cal says {width}x{height}")
        offset, pixel_index = _INT32_PAIR.size, 0
        while pixel_index < depth.size:
            empty_count, value_count = _INT32_PAIR.unpack_from(content, offset)
            if min(empty_count, value_count) < 0 or not 0 < empty_count + value_count <= depth.size - pixel_index:
                raise InputError(f"invalid run lengths {empty_count} and {value_count} at byte {offset}")
            offset, pixel_index = offset + _INT32_PAIR.size, pixel_index + empty_count
            depth[pixel_index : pixel_index + value_count] = np.frombuffer(content, "<u2", value_count, offset)
            offset, pixel_index = offset + 2 * value_count, pixel_index + value_count
    except struct.error:
        raise InputError(f"the file is truncated at {len(content)} bytes") from None
    return depth.reshape(height, width)


def _read_rotation(depth_file: Path) -> Floats | None:
    stem = depth_file.name[: -len(BIWI_DEPTH_SUFFIX)]
    if (text_file := depth_file.with_name(stem + "_pose.txt")).exists():
        with wrap_input_errors(text_file):
            rotation = np.array(_read_numbers(text_file, 12)[:9]).reshape(3, 3)
            if abs(rotation).max() > 1.01 or abs(rotation @ rotation.T - np.eye(3)).max() > 0.01:
                raise InputError("the first nine numbers are not a rotation matrix")
            return rotation
    if (binary_file := depth_file.with_name(stem + "_pose.bin")).exists():
        with wrap_input_errors(binary_file):
            values = np.fromfile(binary_file, "<f4", 7)
            if values.size != 6 or not np.isfinite(values).all():
                raise InputError("expected six finite float32 values")
            about_x_deg, about_y_deg, about_z_deg = values[3:].tolist()
            return transform_from_euler_deg(about_z_deg, about_y_deg, about_x_deg)[:3, :3]
    return None


def _read_numbers(path: Path, expected_count: int) -> list[float]:
    values = [float(token) for token in read_text(path).split()]
    if len(values) != expected_count or not np.isfinite(values).all():
        raise InputError(f"found {len(values)} numbers; expected {expected_count} finite ones")
    return values
