"""Amplitude images of whole frames, pixel-aligned with a depth buffer, with a procedural face on the driver."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cabinpose.frame import AmplitudeImage
from cabinpose.geometry.jit import kernel
from cabinpose.geometry.projection import Pinhole, deproject_pixel, make_pinhole
from cabinpose.geometry.transforms import Floats, Floats32, invert, make_transform, rotate_vector, transform_point
from cabinpose_train.simulation.depth_buffer import DepthBuffer
from cabinpose_train.simulation.distributions import sample_log_uniform
from cabinpose_train.simulation.infrared.expression import FaceExpression
from cabinpose_train.simulation.infrared.eye import sample_eye_shape
from cabinpose_train.simulation.infrared.eyewear import Eyewear, project_to_lens, sample_eyewear, shade_eyewear
from cabinpose_train.simulation.infrared.mouth import sample_mouth_shape
from cabinpose_train.simulation.infrared.primitives import (
    Vector,
    add_scaled,
    dot,
    get_noise_texture,
    lerp,
    normalize,
    read_noise,
    sample_uniform,
    smoothstep,
)
from cabinpose_train.simulation.infrared.sensor import (
    add_projector_dots,
    apply_blur,
    sample_infrared_sensor,
    sample_projector_pattern,
)
from cabinpose_train.simulation.infrared.shading import (
    Appearance,
    FaceState,
    compute_irradiance,
    sample_lighting,
    sample_skin,
    shade_face,
)
from cabinpose_train.simulation.infrared.surface import (
    Landmarks,
    cast_ray,
    get_surface_normal,
    remove_jaw_drop,
    sample_height_map,
)
from cabinpose_train.simulation.mesh import Material

MAX_AMPLITUDE = 4095

_SKIN, _GLASS = int(Material.SKIN), int(Material.GLASS)
_DEFAULT_DISTANCE_M = 0.7
_NORMAL_BASELINE_M, _DEPTH_EDGE_M = 0.003, 0.02
_SUBSAMPLE_MM = 1.2
_OCCLUDER_CLEARANCE_MM = 12.0
# Points of the body model's template, in meters: the front of the left eye, the nose tip and the lip line.
_TEMPLATE_LANDMARKS_M = np.array(((0.016, 0.0308, 0.0), (0.043, 0.0, -0.038), (0.029, 0.0, -0.0702)))


class _Scene(NamedTuple):
    pinhole: Pinhole
    head_from_camera: Floats
    exposure_distance_m: float
    has_head: bool


class _Surface(NamedTuple):
    """The mesh at one pixel."""

    column: float
    row: float
    z_m: float
    normal: Vector
    is_lens: bool
    feature_weight: float


class AmplitudeRenderer:
    """One person and one camera. `appearance`, `sensor` and `defocus_px` may be replaced to script a scene."""

    def __init__(
        self,
        rng: np.random.Generator,
        template_vertices: Floats32,
        person_vertices: Floats32,
        *,
        glasses: bool = False,
        sunglasses: bool = False,
        projector_dots: bool = False,
    ) -> None:
        """`person_vertices` starts with the vertices that correspond to `template_vertices`, both at rest."""
        landmarks = _locate_landmarks(template_vertices, person_vertices)
        lighting = sample_lighting(rng, sun_probability=0.15)
        self.appearance = Appearance(
            landmarks, sample_eye_shape(rng), sample_mouth_shape(rng), sample_skin(rng), lighting
        )
        self.sensor = sample_infrared_sensor(rng, sample_log_uniform(rng, 0.008, 0.05))
        self.defocus_px = sample_uniform(rng, 0.3, 0.55)
        self._height_map = sample_height_map(rng, landmarks)
        self._albedos = rng.uniform(0.1, 1.4, len(Material))
        self._albedos[[Material.SKIN, Material.HAIR]] = 1.0, sample_log_uniform(rng, 0.08, 0.8)
        # The rims are part of the person's mesh.
        eyewear = sample_eyewear(rng, is_opaque=sunglasses, lens_radius_mm=sample_uniform(rng, 50, 110))
        rimless = eyewear._replace(top_rim_mm=0.0, bottom_rim_mm=0.0, rim_shadow=0.0)
        self.eyewear = rimless if glasses or sunglasses else Eyewear()
        self._projector_seed = int(rng.integers(2**31)) if projector_dots else None

    @property
    def has_projector_dots(self) -> bool:
        return self._projector_seed is not None

    def render(
        self,
        rng: np.random.Generator,
        depth_buffer: DepthBuffer,
        camera_from_head: Floats | None,
        expression: FaceExpression,
    ) -> AmplitudeImage:
        """`camera_from_head` is None when the seat is empty."""
        return self.capture(rng, self.render_radiance(depth_buffer, camera_from_head, expression))

    def render_radiance(
        self, depth_buffer: DepthBuffer, camera_from_head: Floats | None, expression: FaceExpression
    ) -> Floats32:
        """The image before the sensor. Exposure follows the head's distance, so facing skin is about 1."""
        pinhole = make_pinhole(depth_buffer.intrinsics)
        has_head = camera_from_head is not None
        if camera_from_head is None:
            camera_from_head = make_transform(
                np.array(((0.0, 1, 0), (0, 0, -1), (-1, 0, 0))), (0, 0, _DEFAULT_DISTANCE_M)
            )
        distance_m = float(np.linalg.norm(camera_from_head[:3, 3]))
        scene = _Scene(pinhole, invert(camera_from_head), distance_m, has_head)
        radiance = _render_radiance(
            scene, depth_buffer.inverse_depth, depth_buffer.materials, self._albedos, self.appearance,
            self.appearance.resolve_expression(expression), self._height_map, self.eyewear, get_noise_texture(),
        )  # fmt: skip
        if self._projector_seed is not None:  # the dots have a fixed angular spacing
            pixel_mm = 1000 * _DEFAULT_DISTANCE_M / pinhole.fx
            pattern = sample_projector_pattern(np.random.default_rng(self._projector_seed), pixel_mm)
            radiance = add_projector_dots(radiance, pattern)
        return apply_blur(radiance, self.defocus_px)

    def capture(self, rng: np.random.Generator, radiance: Floats32) -> AmplitudeImage:
        return np.asarray(self.sensor.capture(rng, radiance) * MAX_AMPLITUDE + 0.5, dtype=np.uint16)


def _locate_landmarks(template_vertices: Floats32, person_vertices: Floats32) -> Landmarks:
    """Move each template landmark by the mean displacement of its nearest vertices."""
    distances_m = np.linalg.norm(template_vertices - _TEMPLATE_LANDMARKS_M[:, None], axis=2)
    nearest = distances_m.argpartition(8)[:, :8]
    eye, nose, mouth = 1000 * (_TEMPLATE_LANDMARKS_M + (person_vertices[nearest] - template_vertices[nearest]).mean(1))
    return Landmarks(float(eye[1]), float(nose[2]), float(mouth[0]), float(mouth[2]))


@kernel
def _compute_slope(inverse_depth: Floats32, row: int, column: int, row_step: int, column_step: int) -> float:
    """The change of inverse depth per pixel: a central difference, or the smaller one-sided one at a depth edge."""
    height, width = inverse_depth.shape
    center = inverse_depth[row, column]
    before = center - inverse_depth[max(row - row_step, 0), max(column - column_step, 0)]
    after = inverse_depth[min(row + row_step, height - 1), min(column + column_step, width - 1)] - center
    if max(abs(before), abs(after)) > _DEPTH_EDGE_M * center * center:
        return float((before if abs(before) < abs(after) else after) / (row_step + column_step))
    return float((before + after) / (2 * (row_step + column_step)))


@kernel
def _get_ray(scene: _Scene, column: float, row: float, z_m: float) -> tuple[Vector, Vector]:
    """The point at depth `z_m` in millimeters, and the direction toward the camera, both in the head frame."""
    x, y, z = deproject_pixel(scene.pinhole, column, row, z_m)
    head_x, head_y, head_z = transform_point(scene.head_from_camera, x, y, z)
    return (1000 * head_x, 1000 * head_y, 1000 * head_z), normalize(rotate_vector(scene.head_from_camera, -x, -y, -z))


@kernel
def _compute_feature_weight(landmarks: Landmarks, mouth_gap_mm: float, point: Vector, view: Vector) -> float:
    """1 where the ray meets an eye or the mouth, whose geometry in the mesh does not follow the expression."""
    if view[0] < 0.2:
        return 0.0
    _, eye_y, eye_z = add_scaled(point, view, (12 - point[0]) / view[0])
    _, mouth_y, mouth_z = add_scaled(point, view, (landmarks.mouth_x_mm - 6 - point[0]) / view[0])
    from_eye = math.hypot((abs(eye_y) - landmarks.eye_y_mm) / 19, eye_z / 12)
    from_mouth = math.hypot(mouth_y / 31, (mouth_z - landmarks.mouth_z_mm + mouth_gap_mm / 2) / (13 + mouth_gap_mm / 2))
    return smoothstep(min(from_eye, from_mouth), 1.5, 1.0)


@kernel
def _render_radiance(
    scene: _Scene,
    inverse_depth: Floats32,
    materials: NDArray[np.uint8],
    albedos: Floats,
    appearance: Appearance,
    state: FaceState,
    height_map: Floats32,
    eyewear: Eyewear,
    noise: Floats32,
) -> Floats32:
    radiance = np.zeros_like(inverse_depth)
    pinhole, landmarks, noise_offset = scene.pinhole, appearance.landmarks, appearance.skin.noise_offset
    pixel_m = scene.exposure_distance_m / pinhole.fx
    step_px = max(round(_NORMAL_BASELINE_M / pixel_m), 1)
    for row in range(inverse_depth.shape[0]):
        for column in range(inverse_depth.shape[1]):
            inverse, material = np.float64(inverse_depth[row, column]), materials[row, column]
            if inverse <= 0:
                continue
            # Over a plane, inverse depth is n . (x, y, 1), where n is along the plane's normal.
            ray_x, ray_y, _ = deproject_pixel(pinhole, float(column), float(row), 1.0)
            slope_x = pinhole.fx * _compute_slope(inverse_depth, row, column, 0, step_px)
            slope_y = pinhole.fy * _compute_slope(inverse_depth, row, column, step_px, 0)
            slope_z = inverse - slope_x * ray_x - slope_y * ray_y
            normal = normalize(rotate_vector(scene.head_from_camera, -slope_x, -slope_y, -slope_z))
            point, view = _get_ray(scene, float(column), float(row), 1.0 / inverse)
            texture = 1 + 0.05 * read_noise(noise, noise_offset + column / 2, row / 2)
            value = albedos[material] * texture * compute_irradiance(appearance.skin, appearance.lighting, normal, view)

            if scene.has_head and -200 < point[0] < 60 and abs(point[1]) < 85 and -150 < point[2] < 100:
                weight = _compute_feature_weight(landmarks, state.mouth_gap_mm, point, view)
                # The mesh has gaps between the lips and at the corners of the eyes, which show the inside of the head.
                is_gap = weight == 1 and point[0] < -10 and view[0] > 0.7
                if is_gap:
                    inverse = 1 / (1 / inverse + (point[0] - 15) / view[0] / 1000)
                    point, view = _get_ray(scene, float(column), float(row), 1.0 / inverse)
                if is_gap or (point[0] > -70 and material in (_SKIN, _GLASS)):
                    surface = _Surface(float(column), float(row), 1.0 / inverse, normal, material == _GLASS, weight)
                    value = _shade_face_pixel(scene, surface, appearance, state, height_map, eyewear, noise, value)
            ray = (ray_x, ray_y, 1.0)
            radiance[row, column] = max(value, 0.0) * (scene.exposure_distance_m * inverse) ** 2 / dot(ray, ray)
    return radiance


@kernel
def _shade_face_pixel(
    scene: _Scene,
    surface: _Surface,
    appearance: Appearance,
    state: FaceState,
    height_map: Floats32,
    eyewear: Eyewear,
    noise: Floats32,
    plain_radiance: float,
) -> float:
    """Texture the mesh, and blend in the supersampled procedural surface around the eyes and the mouth."""
    landmarks, radiance = appearance.landmarks, plain_radiance
    point, view = _get_ray(scene, surface.column, surface.row, surface.z_m)
    skin_point = cast_ray(height_map, landmarks, state.mouth_gap_mm, point, (max(view[0], 0.1), view[1], view[2]))
    clearance_mm = (point[0] - skin_point[0]) / max(view[0], 0.3)
    weight = surface.feature_weight * smoothstep(clearance_mm, _OCCLUDER_CLEARANCE_MM + 4, _OCCLUDER_CLEARANCE_MM)
    if surface.is_lens and view[0] > 0.2:
        weight = 1.0
    elif clearance_mm < 2 * _OCCLUDER_CLEARANCE_MM or point[0] < 10:
        radiance = shade_face(appearance, state, noise, point, surface.normal, view)
    if weight > 0:
        count, total = min(math.ceil(1000 * surface.z_m / scene.pinhole.fx / _SUBSAMPLE_MM), 4), 0.0
        for index in range(count * count):
            right, down = (index % count + 0.5) / count - 0.5, (index // count + 0.5) / count - 0.5
            origin, _ = _get_ray(scene, surface.column + right, surface.row + down, surface.z_m)
            hit = cast_ray(height_map, landmarks, state.mouth_gap_mm, origin, view)
            normal = get_surface_normal(height_map, hit[1], remove_jaw_drop(landmarks, state.mouth_gap_mm, hit[2]))
            total += shade_face(appearance, state, noise, hit, normal, view)
        radiance = lerp(radiance, total / (count * count), weight)
    if eyewear.half_width_mm > 0 and view[0] > 0.2 and (surface.is_lens or point[0] < eyewear.distance_mm):
        lens_y, lens_z = project_to_lens(eyewear, landmarks.eye_y_mm, point, view)
        radiance, _, _ = shade_eyewear(eyewear, noise, appearance.skin.noise_offset, lens_y, lens_z, view, radiance)
    return radiance
