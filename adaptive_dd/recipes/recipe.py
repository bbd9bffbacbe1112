"""A recipe: all that must go with a partition for it to pay, in numbers for any trainer."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError
from adaptive_dd.loss.residuals import Placed
from adaptive_dd.partition.frame import Frame
from adaptive_dd.partition.layout import Layout, Piece
from adaptive_dd.partition.windows import Windows
from adaptive_dd.recipes.places import INTERFACE, Place, places_of, sites_on
from adaptive_dd.recipes.size import epochs_of

_CONTINUED = 0.1


@dataclass(frozen=True)
class Schedule:
    """The rate rises from zero over the share `warmup` of a stage, and from `decay_from` falls to
    zero along a line."""

    rate: float
    warmup: float = 0.0
    decay_from: float = 1.0

    def continued(self) -> "Schedule":
        """Return the schedule for subnets that are trained already."""
        return replace(self, rate=self.rate * _CONTINUED) if self.decay_from < 1 else self

    def rates(self, steps: int) -> Array:
        done = (np.arange(steps) + 0.5) / steps
        rising, falling = done / max(self.warmup, 1e-9), (1 - done) / max(1 - self.decay_from, 1e-9)
        return self.rate * np.minimum(1, np.minimum(rising, falling))


@dataclass(frozen=True, eq=False)
class Recipe:
    """`places` carry the counts of points and the weights of the terms.

    Subnets train stage by stage, in the `order` given. Each takes all the epochs on its own share
    of the points, so the order changes when the work is done, and not how much. A subnet begins
    with the weights of the one that it `starts_from`, if any. If points are `redrawn`, the share
    `focus` of them goes where the residual was large.
    """

    frames: tuple[Frame, ...]
    places: tuple[Place, ...]
    order: tuple[tuple[int, ...], ...]
    starts_from: tuple[int | None, ...]
    schedule: Schedule
    betas: tuple[float, float] = (0.9, 0.999)
    redrawn: bool = True
    focus: float = 0.0
    overlap: float = 0.0

    def places_in(self, stage: int) -> list[Place]:
        """Return the places that read a subnet of this stage, and none of a later one."""
        free, later = set(self.order[stage]), {k for each in self.order[stage + 1 :] for k in each}
        return [p for p in self.places if free & set(p.owners) and not later & set(p.owners)]


def step_of(layout: Layout, recipe: Recipe, seed: int) -> Placed:
    """Return uniform points for one step of every subnet, with the terms that go with them."""
    rng = np.random.default_rng(seed)
    return [(place.terms, sites_on(layout, place, place.count, rng)) for place in recipe.places]


def windows_of(layout: Layout, overlap: float) -> Windows | None:
    return Windows.around(layout.frames, overlap, layout.problem.order()) if overlap else None


def _ends(piece: Piece) -> Array:
    """Return the ends of a curve, and for any other piece the corners of the box around it."""
    stratum = piece.stratum
    points = stratum.patch.locate(np.vstack([stratum.starts, stratum.starts + stratum.steps]))[0]
    if stratum.patch.dimension == 1 and not stratum.patch.cloud:
        return points[[0, -1]]
    points = np.vstack([points, stratum.sample(256, np.random.default_rng(0))[0]])
    return np.clip([points.min(axis=0), points.max(axis=0)], -1, 1)


def boxes_of(layout: Layout) -> Array:
    """Return the two corners of the box around each subdomain, in the user's units: (n, 2, d)."""
    return layout.domain.to_user(np.round(layout.boxes, 8))


def _place_json(layout: Layout, place: Place) -> dict[str, Any]:
    weights = {term.name: w for term, w in zip(place.terms, place.weights, strict=True)}
    shown = {"place": place.name, "subdomains": list(place.owners), "points": place.count}
    if place.name == INTERFACE:
        shown["ends"] = [layout.domain.to_user(_ends(piece)).tolist() for piece in place.pieces]
    return shown | {"weights": weights}


def recipe_to_json(layout: Layout, recipe: Recipe) -> dict[str, Any]:
    """Return the recipe in the user's units. A subnet's input is frame @ (point - center)."""
    problem, domain, windows = layout.problem, layout.domain, windows_of(layout, recipe.overlap)
    counts = [place.count for place in recipe.places[: layout.count]]
    subdomains = [
        {
            "box": box.tolist(),
            **frame.to_json(domain),
            "share": count / sum(counts),
            "starts_from": start,
        }
        for box, frame, count, start in zip(
            boxes_of(layout), recipe.frames, counts, recipe.starts_from, strict=True
        )
    ]
    return {
        "optimizer": problem.training.optimizer,
        "epochs": epochs_of(problem),
        "learning_rate": recipe.schedule.rate,
        "warmup": recipe.schedule.warmup,
        "decay_from": recipe.schedule.decay_from,
        "betas": list(recipe.betas),
        "redrawn": recipe.redrawn,
        "focus": recipe.focus,
        "overlap": recipe.overlap,
        "windows": windows and windows.to_json(domain),
        "order": [list(stage) for stage in recipe.order],
        "offsets": problem.scales.offsets.tolist(),
        "sizes": problem.scales.sizes.tolist(),
        "subdomains": subdomains,
        "terms": [_place_json(layout, place) for place in recipe.places],
    }


def is_for_other_places(layout: Layout, given: Mapping[str, Any]) -> bool:
    """Tell whether a sound recipe lacks a term of this layout, as after an edit of the cuts."""
    try:
        held = {
            (line["place"], *line["subdomains"], n)
            for line in given["terms"]
            for n in line["weights"]
        }
        places = [p for p in places_of(layout) if p.name != INTERFACE or not given["overlap"]]
        needed = {(p.name, *p.owners, term.name) for p in places for term in p.terms}
        return len(given["subdomains"]) != layout.count or not needed <= held
    except (KeyError, TypeError):  # Reading it will say what is wrong.
        return False


def _read(layout: Layout, given: Mapping[str, Any]) -> Recipe:
    lines = {(line["place"], tuple(line["subdomains"])): line for line in given["terms"]}
    places = []
    for place in places_of(layout):
        if place.name != INTERFACE or not given["overlap"]:
            if (line := lines.get((place.name, place.owners))) is None:
                raise ValueError(f"it has no terms for {place.name} of {list(place.owners)}")
            weights = tuple(float(line["weights"][term.name]) for term in place.terms)
            places.append(replace(place, count=int(line["points"]), weights=weights))
    recipe = Recipe(
        tuple(Frame.from_json(each, layout.domain) for each in given["subdomains"]),
        tuple(places),
        tuple(tuple(map(int, stage)) for stage in given["order"]),
        tuple(each["starts_from"] for each in given["subdomains"]),
        Schedule(*(float(given[key]) for key in ("learning_rate", "warmup", "decay_from"))),
        (float(given["betas"][0]), float(given["betas"][1])),
        bool(given["redrawn"]),
        float(given["focus"]),
        float(given["overlap"]),
    )
    everyone = list(range(layout.count))
    if sorted(sum(recipe.order, ())) != everyone or len(recipe.frames) != layout.count:
        raise ValueError(f"it must name each of the {layout.count} subdomains once")
    if not set(recipe.starts_from) <= {None, *everyone} or not all(recipe.order):
        raise ValueError("`starts_from` or `order` names no subdomain")
    if not all(0 < p.count <= 10**7 and all(0 <= w < np.inf for w in p.weights) for p in places):
        raise ValueError("counts of points must be above zero, and weights not below")
    if not all(0 <= each < 1 for each in (*recipe.betas, recipe.focus)) or recipe.overlap < 0:
        raise ValueError("`betas` and `focus` lie in [0, 1), and `overlap` is not negative")
    return recipe


def recipe_from_json(layout: Layout, given: Mapping[str, Any]) -> Recipe:
    try:
        return _read(layout, given)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"the recipe does not fit this partition: {reason}. Mend it, or remove it"
        ) from None
