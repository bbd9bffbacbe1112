import pytest

from adaptive_dd import load_problem
from tests.examples import STRIP, problem_of

LINE, LONG = {"x": [0, 1]}, {"t": [0, 15]}
SEEDED = ["u = x/999 at t = 0", "u_n = 0 on boundary"]
PULLED = (
    ["2*u_xx + u_yy/2 + 3*v_xy/2 = 0", "v_xx/2 + 2*v_yy + 3*u_xy/2 = 0"],
    [
        "u = 0 at x = 0",
        "v = 0 at y = 0",
        "u_y + v_x = 0 on boundary",
        "1e9*(2*u_x + v_y) = 4 at x = 1",
        "u_x + 2*v_y = 0 at y = 1",
    ],
)
EPIDEMIC = ["S_t = -2*S*I/1e6", "I_t = 2*S*I/1e6 - I"], ["S(0) = 1e6", "I(0) = 10"]


@pytest.mark.parametrize(
    ("problem", "half_ranges"),
    [
        (lambda: load_problem("two-layer-slab"), [36]),
        (lambda: load_problem("boundary-layer"), [1.4]),
        (lambda: load_problem("poisson"), [0.023]),
        (lambda: problem_of("u'' = 0", ["u(0) = 0", "u'(1) + 1e-6*u(1) = 2"], LINE), [1]),
        (lambda: problem_of("u'' = -1", ["u'(0) = 0", "u'(1) = -u(1)/500"], LINE), [500]),
        (lambda: problem_of(*PULLED, fields=["u", "v"]), [1.3e-9, 7e-10]),
        (lambda: problem_of("u_t = u*(1 - u)", "u(0) = 0.001", LONG), [0.5]),
        (lambda: problem_of(*EPIDEMIC, LONG, fields=["S", "I"]), [4e5, 7.7e4]),
        (lambda: problem_of("u_t = u_xx/99 + 20*u*(1 - u)", SEEDED, STRIP), [0.5]),
    ],
)
def test_a_fields_size_is_within_three_times_of_half_its_true_range(problem, half_ranges):
    assert all(1 / 3 < ratio < 3 for ratio in problem().scales.sizes / half_ranges)


def test_the_users_scales_replace_those_from_the_data():
    scales = problem_of(*EPIDEMIC, LONG, fields=["S", "I"], scales={"I": [10, 30]}).scales
    assert (scales.offsets[1], scales.sizes[1], list(scales.given)) == (20, 10, [False, True])
