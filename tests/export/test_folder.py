import os
import signal
from pathlib import Path

import pytest

from adaptive_dd.export.folder import MARKER, whole_folder, write_whole


def export(out, text, then=lambda: None):
    with whole_folder(out, True, {MARKER}) as draft:
        (draft / MARKER).write_text(text)
        then()


def killed_at(method, calls, action):
    """Run `action` in a child process, which is killed at that call of a method of `Path`."""
    if not (child := os.fork()):
        original, left = getattr(Path, method), iter(range(calls - 1, -1, -1))

        def fatal(*arguments):
            return original(*arguments) if next(left) else os.kill(os.getpid(), signal.SIGKILL)

        try:
            setattr(Path, method, fatal)
            action()
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL


@pytest.mark.parametrize("rename", [1, 2])
def test_what_a_killed_export_left_is_cleared_and_the_users_files_come_back(tmp_path, rename):
    out = tmp_path / "out[1]"
    export(out, "first")
    (out / "notes.txt").write_text("mine")
    killed_at("rename", rename, lambda: export(out, "second"))
    assert list(tmp_path.glob(".*"))
    export(out, "third")
    assert list(tmp_path.iterdir()) == [out]
    assert {f.name: f.read_text() for f in out.iterdir()} == {MARKER: "third", "notes.txt": "mine"}


def test_an_export_in_progress_and_a_folder_of_the_users_are_not_cleared(tmp_path):
    theirs = tmp_path / ".out.backup01" / "thesis.tex"
    theirs.parent.mkdir()
    theirs.touch()
    export(tmp_path / "out", "slow", then=lambda: export(tmp_path / "out", "quick"))
    assert ((tmp_path / "out" / MARKER).read_text(), theirs.exists()) == ("slow", True)


def test_the_draft_of_a_killed_file_is_cleared(tmp_path):
    killed_at("replace", 1, lambda: write_whole(tmp_path / "values.csv", b"1"))
    write_whole(tmp_path / "values.csv", b"2")
    assert os.listdir(tmp_path) == ["values.csv"]
