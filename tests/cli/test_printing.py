from adaptive_dd.cli import printing


def test_a_table_in_a_narrow_terminal_breaks_and_drops_no_word(monkeypatch, capsys):
    monkeypatch.setattr(printing.results, "width", 44)
    row = {"study": "heat-in-a-long-rod", "problem": "a rod of steel", "status": "finished"}
    printing.studies({"studies": [row | {"trials": 12}]})
    assert set(" ".join(row.values()).split()) <= set(capsys.readouterr().out.split())
