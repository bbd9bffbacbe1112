"""Fitted functions with their bands, from the JSON of a trial's unknowns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from adaptive_dd.plots.sheets import FONT, label_axes, sheet


def draw_functions(functions: Mapping[str, Mapping[str, Any]]) -> Figure:
    """Return each function along each of its arguments, with the others at their middles."""
    sections = [(name, k) for name, each in functions.items() for k in range(len(each["of"]))]
    figure, panels = sheet([(3.8, 2.6)] * len(sections), right=0.3)
    for (name, along), panel in zip(sections, panels, strict=True):
        band = functions[name]["band"]
        positions, arguments = list(band["at"].values()), list(band["at"])
        line = tuple(slice(None) if k == along else len(x) // 2 for k, x in enumerate(positions))
        value, lower, upper = (np.array(band[key])[line] for key in ("value", "lower", "upper"))
        panel.fill_between(positions[along], lower, upper, alpha=0.3, linewidth=0)
        panel.plot(positions[along], value)
        others = ((n, x) for n, x in band["at"].items() if n != arguments[along])
        held = (f"{n} = {x[len(x) // 2]:.4g}" for n, x in others)
        title = ", ".join([functions[name].get("stands_for", name), *held])
        panel.set_title(title, fontsize=FONT + 1, loc="left", parse_math=False)
        label_axes(panel, [arguments[along], name])
    return figure
