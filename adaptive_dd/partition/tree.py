"""A partition as a binary tree of cuts, in unit coordinates."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.geometry.regions import Cut

Tree: TypeAlias = "Node | int"


@dataclass(frozen=True)
class Node:
    """A cut and what lies on its two sides. Points on the cut itself belong to `inside`."""

    cut: Cut
    inside: Tree
    outside: Tree


@dataclass(frozen=True)
class Partition:
    """Leaves are subdomain numbers from 0 without gaps; several leaves may share one."""

    root: Tree = 0

    @cached_property
    def count(self) -> int:
        return 1 + max(tree for tree in _walk(self.root) if isinstance(tree, int))

    @cached_property
    def cuts(self) -> tuple[Cut, ...]:
        """Each distinct cut, parents first."""
        return tuple(dict.fromkeys(t.cut for t in _walk(self.root) if isinstance(t, Node)))

    def label(self, points: Array) -> Array:
        """Return the subdomain that owns each of `points` (n, d)."""
        labels = np.empty(len(points), np.intp)
        pending = [(self.root, np.arange(len(points)))]
        while pending:
            tree, rows = pending.pop()
            if isinstance(tree, int):
                labels[rows] = tree
            elif len(rows):
                inside = tree.cut.contains(points.take(rows, axis=0))
                pending += [(tree.inside, rows[inside]), (tree.outside, rows[~inside])]
        return labels

    def split(self, cut: Cut, subdomain: int | None = None) -> "Partition":
        """Divide one subdomain by `cut`, or all of them. Some parts may come out empty."""
        return self._with_leaves(
            lambda leaf: Node(cut, leaf, leaf + self.count) if subdomain in (None, leaf) else leaf
        )

    def split_all(self, cuts: Iterable[Cut], points: Array) -> "Partition":
        """Divide by every cut in turn, keeping the parts that hold some of `points`."""
        partition = self
        for cut in cuts:
            partition = partition.split(cut).pruned(points)
        return partition

    def merged(self, kept: int, absorbed: int) -> "Partition":
        """Give one subdomain's leaves to another."""
        return self._with_leaves(lambda leaf: kept if leaf == absorbed else leaf)

    def within(self, other: "Partition") -> "Partition":
        """Return the common refinement: this partition inside each subdomain of `other`."""
        return other._with_leaves(
            lambda outer: _map_leaves(self.root, lambda inner: outer * self.count + inner)
        )

    def with_cuts(self, change: Callable[[Cut], Cut]) -> "Partition":
        """Replace every cut, keeping the tree and the numbers."""

        def rebuilt(tree: Tree) -> Tree:
            if isinstance(tree, int):
                return tree
            return Node(change(tree.cut), rebuilt(tree.inside), rebuilt(tree.outside))

        return Partition(rebuilt(self.root))

    def pruned(self, points: Array) -> "Partition":
        """Drop the branches that hold none of `points`."""

        def kept(tree: Tree, held: Array) -> Tree:
            if isinstance(tree, int):
                return tree
            inside = tree.cut.contains(held)
            if inside.all() or not inside.any():
                return kept(tree.inside if inside.any() else tree.outside, held)
            return Node(
                tree.cut, kept(tree.inside, held[inside]), kept(tree.outside, held[~inside])
            )

        return Partition(kept(self.root, points))._with_leaves(lambda leaf: leaf)

    def _with_leaves(self, change: Callable[[int], Tree]) -> "Partition":
        """Replace leaves, then number them again in the order of the tree."""
        root, numbers = _map_leaves(self.root, change), dict[int, int]()
        return Partition(_map_leaves(root, lambda leaf: numbers.setdefault(leaf, len(numbers))))


def _map_leaves(tree: Tree, change: Callable[[int], Tree]) -> Tree:
    if isinstance(tree, int):
        return change(tree)
    inside, outside = _map_leaves(tree.inside, change), _map_leaves(tree.outside, change)
    return (
        inside if isinstance(inside, int) and inside == outside else Node(tree.cut, inside, outside)
    )


def _walk(tree: Tree) -> Iterator[Tree]:
    yield tree
    if isinstance(tree, Node):
        yield from _walk(tree.inside)
        yield from _walk(tree.outside)
