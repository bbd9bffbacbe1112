"""The eigenvalue that a wave would have, with the coefficients frozen at a point.

That says at which end the spectrum begins, how low it can reach, and how short the waves of a
wanted mode can be. None of it needs a solve, so it holds for modes that the tiles cannot yet see.
"""

from functools import cached_property, lru_cache

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.symbols import expanded, jets_in, unknown_constant
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.statements.point_sources import sheets_in

LONGEST, SHORT = 0.3, 300.0
"""Wavenumbers in unit coordinates: longer than any mode, and shorter than any that is wanted."""

_MIXED = 0.02


class Dispersion:
    """Of a pencil A - lambda B. Points (n, d) and wavenumbers are in unit coordinates."""

    def __init__(self, pencil: Problem) -> None:
        self._pencil, eigenvalue = pencil, unknown_constant(0)
        equations = list(map(expanded, pencil.symbolic.equations))
        self._forms = [
            [compiled(each.xreplace({eigenvalue: 0 * eigenvalue})) for each in equations],
            [compiled(-each.diff(eigenvalue)) for each in equations],
        ]
        self._survey = pencil.domain.spread(8)

    def eigenvalues(self, points: Array, wavenumbers: Array | float) -> Array:
        """Return those of a wave along each axis, shape (d, n, fields). An infinite one is NaN."""
        pencil, d, count = self._pencil, self._pencil.dimension, len(self._pencil.fields)
        waves = 1j * np.broadcast_to(wavenumbers, points.shape).T
        symbols = np.zeros((2, d, len(points), count, count), complex)
        for symbol, forms in zip(symbols, self._forms, strict=True):
            for row, form in enumerate(forms):
                offsets, factors = pencil.scales.factors(form.jets)
                slopes = form.at([pencil.domain.to_user(points)]).slopes(offsets) * factors
                for jet, slope in zip(
                    form.jets, np.nan_to_num(slopes, posinf=0, neginf=0), strict=True
                ):
                    for axis in (k for k in range(d) if jet.orders[k] == jet.order):
                        symbol[axis, :, row, jet.field] += slope * waves[axis] ** jet.order
        sizes = np.abs(symbols[0]).max(axis=3, keepdims=True)
        first, second = symbols / np.where(sizes > 0, sizes, np.inf)
        inverses = np.linalg.eigvals(np.linalg.pinv(first) @ second)
        is_finite = np.abs(inverses) > 1e-10 * np.abs(inverses).max(axis=2, keepdims=True)
        return np.where(is_finite, (1 / np.where(is_finite, inverses, 1)).real, np.nan)

    def _rises(self, wavenumber: float) -> Array:
        ends = (self.eigenvalues(self._survey, k) for k in (wavenumber, LONGEST))
        first, second = (
            np.fmax.reduce(np.abs(each), axis=2) * np.sign(np.nansum(each, axis=2)) for each in ends
        )
        return first - second

    @cached_property
    def direction(self) -> int:
        """1 if the spectrum rises without bound, -1 if it falls, and 0 for both or if unknown."""
        values = self.eigenvalues(self._survey, 1e3 * SHORT)
        rises, earlier = self._rises(1e3 * SHORT), self._rises(1e2 * SHORT)
        # Under damping, the real parts level off.
        rises = (rises * (np.abs(rises) > 2 * np.abs(earlier)))[np.isfinite(values).any(axis=2)]
        shares = [np.mean(sign * rises > 0) if len(rises) else 0 for sign in (1, -1)]
        return int(shares[0] > _MIXED) - int(shares[1] > _MIXED)

    @cached_property
    def gap(self) -> float:
        """About the distance between the lowest eigenvalues."""
        rises = np.abs(self._rises(np.pi))
        typical = [np.median(each[each > 0]) for each in np.nan_to_num(rises) if each.any()]
        return float(min(typical, default=1.0))

    @cached_property
    def has_surface_modes(self) -> bool:
        """Whether a wall or a sheet may bind a mode below all that the coefficients allow."""
        pencil = self._pencil
        walls = [c.residual for c in pencil.conditions] + [b.residual for b in pencil.between]
        is_mixed = any(len({jet.order for jet in jets_in(expanded(each))}) > 1 for each in walls)
        return is_mixed or any(map(sheets_in, pencil.equations))

    def start(self, points: Array) -> float:
        """Return a value that lies before the spectrum, in its direction."""
        longest = self.direction * self.eigenvalues(np.vstack([points, self._survey]), LONGEST)
        least = float(np.fmin.reduce(longest.ravel(), initial=np.inf))
        least = min(least, 0.0) if not abs(least) < np.inf else least
        depth = np.nanmedian(np.abs(self._rises(SHORT))) if self.has_surface_modes else 0.0
        return self.direction * (least - self.gap / 2 - depth)

    def are_too_short(self, points: Array, wavenumbers: Array, eigenvalue: float) -> Array:
        """Tell at which points the waves of an eigenvalue are shorter than these wavenumbers."""
        beyond = self.direction * (eigenvalue - self.eigenvalues(points, wavenumbers))
        return np.asarray((np.nan_to_num(beyond) > 0).any(axis=(0, 2)))

    @cached_property
    def continuum(self) -> float | None:
        """Where the continuous spectrum begins, if the domain is endless and has one."""
        domain, found = self._pencil.domain, [np.inf]
        for axis, sign in domain.map.far_ends:
            points = self._survey.copy()
            points[:, axis] = sign * (1 - 1e-9)
            waves = self.direction * self.eigenvalues(points, LONGEST)[axis]
            found.append(np.fmin.reduce(waves.ravel(), initial=np.inf))
        return self.direction * min(found) if self.direction and min(found) < np.inf else None


dispersion_of = lru_cache(maxsize=16)(Dispersion)
