"""Round and oval walls that are given as facets. The true values are those of the curved wall."""

from math import log, pi
from pathlib import Path

import numpy as np

from adaptive_dd.arrays import Array
from benchmarks.drawn.closed_forms import Drawn


def ring(radii: Array, count: int, order: int = 1, jitter: Array | float = 0.0) -> Array:
    """Return the nodes (count * order, 2) of an ellipse's elements, moved by `jitter` of one."""
    ends = np.arange(count) + jitter
    steps = np.diff(ends, append=ends[0] + count)[:, None] * np.arange(order) / order
    angles = 2 * pi / count * (ends[:, None] + steps).ravel()
    return radii * np.column_stack([np.cos(angles), np.sin(angles)])


def outline_msh(loops: dict[str, Array], order: int = 1) -> str:
    """Return a Gmsh file of closed loops of line elements, each a physical group."""
    nodes, elements = list[str](), list[str]()
    for group, loop in enumerate(loops.values(), 1):
        first, count = len(nodes) + 1, len(loop)
        nodes += [f"{first + k} {x!r} {y!r} 0" for k, (x, y) in enumerate(loop.tolist())]
        for start in range(0, count, order):
            own = " ".join(str(first + (start + k) % count) for k in (0, order, *range(1, order)))
            elements.append(f"{len(elements) + 1} {(1, 8, 26)[order - 1]} 2 {group} {group} {own}")
    names = [f'1 {group} "{name}"' for group, name in enumerate(loops, 1)]
    sections = {"PhysicalNames": names, "Nodes": nodes, "Elements": elements}
    body = ("\n".join([f"${k}", str(len(v)), *v, f"$End{k}\n"]) for k, v in sections.items())
    return "$MeshFormat\n2.2 0 8\n$EndMeshFormat\n" + "".join(body)


def tube_stl(bore: Array, rim: Array, height: float) -> str:
    """Return the STL of a tube between two loops with as many vertices, in strips as CAD has it."""
    low, high = ([np.c_[loop, np.full(len(loop), z)] for loop in (bore, rim)] for z in (0, height))
    section, facets = [low[0], low[1], high[1], high[0]], list[Array]()
    for a, b in zip(section, section[1:] + section[:1], strict=True):
        c, d = np.roll(b, -1, axis=0), np.roll(a, -1, axis=0)
        facets += [*np.stack([a, b, c], axis=1), *np.stack([a, c, d], axis=1)]
    loops = ("".join(f"vertex {x:.7e} {y:.7e} {z:.7e}\n" for x, y, z in each) for each in facets)
    body = "".join(f"facet normal 0 0 0\nouter loop\n{loop}endloop\nendfacet\n" for loop in loops)
    return f"solid tube\n{body}endsolid tube\n"


def _count(rng: np.random.Generator) -> int:
    """From Gmsh's coarsest circle to a very fine one, so that the sag spans six powers of ten."""
    return round(7 * 1000 ** rng.random() ** 2)


def _loop(rng: np.random.Generator, radii: Array, order: int) -> Array:
    count = _count(rng)
    return ring(
        radii, count, order, rng.random() + rng.choice([0, 0.15]) * rng.uniform(-1, 1, count)
    )


def _pipe(rng: np.random.Generator, size: float, file: Path) -> Drawn:
    """Heat leaves a pipe, whose bore is held at a temperature, heated, or warmed by a fluid."""
    share, order = 0.6 * 0.02 ** rng.random(), int(rng.choice([1, 1, 1, 2, 3]))
    bore, resistance = share * size, log(1 / share)
    loops = {
        "bore": _loop(rng, np.full(2, bore), order),
        "rim": _loop(rng, np.full(2, size), order),
    }
    file.write_text(outline_msh(loops, order))
    condition, wall = [
        ("u = 1", 1.0),
        (f"u_n = {1 / bore!r}", resistance),
        (f"u_n = {2 / bore!r}*(1 - u)", 2 * resistance / (1 + 2 * resistance)),
    ][rng.integers(3)]
    tables = {
        "equations": ["laplace(u) = 0"],
        "conditions": [f"{condition} on bore", "u = 0 on rim"],
    }
    outputs = {"wall": "mean(u, bore)", "loss": "integral(u_n, rim)"}
    return tables | {"outputs": outputs}, {"wall": wall, "loss": -2 * pi * wall / resistance}


def _duct(rng: np.random.Generator, size: float, file: Path) -> Drawn:
    """Slow flow along an oval hole, which goes with the fourth power of its size."""
    a, b, order = size, size * rng.uniform(0.4, 1), int(rng.choice([1, 1, 2]))
    file.write_text(outline_msh({"wall": _loop(rng, np.array([a, b]), order)}, order))
    top = (a * b) ** 2 / (2 * (a**2 + b**2))
    tables = {"equations": ["laplace(u) = -1"], "conditions": ["u = 0 on wall"]}
    outputs = {"flow": "integral(u)", "speed": "u(0, 0)"}
    return tables | {"outputs": outputs}, {"flow": pi * a * b * top / 2, "speed": top}


def _tube(rng: np.random.Generator, size: float, file: Path) -> Drawn:
    """A short tube in an STL file, heated in its bore and insulated at its ends."""
    share, count, height = rng.uniform(0.3, 0.6), min(_count(rng), 200), size / 2
    bore, rim = (ring(np.full(2, radius), count) for radius in (share * size, size))
    file.write_text(tube_stl(bore, rim, height))
    between, radius = f"z > 0 and z < {height!r}", (1 + share) / 2 * size
    conditions = [
        f"u_n = {1 / (share * size)!r} on part and {between} and x^2 + y^2 < {radius**2!r}",
        f"u = 0 on part and {between} and x^2 + y^2 > {radius**2!r}",
        f"u_n = 0 at z = 0 or z = {height!r}",
    ]
    outputs = {"middle": f"u({radius!r}, 0, {height / 2!r})"}
    tables = {"equations": ["laplace(u) = 0"], "conditions": conditions, "outputs": outputs}
    return tables | {"domain": {"z": [0, height]}}, {"middle": log(size / radius)}


def draw(rng: np.random.Generator, folder: Path) -> Drawn:
    """Draw a problem, and write its mesh in `folder`."""
    kind = (_pipe, _pipe, _pipe, _duct, _duct, _tube)[rng.integers(6)]
    size, file = 10 ** rng.uniform(-3, 3), folder / ("part.stl" if kind is _tube else "part.msh")
    tables, truths = kind(rng, size, file)
    domain = {name: [-size, size] for name in "xy"} | tables.get("domain", {})
    shapes = {"part": {"file": file.name}}
    return tables | {"fields": ["u"], "domain": domain, "shapes": shapes}, truths
