from pathlib import Path

import numpy as np
import pytest

from adaptive_dd import InputError
from tests.examples import SQUARE, STRIP
from tests.problem.closed_forms import posed, violated

HALVES = {"a": "0 < x < 0.5", "b": "x > 0.5"}
LAYERS = {"regions": HALVES, "parameters": {"k": {"a": 1, "b": 4}}}
ENDS = ["u(0) = 0", "k*u_n = 4 at x = 1"]
KINKED = "4*x if x < 0.5 else 1.5 + x"
CUTS = ["x = 0.2", "x = 0.8"]


@pytest.mark.parametrize(
    "equations",
    [
        ["(k*u_x)_x = 0"],
        ["(k*u_x)_x = 0 in a", "0 = (k*u_x)_x in b"],
        ["u'' = 0 in a", "4*u'' = 0 in b"],
    ],
)
def test_value_and_flux_are_continuous_between_regions_by_default(equations):
    problem = posed(equations, ENDS, **LAYERS)
    assert violated(problem, {"u": KINKED}, CUTS) == set()
    assert violated(problem, {"u": "x"}, CUTS) == {"interface_flux_1"}
    assert violated(problem, {"u": f"({KINKED}) + b"}) == {"interface_value_1"}


@pytest.mark.parametrize("edge", ["a and b", "b and a"])
def test_a_contact_resistance_replaces_continuity_only_on_its_edge(edge):
    contact = [f"jump(k*u_n) = 0 between {edge}", f"k*du/dn = jump(u)/0.25 between {edge}"]
    sides = ["u = 0 at x = 0", "k*u_n = 4 at x = 1", "u_n = 0 at y = 0 or y = 1"]
    problem = posed("div(k*grad(u)) = 0", sides + contact, SQUARE, **LAYERS)
    assert violated(problem, {"u": f"({KINKED}) + b"}, [*CUTS, "y = 0.5"]) == set()
    assert violated(problem, {"u": KINKED}) == {"interface_between_2"}
    stepped = {"u": f"({KINKED}) + b + (x > 0.8)"}
    assert violated(problem, stepped, CUTS) == {"interface_value_1"}


def test_a_field_of_one_region_has_no_terms_and_no_values_in_the_other():
    equations = ["T'' = 0 in a", "T'' + u_x^2 = 0 in b", "(mu*u_x)_x = 0 in b"]
    conditions = ["u = 0 between a and b", "u = 1 on boundary", "T(0) = 0", "T'(1) = 0"]
    more = {"fields": ["u", "T"], "regions": HALVES, "parameters": {"mu": {"b": 3}}}
    problem = posed(equations, conditions, **more)
    truth = {"u": "2*x - 1 if b else 7*x^2 + (x > 0.2)", "T": "2*x - 2*b*(x - 0.5)^2"}
    assert violated(problem, truth, CUTS) == set()
    assert violated(problem, truth | {"u": "x"}) >= {"interface_between_1"}
    exists = problem.exists(np.array([[-1.0], [-0.1], [0.0], [1.0]]))
    assert exists.tolist() == [[False, True], [False, True], [True, True], [True, True]]


def test_a_beam_of_two_sections_keeps_its_slope_and_its_moment():
    clamped = ["u(0) = u'(0) = 0", "u'''(1) = 0", "k*u'' = 4 at x = 1"]
    problem = posed(["k*u'''' = 0 in a", "k*u'''' = 0 in b"], clamped, **LAYERS)
    assert violated(problem, {"u": "2*x^2 - 1.5*b*(x - 0.5)^2"}, CUTS) == set()


def test_regions_may_be_shapes_and_start_at_their_own_values():
    shapes = {
        "core": {"center": [0, 0], "radius": 0.5},
        "jacket": {"center": [0, 0], "radius": 1},
    }
    problem = posed(
        "div(k*grad(u)) + 4*core = 0",
        "u = 0 on jacket",
        {"x": [-1, 1], "y": [-1, 1]},
        shapes=shapes,
        regions={"core": "core", "shell": "not core"},
        parameters={"k": {"core": 2, "shell": 1}, "s": "x^2 + y^2"},
    )
    assert violated(problem, {"u": "(0.25 - s)/2 + log(4)/4 if core else -log(s)/4"}) == set()
    starts = ["u = 0 at t = 0 in a", "u = 1 at t = 0 and b", "u_n = 0 on boundary"]
    rod = posed("u_t = (k*u_x)_x", starts, STRIP, **LAYERS)
    assert violated(rod, {"u": "1*b"}) == {"interface_value_1"}


def test_the_layers_of_a_periodic_cell_also_meet_at_its_seam():
    problem = posed("(k*(u_x + 1))_x = 0", ["periodic in x", "u(0.25) = 0.15"], **LAYERS)
    assert violated(problem, {"u": "0.6*min(x, 1 - x)"}) == set()


def test_a_meshs_groups_are_regions_and_places():
    mesh = Path(__file__).parents[1] / "geometry" / "meshes" / "plate.msh"
    problem = posed(
        "div(k*grad(u)) = 1",
        ["k*u_n + u = 0 on boundary"],
        {"x": [-9, 9], "y": [-9, 9]},
        shapes={"plate": {"file": str(mesh)}},
        parameters={"k": {"steel": 45, "copper": 390}},
        outputs={"q": "integral(k*u_n, hot_end)", "m": "mean(u, copper)"},
    )
    assert set(problem.regions.names) == {"steel", "copper"}
    assert (len(problem.pinned), set(problem.regions.edges)) == (1, {(0, 1), (1, 0)})


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"regions": {"a": "x < 0.5", "b": "x > 0.4999"}}, "`a` and `b` overlap at x = 0.4999|0.5"),
        ({"regions": {"a": "x < 0.5", "b": "x > 0.5001"}}, "leave a gap at x = 0.5"),
        ({"regions": {"a": "x < 2", "b": "x > 2"}}, "`b` holds no point"),
        ({"regions": {"a": "x", "b": "not a"}}, "a region is a test"),
        ({"regions": {"a": "u < 1", "b": "not a"}}, "only on the coordinates"),
        ({"regions": {"a": "not b", "b": "not a"}}, "cycle"),
        ({"parameters": {"k": {"a": 1}}}, "`k` has no value in the region `b`"),
        ({"parameters": {"k": {"a": 1, "bb": 2}}}, "`bb` is no region; did you mean `b`"),
        ({"equations": "u'' = 0 in a"}, "no equation holds in the region `b`"),
        ({"equations": ["u'' = 0", "u' = 0 in a"]}, "`a` has 2 equation.*1 field"),
        ({"conditions": ["jump(u) = 0 at x = 0.5"]}, "`jump` needs two regions"),
        ({"conditions": ["jump(u) = 0 between a and a"]}, "two different regions"),
    ],
)
def test_bad_regions_are_refused_with_their_cause(change, named):
    with pytest.raises(InputError, match=named):
        posed(**{"equations": "(k*u_x)_x = 0", "conditions": ENDS} | LAYERS | change)
