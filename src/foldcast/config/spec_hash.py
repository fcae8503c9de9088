"""A content hash that identifies a mesh or a simulation, and is stable across releases."""

import hashlib
import json

from foldcast.config.mesh import MeshSpec
from foldcast.config.simulation import SimulationSpec
from foldcast.io.files import hash_file


def hash_spec(spec: MeshSpec | SimulationSpec) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 hash of the settings in `spec`.

    Scans and maps are hashed by content, not by path. Settings at their defaults are omitted, so a
    new setting does not rename older cases. This requires that a spec's defaults never change, and
    that a new setting's default leaves the result unchanged.
    """
    settings = spec.model_dump(exclude_defaults=True)
    if isinstance(spec, SimulationSpec) and spec.mesh.own_cortex:
        # These are measured on the scan, and may change slightly with its reconstruction.
        del settings["mesh"]["thickness_mm"]
        if spec.mesh.order == 2:
            settings["mesh"]["elements_through_cortex"] = spec.mesh.resolution
    text = json.dumps(settings, sort_keys=True, default=hash_file)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
