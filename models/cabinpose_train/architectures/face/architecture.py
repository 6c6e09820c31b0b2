"""Training and export of the face network."""

from collections.abc import Iterator
from pathlib import Path
from types import MappingProxyType
from typing import override

import numpy as np
import torch

from cabinpose.face import layout
from cabinpose.face.model import FACE_DIRECTORY, FACE_NETWORK, FaceManifest
from cabinpose.inference.bundle import GOLDEN, WEIGHTS
from cabinpose_train.architectures.face.config import FaceRecipe
from cabinpose_train.architectures.face.loss import compute_eye_loss, compute_mouth_loss
from cabinpose_train.architectures.face.network import FaceNetwork
from cabinpose_train.architectures.face.samples import SampleStream, open_sample_stream
from cabinpose_train.engine import bundle_files, distributed
from cabinpose_train.engine.architecture import Architecture
from cabinpose_train.engine.checkpoint import load_weights, read_final_weights
from cabinpose_train.engine.device import get_device
from cabinpose_train.engine.loop import ForwardPass, run_training_loop
from cabinpose_train.engine.onnx_export import export_onnx
from cabinpose_train.engine.optimiser import MuonAdamW
from cabinpose_train.engine.run import TrainingRun
from cabinpose_train.simulation.infrared.close_up_samples import generate_eye_samples, generate_mouth_samples

_CHECKPOINT, _WEIGHTS_KEY = "face.pt", "face"
_EYES_PER_BATCH_MOUTH = 3


class FaceArchitecture(Architecture[FaceRecipe]):
    recipe_type = FaceRecipe
    fine_tuning_overrides = MappingProxyType({"face": {"rounds": 20, "learning_rate": 0.001, "time_limit_s": None}})
    bundle_subdirectory = FACE_DIRECTORY
    accepts_recordings = False

    @override
    def train(self, run: TrainingRun[FaceRecipe]) -> None:
        recipe, device = run.recipe, get_device()
        torch.manual_seed(recipe.seed)
        network = FaceNetwork(recipe.eye_layers, recipe.mouth_layers)
        if initial_weights := run.read_initial_weights(_WEIGHTS_KEY):
            load_weights(network, initial_weights)
        network.to(device)
        with open_sample_stream(recipe.face, recipe.seed, device) as stream:
            run_training_loop(
                MuonAdamW(network, recipe.face.learning_rate),
                lambda rng, round_index: _iterate_round(network, stream, recipe, device, rng, round_index),
                recipe.face,
                seed=recipe.seed,
                checkpoint_path=run.directory / _CHECKPOINT,
                error_unit="mm of aperture",
            )

    @override
    def export(self, run: TrainingRun[FaceRecipe], output_directory: Path) -> None:
        network = FaceNetwork(run.recipe.eye_layers, run.recipe.mouth_layers).eval()
        weights = read_final_weights(run.directory / _CHECKPOINT, run.recipe.face.rounds)
        load_weights(network, weights)
        rng = np.random.default_rng(run.recipe.seed)
        eye_samples, mouth_samples = generate_eye_samples(rng, 2), generate_mouth_samples(rng, 1)
        inputs = {
            "eye_patches": eye_samples["patch"][:, None].astype(np.float32),
            "eye_conditions": eye_samples["conditions"].copy(),
            "mouth_patches": mouth_samples["patch"][:, None].astype(np.float32),
        }
        with torch.no_grad():
            eyes, mouths = network(*map(torch.from_numpy, inputs.values()))
        outputs = {"eyes": eyes.numpy(), "mouths": mouths.numpy()}
        files = {
            FACE_NETWORK: export_onnx(network, inputs, list(outputs)),
            GOLDEN: bundle_files.serialize_arrays(inputs | outputs),
            WEIGHTS: bundle_files.serialize_weights({_WEIGHTS_KEY: weights}),
        }
        manifest = FaceManifest(
            sha256=bundle_files.hash_files(files), kind="face", format_version=1, recipe=run.recipe.model_dump()
        )
        bundle_files.write_bundle(manifest, files, output_directory)


def _iterate_round(
    network: FaceNetwork,
    stream: SampleStream,
    recipe: FaceRecipe,
    device: torch.device,
    rng: np.random.Generator,
    round_index: int,
) -> Iterator[ForwardPass]:
    stream.advance_to(round_index)
    stage = recipe.face
    indices = rng.integers(stream.eyes.sample_count, size=(stage.steps, stage.batch))
    eye_indices = torch.from_numpy(indices[:, distributed.get_rank_slice(stage.batch)]).to(device)
    mouth_indices = eye_indices[:, ::_EYES_PER_BATCH_MOUTH] % stream.mouths.sample_count
    for step in range(stage.steps):
        eyes, mouths = stream.eyes.get_batch(eye_indices[step]), stream.mouths.get_batch(mouth_indices[step])
        eye_outputs, mouth_outputs = network(
            eyes["patch"][:, None].float(), eyes["conditions"], mouths["patch"][:, None].float()
        )
        loss = compute_eye_loss(eye_outputs, eyes) + compute_mouth_loss(mouth_outputs, mouths)
        errors_mm = (10 * eye_outputs[:, layout.APERTURE_CM].detach() - eyes["aperture_mm"]).abs()
        yield ForwardPass(loss, errors_mm, step / stage.steps)
