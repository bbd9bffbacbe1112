"""Networks that the user has trained, as a fit that can be scored, stored and exported."""

from dataclasses import replace
from typing import Any

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError
from adaptive_dd.export.point_sets import point_arrays
from adaptive_dd.fits.checkpoint import Checkpoint
from adaptive_dd.fits.fit import Fit
from adaptive_dd.kinds.trainers import Trainer, TrainingJob
from adaptive_dd.loss.residuals import Residuals
from adaptive_dd.loss.tally import tally
from adaptive_dd.networks.modules import subnets_from
from adaptive_dd.recipes.recipe import boxes_of, recipe_to_json, step_of
from adaptive_dd.recipes.training import Run
from adaptive_dd.store.rows import TRAINER_FAILED


def fit_of(run: Run, networks: object) -> Fit:
    """Return the user's modules as a fit. They are taken to have trained on the run's points."""
    layout, problem = run.layout, run.layout.problem
    modules, recipe = subnets_from(layout, networks), recipe_to_json(layout, run.recipe)
    checkpoint = Checkpoint(
        modules.each, problem.scales, run.seed, iteration=run.epochs, recipe=recipe
    )
    fit = Fit(problem, layout.partition, checkpoint, modules=modules)
    points = Residuals(problem, step_of(layout, run.recipe, run.seed))
    tallies = tuple(tally(points, layout.count, fit.jets_for))
    return replace(fit, checkpoint=replace(checkpoint, tallies=tallies))


def trained_by(trainer: Trainer, run: Run) -> Fit:
    layout, domain = run.layout, run.layout.domain

    def subdomain_of(points: Any) -> Array:
        given = points.detach().cpu() if hasattr(points, "detach") else points
        unit = domain.to_unit(np.asarray(given, float).reshape(-1, domain.dimension))
        return layout.partition.label(unit)

    job = TrainingJob(
        [(lower, upper) for lower, upper in boxes_of(layout)],
        subdomain_of,
        point_arrays(layout, step_of(layout, run.recipe, run.seed)),
        recipe_to_json(layout, run.recipe),
        run.epochs,
        run.seed,
    )
    networks = trainer(job)
    try:
        return fit_of(run, networks)
    except InputError as error:
        raise InputError(f"{TRAINER_FAILED} {trainer.name} returned no XPINN: {error}") from None
