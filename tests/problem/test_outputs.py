import numpy as np
import pytest

from adaptive_dd import InputError
from adaptive_dd.expressions.form import evaluate
from adaptive_dd.problem.statements.places import sample_of
from tests.problem.closed_forms import formula, posed

BOX = {"x": [0, 2], "y": [0, 1], "t": [0, 5]}
BORE = {"bore": {"center": [0.5, 0.5], "radius": 0.3, "hole": True}}


def with_outputs(**outputs):
    conditions = ["u = 0 at t = 0", "u = t on boundary"]
    return posed("u_t = laplace(u)", conditions, BOX, shapes=BORE, outputs=outputs)


def test_each_reduction_has_its_kind_its_integrand_and_its_place():
    problem = with_outputs(
        flux="integral(u_n, bore and t = 5)",
        hot="maximum(maximum(u, 0), x > 1 or y < 0.1)",
        last="mean(u, t = 5)",
        rim="u_x(0.5 + 0.3*cos(1), 0.5 + 0.3*sin(1) - 1e-7, 2)",
    )
    flux, hot, last, rim = (output.reductions[0] for output in problem.outputs)
    assert [r.kind for r in (flux, hot, last, rim)] == ["integral", "maximum", "mean", "point"]
    assert flux.integrand == formula("u_x*n_x + u_y*n_y", problem)
    points = problem.domain.to_user(sample_of(flux.surfaces, 32)[0])
    np.testing.assert_allclose(np.hypot(*(points[:, :2] - 0.5).T), 0.3)
    assert set(points[:, 2]) == {5}
    probes = np.array([[1.5, 0.5, 1], [0.1, 0.05, 1], [0.1, 0.5, 1]])
    assert evaluate(hot.indicator, probes).tolist() == [1, 1, 0]
    assert last.fixed == {2: 1.0}
    assert problem.domain.contains(rim.point[None])[0]


def test_an_output_combines_its_reductions_and_those_above_it():
    _, ratio = with_outputs(total="integral(u)", ratio="3*total/maximum(u)^2").outputs
    value, slopes = ratio.combined([8.0, 2.0])
    assert (value, slopes.tolist()) == (6.0, [0.75, -6.0])


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("u + 1", "must be one number"),
        ("integral(u, x > 3)", "holds no point"),
        ("mean(u, x = 3)", "selects no points"),
        ("u(0.5, 0.5, 1)", "outside the domain"),
        ("u(0, y, 1)", "a number for each"),
        ("integral(u*n_x)", "needs a surface"),
        ("mean(u, boar)", "did you mean `bore`"),
        ("mean(u, x < 1 or bore)", "mixes"),
    ],
)
def test_a_bad_output_is_refused_with_its_cause(text, named):
    with pytest.raises(InputError, match=f"output `q`.*{named}"):
        with_outputs(q=text)
