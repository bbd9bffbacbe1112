"""The Optuna study in the same database, to which trials are told in order once they finish.

Optuna never holds a running trial, so a kill leaves nothing in it to repair. Whatever it lacks is
told again from the record.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from math import inf

import optuna
from optuna.trial import FrozenTrial

from adaptive_dd.store.database import Database
from adaptive_dd.store.rows import Trial


@contextmanager
def quiet_optuna() -> Iterator[None]:
    """Keep Optuna from announcing each study, and then give the caller's log level back."""
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)


def optuna_has(database: Database, name: str) -> bool:
    storage = database.optuna_storage
    return name in database.patiently(lambda: optuna.get_all_study_names(storage))


def remove_from_optuna(database: Database, name: str) -> list[FrozenTrial]:
    """Delete the Optuna study of that name, if there is one, and return its trials."""
    storage, removed = database.optuna_storage, list[FrozenTrial]()

    def remove() -> None:
        with suppress(KeyError):
            removed[:] = storage.get_all_trials(storage.get_study_id_from_name(name))
            optuna.delete_study(study_name=name, storage=storage)

    database.patiently(remove)
    return removed


class OptunaStudy:
    def __init__(self, database: Database, name: str) -> None:
        self._database, self._storage = database, database.optuna_storage
        self._told: int | None = None
        with quiet_optuna():
            self._study = database.patiently(
                lambda: optuna.create_study(
                    storage=self._storage,
                    study_name=name,
                    direction="minimize",
                    load_if_exists=True,
                )
            )

    def _extend(self, count: int, frozen: Callable[[int], FrozenTrial], most: float = inf) -> bool:
        def tell() -> bool:
            # After a fault they are counted afresh: a commit may have landed as the server went.
            told = len(self._study.get_trials(deepcopy=False)) if self._told is None else self._told
            self._told, last = None, int(min(count, told + most))
            for number in range(told, last):
                self._study.add_trial(frozen(number))
            self._told = max(told, last)
            return last < count

        return self._database.patiently(tell)

    def catch_up(
        self, trials: Sequence[Trial], frozen: Callable[[Trial], FrozenTrial], most: float = inf
    ) -> bool:
        """Tell Optuna at `most` so many trials, up to the first unfinished one.

        Return whether it still lacks some of those.
        """
        finished = next((k for k, trial in enumerate(trials) if not trial.outcome), len(trials))
        return self._extend(finished, lambda number: frozen(trials[number]), most)

    def restore(self, trials: Sequence[FrozenTrial]) -> None:
        """Tell Optuna the trials that `remove_from_optuna` returned."""
        self._extend(len(trials), trials.__getitem__)

    def close(self) -> None:
        self._storage.remove_session()
        self._storage.engine.dispose()
