"""Make one march take its whole budget, and no more.

How the work grows as the tolerance falls is known only roughly. So the tolerance is set anew after
each window, from what the windows so far have cost.
"""

from collections.abc import Sequence
from copy import copy

import numpy as np

from adaptive_dd.allowance import OutOfBudget
from adaptive_dd.partition.tiles import Tile, boxes_of
from adaptive_dd.planning.budget import Meter
from adaptive_dd.tiles.adaptivity.goal import Pace

FILL = 0.85
"""The share of the budget that a march with a forecast aims to use."""

_HEAD_START, _FULL = 0.3, 0.95
"""A march may have used the first share at its start, where the mesh is built, and the second at
its end. For each `_PER_DIGIT` that it is ahead of the line between them, it aims a digit lower."""

_PER_DIGIT, _RESERVE_MARGIN = 0.06, 1.15

_LATE, TOO_LATE, _HOPELESS = 1.02, 1.15, 1.2
"""The shares of its budget at which a pass that may give up does so: between windows, anywhere at
all, and before a solve that would take it there. In its last tenth it goes on between windows."""

_TRUSTED = 0.1
"""The first forecast counts as much as this share of the march does once it has been measured."""

_LEAST_EXCESS = 0.6
"""Late windows cannot undo the error of early ones, so they get only so much more work."""


class Forecast:
    """The tiles of an `earlier`, looser pass show where along `axis` the work lies.

    A pass at the `first` tolerance is forecast to fill the budget, and the tolerance to fall as
    the work to the power `rate`. `remaining` is the share of the work that is still ahead.
    """

    def __init__(self, earlier: Sequence[Tile], axis: int, first: float, rate: float) -> None:
        self._starts, self._stops = (ends[:, axis] for ends in boxes_of(earlier))
        self._first, self._rate, self._used = first, rate, 0.0
        self._cost, self._measured = _TRUSTED * FILL, _TRUSTED
        self.tolerance, self.remaining = first, 1.0

    def passed(self, start: float, stop: float, tolerance: float | None, used: float) -> None:
        """Note a window that was solved to `tolerance`, after which so much budget is `used`."""
        overlaps = np.maximum(np.minimum(self._stops, stop) - np.maximum(self._starts, start), 0)
        share = float(np.mean(overlaps / (self._stops - self._starts)))
        self.remaining -= share
        if tolerance is None:
            return
        if self._used:  # The first window also builds the mesh, which later ones inherit.
            self._cost += (used - self._used) * (tolerance / self._first) ** (1 / self._rate)
            self._measured += share
        self._used = used
        excess = self.remaining * self._cost / self._measured / max(FILL - used, 1e-3)
        self.tolerance = self._first * max(excess, _LEAST_EXCESS) ** self._rate


class Pacer(Pace):
    """Keeps a pass within its `meter`. One that has a result to fall back on `may_give_up`.

    `reserve` is the share of the budget that the pass would take without any refinement.
    """

    def __init__(
        self,
        meter: Meter,
        may_give_up: bool = False,
        reserve: float = 0.0,
        forecast: Forecast | None = None,
    ) -> None:
        self._meter, self._may_give_up = meter, may_give_up
        self._reserve, self._forecast = reserve, forecast
        if may_give_up:  # One window can take far longer than was foreseen.
            meter.abandon_at = TOO_LATE

    def afresh(self) -> "Pacer":
        return Pacer(self._meter, self._may_give_up, self._reserve, copy(self._forecast))

    def aim(self, tolerance: float) -> float:
        return min(tolerance, self._forecast.tolerance) if self._forecast else tolerance

    def loosening(self, done: float, filled: float) -> float:
        used = max(self._meter.used, filled)
        progress = max(done**0.5, 1 - self._forecast.remaining if self._forecast else 0)
        ahead = used - _HEAD_START - (_FULL - _HEAD_START) * progress
        ahead = max(ahead, used + _RESERVE_MARGIN * self._reserve * (1 - done) - _FULL, 0)
        return float(10 ** min(ahead / _PER_DIGIT, 20))

    def before_window(self, work: float) -> None:
        if self._may_give_up and self._meter.used + self._meter.share_of(work) > _HOPELESS:
            raise OutOfBudget

    def after_window(
        self, span: tuple[float, float], tolerance: float | None, done: float, filled: float
    ) -> None:
        is_late = tolerance is not None and self._meter.used > _LATE and done <= 0.9
        if self._may_give_up and is_late:
            raise OutOfBudget
        if self._forecast:
            self._forecast.passed(*span, tolerance, max(self._meter.used, filled))
