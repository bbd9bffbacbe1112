"""References for the cases that have no formula: python -m benchmarks.references.

Each is computed by a classical method that shares no code with the product. The command prints how
much each changes between two resolutions, which is a measure of its own error.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import brentq

from adaptive_dd.arrays import Array
from adaptive_dd.export.folder import write_whole
from adaptive_dd.export.tables import to_csv

HERE = Path(__file__).parent
Table = dict[str, Array]


def _grid(first: Array, second: Array) -> list[Array]:
    return [column.ravel() for column in np.meshgrid(first, second)]


def micro_sphere(refinement: int) -> Table:
    """Diffusion into a sphere at a constant flux, by its series in the roots of tan a = a."""
    radius, diffusivity, flux, start = 8.5e-6, 1e-14, 1.53696e-5, 25458.232
    r, t = _grid(np.linspace(0, radius, 41), np.linspace(100, 3600, 36))
    rho, tau = r / radius, diffusivity * t / radius**2
    shape = 3 * tau + rho**2 / 2 - 0.3
    for k in range(1, 20 * refinement):
        a = brentq(lambda a: np.sin(a) - a * np.cos(a), k * np.pi, (k + 0.5) * np.pi)
        shape -= 2 * np.sinc(a * rho / np.pi) * np.exp(-a * a * tau) / (a * np.sin(a))
    return {"r": r, "t": t, "c": start + flux * radius / diffusivity * shape}


def four_holes(refinement: int) -> Table:
    """Laplace's equation, by harmonic functions fitted to the boundary values by least squares.

    They are a logarithm and negative powers about each hole and about its eight mirror images in
    the walls, and positive powers about the middle.
    """
    holes = 0.3 * np.array([1 + 1j, -1 + 1j, 1 - 1j, -1 - 1j])
    mirrored = np.array([-0.7, -0.3, 0.3, 0.7])
    centres, powers = (mirrored[:, None] + 1j * mirrored).ravel(), np.arange(1, 10 * refinement)

    def basis(z: Array) -> Array:
        ratios = 0.1 / (z[:, None] - centres)
        analytic = np.hstack([*(ratios**n for n in powers), (z[:, None] / 0.7) ** (4 * powers)])
        return np.hstack([np.ones((len(z), 1)), np.log(abs(ratios)), analytic.real, analytic.imag])

    along = np.linspace(0, 1, 200 * refinement, endpoint=False)
    walls = np.outer(1j ** np.arange(4), 0.5 + 1j * (along - 0.5)).ravel()
    rims = (holes[:, None] + 0.1 * np.exp(2j * np.pi * along)).ravel()
    values = np.r_[np.ones(len(walls)), np.zeros(len(rims))]
    weights = np.linalg.lstsq(basis(np.r_[walls, rims]), values)[0]
    x, y = _grid(*[np.linspace(-0.5, 0.5, 60)] * 2)
    outside = abs((x + 1j * y)[:, None] - holes).min(axis=1) > 0.1
    x, y = x[outside], y[outside]
    return {"x": x, "y": y, "u": basis(x + 1j * y) @ weights}


def cavity(refinement: int) -> Table:
    """The lid-driven cavity, by Taylor-Hood elements graded to the walls, and Newton's method."""
    import skfem as fem
    from skfem.helpers import ddot, div, dot, grad, mul

    edges = (1 - np.cos(np.linspace(0, np.pi, 16 * refinement + 1))) / 2
    element = fem.ElementVector(fem.ElementQuad2()) * fem.ElementQuad1()
    basis = fem.Basis(fem.MeshQuad.init_tensor(edges, edges), element, intorder=6)

    def stokes(u: Any, p: Any, v: Any, q: Any) -> Any:
        return ddot(grad(u), grad(v)) / 100 - p * div(v) - q * div(u)

    @fem.BilinearForm
    def linearised(u: Any, p: Any, v: Any, q: Any, w: Any) -> Any:
        return stokes(u, p, v, q) + dot(mul(grad(u), w.flow) + mul(grad(w.flow), u), v)

    @fem.LinearForm
    def convection(v: Any, q: Any, w: Any) -> Any:
        return dot(mul(grad(w.flow), w.flow), v)

    state, lid = basis.zeros(), basis.get_dofs(lambda x: np.isclose(x[1], 1)).all("u^1^1")
    state[lid] = 4 * basis.doflocs[0, lid] * (1 - basis.doflocs[0, lid])
    origin = basis.nodal_dofs[2, np.abs(basis.mesh.p).sum(axis=0).argmin()]
    fixed = np.r_[basis.get_dofs().all(["u^1^1", "u^2^1"]), origin]
    for _ in range(5):
        flow = basis.interpolate(state)[0]
        system = linearised.assemble(basis, flow=flow), convection.assemble(basis, flow=flow)
        state = fem.solve(*fem.condense(*system, x=state, D=fixed))
    points = np.array(_grid(*[np.linspace(0.01, 0.99, 50)] * 2))  # p is singular at two corners.
    (velocity, velocities), (pressure, pressures) = basis.split(state)
    u, v = velocities.interpolator(velocity)(points)
    p = pressures.interpolator(pressure)(points)
    return {"x": points[0], "y": points[1], "u": u, "v": v, "p": p}


COMPUTED: dict[str, tuple[Path, Callable[[int], Table]]] = {
    "cavity": (HERE.parent / "studies" / "cavity.toml", cavity),
    "four-holes": (HERE / "problems" / "four-holes.toml", four_holes),
    "micro-sphere": (HERE / "problems" / "micro-sphere.toml", micro_sphere),
}
FINE = 3


def with_reference(name: str, folder: Path) -> Path:
    """Write the case to `folder` with its reference, which is computed if it is not there."""
    problem, compute = COMPUTED[name]
    if not (folder / f"{name}.csv").exists():
        table = compute(FINE)
        rows = np.column_stack(list(table.values())).tolist()
        write_whole(folder / f"{name}.csv", to_csv([list(table), *rows]))
    text = f'{problem.read_text()}\n[reference]\nfile = "{name}.csv"\n'
    write_whole(folder / f"{name}.toml", text.encode())
    return folder / f"{name}.toml"


def main() -> None:
    for name, (_, compute) in COMPUTED.items():
        coarse, fine = compute(FINE - 1), compute(FINE)
        for field in list(fine)[2:]:
            change = np.linalg.norm(fine[field] - coarse[field]) / np.linalg.norm(fine[field])
            print(f"{name}, {field}: {change:.1e}", flush=True)


if __name__ == "__main__":
    main()
