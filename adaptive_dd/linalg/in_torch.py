"""Dense products and Cholesky factors in torch, which also runs on a GPU."""

import numpy as np
import torch

from adaptive_dd.arrays import Array, ranges
from adaptive_dd.errors import InputError, RunError
from adaptive_dd.linalg.devices import Device
from adaptive_dd.linalg.panels import ASSEMBLY, Panels

_ENTRIES_ON_A_GPU = 4_000_000


class TorchDevice(Device):
    def __init__(self, name: str) -> None:
        if name != "cpu":
            if not torch.cuda.is_available():
                raise InputError(f"device `{name}`: torch finds no CUDA device here")
            self.entries_at_once = _ENTRIES_ON_A_GPU
        self._name = name

    def put(self, array: Array) -> torch.Tensor:
        try:
            return torch.as_tensor(np.require(array, requirements="W"), device=self._name)
        except torch.OutOfMemoryError:
            raise RunError(f"device `{self._name}` is full; set --memory below its own") from None

    def get(self, array: torch.Tensor) -> Array:
        return array.cpu().numpy()

    def eliminate(self, panels: Panels, values: Array) -> None:
        """Each update is one product. Nothing waits for the device until the last is under way."""
        there, runs, table = self.put(values), panels.runs, panels.table.tolist()
        rows = [ranges(*runs[low:high, :2].T)[above:] for *_, above, low, high in table]
        rows_there = self.put(np.concatenate(rows)).split([len(own) for own in rows])
        # These are the panels' transposes, as torch keeps rows together.
        parts = there.split(panels.entries.tolist())
        views = [part.view(-1, len(own)) for part, own in zip(parts, rows, strict=True)]
        failures = []
        for t, s in panels.steps[panels.steps[:, 1] != ASSEMBLY].tolist():
            target, (first, stop, *_) = views[t], table[t]
            if s == t:
                top, side = target[:, : stop - first], target[:, stop - first :]
                lower, failure = torch.linalg.cholesky_ex(top.mT)
                top.copy_(lower.mT)
                side.copy_(torch.linalg.solve_triangular(lower, side, upper=False))
                failures.append(failure)
                continue
            low, high = np.searchsorted(rows[s], (first, stop)).tolist()
            places = torch.searchsorted(rows_there[t], rows_there[s][low:])
            update = views[s][:, low:high].mT @ views[s][:, low:]
            target[places[: high - low, None], places] -= update
        if torch.stack(failures).any():
            raise np.linalg.LinAlgError
        torch.from_numpy(values).copy_(there)
