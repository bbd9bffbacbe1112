"""Why a result cannot be trusted. Each warning quotes its figure, and says what to try."""

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.bounds.entropy import Departure
from adaptive_dd.bounds.far_field import held_only_at_infinity
from adaptive_dd.bounds.geometry import coarse_facets, field_errors
from adaptive_dd.bounds.scores import NEGLIGIBLE, SHORT_RUN
from adaptive_dd.bounds.sharp import SharpBound
from adaptive_dd.bounds.steps import NEARLY_SINGULAR, SETTLED
from adaptive_dd.expressions.symbols import switches
from adaptive_dd.geometry.jumps import untraced_point
from adaptive_dd.geometry.positions import place_text
from adaptive_dd.problem.data.table_use import uncovered_tables
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.posedness.wellposed import faults
from adaptive_dd.tiles.fits import as_fit
from adaptive_dd.tiles.solving.solution import TileSolution

LARGE_ERROR = 0.1
"""An answer that is this far off, against the size or the range of its fields, is of no use."""

AMPLIFIED = 1e11
"""No tiles get their residuals low enough to make up for such a factor."""

FLAT, FLAT_SHARE = 0.02, 0.3
"""A collapse: this share of the domain is wrong, and has under FLAT times the steepest slopes."""

HIDDEN_ERROR = 1e-3
JUMP = 1e-2
"""A scaled residual that stays this large on some tile of a first-order problem is a jump."""


def remedy(sharp: SharpBound) -> str:
    """Return what would let the solver get further: what it ran out of."""
    if "memory" in sharp.limits:
        return "allow more with --memory"
    return "allow more subdomains" if sharp.limits else "give the run more time"


def _place(problem: Problem, point: Array) -> str:
    return place_text(point, problem.domain, digits=3)


def _free_mode(problem: Problem, mode: TileSolution) -> str:
    """Describe the function that can be added to the solution without changing any residual."""
    tiles = as_fit(problem, mode)
    points, owners, weights = tiles.tiling.sample(2000)
    values = tiles.jets_of(points, tiles.tiling.subdomains[owners], [(0,) * problem.dimension])[
        :, 0
    ]
    field = int(np.argmax(np.square(values) @ weights))
    name, own = problem.fields[field], values[field]
    if problem.determined and field in problem.domain.map.guesses:
        return f"no condition determines {name}; add one that the fields alone could not meet"
    if np.ptp(own) < 0.05 * np.abs(own).max():
        return f"a constant can be added to {name}; fix its value at one point"
    peak = _place(problem, points[np.abs(own).argmax()])
    sign = (
        "changes sign"
        if -own.min() * own.max() > 1e-2 * np.abs(own).max() ** 2
        else "keeps its sign"
    )
    cause = (
        "it grows from almost nothing, so the solution is unstable there"
        if problem.evolution
        else "a condition is missing or has almost no effect (it is ill conditioned), or a "
        "coefficient is an eigenvalue (a resonance)"
    )
    return f"a mode of {name} that {sign} and is largest near {peak} is free: {cause}"


def _unsettled(sharp: SharpBound) -> str:
    problem, level = sharp.fit.problem, sharp.last
    if level is None:
        return (
            "the estimate could not be checked, as no finer solution fitted the budget; "
            f"{remedy(sharp)}"
        )
    on_tiles = level.on_tiles
    worst = _place(problem, on_tiles.subnets.center[on_tiles.residuals.sum(axis=1).argmax()])
    if not on_tiles.converged:
        return (
            "the estimate could not be checked, as Newton's method did not converge on the "
            f"correction, whose residual is largest near {worst}; {remedy(sharp)}"
        )
    if np.isnan(sharp.contraction):
        return (
            f"the estimate could not be checked, as only one finer solution fitted the "
            f"budget; {remedy(sharp)}"
        )
    return (
        f"the estimate did not settle: a finer solution kept {sharp.contraction:.0%} of the "
        f"residuals or of the change, and under {SETTLED:.0%} is needed. They are largest near "
        f"{worst}, where the solution is unresolved or the data cannot be met; check the "
        f"conditions there, or {remedy(sharp)}"
    )


def _too_large(sharp: SharpBound) -> list[str]:
    fit, errors = sharp.fit, sharp.corrected or sharp.networks
    scaled = sharp.figures(np.ones(len(fit.problem.fields)), errors)[1]
    relative = sharp.relative(errors=errors)[1]
    if max(scaled, relative) <= LARGE_ERROR or scaled < NEGLIGIBLE:
        return []
    found = [
        f"the estimated error is {relative:.2g} of the solution and {scaled:.2g} of its range, so "
        f"this solution cannot be trusted, however small its loss; {remedy(sharp)}"
    ]
    if not sharp.corrected:
        points = fit.problem.domain.spread(12)
        slopes = np.linalg.norm(fit.gradients(points), axis=(0, 1))
        flat = slopes < FLAT * max(np.quantile(slopes, 0.95), 1.0)
        wrong = np.linalg.norm(sharp.solution.correction(points), axis=1) > LARGE_ERROR
        if (share := (flat & wrong).mean()) > FLAT_SHARE:
            found.append(
                f"the network has collapsed to a trivial solution: it is flat and wrong in "
                f"{share:.0%} of the domain. Windows that march away from the conditions cure that"
            )
    return found


def _at_jumps(sharp: SharpBound) -> list[str]:
    problem, hidden, found = sharp.fit.problem, sharp.hidden, []
    if hidden.expansion**0.5 > HIDDEN_ERROR:
        found.append(
            "a jump across a cut breaks the entropy condition: it is an expansion shock, which "
            f"hides an error of about {hidden.expansion**0.5:.1g}; cut along the edges of its fan"
        )
    if hidden.misplaced**0.5 > max(HIDDEN_ERROR, float(np.linalg.norm(sharp.networks.bound)) / 10):
        found.append(
            "a cut lies slightly off the characteristic or shock along which the solution jumps, "
            f"which hides an error of about {hidden.misplaced**0.5:.1g} from the loss"
        )
    if sharp.last and problem.order() == 1 and problem.dimension > 1 and not problem.linear:
        on_tiles = sharp.last.on_tiles
        sizes = np.sqrt(on_tiles.residuals.sum(axis=1))
        if sizes.max() > JUMP and sharp.is_settled and not hidden.is_tracked:
            found.append(
                f"a residual of {sizes.max():.1g} stays near "
                f"{_place(problem, on_tiles.subnets.center[sizes.argmax()])}, as at a shock "
                "that no cut follows, whose place is then unchecked; cut along it, or add "
                "viscosity"
            )
    return found


def _without_a_cut(departure: Departure) -> str:
    what = (
        "the solution is not the entropy solution, which finite volumes give roughly"
        if departure.is_clear
        else "the solution is the entropy solution only as roughly as finite volumes give it"
    )
    return (
        f"{what}: a residual stays, as at a shock that no cut follows; a search with [network] "
        "and the subdomains left open cuts along the shocks that it can track, and else add "
        "viscosity"
    )


def _amplified(sharp: SharpBound) -> list[str]:
    """Name the cause if the error is large only because the residuals are amplified."""
    if sharp.last is None or not np.linalg.norm(sharp.noise) > LARGE_ERROR / 10:
        return []
    times = np.linalg.norm(sharp.noise) / max(sharp.last.on_tiles.mean_residual, 1e-16)
    cause = (
        "the solution is unstable: a disturbance grows"
        if sharp.fit.problem.marching
        else "the problem is ill conditioned: it amplifies a residual"
    )
    cure = "start from a larger seed, or solve for its logarithm"
    cure = cure if sharp.fit.problem.marching else "add a condition that fixes the level"
    text = (
        f"{cause} {min(times, 1e16):.0e} times or more, so rounding can decide the result; {cure}"
    )
    return [text] if times > AMPLIFIED else []


def _unseen(sharp: SharpBound) -> list[str]:
    problem, found = sharp.fit.problem, []
    if sharp.last and sharp.last.on_tiles.unseen:
        found.append(
            f"a peak of a source, a coefficient or a condition near "
            f"{_place(problem, np.array(sharp.last.on_tiles.unseen))} is too narrow for the tiles, "
            f"which may have missed it; widen it, or {remedy(sharp)}"
        )
    formulas = [*problem.equations, *(condition.residual for condition in problem.conditions)]
    for reduction in (each for output in problem.outputs for each in output.reductions):
        formulas += [reduction.integrand, reduction.indicator]
    levels = tuple(level for each in formulas for level in switches(each, kinks=False))
    if (point := untraced_point(levels, problem.domain)) is not None:
        found.append(
            f"a part of a level set near {_place(problem, point)} is too thin to be traced, so it "
            "was left out; give it as a box, a polygon or an ellipse"
        )
    return found


def _of_the_solution(sharp: SharpBound) -> list[str]:
    on_tiles, found = sharp.last and sharp.last.on_tiles, []
    if on_tiles and on_tiles.is_unbalanced:
        found.append(
            "no steady solution exists: the sources and the fluxes do not balance, and a value at "
            "one point carries no flux. Correct one of them, or give the value on a part of the "
            "boundary"
        )
    if on_tiles and on_tiles.is_unstable:
        found.append(
            "the solution that was found is unstable: a small disturbance of it would grow, as "
            "past a buckling load, so other solutions exist. To reach a stable one, add a "
            "derivative in time and start from a guess"
        )
    return found


def _lasting_causes(sharp: SharpBound) -> list[str]:
    """Return the reasons for distrust that lie in the problem, which no more work would cure."""
    problem, on_tiles = sharp.fit.problem, sharp.last and sharp.last.on_tiles
    found = [*faults(problem), *coarse_facets(problem), *held_only_at_infinity(problem)]
    if not on_tiles or on_tiles.unseen or (problem.marching and not on_tiles.converged):
        return found  # What was measured is then not of the solution.
    if (mode := on_tiles.free_mode) and sharp.stability < NEARLY_SINGULAR:
        found.append(
            f"the problem is nearly singular (C1 = {sharp.stability:.1e}), so its solution is not "
            f"unique: {_free_mode(problem, mode)}"
        )
    return [*found, *_of_the_solution(sharp), *_amplified(sharp)]


def is_final(sharp: SharpBound) -> bool:
    """Tell whether more time would leave the estimate where it is."""
    delivered = np.linalg.norm((sharp.corrected or sharp.networks).estimate)
    is_at_rounding = bool(sharp.last and sharp.last.at_rounding)
    is_faceted = np.linalg.norm(field_errors(sharp.solution)[0]) > delivered
    return bool(is_at_rounding or is_faceted or sharp.limits or _lasting_causes(sharp))


def warnings_about_fit(sharp: SharpBound) -> tuple[str, ...]:
    """Return the reasons not to trust what is delivered, the likeliest cause first."""
    if sharp.departure and not sharp.is_rough:
        expands = sharp.hidden.expansion**0.5 > HIDDEN_ERROR
        return (*_at_jumps(sharp)[:expands], _without_a_cut(sharp.departure))
    lasting = _lasting_causes(sharp)
    found = [*lasting, *_unseen(sharp), *([] if lasting else _too_large(sharp)), *_at_jumps(sharp)]
    found += uncovered_tables(sharp.fit.problem, sharp.solution.values)
    if not sharp.is_settled and not lasting:
        found.append(SHORT_RUN if sharp.is_rough else _unsettled(sharp))
    return tuple(found)
