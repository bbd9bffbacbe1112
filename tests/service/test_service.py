import io
import zipfile

import httpx
import psutil
import pytest
from fastapi.testclient import TestClient

from adaptive_dd.service.api import MAX_QUEUE, create_app
from adaptive_dd.service.guard import Guard
from adaptive_dd.study.running import Request
from tests.examples import QUICK
from tests.processes import assert_whole, record_at, run, started, wait_for, wait_for_trials, words

WITH_FILE = QUICK[: QUICK.index("[reference]")] + '[reference]\nfile = "{}"\n'


def client_of(workspace, token=None):
    app = Guard(
        create_app(record_at(workspace), "http://127.0.0.1:5000", Request(from_queue=True)),
        token,
        loopback=True,
    )
    return TestClient(app, base_url="http://127.0.0.1:8000")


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
def test_a_bad_submission_gets_a_422_with_the_cause(tmp_path, change, named):
    answer = client_of(tmp_path).post("/studies", json={"name": "a", "problem": QUICK} | change)
    assert (answer.status_code, named in answer.json()["detail"]) == (422, True)
    assert record_at(tmp_path).statuses() == []


def test_host_origin_token_and_size_are_checked(tmp_path):
    client, right = client_of(tmp_path, "secret"), {"Authorization": "Bearer secret"}
    assert client.get("/studies", headers=right).status_code == 200
    assert client.get("/studies").status_code == 401
    assert client.get("/studies", headers={"Authorization": "Bearer other"}).status_code == 401
    assert client.get("/health", headers={"Host": "elsewhere.example"}).status_code == 403
    assert client.get("/health", headers={"Origin": "http://127.0.0.1:1"}).status_code == 403
    assert client.post("/check", content=b" " * 20_000_001, headers=right).status_code == 413


def test_an_address_off_loopback_needs_a_token(tmp_path):
    done = run("serve", "--host", "0.0.0.0", "--workspace", tmp_path)
    assert (done.returncode, "needs a token" in done.stderr) == (2, True)


def test_the_queue_is_bounded_and_names_are_unique(tmp_path):
    client = client_of(tmp_path)
    body = {"problem": WITH_FILE.format("r.csv"), "files": {"r.csv": "x,t,u\n0,0,0\n"}}
    assert client.post("/check", json=body).json()["reference"]["points"] == 1
    names = ["0", *map(str, range(MAX_QUEUE + 1))]
    codes = [client.post("/studies", json=body | {"name": name}).status_code for name in names]
    assert codes == [202, 409, *[202] * (MAX_QUEUE - 1), 429]
    assert client.post("/studies/0/stop").json()["status"] == "stopped"
    assert client.post("/studies/0/resume").json()["status"] == "queued"
    assert [client.get(path).status_code for path in ("/studies/none", "/studies/0/export")] == [
        404,
        409,
    ]


def test_a_search_goes_on_after_the_server_and_the_search_are_killed(tmp_path, storage):
    serve = words(
        "serve", "--port", 0, "--workers", 1, "--workspace", tmp_path, "--storage", storage
    )
    record = record_at(tmp_path, storage)
    with started(serve) as server:
        url = server.stdout.readline().split()[-1]
        body = {"name": "s", "problem": QUICK, "trials": 8, "score": "sharp", "seed": 3}
        assert httpx.post(f"{url}/studies", json=body, trust_env=False).status_code == 202
        wait_for_trials(record, 1)
        (search,) = psutil.Process(server.pid).children()
        server.kill()
        wait_for_trials(record, 3)
        search.kill()
    with started(serve) as server:
        study = f"{server.stdout.readline().split()[-1]}/studies/s"
        wait_for(lambda: httpx.get(study, trust_env=False).json()["status"] == "finished")
    assert_whole(record, "s", 8)


def test_a_user_submits_watches_stops_and_downloads_in_a_browser(tmp_path, page):
    name = "<img src=x onerror=alert(1)> & co"
    with started(words("serve", "--port", 0, "--workers", 1, "--workspace", tmp_path)) as server:
        page.goto(server.stdout.readline().split()[-1])
        page.select_option("#pick", "burgers")
        page.wait_for_function("() => document.getElementById('name').value === 'burgers'")
        page.click("#check")
        page.get_by_text("u*u_x").wait_for()
        page.fill("#problem", QUICK.replace("u_xx", "<b>"))
        page.click("#submit")
        page.locator("#error", has_text="<b>").wait_for()
        page.fill("#problem", QUICK)
        page.fill("#name", name)
        page.fill("#trials", "500")
        page.click("#submit")
        page.wait_for_function("() => document.getElementById('picture').naturalWidth > 0")
        assert page.inner_text("#title") == name
        assert page.locator("#trials-table tr").count() >= 1
        assert page.get_attribute("#mlflow", "href").startswith("http://127.0.0.1:5000/")
        page.click("#stop")
        page.locator("#status", has_text="stopped").wait_for()
        with page.expect_download() as download:
            page.click("#download")
        archive = zipfile.ZipFile(io.BytesIO(download.value.path().read_bytes()))
        assert b"&lt;img src=x" in archive.read("report.html")
        page.click("text=API")
        page.get_by_text("POST /studies/{name}/stop").wait_for()
