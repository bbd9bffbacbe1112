"""The account of a result, as the terminal and the report show it."""

import re
from html import unescape

import pytest

from adaptive_dd.bounds.scores import SHORT_RUN
from adaptive_dd.cli import printing
from adaptive_dd.export.account import account_of, to_its_accuracy
from adaptive_dd.export.blocks import Table
from adaptive_dd.export.markup import section_html

MARKUP = "<script>[bold]x"


@pytest.fixture
def summary(said):
    """Release 1's study of three trials, with all that later releases add to its winner."""
    found = said["show"]["heat"]
    figures = {"error_estimate": 1.5e-9, "sharp_bound": 2.5e-9, "error": None}
    found["best"] |= {
        "unknowns": {"D": {"value": 0.299871234, "standard_error": 2e-4}},
        "outputs": {MARKUP: {"value": 41.98765, "error_estimate": 0.03, "error": None}},
        "corrected": figures | {"by_field": {"u": figures}},
    }
    found["trials"][1]["parent"], found["trials"][2]["parent"] = 2, 0
    return found | {"trusted": False, "warnings": [MARKUP], "assumptions": {"broken": []}}


def tables_of(summary):
    blocks = (block for section in account_of(summary) for block in section.blocks)
    return {
        table.title: [dict(zip(table.header, row, strict=True)) for row in table.rows]
        for table in blocks
        if isinstance(table, Table)
    }


def test_the_terminal_and_the_report_say_the_same_in_the_same_order(summary, capsys, monkeypatch):
    monkeypatch.setattr(printing.results, "width", 60)
    printing.whole_study(summary)
    html = "".join(map(section_html, account_of(summary)))
    assert "<script>" not in html
    for text in (capsys.readouterr().out, unescape(re.sub("<[^>]*>", " ", html))):
        said = ("0.29987", "41.988", "1.5e-09", "Not trusted", "2.5e-09", "Best: trial 1", "passed")
        places = [text.index(words) for words in said]
        assert (places, text.count(MARKUP)) == (sorted(places), 4)


def test_a_result_opens_with_its_answer_its_trust_and_its_gain(summary):
    opening = account_of(summary | {"comparison": "It ties."})[0].blocks[0]
    answer, trust, gain = re.split(r"(?<=\.) ", opening.text)
    assert "3 subdomains: D = 0.29987 ± 2.0e-04" in answer
    assert trust.endswith(f"1.5e-09, but do not rely on it: {MARKUP}.")
    assert (gain, opening.tone) == ("It ties.", "bad")


def test_a_running_study_gets_no_red_advice_to_resume(summary):
    running = summary | {"status": "running", "warnings": [SHORT_RUN]}
    html = "".join(map(section_html, account_of(running)))
    assert ('class="bad"' in html, "resume the" in html, "checked yet" in html) == (
        False,
        False,
        True,
    )


def test_a_leaders_long_run_stands_beside_its_short_one_and_its_guard(summary):
    best, by_theorem, _ = tables_of(summary)["The leaders"]
    short, long = summary["trials"][1]["sharp_bound"], summary["best"]["sharp_bound"]
    assert (best["short bound"], best["long bound"]) == (f"{short:.1e}", f"{long:.1e}")
    # The winner has the lesser theorem bound, and only the guard explains who is best by it.
    assert float(best["log10 theorem"]) < float(by_theorem["log10 theorem"])
    assert (best["guard"], by_theorem["guard"]) == ("failed", "passed")


def test_each_gain_is_credited_to_the_step_that_made_it(summary):
    for trial, bound in zip(summary["trials"], (0.0004, 0.05, 0.1), strict=True):
        trial["sharp_bound"] = bound
    steps = tables_of(summary)["How the winner came about"]
    assert [(step["trial"], step["gain"]) for step in steps] == [
        ("0", "-"),
        ("2", "250 times worse"),
        ("1", "2 times better"),
    ]


def test_every_column_of_figures_is_explained_once(summary):
    tables = [b for section in account_of(summary) for b in section.blocks if isinstance(b, Table)]
    plain = {"unknown", "output", "value", "field", "role", "trial"}
    explained = [column for table in tables for column, _ in table.meanings]
    assert sorted(explained) == sorted({name for table in tables for name in table.header} - plain)


def test_trust_in_the_best_trial_is_not_lent_to_another(summary):
    other = summary | {"trusted": True, "exported": summary["baseline"]}
    assert "Trusted" not in "".join(map(section_html, account_of(other)))
    assert "Trusted" in "".join(map(section_html, account_of(summary | {"trusted": True})))


@pytest.mark.parametrize(
    ("value", "uncertainty", "text"),
    [(1234.5678, 20, "1235"), (1234.5678, 2, "1234.6"), (0.5, 1e-4, "0.50000"), (0.0, 1, "0")],
)
def test_a_value_has_the_digits_that_its_uncertainty_leaves(value, uncertainty, text):
    assert to_its_accuracy(value, uncertainty) == text
