"""The pictures of a result, for the page and the report. Each is drawn only when asked for."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from matplotlib.figure import Figure

from adaptive_dd.export.account import Json
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.plots.curves import draw_curves
from adaptive_dd.plots.fields import quality_slices, solution_slices
from adaptive_dd.plots.functions import draw_functions
from adaptive_dd.plots.history import draw_bounds_against_error, draw_history
from adaptive_dd.plots.observations import draw_observations
from adaptive_dd.plots.outputs import mapped_outputs
from adaptive_dd.plots.panels import draw_slices
from adaptive_dd.plots.slices import MAX_NUMBERED
from adaptive_dd.plots.subdomains import subdomains_of

_MOST_OUTPUTS = 6
"""Each map adds a second and 100 kB to a report. The page draws any of the others."""


class Picture(NamedTuple):
    """It belongs under the `section` of the account that has this key."""

    key: str
    section: str
    caption: str
    draw: Callable[[], Figure]


def field_pictures(solution: Corrected) -> Iterator[Picture]:
    """Yield the solution, and each output that is an extreme or more than a plain field."""

    def draw(name: str | None) -> Figure:
        return draw_slices(solution_slices(solution, name), magnitudes=())

    cuts = ", with the cuts between its subdomains" * (solution.partition.count > 1)
    caption = f"The solution{cuts}."
    if solution.problem.spectrum:
        caption = (
            f"The modes{cuts.replace('its', 'their')}. Each has norm 1, and its sign is arbitrary."
        )
    yield Picture("solution", "answer", caption, partial(draw, None))
    telling = {
        reduction.symbol: output
        for output, reduction in reversed(mapped_outputs(solution.problem).values())
        if reduction.kind in ("maximum", "minimum") or not reduction.plain.is_Symbol
    }
    for output in list(reversed(telling.values()))[:_MOST_OUTPUTS]:
        caption = f"The expression in {output.name} = {output.text}."
        yield Picture(output.name, "answer", caption, partial(draw, output.name))


def other_pictures(solution: Corrected, summary: Json) -> Iterator[Picture]:
    """Yield the fit to any data, the error, and the course of a search."""
    trial = summary["exported"]
    if solution.problem.observations and trial.get("inference"):
        caption = "The observations against the solution, and what is left of them."
        yield Picture(
            "fit", "answer", caption, partial(draw_observations, solution.problem, solution.values)
        )
        # A stand-in on a boundary is a function of the whole box, and means nothing inside it.
        stand_ins = trial["inference"]["stand_ins"].items()
        functions = {name: each for name, each in trial["unknowns"].items() if "band" in each}
        functions |= {name: each for name, each in stand_ins if len(each.get("of", ())) == 1}
        if functions:
            caption = "The fitted functions, in their 95% bands."
            yield Picture("functions", "answer", caption, partial(draw_functions, functions))
    numbers = {**trial.get("unknowns", {}), **trial.get("outputs", {})}
    if curves := {name: each for name, each in numbers.items() if "curves" in each}:
        caption = "Each number against what is swept, with its estimated error."
        yield Picture("curves", "answer", caption, partial(draw_curves, curves))
    if solution.problem.determined and (bands := {n: x for n, x in numbers.items() if "band" in x}):
        caption = "The functions that the conditions determine."
        yield Picture("functions", "answer", caption, partial(draw_functions, bands))
    caption = "Where the networks miss the equations, and where their error is estimated to lie."
    yield Picture("error", "trust", caption, lambda: draw_slices(quality_slices(solution)))
    complete = [each for each in summary["trials"] if each["sharp_bound"] is not None]
    if len(complete) > 1:
        draw = partial(draw_history, complete, summary["best"]["number"])
        yield Picture(
            "history", "partition", "Both bounds after each short run. The winner is ringed.", draw
        )
    if len(measured := [each for each in complete if each["error"]]) > 1:
        caption = "Both bounds against the true error, which the search never sees."
        yield Picture("bounds", "partition", caption, partial(draw_bounds_against_error, measured))


def subdomain_pictures(solution: Corrected) -> Iterator[Picture]:
    """Yield the map of the subdomains, if there are several. Its caption names the notable ones."""
    if solution.partition.count == 1:
        return
    found = subdomains_of(solution)
    worst = ", ".join(f"{k} ({found.shares[k]:.1%})" for k in found.worst)
    caption = f"The subdomains with the largest shares of the error are {worst}. " * bool(worst)
    caption += (
        "The most complex by Theorem 3.2, which generalise worst from few points, are "
        f"{', '.join(map(str, found.most_complex))}."
    )
    caption += " Only these are numbered." * (solution.partition.count > MAX_NUMBERED)
    caption += " A number in brackets lies off the slice." * (solution.problem.dimension > 2)
    yield Picture("subdomains", "partition", caption, lambda: draw_slices(found.slices()))
