import contextlib
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adaptive_dd import InputError
from adaptive_dd.expressions.form import compiled, evaluate
from adaptive_dd.expressions.operations import scalar
from adaptive_dd.expressions.parser import parse
from adaptive_dd.expressions.printing import show
from adaptive_dd.expressions.scope import Scope
from adaptive_dd.expressions.symbols import expanded
from tests.examples import problem_of

SCOPE = Scope(("x", "y", "t"), ("u", "v"), time=2)


def meaning(text, scope=SCOPE):
    return expanded(scalar(parse(text, scope).value))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2πx", 2 * math.pi * 0.3),
        ("np.pi*x²", math.pi * 0.09),
        ("\u2212x**2", -0.09),
        ("2^3^2", 512),
        ("2^-1", 0.5),
        ("1/2*x", 0.15),
        ("3(x + 1)(y + 1)", 3 * 1.3 * 1.5),
        ("1e-3x", 3e-4),
        ("x⁻¹", 1 / 0.3),
        ("where(x > 1, sqrt(x - 1), 7)", 7),
        ("where(0 < x <= 0.3 and not y > 1 or t < 0, 1, 2)", 1),
        ("min(x, y, 0.4) + max(x, y)", 0.8),
        ("sign(x - y) + abs(x - y) + heaviside(x - 0.3)", -0.3),
        ("arcsinh(x) + erf(y) + sec(t)", math.asinh(0.3) + math.erf(0.5) + 1 / math.cos(2)),
        ("diff(abs(x - 1)^3, x)", -3 * 0.49),
        ("1 if x > 1 else 2 if y > 1 else x + y", 0.8),
        ("laplace(x^2*y^3*t)", 2 * 0.125 * 2 + 0.09 * 3 * 2),
    ],
)
def test_text_has_its_textbook_value(text, value):
    assert evaluate(meaning(text), np.array([[0.3, 0.5, 2.0]]))[0] == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("du/dx", "u_x"),
        ("d2u/dx2 + d^2v/dy^2", "u_xx + v_yy"),
        ("∂²u/∂x∂t", "u_tx"),
        ("u ∂u/∂x", "u*u_x"),
        ("d/dx(u*v)", "u_x*v + u*v_x"),
        ("(x*u_x)_x + (u*v)_{t}", "u_x + x*u_xx + u_t*v + u*v_t"),
        ("du/dn + ∂v/∂n", "n_x*(u_x + v_x) + n_y*(u_y + v_y)"),
        ("∇²u", "u_xx + u_yy"),
        ("∇·(x∇u)", "u_x + x*u_xx + x*u_yy"),
        ("dot(grad(u), grad(v))", "u_x*v_x + u_y*v_y"),
        ("diff(u, x, 2, y)", "u_{xxy}"),
        ("laplace(laplace(u))", "u_xxxx + 2*u_xxyy + u_yyyy"),
    ],
)
def test_notations_for_derivatives_agree(text, plain):
    assert (meaning(text) - meaning(plain)).expand() == 0


def test_a_declared_name_wins_over_every_notation():
    names = {
        "E": 2,
        "I": 3,
        "lambda": 5,
        "gamma": 7,
        "Re": 11,
        "u_in": 13,
        "du": 17,
        "dx": 19,
        "e": 23,
    }
    scope = problem_of(parameters=names).scope
    found = meaning("E*I + lambda*gamma + 1/Re*u_in + du/dx + e", scope)
    assert float(found) == pytest.approx(6 + 35 + 13 / 11 + 17 / 19 + 23)


@pytest.mark.parametrize(
    "text", ["z^3/(1 - z)", "sqrt(z)*conj(z)", "2^z + log(z)", "tan(z) - tanh(z)", "abs(z)*arg(z)"]
)
def test_a_complex_expression_splits_as_python_computes_it(text):
    scope = Scope(("x", "y"), complex_fields=("A",))
    z, typed = -0.3 + 0.7j, text.replace("z", "(x + 1i*y)")
    real, imaginary = (
        evaluate(meaning(f"{part}({typed})", scope), np.array([[z.real, z.imag]]))[0]
        for part in ("re", "im")
    )
    truth = eval(text.replace("^", "**"), vars(np) | {"z": z, "arg": np.angle})
    assert complex(real, imaginary) == pytest.approx(truth)


def test_with_a_field_n_its_subscript_is_a_derivative_and_not_the_normal():
    scope = Scope(("x",), ("n",))
    assert meaning("n_x", scope) == meaning("diff(n, x)", scope)


LEAVES = st.sampled_from(["x", "y", "t", "u", "v_x", "u_yt", "2", "0.37", "pi", "1e-3"])
SHAPES = [
    "({} + {})",
    "({} - {})",
    "{}*{}",
    "({})/(2 + ({})^2)",
    "sin({})*exp(-({})^2)",
    "max({}, {})",
]
SHAPES += ["where({} > 0.4, {}, x)", "abs({})^1.5 - {}", "diff(x*tanh({}), x) + {}"]
TEXTS = st.recursive(
    LEAVES, lambda inner: st.builds(str.format, st.sampled_from(SHAPES), inner, inner), max_leaves=5
)


@given(TEXTS)
def test_printing_and_parsing_again_keeps_the_value(text):
    def values(expression):
        form, points = compiled(expression), np.random.default_rng(0).random((5, 3))
        return form.at([points]).values(
            [np.sin(hash(jet) % 97 + points[:, 0]) for jet in form.jets]
        )

    first = scalar(parse(text, SCOPE).value)
    np.testing.assert_allclose(values(meaning(show(first, SCOPE))), values(first), 1e-9, 1e-12)


PIECES = [
    *"xytuv()+-*/^,<>='_. 0129²π∇∂",
    "sin",
    "where",
    "diff",
    "grad",
    "div",
    "log",
    "and",
    "d/dx",
    " if ",
    " else ",
    "delta",
    "jump",
]


@settings(max_examples=600)
@given(st.one_of(st.text(max_size=20), st.lists(st.sampled_from(PIECES), max_size=12).map("".join)))
def test_any_text_parses_or_is_refused_as_input(text):
    with contextlib.suppress(InputError):
        assert compiled(meaning(text)).expression is not None


READINGS = "u u(0.5) u(x) u(s) u'(0) u(inf) u(1-x) s x 0 1 inf mean(u) integral(u) x*u(s)".split()


@settings(max_examples=40)
@given(
    st.sampled_from(["{} + {}*{}", "integral({}, s, {}, {})", "mean({}*{}) - {}", "u({})*{} + {}"]),
    st.tuples(*[st.sampled_from(READINGS)] * 3),
)
def test_any_term_that_is_not_local_loads_or_is_refused_as_input(form, parts):
    with contextlib.suppress(InputError):
        problem = problem_of(f"u_x = {form.format(*parts)}", "u(0) = 1", {"x": [0, 1]})
        assert problem.shown == ("u",) and len(problem.links) == len(problem.hidden)
