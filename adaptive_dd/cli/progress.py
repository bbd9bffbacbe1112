"""Run a study with a progress bar, or with a line for each trial where there is no terminal."""

import shlex
import time

from rich import progress as bars

from adaptive_dd.cli import printing
from adaptive_dd.execution.task import Progress
from adaptive_dd.proposers.ranking import leader
from adaptive_dd.store.record import Record
from adaptive_dd.store.workspace import DEFAULT_FOLDER
from adaptive_dd.study.running import Request, carry_out


def _line(progress: Progress) -> tuple[str, int, int | None]:
    done = sum(trial.outcome is not None for trial in progress.trials)
    runs = [run for run in progress.runs if run.round == len(progress.trials)]
    text = f"trial {done}" + (f" of {progress.wanted}" if progress.wanted else "")
    if runs:
        text = f"confirming {sum(run.outcome is not None for run in runs)} of {len(runs)}"
    best = leader(progress.trials, "sharp")
    if best and best.scores:
        text += (
            f"; best so far: trial {best.number}, {best.proposal.subdomains} part(s), "
            f"estimated error {best.scores.overall.error_estimate:.1e}"
        )
    return text, done, progress.wanted


def _options(record: Record) -> str:
    """Return the options that lead back to this record, less any password."""
    folder = record.workspace.folder
    default = folder == folder.cwd() / DEFAULT_FOLDER
    storage = " --storage URL" if record.workspace.storage else ""
    return storage or ("" if default else f" --workspace {shlex.quote(str(folder))}")


def watch(record: Record, name: str, request: Request, as_json: bool) -> None:
    columns = (bars.BarColumn(16), bars.TimeElapsedColumn(), bars.TextColumn("{task.description}"))
    live, said = printing.notes.is_terminal, [""]
    planned = request.minutes or record.status_of(name).study.minutes
    study = f"{shlex.quote(name)}{_options(record)}"
    with bars.Progress(*columns, console=printing.notes, transient=True, disable=not live) as bar:
        task = bar.add_task("starting", total=None)

        def observe(progress: Progress) -> None:
            text, done, wanted = _line(progress)
            share = (time.monotonic() - request.began) / 60 / planned if planned else 0
            bar.update(
                task,
                description=text,
                total=1,
                completed=max(share, done / (wanted * 1.5) if wanted else 0),
            )
            if not live and text != said[0]:
                printing.notes.print(text, soft_wrap=True)
            said[0] = text

        try:
            result = carry_out(record, name, request, observe, printing.warn)
        except KeyboardInterrupt:
            printing.notes.print(
                f"Interrupted. Go on with: adaptive-dd resume {study}", soft_wrap=True
            )
            raise
    printing.emit(result.to_json(), as_json, printing.outcome)
    if result.best is None and result.trials:
        raise SystemExit(1)
    if not as_json:
        printing.say(f"\nNext: adaptive-dd export {study} --out result")
