"""A rigid, frictionless skull: the initial convex hull, scaled, or a fitted shape's envelope."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from foldcast.config.simulation import SimulationSpec
from foldcast.growth.backends.cpu.jit import jit_loop
from foldcast.growth.backends.cpu.local_mesh import LocalMesh
from foldcast.growth.backends.cpu.prescribed_growth import PrescribedGrowth
from foldcast.growth.kernels.contact_force import SkullState, compute_skull_contact
from foldcast.growth.model.constitutive import GrowthState
from foldcast.jit.vec3 import load_vec3
from foldcast.meshing import sizing
from foldcast.meshing.scattered_interpolation import compute_shepard_weights
from foldcast.surface.measures.envelope import DistanceGrid, compute_envelope_distance
from foldcast.surface.measures.gyrification import compute_convex_hull
from foldcast.surface.mesh import Surface, normalise_vectors
from foldcast.surface.search.closest_point import find_closest_points

STIFFNESS = 40.0  # of a vertex's spring, in shear moduli times node spacings
CONTACT_MARGIN = 0.05  # node spacings from the skull within which a vertex may touch at any step
ENVELOPE_RADIUS = 0.25  # over the cube root of the volume: 14 mm at term, which bridges all sulci
ENVELOPE_GRID_DIVISIONS = 7  # of that radius


class Skull:
    """Contact of each owned surface vertex with the skull's tangent plane in its direction.

    Attributes:
        dilation_stiffness: This rank's part of the skull's stiffness against a uniform scaling of
            the body, as of the last `accumulate_forces`.
        sample_directions: The unit vectors from the centre to points on the skull.
        sample_planes: The outward normal and the initial distance from the centre there, (V, 4).
    """

    def __init__(self, mesh: LocalMesh, spec: SimulationSpec) -> None:
        self._mesh, self._spec = mesh, spec
        node_spacing = sizing.compute_node_spacing(spec.mesh)
        self._stiffness = STIFFNESS * node_spacing * max(spec.modulus_ratio, 1)
        self._margin = CONTACT_MARGIN * node_spacing
        self._centre = mesh.centre - mesh.origin
        self.dilation_stiffness = 0.0
        self._initialise_shape()

    def _initialise_shape(self) -> None:
        mesh = self._mesh
        unperturbed = Surface(mesh.unperturbed_points, mesh.surface.triangles)
        hull = compute_convex_hull(unperturbed, mesh.solid.get_patch_directions())
        hull = Surface(hull.points - mesh.centre, hull.triangles[hull.triangle_areas > 0])
        closest = find_closest_points(hull, unperturbed.points - mesh.centre)
        samples = closest.interpolate_values(hull, hull.points)
        normals = (hull.area_vectors / hull.triangle_areas[:, None])[closest.triangle]
        self.sample_planes = np.column_stack([normals, (normals * samples).sum(axis=1)])
        self.sample_directions = KDTree(normalise_vectors(samples))
        # Scale the skull so that it initially touches the highest point of the imperfection.
        initial = mesh.surface.points - self._centre
        planes = self._interpolate_planes(initial)
        self.sample_planes[:, 3] *= ((planes[:, :3] * initial).sum(axis=1) / planes[:, 3]).max()

    def update_planes(self, alpha: float) -> None:
        """Assign each owned surface vertex the tangent plane in its direction, at any `alpha`."""
        positions = self._mesh.positions[self._mesh.surface_nodes, :3]
        self._vertex_planes = self._interpolate_planes(positions - self._centre)

    def get_state(self, growth: GrowthState) -> SkullState:
        """Return the skull's parameters at `growth`, whose members may be arrays."""
        stretch = 1 + (self._spec.skull_growth or 0) * growth.alpha / self._spec.growth
        centre = self._centre[0], self._centre[1], self._centre[2]
        return SkullState(centre, stretch / growth.core_stretch, self._stiffness, self._margin)

    def accumulate_forces(self, alpha: float) -> None:
        """Add the skull's loads at growth `alpha` to the mesh's forces."""
        mesh, state = self._mesh, self.get_state(GrowthState.from_alpha(alpha, self._spec))
        self.dilation_stiffness = _accumulate_loads(
            mesh.surface_nodes, self._vertex_planes, state, mesh.positions, mesh.forces
        )

    def _interpolate_planes(self, radial_vectors: NDArray) -> NDArray[np.float64]:
        rows, weights = compute_shepard_weights(
            self.sample_directions, normalise_vectors(radial_vectors), 3
        )
        return np.einsum("nk,nkc->nc", weights, self.sample_planes[rows])


class FollowingSkull(Skull):
    """A skull that is the envelope of the fields' `shapes`, interpolated between their times.

    Unlike a convex hull, it also bounds the hollows that the cerebellum and the brainstem fill.
    """

    def __init__(self, mesh: LocalMesh, spec: SimulationSpec, prescribed: PrescribedGrowth) -> None:
        self._prescribed = prescribed
        super().__init__(mesh, spec)

    def _initialise_shape(self) -> None:
        self._get_envelope = lru_cache(maxsize=2)(self._compute_envelope)

    def update_planes(self, alpha: float) -> None:
        """Assign each owned surface vertex the envelope's nearest tangent plane at `alpha`."""
        index, weight = self._prescribed.fields.locate_time(alpha / self._spec.growth)
        positions = self._mesh.positions[self._mesh.surface_nodes, :3]
        start, end = (self._get_envelope(k).sample_values(positions) for k in (index, index + 1))
        samples = start + weight * (end - start)
        normals = normalise_vectors(samples[:, 1:])
        heights = np.einsum("ij,ij->i", normals, positions - self._centre)
        self._vertex_planes = np.column_stack([normals, heights - samples[:, 0]])

    def _compute_envelope(self, index: int) -> DistanceGrid:
        points = self._prescribed.compute_shape(
            self._spec.growth * self._prescribed.fields.times[index]
        )
        radius = ENVELOPE_RADIUS * np.cbrt(self._mesh.surface.volume)
        return compute_envelope_distance(points, radius, radius / ENVELOPE_GRID_DIVISIONS)


def create_skull(
    mesh: LocalMesh, spec: SimulationSpec, prescribed: PrescribedGrowth | None
) -> Skull | None:
    """Return the skull of `spec`, if it has one. With growth fields, it follows their shapes."""
    if spec.skull_growth is None:
        return None
    return FollowingSkull(mesh, spec, prescribed) if prescribed else Skull(mesh, spec)


@jit_loop
def _accumulate_loads(
    nodes: NDArray, planes: NDArray, state: SkullState, positions: NDArray, forces: NDArray
) -> float:
    """Add the loads on `nodes`, with their `planes`, (S, 4), and return the dilation stiffness."""
    dilation_stiffness = 0.0
    for i, node in enumerate(nodes):
        plane = planes[i, 0], planes[i, 1], planes[i, 2], planes[i, 3]
        load, stiffness = compute_skull_contact(load_vec3(positions, node), plane, state)
        for column in range(4):
            forces[node, column] += load[column]
        dilation_stiffness += stiffness
    return dilation_stiffness
