"""Train a partition by its recipe, from scratch or from given subnets: a function of a seed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Any, NamedTuple

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.fits.checkpoint import Checkpoint
from adaptive_dd.fits.fit import Fit
from adaptive_dd.loss.residuals import Diverged, Residuals, Sites
from adaptive_dd.loss.tally import tally
from adaptive_dd.loss.terms import Term
from adaptive_dd.networks.subnet import Subnet
from adaptive_dd.partition.layout import Layout
from adaptive_dd.problem.model import Problem
from adaptive_dd.recipes.packing import Packed
from adaptive_dd.recipes.places import pool_of, split_by_reach
from adaptive_dd.recipes.recipe import Recipe, recipe_to_json, windows_of
from adaptive_dd.recipes.sampling import POOL_TIMES, STEPS_PER_ROUND, draw
from adaptive_dd.recipes.size import sizes_of

LBFGS_STEPS_PER_DRAW = 500
"""L-BFGS needs a loss that stays the same, so its points change seldom."""

LBFGS_HISTORY = 50
_BYTES_PER_POINT = 400
"""A point of a pool, with its cells and the copies that drawing it makes."""

_HISTORY = 64


class Round(NamedTuple):
    """Some steps of one stage. `draws` has a row for each of the first steps with new points."""

    loss: Packed
    draws: Array
    rates: Array
    taken: int


@dataclass(frozen=True)
class Run:
    """One training to be done. Each subnet takes `epochs` steps, from its `start` if given."""

    layout: Layout
    recipe: Recipe
    epochs: int
    seed: int
    start: Sequence[Subnet] | None = None


def precision_of(problem: Problem) -> Any:
    """Adam's noise is far above the rounding of float32, but L-BFGS's line search stalls in it."""
    return np.float64 if problem.training.optimizer == "lbfgs" else np.float32


class Training:
    """The state of a run. An engine takes its `rounds`, and changes `weights` and `moments`."""

    def __init__(self, run: Run, memory: float = inf) -> None:
        problem, self.run = run.layout.problem, run
        self._rng, self._memory = np.random.default_rng(run.seed), memory
        sizes, activation = sizes_of(problem), problem.network.activation
        self._subnets = [
            run.start[k].reframed(frame)
            if run.start
            else Subnet.initial(sizes, activation, frame, int(self._rng.integers(2**31)))
            for k, frame in enumerate(run.recipe.frames)
        ]
        self._windows = windows_of(run.layout, run.recipe.overlap)
        self._history: list[tuple[int, dict[str, float]]] = []
        self._sample: list[tuple[Sequence[Term], Sites]] = []
        self.weights = np.array([each.weights for each in self._subnets], precision_of(problem))
        self.moments = np.zeros((2, *self.weights.shape))

    def _loss(self, stage: int) -> Packed:
        layout, recipe = self.run.layout, self.run.recipe
        places = recipe.places_in(stage)
        most = self._memory / _BYTES_PER_POINT / sum(place.count for place in places)
        if most < 1:
            raise MemoryError("so many points do not fit into the memory; allow more with --memory")
        times = int(min(POOL_TIMES, most)) if recipe.redrawn else 1
        pools = [pool_of(layout, place, times, self._rng) for place in places]
        self._sample += [(pool.place.terms, pool.thinned()) for pool in pools]
        if self._windows:
            pools = list(split_by_reach(pools, self._windows))
        free, dtype = recipe.order[stage], self.weights.dtype
        return Packed(layout.problem, pools, self._subnets, free, self._windows, dtype)

    def _draws(self, loss: Packed, steps: int) -> Array:
        recipe, tables = self.run.recipe, loss.tables
        draws = np.zeros((steps * recipe.redrawn, len(tables.drawn)), np.int32)
        if len(draws):
            uniform = self._rng.random(draws.shape, np.float32)
            draw(tables.places, loss.scratch.squares, recipe.focus, uniform, draws, tables.emphasis)
        return draws

    def rounds(self) -> Iterator[Round]:
        run, recipe = self.run, self.run.recipe
        is_adam = run.layout.problem.training.optimizer == "adam"
        length = STEPS_PER_ROUND if is_adam else LBFGS_STEPS_PER_DRAW
        rates, starts = recipe.schedule.rates(run.epochs), range(0, run.epochs, length)
        noted = {*starts[:: len(starts) * len(recipe.order) // _HISTORY + 1], starts[-1]}
        for stage, free in enumerate(recipe.order):
            for k in free:
                if (source := recipe.starts_from[k]) is not None and not run.start:
                    self.weights[k] = self.weights[source]
            loss = self._loss(stage)
            for taken in starts:
                own = rates[taken : taken + length]
                yield Round(loss, self._draws(loss, len(own) if is_adam else 1), own, taken)
                if not np.isfinite(loss.scratch.losses.sum() + self.weights.sum()):
                    raise Diverged(f"training diverged: {loss.worst_term().title} is not finite")
                if taken in noted:
                    self._history.append((stage * run.epochs + taken + len(own), loss.by_term()))

    def fit(self) -> Fit:
        """Return the subnets as they stand. The theorem's sample is a step's share of each pool."""
        layout, problem = self.run.layout, self.run.layout.problem
        subnets = tuple(
            replace(subnet, weights=weights.astype(float))
            for subnet, weights in zip(self._subnets, self.weights, strict=True)
        )
        checkpoint = Checkpoint(
            subnets,
            problem.scales,
            self.run.seed,
            iteration=self.run.epochs,
            history=tuple(self._history),
            recipe=recipe_to_json(layout, self.run.recipe),
        )
        fit = Fit(problem, layout.partition, checkpoint)
        tallies = tally(Residuals(problem, self._sample), layout.count, fit.jets_for)
        return replace(fit, checkpoint=replace(checkpoint, tallies=tuple(tallies)))


def _with_lbfgs(
    training: Training, gradient: Callable[[Packed, Array], tuple[float, Array]]
) -> None:
    """Run torch's L-BFGS. An epoch is one evaluation, so that line searches count as work."""
    import torch

    for loss, draws, rates, taken in training.rounds():
        free = loss.tables.free
        if not taken:
            flat = torch.tensor(training.weights[free].ravel())
            optimizer = torch.optim.LBFGS(
                [flat],
                training.run.recipe.schedule.rate,
                tolerance_grad=0,
                tolerance_change=0,
                history_size=LBFGS_HISTORY,
                line_search_fn="strong_wolfe",
            )

        def closure(loss: Packed = loss, flat: torch.Tensor = flat, free: Array = free) -> float:
            training.weights[free] = flat.numpy().reshape(free.sum(), -1)
            value, slopes = gradient(loss, training.weights)
            flat.grad = torch.from_numpy(slopes[free].ravel())
            return value

        if len(draws):
            loss.tables.drawn[:] = draws[0]
            # A change of gradient that comes from new points would pass for curvature.
            optimizer.state.clear()
        optimizer.param_groups[0].update(max_iter=len(rates), max_eval=len(rates))
        optimizer.step(closure)
        training.weights[free] = flat.numpy().reshape(free.sum(), -1)


def uses_torch(problem: Problem) -> bool:
    return (problem.training.backend, problem.training.device) != ("numba", "cpu")


def trained(runs: Sequence[Run], memory: float = inf) -> list[Fit]:
    """Carry out runs of one problem: in turn with the kernel, or as one batch with torch."""
    problem, trainings = runs[0].layout.problem, [Training(run, memory / len(runs)) for run in runs]
    settings, in_batch = problem.training, uses_torch(problem)
    if in_batch:
        from adaptive_dd.recipes import in_torch
    if settings.optimizer == "lbfgs":
        for training in trainings:
            _with_lbfgs(training, in_torch.gradient if in_batch else Packed.gradient)
    elif in_batch:
        in_torch.descend_together(trainings, settings.device)
    else:
        for training in trainings:
            state, betas = (training.weights, training.moments), training.run.recipe.betas
            for loss, draws, rates, taken in training.rounds():
                loss.descend(state[0], draws, state[1], rates, betas, taken)
    return [training.fit() for training in trainings]
