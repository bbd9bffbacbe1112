"""Outputs against a swept parameter, from the JSON of a trial."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from adaptive_dd.plots.sheets import FONT, label_axes, sheet


def draw_curves(outputs: Mapping[str, Mapping[str, Any]]) -> Figure:
    """Return a panel for each output and each parameter, with the error bars."""
    curves = [
        (name, parameter, curve)
        for name, each in outputs.items()
        for parameter, curve in each["curves"].items()
    ]
    figure, panels = sheet([(3.8, 2.6)] * len(curves), right=0.3)
    for (name, parameter, curve), panel in zip(curves, panels, strict=True):
        at, values, errors = (np.array(curve[k], float) for k in ("at", "value", "error_estimate"))
        panel.errorbar(at, values, errors, marker="o", markersize=3.5, linewidth=1.2)
        panel.set_title(name, fontsize=FONT + 1, loc="left", parse_math=False)
        label_axes(panel, [parameter, name])
        if not np.allclose(np.diff(at), at[1] - at[0]):
            panel.set_xscale("log")
            panel.xaxis.set_major_formatter("{x:g}")
    return figure
