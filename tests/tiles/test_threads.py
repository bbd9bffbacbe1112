import threading
from itertools import product

import numpy as np
import pytest

from adaptive_dd.linalg.cholesky import Factors, fronts_of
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


@pytest.mark.parametrize(("cores", "coupled"), [(1, True), (2, True), (5, True), (3, False)])
def test_the_factors_solve_as_a_dense_solver_does(cores, coupled):
    rng, across, size = np.random.default_rng(0), 7, 3
    count = across**2
    pairs = [(k, k + step) for k, step in product(range(count), (1, across)) if k + step < count]
    pairs = pairs if coupled else []
    matrix = 20 * np.eye(count * size).reshape(count, size, count, size)
    for i, j in pairs:
        matrix[i, :, j] = rng.normal(size=(size, size))
        matrix[j, :, i] = matrix[i, :, j].T
    blocks = {(i, j): matrix[i, :, j] for i, j in [*pairs, *((k, k) for k in range(count))]}
    right = rng.normal(size=(count, size))
    with using_cores(cores):
        found = Factors(fronts_of(count, pairs), blocks, 0.0).solve(right)
        with pytest.raises(np.linalg.LinAlgError):
            Factors(fronts_of(count, pairs), blocks | {(5, 5): np.ones((size, size))}, -0.5)
    dense = np.linalg.solve(matrix.reshape(count * size, -1), right.ravel())
    np.testing.assert_allclose(found.ravel(), dense)


def test_threads_give_the_same_solution_every_time_and_as_good_a_one():
    grid = {"kind": "grid", "edges": {"x": {"count": 8}, "t": {"count": 4}}}
    alone = solved("struck-string", grid, 10)
    with using_cores(2):
        first, second = (solved("struck-string", grid, 10) for _ in range(2))
    assert first.checkpoint.to_bytes() == second.checkpoint.to_bytes()
    errors = [error_of(fit, "struck-string") for fit in (first, alone)]
    assert errors[0] == pytest.approx(errors[1], rel=0.05)
