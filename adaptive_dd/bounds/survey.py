"""The survey: one verified solution on tiles, against which networks of any kind can be scored.

With it, the sharp bound of networks u is ||u - v|| + ||v - u*||, where the second term is the
survey's own bound. The survey proposes and scores. No network is ever trained toward it.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.bounds.sharp import SAMPLING_MARGIN, Errors, SharpBound
from adaptive_dd.bounds.shocks import HiddenError
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.fits.fit import Fit
from adaptive_dd.partition.layout import Layout
from adaptive_dd.recipes.drafting import Roughness

CLOSER = 5.0
"""A survey can score networks whose error is at least this many times its own."""

_POINTS, _POINTS_IN_A_SUBDOMAIN = 12_000, 2048


@dataclass(frozen=True, eq=False)
class Survey:
    sharp: SharpBound

    @cached_property
    def fit(self) -> Fit:
        solution = self.sharp.solution
        return solution.tiles if solution.delivered and solution.tiles else solution.fit

    @property
    def errors(self) -> Errors:
        return self.sharp.corrected or self.sharp.networks

    @cached_property
    def _sample(self) -> tuple[Array, Array, Array]:
        """Points that are dense where the tiles are small, their weights, and the solution."""
        points, _, weights = self.fit.tiling.sample(_POINTS)
        return points, weights, self.fit.scaled(points)

    def distances(self, fit: Fit) -> Array:
        """Return the distance of each scaled field on each subdomain: (subdomains, fields)."""
        points, weights, values = self._sample
        squares = weights * (np.square(fit.scaled(points) - values) * fit.problem.exists(points)).T
        labels = fit.partition.label(points)
        return np.sqrt([np.bincount(labels, each, fit.partition.count) for each in squares]).T

    def bound_of(self, fit: Fit, rough: bool) -> SharpBound | None:
        """Return the networks' sharp bound, unless they are too close for the survey to tell.

        Only a survey that is verified gives a bound that is not `rough`.
        """
        distances, own = self.distances(fit), self.errors
        sizes = np.linalg.norm(distances, axis=0)
        is_settled = self.sharp.is_settled
        doubt = np.linalg.norm(own.estimate if is_settled else own.bound)
        if not (np.linalg.norm(sizes) > CLOSER * doubt and (is_settled or rough)):
            return None
        corrects = not rough
        check = self.sharp.check
        return replace(
            self.sharp,
            fit=fit,
            solution=Corrected(fit, self.fit, delivered=corrects),
            networks=Errors(
                np.hypot(sizes, own.estimate), (1 + SAMPLING_MARGIN) * sizes + own.bound
            ),
            corrected=own if corrects else None,
            check=check if corrects else Corrected(fit, self.fit, delivered=True),
            check_gain=self.sharp.check_gain if corrects else 1.0,
            is_settled=corrects,
            is_rough=rough,
            hidden=HiddenError() if is_settled else self.sharp.hidden,
            corrections=np.linalg.norm(distances, axis=1),
        )

    def roughness(self, layout: Layout) -> Roughness:
        rng, wavenumbers, slopes = np.random.default_rng(0), [], []
        axes = [tuple(axis) for axis in np.eye(layout.domain.dimension, dtype=int).tolist()]
        for k, frame in enumerate(layout.frames):
            points = layout.scatter(k, _POINTS_IN_A_SUBDOMAIN, rng)
            jets = self.fit.jets(points, [(0,) * len(axes), *axes])
            own = np.einsum("fun,uo->fon", jets[:, 1:], frame.inverse)
            sizes = np.sqrt(np.square(own).mean(axis=2).sum(axis=0))
            # Where a field is nearly constant, its ripples say nothing of what a subnet needs.
            wavenumbers.append(sizes / np.sqrt(jets[:, 0].var(axis=1).sum() + 0.1**2))
            slopes.append(np.linalg.norm(sizes))
        return Roughness(np.array(wavenumbers), np.array(slopes))
