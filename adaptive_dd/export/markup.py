"""Blocks as HTML, for the page, the report and notebooks. Every piece of text is escaped here."""

import re
from collections.abc import Iterable
from html import escape
from pathlib import Path

from adaptive_dd.export.blocks import Block, Items, Paragraph, Section, Table

STYLE = Path(__file__).with_name("account.css")
NARROW_LETTERS = 44
"""The most letters that fit across a phone. A wider table is laid out there as a card a row."""


def _prose(text: str) -> str:
    """Escape a sentence, and set what it quotes in backticks as code. Numbers stay whole."""
    whole = re.sub(r"[\d.]+e-\d+", r'<span class="number">\g<0></span>', escape(text))
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", whole)


def _items(items: Items) -> str:
    lines = (
        f"<code>{escape(line)}</code>" if items.kind == "code" else _prose(line)
        for line in items.lines
    )
    listed = "".join(f"<li>{line}</li>" for line in lines)
    return f'<h3>{escape(items.title)}</h3><ul class="{items.kind}">{listed}</ul>'


def _table(table: Table) -> str:
    title, name = escape(table.title), re.sub(r"\W+", "-", table.title.lower())

    def cell(column: str, text: str) -> str:
        return f'<td data-column="{escape(column)}">{escape(text)}</td>'

    # A header wraps between its words, and a cell does not.
    columns = zip(table.header, *table.rows, strict=True)
    letters = sum(max(map(len, [*name.split(), *cells])) + 2 for name, *cells in columns)
    wide = ' class="wide"' * (letters > NARROW_LETTERS)
    header = "".join(f'<th scope="col">{escape(text)}</th>' for text in table.header)
    rows = "".join(
        ('<tr class="marked">' if k == table.marked else "<tr>")
        + "".join(map(cell, table.header, row))
        + "</tr>"
        for k, row in enumerate(table.rows)
    )
    meanings = "".join(
        f"<div><dt>{escape(column)}</dt> <dd>{escape(meaning)}</dd></div>"
        for column, meaning in table.meanings
    )
    # A wide table scrolls within its frame, which must take the focus for a keyboard to scroll it.
    body = (
        f'<div class="scrolls" id="{name}" tabindex="0" role="region" aria-label="{title}">'
        f"<table{wide}><thead><tr>{header}</tr></thead><tbody>{rows}</tbody></table></div>"
    ) + f"<dl>{meanings}</dl>" * bool(meanings)
    if not table.long:
        return f"<h3>{title}</h3>{body}"
    summary = f'<summary id="{name}-title">{title} ({len(table.rows):,})</summary>'
    return f'<details id="{name}-fold">{summary}{body}</details>'


def blocks_html(blocks: Iterable[Block]) -> str:
    def html(block: Block) -> str:
        if isinstance(block, Paragraph):
            return f'<p class="{block.tone}">{_prose(block.text)}</p>'
        return _items(block) if isinstance(block, Items) else _table(block)

    return "\n".join(map(html, blocks))


def section_html(section: Section, more: str = "") -> str:
    """Return a section, followed within it by `more`, which is HTML already."""
    heading = f"<h2>{escape(section.title)}</h2>"
    return f'<section id="{section.key}">{heading}\n{blocks_html(section.blocks)}{more}</section>\n'
