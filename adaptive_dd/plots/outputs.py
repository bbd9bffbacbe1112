"""Maps of what an output is taken of, such as a stress, with a mark where an extreme lies."""

from dataclasses import replace

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import compiled, evaluate
from adaptive_dd.expressions.symbols import has_normal, jets_in
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.geometry.positions import place_text, unit_points
from adaptive_dd.outputs.integrand import Integrand
from adaptive_dd.outputs.values import readings_of
from adaptive_dd.plots.slices import Slice
from adaptive_dd.plots.subdomains import subdomains_of
from adaptive_dd.plots.viewport import Viewport
from adaptive_dd.plots.views import views_of
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.statements.outputs import Output, Reduction
from adaptive_dd.problem.statements.places import sample_of

_WALL_POINTS, _WALL_WIDTH = 20_000, 0.05
"""What exists only on a wall, as a flux does, is drawn as a band this wide in unit coordinates."""


def mapped_outputs(problem: Problem) -> dict[str, tuple[Output, Reduction]]:
    """Return the outputs that have a map, each with the reduction to draw: an extreme if any."""
    found = {}
    for output in problem.outputs:
        own = [
            r
            for r in output.reductions
            if any(j.field not in problem.hidden for j in jets_in(r.plain))
        ]
        extremes = [each for each in own if each.kind in ("maximum", "minimum")]
        if own:
            found[output.name] = output, (extremes or own)[0]
    return found


def output_slices(solution: Corrected, name: str, time: float | None = None) -> list[Slice]:
    """Return slices of an output's expression. They pass through its extreme or its point."""
    from scipy.spatial import KDTree

    problem, domain = solution.problem, solution.problem.domain
    output, reduction = mapped_outputs(problem)[name]
    integrand = Integrand(problem, compiled(reduction.plain), solution)
    fields, mark = [jet.field for jet in jets_in(reduction.integrand)], reduction.point
    if reduction.position is not None:
        mark = np.clip(unit_points(reduction.position[None], domain, solution.values)[0], -1, 1)
    if reduction.kind in ("maximum", "minimum"):
        alone = replace(problem, outputs=(replace(output, reductions=(reduction,)),))
        ((reading,),) = readings_of(alone, solution, None, rough=True).values()
        mark = reading.place

    def in_the_volume(points: Array) -> Array:
        chosen = evaluate(reduction.indicator, domain.to_user(points)) != 0
        chosen &= problem.exists(points)[:, fields].all(axis=1)
        return np.where(chosen, integrand.values(points, 0 * points), np.nan)

    def along_the_wall(points: Array) -> Array:
        on_wall, normals = sample_of(reduction.surfaces, _WALL_POINTS)
        nearest = KDTree(on_wall).query(points, distance_upper_bound=_WALL_WIDTH)[1]
        return np.r_[integrand.values(on_wall, normals), np.nan][nearest]

    def sample(points: Array) -> dict[str, Array]:
        with np.errstate(all="ignore"):
            values = (along_the_wall if has_normal(reduction.plain) else in_the_volume)(points)
        return {f"the expression in {name}": values}

    held = reduction.fixed if mark is None else dict(enumerate(mark))
    named = subdomains_of(solution).all_if_few
    views = views_of(
        domain, solution.partition, sample, time, held=held, named=named, fields_at=solution.values
    )
    if mark is None:
        return views
    place = place_text(mark, domain, fields_at=solution.values)
    caption = f"\N{MULTIPLICATION SIGN}: the {reduction.kind}, at {place}"
    mark = Viewport(domain, solution.values).from_unit(mark)
    return [replace(view, mark=mark[list(view.axes)], caption=caption) for view in views]
