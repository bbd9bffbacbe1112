"""A run that is stopped goes on after its finished windows."""

from dataclasses import replace

import numpy as np
import pytest

import adaptive_dd
from adaptive_dd.execution.task import Task
from adaptive_dd.execution.trial import run
from adaptive_dd.inverse import trials
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.planning.budget import Budget, Meter
from adaptive_dd.planning.journal import FolderJournal, discard
from adaptive_dd.store.rows import Proposal
from adaptive_dd.tiles.adaptivity.goal import Goal
from adaptive_dd.tiles.adaptivity.marching import adapt
from adaptive_dd.tiles.fits import as_fit, features_of, usual_degree
from adaptive_dd.tiles.solving.window import WindowSolver
from tests.inverse.measured import rod

FRONT = {
    "fields": ["u"],
    "equations": ["u_t + u*u_x = 0.05*u_xx"],
    "conditions": ["u = front at t = 0", "u = front on boundary"],
    "domain": {"x": [-1, 1], "t": [0, 1]},
    "parameters": {"front": "0.5 - 0.5*tanh(5*(x - 0.5*t))"},
    "reference": {"u": "front"},
    "network": {"kind": "shallow"},
}
BOTH_WAYS = {
    "fields": ["u"],
    "equations": ["u'' + 400*u = 0"],
    "conditions": ["u(0) = 0", "u'(0) = 20"],
    "domain": {"x": [-1, 1]},
    "reference": {"u": "sin(20*x)"},
}


class Solves:
    """Notes the first moment of each window that is solved, and stops the run on request."""

    def __init__(self, monkeypatch):
        self.starts, self.stop = [], lambda solver, start: False
        original = WindowSolver.solve

        def solve(solver, tiles, *others):
            start = min(tile.lower[-1] for tile in tiles)
            if self.stop(solver, start):
                self.starts, self.stop = [], lambda solver, start: False
                raise KeyboardInterrupt
            self.starts.append((solver.features.degree, start))
            return original(solver, tiles, *others)

        monkeypatch.setattr(WindowSolver, "solve", solve)


@pytest.fixture
def solves(monkeypatch):
    return Solves(monkeypatch)


def march(problem, folder, run="a run"):
    features, roots = features_of(problem, 12), [Tile.whole(problem.dimension)]
    kept = FolderJournal(folder, problem, run).next_pass("training", features, 1e-7, roots)
    solver = WindowSolver(problem, features, Meter(Budget()))
    on_tiles = adapt(solver, roots, Goal(1e-7), kept=kept).on_tiles
    return problem.reference.errors(as_fit(problem, on_tiles).values, problem.exists)[0], kept


@pytest.mark.parametrize("document", [FRONT, BOTH_WAYS], ids=["front", "both ways"])
def test_a_march_goes_on_after_its_finished_windows(document, tmp_path, solves):
    problem = adaptive_dd.load_problem(document)
    solves.stop = lambda solver, start: start > 0.4
    with pytest.raises(KeyboardInterrupt):
        march(problem, tmp_path)
    error, kept = march(problem, tmp_path)
    assert error < 1e-5
    assert kept.earlier
    assert not [start for _, start in solves.starts if 0 <= start <= 0.4]


def test_a_torn_entry_or_another_runs_journal_is_solved_again(tmp_path):
    problem = adaptive_dd.load_problem(BOTH_WAYS)
    first, _ = march(problem, tmp_path)
    (tmp_path / "training-0-2.journal").write_bytes(b"PK")
    error, kept = march(problem, tmp_path)
    assert (len(kept.earlier), error < 10 * first + 1e-6) == (2, True)
    assert not march(problem, tmp_path, "another run")[1].earlier
    (tmp_path / "notes.txt").write_text("mine")
    discard(tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


def test_train_goes_on_in_its_training_and_in_its_correction(tmp_path, solves):
    problem = FRONT | {"network": {"kind": "shallow", "width": 45}}
    grid = {"kind": "grid", "edges": {"x": [-0.5, 0, 0.5], "t": [0.25, 0.5, 0.75]}}

    def train():
        return adaptive_dd.train(problem, grid, seconds=60, out=tmp_path / "out")

    def stop_at(degree, moment):
        solves.stop = lambda solver, start: solver.features.degree == degree and start >= moment
        with pytest.raises(KeyboardInterrupt):
            train()

    stop_at(8, 0.0)
    stop_at(12, 0.0)
    solves.stop = lambda solver, start: bool(solves.starts)
    first = solves.starts
    with pytest.raises(KeyboardInterrupt):
        train()
    assert first[0][0] == 12 and first[0][1] >= 0
    point = np.array([[0.4, 0.9]])
    solution = adaptive_dd.train(problem, grid, seconds=5.5, out=tmp_path / "out")
    assert solution.predict(point)[0, 0] == pytest.approx(0.5 + 0.5 * np.tanh(0.25), 1e-7)
    assert solution.to_json()["trusted"]
    assert [file.name for file in tmp_path.iterdir()] == ["out"]


def long_run(problem, budget, folder):
    marching = Proposal("march", 0, 1, 0, kind="shallow")
    report = run(Task(problem.source, marching, 0, budget, 600, confirms=True, journal=folder))
    return replace(report, outcome=replace(report.outcome, seconds=0, finished=0))


def test_counted_work_goes_on_after_its_windows_and_ends_exactly_as_if_never_stopped(
    tmp_path, solves, monkeypatch
):
    monkeypatch.setattr("adaptive_dd.planning.replay.SHORTEST_LEG", 0)
    problem, budget = adaptive_dd.load_problem(FRONT), Budget(4e10)
    whole, count = long_run(problem, budget, tmp_path / "whole"), len(solves.starts)
    for _ in range(2):
        solves.starts, solves.stop = [], lambda solver, start: len(solves.starts) > 0.4 * count
        with pytest.raises(KeyboardInterrupt):
            long_run(problem, budget, tmp_path / "parts")
    parts = long_run(problem, budget, tmp_path / "parts")
    assert len(solves.starts) < count / 2
    assert parts.outcome == whole.outcome
    assert parts.outcome.scores.overall.error < 1e-3


def test_an_inverse_run_keeps_its_fitted_unknowns_and_its_windows(tmp_path, solves, monkeypatch):
    problem, budget, folder = rod(tmp_path), Budget(seconds=60), tmp_path / "journal"
    solves.stop = lambda solver, start: any(folder.glob("training-0-0.*"))
    with pytest.raises(KeyboardInterrupt):
        long_run(problem, budget, folder)
    trials._KEPT.clear()
    monkeypatch.setattr(trials, "estimated", pytest.fail)
    scores = long_run(problem, Budget(seconds=1), folder).outcome.scores
    assert scores.unknowns["a"]["value"] == pytest.approx(0.1, abs=0.003)
    first = next(start for degree, start in solves.starts if degree == usual_degree(problem))
    assert (scores.trusted, first > -1) == (True, True)


def test_a_restored_window_has_its_coefficients_to_rounding_even_at_a_high_degree():
    problem, tiles = adaptive_dd.load_problem(FRONT), [Tile((-0.25, -1.0), (0.25, -0.9))]
    solver = WindowSolver(problem, features_of(problem, 16), Meter(Budget()))
    window = solver.solve(tiles, solver.system(tiles, None), None)
    restored = solver.afresh().restored(window.on_tiles)
    rounding = 1e-14 * max(np.abs(window.on_tiles.subnets.weights).max(), 1)
    np.testing.assert_allclose(restored.coefficients, window.coefficients, 0, rounding)
