"""The errors that users see, and the phrases that help them mend their input."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

QUOTE_LENGTH = 80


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


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return "; did you mean ...?" for the nearest known word, or nothing."""
    by_lower_case = {name.lower(): name for name in known}
    close = get_close_matches(word.lower()[:QUOTE_LENGTH], by_lower_case, n=1, cutoff=0.6)
    return f"; did you mean `{by_lower_case[close[0]]}`?" if close else ""
