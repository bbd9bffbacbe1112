"""The commands. Each imports what it needs when it runs, so that `--help` answers at once."""

import gc
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option, Typer, confirm

from adaptive_dd.cli import options as o

if TYPE_CHECKING:
    from adaptive_dd.problem.model import Problem
    from adaptive_dd.store.record import Record

app = Typer(
    help="Find the best domain decomposition for a PDE, without knowing its solution.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _record(folder: Path, storage: str | None, tracking_uri: str | None) -> "Record":
    from adaptive_dd.store.record import Record
    from adaptive_dd.store.workspace import Workspace

    return Record(Workspace.at(folder, storage, tracking_uri))


def _begin_coordinating() -> float:
    """Return the time. A coordinator mostly imports, and frequent collections would cost it 2 s."""
    gc.set_threshold(50_000)
    return time.monotonic()


def _problem(given: str, backend: str | None, device: str | None) -> "Problem":
    from adaptive_dd.problem.reading.build import load_problem, with_settings

    return with_settings(load_problem(given), "training", backend=backend, device=device)


@app.command()
def check(
    problem: o.Problem,
    plot: Annotated[
        Path | None, Option(help="Draw the domain and its conditions to this PNG.")
    ] = None,
    workspace: o.Folder = o.WORKSPACE,
    as_json: o.AsJson = False,
) -> None:
    """Say what was understood of a problem, and what looks wrong. Trains nothing."""
    from adaptive_dd.cli import printing
    from adaptive_dd.study.checking import checked

    if plot:  # It is drawn first, since it shows where a problem that is refused lacks a condition.
        from adaptive_dd.errors import InputError, located
        from adaptive_dd.export.folder import write_whole
        from adaptive_dd.plots.geometry import draw_domain
        from adaptive_dd.plots.panels import as_png
        from adaptive_dd.problem.reading.build import build_problem
        from adaptive_dd.problem.reading.source import read_source

        if plot.suffix.lower() != ".png":
            raise InputError(f"--plot {plot}: name a .png file")
        source = read_source(problem)
        with located(problem):
            write_whole(plot, as_png(draw_domain(build_problem(source))))
    printing.emit(checked(_problem(problem, None, None)), as_json, printing.findings)


@app.command()
def search(
    problem: o.Problem,
    name: Annotated[str | None, Option(help="The study's name (the problem's).")] = None,
    trials: o.Trials = None,
    minutes: o.Minutes = None,
    tolerance: o.Tolerance = None,
    workers: o.Workers = None,
    memory: o.Memory = None,
    seed: o.Seed = 0,
    subdomains: Annotated[
        int | None, Option(metavar="N", help="Find at most N deep subnets, for your own XPINN.")
    ] = None,
    trainer: o.Trainer = None,
    score: Annotated[
        str | None, Option(help="Optuna's objective: theorem (default) or sharp.")
    ] = None,
    backend: o.Backend = None,
    device: o.Device = None,
    scheduler: o.Scheduler = None,
    workspace: o.Folder = o.WORKSPACE,
    storage: o.Storage = None,
    tracking_uri: o.Tracking = None,
    as_json: o.AsJson = False,
) -> None:
    """Search for the best partition of a problem."""
    began = _begin_coordinating()
    from adaptive_dd.cli.progress import watch
    from adaptive_dd.study.running import Request
    from adaptive_dd.study.studies import create

    loaded, request = _problem(problem, backend, device), Request.among(locals(), began)
    record = _record(workspace, storage, tracking_uri)
    study = create(record, loaded, request, name, seed, score, subdomains)
    watch(record, study.name, request, as_json)


@app.command()
def resume(
    study: o.Study,
    trials: o.Trials = None,
    minutes: o.Minutes = None,
    tolerance: o.Tolerance = None,
    workers: o.Workers = None,
    memory: o.Memory = None,
    scheduler: o.Scheduler = None,
    trainer: o.Trainer = None,
    workspace: o.Folder = o.WORKSPACE,
    storage: o.Storage = None,
    tracking_uri: o.Tracking = None,
    as_json: o.AsJson = False,
    from_queue: Annotated[bool, Option("--from-queue", hidden=True)] = False,
) -> None:
    """Finish a study, or extend it."""
    began = _begin_coordinating()
    from adaptive_dd.cli.progress import watch
    from adaptive_dd.study.running import Request

    request = Request.among(locals(), began)
    watch(_record(workspace, storage, tracking_uri), study, request, as_json)


@app.command("list")
def list_studies(
    workspace: o.Folder = o.WORKSPACE,
    storage: o.Storage = None,
    tracking_uri: o.Tracking = None,
    as_json: o.AsJson = False,
) -> None:
    """List the studies."""
    from adaptive_dd.cli import printing
    from adaptive_dd.study.summary import listing

    printing.emit(listing(_record(workspace, storage, tracking_uri)), as_json, printing.studies)


@app.command()
def show(
    study: o.Study,
    workspace: o.Folder = o.WORKSPACE,
    storage: o.Storage = None,
    tracking_uri: o.Tracking = None,
    as_json: o.AsJson = False,
) -> None:
    """Show a study's trials and its verdict."""
    from adaptive_dd.cli import printing
    from adaptive_dd.study.result import Result

    result = Result(_record(workspace, storage, tracking_uri), study)
    printing.emit(result.to_json(), as_json, printing.whole_study)


@app.command()
def rename(
    study: o.Study,
    name: Annotated[str, Argument(help="Its new name.")],
    workspace: o.Folder = o.WORKSPACE,
    storage: o.Storage = None,
    tracking_uri: o.Tracking = None,
    as_json: o.AsJson = False,
) -> None:
    """Rename a study, in Optuna and MLflow too."""
    from adaptive_dd.cli import printing
    from adaptive_dd.study.management import rename_study

    done = rename_study(_record(workspace, storage, tracking_uri), study, name)
    printing.emit(done, as_json, printing.renamed)


@app.command()
def delete(
    study: o.Study,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    workspace: o.Folder = o.WORKSPACE,
    storage: o.Storage = None,
    tracking_uri: o.Tracking = None,
    as_json: o.AsJson = False,
) -> None:
    """Delete a study for good, from Optuna and MLflow too. Its exports stay."""
    from adaptive_dd.cli import printing
    from adaptive_dd.study.management import delete_study

    record = _record(workspace, storage, tracking_uri)
    if not yes and not as_json and sys.stdin.isatty() and sys.stdout.isatty():
        trials = record.status_of(study).finished_trials
        confirm(f"Delete the study {study} and its {trials:,} trial(s) for good?", abort=True)
    done = delete_study(record, study)
    printing.emit(done, as_json, printing.deleted)


@app.command(context_settings={"allow_extra_args": True})
def export(
    context: Context,
    study: o.Study,
    out: o.Out,
    trial: Annotated[int | None, Option(help="This trial instead of the best.")] = None,
    by: Annotated[str, Option(help="The bound that picks the best: sharp or theorem.")] = "sharp",
    formats: o.Formats = None,
    force: o.Force = False,
    workspace: o.Folder = o.WORKSPACE,
    storage: o.Storage = None,
    tracking_uri: o.Tracking = None,
    as_json: o.AsJson = False,
) -> None:
    """Write the best partition, its solution and a report."""
    from adaptive_dd.cli import printing
    from adaptive_dd.export.folder import refuse_to_overwrite
    from adaptive_dd.export.formats import checked_formats
    from adaptive_dd.study.result import Result

    wanted = checked_formats([*(formats or ()), *context.args])
    result = Result(_record(workspace, storage, tracking_uri), study)
    refuse_to_overwrite(out, force)
    solution = result.solution(trial, by)
    solution.export(out, formats=wanted, force=force)
    written = {
        "study": study,
        "trial": solution.to_json()["exported"],
        **printing.contents(out, wanted),
    }
    printing.emit(written, as_json, printing.written)


@app.command()
def predict(
    folder: Annotated[Path, Argument(help="A folder that export or train wrote.")],
    points: Annotated[Path, Option(help="A table with a column for each coordinate.")],
    out: Annotated[Path, Option(help="The CSV file to write.")],
    no_correction: Annotated[
        bool, Option("--no-correction", help="Give the networks alone, without their correction.")
    ] = False,
    delimiter: Annotated[
        str | None, Option(metavar="C", help="What separates the table's columns, if ambiguous.")
    ] = None,
    decimal: Annotated[
        str | None, Option(metavar="C", help="The table's decimal mark, if ambiguous: . or ,")
    ] = None,
    dates: Annotated[
        str | None, Option(metavar="ORDER", help='If its dates are ambiguous: "day first", or so.')
    ] = None,
    workspace: o.Folder = o.WORKSPACE,
    as_json: o.AsJson = False,
) -> None:
    """Evaluate an exported solution at your points."""
    from adaptive_dd.cli import printing
    from adaptive_dd.predictions import predict_table
    from adaptive_dd.solution import load_solution

    rows, outside, warnings = predict_table(
        load_solution(folder),
        points,
        out,
        delimiter=delimiter,
        decimal=decimal,
        dates=dates,
        correction=not no_correction,
    )
    if outside:
        warnings.append(
            f"{outside} of {rows} rows are not points of the domain, and were left empty"
        )
    done = {"out": str(out), "rows": rows, "outside": outside, "warnings": warnings}
    printing.emit(done, as_json, printing.predicted)


@app.command(context_settings={"allow_extra_args": True})
def train(
    context: Context,
    problem: o.Problem,
    out: o.Out,
    partition: Annotated[
        Path | None, Option(help="A partition's JSON file, or an export to continue.")
    ] = None,
    seconds: Annotated[
        float | None, Option(help="Training time (that of a confirmed trial).")
    ] = None,
    tolerance: o.Tolerance = None,
    memory: o.Memory = None,
    seed: o.Seed = 0,
    backend: o.Backend = None,
    device: o.Device = None,
    formats: o.Formats = None,
    force: o.Force = False,
    workspace: o.Folder = o.WORKSPACE,
    as_json: o.AsJson = False,
) -> None:
    """Train on one partition (by default, one network) or to a tolerance, and export the result."""
    from adaptive_dd.cli import printing
    from adaptive_dd.export.folder import refuse_to_overwrite
    from adaptive_dd.export.formats import checked_formats

    loaded = _problem(problem, backend, device)
    wanted = checked_formats([*(formats or ()), *context.args])
    checked_formats(wanted, loaded)
    refuse_to_overwrite(out, force)
    from adaptive_dd.cli.progress import steps
    from adaptive_dd.execution.children import collector_paused

    with collector_paused():
        from adaptive_dd.study.single import train_once

    with steps() as observe:
        solution = train_once(
            loaded, partition, seconds, seed, out, force, memory, observe, wanted, tolerance
        )
    printing.emit(solution.to_json() | printing.contents(out, wanted), as_json, printing.trained)


@app.command()
def ui(
    port: o.Port = 5000,
    workspace: o.Folder = o.WORKSPACE,
    storage: o.Storage = None,
    tracking_uri: o.Tracking = None,
    as_json: o.AsJson = False,
) -> None:
    """Open the MLflow UI on this workspace."""
    from adaptive_dd.cli import printing
    from adaptive_dd.mirror.ui import run_ui

    record = _record(workspace, storage, tracking_uri)
    run_ui(record, port, lambda links: printing.emit(links, as_json, printing.links), printing.warn)


@app.command()
def serve(
    port: o.Port = 8000,
    host: Annotated[str, Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    token: Annotated[
        str | None, Option(envvar="ADAPTIVE_DD_TOKEN", help="What clients must send.")
    ] = None,
    mlflow_url: Annotated[str | None, Option(help="Where the page's links find MLflow.")] = None,
    workers: o.Workers = None,
    memory: o.Memory = None,
    scheduler: o.Scheduler = None,
    workspace: o.Folder = o.WORKSPACE,
    storage: o.Storage = None,
    tracking_uri: o.Tracking = None,
    as_json: o.AsJson = False,
) -> None:
    """Run the HTTP service and its page."""
    from adaptive_dd.cli import printing
    from adaptive_dd.service.server import run_service

    def announce(url: str) -> None:
        printing.emit({"url": url}, as_json, lambda _: printing.say(f"The service is at {url}"))

    record = _record(workspace, storage, tracking_uri)
    run_service(record, host, port, token, mlflow_url, workers, memory, scheduler, announce)
