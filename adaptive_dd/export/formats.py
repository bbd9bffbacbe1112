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
    "points": Format("point_sets", ("points.npz", "points.mat", "points.csv")),
    "python": Format("standalone", ("solution.py",)),
    "torch": Format("standalone", ("xpinn.py", "xpinn.pt")),
    "vtu": Format("mesh", ("solution.vtu",)),
    "deepxde": Format("deepxde_script", ("train_deepxde.py", "deepxde_data.npz")),
    "trials": Format("tables", ("trials.csv",)),
}
ALL_FILES = [file for each in FORMATS.values() for file in each.files]


def checked_formats(given: Iterable[str]) -> list[str]:
    """Return the formats named; a text may list several, and `all` means all."""
    texts = [given] if isinstance(given, str) else given
    names = [name for text in texts for name in text.lower().replace(",", " ").split()]
    for name in set(names) - {*FORMATS, "all", "bundle"}:
        hint = suggestion(name, FORMATS) or f"; choose from {', '.join(FORMATS)}"
        raise InputError(f"there is no format {quoted(name)}{hint}")
    return [name for name in FORMATS if name in names or "all" in names]


def writer_of(name: str) -> Writer:
    writer: Writer = getattr(
        import_module(f"adaptive_dd.export.{FORMATS[name].module}"), f"write_{name}"
    )
    return writer
