"""Error of `calibrate` on simulated people, from three mounts: python -m benchmarks.calibration

Each routine is also mirrored, to check that the order of its turns reveals that. Needs the train extra.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from benchmarks.tracking_runs import print_row

from cabinpose.calibration.estimation import collect_observations, estimate_calibration, is_right_turn_first
from cabinpose.calibration.file import Calibration
from cabinpose.config.settings import Settings
from cabinpose.errors import InputError
from cabinpose.evaluation.rotations import compute_geodesic_deg
from cabinpose.frame import Frame
from cabinpose.geometry.transforms import Floats
from cabinpose.model import Model
from cabinpose.pipeline import Pipeline
from cabinpose.vehicle import VehicleSignals
from cabinpose_train.simulation.bodies import load_test_bodies
from cabinpose_train.simulation.drive import Drive, MountName, Scenario

MOUNTS: tuple[MountName, ...] = ("column", "pillar", "mirror")
SEEDS = range(200, 204)
FPS = 8
KEYFRAME_TIMES_S, KEYFRAME_YAWS_DEG = (0, 5, 8, 9, 14, 15, 17, 20), (0, 0, 45, 45, -45, -45, 0, 0)
SWAY_DEG = 0.5


def get_head_angles_deg(time_s: float) -> Floats:
    sway_deg = SWAY_DEG * np.sin(np.array((1.3, 1.9, 0.7)) * time_s)
    return np.asarray(sway_deg + (np.interp(time_s, KEYFRAME_TIMES_S, KEYFRAME_YAWS_DEG), 0, 0))


def calibrate_frames(frames: Iterable[Frame], model: Model) -> tuple[Calibration, bool]:
    """Return the calibration, and whether the image seems mirrored."""
    settings = Settings()
    pipeline = Pipeline(settings, model=model)
    observations = collect_observations((pipeline.step(f, VehicleSignals()).message for f in frames), settings.mount)
    calibration = estimate_calibration(observations)
    return calibration, is_right_turn_first(observations, calibration)


def mirror_frame(frame: Frame) -> Frame:
    intrinsics = replace(frame.intrinsics, cx=frame.intrinsics.width - 1 - frame.intrinsics.cx)
    return Frame(frame.depth[:, ::-1].copy(), intrinsics, frame.time_ns)


def main() -> None:
    model = Model()
    print_row("Mount", "Seed", "Error, degrees", "Called mirrored", "Mirrored copy called mirrored")
    for mount in MOUNTS:
        for seed in SEEDS:
            scenario = Scenario(KEYFRAME_TIMES_S[-1], FPS, mount=mount, passenger=True, head_motion=get_head_angles_deg)
            drive = Drive(scenario, load_test_bodies(), seed)
            frames = [labelled.frame for labelled in drive]
            try:
                calibration, is_mirrored = calibrate_frames(frames, model)
                _, is_copy_mirrored = calibrate_frames(map(mirror_frame, frames), model)
            except InputError as error:
                print_row(mount, seed, f"refused: {error}")
                continue
            error_deg = compute_geodesic_deg(
                np.array([calibration.vehicle_from_camera]), drive.mount.get_rotation()[None]
            )
            print_row(mount, seed, float(error_deg[0]), is_mirrored, is_copy_mirrored)


if __name__ == "__main__":
    main()
