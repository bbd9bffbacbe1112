import threading
from itertools import product

import numpy as np
import pytest

from adaptive_dd.linalg.blocks import BlockMatrix
from adaptive_dd.linalg.cholesky import Factors
from adaptive_dd.linalg.devices import device_for
from adaptive_dd.linalg.ordering import Ordering
from adaptive_dd.threads import side_by_side, using_cores
from tests.examples import error_of
from tests.tiled import solved


@pytest.fixture(autouse=True)
def any_work_is_shared(monkeypatch):
    monkeypatch.setattr("adaptive_dd.threads._LEAST_WORK", 1.0)


def test_jobs_run_at_the_same_time_and_keep_their_order():
    meeting = threading.Barrier(3, timeout=10)
    with using_cores(3):
        found = side_by_side([lambda k=k: (meeting.wait(), k)[1] for k in range(6)], 1e9)
    assert found == list(range(6))


def test_a_failure_on_another_thread_reaches_the_caller():
    meeting = threading.Barrier(2, timeout=10)

    def job():
        meeting.wait()
        return 1 / (threading.current_thread() is caller)

    caller = threading.current_thread()
    with using_cores(2), pytest.raises(ZeroDivisionError):
        side_by_side([job, job], 1e9)


@pytest.mark.parametrize(
    ("cores", "coupled", "backend"),
    [(1, 1, "numba"), (2, 1, "numba"), (5, 1, "numba"), (3, 0, "numba"), (1, 1, "torch")],
)
@pytest.mark.parametrize("widest", [3, 192])
def test_the_factors_of_unequal_blocks_solve_as_a_dense_solver_does(
    cores, coupled, backend, widest, monkeypatch
):
    monkeypatch.setattr("adaptive_dd.linalg.panels.WIDEST_PANEL", widest)
    monkeypatch.setattr("adaptive_dd.linalg.cholesky._SMALLEST_BRANCH", 0)
    rng, across, device = np.random.default_rng(0), 7, device_for(backend, "cpu")
    sizes = rng.integers(1, 5, across**2).tolist()
    pairs = [(k, k + step) for k, step in product(range(across**2 - across), (1, across))] * coupled
    rows = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    matrix, dense = BlockMatrix(sizes), 20 * np.eye(sum(sizes))
    for k, size in enumerate(sizes):
        matrix.add_diagonal(k, 20 * np.eye(size))
    for i, j in pairs:
        matrix.add_coupling(i, j, block := rng.normal(size=(sizes[i], sizes[j])))
        dense[np.ix_(rows[i], rows[j])], dense[np.ix_(rows[j], rows[i])] = block, block.T
    right, ordering = rng.normal(size=sum(sizes)), Ordering(sizes, pairs)
    with using_cores(cores):
        found = Factors(ordering, matrix, ridge=0.1, damping=3.0, device=device).solve(right)
        with pytest.raises(np.linalg.LinAlgError):
            Factors(ordering, matrix, damping=-21.0, device=device)
    np.testing.assert_allclose(found, np.linalg.solve(dense + 5 * np.eye(len(dense)), right))


def test_threads_give_the_same_solution_every_time_and_as_good_a_one():
    grid = {"kind": "grid", "edges": {"x": {"count": 8}, "t": {"count": 4}}}
    alone = solved("struck-string", grid, 10)
    with using_cores(2):
        first, second = (solved("struck-string", grid, 10) for _ in range(2))
    assert first.checkpoint.to_bytes() == second.checkpoint.to_bytes()
    errors = [error_of(fit, "struck-string") for fit in (first, alone)]
    assert errors[0] == pytest.approx(errors[1], rel=0.05)
