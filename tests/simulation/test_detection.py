"""Detection in one frame, on simulated people whose hair or headwear changes the head's outline."""

import numpy as np
import pytest

from cabinpose import Tracker
from cabinpose_train.simulation.drive import TOF_CAMERA, Drive, Scenario


@pytest.mark.parametrize("accessory", ["turban", "voluminous_hair", "curly_hair"])
def test_face_below_a_large_outline_is_found_in_the_first_frame(bodies, default_model, accessory):
    tracker, found_count = Tracker(TOF_CAMERA, default_model), 0
    for seed in range(30):
        mount = ("pillar", "mirror")[seed % 2]
        scenario = Scenario(1, fps=1, mount=mount, wear=frozenset({accessory}), head_motion=lambda _: np.zeros(3))
        tracker.reset()
        found_count += tracker.step(next(iter(Drive(scenario, bodies, seed))).frame.depth, 0).pose is not None
    assert found_count >= 28
