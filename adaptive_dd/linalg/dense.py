"""The BLAS and LAPACK, for kernels to call on parts of arrays without the interpreter's lock.

Each routine takes Fortran's arguments as one tuple. A matrix is given by `at` and its stride, and
lies column after column.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

PLAIN, TRANSPOSED, LOWER, RIGHT = b"NTLR"
_POINTER = ir.IntType(8).as_pointer()


@intrinsic
def at(_: Any, numbers: Any, index: Any) -> Any:
    """Point at a flat index of a contiguous array, or of the float64 that begin at an address."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if isinstance(numbers, types.Array):
            first = context.make_array(numbers)(context, builder, arguments[0]).data
        else:
            first = builder.inttoptr(arguments[0], ir.DoubleType().as_pointer())
        offset = context.cast(builder, arguments[1], index, types.intp)
        return builder.bitcast(builder.gep(first, [offset]), _POINTER)

    return types.voidptr(numbers, index), emit


def _routine(library: str, name: str) -> Any:
    """A stored kernel finds the routine by its symbol, as its address differs in each process."""
    symbol = f"adaptive_dd_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    @intrinsic
    def call(_: Any, kinds: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointers = []
            for kind, value in zip(kinds, cgutils.unpack_tuple(builder, arguments[0]), strict=True):
                if isinstance(kind, types.Integer):
                    value = context.cast(builder, value, kind, types.int32)
                if kind != types.voidptr:
                    value = builder.bitcast(cgutils.alloca_once_value(builder, value), _POINTER)
                pointers.append(value)
            shape = ir.FunctionType(ir.VoidType(), [_POINTER] * len(pointers))
            builder.call(cgutils.get_or_insert_function(builder.module, shape, symbol), pointers)
            return context.get_dummy_value()

        return types.void(kinds), emit

    return call


copy, gemv, trsv, gemm, syrk, trsm = (
    _routine("blas", f"d{name}") for name in ("copy", "gemv", "trsv", "gemm", "syrk", "trsm")
)
potrf = _routine("lapack", "dpotrf")
