"""The one place that asks what kind of solve a problem's windows need."""

from adaptive_dd.allowance import Allowance
from adaptive_dd.fits.fit import Fit
from adaptive_dd.networks.shallow import Features
from adaptive_dd.problem.model import Problem
from adaptive_dd.tiles.links.solver import LinkedSolver
from adaptive_dd.tiles.modes.solver import ModeSolver
from adaptive_dd.tiles.solving.far_states import front_between_far_states
from adaptive_dd.tiles.solving.shocks import ShockSolver, rough_solution
from adaptive_dd.tiles.solving.window import Guide, WindowSolver


def solver_for(
    problem: Problem,
    features: Features,
    meter: Allowance,
    background: Fit | None = None,
    guide: Guide | None = None,
) -> WindowSolver:
    kind = ModeSolver if problem.spectrum else LinkedSolver if problem.links else WindowSolver
    if background is None and rough_solution(problem):
        kind = ShockSolver
    if background is None and guide is None:
        guide = front_between_far_states(problem)
    return kind(problem, features, meter, background, guide)
