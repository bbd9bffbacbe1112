"""The one place that asks which kind of subnet is meant."""

from importlib import import_module

from adaptive_dd.kinds.deep import Deep
from adaptive_dd.kinds.either import Either
from adaptive_dd.kinds.kind import Kind
from adaptive_dd.kinds.recipes import Recipes
from adaptive_dd.kinds.shallow import Shallow
from adaptive_dd.kinds.trainers import Trainer
from adaptive_dd.networks.kernels.backends import backend_for
from adaptive_dd.problem.model import Problem
from adaptive_dd.recipes.packing import load_kernel
from adaptive_dd.recipes.training import precision_of
from adaptive_dd.store.rows import Proposal

_KINDS: dict[str, Kind] = {
    "deep": Deep(),
    "shallow": Shallow(),
    "either": Either(),
    "recipe": Recipes(),
}


def kind_of(problem: Problem) -> Kind:
    """Return the kind that a problem asks for, which searches it."""
    return _KINDS["recipe" if problem.follows_recipe else problem.kind or "either"]


def trainer_of(problem: Problem, proposal: Proposal) -> Kind:
    return _KINDS["recipe" if problem.follows_recipe else proposal.kind]


_KERNELS = (
    "networks.kernels.sines",
    "networks.kernels.sums",
    "linalg.batches",
    "linalg.elimination",
    "tiles.discretisation.sweeps",
)


def load_tile_kernels(for_cells: bool = True) -> None:
    """Importing them compiles them, once for each machine."""
    for kernels in (*_KERNELS, *["geometry.simplex_maps"] * for_cells):
        import_module(f"adaptive_dd.{kernels}")


def load_libraries(problem: Problem, trainer: Trainer | None = None) -> None:
    """Load what will train. No budget should be charged for that, and a limit on threads holds only
    for libraries that are loaded."""
    backend_for(problem.training)
    load_tile_kernels(bool(problem.domain.shapes))
    if problem.follows_recipe and not trainer:
        load_kernel(precision_of(problem))
    if trainer or problem.training.optimizer == "lbfgs":
        import torch  # noqa: F401
