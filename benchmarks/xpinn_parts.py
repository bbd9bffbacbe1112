"""What each part of the search for an XPINN adds: python -m benchmarks.xpinn_parts PART [CASE ...]

`search` runs the first trials of `benchmarks.xpinn`'s search again with one part changed. Trials
have equal work, and one that two searches share is trained once. Each search's best short run is
then trained again on new seeds, so that luck in choosing it does not count.
`theorem` tries the theorem's terms for sharing out the points, and as a penalty on the norms.
`kernel` times a gradient against nested autograd.
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from statistics import geometric_mean
from typing import Any

import numpy as np
import torch
from optuna.samplers import RandomSampler
from optuna.study import create_study

import adaptive_dd
from adaptive_dd.arrays import Array
from adaptive_dd.bounds.theorem import theorem_bound
from adaptive_dd.execution.task import Report, Task
from adaptive_dd.execution.trial import run
from adaptive_dd.export.xpinn_script import xpinn_source
from adaptive_dd.fits.fit import Fit
from adaptive_dd.networks.subnet import Subnet
from adaptive_dd.partition.layout import Layout
from adaptive_dd.planning.budget import trial_budget
from adaptive_dd.problem.model import Problem
from adaptive_dd.proposers.from_optuna import distributions
from adaptive_dd.proposers.ranking import sharp_of
from adaptive_dd.proposers.xpinn.from_survey import Sketch
from adaptive_dd.proposers.xpinn.search import RecipeSearch
from adaptive_dd.recipes.drafting import Choice
from adaptive_dd.recipes.recipe import Recipe
from adaptive_dd.recipes.training import Run, Training, trained
from adaptive_dd.store.optuna_study import quiet_optuna
from adaptive_dd.store.record import Record
from adaptive_dd.store.rows import Attachment, Proposal, Trial
from adaptive_dd.store.workspace import Workspace
from benchmarks.harness import cpu_seconds, one_thread, publish
from benchmarks.xpinn import CASES, FIRST_NEW_SEED, WORKSPACE, found, searched

PENALTIES = (1e-4, 1e-3)


class AtRandom(RecipeSearch):
    def draws(
        self, space: dict[str, Choice], family: Sequence[Trial], rng: np.random.Generator
    ) -> Iterator[dict[str, float]]:
        with quiet_optuna():
            study = create_study(sampler=RandomSampler(int(rng.integers(2**31))))
        return (study.ask(distributions(dict(space))).params for _ in range(6))


class WithoutClusters(RecipeSearch):
    def sketches(self, done: Sequence[Trial]) -> list[Sketch]:
        return [sketch for sketch in super().sketches(done) if sketch.origin != "cluster"]

    def redrawings(self, *given: Any) -> Iterator[Sketch]:
        return (sketch for sketch in super().redrawings(*given) if sketch.origin != "cluster")


SEARCHES = {
    "as it is": (RecipeSearch, "theorem"),
    "sharp bound as objective": (RecipeSearch, "sharp"),
    "random draws": (AtRandom, "theorem"),
    "no clusters": (WithoutClusters, "theorem"),
}


class Trials:
    """Trains proposals, unless the kept search or another of these has done so."""

    def __init__(self, case: str) -> None:
        self.problem, name = adaptive_dd.load_problem(case), searched(case).name
        record = Record(Workspace.at(WORKSPACE))
        study, self._reports = record.status_of(name).study, dict[str, Report]()
        for trial in record.trials(study):
            names: tuple[Attachment, ...] = ("evidence", "survey")
            held = {n: content for n in names if (content := record.attachment(study, trial, n))}
            if trial.outcome and not trial.round:
                self._reports[self._key(trial.proposal)] = Report(trial.outcome, held)

    def _key(self, proposal: Proposal) -> str:
        return json.dumps([asdict(proposal)[key] for key in ("tree", "params", "rung")])

    def train(self, proposal: Proposal, seed: int) -> Report:
        return run(Task(self.problem.source, proposal, seed, trial_budget(self.problem), 600))

    def report(self, proposal: Proposal, seed: int = 0) -> Report:
        if (key := self._key(proposal)) not in self._reports:
            self._reports[key] = self.train(proposal, seed)
        return self._reports[key]

    def best_of(self, kind: type[RecipeSearch], score: str, count: int) -> Proposal:
        """Return the best of so many trials on the first rung. Promotions steer no proposal."""
        search = kind(
            self.problem.blind, 0, score, lambda t, n: self.report(t.proposal).attachments.get(n)
        )
        trials: list[Trial] = []
        while sum(not trial.proposal.rung for trial in trials) < count:
            proposal = search.propose(trials, trials)
            source = trials[proposal.derived_from or 0].proposal if proposal.rung else proposal
            trials.append(Trial(len(trials), proposal, self.report(source, len(trials)).outcome))
        return min((t for t in trials if not t.proposal.rung), key=sharp_of).proposal


def searches(cases: Sequence[str], count: int, seeds: int) -> None:
    rows = []
    for case in cases:
        trials, errors = Trials(case), dict[str, float]()
        row = []
        for kind, score in SEARCHES.values():
            best = trials.best_of(kind, score, count)
            if repr(best) not in errors:
                runs = (trials.train(best, FIRST_NEW_SEED + k).outcome.scores for k in range(seeds))
                errors[repr(best)] = geometric_mean(
                    each.overall.error or 1 for each in runs if each
                )
            row.append(errors[repr(best)])
        rows.append([case, row[0], *(error / row[0] for error in row[1:])])
        print(*rows[-1], flush=True)
    means = [geometric_mean(column) for column in list(zip(*rows, strict=True))[1:]]
    publish("xpinn-searches", ["case", *SEARCHES], [*rows, ["geometric mean", *means]])


def _shared_by_theorem(recipe: Recipe, fit: Fit) -> Recipe:
    """With gaps C_k / sqrt(n_k), the sum over the volumes v_k is least at n_k ~ (v_k C_k)^(2/3)."""
    subnets = theorem_bound(fit)[1]
    logs = np.array([s.log_residual_gap + np.log(s.n_residual) / 2 for s in subnets])
    shares = (fit.layout.shares * np.exp(logs - logs.max())) ** (2 / 3)
    counts = shares / shares.sum() * sum(subnet.n_residual for subnet in subnets)
    inside = (
        replace(p, count=max(round(n), 16)) for p, n in zip(recipe.places, counts, strict=False)
    )
    return replace(recipe, places=(*inside, *recipe.places[len(subnets) :]))


def _penalised(run: Run, shapes: Subnet, strength: float) -> Fit:
    """After each round, descend log(prod of spectral norms) apart from Adam, as AdamW does."""
    training = Training(run)
    for loss, draws, rates, taken in training.rounds():
        loss.descend(training.weights, draws, training.moments, rates, run.recipe.betas, taken)
        for k in np.flatnonzero(loss.tables.free):
            for matrix, bias in replace(shapes, weights=training.weights[k]).layers:
                left, norms, right = np.linalg.svd(np.column_stack([matrix, bias]))
                step = strength * rates.sum() * np.outer(left[:, 0], right[0]) / norms[0]
                matrix -= step[:, :-1]
                bias -= step[:, -1]
    return training.fit()


def _theorem_row(problem: Problem, layout: Layout, recipe: Recipe, seeds: int) -> Array:
    assert problem.reference is not None
    epochs, rows = round(trial_budget(problem).iterations), []
    for seed in range(FIRST_NEW_SEED, FIRST_NEW_SEED + seeds):
        usual = Run(layout, recipe, epochs, seed)
        fits = trained([usual])
        fits += trained([replace(usual, recipe=_shared_by_theorem(recipe, fits[0]))])
        fits += [
            _penalised(usual, fits[0].checkpoint.subnets[0], strength) for strength in PENALTIES
        ]
        rows.append([problem.reference.errors(fit.values)[0] for fit in fits])
    errors: Array = np.exp(np.log(rows).mean(axis=0))
    return np.r_[errors[0], errors[1:] / errors[0]]


def _best(case: str) -> tuple[Problem, Layout, Recipe]:
    problem, result = adaptive_dd.load_problem(case), searched(case)
    assert result.best is not None
    return problem, *found(problem, result, result.best["number"])


def theorem(cases: Sequence[str], seeds: int) -> None:
    table = np.array([_theorem_row(*_best(case), seeds) for case in cases])
    table = np.vstack([table, np.exp(np.log(table).mean(axis=0))])
    rows = [
        [case, *row] for case, row in zip([*cases, "geometric mean"], table.tolist(), strict=True)
    ]
    penalties = (f"penalty {strength:g}" for strength in PENALTIES)
    publish("xpinn-theorem", ["case", "error", "points by the theorem", *penalties], rows)


def _seconds_of_gradients(layout: Layout, recipe: Recipe) -> tuple[float, float]:
    """Return the time of one gradient of all subnets: by the exported script, and by the kernel."""
    together = replace(recipe, order=(tuple(range(layout.count)),))
    training, script = Training(Run(layout, together, 1, 0)), {"__name__": "script"}
    loss = next(training.rounds()).loss
    exec(xpinn_source(training.fit(), {}), script)
    model, terms = script["XPINN"](), [script["Term"](*line) for line in script["LOSS"]]  # type: ignore[operator]
    rows = {term: term.draws(1)[0] for term in terms}

    def by_autograd() -> None:
        total = script["total_loss"](model, together.order[0], terms, rows)  # type: ignore[operator]
        torch.autograd.grad(total, list(model.parameters()), allow_unused=True)

    return cpu_seconds(by_autograd, 20), cpu_seconds(lambda: loss.gradient(training.weights), 20)


def kernel(cases: Sequence[str]) -> None:
    rows = []
    for case in cases:
        problem, result = adaptive_dd.load_problem(case), searched(case)
        for trial in filter(None, (result.baseline, result.best)):
            slow, fast = _seconds_of_gradients(*found(problem, result, trial["number"]))
            rows.append([case, trial["subdomains"], 1e3 * slow, 1e3 * fast, slow / fast])
    publish("xpinn-kernel", ["case", "subdomains", "autograd, ms", "kernel, ms", "ratio"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("search", "theorem", "kernel"))
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--trials", type=int, default=80)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    one_thread()
    if given.part == "search":
        searches(given.cases, given.trials, given.seeds)
    elif given.part == "theorem":
        theorem(given.cases, given.seeds)
    else:
        kernel(given.cases)


if __name__ == "__main__":
    main()
