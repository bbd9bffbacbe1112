import json
import os
import time
from http.client import HTTPConnection
from pathlib import Path

import httpx
import psutil
import pytest
from fastapi.testclient import TestClient

from adaptive_dd.service import api, jobs
from adaptive_dd.service.api import MAX_QUEUE, create_app
from adaptive_dd.service.guard import Guard
from adaptive_dd.service.submissions import MAX_BODY_BYTES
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
        app = create_app(record_at(workspace), "http://127.0.0.1:5000", request, apart)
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
        ({"trials": 10**6}, "trials"),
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
