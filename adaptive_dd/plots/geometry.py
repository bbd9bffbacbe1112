"""A picture of the domain with its conditions."""

from itertools import cycle

import numpy as np
from matplotlib.figure import Figure

from adaptive_dd.partition.layout import divided_by, lay_out
from adaptive_dd.plots.slices import planes_of
from adaptive_dd.problem.model import Problem


def draw_domain(problem: Problem) -> Figure:
    """Return the domain and the points of each condition, projected on planes if need be."""
    domain, rng = problem.domain, np.random.default_rng(0)
    layout = lay_out(problem, divided_by(domain, problem.pinned))
    groups = [
        (c.text, np.vstack(c.sides(c.sample(160, k)[0]))) for k, c in enumerate(problem.conditions)
    ]
    for label, pieces in (("periodic", layout.seams), ("pinned cut", layout.interfaces)):
        if pieces:
            groups.append((label, np.vstack([s for p in pieces for s in p.sample(80, rng)[0]])))
    planes = planes_of(domain)
    figure = Figure(figsize=(5.5 * len(planes), 4.6 + 0.22 * len(groups)), layout="constrained")
    for index, plane in enumerate(planes, 1):
        axes = figure.add_subplot(1, len(planes), index)
        layers = [("domain", domain.spread(13)), *groups]
        for level, ((label, points), marker) in enumerate(zip(layers, cycle(".ox+s^v"))):
            x, *y = domain.to_user(points)[:, plane].T
            style = {"s": 26 if len(points) < 8 else 12} if level else {"s": 6, "color": "0.85"}
            axes.scatter(x, y[0] if y else 0 * x + level, marker=marker, label=label[:70], **style)
        axes.set_xlabel(domain.names[plane[0]], parse_math=False)
        if len(plane) == 2:
            axes.set_ylabel(domain.names[plane[1]], parse_math=False)
        else:
            axes.set_yticks([])
    legend = figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure
