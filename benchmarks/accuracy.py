"""Accuracy on simulated drives of people outside the training corpus, and the contribution of each tracker stage.

    python -m benchmarks.accuracy [--model M] [--seed N] [--seconds S] [--stages] [--conditions NAME ...]

Needs the train extra. Prints the tables of docs/accuracy.md. Each condition is driven from three mounts.
"""

import argparse
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import override

import numpy as np
from benchmarks.tracking_runs import print_row, track_drive
from scipy.spatial.transform import Rotation

from cabinpose.evaluation.metrics import Errors, Poses, Truth, score
from cabinpose.evaluation.rotations import ANGLES
from cabinpose.frame import Intrinsics
from cabinpose.geometry.transforms import Floats, compose, compute_pose_delta, transform_from_delta
from cabinpose.model import Model
from cabinpose.tracker import Tracker, make_lstm_filter
from cabinpose.tracking.interfaces import PoseEstimate, PoseFilter
from cabinpose_train.simulation.bodies import load_test_bodies
from cabinpose_train.simulation.distortion import TemporalFilter
from cabinpose_train.simulation.drive import Drive, MountName, Scenario

type Metrics = dict[str, float]

MOUNTS: tuple[MountName, ...] = ("column", "pillar", "mirror")
ACCESSORIES = (
    *("long_hair", "curly_hair", "voluminous_hair", "beard", "flat_face"),
    *("glasses", "cap", "hood", "headscarf", "turban", "high_collar", "mask"),
)
CONDITIONS = {
    "plain": Scenario(),
    **{name: Scenario(wear=frozenset({name})) for name in ACCESSORIES},
    "dark_hair": Scenario(wear=frozenset({"long_hair"}), dark_hair=True),
    **{name: Scenario(holding=name) for name in ("hand", "phone", "cup")},
    "far_turns": Scenario(far_turns=True),
    "stereo": Scenario(sensor="stereo", fps=30, intrinsics=Intrinsics(424, 240, 300, 300, 211.5, 119.5)),
    "structured": Scenario(sensor="structured", fps=30, intrinsics=Intrinsics(640, 480, 575, 575, 319.5, 239.5)),
    "10_hz": Scenario(fps=10, dropped_fraction=0.1),
    "60_hz": Scenario(fps=60),
    "sunlight": Scenario(sensor="sunlight"),
    "multipath": Scenario(multipath=True),
}
FAULT_CONDITIONS = {
    "glare": Scenario(glare=True),
    "smear": Scenario(temporal_filter=TemporalFilter(alpha=0.4, max_step_m=0.05)),
    "heavy_smear": Scenario(temporal_filter=TemporalFilter(alpha=0.2), far_turns=True),
    "extreme_smear": Scenario(temporal_filter=TemporalFilter(0.1, max_step_m=0.03, fills_holes=True), far_turns=True),
}
# Column heading, metric and format.
CONDITION_COLUMNS = (
    ("Geodesic, °", "geodesic_deg", ".1f"),
    ("Aligned, °", "aligned_geodesic_deg", ".2f"),
    ("Aligned p95, °", "aligned_geodesic_p95_deg", ".1f"),
    ("Position, mm", "position_mm", ".1f"),
    ("Answered", "answered", ".1%"),
    ("`tracking`", "tracking", ".0%"),
    ("`confident_wrong`", "confident_wrong", ".4f"),
    ("Coverage", "unaligned_inside_95_interval", ".0%"),
    ("Median deviation, °", "median_std_deg", ".1f"),
)
STAGE_COLUMNS = (*CONDITION_COLUMNS[:4], ("Lag, ms", "lag_ms", ".1f"))


class LowPassFilter(PoseFilter):
    def __init__(self, time_constant_s: float) -> None:
        self._time_constant_s = time_constant_s
        self._pose: Floats | None = None

    @override
    def reset(self, *, same_driver: bool = False) -> None:
        self._pose = None

    @override
    def update(self, estimate: PoseEstimate, dt_s: float) -> PoseEstimate:
        previous = estimate.camera_from_head if self._pose is None else self._pose
        delta = compute_pose_delta(previous, estimate.camera_from_head) * (1 - math.exp(-dt_s / self._time_constant_s))
        self._pose = compose(previous, transform_from_delta(delta))
        return estimate._replace(camera_from_head=self._pose)


ABLATIONS: dict[str, Callable[[Model], list[PoseFilter]]] = {
    "The extractor alone": lambda _: [],
    "With a 10 ms low-pass filter": lambda _: [LowPassFilter(0.01)],
    "With the LSTM instead": lambda model: [make_lstm_filter(model)],
}


def compute_metrics(poses: Poses, truth: Truth) -> Metrics:
    """Return `score`'s metrics, the fraction of frames in range that are `tracking`, and the person's offset."""
    errors = Errors(poses, truth)
    metrics = score(poses, truth) | {"tracking": float(poses.tracking[errors.in_range].mean())}
    if errors.scored.any():
        offset = Rotation.from_matrix((errors.estimate.mT @ errors.aligned)[errors.scored][0])
        metrics |= dict(zip((f"{angle}_offset_deg" for angle in ANGLES), offset.as_euler("ZYX", True), strict=True))
    return metrics


def print_table(heading: str, columns: Sequence[tuple[str, str, str]], rows: dict[str, list[Metrics]]) -> None:
    print_row(heading, *(title for title, _, _ in columns))
    print("|---" * (len(columns) + 1) + "|")
    for label, drives in rows.items():
        print_row(label, *(format(np.nanmean(get_values(drives, name)), spec) for _, name, spec in columns))
    print()


def get_values(drives: list[Metrics], metric_name: str) -> Floats:
    return np.array([metrics.get(metric_name, math.nan) for metrics in drives])


def print_interval_table(drives: list[Metrics]) -> None:
    print_row("Angle", "RMS of the per-person offset, °", "Coverage", "Aligned coverage")
    print("|---|---|---|---|")
    for angle in ANGLES:
        offset_deg = np.sqrt(np.nanmean(get_values(drives, f"{angle}_offset_deg") ** 2))
        coverage = (
            np.nanmean(get_values(drives, f"{prefix}{angle}_inside_95_interval")) for prefix in ("unaligned_", "")
        )
        print_row(angle.capitalize(), f"{offset_deg:.2f}", *(f"{each:.1%}" for each in coverage))
    print()


def main() -> None:
    conditions = CONDITIONS | FAULT_CONDITIONS
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="default")
    parser.add_argument("--seed", type=int, default=12_000)
    parser.add_argument("--seconds", type=float, default=5.0, help="the duration of each drive")
    parser.add_argument("--stages", action="store_true", help="also run each ablation, on one mount per condition")
    parser.add_argument("--conditions", nargs="+", choices=list(conditions), default=list(conditions), metavar="NAME")
    arguments = parser.parse_args()
    model = Model(arguments.model)
    by_condition, by_mount, by_stage = (defaultdict[str, list[Metrics]](list) for _ in range(3))

    for name in arguments.conditions:
        condition_index = list(conditions).index(name)
        for mount_index, mount in enumerate(MOUNTS):
            seed = arguments.seed + len(MOUNTS) * condition_index + mount_index
            scenario = replace(conditions[name], duration_s=arguments.seconds, mount=mount, passenger=True)
            frames = list(Drive(replace(scenario, wheel="left" if seed % 2 else "right"), load_test_bodies(), seed))
            metrics = compute_metrics(*track_drive(Tracker(scenario.intrinsics, model), frames))
            by_condition[f"`{name}`"].append(metrics)
            if name in CONDITIONS:
                by_mount[f"All from the {mount}"].append(metrics)
            if arguments.stages and name in CONDITIONS and mount_index == condition_index % len(MOUNTS):
                for stage, make_filters in ABLATIONS.items():
                    tracker = Tracker(scenario.intrinsics, model, filters=make_filters(model))
                    by_stage[stage].append(compute_metrics(*track_drive(tracker, frames)))
                by_stage["With the LSTM and registration"].append(metrics)

    print_table("Condition", CONDITION_COLUMNS, by_condition | by_mount)
    if by_mount:
        print_interval_table([metrics for drives in by_mount.values() for metrics in drives])
    if by_stage:
        print_table("Stage", STAGE_COLUMNS, by_stage)


if __name__ == "__main__":
    main()
