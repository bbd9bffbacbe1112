"""Trials of shallow subnets, by successive halving: many short ones, of which the best go on.

A trial starts on rung 0. Whenever it is among the best third of its rung, it is promoted: it goes
on from its own tiles and weights with three times the budget. All trials share their points and
features, and nothing in them is random, so they differ by their settings alone.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import inf, log
from typing import Any

from adaptive_dd.partition.cells.meshing import first_cells, suits_cells
from adaptive_dd.partition.files import tree_to_json
from adaptive_dd.planning.passes import usual_rate
from adaptive_dd.planning.plan import PROMOTION
from adaptive_dd.problem.model import Problem
from adaptive_dd.proposers.from_optuna import HISTORY, draws_from_tpe
from adaptive_dd.proposers.fronts import along_fronts
from adaptive_dd.proposers.ranking import (
    EXACT,
    FAR_OFF,
    LEADERS,
    TIE,
    is_far_off,
    objectives,
    sharp_of,
)
from adaptive_dd.proposers.structures import Params, Space
from adaptive_dd.proposers.tile_settings import (
    TileSettings,
    cell_roots,
    params_of_cells,
    usual_params,
    varied_space,
)
from adaptive_dd.store.rows import Proposal, Trial

TOP_RUNG = 2
_NEARLY, _REACH = 0.7, 2
_CELLS = {"fronts": False, "cells": True}

PATIENCE = 4
"""When so many of Optuna's marches in a row have gained nothing, the long runs get the time."""


def promise_of(trial: Trial) -> float:
    """Return the bound or, for tiles that are still far off, a figure that ranks their residuals.

    In chaos every short run is wholly wrong, and only the local errors tell which will get there.
    """
    bound, loss = sharp_of(trial), trial.outcome and trial.outcome.train_loss
    if not is_far_off(trial):
        return bound
    if trial.proposal.refines and isinstance(loss, float):
        return FAR_OFF + min(loss**0.5, 1) * 1e-3
    return 2 * FAR_OFF + bound


def _promoted(
    problem: Problem, proposed: Sequence[Trial], seen: Sequence[Trial]
) -> Proposal | None:
    taken = {trial.proposal.parent for trial in proposed}
    for rung in reversed(range(TOP_RUNG)):
        rivals = [t for t in seen if t.scores and t.proposal.rung == rung]
        for trial in sorted(rivals, key=promise_of)[: len(rivals) // PROMOTION]:
            if trial.number not in taken and sharp_of(trial) > EXACT:
                origin = _refining(problem) if trial.proposal.refines else trial.proposal.origin
                lineage = {"parent": trial.number, "derived_from": trial.number}
                return replace(trial.proposal, origin=origin, rung=rung + 1, **lineage)  # type: ignore[arg-type]
    return None


def has_stalled(trials: Sequence[Trial], since: int) -> bool:
    """Tell whether Optuna's last trials, from the number `since` on, beat none before them."""
    first = [t for t in trials if t.outcome and t.proposal.refines and not t.proposal.rung]
    earlier, last = first[:-PATIENCE], first[-PATIENCE:]
    if not earlier or any(t.proposal.origin != "optuna" or t.number < since for t in last):
        return False
    # While all are far off, the next setting may be the first that works.
    best = min(earlier, key=promise_of)
    return not is_far_off(best) and promise_of(best) < TIE * min(map(promise_of, last))


def cells_have_won(trials: Sequence[Trial]) -> bool:
    """Tell whether cells have done better than boxes, once both have been tried.

    Boxes may lock in a slender part. Their solution is then far too small, and its bound with it,
    so this goes by relative errors.
    """
    tried = [t for t in trials if t.outcome and t.proposal.refines]
    errors = {t.number: t.scores.overall.error_estimate for t in tried if t.scores}
    leader = min((t for t in tried if t.scores), key=lambda t: errors[t.number], default=None)
    has_boxes = not all(map(is_on_cells, tried))
    return bool(has_boxes and leader and is_on_cells(leader))


def is_on_cells(trial: Trial) -> bool:
    return trial.proposal.structure == _CELLS


def outlook(problem: Problem, trials: Sequence[Trial], seconds: float) -> Callable[[Trial], float]:
    """Return what foresees a trial's bound after a run of so many `seconds`.

    On a smooth problem the bound falls as the work to a power that grows with the degree. If the
    promotions to the highest rung fell short of their power, the problem is rough, and no degree
    is expected to do better than they did.
    """

    def rate(trial: Trial) -> float:
        return usual_rate(TileSettings.of(problem, trial.proposal.params).features)

    def foreseen(trial: Trial) -> float:
        """One network cannot be widened much further, so it stays as it is."""
        power = min(rate(trial), limit) if trial.proposal.refines else 0
        return float(promise_of(trial) * min(spent(trial) / seconds, 1) ** power)

    def spent(trial: Trial) -> float:
        """A promotion that had no room to go on has its parent's tiles, and so its cost."""
        assert trial.outcome is not None
        parent = trial.proposal.parent
        own = max(trial.outcome.seconds - trial.outcome.scoring_seconds, 1e-3)
        return own if parent is None else max(own, spent(trials[parent]))

    def limit_shown(trial: Trial, parent: Trial) -> float:
        growth = max(spent(trial) / spent(parent), PROMOTION / 2)
        power = log(sharp_of(parent) / sharp_of(trial), growth)
        return power if power < _NEARLY * rate(trial) else inf

    shown = [
        (t.proposal.rung, limit_shown(t, trials[parent]))
        for t in trials
        if t.proposal.refines
        and (parent := t.proposal.parent) is not None
        and EXACT < sharp_of(t) < sharp_of(trials[parent])
    ]
    _, limit = max(shown, default=(0, 0.0))
    return foreseen


def leaders_on_tiles(
    trials: Sequence[Trial], count: int, foreseen: Callable[[Trial], float] | None = None
) -> list[Trial]:
    """Return the trials to refine on. Time is worth more than variety, so each core gets one.

    They go by their short runs, unless their long ones can be `foreseen`.
    """
    ranked, families = sorted((t for t in trials if t.scores), key=sharp_of), dict[int, Trial]()
    for trial in sorted(ranked, key=promise_of):
        families.setdefault(trial.proposal.family, trial)
    # A promotion is kept only if its residuals are lower, so a family's last is its best.
    for trial in sorted(ranked, key=lambda trial: trial.proposal.rung):
        if trial.proposal.refines:
            families[trial.proposal.family] = trial
    if not families:
        return []
    first, *others = families.values()
    usual = next(
        (families[t.proposal.family] for t in trials if t.scores and t.proposal.refines), None
    )
    # Wider subnets gain more from a long run than a short one shows, so they come next.
    degree = first.proposal.params.get("degree", 0)
    leaders = [first, *sorted(others, key=lambda t: t.proposal.params.get("degree", 0) <= degree)]
    if foreseen:
        leaders.sort(key=lambda t: (t is not usual and is_far_off(t), foreseen(t)))
    # Runs that are all this far off cannot tell settings apart, so the first settings go on.
    if usual and is_far_off(first, FAR_OFF / 2):
        leaders.sort(key=lambda t: t is not usual)
    return sorted(leaders[: min(count, LEADERS)], key=lambda t: t.number)


def _refining(problem: Problem) -> str:
    """Name the step that refines: windows that size themselves, or clusters of residuals."""
    return "march" if problem.marching else "cluster"


def _near(leader: Trial, drawn: float, proposed: Sequence[Trial], space: Space) -> int:
    """Return the degree closest to the `drawn` one, among the least tried around the leader's.

    The degree changes a march far more than its other numbers do, and a distant one seldom wins.
    """
    own, (low, high) = int(leader.proposal.params["degree"]), space["degree"]
    tried = Counter(t.proposal.params.get("degree") for t in proposed if not t.proposal.rung)
    near = range(int(max(own - _REACH, low)), int(min(own + _REACH, high)) + 1)
    return min(near, key=lambda degree: (tried[degree], abs(degree - drawn)), default=own)


def _settings(
    problem: Problem, proposed: Sequence[Trial], seen: Sequence[Trial], score: str, seed: int
) -> Iterator[tuple[str, Params, dict[str, bool], int | None]]:
    """Yield origins, numbers, the kind of first tiles, and the trial that suggested them."""
    usual, space, has_fronts = (
        usual_params(problem),
        varied_space(problem),
        along_fronts(problem) is not None,
    )
    first = [t for t in seen if t.proposal.refines and t.proposal.rung == 0]
    if len(problem.domain.space) > 2 and suits_cells(problem):
        yield _refining(problem), params_of_cells(problem), _CELLS, None
    if has_fronts:
        yield "characteristic", usual, {"fronts": True}, None
    yield _refining(problem), usual, {"fronts": False}, None
    if first_cells(problem):
        yield _refining(problem), params_of_cells(problem), _CELLS, None
    leader = min((t for t in first if t.scores), key=promise_of, default=None)
    on_cells = leader.proposal.structure == _CELLS if leader else False
    usual, structure = (
        (params_of_cells(problem), _CELLS) if on_cells else (usual, {"fronts": has_fronts})
    )
    if on_cells:  # The mesh takes the place of the first grid.
        space = {
            name: ends
            for name, ends in space.items()
            if "_" not in name or name == "bandwidth_factor"
        }
    if "degree" in space:
        step = 4 if problem.dimension < 3 else 1 if on_cells else 2
        for degree in (usual["degree"] + step, usual["degree"] - step):
            yield (
                _refining(problem),
                usual | {"degree": max(degree, space["degree"][0])},
                structure,
                None,
            )
    values = objectives(first, score)
    ranked = sorted(first, key=lambda trial: values[trial.number])[:HISTORY]
    observed = [
        ({name: trial.proposal.params[name] for name in space}, values[trial.number])
        for trial in ranked
        if all(low <= trial.proposal.params[name] <= high for name, (low, high) in space.items())
    ]
    for params in draws_from_tpe(space, observed, seed):
        if problem.marching and first and "degree" in space:
            params["degree"] = _near(min(first, key=promise_of), params["degree"], proposed, space)
        like = next((t for t in ranked if (t.proposal.structure == _CELLS) == on_cells), None)
        yield (
            "optuna",
            usual | params,
            like.proposal.structure if like else structure,
            ranked[0].number if ranked else None,
        )


def proposal_of_tiles(
    problem: Problem, proposed: Sequence[Trial], seen: Sequence[Trial], score: str, seed: int
) -> Proposal | None:
    """Return a promotion if one is due, and else the next settings that have not been tried."""
    if promotion := _promoted(problem, proposed, seen):
        return promotion
    tried: list[tuple[Any, Any]] = [(t.proposal.params, t.proposal.structure) for t in proposed]
    for origin, params, structure, source in _settings(problem, proposed, seen, score, seed):
        if (params, structure) not in tried:
            fronts = along_fronts(problem) if structure["fronts"] else None
            roots = (
                cell_roots(problem)
                if structure == _CELLS
                else TileSettings.of(problem, params).roots(fronts)
            )
            tree = tree_to_json(roots.partition.root, problem)
            return Proposal(
                origin,
                tree,
                len(roots.tiles),
                len(proposed),
                dict(structure),
                dict(params),
                kind="shallow",
                derived_from=source,
            )
    return None
