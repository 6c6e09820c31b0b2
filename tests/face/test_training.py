"""The patch generator, scripted behavior, and training and export of the face network."""

import numpy as np
import pytest
import torch

from cabinpose.face import layout
from cabinpose.face.model import FACE_DIRECTORY, FaceModel
from cabinpose_train.architectures.face.config import FaceStageRecipe
from cabinpose_train.architectures.face.network import ConvolutionBlock
from cabinpose_train.architectures.face.samples import generate_sample_chunk
from cabinpose_train.cli import main
from cabinpose_train.simulation.bodies import load_bodies
from cabinpose_train.simulation.infrared.behavior import Closure, Glance, Yawn, make_blink, sample_face_motion
from cabinpose_train.simulation.infrared.close_up_samples import generate_eye_samples
from cabinpose_train.simulation.infrared.head_samples import generate_head_samples


def test_samples_are_reproducible_and_cover_every_class():
    eyes, mouths = generate_sample_chunk((7,), FaceStageRecipe(chunk_size=1200, people=8))
    first, second = (generate_sample_chunk((7,), FaceStageRecipe(chunk_size=30, people=8)) for _ in range(2))
    assert (len(eyes), first.eyes.tobytes()) == (1200, second.eyes.tobytes())
    assert all(np.isfinite(each[name]).all() for each in (eyes, mouths) for name in each.dtype.names)
    np.testing.assert_allclose(eyes["usability"].sum(1), 1, atol=1e-5)
    assert set(eyes["usability"].argmax(1)) == set(range(layout.USABILITY_CLASS_COUNT))
    assert (eyes["aperture_mm"].min(), eyes["aperture_mm"].max() > 12) == (0, True)


def test_both_generators_label_what_the_bundled_network_sees(face_model):
    """A wrong sign or a missing mirror in one generator's labels would give a correlation near 0 or below."""
    rng, mouth = np.random.default_rng(3), np.zeros((1, 1, layout.MOUTH_PATCH_PX, layout.MOUTH_PATCH_PX), np.float32)
    for samples in (generate_eye_samples(rng, 600), generate_head_samples(rng, load_bodies(0, 8), 600)):
        inputs = [
            {"eye_patches": pair["patch"][:, None].astype(np.float32), "eye_conditions": pair["conditions"].copy()}
            for pair in samples.reshape(-1, 2)
        ]
        outputs = np.concatenate([face_model.session.run(each | {"mouth_patches": mouth})["eyes"] for each in inputs])
        is_clear = (samples["usability"][:, 0] > 0.9) & (samples["aperture_mm"] > 5) & (samples["conditions"][:, 0] < 0)
        labels = np.hstack([samples["gaze_rad"], samples["offset_mm"]])[is_clear]
        columns = layout.GAZE_YAW, layout.GAZE_PITCH, layout.OFFSET_RIGHT_CM, layout.OFFSET_DOWN_CM
        for label, column in zip(labels.T, columns, strict=True):
            assert np.corrcoef(label, outputs[is_clear, column])[0, 1] > 0.55


def test_one_channel_block_is_the_same_convolution_in_training():
    block, images = ConvolutionBlock(1, 16, 4, 2), torch.randn(3, 1, 32, 32, generator=torch.Generator().manual_seed(0))
    expected = block.eval()(images)
    block.train().norm.eval()
    torch.testing.assert_close(block(images), expected, atol=1e-5, rtol=0)


def test_scripted_events_appear_in_the_labels():
    motion = sample_face_motion(
        np.random.default_rng(0),
        30,
        blinks=[make_blink(1, 0.3)],
        closures=[Closure(5, 2, 0.8)],
        yawns=[Yawn(10)],
        glances=[Glance(20, 4, 0, 30)],
    )
    times_s = np.arange(0, 3, 0.005)
    assert sum(motion(time_s).lid_closure > 0.5 for time_s in times_s) * 0.005 == pytest.approx(0.3, abs=0.011)
    assert [motion(time_s).eyes_closed for time_s in (4, 4.65, 5, 7, 8)] == [False, None, True, True, False]
    assert [motion(time_s).mouth_open for time_s in (9, 12, 15)] == [False, True, False]
    assert motion(22).gaze_pitch_deg == pytest.approx(30, abs=7)


def test_fit_exports_a_sub_bundle_that_passes_its_self_test(tmp_path):
    recipe = tmp_path / "recipe.toml"
    recipe.write_text(
        'network = "face"\n[face]\nrounds = 2\nsteps = 2\nbatch = 16\nchunks = 1\nchunk_size = 30\npeople = 8\n'
    )
    arguments = [
        "fit",
        str(tmp_path / "run"),
        "--recipe",
        str(recipe),
        "--from",
        "default",
        "--out",
        str(tmp_path / "out"),
    ]
    assert main(arguments) == 0
    assert b'"rounds": 2' in FaceModel(tmp_path / "out" / FACE_DIRECTORY, "cpu").manifest_bytes
