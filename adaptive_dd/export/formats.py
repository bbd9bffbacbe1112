"""The formats that `export --format` adds to the bundle."""

from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from adaptive_dd.errors import InputError, quoted, suggestion

if TYPE_CHECKING:
    from adaptive_dd.fits.corrected import Corrected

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


def checked_formats(given: Iterable[str], has_recipe: bool | None = None) -> list[str]:
    """Return the formats named. A text may list several, and `all` means all that can be written.

    Until it is known whether the solution `has_recipe`, `all` stays as it is.
    """
    texts = [given] if isinstance(given, str) else given
    names = [name for text in texts for name in text.lower().replace(",", " ").split()]
    for name in set(names) - {*FORMATS, "all", "bundle"}:
        hint = suggestion(name, FORMATS) or f"; choose from {', '.join(FORMATS)}"
        raise InputError(f"there is no format {quoted(name)}{hint}")
    if has_recipe is None:
        return names
    if "xpinn" in names and not has_recipe:
        raise InputError(NO_RECIPE)
    wanted = [name for name in FORMATS if name in names or "all" in names]
    return [name for name in wanted if has_recipe or name != "xpinn"]


def notes_on(names: Iterable[str], files: Iterable[str]) -> list[str]:
    """Say what `all` has left out, given the files that were written."""
    is_skipped = "all" in names and FORMATS["xpinn"].files[0] not in files
    return [f"skipped: {NO_RECIPE}"] * is_skipped


def writer_of(name: str) -> Writer:
    writer: Writer = getattr(
        import_module(f"adaptive_dd.export.{FORMATS[name].module}"), f"write_{name}"
    )
    return writer
