"""Where dense products and factors are computed: on the host, unless torch is asked for."""

from functools import cache
from typing import Any

from adaptive_dd.arrays import Array
from adaptive_dd.linalg.panels import Panels


class Device:
    """The host. A batch of matrices should have about `entries_at_once`, to stay in its cache."""

    entries_at_once = 200_000

    def put(self, array: Array) -> Any:
        """Return an array of the device, which has NumPy's operators, `reshape` and `swapaxes`."""
        return array

    def get(self, array: Any) -> Array:
        return array

    def eliminate(self, panels: Panels, values: Array) -> None:
        """Turn assembled panels into factors. The host has kernels for that."""
        raise NotImplementedError


HOST = Device()


@cache
def device_for(backend: str, name: str) -> Device:
    if (backend, name) == ("numba", "cpu"):
        return HOST
    from adaptive_dd.linalg.in_torch import TorchDevice

    return TorchDevice(name)
