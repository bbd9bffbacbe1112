import tomllib
from dataclasses import replace

import numpy as np
import pytest

from adaptive_dd import load_problem
from adaptive_dd.execution.task import Task
from adaptive_dd.execution.trial import run
from adaptive_dd.geometry.regions import Curve, Plane
from adaptive_dd.hyperbolic.characteristics import fronts
from adaptive_dd.partition.files import describe, tree_from_json, tree_to_json
from adaptive_dd.partition.layout import lay_out
from adaptive_dd.partition.tree import Node, Partition
from adaptive_dd.planning.budget import Budget
from adaptive_dd.proposers.from_clusters import fitted_cuts, hot_spots
from adaptive_dd.proposers.from_optuna import candidates_from_optuna, draws_from_tpe
from adaptive_dd.proposers.from_problem import candidates_from_problem
from adaptive_dd.proposers.proposer import Proposer
from adaptive_dd.proposers.ranking import leader, to_confirm
from adaptive_dd.proposers.structures import Template
from adaptive_dd.store.rows import Outcome, Proposal, Trial
from adaptive_dd.study.running import Request
from adaptive_dd.study.studies import create
from tests.examples import QUICK, STRIP, problem_of
from tests.processes import record_at

POINTS = problem_of().domain.spread(12)


def first_cuts(problem):
    return [
        describe(cut, problem)
        for cut in candidates_from_problem(problem)[0].structure.partition.cuts
    ]


def burgers(left, right):
    return problem_of("u_t + u*u_x = 0", f"u = where(x < 0.25, {left}, {right}) at t = 0", STRIP)


def test_the_problem_suggests_its_characteristics_and_jumps():
    assert sorted(first_cuts(load_problem("advection"))) == ["x <= 0.5*t + 0.2", "x <= 0.5*t - 0.2"]
    assert first_cuts(load_problem("poisson")) == ["0.25 <= x <= 0.75 and 0.25 <= y <= 0.75"]


def test_a_jump_starts_a_shock_or_a_fan_as_entropy_demands():
    assert first_cuts(burgers(0.6, 0.2)) == ["x <= 0.4*t + 0.25"]
    assert first_cuts(burgers(0.2, 0.6)) == ["x <= 0.2*t + 0.25", "x <= 0.6*t + 0.25"]


def shock_tube(left, right):
    equations = [
        "rho_t + diff(rho*u, x) = 0",
        "diff(rho*u, t) + diff(rho*u^2 + p, x) = 0",
        "diff(E, t) + diff(u*(E + p), x) = 0",
    ]
    fields = ["rho", "u", "p"]
    start = [
        f"{name} = where(x < 0, {a}, {b}) at t = 0"
        for name, a, b in zip(fields, left, right, strict=True)
    ]
    domain, energy = {"x": [-1, 1], "t": [0, 0.4]}, {"E": "p/0.4 + rho*u^2/2"}
    found = fronts(problem_of(equations, start, domain, fields=fields, parameters=energy))[0]
    speeds = [-front.cut.normal[1] / front.cut.normal[0] / 0.2 for front in found]
    return speeds, [front.is_shock for front in found]


def test_sods_tube_starts_a_fan_a_contact_and_a_shock():
    speeds, jumps = shock_tube((1, 0, 1), (0.125, 0, 0.1))
    assert speeds == pytest.approx([-1.18322, -0.07027, 0.92745, 1.75216], abs=1e-3)
    assert jumps == [False, False, True, True]


def test_waves_of_no_strength_get_no_cut():
    assert shock_tube((1, 1, 1), (0.5, 1, 1))[0] == pytest.approx([1])


def test_a_vacuum_falls_back_on_the_mean_speeds():
    sound = (1.4 * 0.4) ** 0.5
    assert shock_tube((1, -5, 0.4), (1, 5, 0.4))[0] == pytest.approx([-sound, 0, sound], abs=1e-9)


def test_a_jump_across_the_periodic_seam_starts_a_front():
    sawtooth = problem_of("u_t + 0.3*u_x = 0", ["u = x at t = 0", "periodic in x"], STRIP)
    assert first_cuts(sawtooth) == ["x <= 0.3*t"]


def test_a_contradictory_corner_starts_a_shock():
    ((front,),) = fronts(load_problem("euler"))[:1]
    assert (front.is_shock, front.anchor) == (True, (-1, -1))


def test_a_characteristic_bends_with_its_speed():
    ((front,),) = fronts(problem_of("u_t + x*u_x = 0", "u = heaviside(x - 0.3) at t = 0", STRIP))
    assert isinstance(front.cut, Curve)
    assert np.polyval(front.cut.coefficients[::-1], 1) == pytest.approx(0.6 * np.e - 1, abs=1e-6)


def test_an_oscillator_gets_about_a_slab_for_each_period():
    assert dict(candidates_from_problem(load_problem("oscillator"))[0].params)["slabs"] == 14


def test_a_peak_is_enclosed_and_a_ridge_is_followed():
    (spot,) = hot_spots(POINTS, -20 * np.sum((POINTS - [0.3, -0.4]) ** 2, axis=1), 0)
    (cut,) = fitted_cuts(POINTS, spot, [0, 1])[0]
    assert cut.contains(np.array([[0.3, -0.4]]))[0]
    assert cut.contains(POINTS).mean() < 0.25
    (spot,) = hot_spots(POINTS, -20 * np.abs(POINTS @ [1, -0.5] - 0.1), 0)
    (ridge,) = fitted_cuts(POINTS, spot, [0, 1])[1]
    assert isinstance(ridge, Plane)
    assert np.r_[ridge.normal, ridge.offset] / ridge.normal[0] == pytest.approx(
        [1, -0.5, 0.1], abs=0.02
    )


def test_tpe_closes_in_on_the_least_of_a_known_objective():
    space, observed = {"a": (-4.0, 4.0), "b": (0, 12)}, []
    for seed in range(30):
        params = next(draws_from_tpe(space, observed, seed))
        observed.append((params, (params["a"] - 1) ** 2 + abs(params["b"] - 9)))
    values = [value for _, value in observed]
    # The objective's mean over the space is about 10.
    assert np.median(values[-10:]) < 3


def test_optuna_keeps_a_fitted_shock_where_it_is_with_its_anchor():
    problem = burgers(0.6, 0.2)
    guess, fitted = (Plane.through(np.array([-0.5, -1]), np.array([1, -s])) for s in (0.1, 0.4))
    trees = [
        Partition(Node(cut, 0, Node(Plane.across(0, 0.8, 2), 1, 2))) for cut in (guess, fitted)
    ]
    structure = Template(trees[0])
    params = dict.fromkeys(structure.space(problem), 0.0)
    proposal = Proposal(
        "characteristic", 0, 3, 0, structure.to_json(problem), params, ((0, (-0.5, -1)),)
    )
    trial = Trial(
        0, proposal, Outcome("pruned", tree_to_json(trees[1].root, problem), fit_loss=1.0)
    )
    candidate = next(candidates_from_optuna(problem, [trial], [trial], "sharp", 0))
    assert candidate.anchored == ((fitted, (-0.5, -1)),)
    assert candidate.structure.build(problem, dict(candidate.params)).cuts[0] == fitted


def test_the_users_seed_pin_axes_and_limit_hold_in_every_trial(tmp_path):
    limits = {"start": [["x = 0.3"]], "pin": ["t = 0.5"], "axes": ["x"], "max_subdomains": 6}
    problem = load_problem(tomllib.loads(QUICK) | {"search": limits})
    study = create(record_at(tmp_path), problem, Request(9))
    trials, evidence = [], {}
    proposer = Proposer(problem, study, lambda trial, name: evidence.get(trial.number))
    for number in range(9):
        proposal = replace(proposer.propose(trials, trials), parent=None)
        report = run(Task(problem.source, proposal, 0, Budget(iterations=4), 60))
        trials.append(Trial(number, proposal, report.outcome))
        evidence[number] = report.attachments.get("evidence")
        partition = Partition(tree_from_json(proposal.tree, problem))
        assert set(problem.pinned) <= set(partition.cuts)
        assert all("t" not in cut for cut in report.outcome.cuts if cut != "t <= 0.5")
        assert partition.count <= 6
        assert lay_out(problem, partition).shares.min() >= 0.002
    assert (trials[0].proposal.subdomains, trials[1].proposal.origin) == (2, "user")


def trial_of(problem, number, iterations, **more):
    proposal = Proposal("optuna", 0, 1, number, **more)
    return Trial(
        number,
        proposal,
        run(Task(problem.source, proposal, 0, Budget(iterations=iterations), 60)).outcome,
    )


def test_an_untrained_trial_has_the_lowest_bound_and_does_not_win():
    trained, idle = (trial_of(load_problem("heat"), *given) for given in ((0, 80), (1, 1)))
    assert idle.scores.log_theorem_bound < trained.scores.log_theorem_bound
    assert leader([trained, idle], "theorem") is trained
    assert to_confirm([trained, idle])[0] is trained


def test_a_hopeless_trial_is_pruned_halfway_and_one_that_diverges_fails_alone():
    pruned = trial_of(load_problem("heat"), 0, 8, prune_above=1e-30).outcome
    assert (pruned.state, pruned.iterations, pruned.scores) == ("pruned", 4, None)
    failed = trial_of(problem_of("u_t = log(u - 100)", "u = x at t = 0", STRIP), 0, 2).outcome
    assert (failed.state, "equation 1" in failed.failure) == ("failed", True)
