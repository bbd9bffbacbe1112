"""One step of a block Cholesky factorisation, by calls that let other Python threads run.

SciPy's wrappers in Python hold the interpreter's lock, so its routines for Cython are called.
"""

from collections.abc import Callable
from ctypes import CFUNCTYPE, byref, c_double, c_int, c_void_p
from functools import cache

import numpy as np

from adaptive_dd.arrays import Array

_ONE, _MINUS_ONE = byref(c_double(1.0)), byref(c_double(-1.0))


@cache
def _routine(library: str, name: str, arguments: int) -> Callable[..., None]:
    from numba.extending import get_cython_function_address

    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return CFUNCTYPE(None, *[c_void_p] * arguments)(address)


def eliminate(top: Array, side: Array, corner: Array) -> None:
    """Factor the first columns of [[top, side^T], [side, corner]], and leave the rest in `corner`.

    All three are whole arrays in Fortran's order. Only their lower triangles count.
    """
    p, r, failed = byref(c_int(len(top))), byref(c_int(len(side))), c_int(0)
    a, b, c = (each.ctypes.data for each in (top, side, corner))
    _routine("lapack", "dpotrf", 5)(b"L", p, a, p, byref(failed))
    if failed.value:
        raise np.linalg.LinAlgError
    if len(side):
        _routine("blas", "dtrsm", 11)(b"R", b"L", b"T", b"N", r, p, _ONE, a, p, b, r)
        _routine("blas", "dsyrk", 10)(b"L", b"N", r, p, _MINUS_ONE, b, r, _ONE, c, r)
