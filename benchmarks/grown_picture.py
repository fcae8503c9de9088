"""Draw brains that were grown to term beside newborns, for docs/growing.md."""

from pathlib import Path

import age_data
from forecast_picture import intersect_coronal_plane
from grown_runs import SIDE
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from PIL import Image

from foldcast.library.trajectory import Trajectory
from foldcast.reporting.rasteriser import render_surface

VIEWS = {"From outside": "right", "From the midline": "left"}
WIDTH_MM, CUT_HALF_WIDTH_MM = 130, 45


def draw_grown_brains(grown: dict[str, Trajectory], newborns: list[Path], path: Path) -> None:
    """Save to `path` a column for each brain, with two views and a coronal cut at one scale."""
    columns = {title: (each.surface(-1), each.interface(-1)) for title, each in grown.items()}
    for scan in newborns:
        shapes = age_data.load_hemispheres(scan)[SIDE].shapes
        source = "ALBERTs" if "ALBERT" in scan.name else "M-CRIB"
        columns[f"A newborn of {source}"] = shapes["pial"].surface, shapes["wm"].surface
    figure = Figure(figsize=(14, 8.4), layout="constrained")
    panels = figure.subplots(3, len(columns), height_ratios=(1, 1, 1.1))
    for axes, (title, (pial, white)) in zip(panels.T, columns.items(), strict=True):
        for panel, view in zip(axes, VIEWS.values(), strict=False):
            panel.imshow(render_surface(pial, view=view, size=500, width_mm=WIDTH_MM)[70:-70])
        x, y, z = pial.centroid
        for surface, colour in ((pial, "black"), (white, "#d55e00")):
            lines = intersect_coronal_plane(surface, y) - (x, z)
            axes[2].add_collection(LineCollection(lines, colors=colour, linewidths=0.8))
        limits = -CUT_HALF_WIDTH_MM, CUT_HALF_WIDTH_MM
        axes[2].set(aspect=1, xlim=limits, ylim=limits)
        axes[0].set_title(title)
    for panel, label in zip(panels[:, 0], (*VIEWS, "Coronal cut"), strict=True):
        panel.set_ylabel(label)
    for panel in panels.ravel():
        panel.set(xticks=[], yticks=[], frame_on=False)
    figure.savefig(path, dpi=100)
    Image.open(path).convert("RGB").quantize(128).save(path, optimize=True)
