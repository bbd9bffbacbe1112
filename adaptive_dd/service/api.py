"""The routes."""

import base64
import io
import tempfile
import threading
import time
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import FastAPI, HTTPException, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response

from adaptive_dd.errors import InputError, RunError
from adaptive_dd.mirror.runs import trial_picture
from adaptive_dd.problem.diagnosis import diagnose
from adaptive_dd.problem.source import built_in_names, read_source
from adaptive_dd.service.submissions import Limits, Submission, accepted
from adaptive_dd.store.record import NameInUse, NoSuchStudy, Record
from adaptive_dd.store.workspace import redacted
from adaptive_dd.study.result import Result
from adaptive_dd.study.running import Request as StudyRequest
from adaptive_dd.study.studies import create
from adaptive_dd.study.summary import listing

MAX_QUEUE = 16
_STATIC = Path(__file__).parent / "static"
_PAGES = {"/": "page.html", "/docs": "docs.html"} | {
    f"/{n}": n for n in ("page.js", "page.css", "docs.js")
}
_MEDIA = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
_STATUS: dict[type[Exception], int] = {NoSuchStudy: 404, NameInUse: 409, InputError: 422}
Json = dict[str, Any]


def create_app(record: Record, mlflow_url: str, request: StudyRequest) -> FastAPI:
    # FastAPI's own /docs loads its scripts from a CDN, so ours stands in for it.
    app = FastAPI(title="adaptive-dd", version="1", docs_url=None, redoc_url=None)
    _add_errors(app)
    _add_pages(app)
    _add_problems(app, mlflow_url)
    _add_queue(app, record, request)
    _add_results(app, record)
    return app


def _add_errors(app: FastAPI) -> None:
    @app.exception_handler(InputError)
    @app.exception_handler(RunError)
    def refuse(_: Request, error: Exception) -> Response:
        status = _STATUS.get(type(error), 503)
        return JSONResponse({"detail": redacted(error)}, status)

    @app.exception_handler(RequestValidationError)
    def malformed(_: Request, error: RequestValidationError) -> Response:
        faults = (
            f"{'.'.join(map(str, f['loc'][1:])) or 'body'}: {f['msg']}" for f in error.errors()
        )
        return JSONResponse(
            {"detail": "; ".join(faults)[:1000].encode(errors="replace").decode()}, 422
        )


def _add_pages(app: FastAPI) -> None:
    def page(request: Request) -> Response:
        file = _STATIC / _PAGES[request.url.path]
        return Response(file.read_bytes(), media_type=_MEDIA[file.suffix])

    for route in _PAGES:
        app.add_api_route(route, page, include_in_schema=False)


def _add_problems(app: FastAPI, mlflow_url: str) -> None:
    @app.get("/health")
    def health() -> Json:
        """Say that the service is up."""
        return {"status": "ok"}

    @app.get("/problems")
    def problems() -> Json:
        """List the built-in problems, and say where MLflow is."""
        return {"problems": built_in_names(), "mlflow": mlflow_url}

    @app.get("/problems/{name}")
    def problem(name: str) -> Json:
        """Return a built-in problem in the form that POST /studies takes."""
        if name not in built_in_names():
            raise HTTPException(404, "there is no such built-in problem")
        source = read_source(name, built_in=True)
        files = {file: base64.b64encode(data).decode() for file, data in source.files.items()}
        return {"name": name, "problem": source.text, "files_base64": files}

    @app.post("/check")
    def check(submission: Submission) -> Json:
        """Say what was understood of a problem, as `adaptive-dd check --json` does."""
        return diagnose(accepted(submission))


def _add_queue(app: FastAPI, record: Record, request: StudyRequest) -> None:
    one_at_a_time = threading.Lock()

    def require_room() -> None:
        if len(record.statuses(only_queued=True)) >= MAX_QUEUE:
            raise HTTPException(
                429, f"the queue is limited to {MAX_QUEUE} studies; try again later"
            )

    def answer(name: str) -> Json:
        return {"study": name, "name": name, "status": record.status_of(name).status}

    @app.post("/studies", status_code=202)
    def submit(submission: Submission, response: Response) -> Json:
        """Queue a search."""
        if submission.name is None:
            raise InputError("name: a study needs one")
        problem = accepted(submission)
        asked = replace(request, trials=submission.trials, minutes=submission.minutes)
        with one_at_a_time:
            require_room()
            create(record, problem, asked, submission.name, submission.seed, submission.score)
        response.headers["Location"] = f"/studies/{quote(submission.name)}"
        return answer(submission.name)

    @app.post("/studies/{name}/stop", status_code=202)
    def stop(name: str) -> Json:
        """Stop a queued or running search. Its finished trials are kept."""
        with one_at_a_time:
            if record.status_of(name).status in ("queued", "running"):
                record.update(name, stop=True, queued=None)
        return answer(name)

    @app.post("/studies/{name}/resume", status_code=202)
    def resume(name: str, limits: Limits | None = None) -> Json:
        """Queue a study again, to finish it or to extend it."""
        with one_at_a_time:
            state = record.status_of(name)
            if state.status in ("queued", "running"):
                raise HTTPException(409, f"the study is already {state.status}")
            require_room()
            study = state.study
            if limits and (limits.trials or limits.minutes):
                study = replace(study, trials=limits.trials, minutes=limits.minutes)
            record.update(
                name, study, status="queued", queued=time.time(), stop=False, message=None
            )
        return answer(name)


def _add_results(app: FastAPI, record: Record) -> None:
    drawing = threading.Lock()  # Matplotlib is not safe in several threads.

    @app.get("/studies")
    def studies() -> Json:
        """List the studies."""
        return listing(record)

    @app.get("/studies/{name}")
    def study(name: str) -> Json:
        """Return `adaptive-dd show --json`, with the study's status."""
        return Result(record, name).to_json()

    @app.get("/studies/{name}/trials/{number}/picture", response_class=Response)
    def picture(name: str, number: int) -> Response:
        """Return a PNG of a trial's partition over its residual and estimated error."""
        found = record.status_of(name).study
        runs = [t for t in record.trials(found) if t.number == number and t.state != "running"]
        with drawing:
            content = trial_picture(record, found, runs[-1]) if runs else None
        if content is None:
            raise HTTPException(404, "that trial has no picture")
        return Response(content, media_type="image/png")

    @app.get("/studies/{name}/export", response_class=Response)
    def export(
        name: str,
        trial: int | None = None,
        by: str = "sharp",
        formats: Annotated[list[str] | None, Query(alias="format")] = None,
    ) -> Response:
        """Return the export as a zip. The parameters are those of `adaptive-dd export`."""
        result, buffer = Result(record, name), io.BytesIO()
        if result.best is None:
            raise HTTPException(409, "no trial has completed yet")
        with drawing, tempfile.TemporaryDirectory() as scratch:
            folder = result.export(
                Path(scratch, "export"), trial=trial, by=by, formats=formats or ()
            )
            with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
                for file in sorted(folder.rglob("*")):
                    archive.write(file, file.relative_to(folder))
        disposition = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}.zip"}
        return Response(buffer.getvalue(), media_type="application/zip", headers=disposition)
