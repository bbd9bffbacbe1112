"""The calls that have run a study, from which it can be run again."""

from dataclasses import replace
from typing import Any

from adaptive_dd.errors import InputError
from adaptive_dd.export.provenance import call_of
from adaptive_dd.kinds.trainers import Trainer
from adaptive_dd.store.rows import Study

PROBLEM_FILE = "problem.toml"
"""An export holds the problem under this name, with the settings that options have made."""


def refuse_other_trainer(study: Study, trainer: Trainer | None) -> None:
    """The record never runs code, so a study's own trainer must be given again."""
    if study.trainer and not trainer:
        raise InputError(
            f"`{study.name}` is trained by your own {study.trainer}; give it again, with "
            "--trainer or trainer="
        )
    if trainer and not study.trainer:
        raise InputError(
            f"`{study.name}` began without a trainer of your own, and trials of two trainers "
            "cannot be compared; start a new search with it"
        )


def with_call(study: Study, trainer: Trainer | None, memory: float | None) -> Study:
    """Return the study with the call that is about to run it."""
    options = {name: getattr(study, name) for name in ("trials", "minutes", "tolerance", "workers")}
    options |= {"memory": memory, "trainer": trainer and trainer.name}
    if study.calls:
        call = call_of("resume", study.name, **options)
    else:
        first = {"name": study.name, "seed": study.seed, "score": study.score}
        call = call_of("search", PROBLEM_FILE, **first, **options)
    return replace(study, calls=(*study.calls, call))


def provenance_of(study: Study) -> dict[str, Any] | None:
    """Return the first call's version, command, seed, budget and workers, and then all calls."""
    return {**study.calls[0], "calls": list(study.calls)} if study.calls else None
