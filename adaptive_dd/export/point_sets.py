"""Interior, boundary and interface points by subdomain, for training in other code."""

from pathlib import Path

import numpy as np
from scipy.io import savemat

from adaptive_dd.arrays import Array
from adaptive_dd.correction.corrected import Corrected
from adaptive_dd.export.tables import to_csv
from adaptive_dd.partition.layout import Layout, Piece
from adaptive_dd.readers.grids import write_npz

INTERIOR_POINTS = 1000
POINTS_PER_FACE = 200
_KINDS = ("interior", "boundary", "interface", "periodic")


def _rows(layout: Layout) -> list[tuple[str, int, int, int, Array, Array]]:
    """Return blocks of (kind, subdomain, neighbour, condition, points, normals), in unit terms."""
    rng, time = np.random.default_rng(0), layout.domain.time
    blocks = []
    for k in range(layout.count):
        points = layout.scatter(k, INTERIOR_POINTS, rng)
        blocks.append(("interior", k, -1, -1, points, np.zeros_like(points)))

    def add(kind: str, condition: int, piece: Piece) -> None:
        points, normals = piece.stratum.sample(
            1 if piece.is_point else max(8, round(POINTS_PER_FACE * piece.measure)), rng
        )
        if kind == "boundary" and time is not None:
            normals[(points[:, time] == -1) & ~normals.any(axis=1), time] = -1
        for side, owner in enumerate(piece.owners):
            other = piece.owners[1 - side] if len(piece.owners) == 2 else -1
            outward = -normals if side else normals
            blocks.append((kind, owner, other, condition, points + piece.offsets[side], outward))

    for condition, pieces in enumerate(layout.conditions):
        for piece in pieces:
            add("boundary", condition, piece)
    for kind, pieces in (("interface", layout.interfaces), ("periodic", layout.seams)):
        for piece in pieces:
            add(kind, -1, piece)
    return blocks


def write_points(folder: Path, sharp: Corrected, _: object) -> None:
    domain, blocks = sharp.fit.problem.domain, _rows(sharp.fit.layout)
    counts = [len(block[4]) for block in blocks]
    kinds, owners, others, conditions = (
        np.repeat([b[k] for b in blocks], counts) for k in range(4)
    )
    points = domain.to_user(np.vstack([block[4] for block in blocks]))
    normals = domain.normals_to_user(np.vstack([block[5] for block in blocks])) + 0.0
    arrays: dict[str, Array] = {"coordinates": np.array(domain.names)}
    for k, neighbours in enumerate(sharp.fit.layout.neighbours):
        arrays[f"neighbours_{k}"] = np.array(neighbours, int)
        for kind in _KINDS:
            rows = (kinds == kind) & (owners == k)
            arrays[f"{kind}_{k}"] = points[rows]
            if kind != "interior":
                arrays[f"{kind}_normals_{k}"] = normals[rows]
                label, values = (
                    ("condition", conditions) if kind == "boundary" else ("neighbour", others)
                )
                arrays[f"{kind}_{label}_{k}"] = values[rows]
    (folder / "points.npz").write_bytes(write_npz(arrays))
    savemat(folder / "points.mat", arrays, oned_as="column")
    header = [
        "kind",
        "subdomain",
        "neighbour",
        "condition",
        *domain.names,
        *(f"n_{x}" for x in domain.names),
    ]
    columns = (
        column.tolist() for column in (kinds, owners, others, conditions, *points.T, *normals.T)
    )
    (folder / "points.csv").write_bytes(to_csv([header, *zip(*columns, strict=True)]))
