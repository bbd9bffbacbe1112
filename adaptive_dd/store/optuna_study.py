"""The Optuna study in the same database, to which trials are told in order once they finish.

Optuna never holds a running trial, so a kill leaves nothing in it to repair.
"""

from collections.abc import Callable, Sequence

import optuna
import sqlalchemy as sa
from optuna.trial import FrozenTrial

from adaptive_dd.store.database import Database
from adaptive_dd.store.rows import Trial

_TRIALS = sa.text(
    "SELECT count(*) FROM trials JOIN studies ON trials.study_id = studies.study_id "
    "WHERE studies.study_name = :name"
)


class OptunaStudy:
    def __init__(self, database: Database, name: str) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._database, self._name = database, name
        self._storage = database.patiently(
            lambda: optuna.storages.RDBStorage(database.url, dict(database.engine_options))
        )
        self._study = database.patiently(
            lambda: optuna.create_study(
                storage=self._storage, study_name=name, direction="minimize", load_if_exists=True
            )
        )

    def catch_up(self, trials: Sequence[Trial], frozen: Callable[[Trial], FrozenTrial]) -> None:
        """Tell Optuna the finished trials that it lacks, up to the first unfinished one."""

        def tell() -> None:
            # Counted afresh on each attempt: a commit may have landed just as the server went.
            told = self._database.run(lambda c: c.scalar(_TRIALS, {"name": self._name}))
            for trial in trials[told:]:
                if trial.outcome is None:
                    break
                self._study.add_trial(frozen(trial))

        self._database.patiently(tell)

    def close(self) -> None:
        self._storage.remove_session()
        self._storage.engine.dispose()
