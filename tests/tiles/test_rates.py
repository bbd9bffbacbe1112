"""What earlier passes say of the next: how it aims, how long it gets, and which recipe it has."""

from types import SimpleNamespace

import numpy as np
import pytest

from adaptive_dd.budget import Budget, Meter
from adaptive_dd.execution.shares import further_pass
from adaptive_dd.fits.checkpoint import Checkpoint
from adaptive_dd.networks.shallow import ShallowSubnets, features_for
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.proposers.halving import outlook
from adaptive_dd.store.rows import Proposal
from adaptive_dd.tiles.adaptivity.marching import Goal, March
from adaptive_dd.tiles.pacing import FILL, Pacer
from adaptive_dd.tiles.rates import foreseen_rate, is_slow, seen_rate
from adaptive_dd.tiles.training import refined
from tests.examples import problem_of
from tests.tiled import solver_for

CUBIC = features_for(3, 20)  # Its usual rate is 0.75.
BOX = {name: [0, 1] for name in "xyt"}
LONG = {"x": [0, 1], "t": [0, 6]}


def passed(count, mean_residual, **progress):
    subnets = ShallowSubnets(CUBIC, *np.zeros((2, count, 3)), np.zeros((count, 1, 20)))
    return Checkpoint(subnets, None, 0, mean_residual=mean_residual, **progress)


def test_the_rate_is_measured_from_the_last_pass_that_had_half_the_tiles():
    earlier = [passed(10, 1.0), passed(100, 0.16), passed(350, 0.011, rate=1.7)]
    assert seen_rate(earlier, 400, 0.01) == pytest.approx(2)
    assert seen_rate(earlier[2:], 400, 0.01) == 1.7
    assert seen_rate([], 400, 0.01) == 0


@pytest.mark.parametrize(("seen", "aim"), [(0, 0.75), (0.1, 0.675), (1, 1), (9, 1.125)])
def test_a_pass_is_aimed_near_the_usual_rate(seen, aim):
    assert foreseen_rate(passed(1, 1.0, rate=seen)) == pytest.approx(aim)


def test_a_slow_march_keeps_more_of_the_run_for_its_check():
    def share(mean_residual, rate, last_pass):
        fit = SimpleNamespace(checkpoint=passed(1, mean_residual, rate=rate, last_pass=last_pass))
        part = further_pass(fit, Meter(Budget(work=100)))
        return part and part.budget.work

    assert [share(1e-2, 1, 5), share(1e-2, 0.5, 5), share(1e-5, 0.5, 5)] == [45, 25, 45]
    assert [share(1e-2, 1, 15), share(1e-2, 0.5, 15)] == [45, None]


def test_a_thin_front_across_the_tiles_makes_a_march_slow():
    def stored(start):
        problem = problem_of("u_t + u = 0", [f"u = {start} at t = 0"], BOX).blind
        fit = refined(problem, [Tile.whole(3)], CUBIC, Goal(0.0), Meter(Budget(work=2e10)))
        return Checkpoint.from_bytes(fit.checkpoint.to_bytes(), problem.scales)

    smooth, front = stored("sin(5*x + 4*y)"), stored("tanh(1e5*(x + y - 0.9))")
    assert front.rate == pytest.approx(0.5, abs=0.1)  # The error at a jump is the root of h.
    assert (is_slow(front), smooth.rate > 0.75) == (True, True)


@pytest.mark.parametrize(("bound", "winner"), [(0.009, 2), (0.002, 3)])
def test_wider_subnets_go_on_only_if_the_highest_rung_still_gained(bound, winner):
    def trial(degree, rung, parent, bound, seconds):
        proposal = Proposal(
            "march", 0, 1, 0, {}, {"degree": degree}, parent=parent, kind="shallow", rung=rung
        )
        overall = SimpleNamespace(error_estimate=bound)
        return SimpleNamespace(
            proposal=proposal,
            scores=SimpleNamespace(sharp=SimpleNamespace(bound=bound), overall=overall),
            outcome=SimpleNamespace(seconds=seconds, scoring_seconds=0, train_loss=1.0),
        )

    trials = [trial(5, 0, None, 0.09, 1), trial(5, 1, 0, 0.01, 3), trial(5, 2, 1, bound, 9)]
    trials.append(trial(8, 0, None, 0.05, 1))
    problem = problem_of("u_t = laplace(u)", ["u = x at t = 0", "u = x on boundary"], BOX)
    assert min(trials, key=outlook(problem, trials, 60)) is trials[winner]


def test_a_pacer_gives_way_by_what_the_windows_have_cost():
    quarters = [Tile((start,), (start + 0.5,)) for start in (-1, -0.5, 0, 0.5)]
    pacer = Pacer(quarters, 0, 1e-6, 2.0)
    pacer.passed(-1, -0.5, 1e-6, FILL / 4)
    assert pacer.tolerance == pytest.approx(1e-6)
    pacer.passed(-0.5, 0, 1e-6, 3 * FILL / 4)
    # 0.35 of the march has cost 0.6 of the budget, forecast included. Half of it has a quarter.
    assert pacer.tolerance == pytest.approx(1e-6 * (0.5 * 0.6 / 0.35 / 0.25) ** 2)


@pytest.mark.parametrize("first", [1e-5, 1e-7])
def test_a_paced_march_fills_its_budget_from_aims_that_are_a_hundred_times_apart(first):
    def march(work, **paced):
        solver = solver_for(wave, 6)
        solver.meter.budget = Budget(work=work)
        found = March(solver, [Tile.whole(2)], Goal(1e-3), **paced).run()
        return found, solver.meter.used

    wave = problem_of("u_t + u_x = 0", ["u = sin(2*pi*x) at t = 0", "periodic in x"], LONG)
    loose, _ = march(np.inf)
    paced, used = march(1e10, pacer=Pacer(loose.on_tiles.tiles, 1, first, 3.0))
    assert (0.7 < used < 1, paced.cut_short) == (True, False)
    assert paced.on_tiles.mean_residual < loose.on_tiles.mean_residual / 10
