"""Make one march take its whole budget, and no more.

How the work grows as the tolerance falls is known only roughly. So the tolerance is set anew after
each window, from what the windows so far have cost.
"""

from collections.abc import Sequence

import numpy as np

from adaptive_dd.partition.tiles import Tile, boxes_of

FILL = 0.85
"""The share of the budget that the march aims to use."""

_TRUSTED = 0.1
"""The first forecast counts as much as this share of the march does once it has been measured."""

_LEAST_EXCESS = 0.6
"""Late windows cannot undo the error of early ones, so they get only so much more work."""


class Pacer:
    """The tiles of an `earlier`, looser pass show where along `axis` the work lies.

    A pass at the `first` tolerance is forecast to fill the budget, and the tolerance to fall as
    the work to the power `rate`. `remaining` is the share of the work that is still ahead.
    """

    def __init__(self, earlier: Sequence[Tile], axis: int, first: float, rate: float) -> None:
        self._starts, self._stops = (ends[:, axis] for ends in boxes_of(earlier))
        self._first, self._rate, self._used = first, rate, 0.0
        self._cost, self._measured = _TRUSTED * FILL, _TRUSTED
        self.tolerance, self.remaining = first, 1.0

    def skip(self, start: float, stop: float) -> float:
        """Take a window off the work that is ahead, and return its share."""
        overlaps = np.maximum(np.minimum(self._stops, stop) - np.maximum(self._starts, start), 0)
        share = float(np.mean(overlaps / (self._stops - self._starts)))
        self.remaining -= share
        return share

    def passed(self, start: float, stop: float, tolerance: float, used: float) -> None:
        """Note a window that was solved to `tolerance`, after which so much budget is `used`."""
        share = self.skip(start, stop)
        if self._used:  # The first window also builds the mesh, which later ones inherit.
            self._cost += (used - self._used) * (tolerance / self._first) ** (1 / self._rate)
            self._measured += share
        self._used = used
        excess = self.remaining * self._cost / self._measured / max(FILL - used, 1e-3)
        self.tolerance = self._first * max(excess, _LEAST_EXCESS) ** self._rate
