import pytest

from adaptive_dd import load_problem
from adaptive_dd.problem.posedness.diagnosis import broken_assumptions, diagnose, warnings_about
from adaptive_dd.problem.reading.source import built_in_names
from tests.examples import problem_of


@pytest.mark.parametrize("name", built_in_names())
def test_every_built_in_problem_is_understood_and_its_reference_fits(name):
    found = diagnose(load_problem(name))
    assert all(condition["points"] for condition in found["conditions"])
    assert not [warning for warning in found["warnings"] if "reference" in warning]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"reference": {"u": "x + x*(1 - x)*y*(1 - y)"}}, "does not satisfy equation 1"),
        ({"reference": {"u": "y"}}, "does not satisfy condition"),
        ({"equations": "where(x < 0.5, 1, 9)*laplace(u) = 0"}, "div(k*grad(u))"),
        (
            {"conditions": ["u = x at y = 0 or x = 1", "u = 1 at y = 1", "u = 0 at x = 0"]},
            "corner x = 0, y = 1",
        ),
    ],
)
def test_a_likely_mistake_gets_one_warning(change, named):
    (warning,) = warnings_about(problem_of(**change))
    assert named in warning


def test_conditions_that_share_a_face_clash_only_where_they_meet():
    strips = [f"u = {k // 2} at z = 0 and {k / 4} < x < {(k + 1) / 4}" for k in range(4)]
    cube = {name: [0, 1] for name in "xyz"}
    rest = "u_n = 0 on boundary and z > 0"
    (warning,) = warnings_about(problem_of(conditions=[*strips, rest], domain=cube))
    assert "corner x = 0.5" in warning


def test_the_theorem_covers_heat_and_not_kdv():
    assert broken_assumptions(load_problem("heat")) == []
    assert {"it is nonlinear", "it has order 3"} <= set(broken_assumptions(load_problem("kdv")))
