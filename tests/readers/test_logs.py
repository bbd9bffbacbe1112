"""Dated logs, and COMSOL's probe tables."""

import datetime
import re

import numpy as np
import pytest

from adaptive_dd import InputError
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.predictions import predict_table
from adaptive_dd.solution import Solution
from tests.examples import problem_of
from tests.tiled import tiled

MOMENTS = [
    datetime.datetime(2024, 6, 30, 12) + datetime.timedelta(hours=h) for h in (0, 1.5, 12, 24)
]
SECONDS = [0, 5400, 43_200, 86_400]
DAY = {"x": [0, 1], "t": [0, 86_400]}


def log(form, header="Timestamp", mark=","):
    rows = (f"{moment:{form}}{mark}{k}" for k, moment in enumerate(MOMENTS))
    return "\n".join([f"{header}{mark}f", *rows])


def logged(folder, text, keys=None, **more):
    (folder / "log.csv").write_text(text)
    table = {"file": str(folder / "log.csv"), "of": ["t"]} | (keys or {})
    return problem_of(
        "u_t = u_xx", ["u = f on boundary", "u = 0 at t = 0"], DAY, tables={"f": table}, **more
    )


@pytest.mark.parametrize(
    "text",
    [
        log("%Y-%m-%d %H:%M:%S"),
        log("%Y-%m-%dT%H:%M:%S.000Z"),
        log("%Y%m%dT%H%M%S+0200"),
        log("%d.%m.%Y %H:%M", "Date/Time", ";"),
        log("%m/%d/%y %I:%M %p").replace(" 12:00 AM", ""),
        log('"%a, %B %d, %Y %I:%M:%S %p"'),
        log("%d-%b-%Y %H:%M", "t"),
        log("%d/%m/%Y,%H:%M", "Date,Time"),
        log("%H:%M\t%Y/%m/%d", "Time\tDate", "\t"),
        log("%m/%d/%Y,%I:%M,%p", "Date,Time,Half"),
        log("%Y-%m-%d %H:%M", "Date Time", " "),
        log("%Y-%m-%d %H:%M CEST").replace("07-01 12:00 CEST", "07-01 11:00 CET"),
        "Logger 7, read on 2024-07-02\n" + log("%Y-%m-%d %H:%M").replace("07-01 00", "06-30 24"),
        "Time,f\n0:00,0\n1:30,1\n12:00,2\n24:00,3",
    ],
    ids=lambda text: text.splitlines()[-3],
)
def test_a_dated_log_reads_like_one_in_seconds(tmp_path, text):
    table = logged(tmp_path, text).tables["f"]
    assert (table.points.ravel().tolist(), table.values.tolist()) == (SECONDS, [0, 1, 2, 3])


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("t,f\n01/06/2024,0\n02/06/2024,1", "line 2.*may be 2024-06-01 or 2024-01-06; set `dates`"),
        ("t,f\n13/06/2024,0\n06/14/2024,1", "line 3.*is no date"),
        ("t,f\n2024-06-01 08:00,0\nnoon,1", "line 3: `noon` is no date or time"),
        ("t,f\n2024-06-01 08:00Z,0\n2024-06-01 09:00,1", "line 3.*has no zone"),
        ("t,f\n2024-06-01 08:00 IST,0", "zone that we cannot place"),
        ("t,f\n2024-06-01 13:00 PM,0", "no time of day"),
        ("t,f\n23:00,0\n01:00,1", "line 3.*has passed midnight"),
    ],
)
def test_a_doubtful_date_is_refused_with_its_line(tmp_path, text, named):
    with pytest.raises(InputError, match=f"log.csv.*{named}"):
        logged(tmp_path, text)


def test_the_order_the_zone_the_start_and_the_unit_can_be_given(tmp_path):
    text = "t,f\n02/11/2024 12:00,0\n03/11/2024 12:00,1"  # New York's clocks went back between.
    keys = {"dates": "day first", "zone": "America/New_York"}
    problem = logged(tmp_path, text, keys, start="2024-11-02 15:00 UTC", time_unit="h")
    assert problem.tables["f"].points.ravel().tolist() == [1, 26]
    assert "t counts hours since 2024-11-02 15:00:00 UTC" in problem.notes[0]
    with pytest.raises(InputError, match="without a zone, and `start` has times with a zone"):
        logged(tmp_path, text, {"dates": "day first"}, start="2024-11-02 15:00 UTC")


def test_all_files_count_from_the_earliest_moment_which_the_reference_cannot_move(tmp_path):
    files = {"observations": "2024-06-30 11:00", "reference": "2024-06-30 09:00"}
    for name, first in files.items():
        (tmp_path / name).write_text(f"x,t,u\n0.5,{first},1\n0.5,2024-06-30 14:00,2\n")
    problem = logged(
        tmp_path, log("%F %R"), **{name: {"file": str(tmp_path / name)} for name in files}
    )
    assert problem.tables["f"].lower.tolist() == [3600]
    assert problem.domain.to_user(problem.reference.samples[0])[:, 1] == pytest.approx([10_800])


def test_predict_takes_dates_and_writes_them_back(tmp_path):
    problem = logged(tmp_path, log("%F %R"))
    fit = tiled(problem, {"x": 1}, formula=lambda x, t: t / 3600)
    (tmp_path / "in.csv").write_text("Date,Time,x\n30/06/2024,15:30,0.5\n")
    predict_table(Solution(problem, Corrected(fit), {}), tmp_path / "in.csv", tmp_path / "out.csv")
    *given, value, _ = (tmp_path / "out.csv").read_text().splitlines()[1].split(",")
    assert (given, float(value)) == (["30/06/2024", "15:30", "0.5"], pytest.approx(3.5, abs=1e-4))


TITLE = "% Model: rod.mph\n% Date: Jun 1 2024, 10:15\n% Table: Probe Table 1\n"
PROBES = ["Time (s)", "Temperature (K), Point: (0.25)", "Temperature (K), Point: (0.75)"]


@pytest.mark.parametrize(
    "header",
    ["   ".join(PROBES), " ".join(PROBES), ",".join(PROBES), '{},"{}","{}"'.format(*PROBES)],
)
def test_each_column_of_a_probe_table_is_a_sensor_at_its_point(tmp_path, header):
    rows = "0 300 310\n60 301 311\n".replace(" ", "," if re.search(r"\(s\),", header) else "  ")
    (tmp_path / "probes.txt").write_text(f"{TITLE}% {header}\n{rows}")
    given = {"file": str(tmp_path / "probes.txt"), "columns": {"u": "Temperature"}}
    problem = problem_of("u_t = u_xx", "u = 0 on boundary", DAY, observations=given)
    found = np.c_[problem.domain.to_user(problem.observations.points), problem.observations.values]
    expected = [[0.25, 0, 300], [0.25, 60, 301], [0.75, 0, 310], [0.75, 60, 311]]
    assert found == pytest.approx(np.array(expected))


def test_a_named_probe_is_a_table_in_time(tmp_path):
    names = [f"Total heat flux (W/m^2), Boundary Probe {k}" for k in (1, 2)]
    text = f"{TITLE}% Time (s)    {' '.join(names)}\n0  1  5\n60  2  6\n"
    assert logged(tmp_path, text, {"columns": {"f": names[1]}}).tables["f"].values.tolist() == [
        5,
        6,
    ]
    with pytest.raises(InputError, match=r"could be any of the columns.*Probe 1.*Probe 2"):
        logged(tmp_path, text, {"columns": {"f": "Total heat flux"}})
