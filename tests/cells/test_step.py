"""STEP files: their names, bodies and units, and what is refused."""

import re

import numpy as np
import pytest

from adaptive_dd import load_problem
from adaptive_dd.errors import InputError
from adaptive_dd.geometry import mesher
from adaptive_dd.plots.geometry import draw_domain
from adaptive_dd.readers import step


def on(file, conditions=("u = 0 on boundary",), **more):
    shapes = {"part": {"file": str(file)}}
    given = {"fields": ["u"], "equations": ["laplace(u) = 1"], "shapes": shapes}
    return given | {"conditions": list(conditions)} | more


def test_names_become_places_and_regions_and_the_domain_is_the_parts(parts):
    domain = load_problem(on(parts / "pipe.step", domain={})).domain
    assert set(domain.surface_names) == {"part", "steel", "wool", "bore", "outer_skin"}
    assert domain.names == ("x", "y", "z")
    assert np.r_[domain.lower, domain.upper] == pytest.approx([0, 0, 0, 2, 2, 1])
    angles = np.linspace(0, np.pi / 2, 200)
    on_the_skin = np.c_[2 * np.cos(angles), 2 * np.sin(angles), angles / 2]
    assert domain.is_near(domain.to_unit(on_the_skin)).all()
    assert not domain.is_near(domain.to_unit(1.01 * on_the_skin)).any()


INCH = (
    "(CONVERSION_BASED_UNIT('INCH',#900001) LENGTH_UNIT() NAMED_UNIT(#900002));\n"
    "#900001 = LENGTH_MEASURE_WITH_UNIT(LENGTH_MEASURE(25.4),#900003);\n"
    "#900002 = DIMENSIONAL_EXPONENTS(1.,0.,0.,0.,0.,0.,0.);\n"
    "#900003 = ( LENGTH_UNIT() NAMED_UNIT(*) SI_UNIT(.MILLI.,.METRE.) )"
)


@pytest.mark.parametrize("unit", [INCH, "( LENGTH_UNIT() NAMED_UNIT(*) SI_UNIT($,.METRE.) )"])
def test_the_files_own_numbers_count_whatever_its_unit(parts, unit):
    text = (parts / "turned.step").read_text()
    other = re.sub(r"\( LENGTH_UNIT\(\) NAMED_UNIT\(\*\) SI_UNIT\([^)]*\) \)", unit, text)
    assert other != text
    meshes = [step.read_step(each.replace("\n", "\r\n").encode()) for each in (text, other)]
    assert meshes[1].vertices.max(axis=0) == pytest.approx(meshes[0].vertices.max(axis=0), abs=0.02)


def test_a_bad_file_is_refused_with_its_cause(parts, tmp_path, monkeypatch):
    whole = (parts / "pipe.step").read_bytes()
    lines = whole.splitlines(keepends=True)
    damaged = {
        "cut short": whole[: len(whole) // 2],
        "holds no solid": (parts / "sheet.step").read_bytes(),
        "is no STEP file": b"solid cube",
        "cannot be|holds no solid|mesher": b"".join(x for x in lines if b"CARTESIAN" not in x),
    }
    for cause, content in damaged.items():
        (tmp_path / "bad.stp").write_bytes(content)
        with pytest.raises(InputError, match=f"bad.stp.*({cause})"):
            load_problem(on(tmp_path / "bad.stp"))
    monkeypatch.setattr(step, "MAX_FACES", 5)
    with pytest.raises(InputError, match="12 faces are past the limit of 5"):
        step.read_step(whole + b"\n")
    monkeypatch.undo()
    monkeypatch.setattr(mesher, "is_installed", lambda: False)
    with pytest.raises(InputError, match=r"pip install \"\.\[cad\]\""):
        step.read_step(whole + b"\n")


def test_the_faces_without_a_condition_are_named_and_drawn(parts):
    given = on(parts / "pipe.step", ["u = 0 on boundary and not bore and not z = 1"])
    with pytest.raises(InputError) as refusal:
        load_problem(given)
    assert re.search(r"no condition is given on \d face", text := str(refusal.value))
    assert "`bore`" in text and "z = 1) that faces +z" in text and "skin" not in text
    (legend,) = draw_domain(load_problem(given, stored=True)).legends
    assert legend.get_texts()[0].get_text() == "a condition is missing here"
