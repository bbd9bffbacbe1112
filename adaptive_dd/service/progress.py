"""How far a study has come, from counts alone, so that a page may ask every second."""

import time
from typing import Any

from adaptive_dd.store.record import Record


def _time_left(seconds: float) -> str:
    if seconds < 5:
        return "finishing"
    return f"{seconds:.0f} s left" if seconds < 120 else f"{seconds / 60:.0f} min left"


def progress_of(record: Record, name: str) -> dict[str, Any]:
    """Return the study's progress. Its `revision` changes whenever its result may have."""
    state = record.status_of(name)
    study, done = state.study, state.finished_trials
    confirmed, runs = record.confirmation_runs(study)
    if confirmed < runs:
        text, share = f"{confirmed} of {runs} leaders confirmed", confirmed / runs
    elif study.trials and done < study.trials and state.status != "finished":
        text, share = f"{done:,} of {study.trials:,} trials", done / study.trials
    else:
        text, share = f"{done:,} trial{'s' * (done != 1)}", None
    if state.deadline:
        text += f", {_time_left(state.deadline - time.time())}"
    return {
        "status": state.status,
        "trials": done,
        "wanted": study.trials,
        "text": text,
        "share": share,
        "revision": f"{study.id} {state.status} {done} {confirmed}/{runs}",
    }
