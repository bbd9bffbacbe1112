"""What is known of a problem before any training."""

from typing import Any

from adaptive_dd.partition.files import describe
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.posedness.diagnosis import diagnose


def checked(problem: Problem) -> dict[str, Any]:
    """Return what `check --json` prints."""
    return diagnose(problem) | {"pinned": [describe(cut, problem) for cut in problem.pinned]}
