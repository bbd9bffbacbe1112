"""The errors that users see, and the phrases that help them mend their input."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

QUOTE_LENGTH = 80
_WANTED = {
    "missing": "it is missing",
    "extra_forbidden": "there is no such key",
    "json_invalid": "it is not valid JSON",
    "string_type": 'it must be text in quotes, as an expression is: "2*pi"',
    "string_pattern_mismatch": "it is not one of the choices that the manual lists",
    "string_too_long": "it is past the limit of {max_length} characters",
    "list_type": "it must be a list, in square brackets",
    "too_short": "it must not be empty",
    "too_long": "it is past the limit of {max_length} entries",
    "greater_than": "it must be above {gt}",
    "greater_than_equal": "it must be at least {ge}",
    "less_than": "it must be below {lt}",
    "less_than_equal": "it is past the limit of {le}",
    "finite_number": "it must be a finite number",
    **dict.fromkeys(("int_type", "int_parsing"), "it must be a whole number, without quotes"),
    **dict.fromkeys(("float_type", "float_parsing"), "it must be a number, without quotes"),
    **dict.fromkeys(
        ("dict_type", "model_type", "model_attributes_type"),
        "it must be a table of keys and values",
    ),
}


class InputError(ValueError):
    """Bad input. The message names the place and the cause; commands exit with status 2."""


class RunError(RuntimeError):
    """Work that failed for a known cause, which the message names; commands exit with status 1."""


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place` in front of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def quoted(text: object) -> str:
    """Return the user's text in backticks, cut to fit a message."""
    shown = "".join(c if c.isprintable() else " " for c in str(text)[: QUOTE_LENGTH + 1])
    return f"`{shown[:QUOTE_LENGTH]}...`" if len(shown) > QUOTE_LENGTH else f"`{shown}`"


def what_is_wanted(fault: Mapping[str, Any]) -> str:
    """Say in the user's terms what one of pydantic's faults asks of a value."""
    kind, limits = fault["type"], fault.get("ctx", {})
    if kind == "literal_error":
        return "it must be " + limits["expected"].replace("'", '"')
    shown = {
        key: f"{limit:,.15g}" for key, limit in limits.items() if isinstance(limit, int | float)
    }
    return _WANTED.get(kind, "this value is not allowed there").format_map(shown)


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return "; did you mean ...?" for the nearest known word, or nothing."""
    by_lower_case = {name.lower(): name for name in known}
    close = get_close_matches(word.lower()[:QUOTE_LENGTH], by_lower_case, n=1, cutoff=0.6)
    return f"; did you mean `{by_lower_case[close[0]]}`?" if close else ""
