"""Solve a problem once on tiles, for the survey. Its work is counted, so that it repeats."""

from dataclasses import replace

import numpy as np
from cachetools import LRUCache

from adaptive_dd.bounds.sharp import sharp_bound
from adaptive_dd.bounds.survey import Survey
from adaptive_dd.errors import InputError, RunError
from adaptive_dd.kinds.kind import Job
from adaptive_dd.kinds.refining import refined
from adaptive_dd.planning import plan
from adaptive_dd.planning.budget import Budget, Meter, standard_work
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.schema import NetworkSettings, SearchSettings, TrainingSettings
from adaptive_dd.proposers.halving import carried_fronts
from adaptive_dd.proposers.tile_settings import TileSettings

AIM, ENOUGH = 1e-6, 1e-5
"""Adam gets no closer than about 1e-5 of the fields' sizes. The survey aims below that, and one
whose bound is under `ENOUGH` is not solved again."""

_SURVEYS: LRUCache[Problem, Survey | None] = LRUCache(4)


def survey_of(problem: Problem, limits: Budget) -> Survey | None:
    """Return the survey, unless tiles fail on this problem. A process solves for it once."""
    if problem not in _SURVEYS:
        _SURVEYS[problem] = _solved(
            problem, Meter(Budget(seconds=limits.seconds, memory=limits.memory))
        )
    return _SURVEYS[problem]


def _solved(given: Problem, clock: Meter) -> Survey | None:
    """The user's networks, and their limits on cuts, say nothing about the tiles."""
    search = SearchSettings(delta=given.search.delta)
    problem = replace(given, network=NetworkSettings(), training=TrainingSettings(), search=search)
    settings, survey = TileSettings.of(problem, {}), None
    job = Job(problem, settings.roots(carried_fronts(problem)).partition, 0)
    for times in plan.SURVEY_WORK:
        budget = replace(clock.left, work=times * standard_work(problem))
        try:
            fit = refined(
                job, settings.features, settings.goal(AIM), Meter(budget * plan.SHALLOW.networks)
            )
            sharp = sharp_bound(fit, budget * (1 - plan.SHALLOW.networks), enough=AIM)
        except (RunError, InputError, MemoryError, np.linalg.LinAlgError):
            break
        job, survey = replace(job, begun=fit), Survey(sharp)
        if clock.used > 0.5 or (sharp.is_settled and np.linalg.norm(survey.errors.bound) < ENOUGH):
            break
    return survey
