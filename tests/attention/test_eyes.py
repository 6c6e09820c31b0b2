import numpy as np
import pytest

from attention.scenario import (
    CLOSED,
    DRIVER_MIRROR,
    FAST,
    LAP,
    NO_SPEED,
    OPEN,
    PARKED,
    ROAD,
    UNKNOWN,
    Driver,
    concatenate_segments,
)
from cabinpose.message import Eyes, GazeDeg, Mouth


def make_gaze(yaw_deg, pitch_deg, std_deg=6.0):
    gaze_deg, gaze_std_deg = GazeDeg(yaw=yaw_deg, pitch=pitch_deg), GazeDeg(yaw=std_deg, pitch=std_deg)
    return Eyes(state="open", closed_probability=0.01, gaze_deg=gaze_deg, gaze_std_deg=gaze_std_deg)


def repeat_closures(driver, open_s, closed_s, count):
    return concatenate_segments(
        driver.show_eyes(OPEN, open_s) + driver.show_eyes(CLOSED, closed_s) for _ in range(count)
    )


@pytest.mark.parametrize("rate_hz", [10, 45])
def test_closure_escalates_from_first_frame_without_road_reference(rate_hz):
    driver = Driver(rate_hz=rate_hz, signals=NO_SPEED)
    closure = driver.show_eyes(CLOSED, 7)
    times_s = [closure.find_time_s(alert=alert) for alert in ("microsleep", "sleep", "unresponsive")]
    assert times_s == pytest.approx([1, 3, 6], abs=0.15)
    assert (closure.last.status, closure.last.alert_cause) == ("calibrating", "eyes_closed")
    assert driver.show_eyes(OPEN, 3).find_time_s(alert=None) == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize("rate_hz", [10, 15, 60])
def test_microsleep_threshold_separates_long_blinks_from_closures(rate_hz):
    driver = Driver(rate_hz=rate_hz)
    assert repeat_closures(driver, 2.013, 0.98, 5).alerts == []
    assert repeat_closures(driver, 2.013, 1.2, 1).alerts == ["microsleep"]


@pytest.mark.parametrize("rate_hz", [15, 45])
def test_consecutive_blinks_are_not_merged(rate_hz):
    assert repeat_closures(Driver(rate_hz=rate_hz), 0.08, 0.5, 4).alerts == []


@pytest.mark.parametrize("noise", [OPEN, UNKNOWN])
def test_misclassified_frames_do_not_interrupt_closure(noise):
    driver = Driver(rate_hz=40)
    closure = concatenate_segments(driver.show_eyes(CLOSED, 0.1) + driver.show_eyes(noise, 0.025) for _ in range(28))
    assert closure.find_time_s(alert="microsleep") < 1.2
    assert closure.find_time_s(alert="sleep") < 3.2


def test_unknown_eyes_are_not_closed():
    driver = Driver(configured=True, rate_hz=20)
    segment = concatenate_segments(driver.show_eyes(CLOSED, 0.6) + driver.show_eyes(UNKNOWN, 3) for _ in range(4))
    assert segment.alerts == []


def test_unknown_eyes_and_hidden_face_do_not_clear_closure_alert():
    driver = Driver(configured=True)
    driver.show_eyes(CLOSED, 3.5)
    assert {attention.alert for _, attention in (driver.show_eyes(UNKNOWN, 20) + driver.hide_face(1)).samples} == {
        "sleep"
    }
    assert driver.show_eyes(CLOSED, 3).last.alert == "unresponsive"


def test_head_lost_during_microsleep_escalates_and_holds_through_stop():
    driver = Driver(configured=True)
    driver.show_eyes(CLOSED, 1.5)
    hidden = driver.hide_face(6)
    times_s = [hidden.find_time_s(alert=alert) for alert in ("sleep", "unresponsive")]
    assert times_s == pytest.approx([1.5, 4.5], abs=0.25)
    driver.signals = PARKED
    assert driver.hide_face(30).is_always_alerting


def test_head_lost_after_eyes_reopen_does_not_escalate():
    driver = Driver(configured=True)
    segment = driver.show_eyes(CLOSED, 1.5) + driver.show_eyes(OPEN, 1) + driver.hide_face(4)
    assert (segment.alerts, segment.last.alert) == (["microsleep"], None)


def test_degraded_scan_does_not_clear_closure_alert():
    driver = Driver(configured=True)
    driver.show_eyes(CLOSED, 3.5)
    driver.show_eyes(UNKNOWN, 3)
    scan = driver.hold_pose(DRIVER_MIRROR, 1, degraded=True) + driver.hold_pose(ROAD, 3, degraded=True)
    assert scan.is_always_alerting
    assert (driver.hold_pose(DRIVER_MIRROR, 1) + driver.hold_pose(ROAD, 3)).last.alert is None


def test_loss_of_amplitude_image_is_reported():
    driver = Driver(configured=True)
    driver.show_eyes(None, 10)
    assert driver.monitor.get_diagnostics() == ()
    driver.show_eyes(OPEN, 1)
    driver.show_eyes(None, 9)
    assert driver.monitor.get_diagnostics() == ("eyes_not_visible",)


def test_gaze_expires_while_head_is_lost():
    driver = Driver(configured=True, rate_hz=45)
    driver.show_eyes(make_gaze(0, 0), 8)
    driver.hide_face(2)
    assert {attention.eyes_toward_road for _, attention in driver.show_eyes(make_gaze(0, 35), 1).samples} == {False}


def test_mirror_check_clears_closure_alert_while_eyes_are_unknown():
    driver = Driver(configured=True)
    driver.show_eyes(CLOSED, 1.5)
    driver.eyes = UNKNOWN
    assert driver.drive_attentively(8).last.alert is None


def test_sunglasses_are_reported_and_head_monitoring_continues():
    driver = Driver()
    driver.eyes = UNKNOWN
    drive = driver.drive_attentively(24)
    assert (drive.alerts, drive.last.perclos, drive.last.eyes_toward_road) == ([], None, None)
    assert driver.monitor.get_diagnostics() == ("eyes_not_visible",)
    assert driver.hold_pose(LAP, 4).alerts == ["long_glance"]


def test_closure_at_standstill_counts_from_pulling_away():
    driver = Driver(signals=PARKED)
    assert driver.show_eyes(CLOSED, 20).alerts == []
    driver.signals = FAST
    pull_away = driver.show_eyes(CLOSED, 2)
    assert pull_away.alerts == ["microsleep"]
    assert pull_away.find_time_s(alert="microsleep") == pytest.approx(1, abs=0.15)


def test_sleep_holds_through_stop():
    driver = Driver()
    driver.show_eyes(CLOSED, 3.5)
    driver.signals = PARKED
    stop = driver.show_eyes(CLOSED, 30)
    assert stop.is_always_alerting
    assert stop.last.alert == "unresponsive"


def test_return_to_road_with_closed_eyes_is_no_response():
    driver = Driver(configured=True)
    driver.hold_pose(LAP, 7)
    assert {attention.alert for _, attention in driver.show_eyes(CLOSED, 3).samples} == {"unresponsive"}


def test_perclos_and_blink_rate_exclude_unknown_time():
    driver = Driver(configured=True)
    assert repeat_closures(driver, 3.8, 0.2, 1).last.perclos is None
    assert repeat_closures(driver, 3.8, 0.2, 20).alerts == []
    attention = driver.show_eyes(UNKNOWN, 20).last
    assert (attention.perclos, attention.blinks_per_minute) == pytest.approx((0.05, 15), rel=0.12)


def test_slow_closures_raise_drowsy():
    driver = Driver(configured=True)
    assert repeat_closures(driver, 2.4, 0.6, 15).find_time_s(alert="drowsy", alert_cause="perclos") < 35
    assert repeat_closures(driver, 3.8, 0.2, 12).last.alert is None


def test_fast_blinks_and_one_long_closure_do_not_raise_drowsy():
    assert repeat_closures(Driver(configured=True), 0.9, 0.2, 60).alerts == []
    driver = Driver(configured=True)
    assert "drowsy" not in (repeat_closures(driver, 30, 12, 1) + repeat_closures(driver, 3.8, 0.2, 10)).alerts


@pytest.mark.parametrize(("open_s", "closed_s", "yawn_count"), [(4, 10, 3), (0.6, 0.1, 0)], ids=["yawns", "speech"])
def test_third_yawn_raises_drowsy(open_s, closed_s, yawn_count):
    driver, segments = Driver(rate_hz=20), []
    for _ in range(round(42 / (open_s + closed_s))):
        for probability, duration_s in ((0.1, closed_s), (0.9, open_s)):
            driver.mouth = Mouth(open_probability=probability)
            segments.append(driver.hold_pose(ROAD, duration_s))
    segment = concatenate_segments(segments)
    assert segment.last.yawn_count == yawn_count
    assert segment.find_time_s(alert="drowsy", alert_cause="yawning") == pytest.approx(
        40 if yawn_count else np.inf, abs=0.2
    )


@pytest.mark.parametrize("bias_deg", [-8, 0, 8])
def test_eye_only_glance_raises_long_glance_despite_bias_and_blinks(bias_deg):
    driver = Driver(configured=True)
    assert driver.show_eyes(make_gaze(0, bias_deg), 8).last.eyes_toward_road is True
    lap = make_gaze(0, 30 + bias_deg)
    glance = driver.show_eyes(lap, 1.5) + driver.show_eyes(CLOSED, 0.3) + driver.show_eyes(lap, 2.2)
    assert 3 <= glance.find_time_s(alert="long_glance", alert_cause="lap") <= 3.5
    assert (glance.last.zone, glance.last.head_toward_road, glance.last.eyes_toward_road) == ("lap", True, False)
    assert driver.show_eyes(make_gaze(0, bias_deg), 1.2).last.alert is None


def test_uncertain_gaze_is_ignored():
    driver = Driver(configured=True)
    driver.show_eyes(make_gaze(0, 0), 8)
    glance = driver.show_eyes(make_gaze(0, 35, std_deg=16), 8)
    assert (glance.alerts, glance.last.eyes_toward_road, glance.last.zone) == ([], None, "road")


def test_gaze_that_disagrees_with_road_from_start_is_ignored():
    drive = Driver(configured=True).show_eyes(make_gaze(0, 28), 30)
    assert (drive.alerts, drive.last.eyes_toward_road) == ([], None)


def test_gaze_does_not_override_head_turned_away():
    driver = Driver(configured=True)
    driver.show_eyes(make_gaze(0, 0), 8)
    assert driver.hold_pose(LAP, 4).alerts == ["long_glance"]


def test_eye_only_mirror_checks_are_not_frequent_glances():
    driver = Driver(configured=True)
    driver.show_eyes(make_gaze(0, 0), 8)
    checks = (driver.show_eyes(make_gaze(55, 0), 1.2) + driver.show_eyes(make_gaze(0, 0), 1.2) for _ in range(15))
    assert concatenate_segments(checks).alerts == []


def test_lowered_lids_with_gaze_raise_long_glance():
    driver = Driver(configured=True)
    driver.show_eyes(make_gaze(0, 0), 8)
    ambiguous = make_gaze(0, 30).model_copy(update={"state": "unknown", "reason": "ambiguous"})
    assert driver.show_eyes(ambiguous, 4).alerts == ["long_glance"]


def test_eyes_that_may_be_closed_are_not_toward_road():
    driver = Driver(configured=True)
    driver.show_eyes(make_gaze(0, 0), 8)
    ambiguous = make_gaze(0, 0).model_copy(update={"state": "unknown", "reason": "ambiguous"})
    assert driver.show_eyes(ambiguous, 0.2).last.eyes_toward_road is None


def test_gaze_near_the_zone_edge_is_not_toward_road():
    driver = Driver(configured=True)
    assert driver.show_eyes(make_gaze(0, 0, std_deg=8), 8).last.eyes_toward_road is True
    glance = driver.show_eyes(make_gaze(0, 16, std_deg=8), 4)
    assert (glance.alerts, glance.last.eyes_toward_road) == ([], None)
