"""The limit on memory: foreseen before it is allocated, and enforced if that fails."""

import tracemalloc

import numpy as np
import pytest

import adaptive_dd
from adaptive_dd.errors import RunError
from adaptive_dd.execution.processes import Outgrown, Workers
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.planning import memory
from adaptive_dd.planning.budget import Budget
from adaptive_dd.planning.plan import SHALLOW, Plan
from adaptive_dd.tiles.adaptivity.goal import Goal
from adaptive_dd.tiles.adaptivity.marching import adapt
from tests.examples import problem_of
from tests.tiled import solver_for

WAVES = "exp(-t)*sin(9*x)*sin(9*y)"
MARCHED = (
    "162*u_t = laplace(u)",
    [f"u = {WAVES} at t = 0", f"u = {WAVES} on boundary"],
    {name: [0, 1] for name in "xyt"},
)


@pytest.mark.parametrize(("problem", "degree"), [("l-shape-hole", 8), (MARCHED, 4)])
def test_refinement_ends_within_its_memory_and_says_so(problem, degree):
    problem = problem if isinstance(problem, str) else problem_of(*problem)
    solver = solver_for(problem, degree, work=2e10, memory=2e7)
    # What this imports is not the solver's.
    solver.features.derivatives(
        np.zeros((1, solver.problem.dimension)), [solver.problem.jets[0].orders]
    )
    tracemalloc.start()
    found = adapt(solver, [Tile.whole(solver.problem.dimension)], Goal(1e-12))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found.cut_short, solver.meter.limits_met) == (True, {"memory"})
    assert 5e6 < peak < 2.4e7
    assert np.prod(found.on_tiles.subnets.upper.max(axis=0)) == 1


def test_train_lowers_its_aim_to_the_memory_or_ends_with_advice(monkeypatch):
    monkeypatch.setattr("adaptive_dd.planning.plan.Plan.single_run", Budget(1e10, memory=3e6))
    wave = "sin(6*x)*exp(6*y)"
    problem = problem_of(conditions=f"u = {wave} on boundary", network={"kind": "shallow"})
    found = adaptive_dd.train(problem).to_json()
    assert found["best"]["limits"] == ["memory"]
    assert any("--memory" in warning for warning in found["warnings"])
    with pytest.raises(RunError, match="--memory"):
        adaptive_dd.train(problem_of(network={"kind": "shallow", "width": 500}))


def test_a_worker_that_outgrows_its_share_is_ended_and_the_next_call_goes_through():
    workers, grow = Workers(int), "import time; held = b'x' * 300_000_000; time.sleep(60)"
    try:
        with pytest.raises(Outgrown):
            workers.call(exec, grow, {}, timeout=30, memory=2e8)
        assert workers.call(abs, -3, timeout=30, memory=2e8) == 3
    finally:
        workers.close()


@pytest.mark.parametrize(
    ("groups", "file"),
    [("0::/jobs/ours", "jobs/memory.max"), ("4:memory:/", "memory/memory.limit_in_bytes")],
)
def test_a_containers_limit_counts(tmp_path, groups, file):
    files = {"proc/self/cgroup": groups, "sys/fs/cgroup/jobs/ours/memory.max": "max"}
    for name, text in (files | {f"sys/fs/cgroup/{file}": "123456789"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert memory.machine_memory(tmp_path) == 123456789


@pytest.mark.parametrize(("machine", "limit"), [(64e9, 16e9), (6e9, 2e9), (1.5e9, 1.5e9)])
def test_the_default_is_a_quarter_of_the_machine_and_at_least_two_gigabytes(
    machine, limit, monkeypatch
):
    monkeypatch.setattr(memory, "machine_memory", lambda: machine)
    assert memory.memory_limit(None, 1e9) == limit


@pytest.mark.parametrize("limit", [1.3e9, 2e9, 5e9, 100e9])
def test_all_the_shares_fit_into_the_limit_together(limit):
    workers = memory.workers_within(limit, 16)
    plan = Plan(problem_of(), SHALLOW, 60, workers, limit)
    for runs, budget in ((workers, plan.trial(1, 0, None)), (1, plan.long_run(1, 20, 1, False))):
        held = memory.COORDINATOR + runs * (memory.WORKER + budget.memory)
        assert held == pytest.approx(limit)


@pytest.mark.parametrize("given", [0.5, -1, float("nan"), "2"])
def test_too_little_memory_is_refused_before_a_study_is_made(given, tmp_path):
    with pytest.raises(adaptive_dd.InputError, match=r"at least 1\.25"):
        adaptive_dd.search("heat", memory=given, workspace=tmp_path)
    assert not list(tmp_path.iterdir())
