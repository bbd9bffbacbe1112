import pickle

import numpy as np
import pytest

from adaptive_dd import InputError
from adaptive_dd.problem.data.tabulated import read_tables
from adaptive_dd.problem.reading.source import Source

RNG = np.random.default_rng(0)
GRID = np.array([(x, y) for y in (300, 310, 325, 360, 400) for x in (0, 1e-3, 3e-3, 4e-3)])
SCATTERED = np.vstack([GRID[[0, 3, 16, 19]], [0, 300] + RNG.random((600, 2)) * [4e-3, 100]])
PROBES = [4e-4, 310] + RNG.random((50, 2)) * [3e-3, 80]


def table_of(text, **entry):
    entry = {"file": "k.csv", "of": ["x", "T"]} | entry
    return read_tables({"k": entry}, ["x", "t", "T"], Source("p", "", {"k.csv": text.encode()}))[
        "k"
    ]


def sampled(function, points, interpolation):
    rows = "".join(f"{x!r},{y!r},{float(function(x, y))!r}\n" for x, y in points.tolist())
    return table_of(f"x,T,k\n{rows}", interpolation=interpolation)


@pytest.mark.parametrize("points", [GRID, SCATTERED], ids=["grid", "scattered"])
@pytest.mark.parametrize("interpolation", ["linear", "cubic"])
def test_a_plane_and_its_slopes_are_reproduced(points, interpolation):
    table = pickle.loads(pickle.dumps(sampled(lambda x, y: 2e3 * x - y, points, interpolation)))
    x, y = PROBES.T
    np.testing.assert_allclose(table(x, y), 2e3 * x - y, rtol=1e-9)
    np.testing.assert_allclose(table(x, y, orders=(1, 0)), 2e3, rtol=1e-6)
    np.testing.assert_allclose(table(x, 333.0, orders=(0, 1)), -1, rtol=1e-6)
    np.testing.assert_allclose(table(x, y, orders=(0, 2)), 0, atol=1e-7)


@pytest.mark.parametrize(("points", "tolerance"), [(GRID, 1e-9), (SCATTERED, 2e-2)])
def test_a_cubic_table_has_second_derivatives(points, tolerance):
    table, (x, y) = sampled(lambda x, y: x * y**2, points, "cubic"), PROBES.T
    np.testing.assert_allclose(table(x, y, orders=(1, 1)), 2 * y, rtol=tolerance)
    np.testing.assert_allclose(table(x, y, orders=(0, 1)), 2 * x * y, rtol=tolerance)


@pytest.mark.parametrize("points", [GRID, SCATTERED], ids=["grid", "scattered"])
def test_nearest_takes_the_closest_row(points):
    closest = np.linalg.norm((PROBES[:, None] - points) / [4e-3, 100], axis=2).argmin(axis=1)
    table = sampled(np.multiply, points, "nearest")
    np.testing.assert_array_equal(table(*PROBES.T), points[closest].prod(axis=1))


def test_a_log_with_a_gap_is_bridged_and_held_at_its_ends():
    table = table_of("t,k,other\n2,40,\n0,20,1\n1,,1\n4,0,1\n4,0,2\n", of="t")
    assert table(np.array([-5, 1, 3, 9])).tolist() == [20, 30, 20, 0]
    assert table(np.array([-5, 1, 3, 9]), orders=[1]).tolist() == [0, 10, -20, 0]
    assert (table.breaks[0].tolist(), "1 of 5 rows" in table.notes[0]) == ([2], True)
    assert table.uncovered(np.array([[0.0], [4.0]])) is None
    assert "from 0 to 4, but is used from 1 to 5" in table.uncovered(np.array([[1.0], [5.0]]))


def test_a_corner_that_scattered_points_miss_is_reported():
    table = table_of("x,T,k\n0,0,1\n1,0,2\n0,1,3\n")
    assert table.uncovered(np.array([[0.5, 0.5]])) is None
    assert "x = 0.9, T = 0.8" in table.uncovered(np.array([[0.1, 0.1], [0.9, 0.8]]))


@pytest.mark.parametrize(
    ("text", "entry", "named"),
    [
        ("x,k\n0,1\n1,2\n1,3\n", {"of": ["x"]}, "both 2 and 3 at x = 1"),
        ("x,k\n0,1\n", {"of": ["x"]}, "two values of `x`"),
        ("x,T,k\n0,0,1\n1,1,2\n2,2,3\n", {}, "one line"),
        ("T,k\n0,1\n1,2\n", {"of": ["t"]}, "no column `t`"),
        ("x,k\n0,1\n1,2\n", {"of": ["y"]}, "`y` is no coordinate or field"),
        ("x,k\n0,1\n1,2\n", {"interpolation": "spline"}, "linear, nearest or cubic"),
    ],
)
def test_data_that_are_no_function_are_refused(text, entry, named):
    with pytest.raises(InputError, match=f"table `k`.*{named}"):
        table_of(text, **entry)
