"""What a client may send, and the limits on it."""

from pydantic import BaseModel, ConfigDict, Field

from adaptive_dd.problem.schema import Score
from adaptive_dd.store.workspace import MAX_NAME

MAX_BODY_BYTES, MAX_FILES = 20_000_000, 200
MAX_TRIALS, MAX_MINUTES = 2000, 1440


class Limits(BaseModel):
    """How far a study is to go: to a number of trials in all, for minutes, or to a tolerance."""

    model_config = ConfigDict(extra="forbid", strict=True)
    trials: int | None = Field(None, ge=1, le=MAX_TRIALS)
    minutes: float | None = Field(None, gt=0, le=MAX_MINUTES)
    tolerance: float | None = Field(None, gt=0, allow_inf_nan=False)


class Submission(Limits):
    """A problem as TOML text, with the data files that it names, as text or in base64."""

    problem: str
    files: dict[str, str] = Field({}, max_length=MAX_FILES)
    files_base64: dict[str, str] = Field({}, max_length=MAX_FILES)
    name: str | None = Field(None, max_length=MAX_NAME)
    seed: int = Field(0, ge=0, lt=2**63)
    score: Score | None = None


class NewName(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)
    name: str = Field(max_length=MAX_NAME)
