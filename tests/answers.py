"""One refinement on tiles with its check, by counted work, as a search's long run makes it."""

from adaptive_dd import load_problem
from adaptive_dd.execution import trial
from adaptive_dd.execution.task import Task
from adaptive_dd.planning.budget import Budget
from adaptive_dd.proposers.halving import proposal_of_tiles


def scores_of(tolerance=1e-7, work=3e10, **document):
    problem = load_problem({"fields": ["u"]} | document)
    proposal = proposal_of_tiles(problem.blind, [], [], "sharp", 0)
    budget = Budget(work, memory=1e9)
    task = Task(problem.source, proposal, 0, budget, 600, confirms=True, tolerance=tolerance)
    outcome = trial.run(task).outcome
    assert outcome.scores, outcome
    return outcome.scores


def assert_within_bar(number, truth, most=1e-5):
    """The bar must hold the truth, and be narrow."""
    assert abs(number["value"] - truth) <= number["error_estimate"] <= most * max(abs(truth), 1)


def assert_solved(scores, most=1e-6):
    assert scores.trusted, scores.warnings
    assert scores.delivered.error < max(10 * scores.delivered.error_estimate, 1e-11) < 10 * most
