"""Independent labelled depth patches, each centred on a head or on a hard negative."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from cabinpose.frame import DepthImage, Intrinsics
from cabinpose.geometry.transforms import Floats, Floats32, compose, invert, transform_point
from cabinpose.tracking.crop import HEAD_CENTRE_M
from cabinpose_train.simulation import cabin, props
from cabinpose_train.simulation.bodies import Bodies
from cabinpose_train.simulation.camera import aim_camera
from cabinpose_train.simulation.depth_buffer import DepthBuffer
from cabinpose_train.simulation.distortion import Glare, Multipath, TemporalFilter, add_slope_bias
from cabinpose_train.simulation.distributions import sample_category, sample_log_uniform
from cabinpose_train.simulation.mesh import (
    HEAD_JOINT,
    Material,
    Mesh,
    make_pose,
    make_superellipsoid,
    merge_meshes,
    normalize_vectors,
)
from cabinpose_train.simulation.person import GRAVITY, Person, sample_accessories, sample_person
from cabinpose_train.simulation.sensor import sample_sensor, sample_sensor_kind

_HALF_PATCH_M = 0.175
_STILLS_PER_SCENE = 8
# Presence is 0 below the first visible fraction of the head, 1 above the second, and 0.5 between them.
_ABSENT_FRACTION, _PRESENT_FRACTION = 0.12, 0.3
_GLARE_PROBABILITY, _SMEAR_PROBABILITY = 0.07, 0.07
_MULTIPATH_PASS_PROBABILITIES = {0: 0.3, 1: 0.35, 2: 0.25, 3: 0.1}
"""Each pass flattens the face further. Without very flat faces, the network takes a real one for glare."""
_LOG_SCALE_MEAN, _LOG_SCALE_STD = -0.025, 0.05
_SLOPE_BIAS_PROBABILITY, _BACKGROUND_SPECKLE_PROBABILITY = 0.3, 0.1
_SMEAR_FRAMES = 5
_NEGATIVE_PROBABILITIES = {"seat": 0.2, "luggage": 0.38, "coat": 0.14, "torso": 0.18, "hand": 0.1}


@dataclass(frozen=True)
class Still:
    depth: DepthImage
    intrinsics: Intrinsics
    camera_from_head: Floats
    """For a negative, the pose of a head centred on the patch's subject."""
    presence: float
    """1 or 0, or 0.5 for an ambiguous patch, which the detection loss ignores."""
    amplitude: DepthImage | None = None


@dataclass(frozen=True)
class _Posture:
    vehicle_from_torso: Floats
    head_deg: Floats  # relative to the torso
    expression_weights: Floats
    gravity: Floats  # in the torso frame


def generate_stills(rng: np.random.Generator, bodies: Bodies) -> Iterator[Still]:
    """Yield seven stills of each person, then one negative."""
    while True:
        person = sample_person(rng, bodies, sample_accessories(rng))
        is_in_car = rng.random() < 0.65
        seat = cabin.sample_seat(rng)
        scenery = cabin.sample_interior(rng, int(rng.choice((-1, 1)))) if is_in_car else cabin.sample_room(rng)
        scenery_with_seat = merge_meshes([seat, scenery])
        for _ in range(_STILLS_PER_SCENE - 1):
            background = scenery_with_seat if is_in_car else scenery if rng.random() < 0.5 else None
            yield _scale_still(rng, render_head_still(rng, bodies, person, background))
        yield _scale_still(rng, _render_negative_still(rng, bodies, person, scenery_with_seat))


def _scale_still(rng: np.random.Generator, still: Still) -> Still:
    """Scale the scene about the camera, which adds very small and large heads, and errors of calibration."""
    scale, camera_from_head = rng.lognormal(_LOG_SCALE_MEAN, _LOG_SCALE_STD), still.camera_from_head.copy()
    camera_from_head[:3, 3] *= scale
    intrinsics = replace(still.intrinsics, depth_scale_m=scale * still.intrinsics.depth_scale_m)
    return replace(still, intrinsics=intrinsics, camera_from_head=camera_from_head)


def render_head_still(rng: np.random.Generator, bodies: Bodies, person: Person, scenery: Mesh | None) -> Still:
    posture = _sample_posture(rng, person)
    vehicle_from_head = compose(posture.vehicle_from_torso, _compute_torso_from_joints(person, posture)[HEAD_JOINT])
    centre_m = np.array(transform_point(vehicle_from_head, *HEAD_CENTRE_M))
    camera_from_vehicle, background = _sample_view(rng, centre_m)
    camera_from_head = compose(camera_from_vehicle, vehicle_from_head)
    centre_camera_m = np.array(transform_point(camera_from_vehicle, *centre_m))

    depth_buffer = background.copy()
    _draw_person(depth_buffer, person, posture, camera_from_vehicle)
    unoccluded_pixel_count = _count_head_pixels(depth_buffer)
    if scenery:
        background.draw(scenery, camera_from_vehicle)
    _draw_occluders(rng, bodies, background, camera_from_head, centre_camera_m)
    depth_buffer.merge_buffer(background)
    if rng.random() < _SMEAR_PROBABILITY:
        _add_motion_smear(rng, depth_buffer, background, person, posture, camera_from_vehicle)
    _crop_borders(rng, depth_buffer)
    visible_fraction = _count_head_pixels(depth_buffer) / max(unoccluded_pixel_count, 1)
    presence = 0.5 * (visible_fraction > _ABSENT_FRACTION) + 0.5 * (visible_fraction > _PRESENT_FRACTION)
    return Still(
        _capture_depth(rng, depth_buffer, centre_camera_m), depth_buffer.intrinsics, camera_from_head, presence
    )


def _render_negative_still(rng: np.random.Generator, bodies: Bodies, person: Person, scenery: Mesh) -> Still:
    subject = sample_category(rng, _NEGATIVE_PROBABILITIES)
    target_m = rng.normal((-0.26, 0, -0.03), 0.02)
    meshes = [scenery] if subject in ("seat", "coat") or rng.random() < 0.7 else []
    if subject == "luggage":
        target_m = rng.normal((-0.08, 0, -0.1), 0.08)
        meshes.append(props.sample_luggage(rng).apply_pose(target_m))
        if rng.random() < 0.4:  # on a base that resembles shoulders
            base = make_superellipsoid(rng.uniform(0.1, 0.25, 3), Material.CLOTH, 3)
            meshes.append(base.apply_pose(target_m - (0, 0, 0.3)))
    elif subject == "coat":
        target_m[2] -= rng.exponential(0.05)
        meshes.append(props.sample_coat(rng))
    elif subject == "hand":
        target_m = rng.normal((0.0, 0, -0.1), 0.08)
        hand = props.sample_hand(rng, bodies, rng.choice(props.HELD_OBJECTS))
        meshes.append(hand.apply_pose(target_m + (0.04, 0, 0), rng.normal(0, 35, 3)))
    elif subject == "torso":
        target_m = rng.uniform((-0.14, -0.22, -0.5), (-0.06, 0.22, -0.27))
    elif rng.random() < 0.35:
        target_m = rng.uniform((-0.35, -0.35, -0.45), (-0.2, 0.35, 0.2))

    camera_from_vehicle, depth_buffer = _sample_view(rng, target_m)
    for mesh in meshes:
        depth_buffer.draw(mesh, camera_from_vehicle)
    if subject == "torso":
        _draw_person(depth_buffer, person, _sample_posture(rng, person), camera_from_vehicle)
    _crop_borders(rng, depth_buffer)
    depth = _capture_depth(rng, depth_buffer, np.array(transform_point(camera_from_vehicle, *target_m)))
    return Still(depth, depth_buffer.intrinsics, compose(camera_from_vehicle, make_pose(target_m - HEAD_CENTRE_M)), 0.0)


def _sample_view(rng: np.random.Generator, target_m: Floats) -> tuple[Floats, DepthBuffer]:
    """Return camera_from_vehicle, and an empty buffer for the image patch around `target_m`."""
    distance_m = rng.triangular(0.33, 0.65, 1.45)
    azimuth_deg, elevation_deg = min(max(rng.normal(0, 27), -70), 70), min(max(rng.normal(3, 15), -35), 40)
    position_m = np.array(transform_point(make_pose(target_m, (azimuth_deg, elevation_deg, 0)), distance_m, 0, 0))
    offset_deg = rng.normal(0, (10, 8, 3 if rng.random() < 0.5 else 12))
    camera_from_vehicle = invert(aim_camera(position_m, target_m, offset_deg))
    x, y, z = transform_point(camera_from_vehicle, *target_m)
    pixel_m = math.exp(rng.triangular(math.log(0.0015), math.log(0.003), math.log(0.0065)))
    focal_px, half_px = z / pixel_m, round(_HALF_PATCH_M / pixel_m)
    cx, cy = half_px - x / pixel_m + rng.random(), half_px - y / pixel_m + rng.random()
    return camera_from_vehicle, DepthBuffer(Intrinsics(2 * half_px, 2 * half_px, focal_px, focal_px, cx, cy))


def _sample_posture(rng: np.random.Generator, person: Person) -> _Posture:
    std_deg = np.array((38, 21, 14)) * sample_category(rng, {0.5: 0.3, 1.0: 0.48, 1.3: 0.22})
    head_deg = np.clip(rng.normal(0, std_deg), (-100, -55, -45), (100, 60, 45))
    if rng.random() < 0.08:  # far down or up
        head_deg[1] = rng.uniform(30, 62) if rng.random() < 0.6 else rng.uniform(-55, -30)
    position_m = rng.normal(0, 0.015, 3) + (rng.exponential(0.02), 0, 0)
    vehicle_from_torso = make_pose(position_m, rng.normal(0, (9, 8, 4)))
    gravity = normalize_vectors(GRAVITY + rng.normal(0, (0.12, 0.15, 0))) @ vehicle_from_torso[:3, :3]
    return _Posture(vehicle_from_torso, head_deg, person.sample_expression(rng), gravity)


def _compute_torso_from_joints(person: Person, posture: _Posture) -> Floats:
    return person.compute_torso_from_joints(make_pose((0, 0, 0), posture.head_deg))


def _draw_person(depth_buffer: DepthBuffer, person: Person, posture: _Posture, camera_from_vehicle: Floats) -> None:
    torso_from_joints = _compute_torso_from_joints(person, posture)
    mesh = person.deform_mesh(posture.expression_weights, torso_from_joints[HEAD_JOINT], posture.gravity)
    depth_buffer.draw(mesh, camera_from_vehicle @ posture.vehicle_from_torso @ torso_from_joints)


def _draw_occluders(
    rng: np.random.Generator, bodies: Bodies, depth_buffer: DepthBuffer, camera_from_head: Floats, centre_m: Floats
) -> None:
    for _ in range(sample_category(rng, {0: 0.78, 1: 0.19, 2: 0.03})):
        held_object = rng.choice(props.HELD_OBJECTS, p=(0.6, 0.22, 0.18))
        camera_from_hand = compose(camera_from_head, props.sample_head_from_hand(rng, held_object))
        depth_buffer.draw(props.sample_hand(rng, bodies, held_object), camera_from_hand)
    if rng.random() < 0.08:
        is_wheel = rng.random() < 0.6
        occluder = (
            props.sample_steering_wheel(rng).apply_pose((0, 0, -0.185)) if is_wheel else props.sample_luggage(rng)
        )
        position_m = centre_m * rng.uniform(0.3, 0.8) + rng.normal(0, 0.04, 3)
        depth_buffer.draw(occluder, make_pose(position_m, (0, rng.normal(-90, 20), rng.uniform(0, 360))))


def _add_motion_smear(
    rng: np.random.Generator,
    depth_buffer: DepthBuffer,
    background: DepthBuffer,
    person: Person,
    posture: _Posture,
    camera_from_vehicle: Floats,
) -> None:
    """Blend in earlier frames of a turn that ends at `posture`, as a camera's temporal filter does."""
    temporal_filter = TemporalFilter.sample(rng)
    turn_deg = normalize_vectors(rng.normal(0, (1, 0.5, 0.15))) * sample_log_uniform(rng, 10, 70)
    deceleration = sample_log_uniform(rng, 0.5, 2.0)
    filtered_m = None
    for age in range(_SMEAR_FRAMES - 1, -1, -1):
        frame = background.copy() if age else depth_buffer
        if age:
            head_deg = posture.head_deg - turn_deg * (age / (_SMEAR_FRAMES - 1)) ** deceleration
            _draw_person(frame, person, replace(posture, head_deg=head_deg), camera_from_vehicle)
        depth_m = _invert_nonzero(frame.inverse_depth)
        filtered_m = depth_m if filtered_m is None else temporal_filter.blend_frames(filtered_m, depth_m)
    assert filtered_m is not None
    depth_buffer.inverse_depth[:] = _invert_nonzero(filtered_m)


def _invert_nonzero(image: Floats32) -> Floats32:
    return np.divide(1, image, out=np.zeros_like(image), where=image > 0)


def _crop_borders(rng: np.random.Generator, depth_buffer: DepthBuffer) -> None:
    """Clear borders of the patch, as the image's edge or a recording of only the head's bounding box does."""
    extents_m = np.full(4, _HALF_PATCH_M)
    choice = rng.random()
    if choice < 0.18:
        extents_m = rng.uniform((0.06, 0.1, 0.07, 0.07), _HALF_PATCH_M)
    elif choice < 0.23:
        extents_m[rng.integers(4)] = rng.uniform(-0.02, 0.1)
    top, bottom, left, right = ((1 - extents_m / _HALF_PATCH_M) * len(depth_buffer.materials) / 2).astype(int)
    for image in (depth_buffer.inverse_depth, depth_buffer.materials):
        image[:top], image[len(image) - bottom :], image[:, :left], image[:, len(image) - right :] = 0, 0, 0, 0


def _count_head_pixels(depth_buffer: DepthBuffer) -> int:
    return int(np.count_nonzero((depth_buffer.materials >= Material.SKIN) & (depth_buffer.materials <= Material.GLASS)))


def _capture_depth(rng: np.random.Generator, depth_buffer: DepthBuffer, subject_camera_m: Floats) -> DepthImage:
    kind, distance_m = sample_sensor_kind(rng), float(subject_camera_m[2])
    is_time_of_flight = kind in ("tof", "sunlight")
    if rng.random() < _SLOPE_BIAS_PROBABILITY:
        add_slope_bias(depth_buffer, rng.uniform(-0.002, 0.002) if is_time_of_flight else rng.uniform(0, 0.004))
    for _ in range(is_time_of_flight * sample_category(rng, _MULTIPATH_PASS_PROBABILITIES)):
        Multipath.sample(rng).apply_to(depth_buffer, distance_m - 0.05)
    if rng.random() < _GLARE_PROBABILITY:
        Glare.sample(rng).apply_to(depth_buffer, subject_camera_m)
    sensor = sample_sensor(rng, kind, distance_m / depth_buffer.intrinsics.fx, rng.uniform(0.5, 1.35))
    depth = sensor.capture_depth(rng, depth_buffer, distance_m)
    if is_time_of_flight and rng.random() < _BACKGROUND_SPECKLE_PROBABILITY:
        # A weak return from the far background has a random phase.
        is_far = depth_buffer.inverse_depth < 1 / (distance_m + 0.3)
        is_speckle = is_far & (rng.random(depth.shape, dtype=np.float32) < rng.uniform(0.02, 0.5))
        speckle_m = distance_m + rng.uniform(-0.25, 0.8, np.count_nonzero(is_speckle))
        depth[is_speckle] = np.maximum(speckle_m, 0) / depth_buffer.intrinsics.depth_scale_m
    return depth
