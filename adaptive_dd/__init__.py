"""Find the best domain decomposition for a PDE, without knowing its solution.

The names in `__all__` are the whole public surface; the packages below are internal. Each name is
imported on first use, so that importing this one costs nothing.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from adaptive_dd.errors import InputError
    from adaptive_dd.export.solution import Solution, load_solution
    from adaptive_dd.problem.build import load_problem
    from adaptive_dd.problem.model import Problem
    from adaptive_dd.search.result import Result
    from adaptive_dd.search.single import train
    from adaptive_dd.search.studies import load_study, resume, search

__all__ = [
    "InputError",
    "Problem",
    "Result",
    "Solution",
    "load_problem",
    "load_solution",
    "load_study",
    "resume",
    "search",
    "train",
]
_HOMES = {
    "InputError": "errors",
    "Problem": "problem.model",
    "Result": "search.result",
    "Solution": "export.solution",
    "load_problem": "problem.build",
    "load_solution": "export.solution",
    "load_study": "search.studies",
    "resume": "search.studies",
    "search": "search.studies",
    "train": "search.single",
}


class _Lazy(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'adaptive_dd' has no attribute {name!r}")
        return getattr(import_module(f"adaptive_dd.{_HOMES[name]}"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the package `search` would otherwise hide the function of that name.
        if not (name in _HOMES and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return __all__


sys.modules[__name__].__class__ = _Lazy
