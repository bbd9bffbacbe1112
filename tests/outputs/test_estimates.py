from dataclasses import replace
from math import pi

import pytest

from adaptive_dd.bounds.scoring import score
from adaptive_dd.bounds.sharp import sharp_bound
from adaptive_dd.outputs.estimates import with_outputs
from adaptive_dd.planning.budget import Budget
from tests.examples import fit_of, problem_of

PLATE = {
    "equations": "laplace(u) = -2*pi^2*sin(pi*x)*sin(pi*y)",
    "conditions": "u = 0 on boundary",
    "outputs": {
        "total": "integral(u)",
        "outflow": "-integral(u_n, boundary)",
        "peak": "maximum(u)",
        "steepest": "minimum(u_x)",
        "ratio": "u(0.25, 0.5)^2/peak",
        "tilt": "mean(u*(x - 0.5))",
    },
    "reference": {
        "total": 4 / pi**2,
        "outflow": 8,
        "peak": 1,
        "steepest": -pi,
        "ratio": 0.5,
        "tilt": 0,
    },
}


@pytest.fixture(scope="module")
def checked():
    problem = problem_of(**PLATE)
    sharp = sharp_bound(fit_of(problem, iterations=6), Budget(work=3e9))
    return problem, sharp, score(sharp)


def test_the_truth_is_within_three_estimates_and_those_are_small(checked):
    problem, sharp, scores = checked
    scores = with_outputs(scores, sharp, problem.reference)
    assert (scores.trusted, list(scores.outputs)) == (True, list(PLATE["outputs"]))
    for name, output in scores.outputs.items():
        assert output["error"] == abs(output["value"] - PLATE["reference"][name])
        assert output["error"] <= 3 * output["error_estimate"] < 1e-3, name


@pytest.mark.parametrize("has_check", [True, False])
def test_poor_networks_get_wide_estimates_even_without_a_check(checked, has_check):
    problem, sharp, scores = checked
    check = sharp.solution if has_check else None
    poor = replace(sharp, solution=replace(sharp.solution, delivered=False), check=check)
    outputs = with_outputs(scores, replace(poor, is_rough=True), problem.reference).outputs
    assert outputs["outflow"]["error"] > 1e-4
    assert all(output["error"] <= 3 * output["error_estimate"] for output in outputs.values())


def test_the_reference_changes_nothing_but_the_error(checked):
    problem, sharp, scores = checked
    rough = replace(sharp, is_rough=True)
    seen, blind = (with_outputs(scores, rough, each).outputs for each in (problem.reference, None))
    assert blind == {name: output | {"error": None} for name, output in seen.items()}


def test_an_output_that_is_infinite_or_no_number_gets_a_warning_and_no_trust():
    outputs = {"top": "maximum(u)", "root": "sqrt(-mean(u))", "fine": "integral(u_n, boundary)"}
    problem = problem_of("-laplace(u) = delta(x - 0.4)*delta(y - 0.5)", outputs=outputs)
    sharp = sharp_bound(fit_of(problem, iterations=4), Budget(work=5e10))
    scores = with_outputs(replace(score(sharp), trusted=True, warnings=()), sharp, None)
    assert (scores.trusted, scores.warnings[2:]) == (False, ())
    assert "`top` does not converge" in scores.warnings[0]
    assert "x = 0.4, y = 0.5" in scores.warnings[0]
    assert scores.outputs["root"]["value"] is None
    assert scores.outputs["fine"]["value"] == pytest.approx(-1, 1e-3)
