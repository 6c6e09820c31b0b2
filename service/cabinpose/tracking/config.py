"""The tracker's decision thresholds. Constants that are part of a kernel's numerical method stay beside the kernel."""

from dataclasses import dataclass

MAX_HEAD_SPEED_M_S = 1.2
"""Faster motion is a discontinuity in the stream, or another person."""
MAX_HEAD_SPEED_DEG_S = 600.0
"""Faster rotation is a discontinuity in the stream, or a failure of the network."""


@dataclass(frozen=True, slots=True)
class TrackerConfig:
    detection_threshold: float
    """The `detection_score` that a new head needs. It belongs to the model, and comes from its manifest."""

    # Detection
    detection_max_iterations: int = 5
    detection_tolerance_deg: float = 4.0
    first_frame_pass_count: int = 6
    """A track's first frame has no history to average over, so it averages this many regressor passes."""
    top_candidate_count: int = 4
    """Tested in every full search. One more candidate is tested in round-robin order."""
    first_search_candidate_count: int = 12
    """The first search tests more: below a turban or voluminous hair, the face's candidate ranks behind the top's."""
    other_head_score_margin: float = 3.0
    """A head that is only ignored, and not tracked, may score this much less than `detection_threshold`."""
    same_head_distance_m: float = 0.12
    full_rate_search_s: float = 1.0
    """After a loss, every frame gets a full search for this long. Then the two periods below apply."""
    quick_search_period_s: float = 0.095
    full_search_period_s: float = 0.39
    scan_period_s: float = 2.0
    """The pause between scans for other heads while the driver is tracked."""
    max_head_distance_m: float = 1.5
    """Heads beyond this distance are in the rear seats."""

    # Driver identity
    axis_cone_deg: float = 18.0
    near_cone_deg: float = 30.0
    near_distance_m: float = 0.95
    """With no seat known, the driver is within `axis_cone_deg`, or within both `near_cone_deg` and this distance."""
    seat_gate_m: float = 0.15
    """While another person may be near the seat, only a head this close to the seat or last position is accepted."""
    seat_radius_m: float = 0.3
    seat_time_constant_s: float = 60.0
    """Long, so that a lean toward the passenger does not move the learned seat there."""
    seat_check_period_s: float = 0.15
    empty_seat_expiry_s: float = 2.0
    occluded_seat_expiry_s: float = 10.0
    contested_seat_expiry_s: float = 30.0
    """Applies while a known passenger is missing from their own seat."""
    passenger_min_distance_m: float = 0.4
    passenger_expiry_s: float = 60.0

    # Track continuity
    max_frame_gap_s: float = 0.35
    jump_margin_m: float = 0.06
    same_driver_timeout_s: float = 1.0
    """After a longer absence the head model is discarded, because the driver may have changed."""
    default_dt_s: float = 1 / 30
    min_dt_s: float = 0.005
    tracking_max_iterations: int = 3
    tracking_tolerance_deg: float = 14.0
    min_presence_logit: float = 0.0
    redetection_std_deg: float = 8.0

    # Keyframes
    keyframe_interval_s: float = 0.095
    """The networks run when this much time has passed, or when registration alone is not reliable."""
    min_track_age_s: float = 0.5
    """A younger track runs the networks on every frame, because its head model is still sparse."""

    # Confidence
    hold_score_margin: float = 4.0
    """A tracked head may score this much less than `detection_threshold`."""
    max_low_score_budget_s: float = 3.0
    degraded_std_deg: float = 6.0
    """On simulated stills with a deviation of 5 to 6 degrees, under 1% of the poses are 15 degrees off."""
    recovered_std_deg: float = 5.0
    max_std_deg: float = 30.0
