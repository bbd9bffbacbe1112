"""Kernels that go over a group's points, between its jets and its residuals.

Residuals are `values` (n, terms). A kernel's last arguments are the range of the points, or of the
runs, that it is to do.
"""

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.compiling import cached

_MOMENTS = "i8[::1], i8[::1], f8[::1], f8[:, :, ::1]"


@cached(f"void({_MOMENTS}, f8[:, ::1], i8, i8)")
def emphasise(
    starts: Array, places: Array, modes: Array, gains: Array, values: Array, first: int, stop: int
) -> None:
    """Add `gains` (runs, m, terms) times its moments to each run's `values`.

    A run's points begin at `starts`, and its orthonormal modes (m, n) at `places` of `modes`.
    """
    terms, most = values.shape[1], gains.shape[1]
    moments = np.empty(most)
    for run in range(first, stop):
        own = values[starts[run] : starts[run + 1]]
        n = len(own)
        for term in range(terms):
            for j in range(most):
                mode, total = modes[places[run] + j * n :], 0.0
                for i in range(n if gains[run, j, term] else 0):
                    total += mode[i] * own[i, term]
                moments[j] = gains[run, j, term] * total
            for j in range(most):
                mode = modes[places[run] + j * n :]
                for i in range(n if gains[run, j, term] else 0):
                    own[i, term] += moments[j] * mode[i]


@cached("void(f8[:, :, ::1], f8[:, ::1], f8[:, ::1], i8, i8)")
def contract(partials: Array, jets: Array, values: Array, first: int, stop: int) -> None:
    """Add one side's `partials` (n, terms, k) times its `jets` (n, k) to `values`."""
    partials, jets, values = partials[first:stop], jets[first:stop], values[first:stop]
    for i in range(len(values)):
        for term in range(values.shape[1]):
            total = 0.0
            for k in range(jets.shape[1]):
                total += partials[i, term, k] * jets[i, k]
            values[i, term] += total


@cached("void(f8[:, :, ::1], f8[:, ::1], f8[:, ::1], i8, i8)")
def expand(partials: Array, jets: Array, values: Array, first: int, stop: int) -> None:
    """The transpose of `contract`: set `jets` from `values`."""
    partials, jets, values = partials[first:stop], jets[first:stop], values[first:stop]
    for i in range(len(values)):
        for k in range(jets.shape[1]):
            total = 0.0
            for term in range(values.shape[1]):
                total += partials[i, term, k] * values[i, term]
            jets[i, k] = total
