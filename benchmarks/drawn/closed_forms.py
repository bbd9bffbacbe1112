"""Problems with narrow or unstable features, whose outputs are known in closed form.

Each function draws one problem. Widths, seeds and contrasts span six orders of magnitude or more.
"""

from collections.abc import Callable
from math import exp, pi, sin, sqrt
from typing import Any, NamedTuple

import numpy as np
from scipy.integrate import quad

Drawn = tuple[dict[str, Any], dict[str, float]]
"""A problem file's tables, and the true values of its outputs."""


class Bump(NamedTuple):
    """A profile of area 1: its formula in S, its values, and how far it reaches."""

    formula: str
    at: Callable[[float], float]
    reach: float

    def of(self, variable: str, center: float, width: float) -> str:
        return f"({self.formula})/{width!r}".replace("S", f"(({variable} - {center!r})/{width!r})")

    def mean(self, function: Callable[[float], float], center: float, width: float) -> float:
        def integrand(s: float) -> float:
            return self.at(s) * function(center + width * s)

        ends = ((-self.reach, 0), (0, self.reach))
        return float(sum(quad(integrand, *each, epsabs=1e-14, epsrel=1e-13)[0] for each in ends))


BUMPS = (
    Bump("exp(-S^2)/sqrt(pi)", lambda s: exp(-s * s) / sqrt(pi), 7),
    Bump("0.5 if abs(S) < 1 else 0", lambda s: 0.5, 1),
    Bump("max(1 - abs(S), 0)", lambda s: 1 - abs(s), 1),
    Bump("1.5/cosh(3*S)^2", lambda s: 1.5 / float(np.cosh(3 * s)) ** 2, 7),
    Bump("(tanh(8*(S + 1)) - tanh(8*(S - 1)))/4", lambda s: _plateau(s), 4),
)


def _plateau(s: float) -> float:
    return float(np.tanh(8 * (s + 1)) - np.tanh(8 * (s - 1))) / 4


def _bump(rng: np.random.Generator) -> tuple[Bump, float, float]:
    """Return a profile, its center within [0, 1], and its width."""
    return BUMPS[rng.integers(len(BUMPS))], rng.uniform(0.25, 0.85), 10 ** rng.uniform(-7.8, -1.8)


def _problem(
    equation: str, conditions: list[str], outputs: dict[str, str], **domain: list[float]
) -> dict[str, Any]:
    tables = {"equations": [equation], "conditions": conditions, "outputs": outputs}
    return tables | {"fields": ["u"], "domain": domain}


def pulse(rng: np.random.Generator) -> Drawn:
    """A short pulse heats a lump, a rod or the end of a rod, or a narrow load bends a string."""
    (bump, at, width), span, rate = _bump(rng), 10 ** rng.uniform(-2, 4), rng.uniform(0.5, 3)
    in_time, kind = bump.of("t", at * span, width * span), rng.integers(4)
    left = bump.mean(lambda t: exp(rate * (t - 1)), at, width)
    if kind == 0:
        equation = f"u_t = -{rate / span!r}*u + {in_time}"
        tables = _problem(equation, ["u = 3 at t = 0"], {"end": f"u({span!r})"}, t=[0, span])
        return tables, {"end": 3 * exp(-rate) + left}
    if kind == 1:
        equation, conditions = f"u_xx + 1 + {bump.of('x', at, width)} = 0", ["u = 0 on boundary"]
        tables = _problem(equation, conditions, {"sag": "u(0.1)"}, x=[0, 1])
        return tables, {"sag": 0.045 + 0.1 * (1 - at)}
    heat, start = f"u_t = {rate / span / pi**2!r}*u_xx", "u = sin(pi*x) at t = 0"
    if kind == 2:
        equation, conditions = f"{heat} + sin(pi*x)*{in_time}", [start, "u = 0 on boundary"]
        output, truth = f"u(0.5, {span!r})", exp(-rate) + left
    else:
        flux = f"{rate / span / pi**2!r}*u_x = {in_time} at x = 1"
        equation, conditions = heat, ["u = 1 at t = 0", "u_x = 0 at x = 0", flux]
        output, truth = f"mean(u, t = {span!r})", 2.0
    return _problem(equation, conditions, {"end": output}, x=[0, 1], t=[0, span]), {"end": truth}


def capacity(rng: np.random.Generator) -> Drawn:
    """Latent heat is a peak in the capacity of a lump or a slab, whose energy is balanced."""
    (bump, at, width), latent, span = _bump(rng), rng.uniform(0.2, 3), 10 ** rng.uniform(-1, 4)
    heating = f"(1 + {100 * latent!r}*{bump.of('u', 20 + 100 * at, 100 * width)})*u_t"
    power, start = repr(100 * (1 + latent) / span), "u = 20 at t = 0"
    if rng.random() < 0.6:
        tables = _problem(f"{heating} = {power}", [start], {"end": f"u({span!r})"}, t=[0, span])
        return tables, {"end": 120.0}
    equation, conditions = (
        f"{heating} = {1 / span!r}*u_xx + {power}",
        [start, "u_x = 0 on boundary"],
    )
    outputs = {"end": f"mean(u, t = {span!r})"}
    return _problem(equation, conditions, outputs, x=[0, 1], t=[0, span]), {"end": 120.0}


def weight(rng: np.random.Generator) -> Drawn:
    """An output reads a smooth field through a narrow probe, a thin strip or a small disc."""
    (bump, x, width), y, kind = _bump(rng), rng.uniform(0.2, 0.8), rng.integers(4)
    across, along = (bump.mean(lambda s: sin(pi * s), at, width) for at in (x, y))
    probe, walls = bump.of("x", x, width), ["u = 0 on boundary"]
    if kind == 0:
        outputs = {"read": f"integral(u*{probe})"}
        return _problem("u_xx = -pi^2*sin(pi*x)", walls, outputs, x=[0, 1]), {"read": across}
    distance = f"(x - {x!r})^2 + (y - {y!r})^2"
    output, truth = (
        (f"integral(u*{probe})", 2 / pi * across),
        (f"integral(u*{probe}*{bump.of('y', y, width)})", across * along),
        (f"integral(1, {distance} < {width**2!r})", pi * width**2),
    )[kind - 1]
    equation = "laplace(u) = -2*pi^2*sin(pi*x)*sin(pi*y)"
    return _problem(equation, walls, {"read": output}, x=[0, 1], y=[0, 1]), {"read": truth}


def growth(rng: np.random.Generator) -> Drawn:
    """A small seed, a rounding error or a small residual is amplified up to 1e24 times."""
    powers, kind = float(np.log(10) * rng.uniform(2, 24)), rng.integers(4)
    if kind == 0:
        equation, outputs = f"u_t = {powers!r}*(u - sin(t)) + cos(t)", {"read": "u(1)"}
        return _problem(equation, ["u = 0 at t = 0"], outputs, t=[0, 1]), {"read": sin(1)}
    if kind == 1:
        equation, ends = f"u_xx = {2 * powers!r}*x*u_x", ["u = 1 at x = -1", "u = 3 at x = 1"]
        return _problem(equation, ends, {"read": "u(0)"}, x=[-1, 1]), {"read": 2.0}
    when, start = powers + rng.uniform(-1, 1), f"u = {exp(-powers)!r} at t = 0"
    truths, span = {"read": 1 / (1 + (exp(powers) - 1) * exp(-when))}, [0, 1.5 * powers]
    if kind == 2:
        return _problem("u_t = u*(1 - u)", [start], {"read": f"u({when!r})"}, t=span), truths
    equation, conditions = "u_t = 0.01*u_xx + u*(1 - u)", [start, "u_x = 0 on boundary"]
    return _problem(equation, conditions, {"read": f"u(0.5, {when!r})"}, x=[0, 1], t=span), truths


def corner(rng: np.random.Generator) -> Drawn:
    """Heat crosses a square of four materials.

    The conductance is Mortola and Steffe's formula, proved by Craster and Obnosov and by Milton
    (J. Math. Phys. 42, 2001).
    """
    k = 10 ** rng.uniform(-3, 3)
    some = (10 ** rng.uniform(-1.5, 1.5, 4)).tolist()
    a, b, c, d = ([k, 1, 1, 1], [k, 1, k, 1], some)[rng.integers(3)]
    triples = a * b * c * d * sum(1 / each for each in (a, b, c, d))
    truth = sqrt((b + c) * (d + a) * triples / ((a + b) * (c + d) * (a + b + c + d)))
    conditions = ["u = 0 at x = -1", "u = 1 at x = 1", "u_n = 0 at y = -1 or y = 1"]
    outputs = {"flow": "integral(k*u_n, x = 1)"}
    tables = _problem("div(k*grad(u)) = 0", conditions, outputs, x=[-1, 1], y=[-1, 1])
    sides = {"nw": "<>", "ne": ">>", "se": "><", "sw": "<<"}
    tables["regions"] = {name: f"x {at[0]} 0 and y {at[1]} 0" for name, at in sides.items()}
    tables["parameters"] = {"k": dict(zip(sides, (a, b, c, d), strict=True))}
    return tables, {"flow": truth}
