import pytest

from adaptive_dd import InputError, load_problem
from adaptive_dd.problem.posedness.diagnosis import diagnose, warnings_for_study
from adaptive_dd.problem.posedness.wellposed import faults, suspicions
from tests.examples import SQUARE, STRIP

LINE = {"x": [0, 1]}
START, WALLS = "u = sin(pi*x) at t = 0", "u = 0 on boundary"
PIN, LONG = "u = 0 at (0.5, 0.5)", {"x": [0, 3], "y": [0, 1]}
BORE = {"shapes": {"bore": {"center": [0.5, 0.5], "radius": 0.2, "hole": True}}}
TWO = {"fields": ["u", "v"]}
HALVES = {"regions": {"a": "x < 0.5", "b": "x > 0.5"}}
ELASTIC = ["2*u_xx + u_yy + v_xy = 0", "v_xx + 2*v_yy + u_xy = 1"]


def document(equations, conditions, domain, more=None):
    given = {"fields": "u", "equations": equations, "conditions": conditions, "domain": domain}
    return given | (more or {})


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (("u_t = -u_xx", [START, WALLS], STRIP), "diffusion runs backward"),
        (("u_t = u_xx", ["u = x at t = 1", WALLS], STRIP), "backward.*at the start of t"),
        (("u_t = (0.3 - x)*u_xx", [START, WALLS], STRIP), "backward in t .at x from about 0.3"),
        (("u_t + u_xxx = u_xxxx", [START, "periodic in x"], STRIP), "order 4"),
        (("u_tt + u_xx = 0", [START, "u_t = 0 at t = 0", WALLS], STRIP), "elliptic"),
        ((["u_t = v_x", "v_t = -u_x"], ["u = v = x at t = 0", WALLS], STRIP, TWO), "elliptic"),
        (("u_tt = u_xx", [START, "u = 0 at t = 1", WALLS], STRIP), "`u_t` at the start"),
        (("u_t = u_xx", [f"{START} and x < 0.5", WALLS], STRIP), "missing for x from about 0.5"),
        (("u_t = u_xx", [START, "u_t = 0 at t = 0", WALLS], STRIP), "contradict it"),
        (("u_t = u_xx", [START, "u = 1 at t = 1", WALLS], STRIP), "remove the surplus"),
        (("u_t = u_xx", [START, "u = 0 at x = 0"], STRIP), "no condition.*at x = 1"),
        (("u_t = u_xx", [START, f"{WALLS} and t < 0.5"], STRIP), "t from about 0.5"),
        (("u_t + u_x = 0", [START, "u = 0 at x = 1"], STRIP), "no condition.*at x = 0"),
        ((["u_t = v_x", "v_t = u_x"], ["u = v = x at t = 0"], STRIP, TWO), "no condition.*need 1"),
        ((["u_t = u_xx", "v_t = u"], [START, WALLS], STRIP, TWO), "`v` at the start"),
        (("laplace(u) = 0", ["u = x on box"], SQUARE, BORE), "boundary of `bore`"),
        (("laplace(u) = 1", [WALLS, "u_n = 1 at x = 0"], SQUARE), "at x = 0.*only 1"),
        (("laplace(u) = 1", [WALLS, "u = 1 at x = 0"], SQUARE), "at x = 0.*only 1"),
        (("laplace(laplace(u)) = 1", [WALLS], SQUARE), "only 1 condition.*need 2"),
        ((ELASTIC, [WALLS, "v = 0 at x = 0"], SQUARE, TWO), "only 1 condition.*need 2"),
        (("laplace(u) = x - y", ["u_n = 0 on boundary"], SQUARE), "any constant"),
        (("laplace(u) = -1", ["u_n = 0 on boundary", PIN], SQUARE), "nowhere to go"),
        (("u'' = sin(2*pi*x)", ["periodic in x"], LINE), "any constant"),
        (("u'' = -1", ["u(0) = 0"], LINE), "order 2 in x and 1.*x = 1"),
        (("u'' = -1", [WALLS, "u'(0) = 0"], LINE), "cannot all be met; remove 1"),
        (("u_tt = -u", ["u(0) = 1"], {"t": [0, 1]}), "`u_t` at the start of time"),
        (("u'' = 1", [WALLS, "jump(u_x) = 1 between a and b"], LINE, HALVES), r"jump\(u\) = 0"),
        (("laplace(u) = 1", [WALLS, "jump(u) = 1 between a and b"], SQUARE, HALVES), "too few"),
    ],
)
def test_an_ill_posed_problem_is_refused_with_its_cause_and_still_opens_if_stored(given, cause):
    with pytest.raises(InputError, match=cause):
        load_problem(document(*given))
    stored = load_problem(document(*given), stored=True)
    assert faults(stored)
    with pytest.raises(InputError, match=cause):
        diagnose(stored)


@pytest.mark.parametrize(
    "given",
    [
        ("x*u'' + u' + x*u = 0", ["u(1) = 1"], LINE),
        ("u'' + u'/x = 1", ["u(1) = 0"], LINE),
        ("((1 - x^2)*u_x)_x - u = x", [], {"x": [-1, 1]}),
        ("u'' = -2", [WALLS, "u'(0) = 1"], LINE),
        ("u'' = u + x", ["u(0) = u(1)", "u'(0) = u'(1)"], LINE),
        ("u'''' = 1", [WALLS, "u'' = 0 on boundary"], LINE),
        ("u = x^2", [], LINE),
        ((["u' = v", "v = x - u"], ["u(0) = 0"], LINE, TWO)),
        ("u_t = u_xx + 2*u_x/x", [START, "u = 0 at x = 1"], STRIP),
        ("u_t = x*(1 - x)*u_xx", [START], STRIP),
        ("u_t + x^2*u_xx + x*u_x = u", ["u = x at t = 1", "u = 1 at x = 1"], STRIP),
        ("u_t = -u_xx - u_xxxx", [START, "periodic in x"], STRIP),
        ("u_t = u_xx", [START, "u_t = -pi^2*sin(pi*x) at t = 0", WALLS], STRIP),
        ("u_t = u_xx", [f"{START} and x < 0.5", "u = 1 at t = 0 and x >= 0.5", WALLS], STRIP),
        ("(x < 0.5)*u_t = u_xx", [f"{START} and x < 0.5", WALLS], STRIP),
        ("u_t = u_xx", [START, "u(0, t) = -u(1, t)", "u_x(0, t) = -u_x(1, t)"], STRIP),
        ("u_t + u_x = 0", [START, "u = sin(pi*(x - t)) on boundary"], STRIP),
        ("u_t + (x - 0.5)*u_x = 0", [START], STRIP),
        ("u_xx + y*u = 1", ["u = u_x = 0 at x = 0"], SQUARE),
        (["u_t = u_xx", "v_xx = u"], [START, WALLS, "v = v_x = 0 at x = 0"], STRIP, TWO),
        (
            ["u_xx = v_x", "v_t + u_xt = v_xx"],
            ["v = 0 at t = 0", "u = v = t on boundary"],
            STRIP,
            TWO,
        ),
        ("u_t + u*u_x = 0", [START], STRIP),
        ("u_t + u_xxx = 0", [START, WALLS, "u_x = 0 at x = 1"], STRIP),
        ("u_t = u_xxt + u_x", [START, WALLS], STRIP),
        ("u_tt + u_xx = 0", [START, "u = 0 at t = 1", WALLS], STRIP),
        ("u_y = u_xx", ["u = x at y = 0", "u = x at x = 0 or x = 1"], SQUARE),
        ("u_yy = u_xx", ["u = u_y = 0 at y = 0", "u = y^2 at x = 0 or x = 1"], SQUARE),
        ("laplace(u) = 1", [WALLS, "u = 0 at x = 0", "u_y = 0 at x = 0"], SQUARE),
        ("laplace(u) = 4", ["2*u_n = 2 on boundary", PIN], SQUARE),
        ("laplace(u) = 2", ["u_x = 2*x at x = 0 or x = 3", "u_y = 0 at y = 0 or y = 1", PIN], LONG),
        ("laplace(u) = u", ["u_n = 1 on boundary"], SQUARE),
        ("laplace(laplace(u)) = 1", ["u = u_x = u_y = 0 on boundary"], SQUARE),
        ("u_xx*u_yy - u_xy^2 = 1", [WALLS], SQUARE),
        (
            ["u_t = u_xx - v", "-v_t = v_xx + u"],
            [START, "v = 0 at t = 1", "u = v = 0 on boundary"],
            STRIP,
            TWO,
        ),
        (
            ["u_t = v_xx", "v_t = -u_xx"],
            ["u = v = 0 at t = 0", "u = v = t on boundary"],
            STRIP,
            TWO,
        ),
        (["u_t = v_x", "v_t = u_x"], ["u = v = x at t = 0", "u = x on boundary"], STRIP, TWO),
        (["laplace(u) = v", "laplace(v) = 1"], ["u = u_n = 0 on boundary"], SQUARE, TWO),
        (["u_t = v_xx", "v = u^3 - u - u_xx"], [START, "u_n = v_n = 0 on boundary"], STRIP, TWO),
    ],
    ids=lambda given: str(given[0]),
)
def test_a_well_posed_problem_is_neither_refused_nor_doubted(given):
    assert suspicions(load_problem(document(*given))) == []


@pytest.mark.parametrize(
    ("given", "suspicion"),
    [
        (("laplace(u) = 1", [WALLS], {"x": [2, 3], "y": [0, 1]}, BORE), "`bore` touches no part"),
        (("u_t = (u*u_x)_x", [START, "u = 0 at x = 0"], STRIP), "may be many"),
        (("u'' = u^3", ["u = 1 on boundary", "u(0.5) = 0.9"], LINE), "may not all be met"),
        (("u_t + u_x = 1e-5*u_xx", [START, "u = 0 at x = 0"], STRIP), "no condition"),
        ((["u' = x", "v'' = u'"], ["u'(0) = 0", "v = 0 on boundary"], LINE, TWO), "constant"),
        (("u_t = u_xx + sin(2*pi*t)", ["periodic in t", WALLS], STRIP), "taken for time"),
    ],
)
def test_what_cannot_be_proven_is_a_warning(given, suspicion):
    (warning,) = warnings_for_study(load_problem(document(*given)))
    assert suspicion in warning
