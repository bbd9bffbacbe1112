"""Keep the windows of a check short enough to show how a disturbance grows.

A polynomial follows only a few powers of e, and a longer window damps what ought to grow. Frozen
coefficients only say where growth is possible. So a window is made short enough for their rate
once, whenever that rate has doubled, and the next ones may lengthen for as long as the response to
noise is not seen to grow.
"""

import numpy as np

from adaptive_dd.tiles.checking.frozen import quiet_growth
from adaptive_dd.tiles.solving.window import Window


class GrowthWatch:
    def __init__(self, degree: int) -> None:
        self._most = max(degree / 3, 1.5)
        self._followed, self._longest, self._size = 0.0, np.inf, 0.0

    def unfollowed(self, window: Window, length: float) -> float:
        """Return the powers of e by which a disturbance may grow unseen in a window so long."""
        self._powers = powers = quiet_growth(window)
        is_watched = powers / length <= 2 * self._followed and length <= 1.2 * self._longest
        return 0.0 if powers <= self._most or is_watched else powers

    def passed(self, window: Window, length: float) -> None:
        """Note the window that was asked about last, which now has its responses."""
        assert window.responses is not None
        rate, size = self._powers / length, np.abs(window.responses).max() + 1e-300
        self._followed = rate if self._powers <= self._most else min(rate, self._followed)
        seen = np.log(size) - np.log(self._size) if self._size else self._most
        self._longest, self._size = length * self._most / max(seen, self._most / 2), size
