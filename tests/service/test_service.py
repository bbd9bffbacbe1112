import json
import os
import time
from base64 import b64encode
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path

import httpx
import psutil
import pytest
from fastapi.testclient import TestClient

from adaptive_dd.problem.reading.build import build_problem
from adaptive_dd.service import api, jobs
from adaptive_dd.service.api import MAX_QUEUE, create_app
from adaptive_dd.service.guard import Guard
from adaptive_dd.service.submissions import MAX_BODY_BYTES
from adaptive_dd.service.tracking import Tracking
from adaptive_dd.study.running import Request
from tests.examples import QUICK
from tests.processes import (
    assert_ended,
    assert_whole,
    record_at,
    run,
    started,
    wait_for,
    wait_for_trials,
    words,
)

WITH_FILE = QUICK[: QUICK.index("[reference]")] + '[reference]\nfile = "{}"\n'


@pytest.fixture
def client_of(apart):
    def client(workspace, token=None):
        request = Request(from_queue=True)
        record = record_at(workspace)
        app = create_app(record, Tracking(record.workspace, None, False), request, apart)
        return TestClient(Guard(app, token, loopback=True), base_url="http://127.0.0.1:8000")

    return client


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"problem": QUICK.replace("u_xx", "u_xy")}, "u_xy"),
        ({"problem": "heat"}, "not valid TOML"),
        ({"problem": WITH_FILE.format("../r.csv")}, "is a path"),
        ({"problem": WITH_FILE.format("README.md")}, "was not supplied"),
        ({"problem": QUICK.replace("width = 6", "width = 80")}, "limits a subnet's weights"),
        ({"files_base64": {"r.csv": "?"}}, "base64"),
        ({"name": "../up"}, "cannot name a study"),
        ({"trials": 10**6}, "trials: it is past the limit of 2,000"),
        ({"minutes": -1}, "minutes"),
        ({"score": "error"}, "score"),
        ({"workers": 9}, "workers"),
    ],
)
def test_a_bad_submission_gets_a_422_with_the_cause(client_of, tmp_path, change, named):
    answer = client_of(tmp_path).post("/studies", json={"name": "a", "problem": QUICK} | change)
    assert (answer.status_code, named in answer.json()["detail"]) == (422, True)
    assert record_at(tmp_path).statuses() == []


def test_host_origin_token_and_size_are_checked(client_of, tmp_path):
    client, right = client_of(tmp_path, "secret"), {"Authorization": "Bearer secret"}
    assert client.get("/studies", headers=right).status_code == 200
    assert client.get("/studies").status_code == 401
    assert client.get("/studies", headers={"Authorization": "Bearer other"}).status_code == 401
    assert client.get("/health", headers={"Host": "elsewhere.example"}).status_code == 403
    assert client.get("/health", headers={"Origin": "http://127.0.0.1:1"}).status_code == 403
    for body in (b" " * (MAX_BODY_BYTES + 1), iter([b" " * MAX_BODY_BYTES, b" "])):
        answer = client.post("/check", content=body, headers=right)
        assert (answer.status_code, "limited to" in answer.json()["detail"]) == (413, True)


@pytest.mark.parametrize(
    ("name", "sent"),
    [
        *((name, name) for name in ("nu=0.1.csv", "run 1, final.csv", "R&D.csv")),
        ("é.csv", "e\u0301.csv"),
    ],
)
def test_a_file_may_have_any_name_that_is_no_path(client_of, tmp_path, name, sent):
    body = {"problem": WITH_FILE.format(name), "files": {sent: "x,t,u\n0,0,0\n"}}
    assert client_of(tmp_path).post("/check", json=body).json()["reference"]["points"] == 1


@pytest.mark.parametrize(("size", "status"), [(20_000_000, 200), (20_000_001, 413)])
def test_the_limit_is_on_the_files_and_not_on_their_base64(client_of, tmp_path, size, status):
    body = {"problem": QUICK, "files_base64": {"a.csv": b64encode(bytes(size)).decode()}}
    assert client_of(tmp_path).post("/check", json=body).status_code == status


def test_the_size_and_the_optimizer_of_ones_own_xpinn_go_into_the_problem(client_of, tmp_path):
    own = {"subdomains": 3, "width": 9, "optimizer": "lbfgs"}
    client_of(tmp_path).post("/studies", json={"name": "a", "problem": QUICK} | own)
    record = record_at(tmp_path)
    problem = build_problem(record.source(record.status_of("a").study))
    assert (problem.kind, problem.search.max_subdomains) == ("deep", 3)
    assert (problem.network.width, problem.training.optimizer) == (9, "lbfgs")


def test_a_study_goes_past_a_tolerance_that_it_met_or_says_why_it_cannot(client_of, release_1):
    record, client = record_at(release_1 / "dd-workspace"), client_of(release_1 / "dd-workspace")
    study = replace(record.status_of("wall").study, tolerance=1e9)
    first = record.trials(study)[0]

    def with_outcome(**changes):
        return [replace(t, outcome=replace(first.outcome, **changes)) for t in record.trials(study)]

    def resumed(**limits):
        answer = client.post("/studies/wall/resume", json=limits).json()
        return answer["note"] or answer["status"]

    record.save(study, with_outcome(state="failed", scores=None, failure="it hung"))
    assert "trials failed, and would fail again" in resumed()
    record.save(study, with_outcome(scores=replace(first.scores, trusted=True)))
    assert "has met a tolerance of 1e+08 already" in resumed(trials=5, tolerance=1e8)
    assert (resumed(trials=5), record.status_of("wall").study.tolerance) == ("queued", None)


def test_a_shared_service_starts_no_mlflow(client_of, release_1):
    answer = client_of(release_1 / "dd-workspace").get("/studies/wall/mlflow")
    assert (answer.status_code, "--mlflow-url" in answer.json()["detail"]) == (422, True)


def test_an_address_off_loopback_needs_a_token(tmp_path):
    done = run("serve", "--host", "0.0.0.0", "--workspace", tmp_path)
    assert (done.returncode, "needs a token" in done.stderr) == (2, True)


def test_the_queue_is_bounded_and_names_are_unique(client_of, tmp_path):
    client = client_of(tmp_path)
    body = {"problem": WITH_FILE.format("r.csv"), "files": {"r.csv": "x,t,u\n0,0,0\n"}}
    assert client.post("/check", json=body).json()["reference"]["points"] == 1
    names = ["0", *map(str, range(MAX_QUEUE + 1))]
    codes = [client.post("/studies", json=body | {"name": name}).status_code for name in names]
    assert codes == [202, 409, *[202] * (MAX_QUEUE - 1), 429]
    assert client.delete("/studies/0").status_code == 409
    assert client.post("/studies/0/stop").json()["status"] == "stopped"
    assert client.post("/studies/0/resume").json()["status"] == "queued"
    assert [client.get(path).status_code for path in ("/studies/none", "/studies/0/export")] == [
        404,
        409,
    ]


def test_a_search_goes_on_after_the_server_and_the_search_are_killed(tmp_path, postgres_url):
    where = ["--workspace", tmp_path, "--storage", postgres_url]
    serve, record = (
        words("serve", "--port", 0, "--workers", 1, *where),
        record_at(tmp_path, postgres_url),
    )
    with started(serve) as server:
        url = server.stdout.readline().split()[-1]
        body = {"name": "s", "problem": QUICK, "trials": 8, "score": "sharp", "seed": 3}
        assert (
            httpx.post(f"{url}/studies", json=body, timeout=60, trust_env=False).status_code == 202
        )
        wait_for_trials(record, 1)
        children = psutil.Process(server.pid).children()
        (search,) = (child for child in children if "resume" in child.cmdline())
        server.kill()
        wait_for_trials(record, 3)
        search.kill()
        assert_ended(children)
    with started(serve) as server:
        study = f"{server.stdout.readline().split()[-1]}/studies/s"
        wait_for(
            lambda: httpx.get(study, timeout=60, trust_env=False).json()["status"] == "finished"
        )
    assert_whole(record, "s", 8)


def endless_check(submission):
    """Stands in for a problem that takes too long. It leaves its process's id in a file."""
    Path(submission.problem).write_text(str(os.getpid()))
    time.sleep(600)


@pytest.mark.parametrize("end", ["time limit", "client leaves", "server stops"])
def test_a_slow_check_blocks_nothing_and_is_killed(serving, tmp_path, monkeypatch, end):
    monkeypatch.setattr(jobs, "check", endless_check)
    monkeypatch.setattr(api, "CHECK_SECONDS", 1.5 if end == "time limit" else 600)
    url, server = serving(tmp_path)
    marker, body = tmp_path / "pid", json.dumps({"problem": str(tmp_path / "pid")})
    connection = HTTPConnection(url.removeprefix("http://"), timeout=60)
    connection.request("POST", "/check", body, {"Content-Type": "application/json"})
    worker = psutil.Process(int(wait_for(lambda: marker.exists() and marker.read_text())))
    assert httpx.get(f"{url}/health", trust_env=False).json() == {"status": "ok"}
    if end == "time limit":
        answer = connection.getresponse()
        assert (answer.status, b"limit of 1.5 s" in answer.read()) == (422, True)
    elif end == "client leaves":
        connection.close()
    else:
        server.should_exit = True
    assert_ended([worker])
