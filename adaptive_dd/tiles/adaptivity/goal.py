"""What a pass over the domain aims at, and how its caller may steer that aim on the way."""

from dataclasses import dataclass, field

from adaptive_dd.problem.schema import MAX_SUBDOMAINS
from adaptive_dd.tiles.adaptivity.duals import Sensitivity
from adaptive_dd.tiles.adaptivity.refinement import Marking


@dataclass(frozen=True)
class Goal:
    """Refine until scores are under `tolerance`, along `axes` only, and up to `most_tiles`.

    A problem that is not marched is also refined where its `outputs` need it. A pass that `checks`
    a solution also measures each window's stability.
    """

    tolerance: float
    marking: Marking = field(default_factory=Marking)
    axes: tuple[int, ...] | None = None
    most_tiles: int = MAX_SUBDOMAINS
    outputs: Sensitivity | None = None
    checks: bool = False


class Pace:
    """Steers a pass. This one keeps to the goal; `planning.pacing.Pacer` gives way to a budget.

    `done` is the share of the time axis that lies behind, and `filled` that of the allowed tiles.
    """

    def afresh(self) -> "Pace":
        """Return a pace like this one, whose hearing of windows leaves this one as it is."""
        return self

    def aim(self, tolerance: float) -> float:
        """Return the tolerance to aim at, which may be below the goal's."""
        return tolerance

    def loosening(self, done: float, filled: float) -> float:
        """Return the factor by which the next window may miss that aim."""
        return 1.0

    def before_window(self, work: float) -> None:
        """Hear what a window's first solve will take. This may raise `OutOfBudget`."""

    def after_window(
        self, span: tuple[float, float], tolerance: float | None, done: float, filled: float
    ) -> None:
        """Hear of a window that stands. One that an earlier call solved has no `tolerance`."""
