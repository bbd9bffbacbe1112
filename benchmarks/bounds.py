"""How well each score ranks partitions and measures their error: python -m benchmarks.bounds."""

from collections.abc import Callable, Sequence
from statistics import median

import numpy as np
from scipy.stats import spearmanr

from adaptive_dd.arrays import Array
from adaptive_dd.bounds.scores import Accuracy
from adaptive_dd.errors import InputError
from adaptive_dd.execution.task import Task
from adaptive_dd.execution.trial import run
from adaptive_dd.geometry.regions import Box, Ellipsoid, numbers
from adaptive_dd.partition.files import tree_to_json
from adaptive_dd.partition.layout import lay_out, with_pinned
from adaptive_dd.partition.tree import Partition
from adaptive_dd.planning.budget import trial_budget
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.reading.build import load_problem
from adaptive_dd.proposers.from_problem import candidate_at_random, candidates_from_problem
from adaptive_dd.proposers.ranking import objectives
from adaptive_dd.store.rows import Proposal, Trial
from benchmarks.harness import case_file, in_parallel, publish

CASES = (
    "heat", "advection", "poisson", "kdv", "burgers", "allen-cahn", "struck-string", "l-shape-hole",
    "boundary-layer", "micro-sphere",
)  # fmt: skip
PARTITIONS = 20
SCORES = ("theorem", "guarded theorem", "training loss", "sharp bound", "estimate")


def varied_partitions(problem: Problem) -> list[Partition]:
    """Return one network, the problem's first two ideas, and random slabs, boxes and ellipses."""
    rng, points = np.random.default_rng(0), problem.domain.spread(10)
    ideas, found = candidates_from_problem(problem)[:2], [Partition()]
    while len(found) < PARTITIONS:
        if ideas or len(found) % 3:
            candidate = ideas.pop() if ideas else candidate_at_random(problem, rng)
            params = dict.fromkeys(candidate.structure.space(problem), 0.0) | dict(candidate.params)
            partition = candidate.structure.build(problem, params)
        else:
            middle, half = rng.choice(points), rng.uniform(0.25, 0.7, problem.dimension)
            box = Box(numbers(middle - half), numbers(middle + half))
            ball = Ellipsoid(numbers(middle), numbers(half))
            partition = Partition().split(box if len(found) % 2 else ball)
        try:
            found.append(lay_out(problem, with_pinned(problem, partition)).partition)
        except InputError:
            continue
    return found


def trials_of(name: str) -> list[Trial]:
    """Train and score each partition exactly as a search trial is, without pruning."""
    problem, trials = load_problem(case_file(name)), []
    for number, partition in enumerate(varied_partitions(problem.blind)):
        tree = tree_to_json(partition.root, problem)
        proposal = Proposal("position", tree, partition.count, number)
        report = run(Task(problem.source, proposal, number, trial_budget(problem), 600))
        trials.append(Trial(number, proposal, report.outcome))
    return trials


def _columns(trials: Sequence[Trial]) -> tuple[Array, Array, Array]:
    """Return the true errors, each score as it ranks, and the bound, estimate and theorem."""
    guarded, errors, ranks, figures = objectives(trials, "theorem"), [], [], []
    for trial in trials:
        assert trial.outcome is not None and trial.scores is not None, trial.outcome
        scores = trial.scores
        overall: Accuracy = scores.overall
        errors.append(overall.error)
        theorem, loss = scores.log_theorem_bound, trial.outcome.train_loss
        ranks.append(
            [theorem, guarded[trial.number], loss, scores.sharp.bound, scores.sharp.estimate]
        )
        figures.append(
            [overall.sharp_bound, overall.error_estimate, np.exp(theorem), np.sqrt(loss or 0)]
        )
    return np.array(errors), np.array(ranks).T, np.array(figures).T


def main() -> None:
    studies = in_parallel(trials_of, [(name,) for name in CASES])
    columns = dict(zip(CASES, map(_columns, studies), strict=True))

    def by_case(measure: Callable[[Array, Array], float]) -> Array:
        return np.array(
            [[measure(e, score) for score in ranks] for e, ranks, _ in columns.values()]
        )

    correlations = by_case(lambda errors, score: spearmanr(errors, score).statistic)
    picks = by_case(lambda errors, score: errors[np.argmin(score)] / errors.min())
    cells = [
        [f"{c:.2f} / {p:.3g}" for c, p in zip(*pair, strict=True)]
        for pair in zip(correlations, picks, strict=True)
    ]
    rows = [[name, *row] for name, row in zip(CASES, cells, strict=True)]
    rows.append(["median Spearman", *(f"{value:.2f}" for value in np.median(correlations, axis=0))])
    rows.append(["picks within 1.5", *map(str, (picks <= 1.5).sum(axis=0))])
    publish("ranking", ["Spearman / pick over best", *SCORES], rows)

    ratios = {name: figures / errors for name, (errors, _, figures) in columns.items()}
    linear = [name for name in CASES if load_problem(case_file(name)).linear]
    ratios["all linear"] = np.hstack([ratios[name] for name in linear])
    ratios["all"] = np.hstack([ratios[name] for name in CASES])
    publish(
        "calibration",
        [
            "over the true error",
            "theorem",
            "root of training loss",
            "sharp bound",
            "bound holds",
            "estimate",
            "within 3 times",
        ],
        (
            [
                name,
                np.median(theorem),
                np.median(loss),
                np.median(bound),
                f"{100 * np.mean(bound >= 1):.3g}%",
                np.median(estimate),
                f"{np.mean(np.abs(np.log(estimate)) <= np.log(3)):.0%}",
            ]
            for name, (bound, estimate, theorem, loss) in ratios.items()
        ),
    )
    shares = [
        t.outcome.scoring_seconds / t.outcome.seconds
        for study in studies
        for t in study
        if t.outcome
    ]
    publish(
        "scoring-cost",
        ["scoring / whole trial, median", "largest"],
        [[median(shares), max(shares)]],
    )


if __name__ == "__main__":
    main()
