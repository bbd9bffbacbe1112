"""A solution at the points of a user's table."""

from pathlib import Path

import numpy as np

from adaptive_dd.errors import located
from adaptive_dd.export.folder import write_whole
from adaptive_dd.export.tables import to_csv
from adaptive_dd.readers.files import read_bytes
from adaptive_dd.readers.tables import read_table
from adaptive_dd.solution import OUTSIDE, Solution


def predict_table(solution: Solution, source: Path, out: Path) -> tuple[int, int]:
    """Write the rows of `source` with the fields added; return how many, and how many outside."""
    content = read_bytes(source)
    with located(str(source)):
        table = read_table(content, solution.coordinates)
        points = np.column_stack([table.column(name) for name in solution.coordinates])
        places = [table.find(name) for name in solution.coordinates]
    values, labels = solution.predict(points), solution.subdomain_of(points)
    added = [*solution.fields, "subdomain"]
    header = [f"{name}_given" if name in added else name for name in table.header]
    columns: list[list[object]] = [list(column) for column in zip(*table.rows, strict=True)]
    for place, name, column in zip(places, solution.coordinates, points.T, strict=True):
        assert place is not None
        header[place], columns[place] = name, _cells(column)
    columns += [*map(_cells, values.T), [k if k != OUTSIDE else "" for k in labels.tolist()]]
    write_whole(out, to_csv([[*header, *added], *zip(*columns, strict=True)]))
    return len(points), int((labels == OUTSIDE).sum())


def _cells(column: np.ndarray) -> list[object]:
    return [value if value == value else "" for value in column.tolist()]
