"""The user's own trainer: find it, send it to a worker, and tell where it fails."""

import importlib
import importlib.util
import os
import sys
import sysconfig
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from adaptive_dd.errors import InputError, quoted
from adaptive_dd.store.rows import TRAINER_FAILED

if TYPE_CHECKING:
    from adaptive_dd.arrays import Array


@dataclass(frozen=True, eq=False)
class TrainingJob:
    """What a trainer is given, all in the user's units.

    `boxes` holds two corners for each subdomain. `points` has the arrays of the `points` export,
    with the recipe's counts, and `recipe` is as in `partition.json`.
    """

    boxes: Sequence[tuple["Array", "Array"]]
    subdomain_of: Callable[[Any], "Array"]
    points: Mapping[str, "Array"]
    recipe: Mapping[str, Any]
    epochs: int
    seed: int


@dataclass(frozen=True)
class Trainer:
    """A function that can go to another process, with the folders that it imports from."""

    name: str
    pickled: bytes
    paths: tuple[str, ...]

    def __call__(self, job: TrainingJob) -> object:
        try:
            return _unpickled(self)(job)
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)[1:]
            own = [each for each in frames if not _is_installed(each.filename)] or frames
            where = f" (in {own[-1].name}, at line {own[-1].lineno})" if own else ""
            raise InputError(
                f"{TRAINER_FAILED} {self.name} raised {type(error).__name__}: {error}{where}"
            ) from None


@lru_cache(maxsize=4)
def _unpickled(trainer: Trainer) -> Callable[[TrainingJob], object]:
    import cloudpickle

    sys.path += [path for path in trainer.paths if path not in sys.path]
    function: Callable[[TrainingJob], object] = cloudpickle.loads(trainer.pickled)
    return function


def _is_installed(file: str) -> bool:
    homes = (sysconfig.get_path(name) for name in ("purelib", "platlib", "stdlib"))
    return any(Path(file).is_relative_to(home) for home in homes)


def _imported(text: str) -> Any:
    source, _, name = text.rpartition(":")
    if not (source and name):
        raise InputError(f"--trainer {quoted(text)}: write MODULE:FUNCTION, such as mine:train")
    is_file = source.endswith(".py")
    folder = str(Path(source).resolve().parent if is_file else Path.cwd())
    sys.path[:0] = [folder] * (folder not in sys.path)
    try:
        importlib.invalidate_caches()
        module = importlib.import_module(Path(source).stem if is_file else source)
    except (Exception, SystemExit) as error:
        raise InputError(
            f"--trainer: {quoted(source)} cannot be imported ({type(error).__name__}: {error})"
        ) from None
    if not hasattr(module, name):
        raise InputError(f"--trainer: {quoted(source)} has no function {quoted(name)}")
    return getattr(module, name)


def trainer_from(given: Callable[..., object] | str | None) -> Trainer | None:
    """Return a function, or the one that `MODULE:FUNCTION` names, ready to be sent.

    The user's own module goes by value, since a cluster's workers do not have it.
    """
    if given is None:
        return None
    import cloudpickle

    function = _imported(given) if isinstance(given, str) else given
    if not callable(function):
        raise InputError("a trainer is a function from a job to a list of torch modules")
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    name = f"{module.__name__ if module else ''}:{getattr(function, '__name__', 'trainer')}"
    by_value = bool(module and not _is_installed(getattr(module, "__file__", None) or ""))
    try:
        if by_value:
            cloudpickle.register_pickle_by_value(module)
        pickled = cloudpickle.dumps(function)
    except Exception as error:
        raise InputError(f"{TRAINER_FAILED} {name} cannot be sent to a worker: {error}") from None
    finally:
        if by_value:
            cloudpickle.unregister_pickle_by_value(module)
    paths = tuple(os.path.abspath(path) for path in sys.path if not _is_installed(path))
    return Trainer(given if isinstance(given, str) else name, pickled, paths)
