"""Decide each trial of a partition and its recipe, from the seed and the trials that it may see.

A *family* is a sketch of a partition, with the numbers that move its cuts and choose its recipe.
Every sketch is tried once. TPE then takes most turns, in the families that lead. One network is a
family too, with a fixed part of the turns, so that it competes with its own best recipe.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, compress, islice, takewhile
from math import exp, log

import numpy as np

from adaptive_dd.errors import InputError
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.partition.files import tree_from_json, tree_to_json
from adaptive_dd.partition.layout import lay_out, with_pinned
from adaptive_dd.partition.tree import Partition
from adaptive_dd.problem.model import Problem
from adaptive_dd.proposers.evidence import Evidence
from adaptive_dd.proposers.from_optuna import HISTORY, draws_from_tpe
from adaptive_dd.proposers.from_problem import candidate_at_random, candidates_from_problem
from adaptive_dd.proposers.from_trials import (
    ScoredTrial,
    candidates_from_clusters,
    candidates_from_theorem,
)
from adaptive_dd.proposers.proposer import is_sound
from adaptive_dd.proposers.ranking import objectives, sharp_of
from adaptive_dd.proposers.structures import Candidate, Params, Template
from adaptive_dd.proposers.xpinn.from_survey import Sketch, sketches_from
from adaptive_dd.proposers.xpinn.movable import Movable
from adaptive_dd.proposers.xpinn.rungs import is_single, on_rung, promotion
from adaptive_dd.proposers.xpinn.shocks import with_shocks_fitted
from adaptive_dd.recipes.drafting import Choice, choices_for
from adaptive_dd.store.rows import TRAINER_FAILED, Attachment, Proposal, Trial

SINGLE_SHARE = 0.2
"""One network's part of the trials. It has under half as many numbers to choose as a partition."""

FIRST_SKETCHES = 6
"""So many sketches come before TPE's first turn, and two more after each. A short search then has
turns of both."""

REDRAWING_SHARE = 0.15
"""For each of TPE's trials, so many redraw the leader by its clusters or by the theorem."""

PATIENCE = 0.12
"""A family that has had n trials counts as (1 + n)^PATIENCE times worse than its best, so that a
close second gets turns, and one far behind gets none."""

TRUST_RADIUS = 0.3
"""TPE draws within this share of each range from the trials closest to the survey. Over the
whole space, with some dozens of trials, its kernels are so wide that it draws almost at random."""

MOVED_OF_RECIPE, MOVED_OF_CUTS = 3.5, 1.5
"""A trial moves about so many numbers. Near a good point most moves do harm, so moving all twenty
at once hides the one that would gain."""

_RANDOM_TRIES, _CENTRED, _SWITCH_CHANCE = 10, 3, 0.06


def movable_of(problem: Problem, structure: Mapping[str, object]) -> Movable:
    partition = Partition(tree_from_json(structure["tree"], problem))
    return Movable(problem, partition, bool(structure["exact"]))


def space_of(movable: Movable) -> dict[str, Choice]:
    return movable.choices | choices_for(lay_out(movable.problem, movable.partition))


def _is_trainers_fault(trial: Trial) -> bool:
    return bool(trial.outcome and (trial.outcome.failure or "").startswith(TRAINER_FAILED))


def _middle(choice: Choice, values: Sequence[float]) -> float:
    if isinstance(choice.low, int):
        return values[0]
    mean = float(np.exp(np.log(values).mean()) if choice.log else np.mean(values))
    return values[0] if len(set(values)) == 1 else mean


def _around(choice: Choice, middle: float) -> Choice:
    """Return the part of a range that lies near `middle`. A switch keeps both of its values."""
    if isinstance(choice.low, int):
        return choice
    forth, back = (log, exp) if choice.log else (float, float)
    reach = TRUST_RADIUS * (forth(choice.high) - forth(choice.low))
    low, high = back(forth(middle) - reach), back(forth(middle) + reach)
    return choice._replace(low=max(low, choice.low), high=min(high, choice.high))


def _some_of(space: Mapping[str, Choice], rng: np.random.Generator) -> list[str]:
    """Return the numbers that one trial moves: a few of the recipe's, and fewer of the cuts'."""
    cuts = sum(name.startswith("cut_") for name in space)
    chances = [
        _SWITCH_CHANCE
        if isinstance(choice.low, int)
        else min(MOVED_OF_CUTS / cuts, 0.5)
        if name.startswith("cut_")
        else MOVED_OF_RECIPE / (len(space) - cuts)
        for name, choice in space.items()
    ]
    while not (moved := rng.random(len(space)) < chances).any():
        pass
    return list(compress(space, moved))


class RecipeSearch:
    def __init__(
        self,
        problem: Problem,
        seed: int,
        score: str,
        attachments: Callable[[Trial, Attachment], bytes | None],
    ) -> None:
        self._problem, self._seed, self._score, self._attachments = (
            problem,
            seed,
            score,
            attachments,
        )
        self._sketches: dict[int | None, list[Sketch]] = {}

    def _sketch_of(self, candidate: Candidate) -> Sketch:
        structure, problem = candidate.structure, self._problem
        params = dict.fromkeys(structure.space(problem), 0.0) | dict(candidate.params)
        is_exact = isinstance(structure, Template) and structure.exact
        source = candidate.parent if candidate.derived_from is None else candidate.derived_from
        partition = structure.build(problem, params)
        if candidate.anchored and is_sound(problem, candidate.origin, partition):
            partition = with_shocks_fitted(problem, partition, candidate.anchored)
        return Sketch(candidate.origin, partition, is_exact, source)

    def sketches(self, done: Sequence[Trial]) -> list[Sketch]:
        """Return the user's partitions, those along breaks in the data, and then the survey's.

        The baseline brings the survey with it. Without one, the problem's own slabs stand in.
        """
        first = next((t for t in done if t.proposal.origin == "baseline" and t.scores), None)
        if (key := first.number if first else None) not in self._sketches:
            content = first and self._attachments(first, "survey")
            given = map(self._sketch_of, candidates_from_problem(self._problem))
            self._sketches[key] = [s for s in given if s.origin != "slabs" or not content]
            if content:
                survey = Corrected.tiles_from_bytes(content, self._problem)
                self._sketches[key] += sketches_from(survey, self._seed % 2**32)
        return self._sketches[key]

    def propose(self, proposed: Sequence[Trial], seen: Sequence[Trial]) -> Proposal:
        """Return the trial after `proposed`; `seen` are the first of those, all finished."""
        rng, number = np.random.default_rng([self._seed, len(proposed)]), len(proposed)
        # Failures before the first success say that a trainer was broken, not that a cut was bad.
        void = {t.number for t in takewhile(_is_trainers_fault, seen)}
        tried, done = ([t for t in on_rung(x, 0) if t.number not in void] for x in (proposed, seen))
        if not any(map(is_single, tried)):
            return self._first(Sketch("baseline", Partition()), 0, [], [])  # type: ignore[return-value]
        found = promotion(proposed, seen)
        tuned = sum(t.proposal.origin == "optuna" and not is_single(t) for t in tried)
        founded = [t for t in tried if t.proposal.family == t.number and t.number]
        redrawn = sum(t.proposal.derived_from is not None for t in founded)
        if not found and sum(map(is_single, tried)) < SINGLE_SHARE * (len(tried) - 1):
            found = self._tuned([t for t in done if is_single(t)], tried, rng)
        if not found and len(founded) - redrawn < FIRST_SKETCHES + 2 * tuned:
            found = self._untried(iter(self.sketches(done)), number, tried, done)
        if not found and redrawn + 1 <= REDRAWING_SHARE * tuned:
            found = self._untried(self.redrawings(done, redrawn, rng), number, tried, done)
        found = found or self._tuned([t for t in done if not is_single(t)], tried, rng)
        at_random = (candidate_at_random(self._problem, rng) for _ in range(_RANDOM_TRIES))
        found = found or self._untried(map(self._sketch_of, at_random), number, tried, done)
        found = found or self._tuned([t for t in done if is_single(t)], tried, rng)
        return found or self._first(Sketch("repeat", Partition()), 0, [], [])  # type: ignore[return-value]

    def _untried(
        self, sketches: Iterator[Sketch], number: int, tried: Sequence[Trial], done: Sequence[Trial]
    ) -> Proposal | None:
        proposals = (self._first(sketch, number, tried, done) for sketch in sketches)
        return next(filter(None, proposals), None)

    def _first(
        self, sketch: Sketch, family: int, tried: Sequence[Trial], done: Sequence[Trial]
    ) -> Proposal | None:
        """Found a family, if it is new and within the limits. It inherits its source's recipe."""
        problem = self._problem
        partition = with_pinned(problem, sketch.partition)
        tree = tree_to_json(partition.root, problem)
        if any(tree in (t.proposal.tree, t.proposal.structure["tree"]) for t in tried):
            return None
        source = next((t.proposal for t in done if t.number == sketch.derived_from), None)
        if source and source.subdomains == partition.count:  # The cut that was to be added missed.
            return None
        if family and not is_sound(problem, sketch.origin, partition):
            return None
        space = space_of(Movable(problem, partition, sketch.exact))
        params = source.params if source else {}
        if "overlap" in space and not source:  # Sketches take turns with overlap and without.
            params = {"overlap": space["overlap"].usual * (len(tried) % 2)}
        inherited = {n: x for n, x in params.items() if n in space and not n.startswith("cut_")}
        return Proposal(
            sketch.origin,
            tree,
            partition.count,
            family,
            {"tree": tree, "exact": sketch.exact},
            {name: choice.usual for name, choice in space.items()} | inherited,
            kind="recipe",
            derived_from=sketch.derived_from,
        )

    def redrawings(
        self, done: Sequence[Trial], turn: int, rng: np.random.Generator
    ) -> Iterator[Sketch]:
        """Cut out the leader's clusters of residuals or, every third turn, follow the theorem."""
        problem = self._problem
        for trial in sorted((t for t in done if t.scores), key=sharp_of)[:2]:
            if not (trial.scores and (content := self._attachments(trial, "evidence"))):
                continue
            partition = Partition(tree_from_json(trial.proposal.tree, problem))
            scored = ScoredTrial(
                trial.number, partition, trial.scores, Evidence.from_bytes(content)
            )
            by_clusters = candidates_from_clusters(problem, scored, turn, int(rng.integers(2**31)))
            by_theorem = (
                candidates_from_theorem(problem, scored) if trial.scores.subnets else iter(())
            )
            ways = (by_theorem, by_clusters) if turn % 3 == 2 else (by_clusters, by_theorem)
            yield from (self._sketch_of(c)._replace(exact=False) for c in islice(chain(*ways), 8))

    def draws(
        self, space: dict[str, Choice], family: Sequence[Trial], rng: np.random.Generator
    ) -> Iterator[dict[str, float]]:
        """Yield TPE's next points. The guard on the theorem goes by the family's own best loss."""
        values, closest = objectives(family, self._score), sorted(family, key=sharp_of)
        best = sorted(family, key=lambda trial: values[trial.number])[:HISTORY]
        centre = closest[: min(len(family) // 5 + 1, _CENTRED)]
        middle = {n: _middle(c, [t.proposal.params[n] for t in centre]) for n, c in space.items()}
        near = {name: _around(space[name], middle[name]) for name in _some_of(space, rng)}

        def held(params: Params) -> Params:
            return {name: min(max(params[name], c.low), c.high) for name, c in near.items()}

        observed = [(held(trial.proposal.params), values[trial.number]) for trial in best[::-1]]
        return (middle | draw for draw in draws_from_tpe(near, observed, int(rng.integers(2**31))))

    def _tuned(
        self, done: Sequence[Trial], tried: Sequence[Trial], rng: np.random.Generator
    ) -> Proposal | None:
        """Let Optuna move the numbers of the family whose turn it is."""
        problem, families = self._problem, dict[int, list[Trial]]()
        for trial in sorted(done, key=sharp_of):
            families.setdefault(trial.proposal.family, []).append(trial)
        had = np.bincount([trial.proposal.family for trial in tried])
        for family in sorted(
            families, key=lambda k: sharp_of(families[k][0]) * (1 + had[k]) ** PATIENCE
        ):
            best = families[family][0]
            movable = movable_of(problem, best.proposal.structure)
            for params in self.draws(space_of(movable), families[family], rng):
                partition = movable.at(params)
                try:
                    lay_out(problem, partition)
                except InputError:
                    continue
                tree, structure = tree_to_json(partition.root, problem), best.proposal.structure
                return Proposal(
                    *("optuna", tree, partition.count, family, structure, params),
                    kind="recipe",
                    derived_from=best.number,
                )
        return None
