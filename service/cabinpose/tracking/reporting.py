"""Conversion of a pose in the camera frame to the published `Pose`."""

import math

from cabinpose.geometry.jit import kernel
from cabinpose.geometry.transforms import Floats, compose, compute_euler_deg, compute_quaternion_xyzw
from cabinpose.message import Pose


def make_published_pose(vehicle_from_camera: Floats, camera_from_head: Floats, std: Floats) -> Pose:
    """`std` is in radians about the head's axes, then in metres along them."""
    position_m, quaternion, rotation_6d, (yaw, pitch, roll), (yaw_std, pitch_std, roll_std, position_std_m) = (
        _compute_pose_fields(vehicle_from_camera, camera_from_head, std)
    )
    return Pose.model_validate(
        {
            "position_m": position_m,
            "quaternion_xyzw": quaternion,
            "rotation_6d": rotation_6d,
            "euler_deg": {"yaw": yaw, "pitch": pitch, "roll": roll},
            "euler_std_deg": {"yaw": yaw_std, "pitch": pitch_std, "roll": roll_std},
            "position_std_m": position_std_m,
        }
    )


@kernel
def _compute_pose_fields(
    vehicle_from_camera: Floats, camera_from_head: Floats, std: Floats
) -> tuple[tuple[float, ...], ...]:
    pose = compose(vehicle_from_camera, camera_from_head)
    euler_deg = compute_euler_deg(pose)
    # The deviations go through the Jacobian of the Euler angles, which is singular at a pitch of 90 degrees.
    pitch, roll = math.radians(euler_deg[1]), math.radians(euler_deg[2])
    yaw_std = math.hypot(math.sin(roll) * std[1], math.cos(roll) * std[2]) / max(math.cos(pitch), 1e-3)
    pitch_std = math.hypot(math.cos(roll) * std[1], math.sin(roll) * std[2])
    roll_std = math.hypot(std[0], math.sin(pitch) * yaw_std)
    position_std_m = math.sqrt((std[3] ** 2 + std[4] ** 2 + std[5] ** 2) / 3)
    return (
        (pose[0, 3], pose[1, 3], pose[2, 3]),
        compute_quaternion_xyzw(pose),
        (pose[0, 0], pose[1, 0], pose[2, 0], pose[0, 1], pose[1, 1], pose[2, 1]),
        euler_deg,
        (
            min(math.degrees(yaw_std), 180.0),
            math.degrees(pitch_std),
            min(math.degrees(roll_std), 180.0),
            position_std_m,
        ),
    )
