"""Run the real command, and watch what it stores."""

import io
import json
import socket
import subprocess
import sys
import time
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout, suppress
from importlib.metadata import entry_points
from unittest.mock import patch

import psutil

from adaptive_dd.store.record import Record
from adaptive_dd.store.workspace import Workspace
from tests.warm_commands import WarmCommand


def words(*arguments):
    return [sys.executable, "-m", "adaptive_dd", *map(str, arguments)]


def run(*arguments, cwd=".", **options):
    """Run the command here, which saves seconds of imports, unless `options` need a process."""
    if options:
        line = words(*arguments)
        return subprocess.run(line, cwd=cwd, capture_output=True, text=True, timeout=400, **options)
    (entry_point,) = entry_points(group="console_scripts", name="adaptive-dd")
    out, err, status = io.StringIO(), io.StringIO(), 0
    with chdir(cwd), redirect_stdout(out), redirect_stderr(err), patch("signal.signal"):
        try:
            with patch("sys.argv", ["adaptive-dd", *map(str, arguments)]):
                entry_point.load()()
        except SystemExit as end:
            status = end.code or 0
    return subprocess.CompletedProcess(arguments, status, out.getvalue(), err.getvalue())


def run_json(*arguments, **options):
    done = run(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout, parse_constant=lambda name: 1 / 0)


@contextmanager
def started(command, is_cold=False, **options):
    """Start a process. One of our command skips its imports, unless it `is_cold`."""
    if command[:3] == words() and options.keys() <= {"stderr"} and not is_cold:
        process = WarmCommand(command[3:], **options)
    else:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)
    try:
        yield process
    finally:
        process.terminate()
        process.wait(60)
        process.stdout.close()


def finish(process):
    output = process.communicate(timeout=400)[0]
    assert process.returncode == 0
    return json.loads(output)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, seconds=200):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return found


def assert_ended(processes):
    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    assert processes
    wait_for(lambda: not any(map(is_alive, processes)), 30)


def record_at(folder, storage=None, tracking_uri=None):
    return Record(Workspace.at(folder, storage, tracking_uri))


def wait_for_trials(record, count):
    wait_for(lambda: any(state.finished_trials >= count for state in record.statuses()))


def runs_of(record, name):
    from adaptive_dd.mirror.client import opened

    with opened(record.workspace) as client:
        return client, client.search_runs([client.get_experiment_by_name(name).experiment_id])


def assert_whole(record, name, count):
    """The record, Optuna and MLflow each hold every trial once, and none is left running."""
    import optuna

    state = record.status_of(name)
    trials = [trial for trial in record.trials(state.study) if not trial.round]
    assert state.status == "finished"
    assert [trial.number for trial in trials if trial.outcome] == list(range(count))
    told = optuna.load_study(study_name=name, storage=record.workspace.storage_url).trials
    assert [t.user_attrs["origin"] for t in told] == [t.proposal.origin for t in trials]
    _, runs = runs_of(record, name)
    numbers = [int(r.data.tags["trial_number"]) for r in runs if "trial_number" in r.data.tags]
    assert sorted(numbers) == list(range(count))
    assert all(run.info.status != "RUNNING" for run in runs)
