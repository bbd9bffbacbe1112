"""The paper's own experiments, beside its Tables 1-6: python -m benchmarks.paper [--share S].

Networks, optimizers, weights, points and partitions are the paper's (Hu et al., 2022, section 5).
`--share` shortens its epochs. It gives none for Euler, which gets 5,000, and no count of interface
points but for KdV. An "n-layer" network is read as n weight matrices.
"""

import argparse
from dataclasses import replace
from math import exp
from typing import Any, NamedTuple

from adaptive_dd.bounds.theorem import theorem_bound
from adaptive_dd.partition.files import from_document
from adaptive_dd.partition.layout import lay_out
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.reading.build import load_problem, with_settings
from adaptive_dd.recipes.drafting import plain_recipe
from adaptive_dd.recipes.places import INTERFACE, INTERIOR, PERIODIC
from adaptive_dd.recipes.recipe import Recipe
from adaptive_dd.recipes.training import Run, trained
from benchmarks.authors import AUTHORS
from benchmarks.harness import case_file, in_parallel, publish


class Setup(NamedTuple):
    depth: int
    activation: str
    epochs: int
    training: dict[str, Any]


class Model(NamedTuple):
    """One row of a table, with its printed error and its printed bound against the PINN's."""

    problem: str
    title: str
    error: float
    bound: float
    partition: Any = ()
    weights: dict[str, float] = {}  # noqa: RUF012


def _training(
    optimizer: str, rate: float, inside: int, boundary: int | None, **more: float
) -> dict[str, Any]:
    points = {"residual_points": inside, "boundary_points": boundary}
    return (
        {"optimizer": optimizer, "learning_rate": rate, "loss": "paper", "sampling": "fixed"}
        | points
        | more
    )


_TWENTY = {"boundary_weight": 20.0, "interface_weight": 20.0}
SETUPS = {
    "kdv": Setup(
        9,
        "sine",
        5000,
        _training("adam", 1e-3, 18000, 914, interface_points=10000, interface_residual_weight=0.0),
    ),
    "heat": Setup(8, "tanh", 20000, _training("lbfgs", 0.1, 2000, 200, **_TWENTY)),
    "advection": Setup(
        5, "tanh", 5000, _training("adam", 1e-3, 2000, 200, interface_residual_weight=0.0)
    ),
    "poisson": Setup(
        8,
        "tanh",
        20000,
        _training("lbfgs", 0.1, 400, 80, interface_residual_weight=20.0, **_TWENTY),
    ),
    "euler": Setup(5, "tanh", 5000, _training("adam", 8e-4, 10000, None)),
}
_SLOPES = {"interface_gradient_weight": 30.0}
MODELS = (
    Model("kdv", "PINN", 0.6899, 1),
    Model("kdv", "XPINN", 0.6955, 1.2108, AUTHORS["kdv"]),
    Model("heat", "PINN", 1.778e-3, 1),
    Model("heat", "XPINN", 4.490e-3, 2.4322, AUTHORS["heat"]),
    Model("advection", "PINN", 0.2052, 1),
    Model("advection", "XPINN", 0.1617, 0.6659, AUTHORS["advection"]),
    Model("poisson", "PINN", 5.553e-2, 1),
    Model("poisson", "XPINN1", 0.4022, 1.2256, AUTHORS["poisson"]),
    Model("poisson", "XPINN2", 0.1387, 1.0857, AUTHORS["poisson"], _SLOPES),
    Model(
        "poisson", "XPINN3", 0.1108, 1.0628, AUTHORS["poisson"], _SLOPES | {"boundary_weight": 80.0}
    ),
    Model("euler", "PINN", 3.4604e-2, 1),
    Model("euler", "XPINN-AM", 1.048e-2, 0.8109, AUTHORS["euler"]),
    Model("euler", "XPINN-TB", 3.5722e-2, 1.3763, ["y = 0.5"]),
)


KDV_INSIDE = {1: (18000,), 2: (4000, 14000)}
"""Each subnet's residual points in section 5.1, from left to right."""

KDV_INITIAL, KDV_TIED = 512, 201
"""Points at t = 0, and pairs on the periodic ends. They give the paper's boundary counts: 914 for
one network, and 67 + 201 = 268 and 445 + 201 = 646 for two. Our bound counts each pair once."""


def _with_kdv_points(recipe: Recipe) -> Recipe:
    """Place those points. The plain recipe shares points out by volume."""
    inside, places = KDV_INSIDE[len(recipe.frames)], []
    for place in recipe.places:
        count = {INTERIOR: inside[place.owners[0]], PERIODIC: KDV_TIED, INTERFACE: place.count}
        initial = round(KDV_INITIAL * sum(piece.measure for piece in place.pieces))
        places.append(replace(place, count=count.get(place.name, initial)))
    return replace(recipe, places=tuple(places))


def as_in_the_paper(name: str, **weights: float) -> Problem:
    setup, problem = SETUPS[name], load_problem(case_file(name))
    problem = with_settings(problem, "training", **setup.training | weights)
    network = {"depth": setup.depth, "width": 20, "activation": setup.activation}
    return with_settings(problem, "network", **network)


def reproduce(index: int, share: float) -> tuple[int, float, float, float]:
    """Return the epochs, the training loss, the error and the log of the bound."""
    model = MODELS[index]
    setup, problem = SETUPS[model.problem], as_in_the_paper(model.problem, **model.weights)
    blind, epochs = problem.blind, round(share * setup.epochs)
    layout = lay_out(blind, from_document(model.partition, blind))
    recipe = plain_recipe(layout)
    recipe = _with_kdv_points(recipe) if model.problem == "kdv" else recipe
    (fit,) = trained([Run(layout, recipe, epochs, 0)])
    log_bound, subnets = theorem_bound(fit)
    if model.problem == "kdv":
        assert tuple(subnet.n_residual for subnet in subnets) == KDV_INSIDE[len(subnets)]
        assert sum(subnet.n_boundary for subnet in subnets) == KDV_INITIAL + KDV_TIED
    assert problem.reference is not None
    loss = sum(fit.checkpoint.history[-1][1].values())
    return epochs, loss, problem.reference.errors(fit.values)[0], log_bound


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1.0)
    share = parser.parse_args().share
    results, rows, single = (
        in_parallel(reproduce, [(k, share) for k in range(len(MODELS))]),
        [],
        0.0,
    )
    for model, (epochs, loss, error, bound) in zip(MODELS, results, strict=True):
        single = bound if model.title == "PINN" else single
        shown = [
            epochs,
            loss,
            error,
            model.error,
            f"{exp(bound - single):.0%}",
            f"{model.bound:.0%}",
        ]
        rows.append([model.problem, model.title, *shown])
    publish(
        "paper",
        ["problem", "model", "epochs", "loss", "error", "printed", "bound", "printed"],
        rows,
    )


if __name__ == "__main__":
    main()
