"""A program written against release 1: every public name, command, flag, JSON key and route.

It passed on release 1 as it stands, so a change to this file breaks a promise. The keys that the
JSON must have are those that release 1 printed about the stored samples.
"""

import io
import zipfile

import httpx
import pytest

import adaptive_dd as dd
from tests.processes import free_port, run, run_json, started, words

EXPORTED = {"partition.json", "weights.npz", "problem.toml", "result.json", "report.html"}


def assert_has_keys(now, then):
    if isinstance(then, dict):
        assert now.keys() >= then.keys()
        for key in then.keys() - {"params"}:
            assert_has_keys(now[key], then[key])
    elif isinstance(then, list) and then and now:
        assert_has_keys(now[0], then[0])
    elif then is not None:
        assert isinstance(now, int | float if isinstance(then, float) else type(then))


@pytest.fixture
def stores(release_1):
    """The three places that a study is kept in, each given in full."""
    folder = release_1 / "dd-workspace"
    urls = {
        "storage": f"sqlite:///{folder}/optuna.db",
        "tracking_uri": f"sqlite:///{folder}/mlflow.db",
    }
    return {"workspace": folder, **urls}


def flags(stores):
    return [f"--{name.replace('_', '-')}={value}" for name, value in stores.items()]


def test_python_names(release_1, said, stores):
    problem = dd.load_problem(problem=release_1 / "heat.toml")
    assert isinstance(problem, dd.Problem)
    described = (problem.name, problem.fields, problem.coordinates, problem.dimension)
    assert described == ("heat", ("u",), ("x", "t"), 2)
    limits = {"trials": 1, "minutes": 30, "workers": 1, "scheduler": None}
    found = dd.search(problem=problem, name="new", seed=1, score="sharp", **limits, **stores)
    assert_has_keys(found.to_json(), said["show"]["heat"])
    assert dd.resume(study="new", **limits, **stores).trials == found.trials

    result = dd.load_study(study="heat", workspace=stores["workspace"], storage=stores["storage"])
    assert isinstance(result, dd.Result) and result.name == "heat"
    for key in ("verdict", "warnings", "best", "baseline", "best_by_theorem", "trials"):
        assert getattr(result, key) == result.to_json()[key]
    assert result.plot().axes and "<table" in result._repr_html_()
    assert result.solution(trial=None, by="theorem").to_json()["exported"] == result.best_by_theorem
    with pytest.raises(ValueError, match="no trial 9") as refusal:
        result.export(out=release_1 / "out", trial=9, by="sharp", formats=["python"], force=True)
    assert refusal.type is dd.InputError

    wall, out = release_1 / "wall.toml", release_1 / "out"
    trained = dd.train(
        problem=wall, partition=["x = 0.5"], seconds=0.2, seed=1, out=out, force=True
    )
    solution = dd.load_solution(folder=out)
    assert isinstance(trained, dd.Solution) and "<table" in trained._repr_html_()
    assert (solution.coordinates, solution.fields) == (("x",), ("T",))
    assert solution.partition == trained.partition and solution.plot().axes
    assert solution.subdomain_of(points=[[0.2], [0.8], [2.0]]).tolist() == [0, 1, -1]
    assert solution.predict(points=[[0.25]]).item() == pytest.approx(320, rel=1e-2)
    with pytest.raises(dd.InputError, match="already holds an export"):
        solution.export(out=out, formats=["trials"], force=False)


def test_commands_and_flags(release_1, said, stores):
    def command(line, *more):
        return run_json(*line.split(), *more, cwd=release_1)

    everywhere, here = flags(stores), flags(stores)[0]
    assert run("--version").stdout.startswith("adaptive-dd ") and run("-h").returncode == 0
    checked = command("check problems/utf-16.toml --plot domain.png", here)
    assert_has_keys(checked, said["check"]["utf-16.toml"])
    assert (release_1 / "domain.png").read_bytes().startswith(b"\x89PNG")
    assert_has_keys(command("list", *everywhere), said["list"])
    assert_has_keys(command("show heat", *everywhere), said["show"]["heat"])

    limits, machine = "--trials 1 --minutes 30 --workers 1", "--backend numba --device cpu"
    search = f"search heat.toml --name new --seed 2 --score theorem {limits} {machine}"
    for line in (search, f"resume new {limits}"):
        assert_has_keys(command(line, *everywhere), said["show"]["heat"])
    for line in ("search heat.toml --name other", "resume new", "serve --host 0.0.0.0"):
        done = run(*line.split(), "--scheduler", "no://address", cwd=release_1)
        assert (done.returncode, "error: " in done.stderr) == (2, True)

    export = "export wall --out wall-export --force --trial 0 --by theorem --format python trials"
    written = command(export, *everywhere)
    assert (written["study"], written["out"], written["trial"]["number"]) == (
        "wall",
        "wall-export",
        0,
    )
    assert set(written["files"]) >= EXPORTED | {"solution.py", "trials.csv"}
    train = "train wall.toml --out wall-export --force --partition wall-export --seconds 0.1"
    trained = command(f"{train} --seed 1 {machine} --format torch", here)
    assert_has_keys(trained["best"], said["show"]["wall"]["best"])
    assert trained.keys() >= {"verdict", "warnings", "exported", "trials", "out", "files"}

    (release_1 / "points.csv").write_text("x\n0.25\n7\n")
    predicted = command("predict wall-export --points points.csv --out values.csv", here)
    assert [predicted[key] for key in ("out", "rows", "outside")] == ["values.csv", 2, 1]
    assert (release_1 / "values.csv").read_text().startswith("x,T,subdomain\n0.25,3")
    assert len(predicted["warnings"]) == 1

    server = f"http://127.0.0.1:{free_port()}"
    links = command(f"ui --port 0 --tracking-uri {server}", *everywhere[:2])
    assert links == {"url": server, "studies": {}}


def test_routes(release_1, said, stores):
    options = "--port 0 --host 127.0.0.1 --token t --mlflow-url http://127.0.0.1:1 --workers 1"
    serve = words("serve", *options.split(), *flags(stores), "--json")
    with started(serve, is_cold=True) as server:
        url, token = server.stdout.readline().split('"')[3], {"Authorization": "Bearer t"}
        client = httpx.Client(base_url=url, headers=token, timeout=200, trust_env=False)
        assert client.get("/health").json() == {"status": "ok"}
        assert all(client.get(page).is_success for page in ("/", "/docs", "/openapi.json"))
        problems = client.get("/problems").json()
        assert "heat" in problems["problems"]
        body = client.get("/problems/heat").json()
        assert body.keys() >= {"name", "problem", "files_base64"}
        checked = client.post("/check", json=body).json()
        assert checked.keys() >= said["check"]["euler.toml"].keys() - {"pinned"}

        assert_has_keys(client.get("/studies").json(), said["list"])
        assert_has_keys(client.get("/studies/heat").json(), said["show"]["heat"])
        assert client.get("/studies/heat/trials/1/picture").content.startswith(b"\x89PNG")
        archive = client.get("/studies/wall/export?trial=0&by=theorem&format=trials").content
        assert set(zipfile.ZipFile(io.BytesIO(archive)).namelist()) >= EXPORTED | {"trials.csv"}

        body = {
            "name": "new",
            "problem": (release_1 / "wall.toml").read_text(),
            "files": {"measured.csv": (release_1 / "measured.csv").read_text()},
            "files_base64": {},
            "trials": 99,
            "minutes": 1.0,
            "seed": 1,
            "score": "sharp",
        }
        queued = client.post("/studies", json=body)
        assert (queued.status_code, queued.headers["Location"]) == (202, "/studies/new")
        assert queued.json().keys() >= {"study", "name", "status"}
        assert client.post("/studies/new/stop").status_code == 202
        again = client.post("/studies/killed/resume", json={"trials": 99, "minutes": 1.0})
        assert (again.status_code, client.post("/studies/killed/stop").status_code) == (202, 202)
        refusals = [
            client.get("/studies/none"),
            client.post("/studies", json=body),
            client.post("/check", json={"problem": "?"}),
        ]
        assert [(r.status_code, bool(r.json()["detail"])) for r in refusals] == [
            (code, True) for code in (404, 409, 422)
        ]
