"""The formats that `export --format` adds to the bundle."""

from collections.abc import Callable, Collection, Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from adaptive_dd.errors import InputError, quoted, suggestion

if TYPE_CHECKING:
    from adaptive_dd.fits.corrected import Corrected
    from adaptive_dd.problem.model import Problem

Writer = Callable[[Path, "Corrected", Mapping[str, Any]], None]
"""Writes into a folder, from a solution with its correction and from its study's JSON."""


class Format(NamedTuple):
    """`module` has the writer `write_<name>`, and is imported only when it is asked for."""

    module: str
    files: tuple[str, ...]


FORMATS = {
    "xpinn": Format("xpinn_script", ("train_xpinn.py", "trained_xpinn.pt")),
    "points": Format("point_sets", ("points.npz", "points.mat", "points.csv")),
    "python": Format("standalone", ("solution.py",)),
    "torch": Format("standalone", ("xpinn.py", "xpinn.pt")),
    "vtu": Format("mesh", ("solution.vtu",)),
    "deepxde": Format(
        "deepxde_script", ("train_deepxde.py", "deepxde_data.npz", "trained_deepxde.pt")
    ),
    "trials": Format("tables", ("trials.csv",)),
}
ALL_FILES = [file for each in FORMATS.values() for file in each.files]


NO_RECIPE = (
    'the format xpinn needs deep subnets and Adam or L-BFGS; set optimizer = "adam" under '
    "[training], and search again"
)


_FOR_TRAINING = (
    "the format {} is for training in other code, which cannot hold {}; the formats python and "
    "torch give the solution itself"
)


def refusals(problem: "Problem") -> dict[str, str]:
    """Return why each format cannot be written that cannot."""
    found = {} if problem.follows_recipe else {"xpinn": NO_RECIPE}
    reasons = {
        "eigenvalues": problem.spectrum,
        "integrals or fields at other places": problem.links,
        "unknowns that conditions determine": problem.determined,
        "ranges that are endless or vary": problem.domain.map,
    }
    for what in [what for what, is_there in reasons.items() if is_there][:1]:
        found |= {name: _FOR_TRAINING.format(name, what) for name in ("xpinn", "deepxde")}
    return found


def checked_formats(given: Iterable[str], problem: "Problem | None" = None) -> list[str]:
    """Return the formats named. A text may list several, and `all` means all that can be written.

    Until the `problem` is known, `all` stays as it is.
    """
    texts = [given] if isinstance(given, str) else given
    names = [name for text in texts for name in text.lower().replace(",", " ").split()]
    for name in set(names) - {*FORMATS, "all", "bundle"}:
        hint = suggestion(name, FORMATS) or f"; choose from {', '.join(FORMATS)}"
        raise InputError(f"there is no format {quoted(name)}{hint}")
    if problem is None:
        return names
    refused = refusals(problem)
    for name in (name for name in names if name in refused):
        raise InputError(refused[name])
    return [name for name in FORMATS if name in names or ("all" in names and name not in refused)]


def notes_on(names: Iterable[str], files: Collection[str]) -> list[str]:
    """Say what `all` has left out, given the files that were written."""
    if "all" not in names or FORMATS["xpinn"].files[0] in files:
        return []
    if FORMATS["deepxde"].files[0] in files:
        return [f"skipped: {NO_RECIPE}"]
    what = "eigenvalues, integrals, unknowns without observations, or ranges that are not numbers"
    return [f"skipped: {_FOR_TRAINING.format(name, what)}" for name in ("xpinn", "deepxde")]


def writer_of(name: str) -> Writer:
    writer: Writer = getattr(
        import_module(f"adaptive_dd.export.{FORMATS[name].module}"), f"write_{name}"
    )
    return writer
