"""Problems on which sampling, or a small residual, misleads. Their work is counted, not timed."""

from math import pi

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import adaptive_dd
from adaptive_dd.bounds.sharp import sharp_bound
from adaptive_dd.errors import InputError
from adaptive_dd.execution.reporting import report_on
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.kinds.learned_scales import with_learned_scales
from adaptive_dd.outputs.values import readings_of
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.planning.budget import Budget
from adaptive_dd.tiles.adaptivity.goal import Goal
from adaptive_dd.tiles.adaptivity.marching import adapt
from adaptive_dd.tiles.fits import as_fit
from benchmarks.harness import case_file
from benchmarks.traps import SHARP, UNTRUSTED, draw
from tests.examples import problem_of
from tests.tiled import solved, solver_for


@threadpool_limits.wrap(1)  # Where rounding decides, the order of the sums must not vary.
def outcome_of(file, work=2e10):
    problem = adaptive_dd.load_problem(file)
    fit = solved(with_learned_scales(problem.blind), [], 8)
    sharp = sharp_bound(fit, Budget(work), enough=1e-4)
    scores = report_on(sharp, problem).outcome.scores
    if not scores.trusted:
        return UNTRUSTED, scores.warnings[0]
    for output in scores.outputs.values():
        assert output["error"] < 3 * output["error_estimate"] < 0.09 * abs(output["value"])
    return SHARP, ""


@pytest.mark.parametrize("name", ["short-pulse", "constant-field", "tiny-seed"])
def test_a_trap_with_an_answer_is_trusted_and_right(name):
    outcome, reason = outcome_of(case_file(name), 8e10)
    assert outcome == SHARP, reason


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("turning-point", "ill conditioned"),
        ("buckled", "unstable"),
        ("unbalanced-pin", "no steady solution"),
    ],
)
def test_a_trap_without_one_is_untrusted_for_its_true_cause(name, cause):
    outcome, reason = outcome_of(case_file(name), 8e10)
    assert outcome == UNTRUSTED
    assert cause in reason
    assert "more time" not in reason


@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        ("pulse", 2),
        ("weight", 1),
        ("weight", 2003),
        ("weight", 2024),
        ("growth", 1),
        ("corner", 2),
        ("faceted", 5),
    ],
)
def test_a_drawn_problem_is_trusted_and_right(kind, seed, tmp_path):
    outcome, reason = outcome_of(draw(kind, seed, tmp_path))
    assert outcome == SHARP, reason


@pytest.mark.parametrize("name", ["melting-lump", "melting-slab"])
def test_a_march_stores_all_of_the_latent_heat(name):
    solver = solver_for(case_file(name), 10, work=1e12)
    problem = solver.problem
    on_tiles = adapt(solver, [Tile.whole(problem.dimension)], Goal(1e-4)).on_tiles
    assert as_fit(problem, on_tiles).values(np.ones((1, problem.dimension))) == pytest.approx(
        100, rel=2e-3
    )


def test_a_device_that_is_not_there_is_refused_for_tiles_too(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    problem = problem_of(network={"kind": "shallow"}, training={"device": "cuda"})
    with pytest.raises(InputError, match="no CUDA device"):
        adaptive_dd.train(problem)


def test_a_fine_rim_that_touches_the_box_has_its_true_length(tmp_path):
    file = draw("faceted", 1015, tmp_path)
    output = '[outputs]\nrim_length = "integral(1, rim)"'
    file.write_text(file.read_text().replace("[outputs]", output))
    problem = adaptive_dd.load_problem(file)
    (reading,), *_ = readings_of(problem, Corrected(solved(problem, [], 4)), None, False).values()
    assert reading.value == pytest.approx(2 * pi * problem.domain.upper[0], rel=2e-6)


def test_a_seed_that_the_formula_rounds_away_is_not_trusted():
    outcome, reason = outcome_of(
        {
            "fields": ["u"],
            "equations": ["u_t = (exp(u) - 1)*(1 - u)"],
            "conditions": ["u = 1e-18 at t = 0"],
            "domain": {"t": [0, 50]},
        }
    )
    assert outcome == UNTRUSTED
    assert "a disturbance grows" in reason
