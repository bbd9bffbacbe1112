"""`report.html`: one page with everything in it, and nothing fetched from outside."""

from base64 import b64encode
from html import escape
from itertools import starmap

from matplotlib.figure import Figure

from adaptive_dd.bounds.theorem import theorem_bound
from adaptive_dd.export.account import Json, account_of
from adaptive_dd.export.markup import STYLE, section_html
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.plots.fields import quality_slices, solution_slices
from adaptive_dd.plots.functions import draw_functions
from adaptive_dd.plots.history import draw_bounds_against_error, draw_complexities, draw_history
from adaptive_dd.plots.observations import draw_observations
from adaptive_dd.plots.panels import as_png, draw_slices

_Picture = tuple[Figure, str]


def _solution_pictures(sharp: Corrected) -> dict[str, list[_Picture]]:
    """Return the pictures of the exported solution and their captions, by section."""
    fit = sharp.fit
    fields = draw_slices(solution_slices(sharp), magnitudes=())
    errors = draw_slices(quality_slices(sharp))
    complexities = draw_complexities(theorem_bound(fit)[1])
    return {
        "answer": [(fields, "The solution, with the cuts between its subdomains.")],
        "trust": [(errors, "The scaled residual, and the estimated error in the fields' units.")],
        "partition": [
            (complexities, "By Theorem 3.2, a complex subnet with few points generalises worst.")
        ],
    }


def _inverse_pictures(sharp: Corrected, summary: Json) -> list[_Picture]:
    if not (sharp.problem.observations and summary["exported"].get("inference")):
        return []
    trial = summary["exported"]
    caption = "The observations against the solution, and what is left of them."
    pictures = [(draw_observations(sharp.problem, sharp.values), caption)]
    # A stand-in on a boundary is a function of the whole box, and means nothing inside it.
    stand_ins = trial["inference"]["stand_ins"].items()
    functions = {name: each for name, each in trial["unknowns"].items() if "band" in each}
    functions |= {name: each for name, each in stand_ins if len(each.get("of", ())) == 1}
    if functions:
        pictures.append((draw_functions(functions), "The fitted functions, in their 95% bands."))
    return pictures


def _search_pictures(summary: Json) -> list[_Picture]:
    complete = [trial for trial in summary["trials"] if trial["sharp_bound"] is not None]
    measured, pictures = [trial for trial in complete if trial["error"]], []
    if len(complete) > 1:
        pictures.append((draw_history(complete), "Both bounds after each short run."))
    if len(measured) > 1:
        caption = "Both bounds against the true error, which the search never sees."
        pictures.append((draw_bounds_against_error(measured), caption))
    return pictures


def _figure(figure: Figure, caption: str) -> str:
    source = f"data:image/png;base64,{b64encode(as_png(figure)).decode()}"
    text = escape(caption)
    return f'<figure><img alt="{text}" src="{source}"><figcaption>{text}</figcaption></figure>'


def report_html(sharp: Corrected, summary: Json) -> str:
    title, pictures = escape(summary["study"] or summary["problem"]), _solution_pictures(sharp)
    pictures["answer"][:0] = _inverse_pictures(sharp, summary)
    pictures["partition"][:0] = _search_pictures(summary)
    body = "".join(
        section_html(section, "".join(starmap(_figure, pictures[section.key])))
        for section in account_of(summary)
    )
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}: adaptive-dd</title>'
        f'<meta name="viewport" content="width=device-width"><style>{STYLE.read_text()}</style>\n'
        f"<h1>{title}</h1>\n{body}"
        f"<h2>The problem</h2><pre>{escape(sharp.fit.problem.source.text)}</pre></html>\n"
    )
