"""Find the best domain decomposition for a PDE, without knowing its solution.

The names in `__all__` are the whole public surface; the packages below are internal. Each name is
imported on first use, so that importing this one costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from adaptive_dd.errors import InputError
    from adaptive_dd.problem.model import Problem
    from adaptive_dd.problem.reading.build import load_problem
    from adaptive_dd.solution import Solution, load_solution
    from adaptive_dd.study.result import Result
    from adaptive_dd.study.scoring import score
    from adaptive_dd.study.single import train
    from adaptive_dd.study.studies import load_study, resume, search

__version__ = "0.3.0"
__all__ = [
    "InputError",
    "Problem",
    "Result",
    "Solution",
    "load_problem",
    "load_solution",
    "load_study",
    "resume",
    "score",
    "search",
    "train",
]
_HOMES = {
    "InputError": "errors",
    "Problem": "problem.model",
    "Result": "study.result",
    "Solution": "solution",
    "load_problem": "problem.reading.build",
    "load_solution": "solution",
    "load_study": "study.studies",
    "resume": "study.studies",
    "score": "study.scoring",
    "search": "study.studies",
    "train": "study.single",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'adaptive_dd' has no attribute {name!r}")
    return getattr(import_module(f"adaptive_dd.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
