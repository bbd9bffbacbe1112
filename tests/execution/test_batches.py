"""Trials that wait together train together, as they do on a GPU."""

import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

from adaptive_dd import load_problem
from adaptive_dd.execution.batches import BatchingExecutor
from adaptive_dd.execution.task import Task
from adaptive_dd.execution.trial import run
from adaptive_dd.partition.files import from_texts, tree_to_json
from adaptive_dd.planning.budget import Budget
from adaptive_dd.problem.reading.build import with_settings
from adaptive_dd.store.rows import Proposal
from tests.examples import QUICK
from tests.recipes.small import small


class InThisProcess(ThreadPoolExecutor):
    def __init__(self):
        super().__init__(1)
        self.sizes = []

    def submit(self, task):
        self.sizes.append(1 + len(task.batched))
        return super().submit(run, task)


def test_a_batch_gives_each_trial_the_result_that_it_has_alone():
    problem = with_settings(small(load_problem(tomllib.loads(QUICK))), "training", backend="torch")
    tasks = []
    for seed, cuts in enumerate([[], ["t = 0.5"], ["x = 0.4"]]):
        tree = tree_to_json(from_texts(cuts, problem).root, problem)
        proposal = Proposal("user", tree, len(cuts) + 1, seed, kind="recipe")
        tasks.append(Task(problem.source, proposal, seed, Budget(iterations=10), 60))
    executor = BatchingExecutor(inner := InThisProcess(), 3)
    together = [future.result().outcome for future in [*map(executor.submit, tasks)]]
    assert inner.sizes == [3]
    for task, outcome in zip(tasks, together, strict=True):
        assert outcome.fit_loss == pytest.approx(run(task).outcome.fit_loss, rel=1e-3)
