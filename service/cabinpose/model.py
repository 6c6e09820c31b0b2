"""A loaded model: the verified networks of one bundle."""

import hashlib
from pathlib import Path

from cabinpose.baselines.model import RotationModel
from cabinpose.errors import InputError, wrap_input_errors
from cabinpose.face.model import FACE_DIRECTORY, FaceModel
from cabinpose.inference.bundle import find_bundle_directory, is_rotation_bundle
from cabinpose.precompile import compile_later_stages_in_parallel
from cabinpose.tracking.networks import TrackingNetworks


class Model:
    """Any number of trackers may share one model."""

    def __init__(self, model: str | Path = "default", provider: str = "auto") -> None:
        """`model` is a bundled model's name or a bundle's directory. Raise InputError if a self-test fails."""
        directory = find_bundle_directory(model)
        self.name = directory.resolve().name
        self.rotation: RotationModel | None = None
        """One of the papers' models. It replaces the rotation of the head that the default model tracks."""
        has_rotation_only = is_rotation_bundle(directory)
        main_directory = find_bundle_directory("default") if has_rotation_only else directory
        with wrap_input_errors(f"model {model} with provider={provider}"), compile_later_stages_in_parallel():
            self.tracking = TrackingNetworks(main_directory, provider)
            self.provider = self.tracking.provider
            if has_rotation_only:
                self.rotation = RotationModel(directory, self.provider)
            face_directory = main_directory / FACE_DIRECTORY
            self.face = FaceModel(face_directory, self.provider) if face_directory.exists() else None
        manifests = b"".join(part.manifest_bytes for part in (self.tracking, self.rotation, self.face) if part)
        self.sha256 = hashlib.sha256(manifests).hexdigest()
        """The hash of the manifests, which hold the hash of every other file."""

    def check_runs_live(self) -> None:
        if self.rotation and self.rotation.lookahead_ns:
            raise InputError(f"model {self.name} needs future frames, so it cannot run live; use it with track or eval")
