"""The order in which the solution reaches the subdomains."""

from functools import lru_cache
from math import inf

import numpy as np

from adaptive_dd.partition.layout import Layout


@lru_cache(maxsize=16)
def causal_stages(layout: Layout) -> list[list[int]]:
    """Group subdomains by when the solution first reaches them."""
    if layout.problem.evolution is None:
        return [list(range(layout.count))]
    axis, origin = layout.problem.evolution
    spans = np.abs(layout.boxes[:, :, axis] - origin)
    stages: list[list[int]] = []
    reached = -inf
    for k in np.argsort(spans.min(axis=1), kind="stable").tolist():
        # A subdomain that starts before the present stage ends is solved together with it.
        if spans[k].min() >= reached - 0.2 * np.ptp(spans[k]):
            stages.append([])
        stages[-1].append(k)
        reached = max(reached, spans[k].max())
    return list(map(sorted, stages))
