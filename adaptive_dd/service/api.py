"""The routes."""

import base64
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, TypeVar
from urllib.parse import quote

from fastapi import FastAPI, HTTPException, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from adaptive_dd.errors import InputError, RunError, what_is_wanted
from adaptive_dd.export.account import account_of
from adaptive_dd.export.markup import section_html
from adaptive_dd.mirror.ui import TRAINING_VIEW
from adaptive_dd.problem.reading.source import built_in_names, read_source
from adaptive_dd.service import drawings, jobs
from adaptive_dd.service.apart import Apart
from adaptive_dd.service.pages import add_pages
from adaptive_dd.service.progress import progress_of
from adaptive_dd.service.submissions import MAX_BODY_BYTES, Limits, NewName, Submission, TooLarge
from adaptive_dd.service.tracking import Tracking
from adaptive_dd.store.record import NameInUse, NoSuchStudy, Record, StudyIsBusy
from adaptive_dd.store.workspace import BadName, checked_name, redacted
from adaptive_dd.study.calls import refuse_other_trainer
from adaptive_dd.study.result import Result
from adaptive_dd.study.running import Request as StudyRequest
from adaptive_dd.study.running import extended
from adaptive_dd.study.summary import listing

MAX_QUEUE = 16
CHECK_SECONDS, EXPORT_SECONDS = 60.0, 900.0
"""The time limits for reading a problem, and for work on a stored study."""

_STATUS = {
    TooLarge: 413,
    NoSuchStudy: 404,
    NameInUse: 409,
    StudyIsBusy: 409,
    InputError: 422,
    RunError: 503,
}
Json = dict[str, Any]
_T = TypeVar("_T")


def create_app(record: Record, tracking: Tracking, request: StudyRequest, apart: Apart) -> FastAPI:
    # FastAPI's own /docs loads its scripts from a CDN, so ours stands in for it.
    app = FastAPI(title="adaptive-dd", version="1", docs_url=None, redoc_url=None)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    _add_errors(app)
    add_pages(app)
    _add_problems(app, apart)
    _add_changes(app, record, request, apart)
    _add_results(app, record, apart)

    @app.get("/studies/{name}/mlflow")
    def mlflow(name: str, client: Request) -> Json:
        """Return the link to the study's runs in MLflow, which is started if need be."""
        record.status_of(name)
        runs = apart.call(client, EXPORT_SECONDS, jobs.mlflow_link, record.workspace, name)
        return {"url": tracking.url() + (runs or f"/#/experiments?{TRAINING_VIEW}")}

    return app


def _add_errors(app: FastAPI) -> None:
    """Answer each refusal with its cause in `detail`, and the key at fault, if any, in `key`."""

    @app.exception_handler(InputError)
    @app.exception_handler(RunError)
    def refuse(_: Request, error: Exception) -> Response:
        status = next(code for kind, code in _STATUS.items() if isinstance(error, kind))
        key = "name" if isinstance(error, NameInUse | BadName) else None
        return JSONResponse({"detail": redacted(error), "key": key}, status)

    @app.exception_handler(RequestValidationError)
    def malformed(_: Request, error: RequestValidationError) -> Response:
        places = [".".join(map(str, fault["loc"][1:])) or "body" for fault in error.errors()]
        faults = (
            f"{place}: {what_is_wanted(f)}" for place, f in zip(places, error.errors(), strict=True)
        )
        body = {"detail": "; ".join(faults)[:1000], "key": places[0][:100]}
        return JSONResponse({k: v.encode(errors="replace").decode() for k, v in body.items()}, 422)


def _add_problems(app: FastAPI, apart: Apart) -> None:
    @app.get("/health")
    async def health() -> Json:
        """Say that the service is up."""
        return {"status": "ok"}

    @app.get("/problems")
    def problems() -> Json:
        """List the built-in problems."""
        return {"problems": built_in_names()}

    @app.get("/problems/{name}")
    def problem(name: str) -> Json:
        """Return a built-in problem in the form that POST /studies takes."""
        if name not in built_in_names():
            raise HTTPException(404, "there is no such built-in problem")
        source = read_source(name, built_in=True)
        files = {file: base64.b64encode(data).decode() for file, data in source.files.items()}
        return {"name": name, "problem": source.text, "files_base64": files}

    @app.post("/check")
    def check(submission: Submission, client: Request) -> Json:
        """Say what was understood of a problem, as `adaptive-dd check --json` does."""
        return apart.call(client, CHECK_SECONDS, jobs.check, submission)

    @app.post("/preview")
    def preview(submission: Submission, client: Request) -> Json:
        """Say the same as `html`, with a `picture` of the domain: a PNG in base64."""
        return apart.call(client, CHECK_SECONDS, jobs.preview, submission)


def _add_changes(app: FastAPI, record: Record, request: StudyRequest, apart: Apart) -> None:
    one_at_a_time, being_added = threading.Lock(), list[str]()

    def require_room() -> None:
        queued = {state.study.name for state in record.statuses(only_queued=True)}
        if len(queued.union(being_added)) >= MAX_QUEUE:
            raise HTTPException(
                429, f"the queue is limited to {MAX_QUEUE} studies; try again later"
            )

    def answer(name: str) -> Json:
        return {"study": name, "name": name, "status": record.status_of(name).status}

    def asking(limits: Limits) -> StudyRequest:
        return replace(request, **limits.model_dump(include=set(Limits.model_fields)))

    @app.post("/studies", status_code=202)
    def submit(submission: Submission, response: Response, client: Request) -> Json:
        """Queue a search."""
        if submission.name is None:
            raise BadName("name: a study needs one")
        name = checked_name(submission.name)
        with one_at_a_time:
            require_room()
            being_added.append(name)
        try:
            job = (jobs.submit, record.workspace, submission, asking(submission))
            apart.call(client, CHECK_SECONDS, *job)
        finally:
            being_added.remove(name)
        response.headers["Location"] = f"/studies/{quote(name)}"
        return answer(name)

    @app.post("/studies/{name}/stop", status_code=202)
    def stop(name: str) -> Json:
        """Stop a queued or running search. Its finished trials are kept."""
        with one_at_a_time:
            if record.status_of(name).status in ("queued", "running"):
                record.update(name, stop=True, queued=None)
        return answer(name)

    @app.post("/studies/{name}/resume", status_code=202)
    def resume(name: str, limits: Limits | None = None) -> Json:
        """Queue a study again, to finish or extend it. If that adds nothing, `note` says why."""
        with one_at_a_time:
            state = record.status_of(name)
            if state.status in ("queued", "running"):
                raise StudyIsBusy(f"the study is already {state.status}")
            require_room()
            refuse_other_trainer(state.study, None)
            study, why_not = extended(record, state, asking(limits or Limits.model_validate({})))
            if not why_not:
                queued = {"queued": time.time(), "stop": False, "message": None}
                record.update(name, study, status="queued", **queued)
        return answer(name) | {"note": why_not and f"No trial will be added: {why_not}."}

    @app.patch("/studies/{name}")
    def rename(name: str, new: NewName, client: Request) -> Json:
        """Rename a study that is not queued or running, in Optuna and MLflow too."""
        return apart.call(client, EXPORT_SECONDS, jobs.rename, record.workspace, name, new.name)

    @app.delete("/studies/{name}")
    def delete(name: str, client: Request) -> Json:
        """Delete a study that is not queued or running, from Optuna and MLflow too."""
        return apart.call(client, EXPORT_SECONDS, jobs.delete, record.workspace, name)


def _add_results(app: FastAPI, record: Record, apart: Apart) -> None:
    workspace = record.workspace

    def require_a_solution(name: str) -> None:
        if not record.has_complete_trial(record.status_of(name).study):
            raise HTTPException(409, "no trial has completed yet")

    @app.get("/studies")
    def studies() -> Json:
        """List the studies."""
        return listing(record)

    @app.get("/studies/{name}")
    def study(name: str) -> Json:
        """Return `adaptive-dd show --json`, with the study's status."""
        return Result(record, name).to_json()

    @app.get("/studies/{name}/progress")
    def progress(name: str) -> Json:
        """Say how far a study has come. It is cheap, and its `revision` changes with the result."""
        return progress_of(record, name)

    @app.get("/studies/{name}/account")
    def account(name: str) -> Json:
        """Return what `adaptive-dd show` prints, as `sections` of HTML, and the best trial."""
        summary = Result(record, name).to_json()
        sections = {section.key: section_html(section) for section in account_of(summary)}
        best = summary["best"] and {
            key: summary["best"][key] for key in ("number", "seconds", "subdomains")
        }
        best = best and best | {"has_recipe": bool(summary["best"].get("recipe"))}
        return {"sections": sections, "best": best}

    @app.get("/studies/{name}/problem")
    def problem(name: str, client: Request) -> Json:
        """Return the study's problem as text, with the fields, outputs and times to draw."""
        return apart.call(client, CHECK_SECONDS, jobs.problem_of, workspace, name)

    def drawn(
        client: Request, job: Callable[..., _T], name: str, narrow: bool, *more: object
    ) -> _T:
        require_a_solution(name)
        best = drawings.Best(workspace, name, progress_of(record, name)["revision"])
        return apart.call(client, EXPORT_SECONDS, drawings.drawn, job, best, narrow, *more)

    @app.get("/studies/{name}/picture", response_class=Response)
    def solution_picture(
        name: str,
        client: Request,
        field: str | None = None,
        time: float | None = None,
        narrow: bool = False,
    ) -> Response:
        """Return a PNG of the best solution with its cuts: of a field or an output, at a time."""
        content = drawn(client, drawings.solution_picture, name, narrow, field, time)
        return Response(content, media_type="image/png")

    @app.get("/studies/{name}/pictures")
    def pictures(name: str, client: Request) -> Json:
        """List the further pictures of the best solution and the search, with their captions."""
        return drawn(client, drawings.captions, name, False)

    @app.get("/studies/{name}/pictures/{key}", response_class=Response)
    def further_picture(name: str, key: str, client: Request, narrow: bool = False) -> Response:
        """Return one of them as a PNG. A `narrow` one has its panels one below the other."""
        return Response(drawn(client, drawings.picture, name, narrow, key), media_type="image/png")

    @app.get("/studies/{name}/subdomains")
    def subdomains(name: str, client: Request, narrow: bool = False) -> Json:
        """Return a map of the best partition, with the figures of the subdomain at each pixel."""
        return drawn(client, drawings.subdomain_map, name, narrow)

    @app.get("/studies/{name}/trials/{number}/picture", response_class=Response)
    def picture(name: str, number: int, client: Request) -> Response:
        """Return a PNG of a trial's partition over its residual and estimated error."""
        content = apart.call(client, CHECK_SECONDS, jobs.trial_picture, workspace, name, number)
        if content is None:
            raise HTTPException(404, "that trial has no picture")
        return Response(content, media_type="image/png")

    @app.get("/studies/{name}/export", response_class=Response)
    def export(
        name: str,
        client: Request,
        trial: int | None = None,
        by: str = "sharp",
        formats: Annotated[list[str] | None, Query(alias="format")] = None,
    ) -> Response:
        """Return the export as a zip. The parameters are those of `adaptive-dd export`."""
        require_a_solution(name)
        job = (jobs.export, workspace, name, trial, by, formats or ())
        disposition = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}.zip"}
        content = apart.call(client, EXPORT_SECONDS, *job)
        return Response(content, media_type="application/zip", headers=disposition)
