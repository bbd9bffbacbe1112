"""A partition as a tree of cuts and grids, in unit coordinates."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from adaptive_dd.arrays import Array, rows_by_label
from adaptive_dd.geometry.regions import ROUNDING, Cut, Numbers
from adaptive_dd.geometry.simplices import Simplices

Tree: TypeAlias = "Node | Grid | Forest | int"


@dataclass(frozen=True)
class Node:
    """A cut and what lies on its two sides. Points on the cut itself belong to `inside`."""

    cut: Cut
    inside: Tree
    outside: Tree

    @property
    def branches(self) -> tuple[Tree, ...]:
        return self.inside, self.outside

    def branch_of(self, points: Array) -> Array:
        return np.where(self.cut.contains(points), 0, 1)


@dataclass(frozen=True)
class Grid:
    """Planes at the rising `edges` of each axis, and a branch for each tile between them.

    The last axis runs fastest through `branches`. A point on an edge belongs to the lower tile.
    """

    edges: tuple[Numbers, ...]
    branches: tuple[Tree, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(edges) + 1 for edges in self.edges)

    def branch_of(self, points: Array) -> Array:
        index = np.zeros(len(points), np.intp)
        for edges, values in zip(self.edges, points.T, strict=True):
            if edges:
                index = index * (len(edges) + 1) + np.searchsorted(edges, values - ROUNDING)
        return index


@dataclass(frozen=True)
class Forest:
    """A mesh, and a branch for each of its simplices. It can stand only at the top of a tree.

    Below it, the mesh's axes stand for a simplex's parameters, which grids divide into cells.
    """

    mesh: Simplices
    branches: tuple[Tree, ...]


@dataclass(frozen=True)
class Partition:
    """Leaves are subdomain numbers from 0 without gaps; several leaves may share one."""

    root: Tree = 0

    @cached_property
    def count(self) -> int:
        return 1 + max(tree for tree in walk(self.root) if isinstance(tree, int))

    @cached_property
    def cuts(self) -> tuple[Cut, ...]:
        """Each distinct cut, parents first. The planes of grids are not among them."""
        return tuple(dict.fromkeys(t.cut for t in walk(self.root) if isinstance(t, Node)))

    @cached_property
    def grids(self) -> tuple[Grid, ...]:
        return tuple(tree for tree in walk(self.root) if isinstance(tree, Grid))

    @property
    def mesh(self) -> Simplices | None:
        return self.root.mesh if isinstance(self.root, Forest) else None

    @property
    def is_tiled(self) -> bool:
        """Whether it may have too many subdomains to be laid out for deep subnets."""
        return bool(self.grids or self.mesh)

    def label(self, points: Array) -> Array:
        """Return the subdomain that owns each of `points` (n, d)."""
        labels = np.empty(len(points), np.intp)
        pending = [(self.root, np.arange(len(points)))]
        while pending:
            tree, rows = pending.pop()
            if isinstance(tree, int):
                labels[rows] = tree
            elif isinstance(tree, Forest):
                roots, points = tree.mesh.located(points)
                pending += [(tree.branches[root], own) for root, own in rows_by_label(roots)]
            else:
                groups = rows_by_label(tree.branch_of(points.take(rows, axis=0)))
                pending += [(tree.branches[branch], rows[own]) for branch, own in groups]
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
        """Replace every cut, keeping the tree, its grids and the numbers."""

        def rebuilt(tree: Tree) -> Tree:
            if isinstance(tree, int):
                return tree
            if not isinstance(tree, Node):
                return replace(tree, branches=tuple(map(rebuilt, tree.branches)))
            return Node(change(tree.cut), rebuilt(tree.inside), rebuilt(tree.outside))

        return Partition(rebuilt(self.root))

    def mapped(self, shift: Array, scale: Array) -> "Partition":
        """Rewrite the partition for the coordinates `shift + scale * x`."""
        moved, mesh = {cut: cut.mapped(shift, scale) for cut in self.cuts}, self.mesh
        if mesh:
            mesh, is_kept = mesh.mapped(shift, scale), np.isin(range(len(shift)), mesh.axes)
            shift, scale = np.where(is_kept, 0, shift), np.where(is_kept, 1, scale)

        def rebuilt(tree: Tree) -> Tree:
            if isinstance(tree, int):
                return tree
            branches = tuple(map(rebuilt, tree.branches))
            if isinstance(tree, Node):
                return Node(moved[tree.cut], *branches)
            if isinstance(tree, Forest):
                return Forest(mesh or tree.mesh, branches)
            axes = zip(tree.edges, shift.tolist(), scale.tolist(), strict=True)
            return Grid(tuple(tuple(a + b * x for x in edges) for edges, a, b in axes), branches)

        return Partition(rebuilt(self.root))

    def pruned(self, points: Array) -> "Partition":
        """Drop the sides of cuts that hold none of `points`. Grids are kept whole."""

        def kept(tree: Tree, held: Array) -> Tree:
            if not isinstance(tree, Node):
                return tree
            inside = tree.cut.contains(held)
            if inside.all() or not inside.any():
                return kept(tree.inside if inside.any() else tree.outside, held)
            return Node(
                tree.cut, kept(tree.inside, held[inside]), kept(tree.outside, held[~inside])
            )

        return Partition(kept(self.root, points))._with_leaves(lambda leaf: leaf)

    def renumbered(self, numbers: Mapping[int, int]) -> "Partition":
        return Partition(_map_leaves(self.root, numbers.__getitem__))

    def _with_leaves(self, change: Callable[[int], Tree]) -> "Partition":
        """Replace leaves, then number them again in the order of the tree."""
        root, numbers = _map_leaves(self.root, change), dict[int, int]()
        return Partition(_map_leaves(root, lambda leaf: numbers.setdefault(leaf, len(numbers))))


def _map_leaves(tree: Tree, change: Callable[[int], Tree]) -> Tree:
    if isinstance(tree, int):
        return change(tree)
    if not isinstance(tree, Node):
        return replace(tree, branches=tuple(_map_leaves(each, change) for each in tree.branches))
    inside, outside = _map_leaves(tree.inside, change), _map_leaves(tree.outside, change)
    return (
        inside if isinstance(inside, int) and inside == outside else Node(tree.cut, inside, outside)
    )


def walk(tree: Tree) -> Iterator[Tree]:
    """Yield the tree and all that lies under it, parents first."""
    pending = [tree]
    while pending:
        yield (tree := pending.pop())
        if not isinstance(tree, int):
            pending += tree.branches[::-1]
