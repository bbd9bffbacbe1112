"""Read the triangles of an STL file.

Only the vertices count. Exporters disagree on all the rest: the name's encoding, the normals of
slivers, colours, the count of facets, and what follows the last one.
"""

import re

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError
from adaptive_dd.readers.elements import TRIANGLE, Cells, Mesh
from adaptive_dd.readers.files import decode

_HEADER_BYTES = 84
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])
_LOOP = re.compile(
    r"\bouter\s+loop" + 3 * r"\s+vertex\s+(\S+\s+\S+\s+\S+)" + r"\s+end\s?loop", re.IGNORECASE
)
_DAMAGED = "it is not an STL file, or it is cut short"


def read_stl(content: bytes) -> Mesh:
    # The header of a binary file may begin with `solid` too, so the word tells nothing.
    text = decode(content)
    corners = _from_text(text) if _LOOP.search(text) else _from_binary(content)
    return Mesh(corners, [Cells(TRIANGLE, 1, np.arange(len(corners)).reshape(-1, 3))])


def _from_text(text: str) -> Array:
    loops = _LOOP.findall(text)
    if len(loops) != len(re.findall(r"(?i)\bfacet\s+normal|\bfacet\s+outer", text)):
        raise InputError(f"{_DAMAGED}: one of its facets does not have three vertices")
    try:
        # A vertex is three words, so a comma within one can only be a decimal comma.
        numbers = " ".join(map(" ".join, loops)).replace(",", ".")
        return np.array(numbers.split(), float).reshape(-1, 3)
    except ValueError:
        raise InputError("one of its vertices is not a finite number") from None


def _from_binary(content: bytes) -> Array:
    held = (len(content) - _HEADER_BYTES) // _FACET.itemsize
    stated = int.from_bytes(content[_HEADER_BYTES - 4 : _HEADER_BYTES], "little")
    if held < max(stated, 1):
        raise InputError(_DAMAGED)
    # A program that streams its facets may never go back to write their count. Padding after the
    # last one reads as facets without area, which are dropped with the other slivers.
    corners = np.frombuffer(content, _FACET, stated or held, _HEADER_BYTES)["corners"]
    levels, places = np.unique(corners, return_inverse=True)
    return levels.astype(str).astype(float)[places].reshape(-1, 3)  # 0.1 is stored as 0.1000000015.
