"""Optuna varies the march that leads, and gives up its time when that gains nothing."""

from dataclasses import replace

import pytest

from adaptive_dd import load_problem
from adaptive_dd.bounds.scores import Accuracy, Scores, SharpParts
from adaptive_dd.kinds.shallow import Shallow
from adaptive_dd.proposers.halving import PATIENCE, proposal_of_tiles
from adaptive_dd.store.rows import Outcome, Trial


@pytest.fixture(autouse=True)
def no_promotions(monkeypatch):
    monkeypatch.setattr("adaptive_dd.proposers.halving.TOP_RUNG", 0)


def with_bound(trial, bound):
    parts, accuracy = SharpParts(bound, bound / 2, 1, 0, 0, (), ()), Accuracy(bound, bound / 2)
    scores = Scores(1, (), parts, accuracy, {}, ())
    return replace(trial, outcome=Outcome("complete", 0, fit_loss=1.0, scores=scores))


def searched(name, bound_of, count=3 + PATIENCE):
    problem, trials = load_problem(name).blind, []
    for number in range(count):
        proposal = proposal_of_tiles(problem, trials, trials, "sharp", number)
        trials.append(with_bound(Trial(number, proposal), bound_of(proposal.params["degree"])))
    return problem, trials


def test_optuna_keeps_a_marchs_first_grid_and_climbs_from_the_leading_degree():
    _, trials = searched("burgers", lambda degree: 1e-8 * 10 ** abs(degree - 14.6), 10)
    drawn = [trial.proposal for trial in trials if trial.proposal.origin == "optuna"]
    assert [proposal.tree for proposal in drawn] == [trials[0].proposal.tree] * 7
    degrees = {proposal.params["degree"] for proposal in drawn}
    assert {14, 15} <= degrees <= set(range(12, 19))


def test_optuna_still_moves_the_first_grid_of_a_steady_problem():
    problem, trials = searched("poisson", lambda degree: 1e-4)
    assert len({trial.proposal.subdomains for trial in trials}) > 1
    assert not Shallow().has_stalled(problem, trials, 0)


def test_a_search_stalls_only_after_new_marches_that_gain_nothing_on_a_useful_one():
    problem, trials = searched("burgers", lambda degree: 1e-4)
    has_stalled = Shallow().has_stalled
    assert has_stalled(problem, trials, 0)
    assert not has_stalled(problem, trials[:-1], 0)
    assert not has_stalled(problem, trials, len(trials) - 1)
    assert not has_stalled(problem, [*trials[:-1], with_bound(trials[-1], 5e-5)], 0)
    assert not has_stalled(problem, [with_bound(trial, 0.5) for trial in trials], 0)
