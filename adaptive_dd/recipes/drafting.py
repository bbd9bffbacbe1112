"""From a few choices, which Optuna can move, to the many numbers of a recipe.

Every term is first divided by its *response*: what an error of size 1 that is smooth on its own
subdomain would do to it. A weight of 1 then means the same for any equation, in any units and on a
subdomain of any shape, so one set of usual choices suits most problems.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from adaptive_dd.arrays import Array, rms
from adaptive_dd.loss.points import MIN_CONDITION_MEASURE
from adaptive_dd.loss.residuals import Sites
from adaptive_dd.loss.terms import Term
from adaptive_dd.partition.frame import Frame
from adaptive_dd.partition.layout import Layout
from adaptive_dd.partition.stages import causal_stages
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.scaling.scales import WAVENUMBER
from adaptive_dd.recipes.places import INTERFACE, Place, places_of, sites_on
from adaptive_dd.recipes.recipe import Recipe, Schedule, windows_of
from adaptive_dd.recipes.size import epochs_of, points_of, sizes_of

SURFACE_SHARE = 0.48
"""Passes of points on walls and interfaces, over those inside. The promise is half at most."""

STRETCH_POWER = 0.7
"""A subnet's inputs span its solution's wavenumber to this power. A first layer of the usual size
then starts with about the right slopes; the full wavenumber saturates too many neurons."""

_EPOCHS_PER_MOMENTUM_STEP = 250
"""Long momentum averages out the noise of redrawn points, but a short run cannot afford it."""

_FAINTEST = 0.02
_FEWEST_INSIDE, _FEWEST_ON_SURFACE = 0.25, 4
_WARMUP, _DECAY_FROM, _SECOND_BETA = 0.1, 0.2, 0.99
_STATES = np.array([0.9, -0.7, 0.5, -0.3])


class Choice(NamedTuple):
    """The range of a number, and where the search starts. One between two ints is a switch."""

    low: float
    high: float
    usual: float
    log: bool = False


@dataclass(frozen=True, eq=False)
class Roughness:
    """How the solution varies on each subdomain, in its own coordinates.

    `wavenumbers` (subdomains, d) are its slopes over its spread, and `slopes` (subdomains,) the
    size of its gradient.
    """

    wavenumbers: Array
    slopes: Array

    @classmethod
    def unknown(cls, layout: Layout) -> "Roughness":
        return cls(np.ones((layout.count, layout.domain.dimension)), np.ones(layout.count))


def choices_for(layout: Layout) -> dict[str, Choice]:
    """Return what may be chosen. What the problem file fixes is not among it."""
    problem, places = layout.problem, places_of(layout)
    settings, sizes, choices = problem.training, sizes_of(problem), dict[str, Choice]()
    if problem.training.optimizer == "adam":
        if not settings.learning_rate:  # Larger networks need smaller steps.
            rate = min(0.7 / sum(sizes[1:-1]), 0.02)
            choices["learning_rate"] = Choice(rate / 5, rate * 3, rate, log=True)
        steps = float(np.clip(epochs_of(problem) / _EPOCHS_PER_MOMENTUM_STEP, 10, 40))
        choices["momentum_steps"] = Choice(steps / 5, steps * 3.75, steps, log=True)
    if settings.sampling == "adaptive":
        choices["focus"] = Choice(0.0, 0.9, 0.4)
    choices |= {f"stretch.{name}": Choice(0.5, 2.5, 1.0, log=True) for name in problem.coordinates}
    choices["weight.conditions"] = Choice(0.02, 20.0, 0.2, log=True)
    for term in places[0].terms[1:]:
        choices[f"weight.{term.name}"] = Choice(0.1, 10.0, 1.0, log=True)
    if layout.count == 1:
        return choices
    choices["points.by_steepness"] = Choice(-0.5, 1.5, 0.5)
    choices["weight.by_steepness"] = Choice(-1.5, 2.5, 0.5)
    if problem.network.overlap == "search":
        choices["overlap"] = Choice(-0.5, 1.5, 0.5)
    elif problem.network.overlap:
        return choices
    for term in (term for place in places if place.name == INTERFACE for term in place.terms):
        usual = 0.1 if _group_of(term) == "weight.interface_values" else 0.5
        choices[_group_of(term)] = Choice(usual / 8, usual * 8, usual, log=True)
    if len(causal_stages(layout)) > 1:
        choices["in_order"] = Choice(0, 1, 1)
    return choices


def usual_choices(layout: Layout) -> dict[str, float]:
    return {name: choice.usual for name, choice in choices_for(layout).items()}


def _group_of(term: Term) -> str:
    if term.kind != "interface":
        return "weight.conditions" if term.kind == "boundary" else f"weight.{term.name}"
    is_value = term.name.startswith(("interface_value", "interface_average"))
    return "weight.interface_values" if is_value else "weight.interface_fluxes"


def _response(problem: Problem, term: Term, sites: Sites, frame: Frame) -> float:
    """Return the typical change of a term under an error of size 1 that is smooth in `frame`."""
    form, scales = term.form, problem.scales
    placed = form.at([problem.domain.to_user(side) for side in sites.points], sites.normals)
    offsets, factors = scales.factors(form.jets)
    states = (np.roll(_STATES, k)[[jet.field % 4 for jet in form.jets]] for k in range(3))
    is_value = np.array([not jet.order for jet in form.jets])
    slopes = [placed.slopes(offsets + factors * (is_value * state)[:, None]) for state in states]
    owns, to_own = frame.chain_rule([jet.orders for jet in form.jets])
    growth, parts = WAVENUMBER ** np.sum(owns, axis=1), np.zeros((2, len(sites.measure)))
    for side, field in {(jet.side, jet.field) for jet in form.jets}:
        rows = [(jet.side, jet.field) == (side, field) for jet in form.jets]
        own = np.einsum("sjn,jo->son", (np.array(slopes) * factors)[:, rows], to_own[rows])
        parts[side] += growth @ np.sqrt(
            np.mean(np.nan_to_num(own, posinf=0, neginf=0) ** 2, axis=0)
        )
    return float(np.quantile(parts.max(axis=0), 0.75)) or rms(parts)


def _responses(layout: Layout, place: Place, term: Term, sites: Sites, owner: int) -> float:
    """A jump at a cut is measured by the normal that it answers most to, so that it fades on a cut
    along which it need not hold. A periodic seam stands for a condition, and does not fade."""
    frame, half = layout.frames[owner], layout.domain.half
    if len(place.owners) == 1 or place.name.startswith("condition"):
        return _response(layout.problem, term, sites, frame)
    assert sites.normals is not None
    length = np.linalg.norm((sites.normals * half) @ frame.inverse, axis=1).mean()
    turned = (replace(sites, normals=0 * sites.normals + length * n / half) for n in frame.matrix)
    strongest = max(_response(layout.problem, term, each, frame) for each in turned)
    if place.name == INTERFACE:
        return strongest
    return max(_response(layout.problem, term, sites, frame), _FAINTEST * strongest)


def _own_measure(layout: Layout, place: Place) -> float:
    measures = [sum(layout.own_measure(piece, k) for piece in place.pieces) for k in place.owners]
    return float(np.mean(measures))


@lru_cache(maxsize=16)
def _balanced(layout: Layout) -> dict[Place, Array]:
    """Return each place's weights at which its terms respond alike."""
    rng, weights = np.random.default_rng(0), {}
    for place in places_of(layout):
        sites = sites_on(layout, place, 32, rng)
        responses = np.array(
            [[_responses(layout, place, t, sites, k) for k in place.owners] for t in place.terms]
        )
        measure = np.clip(_own_measure(layout, place), MIN_CONDITION_MEASURE, 1)
        typical = np.where(responses > 0, responses, np.inf).prod(axis=1) ** (1 / len(place.owners))
        weights[place] = (measure if place.pieces else 1) / typical**2
    return weights


def _whole(shares: Array, total: int) -> Array:
    """Return whole counts in these shares that add up to `total`."""
    return np.diff(np.round(np.cumsum([0, *shares]) / np.sum(shares) * total)).astype(int)


def _counted(layout: Layout, shares: Array, overlap: float) -> list[Place]:
    """Give each place its points, so that every recipe passes as many through the subnets."""
    settings, windows = layout.problem.training, windows_of(layout, overlap)
    places = [p for p in places_of(layout) if not (overlap and p.name == INTERFACE)]
    total, rng = points_of(layout.problem), np.random.default_rng(0)
    passes = np.array([float(len(place.owners)) for place in places])
    if windows:
        points = (sites_on(layout, place, 1024, rng).read_at for place in places)
        passes = np.array([sum(windows.covering(x).sum(0).mean() for x in each) for each in points])
    counts, n = np.zeros(len(places), int), layout.count
    counts[:n] = _whole(shares, round(total / (shares @ passes[:n])))
    wanted = np.array([_own_measure(layout, p) * shares[list(p.owners)].mean() for p in places[n:]])
    room = SURFACE_SHARE * total / passes[n:].sum() if len(wanted) else 0
    least = min(_FEWEST_ON_SURFACE, room)
    spare = (room - least) * passes[n:].sum() / max(wanted @ passes[n:], 1e-300)
    counts[n:] = least + spare * wanted
    on_cuts = np.array([place.name == INTERFACE for place in places[n:]], bool)
    for given, own in ((settings.interface_points, on_cuts), (settings.boundary_points, ~on_cuts)):
        if given and own.any():
            counts[n:][own] = _whole(wanted[own], given)
    return [
        replace(place, count=len(place.pieces) if place.is_point else max(int(count), 1))
        for place, count in zip(places, counts, strict=True)
    ]


def _sources(layout: Layout, order: list[list[int]]) -> tuple[int | None, ...]:
    """Start each subnet from the earlier neighbour with which it shares most of its border."""
    stage = {k: number for number, each in enumerate(order) for k in each}
    shared = np.zeros((layout.count, layout.count))
    for piece in layout.interfaces:
        earlier, later = sorted(piece.owners, key=stage.__getitem__)
        shared[later, earlier] += piece.measure * (stage[earlier] < stage[later])
    return tuple(int(np.argmax(row)) if row.any() else None for row in shared)


def _given_weight(problem: Problem, term: Term) -> float:
    """Return the weight that the file gives a term."""
    own = {"interface_residual", "interface_gradient"} & {term.name.rpartition("_")[0]}
    return float(getattr(problem.training, f"{own.pop() if own else term.kind}_weight"))


def drafted(
    layout: Layout, roughness: Roughness, chosen: Mapping[str, float], shares: Array | None = None
) -> Recipe:
    """Return the recipe for these choices, and the usual ones for all that they leave out."""
    problem, chosen = layout.problem, usual_choices(layout) | dict(chosen)
    settings, given_overlap = problem.training, problem.network.overlap
    overlap = max(chosen.get("overlap", 0.0) if given_overlap == "search" else given_overlap, 0.0)
    overlap *= layout.count > 1
    stretches = np.maximum(roughness.wavenumbers, 1) ** STRETCH_POWER
    stretches = stretches * [chosen[f"stretch.{name}"] for name in problem.coordinates]
    steepness = np.maximum(roughness.slopes / max(roughness.slopes.max(), 1e-300), 0.05)
    shares = steepness ** chosen.get("points.by_steepness", 0) if shares is None else shares
    shares = np.maximum(shares, _FEWEST_INSIDE * shares.mean())
    emphasis, places = steepness ** chosen.get("weight.by_steepness", 0), []
    balanced = {(p.name, p.owners): weights for p, weights in _balanced(layout).items()}
    for place in _counted(layout, shares / shares.sum(), overlap):
        factors = [chosen.get(_group_of(term), 1.0) for term in place.terms]
        weights = balanced[place.name, place.owners] * factors
        weights *= [_given_weight(problem, term) for term in place.terms]
        weights *= np.exp(np.log(emphasis[list(place.owners)]).mean())
        places.append(replace(place, weights=tuple(weights.tolist())))
    in_order = chosen.get("in_order") and not overlap
    order = causal_stages(layout) if in_order else [list(range(layout.count))]
    rate = settings.learning_rate or chosen.get("learning_rate", 1.0)
    is_adam = problem.training.optimizer == "adam"
    return Recipe(
        tuple(
            Frame(frame.matrix * stretch[:, None], frame.shift * stretch)
            for frame, stretch in zip(layout.frames, stretches, strict=True)
        ),
        tuple(places),
        tuple(map(tuple, order)),
        _sources(layout, order),
        Schedule(rate, _WARMUP, _DECAY_FROM) if is_adam else Schedule(rate),
        (1 - 1 / chosen.get("momentum_steps", 10), _SECOND_BETA),
        settings.sampling == "adaptive",
        chosen.get("focus", 0.0),
        overlap,
    )


def plain_recipe(layout: Layout) -> Recipe:
    """Return what the file's settings say and no more: the XPINN that a user would write.

    Points go by volume, all subnets train together at one rate, and the terms have the weights of
    the file's loss.
    """
    problem, rng, places = layout.problem, np.random.default_rng(0), []
    settings = problem.training
    overlap = 0.0 if problem.network.overlap == "search" else problem.network.overlap
    overlap *= layout.count > 1
    for place in _counted(layout, layout.shares, overlap):
        sites = sites_on(layout, place, 256, rng)
        sides = [problem.domain.to_user(side) for side in sites.points]
        scales = [term.scale(term.form.at(sides, sites.normals), sides) for term in place.terms]
        measure = sum(piece.measure for piece in place.pieces) or layout.shares[place.owners[0]]
        measure = 1.0 if settings.loss == "paper" else measure
        weights = (measure * float(np.median(scale)) ** 2 for scale in scales)
        places.append(replace(place, weights=tuple(weights)))
    rate = settings.learning_rate or (1e-3 if problem.training.optimizer == "adam" else 1.0)
    return Recipe(
        tuple(layout.frames),
        tuple(places),
        (tuple(range(layout.count)),),
        (None,) * layout.count,
        Schedule(rate),
        redrawn=settings.sampling == "adaptive",
        overlap=overlap,
    )
