"""Shallow subnets without a search: with random weights, fitted to a formula, or solved once."""

import numpy as np

from adaptive_dd import load_problem
from adaptive_dd.networks.shallow import ShallowSubnets, features_for, width_of
from adaptive_dd.partition.clipping import box_rule
from adaptive_dd.partition.files import from_document
from adaptive_dd.partition.tiling import Tiling, tiling_of
from adaptive_dd.planning.budget import Budget, Meter
from adaptive_dd.tiles.fits import as_fit, features_of
from adaptive_dd.tiles.solving.fixed import Discretisation
from adaptive_dd.tiles.solving.solution import TileSolution
from adaptive_dd.tiles.solving.window import WindowSolver


def tiled(problem, counts=None, tree=None, seed=0, formula=None):
    """Return a fit on a grid with these `counts`, or on a `tree`, with the problem's own cuts."""
    edges = {name: {"count": count} for name, count in (counts or {}).items()}
    partition = from_document({"tree": tree or {"kind": "grid", "edges": edges}}, problem)
    tiles = tiling_of(problem, partition).divided_by(problem.pinned).tiles
    d, degree = problem.dimension, 12 if formula else 2
    features = features_for(d, width_of(d, degree), None if formula else 2.0)
    shape = len(tiles), len(problem.fields), features.width
    weights = np.random.default_rng(seed).normal(size=shape)
    if formula:
        own = box_rule(d, degree).points
        places = [problem.domain.to_user(tile.center + tile.half * own) for tile in tiles]
        values = np.array([formula(*points.T) for points in places])
        scaled = (values - problem.scales.offsets) / problem.scales.sizes
        table = features.derivatives(own, [(0,) * d])[:, 0]
        weights[:, 0] = np.linalg.lstsq(table, scaled.T, rcond=1e-15)[0].T
    boxes = (np.array([getattr(tile, end) for tile in tiles]) for end in ("lower", "upper"))
    zeros = np.zeros((len(tiles), 2))
    on_tiles = TileSolution(
        tiles, ShallowSubnets(features, *boxes, weights), zeros, zeros.astype(int) + 9
    )
    return as_fit(problem, on_tiles, Tiling.of(problem, tiles).partition)


def solver_for(problem, degree, work=4e10, memory=np.inf):
    blind = load_problem(problem, stored=True).blind
    return WindowSolver(blind, features_of(blind, degree), Meter(Budget(work, memory=memory)))


def solved(problem, partition, degree):
    solver = solver_for(problem, degree)
    partition = from_document(partition, solver.problem)
    return as_fit(
        solver.problem,
        Discretisation(solver, tiling_of(solver.problem, partition)).solution(),
        partition,
    )
