"""Products with many small tables, of which those that are the same go together."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.threads import in_pieces

_ENTRIES_AT_ONCE, _FEWEST_AT_ONCE = 50_000, 48
"""A batch's results should stay in the cache, but its vectors must pay for reading the table."""

_WORK_PER_READ, _WORK_PER_RESULT, _WORK_PER_BATCH, _WORK_PER_CALL = 16, 40, 2e4, 2e5


class Products:
    """Contiguous `tables` (n, m, width), in which only n differs, each for so many `fields`.

    `starts` says where each table's n rows begin among all. One product takes `work`.
    """

    def __init__(self, tables: Sequence[Array], fields: int) -> None:
        self._tables, (_, m, self._width) = tables, tables[0].shape
        self.starts = np.cumsum([0, *map(len, tables)])
        self._shape = int(self.starts[-1]), fields, m
        alike: dict[int, list[int]] = {}
        for k, table in enumerate(tables):
            alike.setdefault(id(table), []).append(k)
        batches, order, read = [], list[int](), 0
        for members in alike.values():
            table, count = tables[members[0]], len(members)
            assert table.flags.c_contiguous
            most = max(_ENTRIES_AT_ONCE // (len(table) * m), _FEWEST_AT_ONCE) // fields + 1
            pieces, address = -(-count // most), table.ctypes.data
            ends = [len(order) + count * k // pieces for k in range(pieces + 1)]
            batches += [(address, len(table), *ends[k : k + 2]) for k in range(pieces)]
            order += members
            read += pieces * table.size
        self._layout = np.array(batches), np.array(order), self.starts
        self.work = (2.0 * self._width + _WORK_PER_RESULT) * self._shape[0] * fields * m
        self.work += _WORK_PER_READ * read + _WORK_PER_BATCH * len(batches) + _WORK_PER_CALL

    def _run(self, is_transposed: bool, vectors: Array, values: Array) -> None:
        from adaptive_dd.linalg.batches import multiply  # Importing it compiles it.

        kernel = partial(multiply, *self._layout, is_transposed, vectors, values)
        in_pieces(kernel, len(self._layout[0]), self.work)

    def times(self, vectors: Array) -> Array:
        """Return each table times its `vectors` (tables, fields, width): (rows, fields, m)."""
        self._run(False, np.ascontiguousarray(vectors), values := np.empty(self._shape))
        return values

    def transposed(self, values: Array) -> Array:
        """The transpose of `times`."""
        vectors = np.empty((len(self._tables), self._shape[1], self._width))
        self._run(True, vectors, np.ascontiguousarray(values))
        return vectors


def products_with(matrices: Sequence[Array], fields: int) -> Products:
    """Return the products with matrices (m, width), as tables of one row each."""
    tables = {id(matrix): matrix for matrix in matrices}
    tables = {key: np.ascontiguousarray(matrix)[None] for key, matrix in tables.items()}
    return Products([tables[id(matrix)] for matrix in matrices], fields)
