"""Optuna's part: choose a promising family, and let TPE move its numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import isfinite

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from adaptive_dd.bounds.scores import finite, fits
from adaptive_dd.partition.files import tree_from_json
from adaptive_dd.partition.tree import Partition
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.schema import MAX_SUBDOMAINS
from adaptive_dd.proposers.ranking import best_fit_loss, bound_of, guarded_with, objectives
from adaptive_dd.proposers.structures import (
    Anchors,
    Candidate,
    Params,
    Space,
    Structure,
    Template,
    structure_from_json,
)
from adaptive_dd.store.optuna_study import quiet_optuna
from adaptive_dd.store.rows import Trial

HISTORY = 60
"""The most trials of a family that TPE is shown: its best, so that a proposal's cost is bounded."""

RANK_PER_REFINEMENT = 0.6
"""Each refinement that a family has had counts as falling this many places."""

_DRAWS = 6


def distributions(space: Space) -> dict[str, BaseDistribution]:
    return {
        name: IntDistribution(low, high)
        if isinstance(low, int) and isinstance(high, int)
        else FloatDistribution(low, high, log=getattr(space[name], "log", False))
        for name, (low, high, *_) in space.items()
    }


def candidates_from_optuna(
    problem: Problem, seen: Sequence[Trial], proposed: Sequence[Trial], score: str, seed: int
) -> Iterator[Candidate]:
    """Refine the families among `seen`, the leading and the least refined first.

    The guard moves with the study's best fit, so TPE gets a fresh history each time.
    """
    values = objectives(seen, score)
    families: dict[int, list[Trial]] = {}
    for trial in sorted(seen, key=lambda trial: values[trial.number]):
        if trial.proposal.params:
            families.setdefault(trial.proposal.family, []).append(trial)
    places = {family: place for place, family in enumerate(families)}
    spent = dict.fromkeys(families, 0.0)
    for trial in proposed:
        if trial.proposal.origin == "optuna" and trial.proposal.family in spent:
            spent[trial.proposal.family] += RANK_PER_REFINEMENT

    def priority(family: int) -> tuple[bool, float]:
        return families[family][0].proposal.structure.get("exact", False), places[family] + spent[
            family
        ]

    for family in sorted(families, key=priority):
        best = families[family][0]
        structure, anchored = _as_trained(best, problem)
        history = [t for t in families[family][:HISTORY] if not anchored]
        observed = [(t.proposal.params, values[t.number]) for t in history]
        space = structure.space(problem)
        observed = observed or [(dict.fromkeys(space, 0.0), values[best.number])]
        for params in draws_from_tpe(space, observed, seed):
            candidate = Candidate(
                "optuna",
                structure,
                tuple(params.items()),
                anchored,
                family=None if anchored else family,
                derived_from=best.number,
            )
            same_shape = params.get("slabs") == best.proposal.params.get("slabs")
            yield (
                replace(candidate, parent=best.number) if same_shape and best.scores else candidate
            )


def _as_trained(trial: Trial, problem: Problem) -> tuple[Structure, Anchors]:
    """Return a trial's structure. Shocks start where they were fitted, with their anchors."""
    if not (trial.proposal.anchors and trial.outcome):
        return structure_from_json(trial.proposal.structure, problem), ()
    partition = Partition(tree_from_json(trial.outcome.tree, problem))
    anchored = tuple((partition.cuts[index], anchor) for index, anchor in trial.proposal.anchors)
    return Template(partition, held=tuple(index for index, _ in trial.proposal.anchors)), anchored


def draws_from_tpe(
    space: Space, observed: Sequence[tuple[Params, float]], seed: int
) -> Iterator[dict[str, float | int]]:
    """Yield TPE's next few points, given points of `space` with their objectives."""
    kinds = distributions(space)
    with quiet_optuna():
        sampler = optuna.samplers.TPESampler(n_startup_trials=1, multivariate=True, seed=seed)
        study = optuna.create_study(sampler=sampler)
        study.add_trials(
            optuna.trial.create_trial(params=dict(params), distributions=kinds, value=value)
            for params, value in observed
        )
    for _ in range(_DRAWS if space else 0):
        yield study.ask(kinds).params


def as_optuna_trial(
    trial: Trial, earlier: Sequence[Trial], space: Space, prefix: str, score: str
) -> FrozenTrial:
    """Return a finished trial for the stored study, with a `prefix` to its family's own numbers.

    Its intermediate values are the objective after each rung that led to it, by their iterations.
    """
    proposal, outcome, value = trial.proposal, trial.outcome, bound_of(trial, score)
    assert outcome is not None
    params, kinds, is_recipe = (
        dict(proposal.params),
        distributions(space),
        proposal.kind == "recipe",
    )
    names = {n: n if is_recipe and not n.startswith("cut_") else prefix + n for n in kinds}
    if is_recipe:
        params["subdomains"], names["subdomains"] = proposal.subdomains, "subdomains"
        kinds["subdomains"] = IntDistribution(1, MAX_SUBDOMAINS, log=True)
    rungs, runs = {}, [trial]
    while runs[-1].proposal.rung and (source := runs[-1].proposal.derived_from) is not None:
        runs.append(earlier[source])
    for run in runs:
        if run.outcome and run.scores:
            rungs[run.outcome.iterations or run.proposal.rung] = bound_of(run, score)
    state = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED}.get(trial.state)
    figures = trial.scores and {
        "log10_theorem_bound": trial.scores.log10_theorem_bound,
        "sharp_bound": finite(trial.scores.overall.sharp_bound),
        "error_estimate": finite(trial.scores.overall.error_estimate),
        "error": trial.scores.overall.error,
    }
    frozen = optuna.trial.create_trial(
        state=TrialState.FAIL if state is None else state,
        value=value if isfinite(value) else None,
        params={names[name]: value for name, value in params.items()},
        distributions={names[name]: kind for name, kind in kinds.items()},
        intermediate_values=rungs,
        user_attrs={
            "origin": proposal.origin,
            "subdomains": proposal.subdomains,
            "rung": proposal.rung,
            "train_loss": finite(outcome.train_loss),
            "fit_loss": trial.fit_loss,
            "cuts": list(outcome.cuts),
            **(figures or {}),
        },
    )
    fitting = score == "sharp" or fits(
        trial.fit_loss, best_fit_loss(guarded_with(trial, [*earlier, trial]))
    )
    frozen.set_constraint("undertrained", 0.0 if fitting else 1.0)
    return frozen
