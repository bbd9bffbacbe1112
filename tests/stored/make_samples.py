"""Store samples with the release that is installed: python tests/stored/make_samples.py FOLDER.

Run it once for each release, and never change what it wrote. Besides the samples, the folder gets
`said.json`: what that release printed about them, which later releases must repeat.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from math import cos, sin, tau
from pathlib import Path

import adaptive_dd

SMALL = """\
fields = ["u"]
equations = ["u_t = 0.3*u_xx"]
conditions = ["u = sin(pi*x) at t = 0", "u = 0 on boundary"]
domain = { x = [0, 1], t = [0, 1] }
network = { width = 6, depth = 2 }
training = { iterations = 16 }
search = { confirmation = 2, max_subdomains = 4 }
reference = { u = "exp(-0.3*pi^2*t)*sin(pi*x)" }
"""
DISC = """\
fields = ["u"]
equations = ["laplace(u) = 0"]
conditions = ["u = x*y on disc"]
domain = { x = [-1, 1], y = [-1, 1] }
shapes = { disc = { file = "disc.msh" } }
search = { confirmation = 1 }
"""
# Two materials, so that a cut is pinned; a data file; and the release's own choice of network.
WALL = """\
fields = ["T"]
equations = ["div(k*grad(T)) = 0"]
conditions = ["T = 300 at x = 0", "T = 350 at x = 1"]
domain = { x = [0, 1] }
parameters = { k = "where(x < 0.5, 1, 4)" }
search = { confirmation = 1 }
reference = { file = "measured.csv" }
"""
MEASURED = "x;T\n0,25;320\n0,5;340\n0,75;345\n"
# Shallow subnets on a grid, with a correction, an output and a fitted unknown.
ROD = """\
fields = ["u"]
equations = ["u_t = D*u_xx"]
conditions = ["u = sin(pi*x) at t = 0", "u = 0 on boundary"]
domain = { x = [0, 1], t = [0, 1] }
network = { kind = "shallow", width = 28 }
unknowns = { D = { guess = 0.2 } }
observations = { file = "log.csv", noise = 0.01 }
outputs = { middle = "u(0.5, 1)" }
"""
LOG = "x,t,u\n0.5,0.25,0.78\n0.5,0.5,0.61\n0.25,0.75,0.34\n0.5,1,0.37\n"
TILES = """\
fields = ["u"]
equations = ["u'' + 400*u = 0"]
conditions = ["u(0) = 0", "u'(0) = 20"]
domain = { x = [0, 1] }
network = { kind = "shallow", width = 8 }
search = { confirmation = 0.05, max_subdomains = 24 }
reference = { u = "sin(20*x)" }
"""
GRID = '{"kind": "grid", "edges": {"x": [0.5], "t": [0.3]}}'
POINTS = {"heat": [[0.3, 0.2], [0.8, 0.7]], "wall": [[0.25], [0.9]], "rod": [[0.3, 0.6]]}
BUILT_IN = (
    "advection cavity clamped-beam euler hot-spot-3d l-shape-hole oscillator periodic-advection "
    "robin-plate struck-string chip-on-sink pumped-well soliton"
)
COMMAND = [sys.executable, "-m", "adaptive_dd"]


def said(line, folder):
    return json.loads(subprocess.check_output([*COMMAND, *line.split(), "--json"], cwd=folder))


def kill_a_search(folder):
    """Leave the study `killed` with a trial that was handed out and never finished."""
    line = "search heat.toml --name killed --trials 3 --workers 1"
    with subprocess.Popen([*COMMAND, *line.split()], cwd=folder) as search:
        while True:
            time.sleep(0.02)
            try:
                if adaptive_dd.load_study("killed", workspace=folder / "dd-workspace").trials:
                    return search.kill()
            except adaptive_dd.InputError:
                pass


def problem_files(folder):
    studies = Path(adaptive_dd.__file__).parents[1] / "studies"
    folder.mkdir()
    for name in BUILT_IN.split():
        shutil.copy(studies / f"{name}.toml", folder)
    accented = "# température, 20 °C\n" + SMALL
    for encoding in ("utf-16", "cp1252"):
        (folder / f"{encoding}.toml").write_text(accented, encoding, newline="\r\n")
    return {file.name: said(f"check {file.name}", folder) for file in sorted(folder.iterdir())}


def faceted_disc(out):
    """Store a study and its export on a mesh of 15 facets, which span less than their circle."""
    nodes = [f"{k + 1} {cos(k * tau / 15)} {sin(k * tau / 15)} 0" for k in range(15)]
    lines = [f"{k + 1} 1 0 {k + 1} {(k + 1) % 15 + 1}" for k in range(15)]
    mesh = ["$MeshFormat", "2.2 0 8", "$EndMeshFormat", "$Nodes", "15", *nodes, "$EndNodes"]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "disc.msh").write_text(
            "\n".join([*mesh, "$Elements", "15", *lines, "$EndElements"])
        )
        (folder / "disc.toml").write_text(DISC)
        said("search disc.toml --trials 1 --workers 1", folder)
        said("export disc --out disc-export", folder)
        values = adaptive_dd.load_solution(folder / "disc-export").predict([[-0.7, 0.6]])
        (folder / "said.json").write_text(json.dumps({"predict": values.tolist()}))
        (folder / "disc-export/report.html").unlink()
        (folder / "dd-workspace/mlflow.db").unlink()
        shutil.rmtree(folder / "dd-workspace/artifacts")
        shutil.make_archive(str(out / "disc"), "xztar", folder)


def refined_tiles(out):
    """Store a study whose trials refine their tiles and promote each other, and its export."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "tiles.toml").write_text(TILES)
        said("search tiles.toml --trials 6 --workers 1", folder)
        said("export tiles --out tiles-export", folder)
        values = adaptive_dd.load_solution(folder / "tiles-export").predict(POINTS["wall"])
        answers = {"show": said("show tiles", folder), "predict": values.tolist()}
        (folder / "said.json").write_text(json.dumps(answers))
        for bulky in [*folder.glob("*/report.html"), *folder.glob("*/ml*")]:
            shutil.rmtree(bulky) if bulky.is_dir() else bulky.unlink()
        shutil.make_archive(str(out / "tiles"), "xztar", folder)


def main(out):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        files = {"heat.toml": SMALL, "wall.toml": WALL, "measured.csv": MEASURED}
        for name, text in (files | {"rod.toml": ROD, "log.csv": LOG, "grid.json": GRID}).items():
            (folder / name).write_text(text)
        said("search heat.toml --trials 3 --workers 1", folder)
        said("search wall.toml --trials 1 --workers 1", folder)
        said("export heat --trial 1 --out heat-export", folder)
        said("export wall --out wall-export", folder)
        said("train rod.toml --partition grid.json --seconds 1 --out rod-export", folder)
        kill_a_search(folder)
        answers = {
            "list": said("list", folder),
            "show": {name: said(f"show {name}", folder) for name in ("heat", "wall", "killed")},
            "check": problem_files(folder / "problems"),
            "rod": adaptive_dd.load_solution(folder / "rod-export").to_json(),
            "points": POINTS,
            "predict": {
                name: adaptive_dd.load_solution(folder / f"{name}-export").predict(at).tolist()
                for name, at in POINTS.items()
            },
        }
        # Pictures are most of the bytes, and nothing reads these again.
        for picture in [*folder.glob("*/report.html"), *sorted(folder.rglob("*.png"))[1:]]:
            picture.unlink()
        (folder / "said.json").write_text(json.dumps(answers))
        shutil.make_archive(str(out / "samples"), "xztar", folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
    refined_tiles(Path(sys.argv[1]).resolve())
    faceted_disc(Path(sys.argv[1]).resolve())
