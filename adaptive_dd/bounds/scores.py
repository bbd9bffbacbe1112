"""The figures of one fit, as plain data that can be stored and shown without loading torch."""

from dataclasses import dataclass, field
from math import exp, log
from typing import Any

from adaptive_dd.networks.norms import LayerNorms

FIT_RATIO = 3.0
"""A trial fits if its `fit_loss` is within this factor of the study's best."""

FIT_FLOOR = 1e-12
"""Any `fit_loss` below this fits: it stands for an error near 1e-6."""

NEGLIGIBLE = 1e-9
"""Below this scaled error the solution itself may be zero, and a relative error means nothing."""

SHORT_RUN = (
    "this is a short run, whose estimate has not been checked; resume the study to confirm it"
)


@dataclass(frozen=True)
class SubnetBound:
    """One subnet's part of Theorem 3.2. With no boundary points it has no boundary gap.

    A deep subnet also has the gaps as they were measured.
    """

    n_residual: int
    n_boundary: int
    K: float
    width: int
    layers: tuple[LayerNorms, ...]
    log_complexity: float
    log_residual_gap: float
    log_boundary_gap: float | None
    measured_residual_gap: float | None = None
    measured_boundary_gap: float | None = None


@dataclass(frozen=True)
class Accuracy:
    """Relative L2 figures. `error` needs a reference, and is only ever reported.

    `of_variation` is the estimate against the fields' departure from their means, not their size.
    """

    sharp_bound: float
    error_estimate: float
    error: float | None = None
    of_variation: float | None = None


@dataclass(frozen=True)
class CorrectedScores:
    """The figures of the corrected solution. `scaled_bound` is of the scaled fields, undivided."""

    overall: Accuracy
    by_field: dict[str, Accuracy]
    scaled_bound: float


@dataclass(frozen=True)
class SharpParts:
    """The sharp bound of the scaled fields, undivided: `bound` is what trials are ranked on."""

    bound: float
    estimate: float
    stability: float
    remainder: float
    hidden: float
    corrections: tuple[float, ...]
    residuals: tuple[float, ...]


@dataclass(frozen=True)
class Scores:
    """All but `corrected` describe the networks alone. `warnings` say why they are not trusted.

    `trusted` is None if no check was made. `probes` holds the delivered, scaled fields at
    points that all trials share, so that trials can be compared. `outputs`, `unknowns` and
    `eigenvalues` hold their JSON.

    `notes` say what the theorem, or the stored weights, do not cover. The estimate
    `is_final` if more time would not lower it.
    """

    log_theorem_bound: float
    subnets: tuple[SubnetBound, ...]
    sharp: SharpParts
    overall: Accuracy
    by_field: dict[str, Accuracy]
    warnings: tuple[str, ...]
    trusted: bool | None = None
    corrected: CorrectedScores | None = None
    probes: tuple[float, ...] = ()
    outputs: dict[str, dict[str, Any]] = field(default_factory=dict)
    unknowns: dict[str, dict[str, Any]] = field(default_factory=dict)
    inference: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    is_final: bool = False
    eigenvalues: dict[str, list[dict[str, Any]]] = field(default_factory=dict)

    @property
    def delivered(self) -> Accuracy:
        return self.corrected.overall if self.corrected else self.overall

    @property
    def log10_theorem_bound(self) -> float:
        return self.log_theorem_bound / log(10)


def finite(value: Any) -> float | None:
    """Return a number that JSON can hold, or None."""
    return float(value) if value is not None and abs(value) < float("inf") else None


def percentages(scores: Scores | None, single: Scores | None) -> dict[str, float | None]:
    """Return the paper's columns: the most complex subnet, and the bound, against one network's."""
    logs: dict[str, float | None] = {"complexity_percent": None, "bound_percent": None}
    if scores and single and scores.subnets and single.subnets:
        ours, theirs = (max(s.log_complexity for s in each.subnets) for each in (scores, single))
        logs["complexity_percent"] = ours - theirs
        logs["bound_percent"] = scores.log_theorem_bound - single.log_theorem_bound
    return {name: None if x is None or x > 700 else 100 * exp(x) for name, x in logs.items()}


def fits(fit_loss: float | None, best: float) -> bool:
    """Tell whether a trial is trained well enough to win on the theorem, which favours the idle."""
    return fit_loss is not None and fit_loss <= max(FIT_RATIO * best, FIT_FLOOR)
