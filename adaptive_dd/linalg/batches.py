"""The kernels of `Products`."""

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.compiling import cached
from adaptive_dd.linalg import dense
from adaptive_dd.linalg.dense import PLAIN, TRANSPOSED, at, copy, gemm, gemv

_FEWEST_FOR_GEMM = 4
"""With fewer vectors, the copy that `gemm` makes of a table takes longer than it saves."""


@cached("void(i8[:, ::1], i8[::1], i8[::1], b1, f8[:, :, ::1], f8[:, :, ::1], i8, i8)", dense)
def multiply(
    batches: Array,
    order: Array,
    starts: Array,
    is_transposed: bool,
    vectors: Array,
    values: Array,
    first: int,
    stop: int,
) -> None:
    """Set `values` from `vectors` or, if it `is_transposed`, the other way round.

    A batch is a table's address and rows, and the range of `order` that holds its uses.
    """
    fields, m, width = values.shape[1], values.shape[2], vectors.shape[2]
    most = longest = 0
    for b in range(first, stop):
        count = fields * (batches[b, 3] - batches[b, 2])
        most, longest = max(most, count), max(longest, count * batches[b, 1] * m)
    short, long, size = np.empty(most * width), np.empty(longest), fields * width
    for b in range(first, stop):
        table, n, uses = at(batches[b, 0], 0), batches[b, 1], order[batches[b, 2] : batches[b, 3]]
        count, length = fields * len(uses), n * m
        for is_input in (True, False):
            for use in range(len(uses)):
                if is_input != is_transposed:
                    own, packed = at(vectors, uses[use] * size), at(short, use * size)
                    copy((size, own if is_input else packed, 1, packed if is_input else own, 1))
                    continue
                # One field's values lie together, and are copied in one piece.
                step, origin = length if fields == 1 else m, starts[uses[use]] * fields * m
                for field in range(fields):
                    for row in range(length // step):
                        own = at(values, origin + (row * fields + field) * m)
                        packed = at(long, (use * fields + field) * length + row * m)
                        copy((step, own if is_input else packed, 1, packed if is_input else own, 1))
            if not is_input:
                break
            form = PLAIN if is_transposed else TRANSPOSED
            given, found = (long, short) if is_transposed else (short, long)
            inner, outer = (length, width) if is_transposed else (width, length)
            if count >= _FEWEST_FOR_GEMM:
                shape = form, PLAIN, outer, count, inner
                gemm((*shape, 1.0, table, width, at(given, 0), inner, 0.0, at(found, 0), outer))
                continue
            for k in range(count):
                x, y = at(given, k * inner), at(found, k * outer)
                gemv((form, width, length, 1.0, table, width, x, 1, 0.0, y, 1))


@cached("void(f8[:, :, ::1], i8[::1], f8[:, :, ::1])")
def add_at(totals: Array, owners: Array, parts: Array) -> None:
    """Do what `np.add.at` does, ten times as fast."""
    for k in range(len(owners)):
        for field in range(parts.shape[1]):
            total, part = totals[owners[k], field], parts[k, field]
            for column in range(len(part)):
                total[column] += part[column]
