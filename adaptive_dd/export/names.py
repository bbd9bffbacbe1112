"""Python names for what the user has named. No text of theirs ever becomes code."""

import keyword
import re
from collections.abc import Collection

from adaptive_dd.loss.terms import Term
from adaptive_dd.problem.model import Problem

_MOST_WORDS = 7


def identifier(wanted: str, taken: Collection[str]) -> str:
    """Return a name like `wanted` that Python accepts, and that is not `taken`."""
    name = re.sub(r"[^A-Za-z0-9_]", lambda found: f"u{ord(found[0]):x}", wanted)
    while keyword.iskeyword(name) or name in taken:
        name += "_"
    return name


def function_name(term: Term) -> str:
    """Return `pde`, `interface` or `periodic`, or a condition's number and signed place."""
    if not term.name.startswith("condition"):
        return "pde" if term.kind == "residual" else term.name.split("_")[0]
    place = re.search(r".*\b((?:on|at)\b.*)", term.title)
    words = re.findall(r"[A-Za-z0-9]+", place[1].replace("-", " minus ") if place else "")
    return "_".join([term.name, *words[:_MOST_WORDS]])


def comments_on(problem: Problem, terms: Collection[Term]) -> list[str]:
    """Return each term as the user typed it, on one line of ASCII."""
    titles = [term.title for term in terms]
    if all(term.kind == "residual" for term in terms):
        titles = ["; ".join(law.text for law in laws) for laws in problem.laws.laws]
    return [ascii(" ".join(title.split()))[1:-1] for title in titles]
