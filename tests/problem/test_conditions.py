import numpy as np
import pytest

from adaptive_dd import InputError
from adaptive_dd.expressions.symbols import breakpoints
from adaptive_dd.problem.posedness.diagnosis import diagnose
from tests.examples import SQUARE, STRIP, error_of, fit_of
from tests.problem.closed_forms import posed, violated

START = "u = sin(2*pi*x) at t = 0"
TIE = "u(0, t) = u(1, t)"


def test_a_tie_beside_enough_conditions_ties_the_values_alone():
    problem = posed("u'' = -2", ["u(0) = u(1)", "u(0) = 0"], reference={"u": "x*(1 - x)"})
    assert "values alone" in diagnose(problem)["notes"][0]
    assert error_of(fit_of(problem, iterations=20), problem) < 1e-3


@pytest.mark.parametrize(
    ("equation", "conditions", "periodic", "count"),
    [
        ("u_t = u_xx", [TIE], (0,), 1),
        ("u_t = u_xx", [TIE, "u_x(0, t) = u_x(1, t)"], (0,), 2),
        ("u_t = u_xx", [TIE, "u_x = 1 at x = 0"], (), 3),
        ("u_t = u_xx", [f"{TIE} = 0"], (), 3),
        ("u_t = -u_xxxx", [TIE, "u_xx = 0 on boundary"], (), 4),
    ],
)
def test_a_tie_adds_only_the_derivatives_that_are_lacking(equation, conditions, periodic, count):
    problem = posed(equation, [START, *conditions], STRIP)
    assert (problem.periodic, len(problem.conditions)) == (periodic, count)


def test_a_tie_stays_periodic_beside_a_condition_on_the_other_walls():
    problem = posed("laplace(u) = x", ["u(0, y) = u(1, y)", "u = 0 on boundary"], SQUARE)
    assert problem.periodic == (0,)
    assert "also ties the derivative of order 1" in diagnose(problem)["notes"][0]


def test_normals_point_out_of_the_domain_on_a_hole():
    bore = {"bore": {"center": [0.5, 0.25], "radius": 0.1, "hole": True}}
    conditions = ["u = x on box", "u = 0.5 - 0.1*n_x on bore"]
    problem = posed("laplace(u) = 0", conditions, SQUARE | {"y": [0, 0.5]}, shapes=bore)
    assert violated(problem, {"u": "x"}) == set()


def test_a_chain_gives_each_member_the_one_value():
    problem = posed(["u'' = v'' = 2"], ["0 = u = v at x = 0", "u(1) = v(1) = 1"], fields=["u", "v"])
    assert violated(problem, {"u": "x^2", "v": "x^2"}) == set()
    assert [c.text for c in problem.conditions][:2] == ["u = 0 at x = 0", "v = 0 at x = 0"]


def test_conditions_at_the_end_of_time_march_backward():
    problem = posed("u_t + u_xx = 0", ["u = sin(pi*x) at t = 1", "u = 0 on boundary"], STRIP)
    assert problem.evolution == (1, 1.0)


def test_a_complex_field_is_two_real_ones():
    wave = "2*exp(1i*(2*pi*x + (4 - 4*pi^2)*t))"
    problem = posed(
        "1j*A_t + A_xx + abs(A)^2*A = 0",
        ["A = 2*e^(2i*pi*x) at t = 0", "A(0, t) = A(1, t)"],
        STRIP,
        fields="A",
        complex="A",
        reference={"A": wave, "z": "2"},
        outputs={"z": "A(0, 0)", "power": "integral(A*conj(A), t = 1)"},
    )
    assert (problem.fields, problem.periodic) == (("A_re", "A_im"), (0,))
    assert violated(problem, {"A_re": f"re({wave})", "A_im": f"im({wave})"}, ["t = 0.5"]) == set()
    assert [output.name for output in problem.outputs] == ["z_re", "z_im", "power"]
    assert problem.reference.values == {"z_re": 2, "z_im": 0}
    assert diagnose(problem)["warnings"] == []


@pytest.fixture
def table(tmp_path):
    def write(of, rows, **more):
        (tmp_path / "k.csv").write_text(f"{of},k\n" + "".join(f"{a},{b}\n" for a, b in rows))
        return {"k": {"file": str(tmp_path / "k.csv"), "of": [of]} | more}

    return write


def test_a_table_of_a_field_is_differentiated_by_the_chain_rule(table):
    tables = table("u", [(0, 1), (1, 2), (5, 6)])
    problem = posed("(k*u_x)_x = 0", ["u(0) = 0", "k(u)*u_x = 4 at x = 1"], tables=tables)
    assert violated(problem, {"u": "sqrt(1 + 8*x) - 1"}, ["x = 0.5"]) == set()
    assert not problem.linear


def test_a_table_that_jumps_under_a_derivative_pins_a_cut(table):
    tables = table("x", [(0, 1), (1, 4)], interpolation="nearest")
    problem = posed("(k*u_x)_x = 0", ["u(0) = 0", "u'(1) = 1"], tables=tables)
    assert violated(problem, {"u": "min(4*x, 1.5 + x)"}) == set()
    assert violated(problem, {"u": "x"}) == {"interface_flux_1"}


def test_a_tables_knots_are_breakpoints_and_its_range_is_checked(table):
    tables = table("t", [(0, 0), (0.25, 1), (0.5, 0)])
    problem = posed("u_t = u_xx", ["u = 0 at t = 0", "u = k on boundary"], STRIP, tables=tables)
    (level,) = breakpoints(problem.conditions[1].residual)
    assert np.isclose(float(level.as_coeff_Add()[0]), -0.25)
    assert "covers t from 0 to 0.5" in diagnose(problem)["warnings"][0]
    with pytest.raises(InputError, match=r"2 times.*cubic"):
        posed("u_t = u_xx + k_tt", [START, "u = 0 on boundary"], STRIP, tables=tables)
