"""Writes an excerpt as a ROS 2 bag that uses only standard message types."""

import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.interfaces import Connection, Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from cabinpose.frame import NO_RETURN, Frame
from cabinpose.geometry.transforms import compute_quaternion_xyzw, make_transform
from cabinpose.message import Message
from cabinpose.mount import Mount
from cabinpose.recording.export.excerpt import Excerpt, get_step_time_ns
from cabinpose.recording.schema import PublishedStep, RecordedStep
from cabinpose.vehicle import VehicleSignals

_VEHICLE_FRAME, _CAMERA_FRAME, _HEAD_FRAME = "vehicle", "camera_optical", "head"
_DEPTH_TOPIC = "/camera/depth/image_rect_raw"
_STATIC_TRANSFORM_TOPIC = "/tf_static"
_DEFAULT_DURATION = QosTime(0, 0)
_LATCHED_QOS = Qos(
    history=QosHistory.KEEP_LAST,
    depth=1,
    reliability=QosReliability.RELIABLE,
    durability=QosDurability.TRANSIENT_LOCAL,
    deadline=_DEFAULT_DURATION,
    lifespan=_DEFAULT_DURATION,
    liveliness=QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=_DEFAULT_DURATION,
    avoid_ros_namespace_conventions=False,
)
_LEVEL_OK, _LEVEL_WARN, _LEVEL_ERROR = 0, 1, 2


def write_ros_bag(excerpt: Excerpt[RecordedStep] | Excerpt[PublishedStep], path: Path) -> int:
    """Create the directory `path` atomically, and return the number of steps."""
    mount = Mount.model_validate(excerpt.header.settings.get("mount", {}))
    path.parent.mkdir(parents=True, exist_ok=True)
    step_count, offset_ns = 0, excerpt.header.utc_offset_ns or 0
    # The temporary directory has mode 0700, which protects the images while they are written.
    with tempfile.TemporaryDirectory(".partial", f"{path.name}.", path.parent) as temporary_directory:
        bag_directory = Path(temporary_directory) / path.name
        with Writer(bag_directory, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
            encoder = _BagEncoder(writer)
            for step in excerpt.steps:
                if step_count == 0 and get_step_time_ns(step) + offset_ns == 0:
                    offset_ns += 10**9  # ROS treats a stamp of zero as unset
                encoder.set_time(get_step_time_ns(step) + offset_ns)
                if step_count == 0:
                    encoder.write_mount(mount)
                encoder.write_signals(step.signals)
                if isinstance(step, RecordedStep) and isinstance(step.item, Frame):
                    encoder.write_frame(step.item)
                if step.message:
                    encoder.write_message(step.message)
                step_count += 1
        if excerpt.header.has_images:
            bag_directory.chmod(0o700)
            for file in bag_directory.iterdir():
                file.chmod(0o600)
        bag_directory.rename(path)
    return step_count


class _BagEncoder:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._typestore = get_typestore(Stores.ROS2_JAZZY)
        self._connections: dict[str, Connection] = {}
        self._time_ns = 0

    def set_time(self, time_ns: int) -> None:
        self._time_ns = time_ns

    def write_mount(self, mount: Mount) -> None:
        rotation_xyzw = compute_quaternion_xyzw(make_transform(mount.get_rotation(), mount.camera_position_m))
        self._write_transform(_STATIC_TRANSFORM_TOPIC, _CAMERA_FRAME, mount.camera_position_m, rotation_xyzw)

    def write_signals(self, signals: VehicleSignals) -> None:
        if signals.speed_kmh is None or math.isnan(signals.speed_kmh):
            return
        speed_m_s = (-abs(signals.speed_kmh) if signals.reverse else signals.speed_kmh) / 3.6
        yaw_rate_rad_s = math.nan if signals.yaw_rate_deg_s is None else math.radians(signals.yaw_rate_deg_s)
        linear = self._create_message("geometry_msgs/Vector3", speed_m_s, 0.0, 0.0)
        angular = self._create_message("geometry_msgs/Vector3", 0.0, 0.0, yaw_rate_rad_s)
        twist = self._create_message("geometry_msgs/Twist", linear, angular)
        self._write_topic("/vehicle/twist", "geometry_msgs/TwistStamped", self._create_header(_VEHICLE_FRAME), twist)

    def write_frame(self, frame: Frame) -> None:
        camera, header = frame.intrinsics, self._create_header(_CAMERA_FRAME)
        self._write_topic(
            "/camera/depth/camera_info",
            "sensor_msgs/CameraInfo",
            header=header,
            height=camera.height,
            width=camera.width,
            distortion_model="plumb_bob",
            d=np.zeros(5),
            k=np.array((camera.fx, 0, camera.cx, 0, camera.fy, camera.cy, 0, 0, 1), float),
            r=np.eye(3).ravel(),
            p=np.array((camera.fx, 0, camera.cx, 0, 0, camera.fy, camera.cy, 0, 0, 0, 1, 0), float),
            binning_x=0,
            binning_y=0,
            roi=self._create_message("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False),
        )
        if frame.amplitude is not None:
            self._write_image("/camera/ir/image_rect_raw", "mono16", np.asarray(frame.amplitude, "<u2"))
        # REP 118: 16UC1 is in millimetres with 0 for no return, and 32FC1 is in metres with NaN.
        depth = frame.depth * (frame.depth != NO_RETURN)
        if math.isclose(camera.depth_scale_m, 0.001, rel_tol=1e-6):
            self._write_image(_DEPTH_TOPIC, "16UC1", np.asarray(depth, "<u2"))
        else:
            depth_m = np.where(depth > 0, depth * np.float32(camera.depth_scale_m), np.nan)
            self._write_image(_DEPTH_TOPIC, "32FC1", np.asarray(depth_m, "<f4"))

    def write_message(self, message: Message) -> None:
        header, attention = self._create_header(_VEHICLE_FRAME), message.attention
        if pose := message.pose:
            position = self._create_message("geometry_msgs/Point", *pose.position_m)
            orientation = self._create_message("geometry_msgs/Quaternion", *pose.quaternion_xyzw)
            ros_pose = self._create_message("geometry_msgs/Pose", position, orientation)
            self._write_topic("/cabinpose/head_pose", "geometry_msgs/PoseStamped", header, ros_pose)
            self._write_transform("/tf", _HEAD_FRAME, pose.position_m, pose.quaternion_xyzw)

        values = {"state": message.state, "attention": attention.status, "zone": attention.zone}
        values |= {"alert": attention.alert, "eyes": message.eyes.state if message.eyes else None}
        is_monitoring = message.state == "tracking" and attention.status == "active"
        status = self._create_message(
            "diagnostic_msgs/DiagnosticStatus",
            level=_LEVEL_ERROR if attention.alert else _LEVEL_OK if is_monitoring else _LEVEL_WARN,
            name="cabinpose: driver",
            message=attention.alert or message.reason or attention.status,
            hardware_id=message.run_id,
            values=[self._create_message("diagnostic_msgs/KeyValue", key, text or "") for key, text in values.items()],
        )
        self._write_topic("/diagnostics", "diagnostic_msgs/DiagnosticArray", header, [status])
        self._write_topic("/cabinpose/message", "std_msgs/String", message.model_dump_json())

    def _write_image(self, topic: str, encoding: str, image: np.ndarray) -> None:
        height, width = image.shape
        self._write_topic(
            topic,
            "sensor_msgs/Image",
            header=self._create_header(_CAMERA_FRAME),
            height=height,
            width=width,
            encoding=encoding,
            is_bigendian=0,
            step=width * image.itemsize,
            data=image.ravel().view(np.uint8),
        )

    def _write_transform(
        self, topic: str, child_frame: str, translation_m: tuple[float, ...], rotation_xyzw: tuple[float, ...]
    ) -> None:
        transform = self._create_message(
            "geometry_msgs/Transform",
            self._create_message("geometry_msgs/Vector3", *translation_m),
            self._create_message("geometry_msgs/Quaternion", *rotation_xyzw),
        )
        header = self._create_header(_VEHICLE_FRAME)
        stamped = self._create_message("geometry_msgs/TransformStamped", header, child_frame, transform)
        self._write_topic(topic, "tf2_msgs/TFMessage", [stamped])

    def _write_topic(self, topic: str, type_name: str, /, *fields: Any, **named_fields: Any) -> None:
        message = self._create_message(type_name, *fields, **named_fields)
        if topic not in self._connections:
            profiles = [_LATCHED_QOS] if topic == _STATIC_TRANSFORM_TOPIC else []
            self._connections[topic] = self._writer.add_connection(
                topic, message.__msgtype__, typestore=self._typestore, offered_qos_profiles=profiles
            )
        data = self._typestore.serialize_cdr(message, message.__msgtype__)
        self._writer.write(self._connections[topic], self._time_ns, data)

    def _create_header(self, frame_id: str) -> Any:
        stamp = self._create_message("builtin_interfaces/Time", *divmod(self._time_ns, 10**9))
        return self._create_message("std_msgs/Header", stamp, frame_id)

    def _create_message(self, type_name: str, /, *fields: Any, **named_fields: Any) -> Any:
        return self._typestore.types[type_name.replace("/", "/msg/")](*fields, **named_fields)
