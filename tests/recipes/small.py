"""Recipes with few points and narrow subnets."""

from adaptive_dd.partition.files import from_texts
from adaptive_dd.partition.layout import lay_out, with_pinned
from adaptive_dd.problem.reading.build import with_settings
from adaptive_dd.recipes.drafting import Roughness, drafted


def small(problem, width=7, points=120):
    optimizer = "lbfgs" if problem.training.optimizer == "lbfgs" else "adam"
    problem = with_settings(problem, "training", optimizer=optimizer, residual_points=points)
    return with_settings(problem, "network", depth=2, width=width)


def recipe_for(problem, cuts, width=7, points=120, **chosen):
    blind = small(problem, width, points).blind
    layout = lay_out(blind, with_pinned(blind, from_texts(list(cuts), blind)))
    return layout, drafted(layout, Roughness.unknown(layout), chosen)
