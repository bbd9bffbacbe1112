"""The page's pictures of a study's best solution. They are drawn in a worker process."""

import base64
from collections.abc import Callable
from contextlib import closing
from functools import lru_cache
from math import log
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from adaptive_dd.bounds.scores import finite
from adaptive_dd.errors import InputError, quoted
from adaptive_dd.store.record import Record
from adaptive_dd.store.workspace import Workspace
from adaptive_dd.study.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from adaptive_dd.plots.slices import Slice
    from adaptive_dd.solution import Solution

Json = dict[str, Any]
_T = TypeVar("_T")


class Best(NamedTuple):
    """A study's best solution. It stays loaded for as long as the `revision` is the same."""

    workspace: Workspace
    name: str
    revision: str


@lru_cache(maxsize=1)
def _loaded(best: Best) -> "Solution":
    with closing(Record(best.workspace)) as record:
        return Result(record, best.name).solution()


def drawn(job: Callable[..., _T], best: Best, narrow: bool, *more: object) -> _T:
    """Return `job(solution, *more)`, with its pictures laid out for a phone if `narrow`."""
    from adaptive_dd.plots.sheets import is_narrow

    token = is_narrow.set(narrow)
    try:
        return job(_loaded(best), *more)
    finally:
        is_narrow.reset(token)


def solution_picture(solution: "Solution", field: str | None, time: float | None) -> bytes:
    from adaptive_dd.plots.panels import as_png

    return as_png(solution.plot(field, time))


def captions(solution: "Solution") -> Json:
    from adaptive_dd.export.pictures import other_pictures
    from adaptive_dd.solution import with_error

    found = other_pictures(with_error(solution), solution.to_json())
    return {"pictures": [{"key": p.key, "section": p.section, "caption": p.caption} for p in found]}


def picture(solution: "Solution", key: str) -> bytes:
    from adaptive_dd.export.pictures import other_pictures
    from adaptive_dd.plots.panels import as_png
    from adaptive_dd.solution import with_error

    for found in other_pictures(with_error(solution), solution.to_json()):
        if found.key == key:
            return as_png(found.draw())
    raise InputError(f"the study has no picture {quoted(key)}")


def _panel(view: "Slice", axes: "Axes") -> Json:
    """Return a panel's box in shares of its picture, and its subdomains as runs along its rows."""
    assert view.labels is not None
    labels = np.atleast_2d(view.labels)
    starts = np.flatnonzero(np.diff(labels, prepend=-2))
    return {
        "box": list(axes.get_position().bounds),
        "axes": view.axes,
        "rows": len(labels),
        "columns": labels.shape[1],
        "labels": labels.ravel()[starts].tolist(),
        "lengths": np.diff(starts, append=labels.size).tolist(),
    }


def subdomain_map(solution: "Solution") -> Json:
    from adaptive_dd.export.pictures import subdomain_pictures
    from adaptive_dd.geometry.positions import place_text
    from adaptive_dd.plots.panels import as_png, draw_slices
    from adaptive_dd.plots.slices import SHARE
    from adaptive_dd.plots.subdomains import subdomains_of
    from adaptive_dd.plots.viewport import Viewport
    from adaptive_dd.solution import with_error

    corrected = with_error(solution)
    found, domain = subdomains_of(corrected), corrected.problem.domain
    viewport = Viewport(domain, corrected.values)
    figure = draw_slices(views := found.slices((SHARE,)))
    return {
        "picture": base64.b64encode(as_png(figure)).decode(),
        "caption": "".join(each.caption for each in subdomain_pictures(corrected)),
        "panels": list(map(_panel, views, figure.axes)),
        "worst": int(found.shares.argmax()),
        "subdomains": [
            {
                "middle": viewport.from_unit(middle).round(5).tolist(),
                "place": place_text(middle, domain, fields_at=corrected.values),
                "share": float(share),
                "spectral": [finite(layer.spectral) for layer in bound.layers],
                "norm21": [finite(layer.norm21) for layer in bound.layers],
                "log10_complexity": finite(bound.log_complexity / log(10)),
                "log10_gap": finite(bound.log_residual_gap / log(10)),
                "points": bound.n_residual,
            }
            for middle, share, bound in zip(found.middles, found.shares, found.bounds, strict=True)
        ],
    }
