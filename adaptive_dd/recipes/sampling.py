"""Draw each step's points from the pools, more of them where the residual was large.

The residuals are those that training left at the points when it last drew them, so looking for
large ones costs no pass through a subnet.
"""

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.compiling import cached
from adaptive_dd.recipes.kernel import COUNT, FIRST_ROW, FIRST_SLOT, ROWS

POOL_TIMES = 32
"""A pool holds this many times a step's points: too many for a subnet to learn by heart."""

STEPS_PER_ROUND = 50
"""Steps between two looks at the residuals."""


@cached("void(i8[:, ::1], f8[::1], f8, f4[:, ::1], i4[:, ::1], f8[::1])")
def draw(
    places: Array, squares: Array, focus: float, uniform: Array, draws: Array, emphasis: Array
) -> None:
    """Fill `draws` (steps, slots) with rows of the pools, from as many `uniform` numbers.

    A point's chance is (1 - focus) + focus * |residual| / mean |residual|. A step takes one point
    from each equal part of the summed chances, and a pool is ordered in space, so its points are
    spread evenly. A point's `emphasis` in the loss is one over its chance: the loss stays the same
    on average, and only its noise falls.
    """
    for place in places:
        slot, count, rows = place[FIRST_SLOT], place[COUNT], place[ROWS]
        sizes = np.sqrt(squares[place[FIRST_ROW] : place[FIRST_ROW] + rows])
        total = sizes.sum()
        share = focus if 0 < total < np.inf else 0.0
        by_chance, filled, summed = np.full(rows, rows - 1, np.int32), 0, uniform[0, slot] * 1.0
        for row in range(rows):
            chance = 1 - share + (share * rows / total * sizes[row] if share else 0.0)
            emphasis[place[FIRST_ROW] + row], summed = 1 / chance, summed + chance
            while filled < min(int(summed), rows):
                by_chance[filled] = row
                filled += 1
        for step in range(len(draws)):
            for k in range(count):
                at = int((k + uniform[step, slot + k]) * rows / count)
                draws[step, slot + k] = by_chance[min(at, rows - 1)]
