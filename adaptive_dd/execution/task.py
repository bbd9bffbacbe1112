"""The coordinator's messages: to and from workers, which need no database, and to observers."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from adaptive_dd.fits.last_pass import LastPass
from adaptive_dd.kinds.trainers import Trainer
from adaptive_dd.planning.budget import Budget
from adaptive_dd.problem.reading.source import Source
from adaptive_dd.store.rows import Attachment, Outcome, Proposal, Trial


class Start(NamedTuple):
    """A partition's tree, its weights, and what the last pass over its tiles cost."""

    tree: Any
    weights: bytes
    last_pass: LastPass


@dataclass(frozen=True)
class Task:
    """Train `proposal` for `budget`, within `timeout` seconds of wall time.

    `start` is the same trial's when `confirms`, else a parent's: at its halfway point, or at its
    end for a promotion. A trial that seems to be within `tolerance` is scored in full. A long run
    keeps its finished windows in the folder `journal`, and goes on from those that it finds there.
    The trials that are `batched` with it train at once, and their reports come with its own.
    """

    source: Source
    proposal: Proposal
    seed: int
    budget: Budget
    timeout: float
    start: Start | None = None
    confirms: bool = False
    tolerance: float | None = None
    journal: Path | None = None
    cores: int = 1
    trainer: Trainer | None = None
    batched: tuple["Task", ...] = ()


@dataclass(frozen=True)
class Report:
    outcome: Outcome
    attachments: dict[Attachment, bytes] = field(default_factory=dict)
    batched: tuple["Report", ...] = ()


@dataclass(frozen=True)
class Progress:
    """What an observer is told after each trial."""

    trials: list[Trial]
    runs: list[Trial]
    wanted: int | None
