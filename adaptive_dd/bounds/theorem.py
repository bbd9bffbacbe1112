"""Theorems 3.2 and 3.3 of Hu, Jagtap, Karniadakis and Kawaguchi (2022), exactly as printed.

Deep networks overflow a float, so every product is carried as its logarithm.
"""

from collections.abc import Sequence
from math import ceil, log, sqrt

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.bounds.gaps import measured_gaps
from adaptive_dd.bounds.scores import SubnetBound
from adaptive_dd.deep.training import tallies_of
from adaptive_dd.fits.fit import Fit
from adaptive_dd.loss.points import inside
from adaptive_dd.loss.residuals import Residuals
from adaptive_dd.loss.tally import Tally
from adaptive_dd.loss.terms import derived_loss
from adaptive_dd.networks.norms import LayerNorms

_ROUNDING = 1e-9
"""A one-row layer has N = 1 exactly, and must not be rounded up to 2."""

_POINTS_FOR_K = 2048


def rounded_up(layer: LayerNorms) -> tuple[int, int]:
    """Return M(l) and N(l)."""
    ratio = layer.norm21 / layer.spectral if layer.spectral else 1.0
    return max(1, ceil(layer.spectral - _ROUNDING)), ceil(ratio - _ROUNDING)


def log_failure_probability(layers: Sequence[LayerNorms], delta: float) -> float:
    """Return log delta(M, N), the share of `delta` left to these norms (eq. 22)."""
    return log(delta) - sum(log(m * (m + 1) * n * (n + 1)) for m, n in map(rounded_up, layers))


def _log_product(layers: Sequence[LayerNorms]) -> float:
    return sum(log(m) for m, _ in map(rounded_up, layers))


def log_complexity(layers: Sequence[LayerNorms]) -> float:
    """Return the log of prod M(l) * (sum N(l)^(2/3))^(3/2) (eq. 17)."""
    return _log_product(layers) + 1.5 * log(sum(n ** (2 / 3) for _, n in map(rounded_up, layers)))


def _log(value: float) -> float:
    return log(value) if value > 0 else -np.inf


def _log_sum(*logs: float) -> float:
    return float(np.logaddexp.reduce(logs))


def _log_rademacher(layers: Sequence[LayerNorms], n: int, d: int, h: int) -> float:
    return _log(144 * sqrt(d * log(2 * h**2)) * log(n) / sqrt(n)) + log_complexity(layers)


def _log_confidence(layers: Sequence[LayerNorms], n: int, delta: float) -> float:
    return log(2 * sqrt((log(2) - log_failure_probability(layers, delta)) / (2 * n)))


def log_boundary_gap(layers: Sequence[LayerNorms], n: int, d: int, h: int, delta: float) -> float:
    """Return the log of eq. 214 less its training loss."""
    return _log_sum(
        log(32 / n**1.5), _log_rademacher(layers, n, d, h), _log_confidence(layers, n, delta)
    )


def log_residual_gap(
    layers: Sequence[LayerNorms], n: int, d: int, h: int, delta: float, K: float
) -> float:
    """Return the log of eq. 27."""
    L, product = len(layers), _log_product(layers)
    derivatives = _log_sum(
        0.0, log(sqrt(2) * L) + product, _log(sqrt(2) * d * (L**2 - 1)) + 2 * product
    )
    return _log_sum(
        _log((64 * K + 32 * d * (L - 1) * K) / n**1.5),
        _log_confidence(layers, n, delta),
        _log(K) + _log_rademacher(layers, n, d, h) + derivatives,
    )


def log_bound(subnets: Sequence[SubnetBound], tallies: Sequence[Tally]) -> float:
    """Return the log of eq. 24 with C1 = 1, the subnets averaged as in sections 3.5 and G.2."""
    n_r, n_b = sum(t.n_residual for t in tallies), sum(t.n_boundary for t in tallies)
    terms = [_log(t.residual_sum / n_r + t.boundary_sum / (n_b or 1)) for t in tallies]
    for subnet in subnets:
        terms.append(log(subnet.n_residual / n_r) + subnet.log_residual_gap)
        if subnet.log_boundary_gap is not None:
            terms.append(log(subnet.n_boundary / n_b) + subnet.log_boundary_gap)
    return (log(2) + _log_sum(*terms)) / 2


def coefficient_bounds(fit: Fit) -> Array:
    """Return each K: the largest |d residual / d jet| of the scaled problem, in own coordinates."""
    points, tiles, _ = fit.tiling.sample(_POINTS_FOR_K)
    owners, equations = fit.tiling.subdomains[tiles], derived_loss(fit.problem).equations
    residuals = Residuals(fit.problem, [(equations, inside(points, owners, 1.0))])
    orders = residuals.channels.orders
    partials = residuals.partials(fit.jets_for(residuals))[0]
    partials = partials.reshape(-1, len(orders), len(equations), len(points)).swapaxes(1, 2)
    return fit.subnets.largest_in_own(partials.reshape(-1, *partials.shape[2:]), owners, orders)


def theorem_bound(fit: Fit) -> tuple[float, list[SubnetBound]]:
    """Return the log of the bound, and each subnet's part. Subnets share `delta` equally."""
    d, delta = fit.problem.dimension, fit.problem.search.delta / fit.partition.count
    tallies, parts = fit.checkpoint.tallies or tallies_of(fit.layout, fit.checkpoint), []
    if not (norms := fit.subnets.norms_and_widths()):
        return log_bound([], tallies), []
    gaps = [(None, None)] * len(norms) if fit.is_shallow else measured_gaps(fit, tallies)
    for (layers, h), K, (n_r, n_b, *_), measured in zip(
        norms, coefficient_bounds(fit).tolist(), tallies, gaps, strict=True
    ):
        residual = log_residual_gap(layers, n_r, d, h, delta, K)
        boundary = log_boundary_gap(layers, n_b, d, h, delta) if n_b else None
        logs = log_complexity(layers), residual, boundary
        parts.append(SubnetBound(n_r, n_b, K, h, layers, *logs, *measured))
    return log_bound(parts, tallies), parts
