"""The initial pose and the prior covariance of a registration."""

import math

import numpy as np

from cabinpose.geometry.jit import kernel
from cabinpose.geometry.transforms import Floats, compose, compute_pose_delta, transform_from_delta
from cabinpose.tracking.registration.kalman import M_PER_RAD

_NETWORK_STD_SCALE = 1.5
_OCCLUDED_STD_RAD = math.radians(4.0)  # a lower value lets ICP drift on a sensor with fixed-pattern errors
_PROCESS_NOISE_RAD_S = math.radians(45.0)


@kernel
def compute_registration_prior(
    network_pose: Floats, network_std: Floats, predicted_pose: Floats, dt_s: float
) -> tuple[Floats, Floats]:
    """Return a pose and its six deviations.

    Under occlusion the network's error is correlated between frames and would bias the registration, so the weight
    of `predicted_pose` rises with `network_std`.
    """
    inflation = ((network_std[0] ** 2 + network_std[1] ** 2 + network_std[2] ** 2) / _OCCLUDED_STD_RAD**2) ** 3
    delta, std = compute_pose_delta(network_pose, predicted_pose), np.empty(6)
    for axis in range(6):
        variance = (_NETWORK_STD_SCALE * network_std[axis]) ** 2
        process_noise_std = _PROCESS_NOISE_RAD_S * dt_s * (1.0 if axis < 3 else M_PER_RAD)
        delta[axis] *= inflation * variance / (inflation * variance + process_noise_std**2)
        std[axis] = math.sqrt(variance * (1 + inflation))
    return compose(network_pose, transform_from_delta(delta)), std
