"""Compile a kernel once for each machine."""

import hashlib
import warnings
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from numba import njit


def cached(signature: str | None, *modules: ModuleType) -> Callable[[Callable[..., Any]], Any]:
    """Compile, and keep the result on disk wherever Numba finds a place that it can write.

    Without a `signature`, compiling waits for the first call. Numba notices changes to the
    function's own file alone, but other `modules` may be compiled in too. So the
    function's name, under which the result is filed, carries a digest of those.
    """

    def compiled(function: Callable[..., Any]) -> Any:
        sources = (Path(str(module.__file__)).read_bytes() for module in modules)
        digest = hashlib.sha256(b"".join(sources)).hexdigest()
        function.__qualname__ += f"_{digest[:12]}"
        try:
            return njit(signature, cache=True, nogil=True)(function)
        except (RuntimeError, OSError) as error:
            warnings.warn(
                f"the kernel is compiled at every start, since it cannot be stored ({error}); "
                "set NUMBA_CACHE_DIR to a folder that can be written",
                stacklevel=2,
            )
            return njit(signature, nogil=True)(function)

    return compiled
