"""Decide each trial: a pure function of the seed, its number, and the trials that it may see."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from statistics import median
from typing import Literal

import numpy as np

from adaptive_dd.errors import InputError
from adaptive_dd.geometry.patches import NUDGE
from adaptive_dd.partition.files import tree_from_json, tree_to_json
from adaptive_dd.partition.layout import lay_out, with_pinned
from adaptive_dd.partition.tree import Partition
from adaptive_dd.problem.model import Problem
from adaptive_dd.proposers.evidence import Evidence
from adaptive_dd.proposers.from_optuna import candidates_from_optuna
from adaptive_dd.proposers.from_problem import candidate_at_random, candidates_from_problem
from adaptive_dd.proposers.from_trials import (
    ScoredTrial,
    candidates_from_clusters,
    candidates_from_theorem,
)
from adaptive_dd.proposers.ranking import leader
from adaptive_dd.proposers.structures import Candidate, Template, cut_axes
from adaptive_dd.store.rows import Attachment, Proposal, Study, Trial

MIN_SHARE = 0.002
"""The least share of the domain in a proposed subdomain, unless the problem itself draws it."""

HOPELESS = 100.0
"""Halfway, a trial this many times worse than the best, and worse than the median, is pruned."""

_ROTATION = ("cluster", "problem", "cluster", "theorem", "cluster", "position")
_RANDOM_TRIES, _FIRST_FEW = 30, 16


def horizon(number: int, workers: int) -> int:
    """Return how many trials a trial may see: always those, however the workers' timing falls.

    Past the first few, the lag is doubled, so that one slow trial does not idle the others.
    """
    first_few = min(6 * workers, _FIRST_FEW)
    return max(0, min(number + 1, first_few) - workers, number + 2 - 2 * workers)


class Proposer:
    """Proposes for deep subnets. The kind `as_given` trains the baseline and the user's own."""

    def __init__(
        self,
        problem: Problem,
        study: Study,
        attachments: Callable[[Trial, Attachment], bytes | None],
        as_given: Literal["deep", "either"] = "deep",
    ) -> None:
        self._kind_as_given = as_given
        self._problem, self._study, self._attachments = problem.blind, study, attachments
        self._tried: set[str] = set()
        self._counted = 0

    @cached_property
    def _from_problem(self) -> list[Candidate]:
        return candidates_from_problem(self._problem)

    def propose(self, proposed: Sequence[Trial], seen: Sequence[Trial]) -> Proposal:
        """Return the trial after `proposed`; `seen` are the first of those, all finished."""
        number = len(proposed)
        self._tried |= {json.dumps(trial.proposal.tree) for trial in proposed[self._counted :]}
        self._counted = number
        rng, problem = np.random.default_rng([self._study.seed, number]), self._problem
        proposed, seen = ([t for t in each if not t.proposal.refines] for each in (proposed, seen))
        for candidate in self._candidates(proposed, seen, rng) if number else ():
            if proposal := self._realised(candidate, number, seen):
                return proposal
        # Trial 0, or a search whose limits leave no new partition: the baseline, seeded anew.
        baseline = with_pinned(problem, Partition())
        tree = tree_to_json(baseline.root, problem)
        structure = Template(Partition()).to_json(problem)
        origin = "repeat" if number else "baseline"
        return Proposal(origin, tree, baseline.count, 0, structure, kind=self._kind_as_given)

    def _candidates(
        self, proposed: Sequence[Trial], seen: Sequence[Trial], rng: np.random.Generator
    ) -> Iterator[Candidate]:
        problem, study, seed = self._problem, self._study, int(rng.integers(2**31))
        origins = [trial.proposal.origin for trial in proposed]
        yield from (candidate for candidate in self._from_problem if candidate.origin == "user")
        if 3 * origins.count("optuna") <= len(origins) and len(origins) >= 3:
            yield from candidates_from_optuna(problem, seen, proposed, study.score, seed)
        explored = len(origins) - origins.count("optuna") - origins.count("user") - 1
        if explored < 2:
            yield from self._from_problem
        turn = _ROTATION[max(explored - 2, 0) % len(_ROTATION)]
        if turn == "problem":
            yield from self._from_problem
        if turn != "position":
            leaders = [leader(seen, "sharp"), leader(seen, study.score)]
            if turn == "theorem" and (scored := self._scored(leaders[::-1])):
                yield from candidates_from_theorem(problem, scored)
            clustered = origins.count("cluster")
            if scored := self._scored([*seen[: 1 - clustered % 2], *leaders]):
                for shift in range(2):
                    yield from candidates_from_clusters(
                        problem, scored, clustered // 2 + shift, seed
                    )
        yield from chain(
            self._from_problem[: 0 if turn == "position" else None],
            (candidate_at_random(problem, rng) for _ in range(_RANDOM_TRIES)),
        )

    def _scored(self, candidates: Sequence[Trial | None]) -> ScoredTrial | None:
        for trial in candidates:
            if (
                trial
                and trial.outcome
                and trial.scores
                and (content := self._attachments(trial, "evidence"))
            ):
                partition = Partition(tree_from_json(trial.outcome.tree, self._problem))
                return ScoredTrial(
                    trial.number, partition, trial.scores, Evidence.from_bytes(content)
                )
        return None

    def _realised(
        self, candidate: Candidate, number: int, seen: Sequence[Trial]
    ) -> Proposal | None:
        """Return the candidate as a proposal, if it is new and within the limits."""
        problem, space = self._problem, candidate.structure.space(self._problem)
        params = dict.fromkeys(space, 0.0) | dict(candidate.params)
        if any(not low <= params[name] <= high for name, (low, high) in space.items()):
            return None
        partition = with_pinned(problem, candidate.structure.build(problem, params))
        tree = tree_to_json(partition.root, problem)
        if json.dumps(tree) in self._tried or not is_sound(problem, candidate.origin, partition):
            return None
        cuts = partition.cuts
        anchors = tuple(
            (cuts.index(cut), anchor) for cut, anchor in candidate.anchored if cut in cuts
        )
        family = number if candidate.family is None else candidate.family
        spared = candidate.origin == "user" or anchors
        return Proposal(
            candidate.origin,
            tree,
            partition.count,
            family,
            candidate.structure.to_json(problem),
            params,
            anchors,
            candidate.parent,
            None if spared else _pruning_threshold(seen),
            self._kind_as_given if candidate.origin == "user" else "deep",
            derived_from=candidate.parent
            if candidate.derived_from is None
            else candidate.derived_from,
        )


def is_sound(problem: Problem, origin: str, partition: Partition) -> bool:
    """Tell whether a proposed partition keeps to the limits, and has no sliver."""
    if origin != "user" and partition.count > problem.search.max_deep_subdomains:
        return False
    try:
        layout = lay_out(problem, partition)
    except InputError:
        return False
    if origin == "user":
        return True
    barred = np.delete(np.arange(problem.dimension), cut_axes(problem))
    rng = np.random.default_rng(0)
    for cut in set(partition.cuts) - set(problem.pinned) if len(barred) else ():
        normals = (
            p.locate(rng.random((16, p.dimension)))[1] for p in cut.patches(problem.dimension)
        )
        if any(np.abs(normal[:, barred]).max() > NUDGE for normal in normals):
            return False
    thinnest = lay_out(problem, with_pinned(problem, Partition())).shares.min()
    drawn = origin in ("jump", "characteristic")
    return drawn or layout.shares.min() >= min(MIN_SHARE, thinnest / 4)


def _pruning_threshold(seen: Sequence[Trial]) -> float | None:
    losses = [
        t.outcome.halfway_loss for t in seen if t.outcome and t.outcome.halfway_loss is not None
    ]
    return max(HOPELESS * min(losses), median(losses)) if len(losses) >= 3 else None
