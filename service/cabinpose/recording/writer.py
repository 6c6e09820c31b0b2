"""Encodes pipeline steps as MCAP records, in the layout of schema.py."""

import hashlib
import json
from typing import Any, BinaryIO

import numpy as np
from foxglove_schemas_protobuf.CameraCalibration_pb2 import CameraCalibration
from foxglove_schemas_protobuf.FrameTransform_pb2 import FrameTransform
from foxglove_schemas_protobuf.Log_pb2 import Log
from foxglove_schemas_protobuf.PoseInFrame_pb2 import PoseInFrame
from foxglove_schemas_protobuf.RawImage_pb2 import RawImage
from mcap.writer import Writer
from mcap_protobuf.schema import register_schema

from cabinpose.frame import Frame
from cabinpose.geometry.transforms import compute_quaternion_xyzw, make_transform
from cabinpose.message import Message
from cabinpose.mount import Mount
from cabinpose.recording import schema
from cabinpose.recording.schema import PublishedStep, RecordedStep, RecordingHeader
from cabinpose.vehicle import VehicleSignals

_CHUNK_BYTES = 2 * 2**20
# Upper bounds on the framing and index of one message and one chunk, and on all schemas and channels together.
_MESSAGE_OVERHEAD_BYTES = 70
_CHUNK_OVERHEAD_BYTES = 300
_SCHEMAS_BYTES = 20_000

_Timestamp = dict[str, int]


class McapWriter:
    def __init__(self, file: BinaryIO, header: RecordingHeader, initial_state: bytes | None = None) -> None:
        """`initial_state` is `Pipeline.export_state()` before the first step."""
        self._file = file
        # Chunks end only in `flush`, so that no step spans two of them.
        self._writer = Writer(file, chunk_size=2**62)
        self._writer.start()
        self._utc_offset_ns = header.utc_offset_ns or 0
        metadata = header.to_metadata()
        if initial_state is not None:
            metadata[schema.INITIAL_STATE_HASH_KEY] = hashlib.sha256(initial_state).hexdigest()
        self._writer.add_metadata(schema.METADATA_NAME, metadata)
        if initial_state is not None:
            self._writer.add_attachment(0, 0, schema.INITIAL_STATE_NAME, "application/octet-stream", initial_state)
        self._channel_ids = self._register_channels(header.has_images)
        mount = Mount.model_validate(header.settings.get("mount", {}))
        self._vehicle_from_camera = {
            "translation": _make_xyzw_fields(mount.camera_position_m),
            "rotation": _make_xyzw_fields(
                compute_quaternion_xyzw(make_transform(mount.get_rotation(), mount.camera_position_m))
            ),
        }
        self.has_flushed_steps = False
        self._previous_alert: str | None = None
        self._buffered_step_count = 0
        self._buffered_bytes = _SCHEMAS_BYTES
        self._summary_bytes = _SCHEMAS_BYTES + 2 * _CHUNK_OVERHEAD_BYTES

    @property
    def max_size_bytes(self) -> int:
        """An upper bound on the file's size if it were finished now."""
        return self._file.tell() + self._buffered_bytes + self._summary_bytes

    def write(self, step: RecordedStep) -> None:
        item = step.item
        if isinstance(item, Frame):
            records = self._encode_frame(item)
        else:
            records = {schema.FAULT_TOPIC: schema.FAULT_ADAPTER.dump_json(item)}
        self._write_step(item.time_ns, step.signals, records, step.message)

    def write_published(self, step: PublishedStep) -> None:
        """Write a step of a file whose header has `has_images=False`."""
        self._write_step(step.time_ns, step.signals, {}, step.message)

    def flush(self) -> None:
        """End the current chunk and flush the file."""
        self._writer.flush()
        if self._buffered_step_count:
            self.has_flushed_steps = True
            self._summary_bytes += _CHUNK_OVERHEAD_BYTES
            self._buffered_step_count = self._buffered_bytes = 0

    def finish(self) -> None:
        """Write the index. The file stays open."""
        self.flush()
        self._writer.finish()

    def _write_step(
        self, time_ns: int, signals: VehicleSignals, input_records: dict[str, bytes], message: Message | None
    ) -> None:
        records = {schema.SIGNALS_TOPIC: schema.SIGNALS_ADAPTER.dump_json(signals)} | input_records
        if message:
            records |= self._encode_message(message, self._make_timestamp(time_ns))
        utc_ns, sequence = time_ns + self._utc_offset_ns, message.seq % 2**32 if message else 0
        for topic, data in records.items():
            self._writer.add_message(self._channel_ids[topic], utc_ns, data, utc_ns, sequence)
            self._buffered_bytes += len(data) + _MESSAGE_OVERHEAD_BYTES
        self._buffered_step_count += 1
        if self._buffered_bytes >= _CHUNK_BYTES:
            self.flush()

    def _make_timestamp(self, time_ns: int) -> _Timestamp:
        seconds, nanos = divmod(time_ns + self._utc_offset_ns, 10**9)
        return {"seconds": seconds, "nanos": nanos}

    def _encode_frame(self, frame: Frame) -> dict[str, bytes]:
        camera, timestamp = frame.intrinsics, self._make_timestamp(frame.time_ns)
        image_fields = {"timestamp": timestamp, "frame_id": "camera", "width": camera.width, "height": camera.height}
        records = {schema.INTRINSICS_TOPIC: schema.INTRINSICS_ADAPTER.dump_json(camera)}
        for topic, encoding, image in (
            (schema.AMPLITUDE_TOPIC, "mono16", frame.amplitude),
            (schema.DEPTH_TOPIC, "16UC1", frame.depth),
        ):
            if image is not None:
                height, width = image.shape
                records[topic] = _serialize_protobuf(
                    RawImage,
                    **image_fields | {"width": width, "height": height},
                    encoding=encoding,
                    step=2 * width,
                    data=np.asarray(image, "<u2").tobytes(),
                )
        records[schema.CALIBRATION_TOPIC] = _serialize_protobuf(
            CameraCalibration,
            **image_fields,
            distortion_model="plumb_bob",
            D=(0, 0, 0, 0, 0),
            K=(camera.fx, 0, camera.cx, 0, camera.fy, camera.cy, 0, 0, 1),
            R=(1, 0, 0, 0, 1, 0, 0, 0, 1),
            P=(camera.fx, 0, camera.cx, 0, 0, camera.fy, camera.cy, 0, 0, 0, 1, 0),
        )
        records[schema.TRANSFORM_TOPIC] = _serialize_protobuf(
            FrameTransform,
            timestamp=timestamp,
            parent_frame_id="vehicle",
            child_frame_id="camera",
            **self._vehicle_from_camera,
        )
        return records

    def _encode_message(self, message: Message, timestamp: _Timestamp) -> dict[str, bytes]:
        records = {schema.MESSAGE_TOPIC: message.model_dump_json().encode()}
        if pose := message.pose:
            head = {
                "position": _make_xyzw_fields(pose.position_m),
                "orientation": _make_xyzw_fields(pose.quaternion_xyzw),
            }
            records[schema.HEAD_TOPIC] = _serialize_protobuf(
                PoseInFrame, timestamp=timestamp, frame_id="vehicle", pose=head
            )
        alert, cause = message.attention.alert, message.attention.alert_cause
        if alert != self._previous_alert:
            text = ": ".join(filter(None, (alert, cause))) or f"{self._previous_alert} ended"
            level = "WARNING" if alert else "INFO"
            records[schema.ALERTS_TOPIC] = _serialize_protobuf(
                Log, timestamp=timestamp, level=level, message=text, name="alert"
            )
            self._previous_alert = alert
        return records

    def _register_channels(self, has_images: bool) -> dict[str, int]:
        json_topics = {
            schema.SIGNALS_TOPIC: ("VehicleSignals", schema.SIGNALS_ADAPTER.json_schema()),
            schema.MESSAGE_TOPIC: ("Message", Message.model_json_schema(mode="serialization")),
        }
        protobuf_topics: dict[str, Any] = {schema.HEAD_TOPIC: PoseInFrame, schema.ALERTS_TOPIC: Log}
        if has_images:
            json_topics[schema.INTRINSICS_TOPIC] = "Intrinsics", schema.INTRINSICS_ADAPTER.json_schema()
            json_topics[schema.FAULT_TOPIC] = "Fault", schema.FAULT_ADAPTER.json_schema()
            protobuf_topics |= {
                schema.DEPTH_TOPIC: RawImage,
                schema.AMPLITUDE_TOPIC: RawImage,
                schema.CALIBRATION_TOPIC: CameraCalibration,
                schema.TRANSFORM_TOPIC: FrameTransform,
            }
        channel_ids = {}
        for topic, (name, json_schema) in json_topics.items():
            content = json.dumps(_flatten_json_schema(json_schema, json_schema.get("$defs", {}))).encode()
            schema_id = self._writer.register_schema(f"cabinpose.{name}", "jsonschema", content)
            channel_ids[topic] = self._writer.register_channel(topic, "json", schema_id)
        for topic, message_class in protobuf_topics.items():
            schema_id = register_schema(self._writer, message_class)
            channel_ids[topic] = self._writer.register_channel(topic, "protobuf", schema_id)
        return channel_ids


def _serialize_protobuf(message_class: Any, **values: object) -> bytes:
    return bytes(message_class(**values).SerializeToString())


def _make_xyzw_fields(values: tuple[float, ...]) -> dict[str, float]:
    return dict(zip("xyzw", values, strict=False))


def _flatten_json_schema(node: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Remove references, unions and tuples, because MCAP viewers need one plain type for each field."""
    if "$ref" in node:
        return _flatten_json_schema(definitions[node["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in node:
        return _flatten_json_schema(node["anyOf"][0], definitions)
    if node["type"] == "object":
        properties = node.get("properties", {}).items()
        return {"type": "object", "properties": {name: _flatten_json_schema(p, definitions) for name, p in properties}}
    if node["type"] == "array":
        return {
            "type": "array",
            "items": _flatten_json_schema(node.get("items") or node["prefixItems"][0], definitions),
        }
    return {"type": node["type"]}
