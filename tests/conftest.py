import gc
import os

gc.set_threshold(20_000)  # With so much imported, frequent collections cost seconds.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"
for variable in ("ADAPTIVE_DD_STORAGE", "ADAPTIVE_DD_TRACKING_URI", "ADAPTIVE_DD_TOKEN"):
    os.environ.pop(variable, None)
# The processes that run the tests start with these, and so reuse their matrices' memory.
os.environ.update(MALLOC_MMAP_THRESHOLD_=str(2**25), MALLOC_TRIM_THRESHOLD_=str(2**27))
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # Tests call MLflow themselves too.

import json  # noqa: E402
import shutil  # noqa: E402
import tempfile  # noqa: E402
import uuid  # noqa: E402
from pathlib import Path  # noqa: E402
from unittest.mock import patch  # noqa: E402

import pytest  # noqa: E402
from filelock import FileLock  # noqa: E402
from hypothesis import HealthCheck, settings  # noqa: E402

from tests.examples import QUICK  # noqa: E402
from tests.processes import free_port, run_json  # noqa: E402
from tests.warm_workers import MirrorHere, WarmExecutor  # noqa: E402

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
QUIET_BROWSER = ["--disable-quic", "--disable-gpu"]


def pytest_collection_finish():
    gc.freeze()  # What is imported is never garbage, so collections may skip it.


@pytest.fixture(scope="session", autouse=True)
def warm_workers():
    with (
        patch("adaptive_dd.study.running.LocalExecutor", WarmExecutor),
        patch("adaptive_dd.study.running.Workers", MirrorHere),
    ):
        yield


@pytest.fixture
def quick(tmp_path):
    """The file of a problem whose trials take a tenth of a second."""
    (tmp_path / "quick.toml").write_text(QUICK)
    return tmp_path / "quick.toml"


@pytest.fixture(scope="session")
def finished_once(tmp_path_factory, worker_id):
    shared = tmp_path_factory.getbasetemp()
    shared = (shared if worker_id == "master" else shared.parent) / "finished"
    with FileLock(f"{shared}.lock"):
        if not shared.exists():
            shared.mkdir()
            (shared / "quick.toml").write_text(QUICK)
            run_json("search", "quick.toml", "--trials", 12, "--workers", 2, cwd=shared)
    return shared / "dd-workspace"


@pytest.fixture
def finished(finished_once, tmp_path):
    """A copy of a workspace with `quick` searched for 12 trials on two workers."""
    return Path(shutil.copytree(finished_once, tmp_path / "finished"))


@pytest.fixture
def release_1(tmp_path):
    """A copy of what release 1 stored: `stored/make_samples.py` says what that is."""
    shutil.unpack_archive(Path(__file__).parent / "stored/release-1/samples.tar.xz", tmp_path / "1")
    return tmp_path / "1"


@pytest.fixture
def said(release_1):
    """What release 1 printed about its samples."""
    return json.loads((release_1 / "said.json").read_text())


@pytest.fixture(scope="session")
def postgres():
    from tracking.start import Postgres

    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o711)
        server = Postgres(Path(folder, "server"), free_port())
        server.start()
        yield server
        server.stop("immediate")


@pytest.fixture
def postgres_url(postgres):
    from tracking.start import schema_url

    return schema_url(postgres.url, f"test_{uuid.uuid4().hex}")


@pytest.fixture(params=["sqlite", "postgresql"])
def storage(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'studies.db'}"
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def page():
    """A page in headless Chromium, which fails the test if it asks for anything off loopback."""
    from playwright.sync_api import sync_playwright

    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    assert path, "install Chromium, or set CHROMIUM to its path"
    outside = []

    def guard(route):
        if route.request.url.startswith("http://127.0.0.1:"):
            return route.continue_()
        outside.append(route.request.url)
        return route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET_BROWSER)
        opened = browser.new_page(viewport={"width": 1400, "height": 900})
        opened.set_default_timeout(90_000)
        opened.route("http*://**", guard)
        yield opened
        browser.close()
    assert not outside
