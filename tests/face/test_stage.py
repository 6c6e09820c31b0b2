"""The bundled face network behind `FaceStage`, on procedural faces."""

import shutil

import numpy as np
import pytest

from cabinpose.errors import InputError
from cabinpose.face.model import FACE_DIRECTORY, FACE_NETWORK, FaceModel
from cabinpose.face.stage import DECISION_LOGIT, FaceStage, adapt_closed_logit
from cabinpose.geometry.projection import Pinhole
from cabinpose.geometry.transforms import compose, make_transform, transform_from_euler_deg
from cabinpose.inference.bundle import find_bundle_directory
from cabinpose.mount import LEVEL_AND_REARWARD
from cabinpose.tracking.interfaces import DepthFrame
from cabinpose.tracking.result import HeadView, TrackResult
from cabinpose_train.simulation.infrared.expression import FaceExpression
from cabinpose_train.simulation.infrared.eyewear import Eyewear, sample_eyewear
from cabinpose_train.simulation.infrared.sensor import add_projector_dots, apply_blur, sample_projector_pattern

SEEDS = range(12)
OPEN, CLOSED = FaceExpression(), FaceExpression(lid_closure=1.0)
VEHICLE_FROM_CAMERA = make_transform(np.array(LEVEL_AND_REARWARD), (0, 0, 0))
DISTANCE_M = 2.0  # far enough for an orthographic image to be a perspective one


def process(stage, radiance, time_s=0.0, head_yaw_deg=0.0, binning=1):
    side_px, focal_px = len(radiance) // binning, DISTANCE_M / (0.0016 * binning)
    binned = apply_blur(radiance, 0.5).reshape(side_px, binning, side_px, binning).mean((1, 3))
    amplitude = (1000 * binned + np.random.default_rng(0).normal(50, 12, binned.shape)).clip(0, 4000).astype(np.uint16)
    pinhole = Pinhole(focal_px, focal_px, (side_px - 1) / 2, (side_px - 1) / 2, 0.001)
    frame = DepthFrame(np.full_like(amplitude, 1000 * DISTANCE_M), pinhole, round(time_s * 1e9), amplitude)
    facing_camera = make_transform(np.array(LEVEL_AND_REARWARD).T, (0, -0.035, DISTANCE_M))
    camera_from_head = compose(facing_camera, transform_from_euler_deg(head_yaw_deg, 0.0, 0.0))
    return stage.process(frame, TrackResult("tracking", head=HeadView(camera_from_head, 0.15, 500)))


@pytest.fixture
def process_still(face_model):
    return lambda radiance, **options: process(FaceStage(face_model, VEHICLE_FROM_CAMERA), radiance, **options)


@pytest.mark.parametrize("binning", [1, 2])
@pytest.mark.parametrize(("expression", "expected_state"), [(OPEN, "open"), (CLOSED, "closed")])
def test_one_frame_gives_the_eye_state(process_still, render_face, expression, expected_state, binning):
    states = [process_still(render_face(seed, expression), binning=binning).eyes.state for seed in SEEDS]
    assert states.count(expected_state) >= len(SEEDS) - 1
    assert set(states) <= {expected_state, "unknown"}


def test_looking_down_is_not_closing(process_still, render_face):
    results = [process_still(render_face(seed, FaceExpression(gaze_pitch_deg=30.0))).eyes for seed in SEEDS]
    assert "closed" not in {eyes.state for eyes in results}
    assert 22 < np.median([eyes.gaze_deg.pitch for eyes in results]) < 38


@pytest.mark.parametrize(("head_yaw_deg", "eye_yaw_deg"), [(0.0, 20.0), (0.0, -20.0), (25.0, 0.0), (-25.0, -10.0)])
def test_gaze_has_the_frame_and_signs_of_the_pose(process_still, render_face, head_yaw_deg, eye_yaw_deg):
    images = [render_face(seed, FaceExpression(gaze_yaw_deg=eye_yaw_deg), Eyewear(), -head_yaw_deg) for seed in SEEDS]
    results = [process_still(image, head_yaw_deg=head_yaw_deg).eyes for image in images]
    median_yaw_deg = np.median([eyes.gaze_deg.yaw for eyes in results if eyes.gaze_deg])
    assert 0.5 < median_yaw_deg / (head_yaw_deg + eye_yaw_deg) < 1.5  # the network underestimates large angles


def test_gaze_is_null_for_coarse_pixels_and_closed_eyes(process_still, render_face):
    assert process_still(render_face(0, OPEN), binning=2).eyes.gaze_deg is None
    assert process_still(render_face(0, CLOSED)).eyes.gaze_deg is None


@pytest.mark.parametrize(("gap_m", "expected"), [(0.0, False), (0.025, True)])
def test_mouth_opening(process_still, render_face, gap_m, expected):
    mouths = [process_still(render_face(seed, FaceExpression(mouth_gap_m=gap_m))).mouth for seed in SEEDS]
    assert [mouth.open_probability > 0.5 for mouth in mouths] == [expected] * len(SEEDS)


@pytest.mark.parametrize("expression", [OPEN, CLOSED])
@pytest.mark.parametrize("cause", ["blur", "sunglasses", "projector_dots", "glare"])
def test_unreadable_eyes_are_unknown_with_their_reason(process_still, render_face, cause, expression):
    results = []
    for seed in SEEDS:
        rng, eyewear = np.random.default_rng(seed), Eyewear()
        if cause in ("sunglasses", "glare"):
            eyewear = sample_eyewear(rng, is_opaque=cause == "sunglasses", lens_radius_mm=0.0)
        if cause == "glare":
            eyewear = eyewear._replace(glare_intensity=10.0, glare_radius_mm=5.5, glare_y_mm=0.0, glare_z_mm=3.0)
        radiance = render_face(seed, expression, eyewear)
        if cause == "blur":
            radiance = apply_blur(radiance, 4.0)
        if cause == "projector_dots":
            radiance = add_projector_dots(radiance, sample_projector_pattern(rng, 1.6))
        results.append(process_still(radiance).eyes)
    assert {eyes.state for eyes in results} == {"unknown"}
    assert [eyes.reason for eyes in results].count(cause) >= len(SEEDS) - 2


@pytest.mark.parametrize("level", [0.0, 1.0, 10.0])
def test_featureless_image_is_unknown(process_still, level):
    result = process_still(np.full((100, 100), level, np.float32))
    assert (result.eyes.state, result.eyes.left.openness) == ("unknown", None)
    assert result.mouth.open_probability < 0.5


@pytest.mark.parametrize(("expression", "expected_state"), [(OPEN, "open"), (CLOSED, "closed")])
def test_one_visible_eye_gives_the_state(process_still, render_face, expression, expected_state):
    radiance = render_face(1, expression).copy()
    radiance[:, 50:] = 1.0  # the right of the image is the driver's left
    eyes = process_still(radiance).eyes
    assert (eyes.state, eyes.left.openness) == (expected_state, None)
    assert eyes.right.openness is not None


def test_sleeping_driver_does_not_teach_the_open_level(face_model, render_face):
    stage = FaceStage(face_model, VEHICLE_FROM_CAMERA)
    results = [process(stage, render_face(1, CLOSED), index / 10).eyes for index in range(200)]
    assert results[0].state == "closed"
    assert results[-1] == results[0]


def test_open_level_is_learned_restored_and_reset(face_model, render_face):
    stage, restored = (FaceStage(face_model, VEHICLE_FROM_CAMERA) for _ in range(2))
    radiance = render_face(1, OPEN)
    first, *_, last = (process(stage, radiance, index / 10).eyes for index in range(100))
    assert (last.left.openness + last.right.openness) / 2 == pytest.approx(1, abs=0.03)
    assert last != first
    restored.restore_state(stage.export_state())
    for time_s in (10.0, 10.1):
        assert process(restored, radiance, time_s).eyes == process(stage, radiance, time_s).eyes
    stage.reset(same_driver=True)
    assert process(stage, radiance).eyes != first
    stage.reset()
    assert process(stage, radiance).eyes == first


@pytest.mark.parametrize("open_logit_level", [0.0, 2.0, 4.0, 5.5])
def test_adaptation_never_decides_an_ambiguous_reading(open_logit_level):
    assert abs(adapt_closed_logit(0.0, open_logit_level)) < DECISION_LOGIT
    assert adapt_closed_logit(-1.0, open_logit_level) > -DECISION_LOGIT
    assert adapt_closed_logit(3.0, open_logit_level) > DECISION_LOGIT


def test_weak_closure_counts_only_for_eyes_that_read_clearly_when_open():
    assert adapt_closed_logit(2.0, 0.5) < DECISION_LOGIT < adapt_closed_logit(0.7, 5.5)


def test_damaged_network_is_refused(tmp_path):
    directory = shutil.copytree(find_bundle_directory("default") / FACE_DIRECTORY, tmp_path / "face")
    (directory / FACE_NETWORK).write_bytes(b"")
    with pytest.raises(InputError, match=r"face\.onnx is damaged"):
        FaceModel(directory, "cpu")
