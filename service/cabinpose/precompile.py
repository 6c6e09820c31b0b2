"""Compilation of the kernels in three processes, for a start with an empty kernel cache.

numba compiles under one lock, so threads cannot share the work. While a model's self-test compiles the crop and the
grouping, two child processes run this module, and each compiles one later stage into the cache.
"""

import gc
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import override

import numpy as np
from numba.core import event

from cabinpose.face import layout
from cabinpose.face.fusion import fuse_eyes
from cabinpose.face.patches import PATCH_VIEW, extract_patches
from cabinpose.geometry.projection import Pinhole
from cabinpose.inference.bundle import Preprocessing
from cabinpose.tracking.crop import allocate_crop
from cabinpose.tracking.interfaces import PoseEstimate
from cabinpose.tracking.registration.filter import RegistrationFilter
from cabinpose.tracking.registration.uncertainty import add_person_offset_std
from cabinpose.tracking.reporting import make_published_pose


class _ChildLauncher(event.Listener):  # type: ignore[misc]
    def __init__(self) -> None:
        self._has_started = False

    @override
    def on_start(self, _event: event.Event) -> None:
        if not self._has_started and (os.process_cpu_count() or 1) > 1:
            self._has_started = True
            # Nothing waits for the results: this process compiles any kernel that is not cached when it is needed.
            for stage in COMPILERS_BY_STAGE:
                command = sys.executable, "-P", "-m", __name__, stage
                child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
                threading.Thread(target=child.wait, name="precompile", daemon=True).start()

    @override
    def on_end(self, _event: event.Event) -> None:
        pass


@contextmanager
def compile_later_stages_in_parallel() -> Iterator[None]:
    """Start the child processes if the body compiles a kernel."""
    with event.install_listener("numba:compile", _ChildLauncher()):
        yield


def _compile_registration() -> None:
    pose, std, preprocessing = np.eye(4), np.ones(6), Preprocessing()
    crop = allocate_crop(preprocessing.crop_radius_m, preprocessing.cell_m)
    registration = RegistrationFilter()
    for _ in range(2):  # the second update also predicts
        registration.update(PoseEstimate(pose, std, 0.0, np.empty(0, np.float32), crop, 0, 0.0), 1.0)


def _compile_face_stage() -> None:
    pose = np.eye(4)
    image, views = np.zeros((1, 1), np.uint16), np.zeros(3, PATCH_VIEW)
    patches, conditions = np.zeros((2, 1, 1, 1), np.float32), np.zeros((2, layout.CONDITION_COUNT), np.float32)
    extract_patches(image, image, Pinhole(1.0, 1.0, 0.0, 0.0, 1.0), pose, patches, conditions, patches, views)
    fuse_eyes(np.zeros((2, layout.EYE_OUTPUT_COUNT), np.float32), views, pose)
    make_published_pose(pose, pose, add_person_offset_std(np.ones(6)))


COMPILERS_BY_STAGE = {"registration": _compile_registration, "face": _compile_face_stage}
"""Each calls a stage's kernels with empty inputs of the types that the tracker passes."""


if __name__ == "__main__":
    gc.disable()  # collections take a fifteenth of the compiler's time
    COMPILERS_BY_STAGE[sys.argv[1]]()
