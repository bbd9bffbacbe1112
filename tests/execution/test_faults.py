"""Real processes are killed, stopped and starved here; the study must come out whole."""

import os
import resource
import sys
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

import httpx
import psutil

import adaptive_dd
from adaptive_dd.execution.cluster import DaskExecutor
from adaptive_dd.execution.executors import LocalExecutor
from adaptive_dd.execution.processes import Workers
from adaptive_dd.execution.task import Task
from adaptive_dd.execution.worker import MAX_DEATHS
from adaptive_dd.planning.budget import Budget
from adaptive_dd.store.rows import Proposal
from tests.examples import without_times
from tests.processes import (
    assert_ended,
    assert_whole,
    finish,
    free_port,
    record_at,
    run,
    run_json,
    runs_of,
    started,
    wait_for,
    wait_for_trials,
    words,
)


def is_worker(process):
    with suppress(psutil.Error):
        return "adaptive_dd.execution.children" in process.cmdline()


def undisturbed(workspace):
    return without_times(adaptive_dd.load_study("quick", workspace=workspace).to_json())


def test_a_study_killed_again_and_again_equals_an_uninterrupted_one(finished, quick, tmp_path):
    """The service's tests kill a search that is stored in PostgreSQL."""
    record, where = record_at(tmp_path / "w"), ["--workspace", tmp_path / "w"]
    search = words("search", quick, "--trials", 12, "--workers", 2, *where)
    with started(search, is_cold=True) as process:
        wait_for(lambda: any(tmp_path.glob("w/.*.draft*")) or record.statuses())
        process.kill()
    for trials in (2, 9):
        with started(words("resume", "quick", *where) if record.statuses() else search) as process:
            wait_for_trials(record, trials)
            children = psutil.Process(process.pid).children()
            process.kill()
            assert_ended(children)
    assert without_times(run_json("resume", "quick", *where)) == undisturbed(finished)
    assert_whole(record, "quick", 12)


def test_two_studies_start_at_once_in_a_new_workspace(quick, tmp_path):
    options = ["--trials", 1, "--workers", 1, "--workspace", tmp_path / "w", "--json"]
    with ExitStack() as stack:
        both = [
            stack.enter_context(started(words("search", quick, "--name", n, *options)))
            for n in "ab"
        ]
        assert [finish(process)["study"] for process in both] == ["a", "b"]
    for name in "ab":
        assert_whole(record_at(tmp_path / "w"), name, 1)


def test_a_task_survives_its_worker_and_one_that_hangs_or_keeps_killing_fails_alone(quick):
    others = set(psutil.Process().children())
    task = Task(
        adaptive_dd.load_problem(quick).source,
        Proposal("user", 0, 1, 0),
        0,
        Budget(iterations=4),
        60,
    )
    executor = LocalExecutor(1)

    def workers():
        children = set(psutil.Process().children()) - others
        return [child for child in children if is_worker(child)]

    def kill_worker():
        (worker,) = wait_for(workers)
        others.add(worker)
        worker.kill()

    try:
        future = executor.submit(task)
        kill_worker()
        assert future.result().outcome.state == "complete"
        endless = replace(task, budget=Budget())
        assert (
            "did not finish in 1 s"
            in executor.submit(replace(endless, timeout=1)).result().outcome.failure
        )
        future = executor.submit(endless)
        for _ in range(MAX_DEATHS):
            kill_worker()
        assert "worker died" in future.result().outcome.failure
    finally:
        executor.close()


def test_a_full_disk_stops_the_search_clearly_and_loses_nothing(release_1):
    record = record_at(release_1 / "dd-workspace")
    record.database.create()
    limit = record.database.path.stat().st_size

    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    done = run("resume", "killed", cwd=release_1, preexec_fn=fill)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "the study database" in done.stderr
    run_json("resume", "killed", cwd=release_1)
    assert_whole(record, "killed", 3)


def assert_a_trial_ends_with_its_search(scheduler, problem, nanny):
    (trainer,) = filter(is_worker, nanny.children(recursive=True))
    assert int(trainer.environ()["MALLOC_TRIM_THRESHOLD_"]) == 2**27  # The nanny's own is 65,536.
    source, idle = adaptive_dd.load_problem(problem).source, trainer.cpu_times().user
    with closing(DaskExecutor(scheduler)) as executor:
        executor.submit(Task(source, Proposal("user", 0, 1, 0), 0, Budget(iterations=10**7), 600))
        wait_for(lambda: trainer.cpu_times().user > idle + 0.2)
    assert_ended([trainer])


def assert_the_service_manages_the_study(record, where):
    with started(words("serve", "--port", 0, "--workers", 1, *where)) as server:
        url = server.stdout.readline().split()[-1]
        service = httpx.Client(base_url=f"{url}/studies/", timeout=200, trust_env=False)
        assert service.patch("quick", json={"name": "new"}).json()["warnings"] == []
        service.post("new/resume", json={"trials": 13})
        wait_for(lambda: record.status_of("new").status == "finished")
        assert_whole(record, "new", 13)
        client, (run, *_) = runs_of(record, "new")
        link = f"{record.workspace.tracking_uri}/#/experiments/{run.info.experiment_id}/runs"
        assert service.get("new/mlflow").json()["url"].startswith(link)
        assert service.delete("new").json()["warnings"] == []
        assert (record.statuses(), client.get_experiment_by_name("new")) == ([], None)


def test_a_cluster_study_outlives_postgresql_mlflow_and_a_worker(
    finished, quick, postgres, postgres_url, tmp_path
):
    scheduler, port = f"tcp://127.0.0.1:{free_port()}", free_port()
    dask, tracking = (
        [sys.executable, "-m", "distributed.cli.dask_scheduler"],
        f"http://127.0.0.1:{port}",
    )
    quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler, "--nthreads", "1"]
    where = ["--workspace", tmp_path / "w", "--storage", postgres_url, "--tracking-uri", tracking]
    record, log = record_at(tmp_path / "w", postgres_url, tracking), tmp_path / "log"
    with ExitStack() as stack:
        stack.enter_context(started([*dask, *quiet, "--port", scheduler.rpartition(":")[2]]))
        workers = [  # Under its nanny, which is the default, a worker is a daemon process.
            stack.enter_context(started([*worker, nanny, *quiet], cwd=tmp_path))
            for nanny in ("--no-nanny", "--nanny")
        ]
        search = words(
            "search",
            quick,
            "--trials",
            12,
            "--workers",
            2,
            "--scheduler",
            scheduler,
            "--json",
            *where,
        )
        process = stack.enter_context(started(search, stderr=stack.enter_context(log.open("w"))))
        wait_for_trials(record, 2)
        workers[0].kill()
        postgres.stop("immediate")
        time.sleep(1)
        postgres.start()
        found = finish(process)
        assert_a_trial_ends_with_its_search(scheduler, quick, psutil.Process(workers[1].pid))
    assert without_times(found) == undisturbed(finished)
    assert any("MLflow is behind" in warning for warning in found["warnings"])

    team = [sys.executable, "tracking/start.py", "--folder", tmp_path / "team", "--port", str(port)]
    with started(team, env=os.environ | {"ADAPTIVE_DD_POSTGRES": postgres.url}) as server:
        assert tracking in server.stdout.readline()
        assert (
            adaptive_dd.resume(
                "quick", workspace=tmp_path / "w", storage=postgres_url, tracking_uri=tracking
            ).warnings
            == []
        )
        assert_whole(record, "quick", 12)
        client, runs = runs_of(record, "quick")
        assert "partition.png" in [file.path for file in client.list_artifacts(runs[0].info.run_id)]
        adaptive_dd.load_study("quick", storage=postgres_url).export(tmp_path / "out")
        assert_the_service_manages_the_study(record, where)
    password = (postgres.folder / "password").read_text().encode()
    kept = [log, tmp_path / "team" / "mlflow-server.log", *(tmp_path / "out").iterdir()]
    assert all(password not in file.read_bytes() for file in kept)
    assert password.decode() not in repr(runs)


def test_a_database_that_is_not_there_is_named_without_its_password():
    done = run("list", "--storage", f"postgresql://me:hunter2@127.0.0.1:{free_port()}/db")
    assert (done.returncode, "hunter2" in done.stderr, "me:***@" in done.stderr) == (1, False, True)


def test_a_script_without_a_main_guard_runs_once_and_leaves_no_worker(tmp_path):
    script = """
import os, time
from adaptive_dd.execution.processes import Workers

workers = Workers(os.getcwd)
print(workers.call(os.getpid, timeout=60), flush=True)
workers.call(time.sleep, 600, timeout=600)
"""
    (tmp_path / "script.py").write_text(script)
    with started([sys.executable, "script.py"], cwd=tmp_path) as process:
        worker = psutil.Process(int(process.stdout.readline()))
        assert worker.ppid() == process.pid
        process.kill()
        assert_ended([worker])
        assert process.stdout.read() == ""


def test_idle_workers_that_are_let_go_end_and_the_last_one_used_stays():
    with closing(Workers(time.time, 3)) as workers:
        used = workers.call(os.getpid, timeout=60)
        before = {child.pid for child in psutil.Process().children()}
        workers.keep_only(1)
        assert len(before - {child.pid for child in psutil.Process().children()}) == 2
        assert workers.call(os.getpid, timeout=60) == used
