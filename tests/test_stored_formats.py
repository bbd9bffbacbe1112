"""What earlier releases stored must still open. Add a folder under `stored/` for each format."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import adaptive_dd
from tests.processes import assert_whole, record_at

POINT, TRUTH = [0.3, 0.2], np.exp(-0.06 * np.pi**2) * np.sin(0.3 * np.pi)


@pytest.fixture(params=sorted((Path(__file__).parent / "stored").iterdir()), ids=lambda p: p.name)
def stored(request, tmp_path):
    return Path(shutil.copytree(request.param, tmp_path / "stored"))


def test_a_stored_export_predicts(stored):
    assert adaptive_dd.load_solution(stored / "export").predict(POINT).item() == pytest.approx(
        TRUTH, rel=0.02
    )


def test_a_stored_study_shows_exports_and_resumes(stored):
    result = adaptive_dd.load_study("quick", workspace=stored)
    assert result.solution().predict(POINT).item() == pytest.approx(TRUTH, rel=0.02)
    assert adaptive_dd.resume("quick", trials=3, workspace=stored).trials[:2] == result.trials
    assert_whole(record_at(stored), "quick", 3)
