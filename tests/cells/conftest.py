import subprocess
import sys

import pytest

PARTS = """
from netgen.occ import *

def ring(inner, outer):
    return Cylinder((0, 0, 0), Z, outer, 1) - Cylinder((0, 0, 0), Z, inner, 1)

quarter = Box((0, 0, 0), (3, 3, 1))
steel, wool = ring(1, 1.5) * quarter, ring(1.5, 2) * quarter
steel.name, wool.name = "steel", "wool"
steel.faces.Nearest((0.7, 0.7, 0.5)).name = "bore"
wool.faces.Nearest((1.5, 1.5, 0.5)).name = "outer skin"
Compound([steel, wool]).WriteStep("pipe.step")
(ring(1, 2) * quarter).Rotate(Axis((0, 0, 0), (1, 2, 3)), 40).WriteStep("turned.step")
Box((0, 0, 0), (1, 2, 3)).faces[0].WriteStep("sheet.step")
"""


@pytest.fixture(scope="session")
def parts(tmp_path_factory):
    """A folder of STEP files: a quarter of a pipe in two layers, a turned one, and a sheet."""
    folder = tmp_path_factory.mktemp("parts")
    subprocess.run([sys.executable, "-c", PARTS], cwd=folder, check=True, capture_output=True)
    return folder
