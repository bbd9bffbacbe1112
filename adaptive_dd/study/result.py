"""A study as it stands in the record."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from adaptive_dd.bounds.scores import fits
from adaptive_dd.errors import InputError
from adaptive_dd.proposers.ranking import (
    baseline_among,
    best_fit_loss,
    guarded_with,
    is_within,
    leader,
    simplest_best,
)
from adaptive_dd.proposers.xpinn.rungs import on_rung, winner
from adaptive_dd.store.record import Record
from adaptive_dd.store.rows import Trial
from adaptive_dd.study.agreement import disagreements
from adaptive_dd.study.calls import provenance_of
from adaptive_dd.study.gains import contributions, recipe_comparison, recipe_verdict
from adaptive_dd.study.summary import assumptions_json, trial_json
from adaptive_dd.study.verdict import comparison, demotions, limits_met, missed_tolerance, verdict

if TYPE_CHECKING:
    from collections.abc import Iterable

    from matplotlib.figure import Figure

    from adaptive_dd.solution import Solution


class Result:
    """The trials and the verdict of a study. Trials are dicts, as in `show --json`."""

    def __init__(self, record: Record, name: str, warnings: tuple[str, ...] = ()) -> None:
        self._record, self._status, self._warnings = record, record.status_of(name), warnings
        self._study = self._status.study
        stored = record.trials(self._study)
        self._trials = [trial for trial in stored if not trial.round]
        self._failures: dict[str, list[str]] = {"trial": [], "confirmation run": []}
        for trial in stored:
            if trial.outcome and trial.outcome.failure:
                kind = "confirmation run" if trial.round else "trial"
                self._failures[kind].append(f"trial {trial.number}, {trial.outcome.failure}")
        unfinished = {run.round for run in stored if run.outcome is None}
        self._runs = [
            run for run in stored if run.round and run.scores and run.round not in unfinished
        ]
        # An extended study confirms again, perhaps for less long: the best of all rounds stands.
        self._best = self._choose([trial for trial in self._trials if trial.scores])
        last = self._best.round if self._best else 0
        self._rivals = [trial for trial in stored if trial.round == last and trial.scores]
        rung = self._best.proposal.rung if self._best else 0
        equals = [t for t in self._rivals if t.round or t.proposal.rung == rung]
        baseline = baseline_among(self._trials, equals)
        self._baseline = baseline and self._longest(baseline)
        by_theorem = leader(on_rung(self._trials, 0) or self._trials, "theorem")
        self._by_theorem = by_theorem and self._longest(by_theorem)

    def _choose(self, short_runs: list[Trial]) -> Trial | None:
        checked = [*self._runs, *(t for t in short_runs if t.scores and t.scores.trusted)]
        within = [trial for trial in checked if is_within(trial, self._study.tolerance)]
        if self._runs and not within and all(run.proposal.kind == "recipe" for run in self._runs):
            return winner(self._runs)
        return simplest_best(within or checked or short_runs)

    @cached_property
    def _distrust(self) -> list[str]:
        """The reasons not to trust what the best trial delivers."""
        if self._best is None or self._best.scores is None:
            return []
        return [*self._best.scores.warnings, *disagreements(self._best, self._rivals)]

    @property
    def trusted(self) -> bool | None:
        """Whether the estimate has passed its checks; None if none was made."""
        scores = self._best.scores if self._best else None
        return None if scores and scores.trusted is None else bool(scores and not self._distrust)

    def _longest(self, trial: Trial) -> Trial:
        """Return the trial after confirmation, beside the best if it was confirmed with it."""
        return next(
            (r for r in [*self._rivals, *self._runs[::-1]] if r.number == trial.number), trial
        )

    @property
    def name(self) -> str:
        return self._study.name

    @property
    def verdict(self) -> str:
        if self._best and self._best.proposal.kind == "recipe":
            return recipe_verdict(self._best, self._baseline, self._study.pinned, self._distrust)
        return verdict(
            self._best,
            self._baseline,
            self._rivals,
            self._study.pinned,
            self._distrust,
            self._trials,
        )

    @property
    def _comparison(self) -> str | None:
        if self._best and self._best.proposal.kind == "recipe":
            return recipe_comparison(self._best, self._baseline, self._study.pinned)
        rest = self._baseline, self._rivals, self._study.pinned, self._distrust, self._trials
        return comparison(self._best, *rest) if self._best else None

    @property
    def warnings(self) -> list[str]:
        found = [*self._distrust, *(limits_met(self._best) if self._best else ())]
        found += self._best.scores.notes if self._best and self._best.scores else ()
        found += demotions(self._best, self._rivals) if self._best else []
        tolerance, is_over = self._study.tolerance, self._status.status == "finished"
        if is_over and tolerance and self._best and not is_within(self._best, tolerance):
            found.append(missed_tolerance(self._best, tolerance))
        for kind, failed in self._failures.items():
            found += [f"{len(failed)} {kind}(s) failed; the first: {failed[0]}"] if failed else []
        found += [f"the search failed: {self._status.message}"] if self._status.message else []
        return list(dict.fromkeys([*found, *self._study.warnings, *self._warnings]))

    @cached_property
    def _best_fits(self) -> dict[int, float]:
        rungs = {trial.proposal.rung: trial for trial in self._trials}
        return {rung: best_fit_loss(guarded_with(t, self._trials)) for rung, t in rungs.items()}

    def _json(self, trial: Trial | None) -> dict[str, Any] | None:
        if trial is None:
            return None
        fitting = trial.scores is not None and fits(
            trial.fit_loss, self._best_fits[trial.proposal.rung]
        )
        confirmed = any(run.number == trial.number for run in self._runs)
        single = self._baseline if trial.round else self._trials[0]
        shown = trial_json(trial, fitting, confirmed, single)
        idle = trial.outcome is None and self._status.status != "running"
        return shown | {"state": "waiting"} if idle else shown

    @property
    def best(self) -> dict[str, Any] | None:
        return self._json(self._best)

    @property
    def baseline(self) -> dict[str, Any] | None:
        return self._json(self._baseline)

    @property
    def best_by_theorem(self) -> dict[str, Any] | None:
        return self._json(self._by_theorem)

    @property
    def trials(self) -> list[dict[str, Any]]:
        return [shown for trial in self._trials if (shown := self._json(trial))]

    def to_json(self) -> dict[str, Any]:
        """Return what `show --json` prints."""
        study = self._study
        return {
            "study": study.name,
            "problem": study.problem,
            "status": self._status.status,
            "score": study.score,
            "seed": study.seed,
            "dimension": study.dimension,
            "delta": study.delta,
            "verdict": self.verdict,
            "comparison": self._comparison,
            "trusted": self.trusted,
            "tolerance": study.tolerance,
            "assumptions": assumptions_json(study.broken_assumptions),
            "baseline": self.baseline,
            "best": self.best,
            "best_by_theorem": self.best_by_theorem,
            "confirmations": [self._json(run) for run in self._rivals if run.round],
            "trials": self.trials,
            "warnings": self.warnings,
            "contributions": contributions(self._trials),
            "provenance": provenance_of(study),
        }

    def _chosen(self, trial: int | None, by: str) -> Trial:
        if by not in ("sharp", "theorem"):
            raise InputError("`by` is sharp or theorem")
        if trial is None:
            chosen = self._best if by == "sharp" else self._by_theorem
            if chosen is None:
                raise InputError(f"no trial of `{self.name}` has completed yet")
            return chosen
        if not 0 <= trial < len(self._trials):
            raise InputError(
                f"`{self.name}` has no trial {trial}; it has {len(self._trials)}, from 0"
            )
        if self._trials[trial].state not in ("complete", "pruned"):
            raise InputError(f"trial {trial} is {self._trials[trial].state}, and has no solution")
        return self._longest(self._trials[trial])

    def solution(self, trial: int | None = None, by: str = "sharp") -> "Solution":
        """Return the trained solution of the best trial by a bound, or of a given trial."""
        from adaptive_dd.partition.files import tree_from_json
        from adaptive_dd.partition.tree import Partition
        from adaptive_dd.problem.reading.build import build_problem
        from adaptive_dd.solution import Solution, restored

        chosen, problem = self._chosen(trial, by), build_problem(self._record.source(self._study))
        weights = self._record.attachment(self._study, chosen, "weights")
        assert chosen.outcome is not None and weights is not None
        summary = self.to_json() | {"exported": self._json(chosen)}
        if chosen is not self._best:
            summary["trusted"] = chosen.scores and chosen.scores.trusted
        partition = Partition(tree_from_json(chosen.outcome.tree, problem))
        correction = self._record.attachment(self._study, chosen, "correction")
        return Solution(problem, restored(problem, partition, weights, correction), summary)

    def export(
        self,
        out: str | Path,
        *,
        trial: int | None = None,
        by: str = "sharp",
        formats: "Iterable[str]" = (),
        force: bool = False,
    ) -> Path:
        """Write the bundle, and any further `formats`, to the folder `out`."""
        return self.solution(trial, by).export(out, formats=formats, force=force)

    def plot(self) -> "Figure":
        """Return the best partition over its solution."""
        return self.solution().plot()

    def __repr__(self) -> str:
        return f"<Result {self.name}: {self.verdict}>"

    def _repr_html_(self) -> str:
        from adaptive_dd.export.tables import summary_html

        return summary_html(self.to_json())
