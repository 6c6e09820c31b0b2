"""Eye samples from whole simulated heads, which add the body model's face shapes, hair, headwear and glasses."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from cabinpose.face import layout
from cabinpose.face.patches import CENTERS_HEAD_M, LEFT_EYE, PATCH_VIEW, RIGHT_EYE, extract_patches
from cabinpose.frame import Intrinsics
from cabinpose.geometry.projection import make_pinhole, project_point
from cabinpose.geometry.transforms import Floats, compose, invert, transform_from_delta
from cabinpose_train.simulation.bodies import Bodies
from cabinpose_train.simulation.camera import aim_camera
from cabinpose_train.simulation.depth_buffer import DepthBuffer
from cabinpose_train.simulation.distributions import sample_log_uniform
from cabinpose_train.simulation.infrared.eyewear import project_to_lens, shade_eyewear
from cabinpose_train.simulation.infrared.primitives import Vector, get_noise_texture, make_direction, sample_uniform
from cabinpose_train.simulation.infrared.renderer import AmplitudeRenderer
from cabinpose_train.simulation.infrared.samples import (
    EYE_SAMPLE,
    LID_X_MM,
    LID_Z_MM,
    Obstructions,
    compute_degradation,
    compute_glare_fraction,
    sample_eye_expression,
    sample_view_angles_deg,
    write_usability,
)
from cabinpose_train.simulation.infrared.sensor import apply_blur, sample_infrared_sensor
from cabinpose_train.simulation.mesh import Material, Mesh
from cabinpose_train.simulation.person import sample_accessories, sample_person

_FACES_PER_PERSON, _RENDERS_PER_FACE, _CAPTURES_PER_RENDER = 4, 3, 2
_EXTRA_ACCESSORY_PROBABILITIES = {"glasses": 0.2, "sunglasses": 0.02}
_VIEW_WIDTH_MM, _VIEW_HEIGHT_MM = 136.0, 76.0
_MAX_OCCLUDER_CLEARANCE_M = 0.014
_OPENING_OFFSETS_MM = np.array([(0, y, z) for y in (-6, -2, 2, 6) for z in (-2, 2)])
"""The points of the eye opening that are tested for occlusion and glare."""


def generate_head_samples(rng: np.random.Generator, bodies: Bodies, count: int) -> NDArray[np.void]:
    """`count` records of `EYE_SAMPLE`."""
    return np.fromiter(_iterate_samples(rng, bodies), EYE_SAMPLE, count)


def _iterate_samples(rng: np.random.Generator, bodies: Bodies) -> Iterator[np.void]:
    while True:
        extras = {name for name, probability in _EXTRA_ACCESSORY_PROBABILITIES.items() if rng.random() < probability}
        wear = sample_accessories(rng) | extras
        mesh = sample_person(rng, bodies, wear).mesh
        face_mesh = _crop_to_face(mesh)
        for _ in range(_FACES_PER_PERSON):
            renderer = AmplitudeRenderer(
                rng, bodies.template, mesh.vertices, glasses="glasses" in wear, sunglasses="sunglasses" in wear,
                projector_dots=rng.random() < 0.06,
            )  # fmt: skip
            for _ in range(_RENDERS_PER_FACE):
                yield from _render_samples(rng, face_mesh, renderer)


def _crop_to_face(mesh: Mesh) -> Mesh:
    """Drop the triangles that no view of the eyes includes."""
    is_near = abs(mesh.vertices[:, 2]) < 0.1
    return Mesh(mesh.vertices, mesh.triangles[is_near[mesh.triangles[:, 0]]], mesh.materials, mesh.joints)


def _render_samples(rng: np.random.Generator, mesh: Mesh, renderer: AmplitudeRenderer) -> Iterator[np.void]:
    view_angles_deg = sample_view_angles_deg(rng)
    direction, expression = make_direction(*view_angles_deg), sample_eye_expression(rng, *view_angles_deg)
    pixel_mm = sample_uniform(rng, 1.0, 2.4) if rng.random() < 0.4 else sample_uniform(rng, 2.4, 4.2)
    depth_buffer, camera_from_head = _draw_head(rng, mesh, direction, pixel_mm)
    radiance = renderer.render_radiance(depth_buffer, camera_from_head, expression)
    eye_pose = renderer.appearance.resolve_expression(expression).eye
    gaze = camera_from_head[:3, :3] @ (eye_pose.gaze_x, eye_pose.gaze_y, eye_pose.gaze_z)
    eyes_mm = [np.array((LID_X_MM, side * renderer.appearance.landmarks.eye_y_mm, LID_Z_MM)) for side in (1, -1)]
    obstructions = [_find_obstructions(renderer, depth_buffer, camera_from_head, direction, eye) for eye in eyes_mm]

    pinhole, views = make_pinhole(depth_buffer.intrinsics), np.zeros(3, dtype=PATCH_VIEW)
    patch_centers_mm = 1000 * np.array(CENTERS_HEAD_M)
    no_depth = np.zeros(radiance.shape, dtype=np.uint16)
    patches = np.empty((2, 1, layout.EYE_PATCH_PX, layout.EYE_PATCH_PX), dtype=np.float32)
    conditions, unused_mouth = np.empty((2, layout.CONDITION_COUNT), np.float32), np.empty((1, 1, 1, 1), np.float32)
    for _ in range(_CAPTURES_PER_RENDER):
        extra_blur_mm = sample_log_uniform(rng, 0.8, 5) if rng.random() < 0.1 else 0.0
        renderer.sensor = sample_infrared_sensor(rng, sample_log_uniform(rng, 0.006, 0.09))
        amplitude = renderer.capture(rng, apply_blur(radiance, extra_blur_mm / pixel_mm))
        pose_error = rng.normal(0, (0.03,) * 3 + (0.003,) * 3) * (1 if rng.random() < 0.8 else 2)
        estimated_pose = compose(camera_from_head, transform_from_delta(pose_error))
        extract_patches(amplitude, no_depth, pinhole, estimated_pose, patches, conditions, unused_mouth, views)
        blur_mm = math.hypot(extra_blur_mm, renderer.defocus_px * pixel_mm, pixel_mm / math.sqrt(12))
        degradation = compute_degradation(blur_mm, pixel_mm, renderer.sensor)
        samples = np.zeros(2, dtype=EYE_SAMPLE)
        samples["patch"], samples["conditions"] = patches[:, 0], conditions
        samples["aperture_mm"] = eye_pose.aperture_mm
        for eye in (LEFT_EYE, RIGHT_EYE):
            sample, axes = samples[eye], views[eye]["camera_from_view"]
            forward, left, up = gaze @ axes
            sample["gaze_rad"] = math.atan2(left, forward), -math.asin(min(max(up, -1), 1))
            eyeball_mm = camera_from_head[:3] @ (0, eyes_mm[eye][1], 0, 1000)
            _, right_mm, up_mm = (eyeball_mm - estimated_pose[:3] @ (*patch_centers_mm[eye], 1000)) @ axes
            sample["offset_mm"] = right_mm, -up_mm
            write_usability(sample, obstructions[eye], degradation, has_dots=renderer.has_projector_dots)
            yield sample


def _draw_head(rng: np.random.Generator, mesh: Mesh, direction: Vector, pixel_mm: float) -> tuple[DepthBuffer, Floats]:
    """Return the part of the image around the eyes, in front of a headrest, and camera_from_head."""
    distance_m, target_m = sample_uniform(rng, 0.5, 0.9), np.array((LID_X_MM, 0, LID_Z_MM)) / 1000
    offset_deg = np.array((0, 0, rng.normal(0, 8)))
    camera_from_head = invert(aim_camera(target_m + distance_m * np.array(direction), target_m, offset_deg))
    width, height = round(_VIEW_WIDTH_MM / pixel_mm), round(_VIEW_HEIGHT_MM / pixel_mm)
    focal_px = 1000 * distance_m / pixel_mm
    center = (width / 2 - rng.random(), height / 2 - rng.random())
    depth_buffer = DepthBuffer(Intrinsics(width, height, focal_px, focal_px, *center))
    depth_buffer.inverse_depth[:] = 1 / (distance_m + sample_log_uniform(rng, 0.2, 1.5))
    depth_buffer.materials[:] = Material.TRIM
    depth_buffer.draw(mesh, camera_from_head)
    return depth_buffer, camera_from_head


def _find_obstructions(
    renderer: AmplitudeRenderer, depth_buffer: DepthBuffer, camera_from_head: Floats, direction: Vector, eye_mm: Floats
) -> Obstructions:
    appearance, eyewear, pinhole = renderer.appearance, renderer.eyewear, make_pinhole(depth_buffer.intrinsics)
    points_mm = eye_mm + _OPENING_OFFSETS_MM
    points_m = points_mm @ camera_from_head[:3, :3].T / 1000 + camera_from_head[:3, 3]
    columns, rows = np.rint([project_point(pinhole, *point) for point in points_m.tolist()]).astype(int).T
    materials = depth_buffer.materials[rows, columns]
    is_in_front = points_m[:, 2] - 1 / depth_buffer.inverse_depth[rows, columns] > _MAX_OCCLUDER_CLEARANCE_M
    is_covered = np.where(materials == Material.SKIN, is_in_front, materials != Material.GLASS)
    glare = np.zeros(len(points_mm))
    for index, point_mm in enumerate(points_mm.tolist() if eyewear.half_width_mm else ()):
        on_lens = project_to_lens(eyewear, appearance.landmarks.eye_y_mm, tuple(point_mm), direction)
        glare[index] = shade_eyewear(
            eyewear, get_noise_texture(), appearance.skin.noise_offset, *on_lens, direction, 0.0
        )[2]
    return Obstructions(eyewear, is_covered.mean(), compute_glare_fraction(glare, eyewear).mean(), 0.0)
