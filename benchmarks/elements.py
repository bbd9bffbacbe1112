"""The cases of `solids` by NGSolve's finite elements, which are told where the singularity is.

Each function meshes and solves, and returns the solution as a function of points in the user's
units.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ngsolve as ng
import numpy as np
from netgen import occ

from adaptive_dd.arrays import Array
from adaptive_dd.problem.model import Problem

Predictor = Callable[[Array], Array]
_TO_CORNER = np.array(
    [
        [0.7912401152362237, 0.21201214989665457, -0.573576436351046],
        [-0.00042555129997266794, 0.9381648379120522, 0.34618861305875404],
        [0.6115054365637793, -0.27367423189195417, 0.742403876506104],
    ]
)


def meshed(shape: Any, dimension: int = 3, **options: float) -> Any:
    return ng.Mesh(
        occ.OCCGeometry(shape, dim=dimension).GenerateMesh(parallel_meshing=False, **options)
    )


def values_at(function: Any, mesh: Any, points: Array) -> Array:
    """A point that rounding or the curving has left outside the mesh gets no value."""
    places = mesh(*np.ascontiguousarray(points.T))
    values, is_held = np.full((len(points), function.dim), np.nan), places["nr"] >= 0
    values[is_held] = function(places[is_held])
    return values


def solve(form: Any, load: Any, solution: Any) -> None:
    form.Assemble()
    inverse = form.mat.Inverse(solution.space.FreeDofs(), inverse="sparsecholesky")
    solution.vec.data += inverse * (load.Assemble().vec - form.mat * solution.vec)


def corner(problem: Problem, order: float) -> Predictor:
    """Solve `plane-corner`, or `turned-corner` in the axes of its edge."""
    d, outline = problem.dimension, occ.WorkPlane().MoveTo(0, 0)
    for vertex in ((-1, -1), (1, -1), (1, 1), (-1, 1)):
        outline = outline.LineTo(*vertex)
    shape = outline.Close().Face()
    shape = shape.Extrude(1) if d == 3 else shape
    (shape.edges.Nearest((0, 0, 0.5)) if d == 3 else shape.vertices.Nearest((0, 0, 0))).hpref = 1
    mesh = meshed(shape, d, maxh=0.7)
    mesh.RefineHP(int(order), 0.2)
    space = ng.H1(mesh, order=int(order), dirichlet=".*")
    (u, v), solution = space.TnT(), ng.GridFunction(space)
    given = (ng.x**2 + ng.y**2) ** (1 / 3) * ng.cos(2 / 3 * ng.atan2(ng.y, ng.x))
    solution.Set(given * (1 + ng.z), ng.BND)
    solve(
        ng.BilinearForm(ng.grad(u) * ng.grad(v) * ng.dx, symmetric=True),
        ng.LinearForm(space),
        solution,
    )
    return lambda points: values_at(solution, mesh, points @ _TO_CORNER.T if d == 3 else points)


def step_shape(problem: Problem) -> Any:
    name = next(name for name in problem.source.files if name.endswith(".step"))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "part.step").write_bytes(problem.source.files[name])
        return occ.OCCGeometry(str(Path(folder, "part.step"))).shape


def stress(u: Any, modulus: float, ratio: float = 0.3) -> Any:
    strain = ng.Sym(ng.grad(u))
    return modulus / (1 + ratio) * (strain + ratio / (1 - 2 * ratio) * ng.Trace(strain) * ng.Id(3))


def vessel(problem: Problem, order: float) -> Predictor:
    shape = step_shape(problem)
    for name, axis in zip("xyz", (occ.X, occ.Y, occ.Z), strict=True):
        shape.faces.Min(axis).name = name
    shape.faces.Nearest((50, 50, 50)).name = "inner"
    mesh = meshed(shape, maxh=60)
    mesh.Curve(int(order))
    space = ng.VectorH1(mesh, order=int(order), dirichletx="x", dirichlety="y", dirichletz="z")
    (u, v), solution = space.TnT(), ng.GridFunction(space)
    form = ng.BilinearForm(ng.InnerProduct(stress(u, 2e11), ng.grad(v)) * ng.dx, symmetric=True)
    solve(form, ng.LinearForm(-5e7 * ng.specialcf.normal(3) * v * ng.ds("inner")), solution)
    return lambda points: values_at(solution, mesh, 1e3 * points) / 1e3


def perforated_plate(problem: Problem, order: float) -> Predictor:
    """Step by a two-stage L-stable method, with 8 steps in each of 7 growing intervals."""
    shape = occ.Rectangle(13, 10).Face()
    for hole in map(problem.domain.region_to_user, problem.domain.holes.values()):
        lower, upper = hole.bounds(3)
        disc = occ.Circle(tuple((lower + upper)[:2] / 2), (upper - lower)[0] / 2).Face()
        disc.edges.name, disc.edges.maxh = "hole", 0.15
        shape -= disc
    mesh = meshed(shape, 2, maxh=0.6)
    mesh.Curve(int(order))
    space, gamma, now = ng.H1(mesh, order=int(order)), 1 - 0.5**0.5, 0.0
    (u, v), states = space.TnT(), {}
    stiffness = (
        ng.BilinearForm(ng.grad(u) * ng.grad(v) * ng.dx + 4 * u * v * ng.ds("hole")).Assemble().mat
    )
    mass = ng.BilinearForm(u * v * ng.dx).Assemble().mat
    load, state, both = (
        ng.LinearForm(4 * v * ng.ds("hole")).Assemble().vec,
        ng.GridFunction(space),
        mass.CreateMatrix(),
    )
    for end in (1e-3, 5e-3, 0.025, 0.1, 0.5, 1.0, 2.0):
        step, now = (end - now) / 8, end
        both.AsVector().data = mass.AsVector() + gamma * step * stiffness.AsVector()
        inverse = both.Inverse(inverse="sparsecholesky")
        for _ in range(8):
            first = (inverse * (load - stiffness * state.vec)).Evaluate()
            state.vec.data += (1 - gamma) * step * first
            state.vec.data += gamma * step * (inverse * (load - stiffness * state.vec)).Evaluate()
        states[end] = ng.GridFunction(space)
        states[end].vec.data = state.vec

    def predict(points: Array) -> Array:
        found = np.zeros((len(points), 1))
        for end, each in states.items():
            if (rows := np.isclose(points[:, 2], end)).any():
                found[rows] = values_at(each, mesh, points[rows, :2])
        return found

    return predict
