"""A benchmark's metadata in MLCommons' Croissant 1.0 format."""

import re
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from foldcast.io.files import compute_sha256
from foldcast.library.benchmark.card import CITATION, SUMMARY
from foldcast.library.benchmark.manifest import FORMAT_VERSION, Manifest
from foldcast.library.layout import LIBRARY

CROISSANT_NAME = "croissant.json"
_TERMS = """citeAs column equivalentProperty extract field fileProperty fileObject fileSet format
    includes isLiveDataset jsonPath key md5 parentField path recordSet references regex repeated
    replace samplingRate separator source subField transform"""
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
} | {term: f"cr:{term}" for term in _TERMS.split()}
_DATA_TYPES = {"b": "sc:Boolean", "i": "sc:Integer", "f": "sc:Float"}  # by NumPy's kind


def build_croissant(manifest: Manifest, table: pd.DataFrame, directory: Path) -> dict[str, Any]:
    """Return the JSON-LD of the benchmark in `directory`, whose library.csv holds `table`."""
    files = [_describe_file(LIBRARY, LIBRARY, "text/csv", compute_sha256(directory / LIBRARY))]
    files += [
        _describe_file(f"file-{index}", path, "application/x-hdf5", digest)
        for index, (path, digest) in enumerate(manifest.sha256.items())
    ]
    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": "foldcast-" + _format_identifier(manifest.name),
        "description": SUMMARY,
        "identifier": manifest.identity,
        "version": f"{FORMAT_VERSION}.0.{len(manifest.cases)}",
        "license": manifest.settings.license,
        "datePublished": date.today().isoformat(),
        "citeAs": CITATION.format(manifest=manifest),
        "keywords": ["cortical folding", "finite elements", "surface meshes", "simulation"],
        "distribution": files,
        "recordSet": [_describe_splits(manifest), _describe_cases(table)],
    }


def _describe_file(identifier: str, path: str, media_type: str, digest: str) -> dict[str, Any]:
    return {
        "@type": "cr:FileObject",
        "@id": identifier,
        "name": identifier,
        "contentUrl": path,
        "encodingFormat": media_type,
        "sha256": digest,
    }


def _describe_splits(manifest: Manifest) -> dict[str, Any]:
    return {
        "@type": "cr:RecordSet",
        "@id": "splits",
        "name": "splits",
        "description": "The frozen splits. Those that begin with ood_ are out of distribution.",
        "dataType": "cr:Split",
        "key": {"@id": "splits/name"},
        "field": [_describe_field("splits", "name", "sc:Text")],
        "data": [{"splits/name": split} for split in manifest.splits],
    }


def _describe_cases(table: pd.DataFrame) -> dict[str, Any]:
    fields = [
        _describe_field("cases", name, _DATA_TYPES.get(table[name].dtype.kind, "sc:Text"))
        | {"source": {"fileObject": {"@id": LIBRARY}, "extract": {"column": name}}}
        | ({"references": {"field": {"@id": "splits/name"}}} if name == "split" else {})
        for name in table.dropna(axis="columns", how="all")
    ]
    return {
        "@type": "cr:RecordSet",
        "@id": "cases",
        "name": "cases",
        "description": "A simulation: its split, parameters, final measurements and trajectory.",
        "key": {"@id": "cases/case"},
        "field": fields,
    }


def _describe_field(record_set: str, column: str, data_type: str) -> dict[str, Any]:
    name = _format_identifier(column)
    return {"@type": "cr:Field", "@id": f"{record_set}/{name}", "name": name, "dataType": data_type}


def _format_identifier(text: str) -> str:
    """Replace each character that an identifier cannot have by its code, so that none collide."""
    return re.sub(r"[^A-Za-z0-9_.-]", lambda match: f"_{ord(match[0]):x}_", text)
