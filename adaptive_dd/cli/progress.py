"""Progress on standard error: a live line in a terminal, and a line now and then elsewhere."""

import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars

from adaptive_dd.cli import printing
from adaptive_dd.execution.task import Progress
from adaptive_dd.proposers.ranking import leader
from adaptive_dd.store.record import Record
from adaptive_dd.store.workspace import DEFAULT_FOLDER
from adaptive_dd.study.running import Request, carry_out

QUIET_SECONDS = 5.0
"""Where there is no terminal, a training run reports no more often than this."""


@contextmanager
def steps() -> Iterator[Callable[[str], None]]:
    """Yield a function that shows each step of a training run."""
    doing = bars.TextColumn("{task.description}", markup=False)
    columns = (bars.SpinnerColumn(), bars.TimeElapsedColumn(), doing)
    live, began = printing.notes.is_terminal, time.monotonic()
    next_line = began + QUIET_SECONDS
    with bars.Progress(*columns, console=printing.notes, transient=True, disable=not live) as bar:
        task = bar.add_task("training", total=None)

        def observe(step: str) -> None:
            nonlocal next_line
            bar.update(task, description=step)
            if not live and (now := time.monotonic()) >= next_line:
                printing.notes.print(f"{now - began:.0f} s: {step}", soft_wrap=True)
                next_line = now + QUIET_SECONDS

        yield observe


def _line(progress: Progress) -> tuple[str, int, int | None]:
    done = sum(trial.outcome is not None for trial in progress.trials)
    runs = [run for run in progress.runs if run.round == len(progress.trials)]
    text = f"trial {done}" + (f" of {progress.wanted}" if progress.wanted else "")
    if runs:
        text = f"confirming {sum(run.outcome is not None for run in runs)} of {len(runs)}"
    best = leader(progress.trials, "sharp")
    if best and best.scores:
        text += (
            f"; best so far: trial {best.number}, {best.proposal.subdomains:,} subdomain(s), "
            f"estimated error {best.scores.delivered.error_estimate:.1e}"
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
    # The coordinator redraws the line: with a thread for that, the workers could not be forked.
    with bars.Progress(
        *columns, console=printing.notes, transient=True, disable=not live, auto_refresh=False
    ) as bar:
        task = bar.add_task("starting", total=None)

        def observe(progress: Progress) -> None:
            text, done, wanted = _line(progress)
            share = (time.monotonic() - request.began) / 60 / planned if planned else 0
            bar.update(
                task,
                description=text,
                total=1,
                refresh=True,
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
        formats = " --format xpinn" if result.best and result.best["recipe"] else ""
        printing.say(f"\nNext: adaptive-dd export {study} --out result{formats}")
