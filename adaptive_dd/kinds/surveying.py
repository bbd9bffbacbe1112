"""Solve a problem once on tiles, for the survey. Its work is counted, so that it repeats."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from cachetools import LRUCache

from adaptive_dd.bounds.sharp import SharpBound, sharp_bound
from adaptive_dd.bounds.survey import Survey
from adaptive_dd.errors import InputError, RunError
from adaptive_dd.fits.fit import Fit
from adaptive_dd.kinds.kind import Job
from adaptive_dd.kinds.refining import refined
from adaptive_dd.planning import plan
from adaptive_dd.planning.budget import Budget, Meter, standard_work
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.schema import NetworkSettings, SearchSettings, TrainingSettings
from adaptive_dd.proposers.fronts import along_fronts
from adaptive_dd.proposers.tile_settings import TileSettings

AIM = 1e-6
"""Adam gets no closer than some millionths of the fields' sizes, so the survey stops there."""

_SURVEYS: LRUCache[tuple[Problem, float], Survey | None] = LRUCache(8)


def surveys_of(problem: Problem, limits: Budget) -> Iterator[Survey]:
    """Yield the survey and then, if asked, a closer one. A process solves for each only once."""
    survey = None
    for times in plan.SURVEY_WORK:
        if (problem, times) not in _SURVEYS:
            budget = Budget(times * standard_work(problem), limits.seconds, memory=limits.memory)
            _SURVEYS[problem, times] = _solved(problem, budget, survey)
        if (survey := _SURVEYS[problem, times]) is None:
            return
        yield survey


def bound_by_survey(fit: Fit, limits: Budget, rough: bool) -> SharpBound | None:
    """Return the sharp bound from the first survey that can tell it.

    Tiles smear a shock that no cut follows, so networks whose cuts do are beyond any survey.
    """
    surveys = () if fit.problem.may_have_shocks else surveys_of(fit.problem, limits)
    return next(filter(None, (survey.bound_of(fit, rough) for survey in surveys)), None)


def _solved(given: Problem, budget: Budget, rougher: Survey | None) -> Survey | None:
    """The user's networks, and their limits on cuts, say nothing about the tiles."""
    search, begun = SearchSettings(delta=given.search.delta), rougher.sharp.fit if rougher else None
    problem = replace(given, network=NetworkSettings(), training=TrainingSettings(), search=search)
    problem, share = begun.problem if begun else problem, plan.SHALLOW.networks
    settings = TileSettings.of(problem, {})
    try:
        job = Job(problem, settings.roots(along_fronts(problem)).partition, 0, begun)
        fit = refined(job, settings.features, settings.goal(AIM), Meter(budget * share))
        return Survey(sharp_bound(fit, budget * (1 - share), enough=AIM))
    except (RunError, InputError, MemoryError, np.linalg.LinAlgError):
        return None
