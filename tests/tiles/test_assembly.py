"""The compiled products and the batched normal equations, on the host and in torch."""

from itertools import product

import numpy as np
import pytest

from adaptive_dd.linalg.in_torch import TorchDevice
from adaptive_dd.linalg.ordering import Ordering
from adaptive_dd.linalg.panels import Panels
from adaptive_dd.partition.cells.meshing import first_cells
from adaptive_dd.partition.files import from_document
from adaptive_dd.partition.tiling import tiling_of
from adaptive_dd.tiles.discretisation.coarsening import coarsened
from adaptive_dd.tiles.discretisation.gram import gram
from tests.examples import problem_of
from tests.tiled import solved, solver_for

GRID = {"kind": "grid", "edges": {"x": {"count": 5}, "y": {"count": 4}}}
HARMONIC = "exp(x)*sin(y)"


def dense_jacobian(system):
    shape = system.free, len(system.problem.fields), system.width
    return np.array([system.times(step) for step in np.eye(np.prod(shape)).reshape(-1, *shape)]).T


def linearised(on_cells, backend="numba"):
    """Return a system of two fields, on boxes or on the triangles of a polygon."""
    problem = problem_of(
        ["laplace(u) + v_x = 1", "laplace(v) + (1 + x)*u = 0"],
        ["u = 0 on boundary", "v = x on boundary"],
        fields=["u", "v"],
        training={"backend": backend},
        shapes={"part": {"vertices": [[0, 0], [1, 0.2], [0.8, 1], [0.1, 0.7]]}} if on_cells else {},
    )
    solver = solver_for(problem, 3)
    boxes = tiling_of(solver.problem, from_document(GRID, solver.problem)).tiles
    system = solver.system(first_cells(solver.problem) if on_cells else boxes, None)
    system.linearise(np.zeros((system.free, 2, system.width)))
    return system


@pytest.mark.parametrize(("on_cells", "backend"), [*product([False, True], ["numba", "torch"])])
def test_the_blocks_and_the_pullback_are_those_of_the_dense_jacobian(on_cells, backend):
    system = linearised(on_cells, backend)
    assert (system.has_cells, isinstance(system.device, TorchDevice)) == (
        on_cells,
        backend == "torch",
    )
    jacobian = dense_jacobian(system)
    vector = np.random.default_rng(0).normal(size=len(jacobian))
    np.testing.assert_allclose(system.pullback(vector).ravel(), vector @ jacobian, rtol=1e-4)
    expected = (jacobian.T @ jacobian).reshape(system.free, -1, system.free, 2 * system.width)
    for (i, j), block in gram(system, True).blocks.items():
        np.testing.assert_allclose(block, expected[i, :, j], atol=1e-6 * abs(expected).max())
        expected[i, :, j] *= i == j
        expected[j, :, i] *= i == j
    assert not np.einsum("iajb,ij->iajb", expected, 1 - np.eye(system.free)).any()


def test_like_tiles_share_their_modes_and_the_coarse_problem_is_the_projected_one():
    solver = solver_for(problem_of(conditions=f"u = {HARMONIC} on boundary"), 4)
    system = solver.system(
        tiling_of(solver.problem, from_document(GRID, solver.problem)).tiles, None
    )
    system.linearise(np.zeros((system.free, 1, system.width)))
    modes, matrix = coarsened(system, system.width, 1e-14)
    assert len(set(map(id, modes))) == 9  # Four corners, four edges and the inside.
    parts = np.hsplit(dense_jacobian(system), system.free)
    coarse = [part @ own[:n].T for part, own, n in zip(parts, modes, matrix.sizes, strict=True)]
    for (i, j), block in matrix.blocks.items():
        np.testing.assert_allclose(block, coarse[i].T @ coarse[j], atol=1e-4)


def test_a_solve_in_torch_is_as_accurate_and_factors_there(monkeypatch):
    calls, eliminate = [], TorchDevice.eliminate
    monkeypatch.setattr(TorchDevice, "eliminate", lambda *given: calls.append(eliminate(*given)))
    problem = problem_of(
        "laplace(u) = 0", f"u = {HARMONIC} on boundary", training={"backend": "torch"}
    )
    x, y = (points := np.random.default_rng(0).random((200, 2))).T
    found = solved(problem, GRID, 8).values(problem.domain.to_unit(points))[:, 0]
    assert calls
    np.testing.assert_allclose(found, np.exp(x) * np.sin(y), atol=1e-9)


def test_the_factors_are_as_large_as_foreseen():
    cube = np.arange(125).reshape(5, 5, 5)
    ends = [(np.delete(cube, -1, axis), np.delete(cube, 0, axis)) for axis in range(3)]
    pairs = [pair for low, high in ends for pair in zip(low.flat, high.flat, strict=True)]
    ordering = Ordering([100] * cube.size, pairs)
    assert Panels(ordering).size == pytest.approx(ordering.entries, rel=1e-3)
