"""Split mathematics, as people type it, into tokens."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from adaptive_dd.errors import InputError, quoted

MAX_CHARACTERS = 20_000

_LOOKALIKES = str.maketrans(
    dict.fromkeys("\u2212\u2013\u2014", "-")
    | dict.fromkeys("\u00d7\u00b7\u22c5\u2217", "*")
    | dict.fromkeys("\u2032\u2019", "'")
    | dict.fromkeys("\u200b\ufeff", "")
    | {"\u2033": "''", "\u2034": "'''", "≤": "<=", "≥": ">=", "÷": "/", "[": "(", "]": ")"}
    | {"∞": "inf"}
)
_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻"
_LOWERED = str.maketrans(_RAISED, "0123456789-")
_LETTER = rf"[^\W\d{_RAISED}]"
NAME = rf"{_LETTER}[^\W{_RAISED}]*"
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"
    rf"|(?P<operator>∇(?:²|\^2|\*\*2|\*)?|[Δ∆](?!\w*_))|(?P<raised>[{_RAISED}]+)"
    rf"|(?:(?:np|numpy|math|torch)\.)?(?P<name>{NAME})"
    r"|(?P<mark>\*\*|<=|>=|==|&&|\|\||[-+*/^()<>=,'&|√])"
)
_SYNONYMS = {"**": "^", "==": "=", "&": "and", "&&": "and", "|": "or", "||": "or", "on": "at"}
_OPERATORS = {"∇": "grad", "∇*": "div"}
KEYWORDS = ("and", "or", "not", "at", "on")
_CONNECTIVES = ("in", "between", "if", "else")
"""Keywords that a file may also declare as names, which then win."""

_POWER = r"(?:(?:\^|\*\*)?([1-9])|([²³⁴⁵⁶]))?"


class Token(NamedTuple):
    """`kind` is number, name, raised, operator, leibniz, end, or the mark or keyword itself."""

    kind: str
    text: str
    start: int
    stop: int
    axes: tuple[int | None, ...] = ()


def tidy(text: str) -> str:
    """Replace typographic characters; token positions refer to the result."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"an expression is limited to {MAX_CHARACTERS:,} characters")
    return re.sub(r"_\{(\w+)\}", r"_\1", text.translate(_LOOKALIKES))


def tokenize(text: str, coordinates: Sequence[str], declared: Collection[str]) -> list[Token]:
    """Return the tokens of tidy `text`, closed by one of kind `end`."""
    tokens: list[Token] = []
    position = 0
    while position < len(text):
        if text[position].isspace():
            position += 1
            continue
        token = _leibniz(text, position, coordinates, declared) or _plain(text, position, declared)
        tokens.append(token)
        position = token.stop
    return [*tokens, Token("end", "", len(text), len(text))]


def _plain(text: str, start: int, declared: Collection[str]) -> Token:
    word = re.compile(NAME).match(text, start)
    if word and word[0] in declared:
        return Token("name", word[0], start, word.end())
    match = _TOKEN.match(text, start)
    if match is None or match.lastgroup is None:
        raise InputError(f"{quoted(text[start:])} is not mathematics that I can read")
    kind, found, stop = match.lastgroup, match[match.lastgroup], match.end()
    if kind == "operator":
        return Token(kind, _OPERATORS.get(found, "laplace"), start, stop)
    if kind == "raised":
        return Token(kind, found.translate(_LOWERED), start, stop)
    if kind == "mark" or found in KEYWORDS or found in _CONNECTIVES:
        if found == "√":
            return Token("operator", "sqrt", start, stop)
        return Token(_SYNONYMS.get(found, found), found, start, stop)
    if kind == "name" and "π" in found:
        head = found[: found.index("π")] or "π"
        return Token(kind, head, start, stop - len(found) + len(head))
    return Token(kind, found, start, stop)


def _leibniz(
    text: str, start: int, coordinates: Sequence[str], declared: Collection[str]
) -> Token | None:
    """Read `d2u/dx2`, `∂²u/∂x∂y`, `du/dn` or the bare `d/dx`, unless a declared name is meant."""
    if text[start] not in "d∂" or not coordinates:
        return None
    letters: dict[str, int | None] = {"n": None}
    letters |= {name: axis for axis, name in enumerate(coordinates)}
    names = "|".join(map(re.escape, sorted(letters, key=len, reverse=True)))
    factor = re.compile(rf"\s*[d∂]\s?({names}){_POWER}")
    top = re.compile(rf"[d∂]{_POWER}\s*({NAME})?\s*/\s*(\(?)").match(text, start)
    if top is None or (top[3] and top[3] not in declared):
        return None
    axes: list[int | None] = []
    stop = top.end()
    while below := factor.match(text, stop):
        axes += [letters[below[1]]] * _count(below[2], below[3])
        stop = below.end()
    if not axes or re.match(r"\w", text[stop : stop + 1]):
        return None
    if top[4]:
        if text[stop : stop + 1] != ")":
            return None
        stop += 1
    words = re.findall(rf"(?<![\w∂])d[^\W{_RAISED}]*", text[start:stop])
    if any(word in declared for word in words):
        return None
    if _count(top[1], top[2]) != len(axes):
        raise InputError(
            f"the orders above and below the line differ in {quoted(text[start:stop])}"
        )
    return Token("leibniz", top[3] or "", start, stop, tuple(axes))


def _count(digit: str | None, raised: str | None) -> int:
    return int(digit or (raised or "1").translate(_LOWERED))
