"""What a solver may use. The numerics know no more of the plan: no clock, and no shares."""

import ctypes
import sys
from math import inf
from typing import Literal

from adaptive_dd.errors import RunError

Limit = Literal["memory", "subdomains"]


class OutOfBudget(Exception):
    """Work that may be abandoned has passed its budget."""


class TooLarge(MemoryError, RunError):
    """A solve was foreseen not to fit into its memory, and was not begun."""

    def __str__(self) -> str:
        return (
            "so many subnets of this width do not fit into the memory; allow more with --memory, "
            "or use fewer subdomains or a smaller `network.width`"
        )


def release_freed_memory() -> None:
    """Have glibc hand back the small blocks that are free, since large arrays cannot reuse them."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


class Allowance:
    """Counts a solver's work, in modelled flops, and tells it whether to go on.

    `memory` is the bytes that its arrays may take, and `limits_met` names those that have made it
    lower its aim. This one never runs out of work; `planning.budget.Meter` does.
    """

    def __init__(self, memory: float = inf) -> None:
        self.work, self.memory, self.limits_met = 0.0, memory, set[Limit]()

    def add(self, work: float, iterations: int = 0) -> None:
        self.work += work

    def affords(self, work: float = 0.0) -> bool:
        """Tell whether anything would be left after so much more work."""
        return work < inf

    def part(self, share: float) -> "Allowance":
        """Return an allowance of a share of what is left. What it uses counts here too."""
        return self

    def has_room(self, size: float) -> bool:
        """Tell whether so many bytes fit, and take note if they do not."""
        if size > self.memory:
            self.limits_met.add("memory")
        return size <= self.memory
