"""`report.html`: one page with everything in it, and nothing fetched from outside."""

from base64 import b64encode
from html import escape

from matplotlib.figure import Figure

from adaptive_dd.bounds.theorem import theorem_bound
from adaptive_dd.correction.sharp import SharpBound
from adaptive_dd.export.tables import COLUMNS, Json, cell, html_table, summary_html
from adaptive_dd.partition.files import describe
from adaptive_dd.plots.fields import quality_slices, solution_slices
from adaptive_dd.plots.history import draw_bounds_against_error, draw_complexities, draw_history
from adaptive_dd.plots.panels import as_png, draw_slices

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430 }
body { max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
img { max-width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .7rem; text-align: right; border-bottom: 1px solid #d9dee5 }
pre { background: #f4f6f8; padding: 1rem; overflow-x: auto }
.verdict { background: #eaf3ff; padding: 1rem; border-radius: 6px }
.warnings { color: #8a4b00 }
"""


def _image(figure: Figure, description: str) -> str:
    encoded = b64encode(as_png(figure)).decode()
    return f'<img alt="{description}" src="data:image/png;base64,{encoded}">'


def _sections(sharp: SharpBound, summary: Json) -> list[tuple[str, str]]:
    fit, exported = sharp.fit, summary["exported"]
    cuts = "".join(
        f"<li><code>{escape(describe(c, fit.problem))}</code></li>" for c in fit.partition.cuts
    )
    which = f"trial {exported['number']}, " if summary["study"] else ""
    sections = [
        (
            "The partition and the solution",
            f"<p>This export holds {which}{fit.partition.count} subdomain(s).</p><ul>{cuts}</ul>"
            + _image(
                draw_slices(solution_slices(fit), magnitudes=()), "The partition over the solution"
            ),
        ),
        (
            "The estimated error",
            "<p>The residual is scaled, and the error is in the fields' units.</p>"
            + _image(draw_slices(quality_slices(sharp)), "The residual and the estimated error"),
        ),
    ]
    complete = [trial for trial in summary["trials"] if trial["sharp_bound"] is not None]
    if len(complete) > 1:
        rows = ([cell(trial, key) for key in COLUMNS] for trial in summary["trials"])
        table = html_table(COLUMNS.values(), rows)
        details = f"<details><summary>All short runs (* is undertrained)</summary>{table}</details>"
        sections.append(
            ("The search", _image(draw_history(complete), "Both bounds by trial") + details)
        )
    if measured := [trial for trial in complete if trial["error"]]:
        picture = _image(draw_bounds_against_error(measured), "Both bounds against the true error")
        sections.append(("Both bounds against the true error", picture))
    complexities = _image(draw_complexities(theorem_bound(fit)[1]), "Complexity against points")
    advice = "<p>By Theorem 3.2, a complex subnet with few points generalises worst.</p>"
    sections.append(("Each subdomain's complexity", advice + complexities))
    return [*sections, ("The problem", f"<pre>{escape(fit.problem.source.text)}</pre>")]


def report_html(sharp: SharpBound, summary: Json) -> str:
    title = escape(summary["study"] or summary["problem"])
    body = "".join(
        f"<h2>{heading}</h2>{content}\n" for heading, content in _sections(sharp, summary)
    )
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}: adaptive-dd</title>'
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>\n'
        f"<h1>{title}</h1>{summary_html(summary)}\n{body}</html>\n"
    )
