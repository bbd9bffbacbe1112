"""What a client may send, and the limits on it."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from adaptive_dd.errors import InputError
from adaptive_dd.problem.schema import MAX_DEEP_WIDTH, MAX_SUBDOMAINS, Score
from adaptive_dd.store.workspace import MAX_NAME

MAX_FILE_BYTES, MAX_FILES = 20_000_000, 200
MAX_BODY_BYTES = 30_000_000
"""Room for the files in base64, which is a third longer, and for the problem."""

TOO_LARGE = (
    f"the files are limited to {MAX_FILE_BYTES // 10**6} MB together, and a request to "
    f"{MAX_BODY_BYTES // 10**6} MB"
)
MAX_TRIALS, MAX_MINUTES, MAX_EPOCHS = 2000, 1440, 1_000_000


class Limits(BaseModel):
    """How far a study is to go: to a number of trials in all, for minutes, or to a tolerance."""

    model_config = ConfigDict(extra="forbid", strict=True)
    trials: int | None = Field(None, ge=1, le=MAX_TRIALS)
    minutes: float | None = Field(None, gt=0, le=MAX_MINUTES)
    tolerance: float | None = Field(None, gt=0, allow_inf_nan=False)


class Submission(Limits):
    """A problem as TOML text, with the data files that it names, as text or in base64.

    With `subdomains`, the search is for the user's own XPINN, which the last four keys describe.
    """

    problem: str
    files: dict[str, str] = Field({}, max_length=MAX_FILES)
    files_base64: dict[str, str] = Field({}, max_length=MAX_FILES)
    name: str | None = Field(None, max_length=MAX_NAME)
    seed: int = Field(0, ge=0, lt=2**63)
    score: Score | None = None
    subdomains: int | None = Field(None, ge=1, le=MAX_SUBDOMAINS)
    depth: int | None = Field(None, ge=1, le=32)
    width: int | None = Field(None, ge=2, le=MAX_DEEP_WIDTH)
    optimizer: Literal["lm", "adam", "lbfgs"] | None = None
    epochs: int | None = Field(None, ge=1, le=MAX_EPOCHS)

    @property
    def settings(self) -> dict[str, dict[str, object]]:
        """The keys of the problem file that are given beside it, by table."""
        kind = "deep" if self.subdomains else None
        tables: dict[str, dict[str, object]] = {
            "network": {"kind": kind, "depth": self.depth, "width": self.width},
            "training": {"optimizer": self.optimizer, "epochs": self.epochs},
            "search": {"max_subdomains": self.subdomains},
        }
        given = {name: {k: v for k, v in keys.items() if v} for name, keys in tables.items()}
        return {name: keys for name, keys in given.items() if keys}


class TooLarge(InputError):
    """Files that are past the limit together."""


class NewName(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)
    name: str = Field(max_length=MAX_NAME)
