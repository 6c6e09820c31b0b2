"""Classifies one frame's head pose and gaze as toward the road, away or unknown."""

import math
from typing import NamedTuple

from cabinpose.attention.distraction import ROAD_GLANCE, UNKNOWN_GLANCE, GlanceState
from cabinpose.attention.driving_context import DrivingContext
from cabinpose.attention.gaze import GazeFilter
from cabinpose.attention.road_frame import HeadSample, RoadFrame, classify_posture
from cabinpose.attention.settings import OTHER_ZONE, AttentionSettings
from cabinpose.attention.zones import ZoneMap, compensate_bend, compensate_parallax
from cabinpose.message import Eyes, FromRoadDeg, Pose, Posture

_MIN_DEGRADED_PROBABILITY = 0.9
_MIN_PUBLISHED_PROBABILITY = 0.005
_MIN_EYES_ON_ROAD_PROBABILITY = 0.9
_NEUTRAL_HEAD_DEG = 10.0

# The head lolls when roll and pitch together exceed the limit. Downward pitch beyond the cap is left to the zones.
_MAX_HEAD_TILT_DEG = 27.0
_TILT_PITCH_CAP_DEG = 15.0


class Observation(NamedTuple):
    glance: GlanceState
    away_probability: float = 0.0
    from_road_deg: FromRoadDeg | None = None
    zone: str | None = None
    zone_probabilities: dict[str, float] | None = None
    head_toward_road: bool | None = None
    eyes_toward_road: bool | None = None
    posture: Posture | None = None


def _classify_attentive(probability: float, degraded: bool) -> bool | None:
    """A degraded pose needs `_MIN_DEGRADED_PROBABILITY` to count as attentive, but only 0.5 to count as away."""
    if probability < 0.5:
        return False
    return None if degraded and probability < _MIN_DEGRADED_PROBABILITY else True


class GlanceClassifier:
    def __init__(self, settings: AttentionSettings) -> None:
        profile = settings.get_profile()
        self._times_head_tilt = profile.head_impairment is not None
        zones = settings.get_zones()
        self._zone_map = ZoneMap(zones)
        self._road_zones = {name for name, zone in zones.items() if zone.toward_road}
        self._timed_zones = set(profile.timed_zones or {*zones, OTHER_ZONE} - self._road_zones)
        self._traffic_sides = {
            name: "left" if sum(zone.yaw_deg) > 0 else "right" for name, zone in zones.items() if zone.traffic
        }

    def classify_attention(
        self,
        pose: Pose,
        head: HeadSample,
        eyes: Eyes | None,
        frame: RoadFrame,
        context: DrivingContext,
        gaze: GazeFilter,
        elapsed_s: float,
        *,
        degraded: bool,
    ) -> Observation:
        """Also advances `gaze` by `elapsed_s`."""
        std_deg = pose.euler_std_deg
        yaw_deg, pitch_deg, roll_deg = frame.compute_head_angles_deg(head)
        offset_m = frame.compute_neck_offset_m(head)
        direction_deg = compensate_parallax(yaw_deg, pitch_deg, offset_m) if offset_m else (yaw_deg, pitch_deg)
        direction_deg = compensate_bend(*direction_deg, context.yaw_rate_deg_s)
        probabilities = self._zone_map.compute_probabilities(*direction_deg, std_deg.yaw, std_deg.pitch)

        is_lolling = math.hypot(roll_deg, min(pitch_deg, _TILT_PITCH_CAP_DEG)) > _MAX_HEAD_TILT_DEG
        if is_lolling:
            probabilities = self._replace_road_zones(probabilities, {OTHER_ZONE: 1.0})
        road_probability, away_probability = self._sum_probabilities(probabilities)
        head_toward_road = _classify_attentive(road_probability, degraded)
        is_attentive = _classify_attentive(1 - away_probability, degraded)
        if is_lolling and self._times_head_tilt:
            glance = GlanceState("away", "head_tilt")
        elif is_attentive is False:
            glance = self._make_away_glance(probabilities, context, is_eye_only=False)
        else:
            glance = ROAD_GLANCE if is_attentive else UNKNOWN_GLANCE

        eyes_toward_road = None
        if (eyes and eyes.gaze_deg) or gaze.smoothed_deg:
            is_head_neutral = math.hypot(yaw_deg, pitch_deg) < _NEUTRAL_HEAD_DEG and context.speed_kmh > 0
            if estimate := gaze.update(eyes, frame.road_axes, elapsed_s, is_head_neutral=is_head_neutral):
                gaze_deg = compensate_bend(estimate[0], estimate[1], context.yaw_rate_deg_s)
                gaze_probabilities = self._zone_map.compute_probabilities(*gaze_deg, estimate[2], estimate[3])
                gaze_road_probability, gaze_away_probability = self._sum_probabilities(gaze_probabilities)
                is_gaze_away = gaze.classify_away(1 - gaze_road_probability)
                is_open = eyes is not None and eyes.state == "open"
                is_gaze_on_road = is_open and gaze_road_probability >= _MIN_EYES_ON_ROAD_PROBABILITY
                if not gaze.gap_s and (is_gaze_away or is_gaze_on_road):
                    eyes_toward_road = not is_gaze_away
                probabilities = self._replace_road_zones(probabilities, gaze_probabilities)
                if is_gaze_away and glance.kind != "away" and 2 * gaze_away_probability > 1 - gaze_road_probability:
                    glance = self._make_away_glance(gaze_probabilities, context, is_eye_only=True)

        return Observation(
            glance,
            away_probability,
            FromRoadDeg(yaw=yaw_deg, pitch=pitch_deg),
            max(probabilities, key=probabilities.__getitem__),
            {name: round(value, 3) for name, value in probabilities.items() if value >= _MIN_PUBLISHED_PROBABILITY},
            head_toward_road,
            eyes_toward_road,
            classify_posture(offset_m) if offset_m else None,
        )

    def _sum_probabilities(self, probabilities: dict[str, float]) -> tuple[float, float]:
        """The probabilities of the road zones and of the timed zones."""
        road_probability = timed_probability = 0.0
        for name, probability in probabilities.items():
            if name in self._road_zones:
                road_probability += probability
            if name in self._timed_zones:
                timed_probability += probability
        return road_probability, timed_probability

    def _replace_road_zones(self, probabilities: dict[str, float], replacement: dict[str, float]) -> dict[str, float]:
        """Redistribute the probability of the road zones according to `replacement`."""
        result = {name: value for name, value in probabilities.items() if name not in self._road_zones}
        road_probability = 1 - sum(result.values())
        for name, value in replacement.items():
            result[name] = result.get(name, 0.0) + road_probability * value
        return result

    def _make_away_glance(
        self, probabilities: dict[str, float], context: DrivingContext, *, is_eye_only: bool
    ) -> GlanceState:
        zone = max((name for name in probabilities if name in self._timed_zones), key=probabilities.__getitem__)
        traffic_side = self._traffic_sides.get(zone)
        is_indicated = traffic_side == context.indicator
        # The head alone does not see eye-only mirror checks, so counting them would raise the false-alert rate.
        return GlanceState("away", zone, is_indicated, not (is_indicated or (is_eye_only and traffic_side)))
