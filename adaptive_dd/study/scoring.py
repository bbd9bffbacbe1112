"""Score networks that the user has trained, outside any study."""

from collections.abc import Sequence
from typing import Any

from adaptive_dd.bounds.sharp import sharp_bound
from adaptive_dd.execution.executors import cores
from adaptive_dd.execution.reporting import outcome_of
from adaptive_dd.inverse.trials import fitted
from adaptive_dd.kinds.learned_scales import with_learned_scales
from adaptive_dd.kinds.own_networks import fit_of
from adaptive_dd.kinds.surveying import bound_by_survey
from adaptive_dd.partition.layout import lay_out
from adaptive_dd.planning.budget import Budget
from adaptive_dd.planning.memory import COORDINATOR, memory_limit
from adaptive_dd.problem.reading.build import load_problem
from adaptive_dd.recipes.drafting import plain_recipe
from adaptive_dd.recipes.recipe import recipe_from_json
from adaptive_dd.recipes.training import Run
from adaptive_dd.store.rows import Proposal, Trial
from adaptive_dd.study.single import PartitionLike, recipe_for, starting_point
from adaptive_dd.study.studies import ProblemLike
from adaptive_dd.study.summary import trial_json
from adaptive_dd.threads import using_cores


def score(
    problem: ProblemLike, partition: PartitionLike, networks: Sequence[Any]
) -> dict[str, Any]:
    """Return the figures of a trial for your own `networks`, one torch module for each subdomain.

    `partition` is as for `train`. The theorem takes its counts of points from the partition's
    recipe or, without one, from the problem's `[training]`.
    """
    loaded, limits = load_problem(problem), Budget(memory=memory_limit(None, held=COORDINATOR))
    with using_cores(cores()):
        blind = with_learned_scales(fitted(loaded.blind, limits)[0])
        layout = lay_out(blind, starting_point(blind, partition, 0)[0])
        given, notes = recipe_for(blind, layout.partition, partition)
        recipe = recipe_from_json(layout, given) if given else plain_recipe(layout)
        fit = fit_of(Run(layout, recipe, 0, 0), networks)
        sharp = bound_by_survey(fit, limits, rough=False) or sharp_bound(fit)
        outcome = outcome_of(sharp, loaded)
    trial = Trial(0, Proposal("user", outcome.tree, layout.count, 0), outcome)
    shown = trial_json(trial, fits=True, confirmed=False)
    return shown | {
        "recipe": given,
        "epochs": None,
        "seconds": None,
        "notes": shown["notes"] + notes,
    }
