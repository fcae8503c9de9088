"""Writing GIFTI files with the metadata that Connectome Workbench, FreeSurfer and nilearn need.

Each writer takes a `metadata_source`: a scan, whose coordinate system, structure and kind are
copied to the file, or only the name of a hemisphere.
"""

import base64
import re
import zlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from nibabel import gifti
from numpy.typing import NDArray

import foldcast
from foldcast.io.files import write_atomically
from foldcast.io.paths import redact_paths
from foldcast.scans.formats.filename_metadata import LAYER_KEY, LAYERS, STRUCTURE_KEY, STRUCTURES
from foldcast.scans.options import Hemisphere
from foldcast.scans.scan import CoordinateSystem, Scan
from foldcast.surface.mesh import Surface

MetadataSource = Scan | Hemisphere | None
# Metadata that describe the input file or its author, and are not copied to outputs.
SOURCE_METADATA_KEY = re.compile(
    r"Name|UniqueID|UserName|.*(WorkingDirectory|Provenance|CommandLine)", re.IGNORECASE
)


def _compress_base64(text: str, strategy: int = zlib.Z_RLE) -> str:
    """Deflate the bytes in `text`. Floats have no repeats but runs, so a search is wasted."""
    compressor = zlib.compressobj(1, strategy=strategy)
    compressed = compressor.compress(base64.b64decode(text)) + compressor.flush()
    return base64.b64encode(compressed).decode()


@lru_cache(4)  # A scan's surfaces share their triangles.
def _compress_triangles(text: str) -> str:
    return _compress_base64(text, zlib.Z_DEFAULT_STRATEGY)


class _CompressedDataArray(gifti.GiftiDataArray):
    """A data array that is written with zlib's fastest level, for which nibabel has no option."""

    def __init__(self, values: NDArray, intent: str, meta: Mapping[str, str]) -> None:
        super().__init__(values, intent, encoding="B64BIN", meta=meta)

    def _to_xml_element(self) -> Element:
        element = super()._to_xml_element()
        data = element.find("Data")
        is_shared = element.get("Intent") == "NIFTI_INTENT_TRIANGLE"
        data.text = (_compress_triangles if is_shared else _compress_base64)(data.text)
        element.set("Encoding", "GZipBase64Binary")
        return element


def write_surface(path: Path, surface: Surface, metadata_source: MetadataSource = None) -> None:
    """Write `surface` to the .surf.gii `path`. Workbench reads the structure from its pointset."""
    coordinate_system, kind = (
        (metadata_source.coordinate_system, metadata_source.kind)
        if isinstance(metadata_source, Scan)
        else (CoordinateSystem(), None)
    )
    copied_metadata = {
        k: text
        for k, text in coordinate_system.metadata.items()
        if not SOURCE_METADATA_KEY.fullmatch(k)
    }
    meta = {
        "GeometricType": "Anatomical",
        **redact_paths(copied_metadata),
        STRUCTURE_KEY: _get_structure_name(metadata_source),
    }
    meta |= {LAYER_KEY: LAYERS[kind]} if kind else {}
    points = _CompressedDataArray(surface.points.astype(np.float32), "pointset", meta)
    if coordinate_system.transform:
        points.coordsys = gifti.GiftiCoordSystem(*coordinate_system.transform)
    _write_image(
        path,
        [points, _create_data_array(surface.triangles.astype(np.int32), "triangle")],
        metadata_source,
    )


def write_surface_in_input_order(
    path: Path, surface: Surface, scan: Scan, metadata_source: Scan | None = None
) -> None:
    """Write a deformed copy of a scan's surface with the vertex order of the scan's file.

    Args:
        path: The .surf.gii file.
        surface: Positions for the vertices of `scan.surface`.
        scan: Supplies the order, the triangles, and the positions of unreferenced vertices.
        metadata_source: The default is `scan`.
    """
    points, index = scan.original.arrays[0].copy(), scan.repaired.clean_indices
    points[index >= 0] = surface.points[index[index >= 0]]
    write_surface(path, Surface(points, scan.repaired.input_triangles), metadata_source or scan)


def write_vertex_map(
    path: Path, values: NDArray, name: str, metadata_source: MetadataSource = None
) -> None:
    """Write `values`, (V,), to the .shape.gii `path` as a map called `name`."""
    write_vertex_maps(path, {name: values}, metadata_source)


def write_vertex_maps(
    path: Path, maps: Mapping[str, NDArray], metadata_source: MetadataSource = None
) -> None:
    """Write `maps`, each (V,), by name. Workbench reads their structure from the file metadata."""
    arrays = [
        _create_data_array(values.astype(np.float32), "shape", Name=n) for n, values in maps.items()
    ]
    _write_image(path, arrays, metadata_source)


def write_labels(
    path: Path,
    keys: NDArray,
    colours: Mapping[str, Sequence[float]],
    metadata_source: MetadataSource = None,
) -> None:
    """Write a .label.gii file.

    Args:
        path: The file. Its stem names the array.
        keys: (V,): each vertex's index in `colours`.
        colours: RGB from 0 to 1, by region name.
        metadata_source: The scan or hemisphere that gives the structure.
    """
    table = gifti.GiftiLabelTable()
    for key, (name, colour) in enumerate(colours.items()):
        red, green, blue = colour
        label: Any = gifti.GiftiLabel(key, red, green, blue, alpha=1.0)
        label.label = name
        table.labels.append(label)
    array = _create_data_array(keys.astype(np.int32), "label", Name=path.name.partition(".")[0])
    _write_image(path, [array], metadata_source, table)


def _create_data_array(values: NDArray, intent: str, **meta: str) -> gifti.GiftiDataArray:
    array = _CompressedDataArray(values, intent, meta)
    array.coordsys = None  # The standard allows a coordinate system on pointsets only.
    return array


def _get_structure_name(metadata_source: MetadataSource) -> str:
    if not isinstance(metadata_source, Scan):
        return STRUCTURES[metadata_source or "both"]
    stated = metadata_source.coordinate_system.metadata.get(STRUCTURE_KEY, "")
    is_other = stated not in ("", "Invalid", *STRUCTURES.values())  # e.g. a hippocampus
    return stated if is_other else STRUCTURES[metadata_source.hemisphere or "both"]


def _write_image(
    path: Path,
    arrays: list[gifti.GiftiDataArray],
    metadata_source: MetadataSource,
    table: gifti.GiftiLabelTable | None = None,
) -> None:
    meta = gifti.GiftiMetaData(
        {
            STRUCTURE_KEY: _get_structure_name(metadata_source),
            "FoldcastVersion": foldcast.__version__,
        }
    )
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(
            gifti.GiftiImage(meta=meta, labeltable=table, darrays=arrays).to_xml()
        )
