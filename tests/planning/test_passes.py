"""What earlier passes say of the next: how fast it gains, and how it keeps to its budget."""

import numpy as np
import pytest

from adaptive_dd.allowance import OutOfBudget
from adaptive_dd.kinds.kind import Job
from adaptive_dd.kinds.refining import refined
from adaptive_dd.networks.shallow import features_for
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.partition.tree import Partition
from adaptive_dd.planning.budget import Budget, Meter
from adaptive_dd.planning.pacing import Forecast, Pacer
from adaptive_dd.planning.passes import is_slow
from adaptive_dd.tiles.adaptivity.goal import Goal
from adaptive_dd.tiles.adaptivity.marching import adapt
from tests.examples import problem_of
from tests.tiled import solver_for


def test_a_thin_front_across_the_tiles_makes_a_march_slow():
    def marched(start):
        box = {name: [0, 1] for name in "xyt"}
        job = Job(problem_of("u_t + u = 0", [f"u = {start} at t = 0"], box), Partition(), 0)
        return refined(job, features_for(3, 20), Goal(0.0), Meter(Budget(work=2e10)))

    smooth, front = marched("sin(5*x + 4*y)"), marched("tanh(1e5*(x + y - 0.9))")
    assert front.last_pass.rate == pytest.approx(0.5, abs=0.1)  # At a jump, the root of h.
    assert (is_slow(front), smooth.last_pass.rate > 0.75) == (True, True)


@pytest.mark.parametrize("first", [1e-5, 1e-7])
def test_a_paced_march_fills_its_budget_from_aims_that_are_a_hundred_times_apart(first):
    conditions = ["u = sin(2*pi*x) at t = 0", "periodic in x"]
    wave = problem_of("u_t + u_x = 0", conditions, {"x": [0, 1], "t": [0, 6]})
    loose = adapt(solver_for(wave, 6), [Tile.whole(2)], Goal(1e-3)).on_tiles
    solver = solver_for(wave, 6, work=7e9)
    pacer = Pacer(solver.meter, forecast=Forecast(loose.tiles, 1, first, 3.0))
    paced = adapt(solver, [Tile.whole(2)], Goal(1e-3), pacer)
    assert 0.7 < solver.meter.used < 1
    assert not paced.cut_short
    assert paced.on_tiles.mean_residual < loose.mean_residual / 10


def test_a_march_that_may_give_up_does_so_in_a_window_that_was_foreseen_to_be_cheap(monkeypatch):
    solver = solver_for("burgers", 24, work=1e9)
    monkeypatch.setattr(solver.newton, "_costs", lambda system: (0.0, np.inf))
    with pytest.raises(OutOfBudget):
        adapt(solver, [Tile.whole(2)], Goal(np.inf, axes=()), Pacer(solver.meter, True))
    assert solver.meter.work < 3e9
