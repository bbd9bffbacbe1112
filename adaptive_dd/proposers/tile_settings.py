"""The numbers that Optuna moves for shallow subnets: their size, the first grid, and the marking.

These settings do not fix a partition. They say how tiles are refined for as long as a budget lasts,
so what wins in a short trial can be followed for longer.
"""

from dataclasses import dataclass
from itertools import pairwise, product
from math import prod

from adaptive_dd.networks.shallow import (
    Features,
    degree_of,
    features_for,
    width_of,
)
from adaptive_dd.partition.cells.meshing import first_cells
from adaptive_dd.partition.clipping import in_domain
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.partition.tiling import Tiling, graded_edges
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.schema import MAX_SUBDOMAINS
from adaptive_dd.proposers.structures import Params, Space, cut_axes
from adaptive_dd.proposers.wavelengths import waves_of
from adaptive_dd.tiles.adaptivity.goal import Goal
from adaptive_dd.tiles.adaptivity.refinement import Marking
from adaptive_dd.tiles.adaptivity.roots import MOST_ROOTS, pinned_tiling, with_data_cuts
from adaptive_dd.tiles.fits import usual_bandwidth, usual_degree

MOST_ACROSS = 6
"""The most tiles of the first grid along an axis without waves. Refinement halves them."""

DEGREES_PER_WAVE = 8
"""A subnet of this degree follows one wave to about a thousandth."""

_FIRST_ENTRIES = 2.2e6
"""The entries of the first grid's own blocks, with which a short trial can still solve on it."""


def _grid_axes(problem: Problem) -> list[int]:
    marching = problem.marching
    return [axis for axis in cut_axes(problem) if not marching or axis != marching[0]]


def _tiles_for_waves(problem: Problem) -> dict[int, int]:
    """Return the count of tiles that the waves in the data need along each axis of the grid."""
    waves, degree, d = waves_of(problem), usual_degree(problem), problem.dimension
    counts = {k: max(round(waves[k] * DEGREES_PER_WAVE / degree), 1) for k in _grid_axes(problem)}
    # In many coordinates the subnets are wide, and each tile borders on most of the others.
    affordable = _FIRST_ENTRIES / width_of(d, degree) ** 2 / 2 ** max(d - 3, 0)
    while prod(counts.values()) > max(min(affordable, MOST_ROOTS // 2), 1):
        counts[max(counts, key=counts.__getitem__)] //= 2
    return counts


def settings_space(problem: Problem) -> Space:
    """Return the range of each number. What `[network]` fixes is not among them."""
    usual, space = usual_degree(problem), dict[str, tuple[float, float]]()
    if not problem.network.width:
        # Lower degrees have so few points that their residuals flatter them.
        space["degree"] = (
            min(max(problem.order() + 2 + (problem.dimension < 3), usual // 2), usual),
            usual + (6 if problem.dimension < 3 else 3),
        )
    if not problem.network.bandwidth:
        # Higher frequencies win short runs, but set a floor that no smaller tiles get below.
        space["bandwidth_factor"] = (0.8, 1.25)
    space["clusters"] = (2, 4)
    space["isotropy"] = (0.55, 0.95)
    most = MOST_ACROSS if problem.dimension < 4 else 2
    for axis, count in _tiles_for_waves(problem).items():
        name = problem.coordinates[axis]
        space[f"tiles_{name}"] = (1, max(2 * count, most))
        space[f"log2_grading_{name}"] = (-2.0, 2.0)
    return space


def _usual_refinement(degree: int) -> dict[str, float | int]:
    marking = Marking()
    usual = {"degree": degree, "bandwidth_factor": 1.0}
    return usual | {"clusters": marking.clusters, "isotropy": marking.isotropy}


def usual_params(problem: Problem) -> dict[str, float | int]:
    """Return the first settings. Their tiles hold about a wave, and are square in a long domain."""
    space, usual = settings_space(problem), _usual_refinement(usual_degree(problem))
    lengths = {axis: problem.domain.half[axis] for axis in _grid_axes(problem)}
    for axis, for_waves in _tiles_for_waves(problem).items():
        name = problem.coordinates[axis]
        square = int(lengths[axis] / min(lengths.values()) / 1.5) if name in "xyz" else 1
        usual[f"tiles_{name}"] = int(min(max(square, for_waves), space[f"tiles_{name}"][1]))
    return {name: usual.get(name, 0.0) for name in space}


def cell_roots(problem: Problem) -> Tiling:
    """Return the first cells, cut at the moments at which the data break."""
    return Tiling.of(
        problem,
        with_data_cuts(
            Tiling.of(problem, first_cells(problem)).divided_by(problem.pinned),
            most=MAX_SUBDOMAINS // 4,
        ),
    )


def params_of_cells(problem: Problem) -> dict[str, float | int]:
    usual, root = usual_params(problem), first_cells(problem)[0].root
    return usual | (
        {"degree": usual_degree(problem, root and root.mesh)} if "degree" in usual else {}
    )


def varied_space(problem: Problem) -> Space:
    """Return the numbers that are worth a trial, with their ranges.

    A march carries its tiles from window to window, and can merge any but the first. So a first
    grid that the problem does not ask for only burdens every window, and is not tried.
    """
    space, usual = dict(settings_space(problem)), usual_params(problem)
    for name in (problem.coordinates[axis] for axis in _grid_axes(problem) if problem.marching):
        count, most = usual[f"tiles_{name}"], space.pop(f"tiles_{name}")[1]
        del space[f"log2_grading_{name}"]
        if count > 1:
            space[f"tiles_{name}"] = (count // 2, min(2 * count, most))
    return space


@dataclass(frozen=True)
class TileSettings:
    problem: Problem
    params: Params

    @classmethod
    def of(cls, problem: Problem, params: Params) -> "TileSettings":
        return cls(problem, usual_params(problem) | dict(params))

    @classmethod
    def on_cells(cls, problem: Problem) -> "TileSettings":
        """Return the usual settings of cells, which need no first grid."""
        root = first_cells(problem)[0].root
        return cls(problem, _usual_refinement(usual_degree(problem, root and root.mesh)))

    @property
    def features(self) -> Features:
        network, d = self.problem.network, self.problem.dimension
        width = network.width or width_of(d, int(self.params["degree"]))
        usual = usual_bandwidth(self.problem, degree_of(d, width))
        return features_for(d, width, network.bandwidth or usual * self.params["bandwidth_factor"])

    def goal(self, tolerance: float) -> Goal:
        marking = Marking(int(self.params["clusters"]), self.params["isotropy"])
        most = self.problem.search.max_subdomains or MAX_SUBDOMAINS
        return Goal(tolerance, marking, tuple(cut_axes(self.problem)), most)

    def roots(self, first: Tiling | None = None) -> Tiling:
        """Return the first tiles: the grid, within the data's cuts and `first` or the pinned."""
        problem, spans = self.problem, []
        most = min(problem.search.max_subdomains or MOST_ROOTS, MOST_ROOTS)
        for name in problem.coordinates:
            count, grading = (
                self.params.get(f"tiles_{name}", 1),
                self.params.get(f"log2_grading_{name}", 0),
            )
            spans.append(
                list(pairwise([-1.0, *graded_edges(int(count), 2.0**grading).tolist(), 1.0]))
            )
        drawn = with_data_cuts(first or pinned_tiling(problem), tuple(cut_axes(problem)), most)
        grid = [Tile(*zip(*ranges, strict=True)) for ranges in product(*spans)]
        parts = (tile.within(box) for tile in drawn for box in grid)
        tiles = [part for part in parts if in_domain(problem.domain, part)]
        # An edge of the grid that falls just beside one of the data's would leave a sliver.
        narrowest = min(tile.half.min() for tile in (*drawn, *grid))
        is_sound = len(tiles) <= most and min(tile.half.min() for tile in tiles) > narrowest / 8
        return Tiling.of(problem, tiles if is_sound else drawn)
