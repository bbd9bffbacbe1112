import json

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from adaptive_dd import InputError, load_problem
from adaptive_dd.geometry.regions import Box, Curve, Ellipsoid, LevelSet, Plane
from adaptive_dd.partition.files import from_document, from_texts, to_document
from adaptive_dd.partition.layout import lay_out, with_pinned
from adaptive_dd.partition.tiling import tiling_of
from adaptive_dd.partition.tree import Partition
from tests.examples import problem_of

PLATE = problem_of(
    domain={"x": [2, 5], "y": [-1e-3, 1e-3]},
    shapes={"slot": {"x": [3, 3.5], "y": [0, 5e-4], "hole": True}},
)
NUMBER, SIZE = st.integers(-12, 12).map(lambda n: n / 20), st.floats(0.2, 0.7)
CUTS = st.one_of(
    st.builds(lambda a, c: Plane((np.cos(a), np.sin(a)), c), st.floats(0, 6), NUMBER),
    st.builds(lambda x, y, a: Box((x, y), (x + a, np.inf)), NUMBER, NUMBER, SIZE),
    st.builds(Ellipsoid, st.tuples(NUMBER, NUMBER), st.tuples(SIZE, SIZE)),
    st.builds(Curve, st.just(0), st.just(1), st.tuples(NUMBER, NUMBER, NUMBER)),
)


@st.composite
def layouts(draw):
    cuts = draw(st.lists(CUTS, min_size=1, max_size=3))
    try:
        return lay_out(PLATE, Partition().split_all(cuts, PLATE.domain.spread(8)))
    except InputError:
        assume(False)


@settings(max_examples=40)
@given(layouts())
def test_each_point_has_one_owner_and_shares_are_volumes(layout):
    points = PLATE.domain.spread(13, seed=9)
    owned = np.array([layout.owns(k, points) for k in range(layout.count)])
    assert (owned.sum(axis=0) == 1).all()
    np.testing.assert_allclose(owned.mean(axis=1), layout.shares, atol=0.01)


@settings(max_examples=40)
@given(layouts())
def test_interface_points_separate_the_two_subdomains_that_they_name(layout):
    for piece in layout.interfaces:
        sides, _ = piece.sample(20, np.random.default_rng(0))
        assert piece.owners[0] != piece.owners[1]
        assert np.abs(sides[0] - sides[1]).max() < 1e-8
        for side, owner in zip(sides, piece.owners, strict=True):
            assert layout.owns(owner, side).all()


@settings(max_examples=25)
@given(layouts())
def test_a_partition_survives_json_both_as_a_tree_and_as_text(layout):
    document = json.loads(
        json.dumps(to_document(layout.problem, layout.partition), allow_nan=False)
    )
    points = PLATE.domain.spread(10, seed=9)
    labels = layout.partition.label(points)
    assert (from_document(document, PLATE).label(points) == labels).all()
    retyped = from_texts(document["cuts"], PLATE).label(points)
    assert len(set(zip(labels, retyped, strict=True))) == len(set(retyped))


def test_a_point_on_a_cut_belongs_inside():
    assert from_texts(["x = 3.5"], PLATE).label(np.array([[0.0, -0.5]])) == [0]


def test_a_sliver_between_a_cut_and_a_jump_in_the_data_is_sampled():
    problem = load_problem("advection")
    layout = lay_out(problem, from_texts(["x = 0.20001"], problem))
    assert min(piece.measure for piece in layout.conditions[0]) == pytest.approx(5e-6, rel=1e-3)


@pytest.mark.parametrize(
    ("region", "kind", "length"),
    [
        ("y < 0.3", Plane, 1),
        ("abs(x - 0.5) < 0.2 and abs(y - 0.5) < 0.1", Box, 1.2),
        ("max(abs(x - 0.5), abs(y - 0.5)) < 0.2", Box, 1.6),
        ("abs(x - 0.5) < 1e-4 and abs(y - 0.5) < 1e-4", Box, 8e-4),
        ("sqrt((x - 0.5)^2 + (y - 0.5)^2) < 0.25", Ellipsoid, np.pi / 2),
        ("y < 0.5 + 0.1*sin(2*pi*x)", LevelSet, 1.0924),
    ],
)
def test_a_material_interface_is_pinned_in_its_own_shape(region, kind, length):
    problem = problem_of(f"div(where({region}, 1, 5)*grad(u)) = 0")
    layout = lay_out(problem, with_pinned(problem, Partition()))
    assert [type(cut) for cut in layout.partition.cuts] == [kind]
    assert sum(piece.measure for piece in layout.interfaces) == pytest.approx(length, rel=0.01)


def test_each_of_many_inclusions_is_one_subdomain():
    squares = " or ".join(
        f"abs(x - {c}) < 0.05 and abs(y - {c}) < 0.05" for c in (0.2, 0.4, 0.6, 0.8)
    )
    assert (
        with_pinned(problem_of(f"div(where({squares}, 9, 1)*grad(u)) = 0"), Partition()).count == 5
    )


def test_a_slanted_strip_gets_its_own_axes():
    problem = load_problem("advection")
    layout = lay_out(problem, from_texts(["abs(x - 0.5*t) < 0.05"], problem))
    assert layout.fills[np.argmin(layout.shares)] > 0.99


def test_an_empty_subdomain_is_refused():
    tree = {"cut": {"kind": "plane", "normal": [1, 0], "offset": 9}, "inside": 0, "outside": 1}
    with pytest.raises(InputError, match="subdomain 1 is empty"):
        lay_out(PLATE, from_document({"tree": tree}, PLATE))


@settings(max_examples=20)
@given(layouts())
def test_tiles_hold_the_same_points_and_volumes_as_the_tree_and_make_it_again(layout):
    try:
        tiling = tiling_of(PLATE, layout.partition)
    except InputError:
        assume(False)
    points = PLATE.domain.spread(10, seed=9)
    assert (tiling.partition.label(points) == layout.partition.label(points)).mean() > 0.999
    np.testing.assert_allclose(tiling.shares, layout.shares, atol=0.02)


@pytest.mark.parametrize("edges", [[3, 3.5, 4], [2, 3, 3.5, 4, 5]])
def test_a_grid_makes_a_subdomain_of_each_tile_that_is_not_in_a_hole(edges):
    grid = {"kind": "grid", "edges": {"x": edges, "y": [0, 5e-4]}}
    partition = from_document({"tree": grid}, PLATE)
    document = json.loads(json.dumps(to_document(PLATE, partition)))
    assert (document["format"], partition.count) == (3, 11)
    assert document["cuts"] == ["a grid at x = 3, 3.5, 4 and at y = 0, 0.0005"]
    assert document["subdomains"][0] == {
        "id": 0,
        "share": pytest.approx(4 / 23),
        "neighbours": [1, 3],
    }
    points = PLATE.domain.spread(10)
    assert (from_document(document, PLATE).label(points) == partition.label(points)).all()
    assert lay_out(PLATE, partition).neighbours == tiling_of(PLATE, partition).neighbours


def test_a_graded_grid_takes_two_numbers():
    grid = {"kind": "grid", "edges": {"x": {"count": 2, "grading": 2}}}
    assert to_document(PLATE, from_document(grid, PLATE))["tree"]["edges"]["x"] == pytest.approx(
        [3]
    )


@pytest.mark.parametrize(
    ("edges", "named"),
    [
        ({"x": [4, 3]}, "must rise"),
        ({"x": [7]}, "between 2 and 5"),
        ({"X": [3]}, "did you mean `x`"),
        ({"x": {"count": 200}, "y": {"count": 200}}, "limit of 20,000"),
    ],
)
def test_a_bad_grid_is_refused_with_its_cause(edges, named):
    with pytest.raises(InputError, match=named):
        from_document({"kind": "grid", "edges": edges}, PLATE)


def test_a_curve_keeps_all_its_coefficients():
    square = problem_of(domain={"x": [-1, 1], "y": [-1, 1]})
    cut = {"kind": "curve", "axis": "y", "along": "x", "coefficients": [0] * 20 + [1]}
    partition = from_document({"tree": {"cut": cut, "inside": 0, "outside": 1}}, square)
    assert partition.label(np.array([[0.99, 0.8], [0.99, 0.83]])).tolist() == [0, 1]


def test_a_condition_is_split_at_all_of_its_many_breakpoints():
    steps = " + ".join(f"where(x < {k / 71}, 1, 0)" for k in range(1, 71))
    problem = problem_of(conditions=f"u = {steps} at y = 0")
    assert len(lay_out(problem, Partition()).conditions[0]) == 71
