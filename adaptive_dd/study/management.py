"""Rename and delete studies: in the record, in Optuna and in MLflow alike.

The record decides. Optuna's copy is taken out first, so a kill at worst leaves it missing, and
`resume` then rebuilds it. The record notes the old name until MLflow has followed, so MLflow may
be away.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from adaptive_dd.mirror.runs import repair
from adaptive_dd.store.record import Record, StudyIsBusy
from adaptive_dd.store.rows import Study
from adaptive_dd.store.workspace import checked_name


@contextmanager
def _locked(record: Record, name: str) -> Iterator[None]:
    lock = record.lock(name)
    lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _idle(record: Record, name: str) -> Study:
    state = record.status_of(name)
    if state.status in ("queued", "running"):
        raise StudyIsBusy(f"the study `{name}` is {state.status}; stop it first")
    return state.study


def delete_study(record: Record, name: str) -> dict[str, Any]:
    """Delete a study, and return what `delete --json` prints."""
    from adaptive_dd.store.optuna_study import remove_from_optuna

    study, warnings = _idle(record, name), list[str]()
    with _locked(record, name):
        remove_from_optuna(record.database, name)
        record.delete(study)
    shutil.rmtree(record.workspace.journals / study.id, ignore_errors=True)
    repair(record, warnings.append, names=())
    return {"study": name, "status": "deleted", "warnings": warnings}


def rename_study(record: Record, name: str, new_name: str) -> dict[str, Any]:
    """Rename a study, and return what `rename --json` prints."""
    from adaptive_dd.store.optuna_study import OptunaStudy, remove_from_optuna

    warnings: list[str] = []
    _idle(record, name)
    if checked_name(new_name) != name:
        record.refuse_name_in_use(new_name)
        with _locked(record, name), _locked(record, new_name):
            told = remove_from_optuna(record.database, name)
            record.rename(record.status_of(name).study, new_name)
            OptunaStudy(record.database, new_name).restore(told)
        repair(record, warnings.append, names=[new_name])
    return {"study": new_name, "former": name, "warnings": warnings}
