"""A run's messages and a recording's labels in columnar form, which takes a twentieth of the messages' memory."""

import math
from array import array
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from cabinpose.evaluation.metrics import Mask, Poses, Truth
from cabinpose.geometry.transforms import Floats
from cabinpose.message import Message
from cabinpose.mount import Mount
from cabinpose.sources.files.labels import Label

NO_POSE = "no pose"
CALIBRATING = "calibrating"
MIN_DRIVING_SPEED_KMH = 5.0

_MAX_FRAME_INTERVAL_S = 1.0
_MISSING_POSE_VALUES = (math.nan,) * 10


@dataclass(frozen=True)
class RunLog:
    """One entry per message. Time starts at 0 with the first message."""

    poses: Poses
    duration_s: Floats
    """The interval from each message to the next."""
    states: list[str]
    zones: list[str]
    """`NO_POSE` or `CALIBRATING` where the message has no zone."""
    alerts: list[str | None]
    alert_causes: list[str | None]
    eye_states: list[str | None]
    """None where the message has no `eyes`."""
    eye_reasons: list[str | None]
    perclos: Floats
    mouth_open_probability: Floats
    is_away: Mask
    is_active: Mask
    """`attention.status` was `active`."""
    is_speed_known: Mask
    is_driving: Mask
    """The speed was at least `MIN_DRIVING_SPEED_KMH`, or unknown."""


def build_run_log(messages: Iterable[Message]) -> RunLog:
    """Without speeds, all of the time counts as driving."""
    return build_run_log_with_speed((message, None) for message in messages)


def build_run_log_with_speed(messages_and_speeds_kmh: Iterable[tuple[Message, float | None]]) -> RunLog:
    times_ns, values, flags = array("q"), array("d"), array("b")
    states: list[str] = []
    zones: list[str] = []
    alerts: list[str | None] = []
    alert_causes: list[str | None] = []
    eye_states: list[str | None] = []
    eye_reasons: list[str | None] = []
    for message, speed_kmh in messages_and_speeds_kmh:
        pose, eyes, attention = message.pose, message.eyes, message.attention
        times_ns.append(message.publish_time_ns if message.capture_time_ns is None else message.capture_time_ns)
        if pose:
            std = pose.euler_std_deg
            values.extend((*pose.quaternion_xyzw, *pose.position_m, std.yaw, std.pitch, std.roll))
        else:
            values.extend(_MISSING_POSE_VALUES)
        values.append(math.nan if attention.perclos is None else attention.perclos)
        values.append(message.mouth.open_probability if message.mouth else math.nan)
        is_lost_while_away = attention.head_toward_road is None and attention.timers_s.glance > 0
        is_away = attention.head_toward_road is False or attention.eyes_toward_road is False or is_lost_while_away
        is_speed_known = attention.speed_signal == "ok"
        is_stopped = is_speed_known and speed_kmh is not None and abs(speed_kmh) < MIN_DRIVING_SPEED_KMH
        flags.extend((message.state == "tracking", is_away, attention.status == "active", is_speed_known, is_stopped))
        states.append(message.state)
        zones.append(attention.zone or (CALIBRATING if pose else NO_POSE))
        alerts.append(attention.alert)
        alert_causes.append(attention.alert_cause)
        eye_states.append(eyes.state if eyes else None)
        eye_reasons.append(eyes.reason if eyes else None)

    duration_s = _compute_durations_s(np.array(times_ns))
    table = np.array(values).reshape(-1, 12)
    tracking, away, active, speed_known, stopped = np.array(flags, dtype=bool).reshape(-1, 5).T
    return RunLog(
        poses=Poses(np.cumsum(duration_s) - duration_s, table[:, :4], table[:, 4:7], table[:, 7:10], tracking),
        duration_s=duration_s,
        states=states,
        zones=zones,
        alerts=alerts,
        alert_causes=alert_causes,
        eye_states=eye_states,
        eye_reasons=eye_reasons,
        perclos=table[:, 10],
        mouth_open_probability=table[:, 11],
        is_away=away,
        is_active=active,
        is_speed_known=speed_known,
        is_driving=~stopped,
    )


def build_truth(labels: Mapping[int, Label], frame_count: int, mount: Mount | None = None) -> Truth:
    quaternions, positions = np.full((frame_count, 4), np.nan), np.full((frame_count, 3), np.nan)
    no_head = np.zeros(frame_count, dtype=bool)
    for index, label in labels.items():
        no_head[index] = label.head is False
        quaternions[index] = label.quaternion_xyzw or np.nan
        positions[index] = label.position_m or np.nan
    x, y, z = (-(mount or Mount()).get_rotation()[:, 2]).tolist()
    return Truth(quaternions, positions, no_head, toward_camera=(x, y, z))


def _compute_durations_s(times_ns: np.ndarray) -> Floats:
    """A clock discontinuity contributes no time. The last message lasts the median interval."""
    intervals_s = np.diff(times_ns).clip(min=0) * 1e-9
    median_s = float(np.median(intervals_s)) if len(intervals_s) else 0.0
    is_discontinuity = intervals_s > max(_MAX_FRAME_INTERVAL_S, 2 * median_s)
    return np.append(np.where(is_discontinuity, 0.0, intervals_s), median_s)[: len(times_ns)]
