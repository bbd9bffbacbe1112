"""Keep a long run's fitted unknowns in its journal, whose windows hold for those values alone."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from adaptive_dd import __version__
from adaptive_dd.inverse.estimate import Estimate, estimate_of, stored_estimate
from adaptive_dd.inverse.trials import fitted
from adaptive_dd.planning.budget import Budget
from adaptive_dd.planning.entries import Entries
from adaptive_dd.planning.journal import UNKNOWNS
from adaptive_dd.problem.model import Problem


def fitted_once(
    journal: Path,
    problem: Problem,
    budget: Budget,
    weights: bytes | None = None,
    observe: Callable[[str], None] = lambda line: None,
) -> tuple[Problem, bool]:
    """Return what `fitted` does or, to a run that was stopped, what it returned before."""
    if problem.observations is None:
        return problem, True
    entries, identity = Entries(journal), [__version__, problem.source.fingerprint]
    if not ((found := entries.read(UNKNOWNS)) and found[0] == identity):
        estimate = estimate_of(fitted(problem, budget, weights, observe=observe)[0])
        assert estimate is not None
        found = identity, {"estimate": np.frombuffer(estimate.to_bytes(), np.uint8)}
        entries.keep_only(())
        entries.write(UNKNOWNS, *found)
    kept = Estimate.from_bytes(found[1]["estimate"].tobytes(), problem)
    trained_for = stored_estimate(weights, problem).position.vector if weights else np.empty(0)
    return kept.problem, np.array_equal(kept.position.vector, trained_for)
