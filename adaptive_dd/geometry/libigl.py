"""libigl, held to one thread like every other library."""

import os
from functools import cache
from typing import Any
from unittest.mock import patch

import numpy as np


@cache
def libigl() -> Any:
    """Return the module. It reads its count of threads once, in its first parallel loop."""
    import igl

    with patch.dict(os.environ, IGL_NUM_THREADS="1"):
        igl.winding_number(np.eye(3), np.array([[0, 1, 2]]), np.zeros((1, 3)))
    return igl
