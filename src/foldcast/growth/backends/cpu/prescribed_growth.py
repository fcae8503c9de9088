"""Fitted growth fields at one rank's quadrature points, in the solver's coordinates.

Those coordinates are divided by the fitted body's overall stretch, so the nodes do not travel with
its expansion. The fields enter through the growth state Z, which the force kernel does not see.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from foldcast.errors import FoldcastError
from foldcast.growth.backends.cpu.local_mesh import LocalMesh
from foldcast.growth.model.fitted_growth import FittedGrowth
from foldcast.meshing import element
from foldcast.surface.mesh import Surface
from foldcast.surface.search.closest_point import find_closest_points

MAX_SURFACE_DISTANCE = 0.02  # from the mesh to the fields' surface, over sqrt(area / 4 pi)


class PrescribedGrowth:
    """The `fields` on a `mesh` of the same body, for a run that ends at `final_alpha`.

    Raises:
        FoldcastError: The fields belong to another body.
    """

    def __init__(self, mesh: LocalMesh, fields: FittedGrowth, final_alpha: float) -> None:
        self.fields, self._mesh, self._final_alpha = fields, mesh, final_alpha
        mesh.comm.run_on_root(self._require_same_body)
        points = element.compute_quadrature_positions(mesh.reference + mesh.origin, mesh.cells)
        self._point_sampler = fields.create_sampler(points.reshape(-1, 3))
        self._vertex_sampler = fields.create_sampler(mesh.unperturbed_points)
        self._sample_stored_time = lru_cache(maxsize=2)(self._compute_stored_stretches)

    def compute_scale(self, alpha: float) -> float:
        """Return the length in mm of the solver's unit at `alpha`."""
        return self.fields.compute_scale(alpha / self._final_alpha)

    def compute_log_stretches(self, alpha: float) -> NDArray[np.float32]:
        """Return ln g_t and ln g_n in the solver's unit at the quadrature points, (P, 2)."""
        index, weight = self.fields.locate_time(alpha / self._final_alpha)
        start, end = self._sample_stored_time(index), self._sample_stored_time(index + 1)
        return (1 - weight) * start + weight * end

    def compute_shape(self, alpha: float) -> NDArray[np.float64]:
        """Return where the fit had the mesh's surface vertices, (V, 3), in solver coordinates."""
        fields, mesh = self.fields, self._mesh
        index, weight = fields.locate_time(alpha / self._final_alpha)
        start, end = (
            (fields.shapes[k] - mesh.centre) / fields.compute_scale(fields.times[k])
            for k in (index, index + 1)
        )
        displacements = start + weight * (end - start) - (fields.surface.points - mesh.centre)
        return mesh.surface.points + self._vertex_sampler.surface_weights @ displacements

    def compute_maps(self, alpha: float) -> dict[str, NDArray[np.float32]]:
        """Return the three fields at the mesh's surface vertices, as `FittedGrowth.sample_maps`."""
        return self.fields.evaluate_maps(self._vertex_sampler, alpha / self._final_alpha)

    def compute_tangential_stretch(self, alpha: float) -> NDArray[np.float32]:
        """Return g_t at the mesh's surface vertices, (V,)."""
        logs = self.fields.interpolate_logs(alpha / self._final_alpha)
        return np.exp(self._vertex_sampler.compute_log_stretches(*logs)[:, 0])

    def _compute_stored_stretches(self, index: int) -> NDArray[np.float32]:
        time = self.fields.times[index]
        logs = self._point_sampler.compute_log_stretches(*self.fields.interpolate_logs(time))
        return logs - np.float32(np.log(self.fields.compute_scale(time)))

    def _require_same_body(self) -> None:
        surface = self.fields.surface
        meshed = Surface(self._mesh.unperturbed_points, self._mesh.surface.triangles)
        distance = max(
            find_closest_points(first, second.points).distance.mean()
            for first, second in ((surface, meshed), (meshed, surface))
        )
        if distance > MAX_SURFACE_DISTANCE * np.sqrt(surface.area / (4 * np.pi)):
            raise FoldcastError(
                f"the growth_fields belong to a surface that lies {distance:.2g} mm from this one "
                "on average: use the scan, hemisphere and kind that they were fitted to"
            )


def align_to_surface(mesh: LocalMesh, points: NDArray) -> None:
    """Move the body rigidly, so that its surface is closest to `points`, (V, 3). Collective.

    A free body has no preferred pose, so this changes no force.
    """
    current, weights = mesh.gather_surface_points().astype(float), mesh.surface.vertex_areas
    source, target = (np.average(each, axis=0, weights=weights) for each in (current, points))
    rotation = Rotation.align_vectors(points - target, current - source, weights)[0]
    mesh.positions[:, :3] = rotation.apply(mesh.positions[:, :3] - source) + target
