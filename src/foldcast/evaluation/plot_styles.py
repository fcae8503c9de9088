"""The Matplotlib line style of each model and baseline."""

from typing import Any
from zlib import crc32

_BASELINE_COLOURS = {
    "no_change": "#aaaaaa",
    "constant_velocity": "#222222",
    "extrapolation": "#222222",
    "uniform_scaling": "#8c6d31",
    "wrinkles": "#cc79a7",
    "sharpening": "#e6b800",
    "atlas": "#7b3294",
    "template": "#c2a5cf",
}
# pt and sl often coincide, so pt is drawn wide and under the thin sl.
_STYLES: dict[str, dict[str, Any]] = {
    "invariant": {"color": "#009e73", "zorder": 5},
    "physics": {"color": "#56b4e9", "zorder": 5},
    "pt": {"color": "#0072b2", "linewidth": 3.5, "marker": "o", "markersize": 6, "zorder": 3},
    "sl": {"color": "#f08a3c", "linewidth": 1.2, "zorder": 4},
    "authors_pt": {"color": "#1b2a78"},
    "authors_sl": {"color": "#b2182b"},
    "authors_control": {"color": "#6b8e23"},
    **{name: {"color": colour, "linestyle": "--"} for name, colour in _BASELINE_COLOURS.items()},
}
_CUSTOM_COLOURS = ("#d7191c", "#e7298a", "#1b7f8c", "#5e3c99", "#663300")
_CUSTOM_MARKERS = "sD^vPX*"


def get_line_style(name: str) -> dict[str, Any]:
    """Return the line style of the method `name`. A user's model gets one from its name's hash."""
    if name in _STYLES:
        return {"marker": "."} | _STYLES[name]
    code = crc32(name.encode())
    return {
        "color": _CUSTOM_COLOURS[code % len(_CUSTOM_COLOURS)],
        "marker": _CUSTOM_MARKERS[code % len(_CUSTOM_MARKERS)],
        "markersize": 4,
    }
