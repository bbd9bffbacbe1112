"""What the last pass over some tiles reached and cost, from which the next one is planned."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LastPass:
    """The `tolerance` is 0 if the tiles were given, and `worst` is the worst tile's score.

    `work` went into the pass, and `kept_work` into those of its solves that stand. `rate` is the
    power of the count of tiles by which the residuals were seen to fall. Zero stands for unknown.
    """

    tolerance: float = 0.0
    worst: float = 0.0
    work: float = 0.0
    kept_work: float = 0.0
    rate: float = 0.0
