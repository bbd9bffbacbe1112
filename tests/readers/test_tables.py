import csv
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adaptive_dd import InputError
from adaptive_dd.predictions import predict_table
from adaptive_dd.problem.data.calendar import Calendar
from adaptive_dd.problem.reading.source import Source
from adaptive_dd.readers import tables
from adaptive_dd.readers.files import decode
from adaptive_dd.readers.tables import read_table
from tests.examples import problem_of

FILES = Path(__file__).parent / "tables"
THREE = [[0.1, 0.5], [0.2, 0.5], [0.3, 0.5]]


class Product:
    """Stands in for a solution whose one field is x*t, and 100 more without its correction."""

    coordinates, functions = ("x", "t"), ()
    calendar = Calendar(Source("product", ""))

    def __init__(self, field="u"):
        self.fields = (field,)

    def predict(self, points, correction=True):
        return points.prod(axis=1, keepdims=True) + (0 if correction else 100)

    def predict_functions(self, points, correction=True):
        return points[:, :0]

    def subdomain_of(self, points):
        return np.where(np.isnan(points.sum(axis=1)), -1, 0)


@pytest.fixture
def predict(tmp_path):
    def run(source, field="u", **options):
        if isinstance(source, str):
            (tmp_path / "in.csv").write_text(source)
            source = tmp_path / "in.csv"
        notes = predict_table(Product(field), source, tmp_path / "out.csv", **options).notes
        with (tmp_path / "out.csv").open() as file:
            rows = list(csv.DictReader(file))
        return [[float(row[name] or "nan") for name in "xt"] for row in rows], rows, " ".join(notes)

    return run


@pytest.mark.parametrize("name", ["two-files-joined", "cell-like-a-name", "labels-like-comments"])
def test_no_row_is_taken_for_a_header_or_a_comment(predict, name):
    assert predict(FILES / f"{name}.csv")[0] == THREE


@pytest.mark.parametrize(
    ("source", "named"),
    [
        (FILES / "footer.csv", r"line 5: `x \(m\)`"),
        (FILES / "unclosed-quote.csv", "line 2 opens a quotation mark"),
        ('x,t,label\n0.1,0.5,"a\n0.2,0.5,b\n0.3,0.5,"c\n', "line 2 opens a quotation mark"),
        ('x,t,label\n0.1,0.5,"two\nlines"\n\n0.2,O.5,b\n', "line 5: `O.5`"),
        ("x,t\n0,1,5\n0,2\n", "line 2 has 3 cells.*`delimiter`"),
        ("x;t\n1,500;2\n", "line 2.*decimals or thousands.*`decimal`"),
        ("x;t\n1 2;2\n", "line 2: `1 2`"),
        ("x:t\n1:2\n", "`delimiter`"),
    ],
)
def test_a_row_that_cannot_be_read_is_named_and_nothing_is_written(
    predict, tmp_path, source, named
):
    with pytest.raises(InputError, match=named):
        predict(source)
    assert not (tmp_path / "out.csv").exists()


def test_options_settle_what_is_ambiguous(predict):
    assert predict("x;t\n1,500;2\n", decimal=",")[0] == [[1.5, 2]]
    assert predict("x;t\n1,500;2\n", decimal=".")[0] == [[1500, 2]]
    assert predict("x:t\n1:2\n", delimiter=":")[0] == [[1, 2]]


def test_the_correction_can_be_left_out(predict):
    assert predict("x,t\n2,3\n", correction=False)[1][0]["u"] == "106.0"


def test_other_columns_come_back_as_numbers_or_as_text(predict):
    assert [row["offset"] for row in predict(FILES / "negative-decimal-comma.csv")[1]] == [
        "-2.5",
        "1.5",
    ]
    (row,) = predict("x;t;id;note\n0,5;1;007;-a, b\n")[1]
    assert (row["id"], row["note"], row["u"]) == ("007", "'-a, b", "0.5")


def test_temperature_is_not_taken_for_time_in_silence(predict):
    with pytest.raises(InputError, match="no column `t`"):
        predict(FILES / "temperature-not-time.csv", field="T")
    points, _, notes = predict(FILES / "temperature-not-time.csv")
    assert (points, "`T` was read as `t`" in notes) == ([[0.1, 0.5], [0.2, 0.7]], True)


def test_grouping_does_not_depend_on_the_delimiter(predict):
    text = (FILES / "tabs-with-grouping.tsv").read_text()
    for mark in "\t;| ":
        assert predict(text.replace("\t", mark))[0] == [[1500, 0.5], [250, 0.75]]


def test_what_is_left_out_is_noted(predict):
    points, _, notes = predict("9,9\nx,t\n# 0.1,0.5\n#N/A,0.5\n0.3,0.5\n")
    np.testing.assert_array_equal(points, [[np.nan, 0.5], [0.3, 0.5]])
    assert ("line 1 holds numbers" in notes, "left out: line 3" in notes) == (True, True)


def test_a_row_of_units_is_noted_and_a_mistyped_row_is_refused(predict):
    points, _, notes = predict("x,t,k\n[m],s,1/s\n0.3,0.5,7\n")
    assert (points, "line 2 was taken for a row of units" in notes) == ([[0.3, 0.5]], True)
    with pytest.raises(InputError, match="line 2"):
        predict("x,t\n0.1m,0.5s\n0.3,0.5\n")


def test_a_long_row_is_seen_wherever_a_block_starts(monkeypatch):
    monkeypatch.setattr(tables, "_BLOCK_CELLS", 8)
    for place in range(6):
        rows = ["1,2"] * place + ["1,2,3,4"] + ["1,2"] * 3
        with pytest.raises(InputError, match=f"line {place + 2} has 4 cells"):
            read_table("\n".join(["x,t", *rows]).encode(), ["x", "t"])


def reference_of(name, **more):
    given = {"file": str(FILES / name)} | more
    return problem_of("u_xx = 0", domain={"x": [0, 1]}, reference=given).reference


def test_comsol_units_may_nest_and_a_sweep_needs_a_choice():
    assert reference_of("comsol-nested-unit.txt").samples[1].ravel().tolist() == [300, 310, 320]
    with pytest.raises(InputError, match=r"q=1` and `u \(K\) @ q=2`.*columns = "):
        reference_of("comsol-sweep.txt")
    chosen = reference_of("comsol-sweep.txt", columns={"u": "u (K) @ q=2"})
    assert chosen.samples[1].ravel().tolist() == [300, 320, 340]


@settings(max_examples=60)
@given(
    st.lists(st.tuples(*[st.floats(-1e7, 1e7)] * 2), min_size=1, max_size=5),
    st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,", "|,"]),
    st.sampled_from(["{:.17e}", "{:,.4f}", "{:.1f}"]),
    st.sampled_from(["", "Probes of x and t\n\n", "sep=;\n"]),
)
def test_numbers_survive_any_way_of_saving(rows, marks, form, title):
    delimiter, decimal = marks
    swap = str.maketrans(".,", ",." if decimal == "," else ".,")
    lines = [delimiter.join(f'"{form.format(x).translate(swap)}"' for x in row) for row in rows]
    table = read_table("\n".join([f"{title}x{delimiter}t", *lines]).encode(), ["x", "t"])
    expected = [[float(form.format(x).replace(",", "")) for x in row] for row in rows]
    assert np.column_stack([table.numbers(0), table.numbers(1)]).tolist() == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_one_unusual_character_in_a_short_file_is_read_right(encoding):
    for character in "é°µ²€…\u2019\u201c\u00a0ß":
        for text in (character, f"x,t\n1,2,caf{character}\n", f"{character}1\n" + "1\n" * 2000):
            assert decode(text.encode(encoding)) == text


def polygon_of(name):
    shapes = {"s": {"vertices": str(FILES / name)}}
    return problem_of(domain={"x": [-1, 1], "y": [-1, 1]}, shapes=shapes).domain.shapes["s"]


def test_a_first_row_of_vertices_is_neither_lost_nor_taken_on_trust():
    assert polygon_of("vertices-unicode-minus.csv").lengths.tolist() == [2, 2, 2, 2]
    with pytest.raises(InputError, match=r"first row, `0,1`.*pandas"):
        polygon_of("vertices-numbered-header.csv")
