from dataclasses import replace

import pytest

from adaptive_dd.bounds.scores import Accuracy, Scores, SharpParts
from adaptive_dd.proposers.halving import leaders_on_tiles, outlook
from adaptive_dd.proposers.ranking import is_within, simplest_best
from adaptive_dd.store.rows import Outcome, Proposal, Trial
from adaptive_dd.study.agreement import disagreements
from adaptive_dd.study.verdict import verdict
from tests.examples import problem_of


def confirmed(number, bound):
    scores = Scores(
        1, (), SharpParts(bound, bound / 2, 1, 0, 0, (), ()), Accuracy(bound, bound / 2), {}, ()
    )
    proposal = Proposal("cluster" if number else "baseline", 0, 1 + bool(number), number)
    return Trial(number, proposal, Outcome("complete", 0, ("x <= 1",), scores=scores), round=9)


@pytest.mark.parametrize(
    ("bounds", "said"),
    [
        ((1e-2, 1e-4, 1), "100 times better than one network at equal compute, of which 20 times"),
        ((1e-4, 1e-2, 1), "Decomposing does not pay here"),
        ((3e-4, 1e-4, 1), "no gain is claimed"),
        ((1.1e-4, 1e-4, 1), "ties with one network"),
        ((1, 1e-4, 1.1e-4), "The leaders tie"),
    ],
)
def test_the_verdict_says_what_the_bounds_say(bounds, said):
    runs = [confirmed(*numbered) for numbered in enumerate(bounds)]
    text = verdict(runs[bounds.index(min(bounds))], runs[0], runs, pinned=False)
    assert said in text
    assert "5.0e-05" in text


def scored(trial, **figures):
    return replace(trial, outcome=replace(trial.outcome, scores=replace(trial.scores, **figures)))


def test_no_gain_is_claimed_over_a_baseline_whose_confirmation_failed():
    short, best = replace(confirmed(0, 1e-2), round=0), confirmed(1, 1e-4)
    text = verdict(best, short, [best], pinned=False, short_runs=[short])
    assert "no gain is claimed" in text
    assert "at equal compute" not in text


def test_a_winner_by_a_penalty_is_called_worse_and_the_penalty_is_stated():
    single = scored(confirmed(0, 1e-4), trusted=False, warnings=("it did not settle",))
    best = scored(confirmed(1, 2e-3), trusted=True)
    text = verdict(best, single, [single, best], pinned=False)
    assert "20 times worse than one network" in text
    assert "counted 30 times against it: it did not settle" in text


@pytest.mark.parametrize(("error", "is_met"), [(1e-9, True), (1e-3, False)])
def test_an_output_that_is_zero_meets_a_tolerance_by_its_scale(error, is_met):
    outputs = {"tilt": {"value": 1e-17, "error_estimate": error, "scale": 1.0}}
    assert is_within(scored(confirmed(0, 1e-8), trusted=True, outputs=outputs), 1e-6) == is_met


def test_an_unverified_estimate_opens_the_verdict_and_says_nothing_against_decomposing():
    runs = [scored(confirmed(k, bound), trusted=False) for k, bound in enumerate((1e-4, 1e-2))]
    text = verdict(runs[0], runs[0], runs, pinned=False, distrust=["it did not settle"])
    assert text.startswith("Not trusted: it did not settle.")
    assert "does not pay" not in text


@pytest.mark.parametrize(
    ("bound", "error", "is_said"), [(1e-6, 5e-2, True), (1e-6, 2e-6, False), (1e-16, 1e-14, False)]
)
def test_the_verdict_says_when_the_reference_contradicts_the_bound(bound, error, is_said):
    run = scored(confirmed(0, bound), overall=Accuracy(bound, bound / 2, error=error))
    assert ("or the estimate is wrong" in verdict(run, run, [run], pinned=False)) == is_said


def run_on_tiles(number, degree, bound, seconds, parent=None):
    trial = confirmed(number, bound)
    lineage = {"family": parent or number, "parent": parent, "rung": int(parent is not None)}
    proposal = replace(trial.proposal, kind="shallow", params={"degree": degree}, **lineage)
    return replace(trial, proposal=proposal, outcome=replace(trial.outcome, seconds=seconds))


@pytest.mark.parametrize(
    ("promoted", "seconds", "chosen"), [(2.5e-3, 4, 3), (2.5e-3, 1000, 1), (9e-3, 1000, 3)]
)
def test_wider_subnets_go_on_if_the_run_is_long_and_the_problem_smooth(promoted, seconds, chosen):
    # In three coordinates, degree 5 gains 3^1.25 = 4 times by a promotion, if nothing is rough.
    box = problem_of(domain=dict.fromkeys("xyz", (0, 1)))
    trials = [run_on_tiles(0, 5, 0.04, 1), run_on_tiles(1, 7, 0.03, 1), run_on_tiles(2, 5, 1e-2, 1)]
    trials.append(run_on_tiles(3, 5, promoted, 3, parent=2))
    assert leaders_on_tiles(trials, 1, outlook(box, trials, seconds)) == [trials[chosen]]


def test_a_network_that_missed_a_narrow_pulse_neither_leads_nor_speaks_against_decomposing():
    blind = scored(confirmed(0, 0.02), overall=Accuracy(3.0, 1.0))
    blind = replace(blind, proposal=replace(blind.proposal, kind="either"))
    tiles = scored(confirmed(1, 0.04), overall=Accuracy(1.0, 0.4))
    tiles = replace(tiles, proposal=replace(tiles.proposal, kind="shallow"))
    assert leaders_on_tiles([blind, tiles], 1) == [tiles]
    assert "does not pay" not in verdict(blind, blind, [blind], pinned=False, short_runs=[tiles])


def test_the_best_is_verified_and_the_simplest_of_those_that_tie():
    simple, intricate = (
        scored(confirmed(k, b), trusted=True) for k, b in enumerate((1.2e-4, 1e-4))
    )
    unverified = scored(confirmed(2, 2e-5), trusted=False)
    assert simplest_best([unverified, intricate, simple]) is simple


@pytest.mark.parametrize(("gap", "is_flagged"), [(1e-4, False), (1e-3, True)])
def test_two_trials_further_apart_than_their_bounds_prove_one_wrong(gap, is_flagged):
    first, second = (
        scored(confirmed(k, 1e-4), trusted=True, probes=(k * gap,) * 100, by_field={"u": None})
        for k in (0, 1)
    )
    assert bool(disagreements(first, [first, second])) == is_flagged
