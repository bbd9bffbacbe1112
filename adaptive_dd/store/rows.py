"""What the record holds for a study and for each of its trials."""

from dataclasses import dataclass, field
from typing import Any, Literal

from adaptive_dd.allowance import Limit
from adaptive_dd.bounds.scores import Accuracy, Scores
from adaptive_dd.fits.last_pass import LastPass

Status = Literal["queued", "running", "stopped", "finished", "failed"]
State = Literal["running", "complete", "pruned", "failed"]

TRAINER_FAILED = "the trainer"
"""How the `failure` of a trial begins, if the user's own trainer is its cause."""


@dataclass(frozen=True)
class Study:
    """A study's settings and progress.

    `trials` and `minutes` are what remains asked for: a total, and time not yet spent.
    `effort` multiplies each trial's standard budget. The study ends early once a trusted solution
    is within `tolerance`. `trainer` only names the user's own, which each call must bring. `calls`
    holds the version, the command and the budget of each call that has run it.
    """

    name: str
    id: str
    problem: str
    fields: tuple[str, ...]
    dimension: int
    pinned: bool
    seed: int
    score: Literal["theorem", "sharp"]
    delta: float
    effort: float
    workers: int
    trials: int | None
    minutes: float | None
    warnings: tuple[str, ...]
    created: float
    tolerance: float | None = None
    broken_assumptions: tuple[str, ...] = ()
    trainer: str | None = None
    calls: tuple[dict[str, Any], ...] = ()


@dataclass(frozen=True)
class Proposal:
    """A partition to try, as a JSON `tree` in unit coordinates, and where it came from.

    `structure` and `params` say how to build its relatives; `family` is the number of the trial
    that first had this structure. It starts from the halfway weights of trial `parent`, if any.
    `anchors` lists the cuts to fit to their shocks, each with its anchor.

    Shallow subnets refine the tree as they train, and `subdomains` then becomes their final count.
    Each `rung` of successive halving has a larger budget. `derived_from` is the trial whose results
    suggested this one, whether or not it gave its weights.
    """

    origin: str
    tree: Any
    subdomains: int
    family: int
    structure: dict[str, Any] = field(default_factory=dict)
    params: dict[str, float | int] = field(default_factory=dict)
    anchors: tuple[tuple[int, tuple[float, ...] | None], ...] = ()
    parent: int | None = None
    prune_above: float | None = None
    kind: Literal["deep", "shallow", "either", "recipe"] = "deep"
    rung: int = 0
    derived_from: int | None = None

    @property
    def refines(self) -> bool:
        """Whether training refines the tree, whose leaves are then only the first tiles."""
        return self.kind == "shallow"


@dataclass(frozen=True)
class Outcome:
    """What came of training a proposal. Shock fitting may have changed its `tree`.

    `limits` names those, besides its time, that made the run lower its aim. A finalist that ran on
    several `seeds` has the figures of each, and all else from its median run.
    """

    state: State
    tree: Any
    cuts: tuple[str, ...] = ()
    seconds: float = 0.0
    scoring_seconds: float = 0.0
    iterations: int = 0
    train_loss: float | None = None
    fit_loss: float | None = None
    halfway_loss: float | None = None
    scores: Scores | None = None
    failure: str | None = None
    finished: float = 0.0
    last_pass: LastPass = field(default_factory=LastPass)
    limits: tuple[Limit, ...] = ()
    recipe: dict[str, Any] | None = None
    seeds: tuple[Accuracy, ...] = ()


@dataclass(frozen=True)
class Trial:
    """A search trial, of `round` 0, or a confirmation run of the trial with that number."""

    number: int
    proposal: Proposal
    outcome: Outcome | None = None
    round: int = 0

    @property
    def state(self) -> State:
        return self.outcome.state if self.outcome else "running"

    @property
    def scores(self) -> Scores | None:
        return self.outcome.scores if self.outcome else None

    @property
    def fit_loss(self) -> float | None:
        return self.outcome.fit_loss if self.outcome else None


Attachment = Literal["weights", "halfway", "evidence", "picture", "history", "correction", "survey"]
"""A trial's bulky parts, which are read one at a time."""
