"""A z-buffer software rasteriser for surfaces, which needs neither a display nor OpenGL."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from foldcast.jit.decorators import jit_kernel
from foldcast.jit.vec3 import load_vec3
from foldcast.surface.mesh import Surface

VIEW_DIRECTIONS = {  # From the object to the camera, in RAS coordinates.
    "left": (-1, 0, 0),
    "right": (1, 0, 0),
    "top": (0, 0, 1),
    "bottom": (0, 0, -1),
    "front": (0, 1, 0),
    "back": (0, -1, 0),
    "oblique": (1, -1, 1.2),
}
DEFAULT_COLOUR = (0.87, 0.82, 0.78)
LIGHT_DIRECTION = np.array([-0.35, 0.45, 0.82])  # In camera axes: from the upper left.
SUPERSAMPLING = 2
CACHED_VIEW_COUNT = 6  # A page shows many maps in the same three views, from two threads.


class _Fragments(NamedTuple):
    """The visible point at each pixel of a square image of S pixels a side.

    Attributes:
        triangles: The triangle's index, or -1 for the background, (S, S).
        weights: The first two barycentric coordinates, (S, S, 2).
        brightness: The diffuse lighting of each vertex, from 0 to 255, (V,).
    """

    triangles: NDArray[np.int32]
    weights: NDArray[np.float32]
    brightness: NDArray[np.float64]


def render_surface(
    surface: Surface,
    values: NDArray | None = None,
    *,
    view: str | ArrayLike = "oblique",
    size: int = 400,
    limits: tuple[float, float] | None = None,
    colormap: str = "RdBu_r",
    width_mm: float | None = None,
) -> NDArray[np.uint8]:
    """Render an orthographic view with Gouraud shading and supersampling.

    Args:
        surface: The surface, in mm.
        values: Scalars (V,), or RGB colours (V, 3) from 0 to 1. None gives DEFAULT_COLOUR.
        view: A key of VIEW_DIRECTIONS, or the direction to the camera, (3,).
        size: The image's width and height in pixels.
        limits: The scalars at the ends of `colormap`. By default, `compute_colour_limits(values)`.
        colormap: The name of a matplotlib colormap.
        width_mm: The width of the field of view, for a common scale between images. By default, the
            surface fills the image.

    Returns:
        An RGBA image, (size, size, 4), with a transparent background.
    """
    direction = VIEW_DIRECTIONS[view] if isinstance(view, str) else np.ravel(view)
    fragments = _project_surface(surface, tuple(direction), size * SUPERSAMPLING, width_mm)
    colours = _compute_vertex_colours(values, limits, colormap) * fragments.brightness[:, None]
    frame_buffer = _shade_pixels(fragments.triangles, fragments.weights, surface.arrays[1], colours)
    return np.asarray(Image.fromarray(frame_buffer).reduce(SUPERSAMPLING))


@lru_cache(CACHED_VIEW_COUNT)
def _project_surface(
    surface: Surface, direction: tuple[float, ...], size: int, width_mm: float | None
) -> _Fragments:
    """Rasterise `surface`, as seen from `direction`, with `size` pixels across `width_mm`."""
    axes = compute_camera_axes(direction)
    coordinates = axes @ surface.arrays[0].T
    coordinates -= (coordinates.min(axis=1) + coordinates.max(axis=1))[:, None] / 2
    coordinates *= size / (width_mm or 2.06 * np.abs(coordinates[:2]).max())
    pixels = np.ascontiguousarray(coordinates.T * (1, -1, 1) + size / 2)
    brightness = 0.35 + 0.65 * np.abs(surface.vertex_normals @ (LIGHT_DIRECTION @ axes))
    triangles, weights = _rasterise_triangles(pixels, surface.arrays[1], size)
    return _Fragments(triangles, weights, 255 * brightness.clip(0, 1))


def compute_colour_limits(values: NDArray) -> tuple[float, float]:
    """Return colour limits at the 97th percentile of |`values`|, which is robust to outliers.

    They are symmetric about 0 if any value is negative, and start at 0 otherwise.
    """
    upper_limit = float(np.nanpercentile(np.abs(values), 97)) or 1.0
    return (-upper_limit if np.nanmin(values) < 0 else 0.0), upper_limit


def _compute_vertex_colours(
    values: NDArray | None, limits: tuple[float, float] | None, colormap: str
) -> NDArray:
    if values is None:
        return np.array(DEFAULT_COLOUR)
    if values.ndim == 2:
        return values
    low, high = limits or compute_colour_limits(values)
    return colormaps[colormap]((values - low) / (high - low))[:, :3]


def compute_camera_axes(direction: ArrayLike) -> NDArray[np.float64]:
    """Return the orthonormal axes of a camera that lies in `direction`, (3,), from the object.

    The rows of the result, (3, 3), point right, up, and towards the camera.
    """
    view_axis = np.array(direction, dtype=float)
    view_axis /= np.linalg.norm(view_axis)
    right = np.cross((0, 1, 0) if abs(view_axis[2]) > 0.99 else (0, 0, 1), view_axis)
    right /= np.linalg.norm(right)
    return np.array([right, np.cross(view_axis, right), view_axis])


@jit_kernel
def _rasterise_triangles(points: NDArray, triangles: NDArray, size: int) -> tuple[NDArray, NDArray]:
    """Find the nearest triangle at each pixel, with a z-buffer.

    Args:
        points: Column, row and depth in pixels, (V, 3). The depth increases towards the camera.
        triangles: Vertex indices, (T, 3).
        size: The image's width and height in pixels.

    Returns:
        The `triangles` and `weights` of `_Fragments`.
    """
    nearest, weights = np.full((size, size), -1, np.int32), np.empty((size, size, 2), np.float32)
    z_buffer = np.full((size, size), -np.inf)
    for triangle in range(len(triangles)):
        i, j, k = load_vec3(triangles, triangle)
        (ax, ay, az), (bx, by, bz), (cx, cy, cz) = (
            load_vec3(points, i),
            load_vec3(points, j),
            load_vec3(points, k),
        )
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        left, top = max(int(np.ceil(min(ax, bx, cx))), 0), max(int(np.ceil(min(ay, by, cy))), 0)
        for y in range(top, min(int(max(ay, by, cy)) + 1, size)):
            for x in range(left, min(int(max(ax, bx, cx)) + 1, size)):
                u = ((bx - x) * (cy - y) - (by - y) * (cx - x)) / area
                v = ((cx - x) * (ay - y) - (cy - y) * (ax - x)) / area
                w = 1 - u - v
                depth = u * az + v * bz + w * cz
                if (min(u, v, w) >= -1e-9) & (depth > z_buffer[y, x]):
                    z_buffer[y, x], nearest[y, x] = depth, triangle
                    weights[y, x, 0], weights[y, x, 1] = u, v
    return nearest, weights


@jit_kernel
def _shade_pixels(
    nearest: NDArray, weights: NDArray, triangles: NDArray, colours: NDArray
) -> NDArray:
    """Interpolate RGB `colours` from 0 to 255, (V, 3), at `_Fragments`; return RGBA, (S, S, 4)."""
    size = len(nearest)
    frame_buffer = np.zeros((size, size, 4), np.uint8)
    for y in range(size):
        for x in range(size):
            if nearest[y, x] >= 0:
                i, j, k = load_vec3(triangles, nearest[y, x])
                u, v, frame_buffer[y, x, 3] = weights[y, x, 0], weights[y, x, 1], 255
                for channel in range(3):
                    a, b, c = colours[i, channel], colours[j, channel], colours[k, channel]
                    frame_buffer[y, x, channel] = c + u * (a - c) + v * (b - c)
    return frame_buffer
