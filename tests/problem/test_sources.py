import numpy as np
import pytest
from scipy.special import exp1

from adaptive_dd import InputError
from adaptive_dd.expressions.form import compiled
from tests.examples import SQUARE
from tests.problem.closed_forms import posed, violated

DISC = {"x": [-1, 1], "y": [-1, 1]}
ROUND = {"shapes": {"disc": {"center": [0, 0], "radius": 1}}, "parameters": {"s": "x^2 + y^2"}}
WALLS = "u = 0 on boundary"


@pytest.mark.parametrize("source", ["3*delta(x - 0.25)", "6*DiracDelta(0.5 - 2*x)"])
def test_a_point_load_on_a_string_is_a_kink(source):
    problem = posed(f"-u'' = {source}", WALLS)
    assert violated(problem, {"u": "3*min(0.75*x, 0.25*(1 - x))"}, ["x = 0.6"]) == set()
    assert violated(problem, {"u": "0"}) == {"interface_flux_1"}
    assert 0.1 < problem.scales.sizes[0] < 1


def test_a_ring_source_makes_the_flux_jump():
    problem = posed("-laplace(u) = delta(sqrt(s) - 0.5)", WALLS, DISC, **ROUND)
    assert violated(problem, {"u": "-log(max(s, 0.25))/4"}) == set()


@pytest.mark.parametrize(
    ("equation", "conditions", "domain", "truth"),
    [
        ("2*laplace(u) = delta(x)*delta(y)", [], DISC, "log(s)/(8*pi)"),
        ("-u_xx - 4*u_yy = delta(x)*delta(2*y)", [], DISC, "-log(x^2 + y^2/4)/(16*pi)"),
        (
            "-laplace(u) = delta(x)*delta(y)*delta(z)",
            [],
            DISC | {"z": [-1, 2]},
            "1/(4*pi*sqrt(s + z^2))",
        ),
        (
            "laplace(laplace(u)) = delta(x)*delta(y)",
            ["u_n = dot(grad(g), (n_x, n_y)) on boundary"],
            DISC,
            "s*log(s)/(16*pi)",
        ),
    ],
)
def test_the_singular_part_leaves_a_smooth_rest(equation, conditions, domain, truth):
    parameters = {"s": "x^2 + y^2", "g": truth}
    problem = posed(equation, ["u = g on boundary", *conditions], domain, parameters=parameters)
    assert violated(problem, {"u": "g"}, ["x = 0"]) == set()
    near = np.outer([1e-4, 2e-4, 0], np.ones(len(domain)))
    values = problem.singular_values(problem.domain.to_unit(near))[:, 0]
    exact = compiled(problem.scope.lookup("g").value).at([near]).values()
    assert values[0] - values[1] == pytest.approx(exact[0] - exact[1], rel=0.1)
    assert np.isnan(values[2])


def test_a_well_that_is_shut_in_follows_theis():
    source = "u_t = 3*laplace(u) + 5*(t < 1)*delta(x)*delta(y)"
    problem = posed(source, ["u = 0 at t = 0", WALLS], DISC | {"t": [0, 2]})
    points = np.array([[0.1, 0, 0], [0.1, 0, 0.5], [0.1, 0, 1.5]])
    theis = [0, exp1(0.01 / 6), exp1(0.01 / 18) - exp1(0.01 / 6)]
    found = problem.singular_values(problem.domain.to_unit(points))[:, 0]
    np.testing.assert_allclose(found, 5 / (12 * np.pi) * np.array(theis))


def test_a_drift_leaves_no_pole_in_the_regular_parts_source():
    problem = posed("3*u_x = div((2 + y)*grad(u)) + delta(x)*delta(y)", WALLS, DISC)
    form, points = compiled(problem.equations[0]), np.array([[6e-5, 8e-5], [0, 0]])
    assert np.abs(form.at([points]).values(np.zeros((len(form.jets), 1)))).max() < 10


@pytest.mark.parametrize(
    ("equation", "named"),
    [
        ("laplace(u) = delta(x)*delta(y - 0.5)", "on its boundary"),
        ("laplace(u) = delta(x - 3)", "outside the domain"),
        ("laplace(u) = delta(x - 0.5)^2", "only be added and multiplied"),
        ("laplace(u) = delta(u)", "function of the coordinates"),
        ("laplace(u) = diff(delta(x - 0.5), x)", "derivative of `delta`"),
        ("laplace(u) = delta(x + y - 1)*delta(x - y)", "one factor for each"),
        ("div((1 + u^2)*grad(u)) = delta(x - 0.5)*delta(y - 0.5)", "small hole"),
    ],
)
def test_a_source_that_cannot_be_taken_out_is_refused(equation, named):
    with pytest.raises(InputError, match=named):
        posed(equation, WALLS, SQUARE)
