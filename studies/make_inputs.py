"""Write the table, the mesh and the simulated measurements that built-in problems read.

python studies/make_inputs.py
"""

from pathlib import Path

import meshio
import numpy as np

FOLDER = Path(__file__).parent


def write_table(name: str, **columns: np.ndarray) -> None:
    rows = np.column_stack([column.ravel() for column in columns.values()])
    np.savetxt(FOLDER / name, rows, "%.5g", ",", header=",".join(columns), comments="")


def write_wall() -> None:
    """Write two rectangles side by side, each of two triangles, with named groups."""
    points = [[x, y, 0] for y in (0, 0.5) for x in (0, 0.2, 0.3)]
    groups = {
        "indoors": [[0, 3]],
        "outdoors": [[2, 5]],
        "ends": [[0, 1], [1, 2], [3, 4], [4, 5]],
        "brick": [[0, 1, 4], [0, 4, 3]],
        "foam": [[1, 2, 5], [1, 5, 4]],
    }
    cells = [np.array(each) for each in groups.values()]
    tags = [np.full(len(each), tag) for tag, each in enumerate(cells, 1)]
    mesh = meshio.Mesh(
        points,
        [("line" if each.shape[1] == 2 else "triangle", each) for each in cells],
        cell_data={"gmsh:physical": tags, "gmsh:geometrical": tags},
        field_data={
            name: [tag, len(each[0]) - 1] for tag, (name, each) in enumerate(groups.items(), 1)
        },
    )
    mesh.write(FOLDER / "insulated-wall.msh", "gmsh22", binary=False)


def main() -> None:
    temperatures = np.linspace(0, 900, 10)
    write_table("furnace-wall-k.csv", T=temperatures, k=60 - temperatures / 25)
    x, t = np.meshgrid([0.04, 0.1, 0.15], np.arange(20, 601, 20))
    exact = 20 + 60 * np.sin(np.pi * x / 0.2) * np.exp(-1.2e-5 * (np.pi / 0.2) ** 2 * t)
    noisy = exact + np.random.default_rng(0).normal(0, 0.3, exact.shape)
    write_table("cooling-rod-log.csv", x=x, t=t, T=noisy.round(2))
    write_wall()


if __name__ == "__main__":
    main()
