import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adaptive_dd.expressions.form import compiled, evaluate
from adaptive_dd.expressions.intervals import enclose
from adaptive_dd.expressions.symbols import coordinate, expanded
from adaptive_dd.problem.data.peaks import peaks_of
from tests.examples import problem_of

UNARY = ["sin(3*{})", "exp(-{})", "abs({})", "tanh({})", "({})^2", "({})^3", "cosh({})"]
BINARY = ["({} + {})", "({} - {})", "({}*{})", "max({}, {})", "({} if x > 0.4 else {})"]
FORMULAS = st.recursive(
    st.sampled_from(["x", "y", "(x - 0.3)", "(2*y - 1)"]),
    lambda inner: (
        st.builds(str.format, st.sampled_from(UNARY), inner)
        | st.builds(str.format, st.sampled_from(BINARY), inner, inner)
    ),
    max_leaves=4,
)


def plate(integrand):
    return problem_of(
        equations="laplace(u) = 1",
        conditions="u = 0 on boundary",
        outputs={"total": f"integral({integrand})"},
    )


def integrand_of(problem):
    return expanded(problem.outputs[0].reductions[0].integrand)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(FORMULAS, st.integers(0, 99))
def test_an_enclosure_holds_every_value_on_its_box(formula, seed):
    expression, rng = integrand_of(plate(formula)), np.random.default_rng(seed)
    low, high = np.sort(rng.random((2, 2)), axis=0)
    least, most = enclose(expression, {coordinate(k): (low[k], high[k]) for k in range(2)})
    values = evaluate(expression, rng.uniform(low, high, (200, 2)))
    assert least - 1e-9 <= values.min()
    assert values.max() <= most + 1e-9


@pytest.mark.parametrize("width", [1e-3, 1e-8])
@pytest.mark.parametrize("bump", ["exp(-S^2)", "1 if abs(S) < 1 else 0", "max(1 - abs(S), 0)"])
def test_a_peak_is_found_with_about_its_width(bump, width):
    problem = plate(bump.replace("S", f"((x - 0.6183)/{width})"))
    (found,) = peaks_of(integrand_of(problem), problem.domain)
    assert abs(found.peaks.places[found.peaks.widths.argmin()] - 0.6183) < 3 * width
    assert width / 3 < found.peaks.widths.min() < 4 * width


@pytest.mark.parametrize("formula", ["tanh((x - 0.6)/1e-6)", "1 if x > 0.6 else 0", "exp(x*y)"])
def test_a_step_is_no_peak(formula):
    problem = plate(formula)
    assert not peaks_of(integrand_of(problem), problem.domain)


@pytest.mark.parametrize("tail", ["1/cosh(u)^2", "1/(1 + exp(u))"])
def test_a_slope_survives_overflow_in_a_tail(tail):
    form = compiled(integrand_of(plate(f"u*(2 + {tail})")))
    assert form.at([np.zeros((1, 2))]).slopes([np.array([2000.0])]) == pytest.approx(2)
