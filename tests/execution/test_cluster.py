"""A journal follows its run to a node and back, though they share no folder."""

import threading
from contextlib import closing

import pytest
from distributed import LocalCluster

import adaptive_dd
from adaptive_dd.execution.cluster import DaskExecutor
from adaptive_dd.execution.task import Task
from adaptive_dd.planning.budget import Budget
from adaptive_dd.planning.entries import Entries
from adaptive_dd.store.rows import Proposal
from tests.processes import wait_for

QUIET = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture
def scheduler():
    with LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **QUIET) as cluster:
        yield cluster.scheduler_address


def test_a_run_that_was_stopped_finds_its_journal_on_the_next_node(
    scheduler, tmp_path, monkeypatch
):
    found, go_on, ours = [], threading.Event(), Entries(tmp_path / "journal")

    def work(workers, task, wanted):
        own = Entries(task.journal)
        found.append((task.journal, {name: own.content(name) for name in own.names()}))
        if len(found) == 1:
            own.put("window-0", b"first")
            own.put("window-1", b"second")
            go_on.wait(60)
            own.keep_only(["window-0"])
            own.put("window-0", b"again")
            wait_for(lambda: not wanted())
        return "a report"

    monkeypatch.setattr("adaptive_dd.execution.cluster.run_in_worker", work)
    source, proposal = adaptive_dd.load_problem("heat").source, Proposal("user", 0, 1, 0)
    task = Task(source, proposal, 0, Budget(), 60, confirms=True, journal=tmp_path / "journal")
    with closing(DaskExecutor(scheduler)) as executor:
        executor.submit(task)
        wait_for(lambda: ours.names() == ["window-0", "window-1"], 60)
        go_on.set()
        wait_for(lambda: ours.names() == ["window-0"] and ours.content("window-0") == b"again", 60)
    with closing(DaskExecutor(scheduler)) as executor:
        assert executor.submit(task).result(60) == "a report"
    assert [held for _, held in found] == [{}, {"window-0": b"again"}]
    wait_for(lambda: not any(folder.exists() for folder, _ in found), 60)
