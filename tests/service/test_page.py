"""The page in a real browser: at a desktop's width by mouse, and at a phone's by keyboard alone."""

import io
import pickle
import re
import threading
import zipfile
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect

import adaptive_dd
from tests.examples import QUICK
from tests.processes import record_at, runs_of

expect.set_options(timeout=120_000)
MARKUP = "<img src=x onerror=alert(1)> & #1?"
TWO_FILES = """
fields = ["u"]
equations = ["laplace(u) = 0"]
conditions = ["u = x on boundary"]
domain = { x = [0, 1], y = [0, 1] }
shapes = { notch = { vertices = "notch.csv", hole = true } }
reference = { file = "measured.csv" }
"""
DECAY = """
fields = ["u"]
equations = ["u' = -k*u"]
conditions = ["u(0) = 1"]
domain = { t = [0, 1] }
unknowns = { k = { guess = 1 } }
observations = { file = "log.csv", noise = 0.001 }
reference = { file = "truth.csv" }
"""
FILES = {"notch.csv": "x,y\n0.4,0.4\n0.6,0.4\n0.5,0.6\n", "measured.csv": "x,y,u\n0.1,0.1,0.1\n"}


class Here:
    """Stands for the service's workers, which a page would kill at every reload."""

    def __init__(self):
        self._turn = threading.Lock()

    def call(self, request, seconds, job, *arguments):
        job, arguments = pickle.loads(pickle.dumps((job, arguments)))
        with self._turn:
            return pickle.loads(pickle.dumps(job(*arguments)))


@pytest.fixture
def apart():
    return Here()


class User:
    def __init__(self, page, on_phone):
        self.page, self._on_phone = page, on_phone
        page.set_viewport_size({"width": 375 if on_phone else 1280, "height": 700})

    def reach(self, selector):
        control = self.page.locator(selector)
        expect(control).to_be_visible()
        if not self._on_phone:
            control.focus()
        for _ in range(60):
            if control.evaluate("control => control === document.activeElement"):
                return control
            self.page.keyboard.press("Tab")
        raise AssertionError(f"Tab does not reach {selector}")

    def press(self, selector, twice=False):
        control = self.reach(selector)
        if self._on_phone:
            for _ in range(1 + twice):
                self.page.keyboard.press("Enter")
        else:
            control.click(click_count=1 + twice)

    def type(self, selector, text):
        self.reach(selector)
        self.page.keyboard.press("ControlOrMeta+a")
        self.page.keyboard.insert_text(text)

    def attach(self, name, text):
        with self.page.expect_file_chooser() as chooser:
            self.press("#files")
        chooser.value.set_files({"name": name, "mimeType": "text/csv", "buffer": text.encode()})

    def sees_error(self, beside, text):
        error = self.page.locator(f"{beside} + .error")
        expect(error).to_contain_text(text)
        expect(error).to_be_in_viewport()
        assert not re.search(r"--\w|adaptive-dd ", error.inner_text())

    def sees_all_of_the_study(self):
        expect(self.page.locator("#solution-picture")).to_be_visible()

    def sees_nothing_cut_off(self):
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@contextmanager
def held(page, is_meant):
    """Keep some requests from the service until the block ends."""
    waiting = []

    def hold(route):
        return waiting.append(route) if is_meant(route.request) else route.fallback()

    page.route("**/*", hold)
    yield
    while not waiting:
        page.wait_for_timeout(20)
    for route in waiting:
        route.fallback()
    page.unroute("**/*", hold)


@pytest.fixture(params=["desktop", "phone"])
def user(request, page):
    return User(page, request.param == "phone")


def test_a_problem_is_mended_given_two_files_checked_and_submitted_once(user, serving, release_1):
    page, workspace = user.page, release_1 / "dd-workspace"
    page.goto(serving(workspace)[0])
    user.type("#problem", TWO_FILES.replace("laplace(u)", "<b>laplace(u)"))
    user.attach("notch.csv", FILES["notch.csv"])
    user.press("#check")
    user.sees_error("#problem-frame", "<b>")
    expect(page.locator("#editor .error button")).to_have_text("Go to line 3")
    user.type("#problem", TWO_FILES)
    expect(page.locator("#editor .error")).to_have_count(0)
    user.press("#check")
    user.sees_error("#files", "measured.csv")
    user.attach("measured.csv", FILES["measured.csv"])
    expect(page.locator("#file-list code")).to_have_text(list(FILES))

    user.reach("#pick").select_option("burgers")
    user.press("#use")
    user.press("#replace-dialog .cancel")
    page.reload()
    expect(page.locator("#problem .cm-line")).to_have_text(TWO_FILES.split("\n"))
    expect(page.locator("#file-list code")).to_have_text(list(FILES))
    user.press("#check")
    expect(page.locator("#findings")).to_contain_text("u = x on boundary")
    assert page.evaluate("document.getElementById('domain').naturalWidth")
    user.sees_nothing_cut_off()
    user.type("#problem", TWO_FILES + "# Changed.")
    expect(page.locator("#understood")).to_be_hidden()

    user.type("#name", "heat ")
    user.press("#submit")
    user.sees_error("#name", "already exists")
    user.type("#name", MARKUP)
    submitted = []
    page.on("request", lambda request: request.method == "POST" and submitted.append(request.url))
    user.press("#submit", twice=True)
    expect(page.locator("#title")).to_have_text(MARKUP)
    expect(page.locator("#state")).to_have_text("queued 0 of 24 trials")
    record = record_at(workspace)
    assert (len(submitted), set(record.source(record.status_of(MARKUP).study).files)) == (
        1,
        {*FILES},
    )

    page.go_back()
    user.reach("#pick").select_option("burgers")
    user.press("#use")
    user.press("#replace-dialog button:text('Replace')")
    expect(page.locator("#file-list code")).to_have_text(["burgers.npz"])


def test_a_study_is_read_extended_renamed_and_deleted(user, serving, release_1):
    page, record = user.page, record_at(release_1 / "dd-workspace")
    page.goto(serving(record.workspace.folder, token="пароль")[0])
    user.type("#token", "пароль")
    user.press("#login button")
    user.press("#studies a[href='#heat']")
    expect(page.locator("#answer")).to_contain_text("3 subdomains")
    user.sees_all_of_the_study()
    with page.expect_response(re.compile(r"picture.*time=0.25")) as drawn:
        user.type("#time", "0.25")
        page.keyboard.press("Enter")
    assert drawn.value.ok
    user.press("#all-short-runs-title")
    user.sees_nothing_cut_off()

    user.press("#extend")
    user.type("#extend-trials", "2")
    page.keyboard.press("Enter")
    user.sees_error("#extend-trials", "4")
    user.type("#extend-trials", "5")
    page.keyboard.press("Enter")
    expect(page.locator("#state")).to_have_text("queued 3 of 5 trials")
    user.reach("#all-short-runs")
    record.update("heat", queued=None)
    expect(page.locator("#status")).to_have_text("stopped")
    expect(page.locator("#all-short-runs")).to_be_focused()

    user.press("#rename")
    user.type("#rename-name", "wall")
    page.keyboard.press("Enter")
    user.sees_error("#rename-name", "already exists")
    user.type("#rename-name", MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator("#title")).to_have_text(MARKUP)
    user.sees_all_of_the_study()
    page.reload()
    user.sees_all_of_the_study()
    user.press("#delete")
    expect(page.locator("#delete-title")).to_have_text(f"Delete {MARKUP}?")
    with held(page, lambda request: request.method == "DELETE"):
        user.press("#delete-dialog .danger")
        expect(page.locator("#delete-dialog .cancel")).to_be_disabled()
    expect(page.locator("#notice")).to_have_text(f"Deleted {MARKUP}.")
    assert [state.study.name for state in record.statuses()] == ["wall", "killed"]
    expect(page.locator("#studies li")).to_have_count(2)


def test_a_large_file_outlives_a_reload_and_a_late_check_is_not_shown(page, serving, tmp_path):
    user = User(page, on_phone=False)
    page.goto(serving(tmp_path)[0])
    user.attach("large.csv", "0" * 6_000_000)
    expect(page.locator("#file-list code")).to_have_text(["large.csv"])
    user.attach("larger.csv", "0" * 14_100_000)
    user.sees_error("#files", "20.1 MB")
    page.reload()
    expect(page.locator("#file-list code")).to_have_text(["large.csv"])
    user.press("#file-list button")
    user.type("#problem", QUICK)
    with held(page, lambda request: "u_xx + 7" not in (request.post_data or "u_xx + 7")):
        user.press("#check")
        user.type("#problem", QUICK.replace("u_xx", "u_xx + 7"))
    expect(page.locator("#findings")).to_contain_text("7")
    assert "- 7" in page.locator("#findings").inner_text()


def test_subdomains_are_found_and_failed_requests_downloads_and_links_work(
    page, serving, release_1
):
    user, record = User(page, on_phone=False), record_at(release_1 / "dd-workspace")
    page.route("**/subdomains?*", lambda route: route.abort(), times=1)
    page.goto(f"{serving(record.workspace.folder)[0]}/#heat")
    expect(page.locator("#map-figures")).to_contain_text("Share of the error")
    page.locator("#map-overlay").hover(position={"x": 110, "y": 350})  # Near x = -1, t = 0.
    solution = adaptive_dd.load_study("heat", workspace=record.workspace.folder).solution()
    corner = np.array(list(solution.partition["domain"].values())) @ [0.96, 0.04]
    expect(page.locator("#map-figures")).to_contain_text(
        f"Subdomain {solution.subdomain_of(corner)[0]}"
    )
    expect(page.locator("#study .error")).to_have_count(0)

    saved = []
    page.on("download", lambda download: saved.append(download.suggested_filename))
    with held(page, lambda request: "heat/export" in request.url):
        user.press("#download")
        user.press("#studies a[href='#wall']")
        expect(page.locator("#title")).to_have_text("wall")
        with page.expect_download():
            user.press("#download")
    while len(saved) < 2:
        page.wait_for_timeout(50)
    assert saved == ["wall.zip", "heat.zip"]

    with page.expect_popup() as opened:
        user.press("#mlflow")
    opened.value.get_by_text("trial 0", exact=True).first.wait_for(timeout=120_000)
    run, mlflow = runs_of(record, "wall")[1][0].info, opened.value.url.partition("#")[0]
    opened.value.goto(
        f"{mlflow}#/experiments/{run.experiment_id}/runs/{run.run_id}/artifacts/partition.png"
    )
    opened.value.wait_for_function(
        "[...document.images].some(image => image.naturalWidth > 300)", timeout=120_000
    )


def test_an_inverse_problem_is_searched_watched_stopped_and_downloaded(page, serving, tmp_path):
    user = User(page, on_phone=True)
    page.goto(serving(tmp_path, searches=True)[0])
    for selector, text in {"#problem": DECAY, "#name": MARKUP, "#trials": "500"}.items():
        user.type(selector, text)
    for name, times in (("log.csv", np.linspace(0.1, 1, 10)), ("truth.csv", [0.25, 0.75])):
        user.attach(name, "t,u\n" + "".join(f"{t},{np.exp(-2 * t)}\n" for t in times))
    user.press("#submit")
    expect(page.locator("#answer")).to_contain_text("best so far")
    rate = page.locator("#unknowns td[data-column=value]").inner_text()
    assert float(rate) == pytest.approx(2, abs=0.01)
    expect(page.locator("#progress-text")).to_have_text(re.compile(r"\d+ of 500 trials"))
    expect(page.locator("#study .bad")).to_have_count(0)
    user.press("#stop")
    expect(page.locator("#status")).to_have_text("stopped")
    expect(page.locator("#figure-fit img")).to_be_visible()
    user.sees_nothing_cut_off()
    user = User(page, on_phone=False)
    with page.expect_download() as download:
        user.press("#download")
    archive = zipfile.ZipFile(io.BytesIO(download.value.path().read_bytes()))
    assert b"&lt;img src=x" in archive.read("report.html")
    user.press("text=API")
    expect(page.get_by_text("PATCH /studies/{name}")).to_be_visible()
