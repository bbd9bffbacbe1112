"""The service's slow work. Each function runs in a worker process, and imports what it needs."""

import base64
import io
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unicodedata import normalize

from adaptive_dd.errors import RunError
from adaptive_dd.store.record import Record
from adaptive_dd.store.workspace import Workspace
from adaptive_dd.study.result import Result
from adaptive_dd.study.running import Request

if TYPE_CHECKING:
    from adaptive_dd.service.submissions import Submission

Json = dict[str, Any]


def load() -> None:
    """Import what checking and queueing a problem need, before any request's time is counted."""
    import adaptive_dd.service.acceptance
    import adaptive_dd.store.optuna_study
    import adaptive_dd.study.checking
    import adaptive_dd.study.studies  # noqa: F401


@contextmanager
def _record(workspace: Workspace) -> Iterator[Record]:
    with closing(Record(workspace)) as record:
        yield record


def check(submission: "Submission") -> Json:
    from adaptive_dd.service.acceptance import accepted
    from adaptive_dd.study.checking import checked

    return checked(accepted(submission))


def preview(submission: "Submission") -> Json:
    from adaptive_dd.export.findings import findings_of
    from adaptive_dd.export.markup import blocks_html
    from adaptive_dd.plots.geometry import draw_domain
    from adaptive_dd.plots.panels import as_png
    from adaptive_dd.service.acceptance import accepted
    from adaptive_dd.study.checking import checked

    problem = accepted(submission)
    found = checked(problem)
    used = {normalize("NFC", name) for name in problem.source.files}
    unused = sorted(
        name
        for name in (*submission.files, *submission.files_base64)
        if normalize("NFC", name) not in used
    )
    found["warnings"] += [f"the problem does not name the file `{name}`" for name in unused]
    picture = base64.b64encode(as_png(draw_domain(problem))).decode()
    return {"html": blocks_html(findings_of(found)), "picture": picture}


def submit(workspace: Workspace, submission: "Submission", request: Request) -> None:
    from adaptive_dd.service.acceptance import accepted
    from adaptive_dd.study.studies import create

    problem = accepted(submission)
    with _record(workspace) as record:
        create(record, problem, request, submission.name, submission.seed, submission.score)


def rename(workspace: Workspace, name: str, new_name: str) -> Json:
    from adaptive_dd.study.management import rename_study

    with _record(workspace) as record:
        return rename_study(record, name, new_name)


def delete(workspace: Workspace, name: str) -> Json:
    from adaptive_dd.study.management import delete_study

    with _record(workspace) as record:
        return delete_study(record, name)


def problem_of(workspace: Workspace, name: str) -> Json:
    from adaptive_dd.plots.outputs import mapped_outputs
    from adaptive_dd.plots.viewport import Viewport
    from adaptive_dd.problem.reading.build import build_problem

    with _record(workspace) as record:
        problem = build_problem(record.source(record.status_of(name).study))
    domain, axis = problem.domain, problem.domain.time
    time = None
    if axis is not None and problem.dimension > 1:
        span = Viewport(domain).corners[:, axis].tolist()
        time = {"name": domain.names[axis], "range": span}
    outputs = [
        {"name": name, "text": own.text} for name, (own, _) in mapped_outputs(problem).items()
    ]
    return {
        "problem": problem.source.text,
        "fields": problem.shown,
        "outputs": outputs,
        "time": time,
    }


def mlflow_link(workspace: Workspace, name: str) -> str | None:
    """Bring a study's runs up to date. Return their path, or None if MLflow is away."""
    from adaptive_dd.mirror.runs import repair
    from adaptive_dd.mirror.ui import study_links

    with _record(workspace) as record, suppress(RunError):
        repair(record, lambda warning: None, [name])
        return study_links(workspace, [name], "").get(name)
    return None


def trial_picture(workspace: Workspace, name: str, number: int) -> bytes | None:
    from adaptive_dd.mirror import runs

    with _record(workspace) as record:
        study = record.status_of(name).study
        ended = [
            trial for trial in record.trials(study) if trial.number == number and trial.outcome
        ]
        return runs.trial_picture(record, study, ended[-1]) if ended else None


def export(
    workspace: Workspace, name: str, trial: int | None, by: str, formats: Sequence[str]
) -> bytes:
    buffer = io.BytesIO()
    with _record(workspace) as record, tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "export")
        Result(record, name).export(folder, trial=trial, by=by, formats=formats)
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for file in sorted(folder.rglob("*")):
                archive.write(file, file.relative_to(folder))
    return buffer.getvalue()
