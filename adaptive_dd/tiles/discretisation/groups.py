"""The points at which terms are imposed on tiles, in runs that each read the same tiles."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.geometry.patches import NUDGE
from adaptive_dd.loss.residuals import Sites
from adaptive_dd.loss.terms import Term
from adaptive_dd.partition.clipping import Rule
from adaptive_dd.partition.tile_frames import Frames

_OFF_THE_FACE = 1e-12
"""Coefficients are read this far off a tile's face, so that each side has its own material."""


class Run(NamedTuple):
    """Points that read the same tiles: each side's owner, and the points in its coordinates.

    `weights` and `means` are those of a `Rule`.
    """

    owners: tuple[int, ...]
    own: tuple[Array, ...]
    weights: Array
    normals: Array
    means: Array | None = None

    def only(self, kept: Array) -> "Run":
        normals = self.normals if self.normals.ndim == 1 else self.normals[kept]
        return Run(self.owners, tuple(own[kept] for own in self.own), self.weights[kept], normals)


@dataclass(frozen=True)
class Group:
    """Terms and the runs at which they are all imposed. Normals lead from side 0 to side 1.

    `into_material` moves points, given with their tiles, to where coefficients should be read.
    """

    terms: Sequence[Term]
    runs: list[Run]
    between_tiles: bool = False
    into_material: Callable[[Array, Array], Array] | None = None

    def sites(self, domain: Domain, frames: Frames) -> Sites:
        """Return all the points, given their owners' frames. Each run has its own measure."""
        counts = [len(run.weights) for run in self.runs]
        owners = np.repeat(np.array([run.owners for run in self.runs]).T, counts, axis=1)
        sides = zip(*(run.own for run in self.runs), strict=True)
        own = np.concatenate([each for side in sides for each in side]).reshape(*owners.shape, -1)
        points = frames.to_unit(own, owners)
        measure = np.concatenate([run.weights for run in self.runs])
        # A flat run has one normal, which is repeated only after all the arithmetic on it.
        given = [run.normals.reshape(-1, own.shape[2]) for run in self.runs]
        lengths = np.array([len(each) for each in given])
        normals, repeats = np.concatenate(given), np.repeat(counts // lengths, lengths)
        nudges = None
        if self.between_tiles:
            square = np.abs(normals).max(axis=1, keepdims=True) == 1
            nudges = np.array([[[-1]], [[1]]]) * np.where(square, _OFF_THE_FACE, NUDGE) * normals
            nudges = np.repeat(nudges, repeats, axis=1)
        if self.into_material:
            moved = points if nudges is None else points + nudges
            nudges = np.array(list(map(self.into_material, moved, owners))) - points
        normals = normals / domain.half if self.between_tiles else domain.normals_to_user(normals)
        normals = np.repeat(normals, repeats, axis=0)
        return Sites(
            points if nudges is None else points + nudges, owners, measure, normals, nudges
        )


class Points(Protocol):
    """The tiles' frames, a rule within each, and the groups. The equations' group comes first."""

    frames: Frames
    rules: list[Rule]
    groups: list[Group]
