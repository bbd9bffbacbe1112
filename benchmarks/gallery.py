"""Draw the gallery's pictures: python -m benchmarks.gallery [CASE ...] [--kept FOLDER]

Each shows what a search found. A workspace that `benchmarks.cases --keep FOLDER` left is used if
there is one, and any other case is searched to a tolerance.
"""

import argparse
import tempfile
from pathlib import Path

import adaptive_dd
from benchmarks.harness import ROOT, case_file

FIELDS = {
    "two-media-wave": "u",
    "kuramoto-sivashinsky": "u",
    "stirred-reactor": None,
    "euler": "rho",
    "cylinder": "u",
    "plate-with-hole": None,
    "weld": None,
    "hot-spot-3d": "u",
    "vessel": None,
    "plane-corner": None,
    "chip-on-sink": None,
    "insulated-wall": None,
    "furnace-wall": None,
    "pumped-well": None,
    "soliton": None,
    "cooling-rod": None,
    "curved-shock": None,
    "l-shaped-drum": None,
    "thermostat": None,
    "blasius": None,
    "stefan": None,
    "swept-disc": "centre",
}
"""The field or the swept output to draw, or None for the first."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(FIELDS), metavar="CASE")
    parser.add_argument("--kept", type=Path)
    given = parser.parse_args()
    for name in given.cases:
        with tempfile.TemporaryDirectory() as folder:
            if given.kept and (kept := sorted(given.kept.glob(f"{name}-[0-9]*"))):
                result = adaptive_dd.load_study(name, workspace=kept[-1])
            else:
                file = case_file(name)
                result = adaptive_dd.search(file, minutes=1, tolerance=1e-5, workspace=folder)
            solution = result.solution()
            figure = solution.plot(FIELDS[name] or solution.fields[0])
            figure.savefig(ROOT / "docs" / "images" / f"{name}.png", dpi=80)
            print(name, result.verdict, flush=True)


if __name__ == "__main__":
    main()
