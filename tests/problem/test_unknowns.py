import numpy as np
import pytest

from adaptive_dd import InputError
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.symbols import Jet
from adaptive_dd.problem.posedness.diagnosis import diagnose
from adaptive_dd.problem.statements.unknowns import as_jets
from tests.problem.closed_forms import posed, violated


@pytest.fixture
def inverse(tmp_path):
    data = tmp_path / "data.csv"
    data.write_text("x,u\n0.25,0.0625\n0.5,0.25\n0.5,0.26\n0.75,\n7,49\n")

    def build(equation="(a*u_x)_x = c*x^2", conditions=("a = 0 at x = 0",), **more):
        given = {
            "unknowns": {"a": {"of": ["x"], "guess": 1}, "c": {"guess": 2, "range": [0, np.inf]}},
            "observations": {"file": str(data), "noise": 0.01} | more.pop("observed", {}),
        }
        return posed(equation, list(conditions), **given | more)

    return build


def test_observations_stand_in_for_conditions_and_rows_outside_are_counted(inverse):
    problem = inverse(reference={"u": "x^2", "a": "x^2", "c": 6})
    assert problem.observations.points[:, 0].tolist() == [-0.5, 0, 0]
    assert (len(problem.conditions), len(problem.constraints)) == (0, 1)
    (warning,) = diagnose(problem)["warnings"]
    assert "1 of 5 observed rows lie outside" in warning
    assert problem.blind.reference is None
    assert problem.blind.source.files == problem.source.files


def test_a_problem_moves_to_other_values_of_its_unknowns(inverse):
    def square(x, orders):
        return [x**2, 2 * x][orders[0]]

    problem = inverse(conditions=["a*u_x = c/3 at x = 1"])
    moved = problem.with_unknowns({"a": square}).with_unknowns({"c": 6})
    assert violated(problem, {"u": "x^2"}) == {"equation_1", "condition_1"}
    assert violated(moved, {"u": "x^2"}, ["x = 0.4"]) == set()
    assert (moved.domain, moved.scales) == (problem.domain, problem.scales)
    assert moved.conditions[0].surfaces is problem.conditions[0].surfaces


def test_unknowns_as_jets_have_slopes(inverse):
    problem = inverse()
    form = compiled(as_jets(problem.symbolic.equations[0], problem.unknowns, 1))
    assert form.jets == [Jet(0, (1,)), Jet(0, (2,)), Jet(1, (0,)), Jet(1, (1,)), Jet(2, ())]
    slopes = form.at([np.array([[3.0]])]).slopes(np.array([[2.0], [5], [7], [11], [13]]))
    assert slopes[:, 0].tolist() == [11, 7, 5, 2, -9]


def test_a_function_of_a_field_may_be_fixed_at_one_value(inverse):
    unknowns = {"a": {"of": "u", "guess": 1}, "c": {"guess": 0}}
    problem = inverse(conditions=["a(0) = 1", "u(0) = 0"], unknowns=unknowns)
    assert [c.text for c in problem.constraints] == ["a(0) = 1"]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"observations": {}}, r"without \[observations\]"),
        ({"equation": "(a*u_x)_x = 1"}, "no equation.*uses `c`"),
        (
            {"unknowns": {"a": {"guess": 3, "range": [0, 1]}, "c": {"guess": 1}}},
            "outside its range",
        ),
        ({"unknowns": {"a": {"range": [0, 1]}, "c": {"guess": 1}}}, "needs a `guess`"),
        ({"unknowns": {"a": {"guess": 1, "of": ["z"]}}}, "`z` is no coordinate or field"),
        ({"observed": {"noise": -1}}, "above zero"),
        ({"observed": {"noise": {"v": 1}}}, "`v` is no field"),
        ({"observed": {"nois": 1}}, "did you mean `noise`"),
        ({"domain": {"x": [100, 101]}, "conditions": []}, "are the units the same"),
        ({"domain": {"x": [0, "c"]}}, "cannot depend on what is fitted"),
        ({"conditions": ["u = 0 at x = c"]}, "only on the coordinates"),
        ({"reference": {"u": "c*x"}}, "needs its true value"),
    ],
)
def test_a_bad_inverse_problem_is_refused_with_its_cause(inverse, change, named):
    with pytest.raises(InputError, match=named):
        inverse(**change)
