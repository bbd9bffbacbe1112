"""A forked child and a new interpreter keep the same promises."""

import json
import os
import subprocess
import sys

import pytest

from adaptive_dd.execution.children import can_fork

SCRIPT = """
import json, os, signal, sys, time
from contextlib import suppress
from functools import partial

from filelock import FileLock

from adaptive_dd.execution.children import restart_for_forking
from adaptive_dd.execution.processes import Died, Workers

if sys.argv[1] == "forked":
    restart_for_forking()
lock = FileLock("lock").acquire().lock
workers = Workers(os.getcwd, 2)
call = partial(workers.call, timeout=60)
told = {"is_copy": call(eval, "'filelock' in __import__('sys').modules"), "hash": call(hash, "a")}
locked = os.path.abspath("lock")
folder = f"/proc/{call(os.getpid)}/fd"
told["holds_lock"] = locked in [os.path.realpath(f"{folder}/{fd}") for fd in os.listdir(folder)]
call(print, "a stray print")
call(signal.raise_signal, signal.SIGINT)
for name, function, argument in (("raised", int, "x"), ("died", os._exit, 3)):
    try:
        call(function, argument)
    except (ValueError, Died) as error:
        told[name] = str(error)
with suppress(TimeoutError):
    told["slept"] = workers.call(time.sleep, 600, timeout=0.1)
told["large"] = call(len, bytes(10**7))
print(json.dumps(told))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="children are forked only on Linux")
def test_a_forked_child_and_a_new_interpreter_behave_alike(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    environment = {name: value for name, value in os.environ.items() if "MALLOC" not in name}

    def told(how):
        line = [sys.executable, "script.py", how]
        return json.loads(subprocess.check_output(line, cwd=tmp_path, env=environment, timeout=100))

    forked, spawned = told("forked"), told("spawned")
    assert (forked.pop("is_copy"), spawned.pop("is_copy")) == (True, False)
    assert forked == spawned
    assert forked | {"hash": 0} == {
        "hash": 0,
        "holds_lock": False,
        "raised": "invalid literal for int() with base 10: 'x'",
        "died": "with status 3",
        "large": 10**7,
    }


def test_a_program_that_calls_a_search_is_not_forked():
    assert not can_fork()
