"""The parts of a document that is shown in a terminal, on the page and in the report alike.

They hold plain text. Each medium has one renderer, which is where that text is escaped.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Tone = Literal["plain", "lead", "good", "bad", "note"]


@dataclass(frozen=True)
class Paragraph:
    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Items:
    """A list: of formulas, which are set as code, or of warnings."""

    title: str
    lines: Sequence[str]
    kind: Literal["code", "warnings", "text"] = "text"


@dataclass(frozen=True)
class Table:
    """`meanings` explains columns in a line each. A `long` table starts folded, or is left out."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    meanings: Sequence[tuple[str, str]] = ()
    marked: int | None = None
    long: bool = False


Block = Paragraph | Items | Table


@dataclass(frozen=True)
class Section:
    key: str
    title: str
    blocks: Sequence[Block]
