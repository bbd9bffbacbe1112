"""Where each number of the Cholesky factors lies, and the steps that compute them.

The unknowns are numbered in the order of elimination. A front's rows are a few runs of those
numbers, and its columns are divided into panels. A panel is dense from its diagonal down.
"""

from functools import cached_property
from itertools import chain

import numpy as np

from adaptive_dd.arrays import Array, ranges
from adaptive_dd.linalg.blocks import BlockMatrix
from adaptive_dd.linalg.ordering import WIDEST_PANEL, Ordering

ASSEMBLY = -1
_BRANCH_SIZES = 1.1, 0.8, 0.6, 0.4, 0.25
"""The limits on a branch that are tried, as parts of one thread's share of all the entries."""


class Panels:
    """`unknowns` holds the matrix's own number of each unknown.

    A row of `runs` is the first and the end of some unknowns, and the first's row in their front.
    A row of `table` is a panel's first column and the end of its columns, its height, the place of
    its numbers among all `size`, the rows of its front above it, and the range of its runs.

    `steps` are pairs of a target and a source, and those from `starts[k]` on have the target k. The
    target is first assembled, then updated by each earlier source, and at last is its own source.
    """

    def __init__(self, ordering: Ordering) -> None:
        fronts, sizes = ordering.fronts, np.array(ordering.sizes, np.int64)
        order = np.array([k for front in fronts for k in front.pivots])
        own = np.cumsum(sizes) - sizes
        self.unknowns = ranges(own[order], (own + sizes)[order])
        self._sizes, self._first = sizes, np.empty_like(sizes)
        self._first[order] = np.cumsum(sizes[order]) - sizes[order]

        members = np.array([k for front in fronts for k in chain(*front)])
        counts = np.array([len(front.pivots) + len(front.rest) for front in fronts])
        heads, front_of = np.cumsum(counts) - counts, np.repeat(np.arange(len(fronts)), counts)
        low, high = self._first[members], (self._first + sizes)[members]
        rows = np.cumsum(high - low) - (high - low)
        is_first = np.append(True, low[1:] != high[:-1])
        is_first[heads] = True
        places = (rows - rows[heads][front_of])[is_first]
        self.runs = np.column_stack([low[is_first], high[np.roll(is_first, -1)], places])
        run_ends = np.searchsorted(front_of[is_first], np.arange(len(fronts) + 1))

        widths = np.diff(low[heads], append=len(self.unknowns))
        pieces = -(-widths // WIDEST_PANEL)
        front = np.repeat(np.arange(len(fronts)), pieces)
        above = ranges(0 * pieces, pieces) * widths[front] // pieces[front]
        self._edges = edges = np.append(low[heads][front] + above, len(self.unknowns))
        heights = np.add.reduceat(high - low, heads)[front] - above
        self.entries = np.diff(edges) * heights
        self.size, offsets = int(self.entries.sum()), np.cumsum(self.entries) - self.entries
        self.table = np.column_stack(
            [edges[:-1], edges[1:], heights, offsets, above, run_ends[front], run_ends[front + 1]]
        )
        self._find_steps()
        self._shares: dict[int, list[tuple[Array, Array]]] = {}

    def _holding(self, first: Array, stop: Array) -> tuple[Array, Array]:
        """Return each panel with a column in one of these ranges, and which range that is."""
        low = np.searchsorted(self._edges, first, "right") - 1
        high = np.searchsorted(self._edges, stop)
        return ranges(low, high), np.repeat(np.arange(len(low)), high - low)

    def _find_steps(self) -> None:
        count, (first, stop) = len(self.table), self.table[:, 5:].T
        targets, which = self._holding(*self.runs[ranges(first, stop), :2].T)
        sources = np.repeat(np.arange(count), stop - first)[which]
        keys = (targets * (count + 1) + sources - ASSEMBLY)[targets >= sources]
        targets, sources = np.divmod(np.union1d(keys, np.arange(count) * (count + 1)), count + 1)
        self.steps = np.column_stack([targets, sources + ASSEMBLY])
        self.starts = np.searchsorted(targets, np.arange(count + 1))

    def blocks_of(self, matrix: BlockMatrix) -> tuple[Array, Array]:
        """Return the blocks of each panel in turn, and where each panel's begin among them.

        A row holds a block's address, its strides along rows and columns, and the ranges of both.
        """
        pairs = np.array(list(matrix.blocks))
        memory = np.array([(block.ctypes.data, *block.strides) for block in matrix.blocks.values()])
        memory[:, 1:] //= 8
        is_upper = self._first[pairs[:, 0]] < self._first[pairs[:, 1]]
        pairs[is_upper], memory[is_upper, 1:] = pairs[is_upper, ::-1], memory[is_upper, :0:-1]
        low, high = self._first[pairs], (self._first + self._sizes)[pairs]
        panels, which = self._holding(low[:, 1], high[:, 1])
        blocks = np.column_stack([memory, low[:, 0], high[:, 0], low[:, 1], high[:, 1]])
        order = np.argsort(panels, kind="stable")
        return blocks[which[order]], np.searchsorted(panels[order], np.arange(len(self.table) + 1))

    @cached_property
    def _firsts(self) -> list[int]:
        """The first panel that each depends on. It depends on all those from there on."""
        firsts = list(range(len(self.table)))
        for target, source in self.steps[self.steps[:, 1] != ASSEMBLY].tolist():
            firsts[target] = min(firsts[target], firsts[source])
        return firsts

    def branches(self, works: Array, most: float) -> tuple[list[range], list[int]]:
        """Return ranges of panels that need no others and take at `most` so much, and the trunk."""
        count, totals = len(self.table), [0.0, *np.cumsum(works).tolist()]
        if totals[-1] <= most:
            return [range(count)], []
        branches, trunk, stop = list[range](), [], count
        while stop:
            first = self._firsts[stop - 1]
            if totals[stop] - totals[first] > most:
                trunk.append(first := stop - 1)
            elif (
                branches
                and (last := branches[-1]).start == stop
                and (totals[last.stop] - totals[first] <= most)
            ):
                branches[-1] = range(first, last.stop)
            else:
                branches.append(range(first, stop))
            stop = first
        return sorted(branches, key=lambda b: totals[b.start] - totals[b.stop]), trunk[::-1]

    def shares(self, count: int) -> list[tuple[Array, Array]]:
        """Return the panels and the unknowns of so many threads' branches, and last of the trunk.

        Smaller branches are shared out more evenly, but leave a longer trunk to one thread.
        """

        def shared_out(limit: float) -> tuple[int, list[list[int]]]:
            branches, trunk = self.branches(self.entries, limit * self.size / count)
            loads, shares = [0] * count, [list[int]() for _ in range(count)]
            for branch in branches:
                least = loads.index(min(loads))
                loads[least] += self.entries[branch.start : branch.stop].sum()
                shares[least] += branch
            return max(loads) + self.size - sum(loads), [*shares, trunk]

        if count not in self._shares:
            chosen = (
                np.array(sorted(own), np.int64) for own in min(map(shared_out, _BRANCH_SIZES))[1]
            )
            self._shares[count] = [(own, ranges(*self.table[own, :2].T)) for own in chosen]
        return self._shares[count]
