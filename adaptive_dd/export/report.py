"""`report.html`: one page with everything in it, and nothing fetched from outside."""

from base64 import b64encode
from html import escape

from adaptive_dd.export.account import Json, account_of
from adaptive_dd.export.markup import STYLE, section_html
from adaptive_dd.export.pictures import Picture, field_pictures, other_pictures, subdomain_pictures
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.plots.panels import as_png


def _figure(picture: Picture) -> str:
    source = f"data:image/png;base64,{b64encode(as_png(picture.draw())).decode()}"
    text = escape(picture.caption)
    return f'<figure><img alt="{text}" src="{source}"><figcaption>{text}</figcaption></figure>'


def report_html(sharp: Corrected, summary: Json) -> str:
    title = escape(summary["study"] or summary["problem"])
    pictures = [*field_pictures(sharp), *subdomain_pictures(sharp), *other_pictures(sharp, summary)]
    body = "".join(
        section_html(section, "".join(_figure(p) for p in pictures if p.section == section.key))
        for section in account_of(summary)
    )
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}: adaptive-dd</title>'
        f'<meta name="viewport" content="width=device-width"><style>{STYLE.read_text()}</style>\n'
        f"<h1>{title}</h1>\n{body}"
        f"<h2>The problem</h2><pre>{escape(sharp.fit.problem.source.text)}</pre></html>\n"
    )
