"""Whatever we write opens again, even past a limit on what a user may type."""

import json

import numpy as np
import pytest

from adaptive_dd import InputError, Solution, load_problem, load_solution
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.partition.files import from_document, to_document, tree_from_json, tree_to_json
from adaptive_dd.partition.tree import Grid, Partition
from adaptive_dd.readers.grids import read_npz, write_npz
from tests.examples import problem_of
from tests.tiled import tiled


def test_a_partition_past_the_limit_opens_from_the_record_and_from_its_file():
    problem, edges = problem_of(), tuple(np.linspace(-1, 1, 151)[1:-1].tolist())
    partition = Partition(Grid((edges, edges), tuple(range(150**2))))
    assert tree_from_json(tree_to_json(partition.root, problem), problem) == partition.root
    document = json.loads(json.dumps(to_document(problem, partition)))
    assert from_document(document, problem).label(np.array([[0.999, 0.999]])) == [150**2 - 1]
    with pytest.raises(InputError, match="limit of 20,000"):
        from_document({"tree": document["tree"]}, problem)


def test_an_export_opens_whatever_the_size_of_its_files(tmp_path, monkeypatch):
    (tmp_path / "k.csv").write_text("x,k\n0,1\n1,2\n")
    text = """
        fields=["u"]
        equations=["u''=k(x)"]
        conditions=["u=0 on boundary"]
        domain={x=[0,1]}
        tables={k={file="k.csv",of=["x"]}}""".replace("        ", "")
    (tmp_path / "rod.toml").write_text(text)
    monkeypatch.setattr("adaptive_dd.problem.reading.source.MAX_PROBLEM_BYTES", len(text))
    monkeypatch.setattr("adaptive_dd.readers.grids.MAX_UNPACKED_BYTES", 100)
    monkeypatch.setattr("adaptive_dd.export.report.report_html", lambda *_: "")
    problem = load_problem(tmp_path / "rod.toml")
    fit = tiled(problem, {"x": 2}, formula=np.sin)
    Solution(problem, Corrected(fit, fit), {}).export(tmp_path / "out")
    assert (tmp_path / "out/problem.toml").stat().st_size > len(text)
    assert load_solution(tmp_path / "out").predict([0.3]) == pytest.approx(np.sin(0.3))


def test_only_what_a_compressed_file_unpacks_to_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr("adaptive_dd.readers.grids.MAX_UNPACKED_BYTES", 1000)
    assert read_npz(write_npz({"a": np.zeros(1000)}))["a"].size == 1000
    np.savez_compressed(tmp_path / "a.npz", a=np.zeros(1000))
    with pytest.raises(InputError, match="unpacks past"):
        read_npz((tmp_path / "a.npz").read_bytes())
