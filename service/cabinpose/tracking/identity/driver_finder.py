"""The driver identity stage: it finds the driver, and keeps checking that the tracked head is the driver's."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cabinpose.geometry.transforms import Floats
from cabinpose.mount import Mount, Vector
from cabinpose.tracking.config import TrackerConfig
from cabinpose.tracking.detector import DetectedHead, HeadDetector
from cabinpose.tracking.identity.driver_selector import DriverSelector, Selection
from cabinpose.tracking.identity.head_scanner import HeadScanner
from cabinpose.tracking.interfaces import DepthFrame
from cabinpose.tracking.result import NO_HEAD_REASON
from cabinpose.tracking.state import Snapshot, StatefulComponent, export_components, restore_components

_IGNORED_HEAD_TIMEOUT_NS = 3_000_000_000
_MAX_SEARCH_GAP_S = 1.0


@dataclass
class _ScheduleState:
    is_searching: bool = False
    search_start_ns: int = 0
    last_search_ns: int = 0
    last_full_search_ns: int = 0
    last_seat_check_ns: int = 0
    round_robin_index: int = 0


class _SearchSchedule(StatefulComponent[_ScheduleState]):
    """A full search costs as much as ten tracked frames, so a seat that stays empty is searched less often."""

    def __init__(self, config: TrackerConfig) -> None:
        self._config, self._state = config, _ScheduleState()

    def start_search(self, time_ns: int) -> tuple[float, bool] | None:
        """Return the time since the last search and whether this one is full, or None if no search is due."""
        config, state = self._config, self._state
        if not state.is_searching or time_ns <= state.last_search_ns:
            state.is_searching, state.search_start_ns, state.last_search_ns = True, time_ns, time_ns
        dt_s = (time_ns - state.last_search_ns) / 1e9
        is_recent_loss = state.last_search_ns - state.search_start_ns <= config.full_rate_search_s * 1e9
        if not is_recent_loss and dt_s < config.quick_search_period_s:
            return None
        state.last_search_ns = time_ns
        if is_full := is_recent_loss or time_ns - state.last_full_search_ns >= config.full_search_period_s * 1e9:
            state.last_full_search_ns = time_ns
        return min(dt_s, _MAX_SEARCH_GAP_S), is_full

    def stop_search(self) -> None:
        self._state.is_searching = False

    def start_seat_check(self, time_ns: int) -> bool:
        if is_due := not 0 <= time_ns - self._state.last_seat_check_ns < self._config.seat_check_period_s * 1e9:
            self._state.last_seat_check_ns = time_ns
        return is_due

    def select_candidates(self, centres_m: Floats) -> list[Floats]:
        """Return the best candidates and one of the rest, which bounds a frame's work and leaves none untested."""
        config, state = self._config, self._state
        is_first_search = state.last_search_ns == state.search_start_ns
        top_count = config.first_search_candidate_count if is_first_search else config.top_candidate_count
        selected_m, remaining_m = list(centres_m[:top_count]), centres_m[top_count:]
        if len(remaining_m):
            selected_m.append(remaining_m[state.round_robin_index % len(remaining_m)])
            state.round_robin_index += 1
        return selected_m


class DriverFinder:
    def __init__(self, detector: HeadDetector, mount: Mount, config: TrackerConfig) -> None:
        self._detector, self._config = detector, config
        self.selector = DriverSelector(mount, config)
        self._scanner = HeadScanner(detector, config)
        self._schedule = _SearchSchedule(config)
        self._last_selection = Selection(None, NO_HEAD_REASON)
        self._ignored_heads: list[tuple[int, Vector]] = []

    def find_driver(self, frame: DepthFrame) -> Selection:
        """Search a frame with no track. If no search is due, repeat the last reason."""
        if not (search := self._schedule.start_search(frame.time_ns)):
            return self._last_selection
        try:
            return self._search(frame, *search)
        except Exception:
            # Otherwise the frames until the next search would report `no_head` although inference has failed.
            self._schedule.stop_search()
            raise

    def _search(self, frame: DepthFrame, dt_s: float, is_full: bool) -> Selection:
        seat_m = self.selector.get_seat_centre()
        candidates_m = self._detector.find_candidates(frame)
        if seat_m is not None:
            # Candidates near the seat go first. The sort is stable, so the silhouette score orders each group.
            is_far = np.linalg.norm(candidates_m - seat_m, axis=1) > self._config.seat_radius_m
            candidates_m = candidates_m[np.argsort(is_far, kind="stable")]
        heads = self._detector.detect_heads(frame, [] if is_full else candidates_m[:1])
        if is_full or any(self._is_new_head(head, frame.time_ns) for head in heads):
            seat_prior_m = [] if seat_m is None else [seat_m]
            heads = self._detector.detect_heads(frame, [*self._schedule.select_candidates(candidates_m), *seat_prior_m])
        else:
            self.selector.observe_absence(frame, dt_s)
            return self._last_selection

        selection = self.selector.select_driver(frame, heads, dt_s)
        self._ignored_heads = [(frame.time_ns, head.centre_m) for head in heads if head is not selection.driver]
        self._last_selection = Selection(None, NO_HEAD_REASON) if selection.driver else selection
        if selection.driver:
            self._scanner.reset(frame.time_ns)
        return selection

    def observe_driver(self, time_ns: int, centre_m: Vector, dt_s: float, *, is_reliable: bool) -> None:
        self._schedule.stop_search()
        self.selector.observe_driver(centre_m, dt_s, is_reliable=is_reliable)
        for seen_ns, other_m in self._ignored_heads:
            if seen_ns == time_ns:
                self.selector.observe_other_head(other_m)

    def find_replacement(self, frame: DepthFrame, tracked_m: Vector, *, may_scan: bool) -> DetectedHead | None:
        """Return the driver's head if the head at `tracked_m` is someone else's."""
        head, seat_m = None, self.selector.get_vacated_seat_centre(tracked_m)
        if seat_m is not None and self._schedule.start_seat_check(frame.time_ns):
            head = self._detector.detect_head_near(frame, seat_m)
        elif may_scan:
            head = self._scanner.step(frame, tracked_m)
        if head is None or math.dist(head.centre_m, tracked_m) < self._config.same_head_distance_m:
            return None
        if self.selector.should_replace_driver(tracked_m, head):
            self.selector.replace_driver(head)
            self._ignored_heads = [(frame.time_ns, tracked_m)]
            return head
        self.selector.observe_other_head(head.centre_m)
        self._ignored_heads = [(frame.time_ns, head.centre_m)]
        return None

    def get_ignored_heads(self, time_ns: int) -> tuple[Vector, ...]:
        return tuple([each for seen_ns, each in self._ignored_heads if time_ns - seen_ns < _IGNORED_HEAD_TIMEOUT_NS])

    def export_state(self) -> Snapshot:
        return export_components(self._get_components())

    def restore_state(self, snapshot: Mapping[str, NDArray[Any]]) -> None:
        restore_components(self._get_components(), snapshot)

    def _get_components(self) -> dict[str, object]:
        return {"selector": self.selector, "scanner": self._scanner, "schedule": self._schedule}

    def _is_new_head(self, head: DetectedHead, time_ns: int) -> bool:
        limit_m = self._config.same_head_distance_m
        return head.is_trackable and all(
            math.dist(head.centre_m, each) > limit_m for each in self.get_ignored_heads(time_ns)
        )
