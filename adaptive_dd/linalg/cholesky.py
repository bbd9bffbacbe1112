"""Cholesky factors of a block matrix, by the left-looking supernodal method.

Each panel takes its updates straight from the earlier ones, so nothing is held beside the matrix
and the factors. Branches of the panels' tree go side by side. So do the panels of its trunk, each
of which waits only for the source that it needs next. SciPy's sparse LU sees neither the blocks nor
the symmetry; `benchmarks/tiles.py` compares the two.
"""

from collections.abc import Callable
from functools import partial
from threading import Event
from weakref import WeakKeyDictionary

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.linalg.blocks import BlockMatrix
from adaptive_dd.linalg.devices import HOST, Device
from adaptive_dd.linalg.ordering import Ordering
from adaptive_dd.linalg.panels import ASSEMBLY, Panels
from adaptive_dd.threads import cores_for, side_by_side

WORK_PER_ENTRY = 35
"""Reading a number of the factors forward and back takes about as long as this many flops."""

_BRANCHES_PER_CORE, _SMALLEST_BRANCH = 4, 5e7
_LARGEST_BRANCH = 1e10
"""A kernel cannot be interrupted, so no call takes much more work than this."""

_PANELS: WeakKeyDictionary[Ordering, Panels] = WeakKeyDictionary()


class Factors:
    """The factors of a matrix whose diagonal is multiplied by 1 + `ridge`, and gains `damping`.

    Raises `LinAlgError` if that is not positive. An unknown that nothing depends on comes out as
    its right-hand side. The factors are computed on the `device`, and applied on the host.
    """

    def __init__(
        self,
        ordering: Ordering,
        matrix: BlockMatrix,
        ridge: float = 0.0,
        damping: float = 0.0,
        device: Device = HOST,
    ) -> None:
        from adaptive_dd.linalg.elimination import take_steps  # Importing it compiles it.

        self._panels = panels = _PANELS[ordering] = _PANELS.get(ordering) or Panels(ordering)
        self._factors = np.zeros(panels.size), panels.table, panels.runs
        take = partial(take_steps, *self._factors, *panels.blocks_of(matrix), ridge, damping)
        if device is HOST:
            self._factor(take)
        else:
            take(panels.steps[panels.steps[:, 1] == ASSEMBLY])
            device.eliminate(panels, self._factors[0])

    def _factor(self, take: Callable[[Array], int]) -> None:
        panels = self._panels
        works = panels.entries * (panels.table[:, 2] + 4.0 * WORK_PER_ENTRY)
        count = cores_for(work := float(works.sum()))
        most = max(work / count / _BRANCHES_PER_CORE, _SMALLEST_BRANCH) if count > 1 else work
        branches, trunk = panels.branches(works, min(most, _LARGEST_BRANCH))
        jobs, job_of = [*branches, *(range(k, k + 1) for k in trunk)], np.empty(len(works), int)
        for number, job in enumerate(jobs):
            job_of[job.start : job.stop] = number
        done = [Event() for _ in jobs]

        def run(number: int) -> None:
            try:
                job, first = jobs[number], 0
                steps = panels.steps[panels.starts[job.start] : panels.starts[job.stop]]
                awaited = job_of[steps[1:-1, 1]].tolist() if number >= len(branches) else []
                for index, other in enumerate(awaited, 1):
                    if not done[other].is_set():
                        take(steps[first:index])
                        first = index
                        done[other].wait()
                if take(steps[first:]):
                    raise np.linalg.LinAlgError
            finally:
                done[number].set()

        side_by_side([partial(run, number) for number in range(len(jobs))], work)

    def solve(self, right: Array) -> Array:
        """Solve for a right-hand side of any shape, which holds block after block."""
        from adaptive_dd.linalg.elimination import substitute

        panels, sweep = self._panels, partial(substitute, *self._factors)
        x, work = right.ravel()[panels.unknowns], WORK_PER_ENTRY * panels.size / 2
        trunk, shares = np.arange(len(panels.table)), []
        if (count := cores_for(work)) > 1:
            *shares, (trunk, _) = panels.shares(count)
            # Several branches reach the same rows of the trunk, so each has its own vector.
            parts = np.zeros((count, len(x)))
            for part, (_, unknowns) in zip(parts, shares, strict=True):
                part[unknowns], x[unknowns] = x[unknowns], 0
            pairs = zip(shares, parts, strict=True)
            side_by_side([partial(sweep, own, True, part) for (own, _), part in pairs], work)
            x += parts.sum(axis=0)
        sweep(trunk, True, x)
        sweep(trunk, False, x)
        side_by_side([partial(sweep, own, False, x) for own, _ in shares], work)
        solution = np.empty(len(x))
        solution[panels.unknowns] = x
        return solution.reshape(right.shape)
