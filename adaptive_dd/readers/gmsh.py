"""Read a Gmsh mesh of format 2.2 or 4.1, as text or binary.

meshio cannot serve here. It keeps one physical group for each entity and one group for each name,
and it refuses partitioned meshes, parametric nodes and several kinds of element.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, quoted
from adaptive_dd.readers import elements
from adaptive_dd.readers.elements import Cells, Mesh
from adaptive_dd.readers.files import decode

_NUMBERS = {
    elements.POINT: "15:1:1",
    elements.LINE: "1:1:2 8:2:3 26:3:4 27:4:5 28:5:6",
    elements.TRIANGLE: "2:1:3 9:2:6 20:3:9 21:3:10 22:4:12 23:4:15 24:5:15 25:5:21",
    elements.QUADRILATERAL: "3:1:4 16:2:8 10:2:9 39:3:12 36:3:16 40:4:16 37:4:25 41:5:20 38:5:36",
    elements.TETRAHEDRON: "4:1:4 11:2:10 137:3:16 29:3:20 32:4:22 30:4:35 33:5:28 31:5:56",
    elements.PYRAMID: "7:1:5 19:2:13 14:2:14 125:3:21 118:3:30 126:4:29 119:4:55 127:5:37 120:5:91",
    elements.PRISM: "6:1:6 18:2:15 13:2:18 111:3:24 90:3:40 112:4:33 91:4:75 113:5:42 106:5:126",
    elements.BRICK: "5:1:8 17:2:20 12:2:27 99:3:32 92:3:64 100:4:44 93:4:125 101:5:56 94:5:216",
}
"""Gmsh's number, the order and the count of nodes of each type of element."""

_TYPES = {
    int(number): (kind, int(order), int(count))
    for kind, types in _NUMBERS.items()
    for number, order, count in (entry.split(":") for entry in types.split())
}
_ENTITIES = ("point", "curve", "surface", "volume")
_FORMAT = re.compile(rb"\$MeshFormat\s+(\S+)\s+(\d)\s+([48])[ \t]*\r?\n(.{4})", re.DOTALL)
_SECTION = re.compile(rb"\$(\w+)[ \t]*\r?\n")
_NAME = re.compile(r'^[ \t]*(\d)[ \t]+-?(\d+)[ \t]+"?(.*?)"?\s*$', re.MULTILINE)
_DAMAGED = "it is not a Gmsh mesh of format 2.2 or 4.1, or it is cut short"


class _Block(NamedTuple):
    """Elements of one of Gmsh's types, by their nodes' tags, all in the same physical groups."""

    type: int
    nodes: Array
    groups: tuple[int, ...]


class _Numbers:
    """The numbers of one section, taken in turn: "i" an int, "s" a size and "d" a double.

    `codes` are NumPy's for those three in a binary file, and None for text.
    """

    def __init__(self, body: bytes, codes: dict[str, str] | None) -> None:
        self._codes, self._body, self._position = codes, body, 0
        self._text = np.zeros(0) if codes else np.fromstring(body, sep=" ")

    def rows(self, count: int, *columns: tuple[str, int]) -> list[Array]:
        """Take `count` rows, and return each run of `columns` (a kind and a width) as an array."""
        codes = self._codes or dict.fromkeys("isd", "f8")
        row = np.dtype([("", codes[kind], (width,)) for kind, width in columns])
        if count < 0:
            raise ValueError
        table = np.frombuffer(self._body if self._codes else self._text, row, count, self._position)
        self._position += table.nbytes
        return [
            table[f"f{k}"].astype(float if kind == "d" else np.int64)
            for k, (kind, _) in enumerate(columns)
        ]

    def take(self, kind: str, count: int) -> list[int]:
        return self.rows(count, (kind, 1))[0].ravel().tolist()

    def counted_tags(self) -> list[int]:
        return self.take("i", *self.take("s", 1))

    def remaining_ints(self) -> Array:
        if self._codes:
            return np.frombuffer(self._body, self._codes["i"], len(self._body) // 4).astype(int)
        return self._text.astype(int)


def read_gmsh(content: bytes) -> Mesh:
    header = _FORMAT.search(content)
    if not header or header[2] == b"0":
        content = decode(content).encode()
        header = _FORMAT.search(content)
    if not header:
        raise InputError(_DAMAGED)
    version, codes = header[1].decode("latin-1"), None
    if version != "4.1" and not version.startswith("2"):
        raise InputError(f"it has Gmsh's format {quoted(version)}; save it as 4.1 or 2.2")
    if header[2] != b"0":
        order = "<" if header[4][0] else ">"
        codes = {"i": f"{order}i4", "s": f"{order}i{header[3].decode()}", "d": f"{order}f8"}
    try:
        sections = _sections(content)
        read = _format_4 if version == "4.1" else _format_2
        return _assembled(*read(sections, codes), b"\n".join(sections["PhysicalNames"]))
    except InputError:
        raise
    except (ValueError, IndexError, OverflowError):
        raise InputError(_DAMAGED) from None


def _sections(content: bytes) -> dict[str, list[bytes]]:
    sections, position = defaultdict(list), 0
    while start := _SECTION.search(content, position):
        end = content.index(b"$End" + start[1], start.end())
        sections[start[1].decode()].append(content[start.end() : end])
        position = end + 1
    return sections


def _type(number: int) -> tuple[elements.Kind, int, int]:
    if number not in _TYPES:
        raise InputError(
            f"its elements of Gmsh's type {number} are unsupported; mesh it with an order up to 5"
        )
    return _TYPES[number]


_Contents = tuple[list[list[Array]], list[_Block]]
"""Runs of nodes, each as their tags (n, 1) and positions (n, 3); and the elements."""


def _format_4(sections: dict[str, list[bytes]], codes: dict[str, str] | None) -> _Contents:
    groups: dict[tuple[int, int], tuple[int, ...] | None] = {}
    for name in ("Entities", "PartitionedEntities"):
        for body in sections[name]:
            groups.update(_entities(_Numbers(body, codes), partitioned=name != "Entities"))
    nodes, blocks = [], []
    for numbers in (_Numbers(body, codes) for body in sections["Nodes"]):
        for _ in range(numbers.take("s", 4)[0]):
            (dimension, _, parametric), (count,) = numbers.take("i", 3), numbers.take("s", 1)
            (tags,) = numbers.rows(count, ("s", 1))
            (positions,) = numbers.rows(count, ("d", 3 + dimension * parametric))
            nodes.append([tags, positions[:, :3]])
    for numbers in (_Numbers(body, codes) for body in sections["Elements"]):
        for _ in range(numbers.take("s", 4)[0]):
            (dimension, entity, number), (count,) = numbers.take("i", 3), numbers.take("s", 1)
            (rows,) = numbers.rows(count, ("s", 1 + _type(number)[2]))
            if (own := groups.get((dimension, entity), ())) is not None:
                blocks.append(_Block(number, rows[:, 1:], own))
    return nodes, blocks


def _entities(
    numbers: _Numbers, partitioned: bool
) -> Iterator[tuple[tuple[int, int], tuple[int, ...] | None]]:
    """Yield each entity's dimension and tag, with its groups, or None for a seam of partitions."""
    if partitioned:
        numbers.take("i", 2 * numbers.take("s", 2)[1])
    for dimension, count in enumerate(numbers.take("s", 4)):
        for _ in range(count):
            (tag,), is_seam = numbers.take("i", 1), False
            if partitioned:
                is_seam = numbers.take("i", 2)[0] > dimension
                numbers.counted_tags()
            numbers.take("d", 6 if dimension else 3)
            groups = tuple(numbers.counted_tags())
            if dimension:
                numbers.counted_tags()
            yield (dimension, tag), None if is_seam else groups


def _format_2(sections: dict[str, list[bytes]], codes: dict[str, str] | None) -> _Contents:
    def opened(name: str) -> Iterator[tuple[int, _Numbers]]:
        for count, body in (body.lstrip().split(b"\n", 1) for body in sections[name]):
            yield int(count), _Numbers(body, codes)

    nodes = [numbers.rows(count, ("i", 1), ("d", 3)) for count, numbers in opened("Nodes")]
    for count, numbers in opened("ParametricNodes"):
        for _ in range(count):
            *node, entity = numbers.rows(1, ("i", 1), ("d", 3), ("i", 2))
            numbers.take("d", entity[0, 0] % 3)  # A node within a volume has no parameters.
            nodes.append(node)
    blocks = []
    for count, numbers in opened("Elements"):
        ints = numbers.remaining_ints()
        for (number, group), starts in _element_starts(ints, count, bool(codes)).items():
            rows = ints[np.add.outer(starts, np.arange(_type(number)[2]))]
            blocks.append(_Block(number, rows, (group,)))
    return nodes, blocks


def _element_starts(ints: Array, count: int, binary: bool) -> dict[tuple[int, int], list[int]]:
    """Return where each element's nodes begin, by its type and its physical group.

    As text, an element gives its own type and count of tags. In binary, a header does for a run.
    """
    starts, items, position, run = defaultdict(list), ints.data, 0, 0
    for _ in range(count):
        if not binary:
            (number, tags), position = items[position + 1 : position + 3], position + 2
        elif not run:
            (number, run, tags), position = items[position : position + 3], position + 3
        starts[number, items[position + 1] if tags else 0].append(position + 1 + tags)
        position, run = position + 1 + tags + _type(number)[2], run - 1
    return starts


def _assembled(nodes: list[list[Array]], blocks: list[_Block], listed_names: bytes) -> Mesh:
    names = {(int(d), int(tag)): name for d, tag, name in _NAME.findall(decode(listed_names))}
    tags, vertices = (np.vstack(column) for column in zip(*nodes, strict=True))
    tags, first = np.unique(tags, return_index=True)
    cells = []
    for number in dict.fromkeys(block.type for block in blocks):
        (kind, order, _), own = _type(number), [block for block in blocks if block.type == number]
        given = np.vstack([block.nodes for block in own])
        if not np.isin(given, tags).all():
            raise InputError("one of its elements refers to a node that it does not hold")
        groups: dict[str, Array] = defaultdict(partial(np.zeros, len(given), bool))
        start = 0
        for block in own:
            # A tag's sign says only which way the entity faces within its group.
            for tag in map(abs, filter(None, block.groups)):
                name = names.get((kind.dimension, tag)) or f"_{_ENTITIES[kind.dimension]}_{tag}"
                groups[name][start : start + len(block.nodes)] = True
            start += len(block.nodes)
        cells.append(Cells(kind, order, np.searchsorted(tags, given), dict(groups)))
    return Mesh(vertices[first], cells)
