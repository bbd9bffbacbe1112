"""Theorem 3.3 made sharp.

The error solves the linearised problem with the residuals as its data. Solve that by least squares
in a spline space for a correction c, and apply the theorem to u - c:

    ||u - u*||  <=  ||c||  +  (what is left of the residuals) / C1  +  (what jumps hide)

C1 is the least generalised singular value of the same system. Where what is left is concentrated,
the worst that it can do from its place is far less, and stands in for the middle term.
docs/bounds.md says which steps are proved and which are estimated. Norms are root mean squares of
the scaled fields over the domain.
"""

from dataclasses import dataclass
from itertools import accumulate
from math import ceil, sqrt

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from adaptive_dd.arrays import Array, sobol
from adaptive_dd.correction.grading import graded_space
from adaptive_dd.correction.shocks import HiddenError, hidden_error
from adaptive_dd.correction.splines import SplineSpace
from adaptive_dd.xpinn.fit import Fit
from adaptive_dd.xpinn.loss.points import Counts, inside, on_surfaces
from adaptive_dd.xpinn.loss.residuals import Residuals, Sites
from adaptive_dd.xpinn.loss.terms import derived_loss

LEAST_UNKNOWNS = 1200
SPLINES_PER_WEIGHT = 10
"""Full resolution: a residual has about as many wiggles as its networks have weights."""

POINTS_PER_SPLINE = 4
LINE_FINENESS = 6.0
CROWDED_SHARE = 0.4
"""About this share of the points is taken from the middle of a subdomain and given to its faces.

At a singular corner, spikes in the residuals of the equation and of the conditions nearly cancel
in the error. A sample that resolves only one of them finds an error that is not there.
"""

STANDARD_ERRORS = 3
SMOOTHING = 1e-4
"""The weight of roughness, against a typical spline's own term.

It settles the splines that barely reach into a subdomain, which a few points leave free.
"""

RESPONSE_MARGIN = 3.0
"""The worst response is approached from below, and only as finely as the splines resolve it."""

_RIDGE = 1e-14
_INVERSE_ITERATIONS, _SIGN_ITERATIONS = 12, 4


@dataclass(frozen=True, eq=False)
class SharpBound:
    """The bound's parts. `corrections` (subdomains, fields) holds the squared norms of c.

    `margin` is the share by which sampling may have underrated the norm of c. `response` is the
    largest error from residuals with the sizes and places of the leftovers, and any signs.
    """

    fit: Fit
    spaces: list[SplineSpace]
    coefficients: list[Array]
    corrections: Array
    margin: float
    leftovers: Array
    stability: float
    response: float
    hidden: HiddenError
    solution_norms: Array

    @property
    def remainder(self) -> float:
        return min(sqrt(self.leftovers.sum()) / self.stability, RESPONSE_MARGIN * self.response)

    def figures(self, weights: Array) -> tuple[float, float]:
        """Return the bound and the estimate, for the norm that has these `weights` by field."""
        correction = sqrt(self.corrections.sum(axis=0) @ weights**2)
        hidden = sqrt(self.hidden.squared) * weights.max()
        bound = correction * (1 + self.margin) + hidden + self.remainder * weights.max()
        return float(bound), float(np.hypot(correction, hidden))

    def relative(self, field: int | None = None) -> tuple[float, float]:
        """Return the bound and the estimate over the solution's norm, in the user's units."""
        chosen = np.array([field in (None, k) for k in range(len(self.solution_norms))])
        norm = np.linalg.norm(self.solution_norms[chosen]) or np.finfo(float).tiny
        return self.figures(chosen * self.fit.problem.scales.sizes / norm)

    def correction(self, points: Array) -> Array:
        """Return the estimated error of the scaled fields at `points`, shape (n, fields)."""
        labels = self.fit.partition.label(points)
        errors = np.empty((len(points), len(self.solution_norms)))
        for k, (space, coefficients) in enumerate(zip(self.spaces, self.coefficients, strict=True)):
            if (labels == k).any():
                errors[labels == k] = _values(space, points[labels == k]) @ coefficients.T
        return errors


def _unknowns(fit: Fit, rough: bool) -> int:
    """Return how many splines to use. Factors fill in for systems and volumes, which get fewer."""
    weights = sum(len(subnet.weights) for subnet in fit.checkpoint.subnets)
    if len(fit.problem.fields) == 1 and fit.problem.dimension <= 2:
        most = 2 * LEAST_UNKNOWNS if rough else 14_000
    else:
        most = LEAST_UNKNOWNS if rough else 5000 if fit.problem.dimension < 4 else 2500
    return min(max(SPLINES_PER_WEIGHT * weights, LEAST_UNKNOWNS), most)


def sharp_bound(fit: Fit, rough: bool = False) -> SharpBound:
    """Estimate the error on fresh points; `rough` is the lower resolution of the search."""
    problem, layout, rng = fit.problem, fit.layout, np.random.default_rng(3)
    count, loss = len(problem.fields), derived_loss(problem)
    each = _unknowns(fit, rough) / layout.count / count**0.7
    spaces = [graded_space(fit, k, each, rng) for k in range(layout.count)]
    interiors = [_quadrature(fit, k, space, rng) for k, space in enumerate(spaces)]
    inner = np.array([len(sites.measure) for sites in interiors])
    counts = Counts(inner, fineness=LINE_FINENESS, crowd_ends=True, unbiased=True)
    placed = [(loss.equations, Sites.joined(interiors)), *on_surfaces(layout, loss, counts, rng)]
    residuals = Residuals(problem, placed)
    jets = residuals.jets(fit.checkpoint.subnets)
    values, partials = residuals.values(jets), residuals.partials(jets)
    residuals.require_finite(values)
    residuals.require_finite(partials)

    starts = [0, *accumulate(count * space.size for space in spaces)]
    operator, order = _operator(residuals, partials, spaces, starts)
    readers = [
        sparse.diags_array(np.sqrt(sites.measure)) @ _values(space, sites.points[0])
        for space, sites in zip(spaces, interiors, strict=True)
    ]
    reader = sparse.block_diag([r for r in readers for _ in range(count)], "csr")
    factors, active = _factorised(operator, spaces, count)
    solution = factors.solve(operator.T @ values[order])
    left = np.empty(residuals.size)
    left[order] = values[order] - operator @ solution
    # The fit has used up one row for each unknown, which flatters what is left.
    freedom = max(1 - active / residuals.size, 0.1)
    coefficients = [part.reshape(count, -1) for part in np.split(solution, starts[1:-1])]
    everywhere = placed[0][1]
    squares = [np.square(r @ c.T) for r, c in zip(readers, coefficients, strict=True)]
    shares = np.vstack(squares).sum(axis=1)
    stability, softest = _least_singular_value(factors, reader, rng)
    sizes = np.abs(left[order]) / sqrt(freedom)
    return SharpBound(
        fit,
        spaces,
        coefficients,
        np.array([part.sum(axis=0) for part in squares]),
        STANDARD_ERRORS * float(shares.std() / (shares.mean() or 1)) / (2 * sqrt(len(shares))),
        np.bincount(residuals.owners[residuals.columns[0]], left**2 / freedom),
        stability,
        max(
            _worst_response(operator, factors, reader, sizes, error)
            for error in (softest, reader @ solution)
        ),
        hidden_error(fit, residuals),
        np.sqrt(everywhere.measure @ np.square(fit.values(everywhere.points[0]))),
    )


def _quadrature(fit: Fit, subdomain: int, space: SplineSpace, rng: np.random.Generator) -> Sites:
    """Return fresh points, graded as the cells are, weighted to stand for a uniform sample."""
    wanted, layout = (
        ceil(POINTS_PER_SPLINE * max(space.size, 256, 4 * max(space.shape))),
        fit.layout,
    )
    while True:
        cube = sobol(fit.problem.dimension, max(12, wanted.bit_length()))[:wanted]
        cube, by_faces = _toward_faces((cube + 2 * rng.random(cube.shape[1])) % 2 - 1)
        points, by_cells = space.spread(cube)
        weights = by_faces * by_cells
        kept = layout.owns(subdomain, points)
        if kept.sum() >= 64:
            measure = weights[kept] * (layout.shares[subdomain] / weights[kept].sum())
            return inside(points[kept], subdomain, measure)
        wanted *= 2


def _toward_faces(cube: Array) -> tuple[Array, Array]:
    """Crowd points of [-1, 1]^d quadratically near its faces; return them and their weights."""
    share, depth = CROWDED_SHARE / cube.shape[1], 1 - np.abs(cube)
    slope = np.minimum(depth / (2 * share), 1)
    moved = np.where(slope < 1, depth * slope / 2, depth - share) / (1 - share)
    return np.sign(cube) * (1 - moved), slope.prod(axis=1)


def _sparse(columns: Array, values: Array, width: int) -> sparse.csr_array:
    starts = np.arange(0, values.size + 1, values.shape[1])
    matrix = sparse.csr_array((values.ravel(), columns.ravel(), starts), (len(values), width))
    matrix.eliminate_zeros()
    return matrix


def _values(space: SplineSpace, points: Array) -> sparse.csr_array:
    partials = np.ones((1, 1, len(points)))
    return _sparse(*space.rows(points, [(0,) * points.shape[1]], partials), space.size)


def _operator(
    residuals: Residuals, partials: Array, spaces: list[SplineSpace], starts: list[int]
) -> tuple[sparse.csr_array, Array]:
    """Return the linearised terms on the splines, and which residual each of its rows is."""
    orders, blocks = residuals.channels.orders, []
    for group in residuals.groups:
        columns, values = [], []
        for side, (owner, points) in enumerate(zip(group.owners, group.points, strict=True)):
            own = partials[side].take(group.rows, axis=1).reshape(-1, len(orders), len(points))
            found = spaces[owner].rows(points, orders, own)
            columns.append(found[0] + starts[owner])
            values.append(found[1])
        blocks.append(_sparse(np.hstack(columns), np.hstack(values), starts[-1]))
    return sparse.vstack(blocks, "csr"), np.concatenate([group.rows for group in residuals.groups])


def _factorised(
    operator: sparse.csr_array, spaces: list[SplineSpace], fields: int
) -> tuple[SuperLU, int]:
    """Return the factors of the normal equations, and the number of splines that they reach."""
    normal = operator.T.tocsr() @ operator
    diagonal, penalties, start = normal.diagonal(), [], 0
    for space in spaces:
        roughness = space.roughness()
        for _ in range(fields):
            own = diagonal[start : start + space.size]
            start += space.size
            rows = roughness[abs(roughness) @ (own == 0) == 0]
            typical = np.median(own[own > 0]) if own.any() else 1.0
            ridge = np.where(own > 0, _RIDGE * np.maximum(own, typical), typical)
            penalties.append(SMOOTHING * typical * (rows.T @ rows) + sparse.diags_array(ridge))
    matrix = sparse.csc_array(normal + sparse.block_diag(penalties))
    options = {"SymmetricMode": True, "Equil": False}
    return splu(matrix, "MMD_AT_PLUS_A", 0.0, options=options), int(np.count_nonzero(diagonal))


def _least_singular_value(
    factors: SuperLU, reader: sparse.csr_array, rng: np.random.Generator
) -> tuple[float, Array]:
    """Return min ||A c|| / ||c||, and c's weighted values, to which `reader` maps it."""
    values, growth = reader @ (1 + rng.standard_normal(reader.shape[1])), 1.0
    for _ in range(_INVERSE_ITERATIONS):
        values = reader @ factors.solve(reader.T @ (values / np.linalg.norm(values)))
        growth = float(np.linalg.norm(values))
    return 1 / sqrt(growth), values


def _worst_response(
    operator: sparse.csr_array,
    factors: SuperLU,
    reader: sparse.csr_array,
    sizes: Array,
    error: Array,
) -> float:
    """Return the largest error that residuals of these `sizes` cause, climbing from `error`.

    Each round gives every residual the sign with which it adds to the last round's error.
    """
    for _ in range(_SIGN_ITERATIONS):
        influence = operator @ factors.solve(reader.T @ error)
        error = reader @ factors.solve(operator.T @ np.copysign(sizes, influence))
    return float(np.linalg.norm(error))
