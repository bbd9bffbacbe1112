import pytest

from adaptive_dd.cli import progress
from tests.processes import run, run_json


def test_a_tolerance_must_be_above_zero(release_1):
    done = run("resume", "wall", "--tolerance", 0, cwd=release_1)
    assert (done.returncode, "tolerance must be" in done.stderr) == (2, True)


def test_predict_reads_an_ambiguous_table_as_it_is_told(release_1):
    (release_1 / "points.csv").write_text("x\n0,250\n")
    line = ["predict", "wall-export", "--points", "points.csv", "--out", "values.csv"]
    run_json(*line, "--delimiter", ";", "--decimal", ",", "--no-correction", cwd=release_1)
    x, value, _ = (release_1 / "values.csv").read_text().splitlines()[1].split(",")
    assert (float(x), float(value)) == (0.25, pytest.approx(320))


def test_a_long_run_reports_now_and_then_where_there_is_no_terminal(monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    with progress.steps() as observe:
        for now[0] in range(12):
            observe(f"window {now[0]}")
    assert capsys.readouterr().err.splitlines() == ["5 s: window 5", "10 s: window 10"]
