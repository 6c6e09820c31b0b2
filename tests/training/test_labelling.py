import csv
import io

import numpy as np
import pytest

from cabinpose.evaluation.rotations import compute_geodesic_deg, compute_mean_rotation, convert_quaternions_to_matrices
from cabinpose.evaluation.run_log import build_truth
from cabinpose.geometry.transforms import compute_quaternion_xyzw, transform_from_euler_deg
from cabinpose.sources.files.labels import read_labels
from cabinpose_train import cli
from cabinpose_train.labelling.labels_file import LabellingResult, write_labels
from cabinpose_train.labelling.tracked import TrackedRecording
from cabinpose_train.simulation.depth_directory import write_depth_directory
from cabinpose_train.simulation.drive import Drive, Scenario


def read_rotations(path, frame_count):
    return convert_quaternions_to_matrices(build_truth(read_labels(path, frame_count), frame_count).quaternion_xyzw)


def compute_aligned_error_deg(rotations, truth):
    return compute_geodesic_deg(rotations @ compute_mean_rotation(rotations.mT @ truth), truth).mean()


def test_labels_are_more_accurate_than_the_tracker_and_skip_a_corrupt_frame(bodies, tmp_path):
    drive, output_path = tmp_path / "drive", tmp_path / "labels.csv"
    write_depth_directory(Drive(Scenario(duration_s=8, fps=25), bodies, seed=2), drive)
    (drive / "depth" / "000100.png").write_bytes(b"broken")
    assert cli.main(["label", str(drive), "--out", str(output_path)]) == 0

    labels, truth = read_rotations(output_path, 200), read_rotations(drive / "labels.csv", 200)
    live = convert_quaternions_to_matrices(TrackedRecording.open(drive).log.poses.quaternion_xyzw)
    is_labelled = ~np.isnan(labels[:, 0, 0])
    assert is_labelled.mean() > 0.9
    assert compute_aligned_error_deg(labels[is_labelled], truth[is_labelled]) < min(
        1, compute_aligned_error_deg(live[is_labelled], truth[is_labelled])
    )
    assert compute_geodesic_deg(labels, truth)[is_labelled].mean() < 5
    row = list(csv.DictReader(output_path.read_text().splitlines()))[100]
    assert (row["head"], row["qw"], row["unsure"]) == ("", "", "no head was tracked")


def test_label_rejects_an_existing_output_and_an_empty_seat(bodies, tmp_path, capsys):
    drive = tmp_path / "drive"
    write_depth_directory(Drive(Scenario(duration_s=1, fps=12, occupant="nobody"), bodies, seed=2), drive)
    before = (drive / "labels.csv").read_bytes()
    assert cli.main(["label", str(drive), "--out", str(drive / "labels.csv")]) == 2
    assert (drive / "labels.csv").read_bytes() == before
    assert cli.main(["label", str(drive), "--out", str(tmp_path / "new.csv")]) == 2
    assert "too few frames" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [drive]


def test_multiple_reference_frames_compensate_for_marker_drift(bodies, tmp_path):
    pytest.importorskip("open3d", reason="the clouds extra is not installed")

    def get_head_angles_deg(time_s):
        return np.array((30 * np.sin(time_s) ** 9, np.sin(3 * time_s), 0))

    drive, frame_count = tmp_path / "drive", 150
    write_depth_directory(
        Drive(Scenario(duration_s=50, fps=3, mount="column", head_motion=get_head_angles_deg), bodies, 4), drive
    )
    truth = read_rotations(drive / "labels.csv", frame_count)
    rows = ["frame,head,qx,qy,qz,qw"]
    for index in (*range(70), *range(71, frame_count)):
        head_from_markers = transform_from_euler_deg(15.0, -20 + 8 * index / frame_count, 5.0)[:3, :3]
        rows.append(f"{index},1," + ",".join(map(str, compute_quaternion_xyzw(truth[index] @ head_from_markers))))
    (tmp_path / "markers.csv").write_text("\n".join(rows))

    def measure_label_error_deg(output_path, *options):
        command = ["label", drive, "--markers", tmp_path / "markers.csv", "--reference-frame", 0, "--out", output_path]
        assert cli.main([*map(str, command), *options]) == 0
        errors_deg = compute_geodesic_deg(read_rotations(output_path, frame_count), truth)
        assert np.flatnonzero(np.isnan(errors_deg)).tolist() == [70]
        return np.nanmean(errors_deg)

    assert (
        measure_label_error_deg(tmp_path / "several.csv")
        < 2
        < measure_label_error_deg(tmp_path / "one.csv", "--single-reference")
    )


def test_non_finite_rotation_is_not_written_as_a_label():
    with pytest.raises(FloatingPointError, match="frame 0"):
        write_labels(io.StringIO(), LabellingResult(np.full((1, 4, 4), np.nan), [""]), np.eye(4))
